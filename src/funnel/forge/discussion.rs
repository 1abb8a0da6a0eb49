//! All that people wrote around one change, from the archive or else from the services.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use anyhow::Result;
use chrono::{DateTime, Utc};
use regex::Regex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::archive::Archive;
use super::github::GitHub;
use super::github::thread::{Issue, PullThread};
use super::service::{Switches, tolerate};
use super::trac::{TicketThread, Trac};
use crate::engine::pipeline::operator::Context;

/// A dependency update can quote hundreds of other projects' issues.
const MAX_LINKS: usize = 50;

/// A change, as the forge knows it.
#[derive(Deserialize)]
pub struct Change {
    pub repo: String,
    pub landed_at: DateTime<Utc>,
    pull_request: Option<i64>,
    /// When the pull request last changed; an older copy of its thread is fetched again.
    updated_at: Option<DateTime<Utc>>,
    ticket: Option<i64>,
    /// The issues on GitHub that its commit messages close.
    closes: Option<Vec<i64>>,
}

/// How an issue is tied to a change, strongest first.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Link {
    Closes,
    Mentions,
    CrossReferenced,
}

#[derive(Default)]
pub struct Discussion {
    pub pull: Option<PullThread>,
    pub ticket: Option<TicketThread>,
    pub issues: Vec<(Link, Issue)>,
    /// Why a part is missing.
    pub gap: Option<Gap>,
}

pub enum Gap {
    /// It is not in the archive, and its service is off.
    NotFetched,
    Failed(String),
}

impl Discussion {
    /// What the change was asked to do: the issues and the ticket that it closes, as they stood
    /// when it landed.
    pub fn report(&self, landed_at: DateTime<Utc>) -> Option<String> {
        let closed = self.issues.iter().filter(|(link, _)| *link == Link::Closes);
        let posts =
            closed.map(|(_, issue)| &issue.post).filter(|post| post.created_at <= landed_at);
        let issues = posts.map(|post| (post.title_at(landed_at), post.body_at(landed_at)));
        let older = |ticket: &&TicketThread| ticket.created_at().is_some_and(|at| at <= landed_at);
        let ticket = self.ticket.iter().filter(older).map(|ticket| ticket.text_at(landed_at));
        let parts = ticket.chain(issues).flat_map(|(title, body)| [title, body]).flatten();
        let parts: Vec<_> = parts.map(str::trim).filter(|part| !part.is_empty()).collect();
        (!parts.is_empty()).then(|| crate::engine::text::normalise(&parts.join("\n\n")))
    }
}

pub struct Reader<'a> {
    switches: &'a Switches,
    github: Option<GitHub>,
    tracs: HashMap<String, Option<Trac>>,
    cache: Cache<'a>,
}

impl<'a> Reader<'a> {
    pub fn new(switches: &'a Switches, context: &'a Context) -> Result<Self> {
        let cache = Cache { context, refetch: switches.refetch, asked: HashMap::new(), gap: None };
        Ok(Self { switches, github: switches.github()?, tracs: HashMap::new(), cache })
    }

    pub fn read(&mut self, change: &Change) -> Result<Discussion> {
        let repo = change.repo.as_str();
        let mut discussion = Discussion::default();
        if let Some(number) = change.pull_request {
            let is_stale = |pull: &PullThread| Some(pull.updated_at) < change.updated_at;
            let fetch = self.github.as_ref().map(|github| move || github.pull_thread(repo, number));
            discussion.pull = self.cache.get(("github", repo, "pull", number), is_stale, fetch)?;
        }
        if let Some(number) = change.ticket.filter(|_| self.switches.uses_trac(repo)) {
            if !self.tracs.contains_key(repo) {
                self.tracs.insert(repo.to_owned(), self.switches.trac(repo)?);
            }
            let fetch =
                self.tracs[repo].as_ref().map(|trac| move || Ok(json!(trac.thread(number)?)));
            discussion.ticket =
                self.cache.get(("trac", repo, "ticket", number), |_| false, fetch)?;
        }

        let home = discussion.pull.as_ref().map_or(repo, |pull| &pull.repository.name_with_owner);
        for (link, owner, number) in links(change, discussion.pull.as_ref(), home) {
            let is_foreign = !owner.eq_ignore_ascii_case(home);
            let fetch = self.github.as_ref().map(|github| {
                || {
                    let issue = github.issue(&owner, number)?;
                    // The token may see other people's private issues; a data set must not.
                    let is_secret = is_foreign && issue["repository"]["isPrivate"] != false;
                    Ok(if is_secret { Value::Null } else { issue })
                }
            });
            // Filed under the repository that asks, since what it may see depends on that.
            let kind = if is_foreign { format!("{owner}-issue") } else { "issue".to_owned() };
            let issue = self.cache.get(("github", repo, &kind, number), |_| false, fetch)?;
            // A repository's former name leads to the same issue.
            let is_new = |issue: &Issue| {
                discussion.issues.iter().all(|(_, other)| other.post.url != issue.post.url)
            };
            if let Some(issue) = issue.filter(is_new) {
                discussion.issues.push((link, issue));
            }
        }
        discussion.gap = self.cache.gap.take();
        Ok(discussion)
    }
}

