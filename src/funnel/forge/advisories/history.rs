//! Finds the changes of one repository that an advisory speaks of.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::LazyLock;

use git2::Repository;
use regex::Regex;
use serde::Deserialize;

use super::record::{Advisory, Claim, Pointer, Target};

/// From this length a sha names its commit in any fork or under any former name.
const UNAMBIGUOUS: usize = 12;

#[derive(Deserialize)]
pub struct Change {
    pub head_sha: String,
    pull_request: Option<i64>,
    title: Option<String>,
    commits: Vec<String>,
}

pub struct History<'a> {
    clone: &'a Repository,
    /// What advisories may call the repository and its packages.
    names: BTreeSet<String>,
    changes: &'a [Change],
    head_of: BTreeMap<&'a str, &'a str>,
    head_of_pull: HashMap<i64, &'a str>,
    tagged: HashSet<String>,
}

impl<'a> History<'a> {
    pub fn new(clone: &'a Repository, names: BTreeSet<String>, changes: &'a [Change]) -> Self {
        let commits = changes.iter().flat_map(|change| {
            change.commits.iter().map(move |commit| (commit.as_str(), change.head_sha.as_str()))
        });
        let pulls = changes.iter().filter_map(|c| Some((c.pull_request?, c.head_sha.as_str())));
        let tags = clone.references_glob("refs/tags/*").into_iter().flatten().flatten();
        let tagged =
            tags.filter_map(|tag| Some(tag.peel_to_commit().ok()?.id().to_string())).collect();
        Self {
            clone,
            names,
            changes,
            head_of: commits.collect(),
            head_of_pull: pulls.collect(),
            tagged,
        }
    }

    pub fn is_subject_of(&self, advisory: &Advisory) -> bool {
        !self.names.is_disjoint(&advisory.subjects)
            || advisory.pointers.iter().any(|pointer| self.is_named_by(pointer))
    }

    /// The head of each change that fixes `advisory`, and how that is known.
    pub fn fixes(&self, advisory: &Advisory) -> BTreeMap<&'a str, String> {
        let introducers = self.introducers(advisory);
        let mut fixes = BTreeMap::new();
        for pointer in advisory.pointers.iter().filter(|pointer| pointer.claim != Claim::Introduced)
        {
            // A linked pull request is often mere background.
            let is_weak =
                pointer.claim == Claim::Linked && matches!(pointer.target, Target::Pull(_));
            if is_weak && !fixes.is_empty() {
                break;
            }
            let found = match &pointer.target {
                Target::Pull(number) => {
                    self.find(pointer).map(|head| (head, format!("pull request #{number}")))
                }
                Target::Commit(sha) => {
                    let short = &sha[..sha.len().min(10)];
                    let direct = self.find(pointer).map(|head| (head, format!("commit {short}")));
                    direct.or_else(|| {
                        let head =
                            self.is_subject_of(advisory).then(|| self.original_of(sha))??;
                        Some((head, format!("its backport {short}")))
                    })
                }
            };
            if let Some((head, how)) = found.filter(|(head, _)| !introducers.contains(head)) {
                let verb = if pointer.claim == Claim::Fixed { "is fixed by" } else { "links to" };
                fixes.entry(head).or_insert(format!("{} {verb} {how}", advisory.id));
            }
        }
        if fixes.is_empty() && self.is_subject_of(advisory) {
            for change in self.changes {
                let words = change
                    .title
                    .iter()
                    .flat_map(|t| t.split(|c: char| !c.is_alphanumeric() && c != '-'));
                if let Some(id) = words.into_iter().find(|word| advisory.aliases.contains(*word)) {
                    fixes.insert(&change.head_sha, format!("the title names {id}"));
                }
            }
        }
        fixes
    }

    /// A record made from version numbers gives the first affected release, which introduced nothing.
    pub fn introducers(&self, advisory: &Advisory) -> BTreeSet<&'a str> {
        let stated = advisory.pointers.iter().filter(|pointer| pointer.claim == Claim::Introduced);
        stated
            .filter_map(|pointer| self.find(pointer))
            .filter(|head| !self.tagged.contains(*head))
            .collect()
    }

    fn is_named_by(&self, pointer: &Pointer) -> bool {
        pointer.repo.as_ref().is_some_and(|repo| self.names.contains(repo))
    }

    fn find(&self, pointer: &Pointer) -> Option<&'a str> {
        match &pointer.target {
            Target::Commit(sha) if sha.len() >= UNAMBIGUOUS || self.is_named_by(pointer) => {
                self.change_of(sha)
            }
            Target::Pull(number) if self.is_named_by(pointer) => {
                self.head_of_pull.get(number).copied()
            }
            _ => None,
        }
    }

    fn change_of(&self, prefix: &str) -> Option<&'a str> {
        use std::ops::Bound::{Included, Unbounded};
        let from = self.head_of.range::<str, _>((Included(prefix), Unbounded));
        let mut matches = from.take_while(|(sha, _)| sha.starts_with(prefix));
        matches.next().filter(|_| matches.next().is_none()).map(|(_, head)| *head)
    }

    /// The change that a commit on a release branch was copied from.
    fn original_of(&self, sha: &str) -> Option<&'a str> {
        static SOURCE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?is)(?:cherry.picked from|backport of)\b.{0,80}?\b([0-9a-f]{10,40})\b")
                .unwrap()
        });
        static BRANCH: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"^(\[[^\]]*\]\s*)+").unwrap());
        let commit = self.clone.find_commit_by_prefix(sha).ok()?;
        let message = String::from_utf8_lossy(commit.message_bytes());
        SOURCE.captures_iter(&message).find_map(|found| self.change_of(&found[1])).or_else(|| {
            // Security fixes land on every branch at once, with one title and no trailer.
            let title = BRANCH.replace(message.lines().next()?, "");
            let is_twin = |change: &&Change| {
                let head = || self.clone.find_commit_by_prefix(&change.head_sha);
                change.title.as_deref() == Some(title.as_ref())
                    && head().is_ok_and(|head| {
                        head.author().when().seconds() == commit.author().when().seconds()
                    })
            };
            self.changes.iter().find(is_twin).map(|change| change.head_sha.as_str())
        })
    }
}
