//! What a commit's message, and its entry in the changelog, say about it.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::references::{self, Category, Reference, Target, pattern};

/// The ways in which a message numbers its own change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Style {
    /// `Merge pull request #12`, or a trailer with the pull request's URL.
    GitHub,
    /// `Title (#12)`, which people also write for an issue.
    Suffix,
    GitLab,
    Bitbucket,
    Azure,
    /// Trac's `Fixed #12 -- Title`.
    Ticket,
}

static NUMBERS: LazyLock<[(Regex, Style); 7]> = LazyLock::new(|| {
    [
        (r"^(?:Merge (?:pull request|PR)|Auto merge of|Rollup merge of) #(\d+)", Style::GitHub),
        (r"^Merged in .*\(pull request #(\d+)\)", Style::Bitbucket),
        (r"^Merged PR (\d+):", Style::Azure),
        (r"^.*\((?:#|GH-|gh-)(\d+)\)\.? *(?:\n|$)", Style::Suffix),
        (r"\nSee merge request [\w./-]*!(\d+)", Style::GitLab),
        (r"\n(?:PR-URL|Pull Request resolved|Pull-Request): .*/pull/(\d+)", Style::GitHub),
        (
            r"^(?:\[[\w./ -]+\] )?Fixed #(\d+)(?:,? (?:and |[Rr]efs )?#\d+)*:? -{1,2} ",
            Style::Ticket,
        ),
    ]
    .map(|(source, style)| (pattern(source), style))
});
static REVERT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(?:\[[^\]]*\] *|[\w()!/-]+: +|Fixed #\d+ -- )*(?:[Rr]evert|REVERT)(?:s|ed|ing)?\b")
});
static BACKPORT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?:\[v?\d+\.[\w.]+\]|[Bb]ackport\b|\[[^\]]*backport\])|\(cherry picked from commit|\nBackport of ",
    )
});
/// A merge that brings a branch up to date, or one long-lived branch into another.
static SYNC: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^[Mm]erged? (?:remote[- ](?:tracking )?)?(?:branch |tag )?'?(?:(?:origin|upstream)/)?",
        r"(?:master|main|trunk|default|develop|dev|next|stable|v?\d+\.[\w.]+)(?:['\s]|$)"
    ))
});

#[derive(Default, Serialize, Deserialize)]
pub struct Message {
    pub number: Option<(u32, Style)>,
    pub is_revert: bool,
    pub is_backport: bool,
    pub is_sync: bool,
    pub closes: Vec<u32>,
    pub references: Vec<Reference>,
    pub changelog: String,
    pub changelog_kind: Option<String>,
}

impl Message {
    pub fn parse(text: &str, repo: &str) -> Self {
        let number = NUMBERS.iter().find_map(|(pattern, style)| {
            let found = pattern.is_match(text).then(|| pattern.captures(text))??;
            Some((found[1].parse().ok()?, *style))
        });
        let title = title_and_body(text).0;
        let mut message = Self {
            number,
            is_revert: REVERT.is_match(title),
            is_backport: BACKPORT.is_match(text),
            is_sync: SYNC.is_match(text),
            ..Self::default()
        };
        message.add_references(text, repo);
        if message.is_backport {
            // `[1.x] Title (#12) (#13)` names its original without a word.
            for Reference { target, category, .. } in references::find(title, repo) {
                let same = message.references.iter_mut().filter(|other| other.target == target);
                for original in same.filter(|_| category == Category::Mention) {
                    original.category = Category::Backport;
                }
            }
        }
        message
    }

    pub fn add_changelog(&mut self, entry: &str, kind: Option<&str>, repo: &str) {
        self.changelog = [self.changelog.as_str(), entry].join("\n\n").trim().to_owned();
        self.changelog_kind = self.changelog_kind.take().or(kind.map(str::to_owned));
        self.add_references(entry, repo);
    }

    fn add_references(&mut self, text: &str, repo: &str) {
        for reference in references::find(text, repo) {
            if let (Target::Number(number), Category::Closes) =
                (&reference.target, reference.category)
            {
                self.closes.push(*number);
            }
            if Some(&reference.target) != self.number.map(|(own, _)| Target::Number(own)).as_ref() {
                self.references.push(reference);
            }
        }
    }
}

/// A forge's merge commit has the pull request's title below a line of its own making.
pub fn title_and_body(text: &str) -> (&str, &str) {
    let split =
        |text| str::split_once(text, '\n').map_or((text, ""), |(a, b)| (a.trim(), b.trim()));
    let (title, body) = split(text);
    let has_title_below = title.starts_with("Merge pull request #")
        || title.starts_with("Merged in ")
        || body.contains("See merge request ");
    if has_title_below && !body.is_empty() { split(body) } else { (title, body) }
}