/// The repository and number of all that may be a linked issue, each once.
fn links(change: &Change, pull: Option<&PullThread>, home: &str) -> Vec<(Link, String, i64)> {
    let closes = change.closes.iter().flatten();
    let mut links: Vec<_> = closes.map(|&number| (Link::Closes, home.to_owned(), number)).collect();
    if let Some(pull) = pull {
        let closed = pull.closing_issues_references.iter();
        links.extend(
            closed.map(|to| (Link::Closes, to.repository.name_with_owner.clone(), to.number)),
        );

        let post = &pull.post;
        let host =
            post.url.as_deref().and_then(|url| url.split('/').nth(2)).unwrap_or("github.com");
        let texts = [&post.title, &post.body].into_iter().flatten();
        let named = texts.flat_map(|text| issues_named(text, host, home));
        links.extend(named.map(|(repo, number)| (Link::Mentions, repo, number)));

        let sources = post.timeline_items.iter().filter_map(|event| event.source.as_ref());
        let issues = sources.filter(|from| from.type_name.as_deref() == Some("Issue"));
        links.extend(issues.map(|from| {
            (Link::CrossReferenced, from.repository.name_with_owner.clone(), from.number)
        }));
    }
    let mut seen = HashSet::new();
    links.retain(|(_, repo, number)| {
        i32::try_from(*number).is_ok() && seen.insert((repo.to_lowercase(), *number))
    });
    links.truncate(MAX_LINKS);
    links
}

/// `#1`, `GH-1`, `owner/name#1` and issue addresses, outside code and a template's comments.
fn issues_named(text: &str, host: &str, home: &str) -> Vec<(String, i64)> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r"(?xis) <!--.*?--> | ```.*?``` | `[^`\n]*` | &\#\d+;
            | https?://(?<host>[^/\s]+)/(?<site_repo>[\w.-]+/[\w.-]+)/issues/(?<issue>[0-9]+)
            | https?://[^\s)\]>]+
            | (?:\b(?<repo>[\w.-]+/[\w.-]+)\#|\B\#|\bgh-)(?<number>[0-9]{1,9})\b",
        )
        .unwrap()
    });
    let named = NAME.captures_iter(text).filter_map(|found| {
        if found.name("host").is_some_and(|other| !other.as_str().eq_ignore_ascii_case(host)) {
            return None;
        }
        let repo =
            found.name("repo").or(found.name("site_repo")).map_or(home, |repo| repo.as_str());
        let number = found.name("number").or(found.name("issue"))?.as_str().parse().ok()?;
        Some((repo.to_owned(), number))
    });
    named.collect()
}

struct Cache<'a> {
    context: &'a Context,
    refetch: bool,
    /// What this run has asked for, and what went wrong: chains that share a thread ask once.
    asked: HashMap<String, Option<String>>,
    gap: Option<Gap>,
}

impl Cache<'_> {
    /// `fetch` is `None` while the service is off. A null reply stands for "there is none".
    fn get<T: DeserializeOwned>(
        &mut self,
        (service, repo, kind, number): (&str, &str, &str, i64),
        is_stale: impl Fn(&T) -> bool,
        fetch: Option<impl FnOnce() -> Result<Value>>,
    ) -> Result<Option<T>> {
        let (archive, name) =
            (Archive::of(self.context, service, repo), format!("{kind}-{number}"));
        let key = format!("{service}/{repo}/{name}");
        let mut known: Option<Option<T>> = archive.read(&name);
        let is_wanted =
            self.refetch || known.as_ref().is_none_or(|known| known.iter().any(is_stale));
        if let Some(fetch) = fetch.filter(|_| is_wanted && !self.asked.contains_key(&key)) {
            let fetched = fetch().and_then(|reply| {
                // A token that has lost its access must not erase what an earlier one read.
                if reply.is_null() && known.is_some() {
                    return Ok(());
                }
                known = Some(Option::<T>::deserialize(&reply)?);
                archive.write(&name, &reply)
            });
            self.asked.insert(key.clone(), tolerate(&format!("{repo}: {kind} {number}"), fetched)?);
        }
        if known.is_none() {
            match self.asked.get(&key) {
                Some(Some(reason)) => self.gap = Some(Gap::Failed(reason.clone())),
                _ => _ = self.gap.get_or_insert(Gap::NotFetched),
            }
        }
        Ok(known.flatten())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_issues_but_not_their_lookalikes() {
        let text = "See #1, (GH-2), a/b#3 and https://github.com/c/d/issues/4#issuecomment-9.\n\
            <!-- e.g. Fixes #1234 --> `#5` &#8203; page#6 #7ff https://example.org/x/y/issues/8\n\
            https://example.org/a/b#9\n```\n#10 frame\n```";
        let expected = [("o/n", 1), ("o/n", 2), ("a/b", 3), ("c/d", 4)];
        let expected = expected.map(|(repo, number)| (repo.to_owned(), number));
        assert_eq!(issues_named(text, "github.com", "o/n"), expected);
    }
}
