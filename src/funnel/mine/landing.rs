//! Finds in the history the pull requests that a forge reports.

use chrono::{DateTime, Utc};
use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::message::Message;
use super::trace::Index;

#[derive(Deserialize)]
pub struct PullRequest {
    number: Option<u32>,
    /// For a rebased series, its last commit.
    merge_sha: Option<String>,
    /// The first lines of its commits' messages, oldest first. A long one may be cut with `…`.
    commit_subjects: Option<Vec<String>>,
    title: Option<String>,
    body: Option<String>,
    created_at: Option<DateTime<Utc>>,
}

pub struct Landing {
    pub number: u32,
    /// Set for a rebased series.
    pub base: Option<u32>,
    pub title: Option<String>,
    pub body: Option<String>,
    pub created_at: Option<i64>,
    pub message: Message,
}

/// By head commit.
pub type Landings = FxHashMap<u32, Landing>;

pub fn locate<'a>(
    index: &Index,
    repo: &str,
    pull_requests: impl Iterator<Item = &'a PullRequest>,
) -> Landings {
    let mut landings = Landings::default();
    for pull in pull_requests {
        let head = pull.merge_sha.as_deref().and_then(|sha| index.find(sha));
        let (Some(number), Some(head)) = (pull.number, head) else { continue };
        // One commit can close a stack of pull requests: it belongs to the one it names, or the last.
        let claim = |n: u32| (index[head].number.is_some_and(|(own, _)| own == n), n);
        if landings.get(&head).is_some_and(|other| claim(other.number) > claim(number)) {
            continue;
        }
        let text = [&pull.title, &pull.body].map(|part| part.as_deref().unwrap_or("")).join("\n\n");
        let landing = Landing {
            number,
            base: series_base(index, head, pull.commit_subjects.as_deref().unwrap_or_default()),
            title: pull.title.clone(),
            body: pull.body.clone().filter(|body| !body.trim().is_empty()),
            created_at: pull.created_at.map(|time| time.timestamp()),
            message: Message::parse(&crate::engine::text::normalise(&text), repo),
        };
        landings.insert(head, landing);
    }
    landings
}

/// Rebasing gives commits new shas and keeps their subjects, so a series is known by those.
fn series_base(index: &Index, head: u32, subjects: &[String]) -> Option<u32> {
    let mut at = head;
    for subject in subjects.iter().rev() {
        let own = index.commit(at).text.lines().next().unwrap_or_default().trim();
        let is_same = match subject.trim().strip_suffix('…') {
            Some(start) => own.starts_with(start.trim_end()),
            None => own == subject.trim(),
        };
        match index[at].parents[..] {
            [parent] if is_same => at = parent,
            // A rebase drops the merges that brought the branch up to date.
            _ if subject.starts_with("Merge ") => {}
            _ => return None,
        }
    }
    (at != head).then_some(at)
}
