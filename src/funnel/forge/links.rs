//! What a change's pull request, issues or ticket say about other changes.

use std::collections::HashSet;

use serde::Serialize;

use crate::engine::table::column::{Field, text};
use crate::funnel::mine::references::{self, Category, Target};

#[derive(Serialize)]
pub struct Link {
    repo: String,
    /// The change that may correct the other.
    head_sha: String,
    /// Any commit of the other change; perhaps abbreviated.
    target_sha: String,
    category: &'static str,
    evidence: String,
}

pub fn columns() -> Vec<Field> {
    ["repo", "head_sha", "target_sha", "category", "evidence"].map(text).into()
}

/// The links of one repository.
pub struct Links<'a> {
    repo: &'a str,
    all: Vec<Link>,
    seen: HashSet<(String, String, &'static str)>,
}

impl<'a> Links<'a> {
    pub fn new(repo: &'a str) -> Self {
        Self { repo, all: Vec::new(), seen: HashSet::new() }
    }

    pub fn add(&mut self, head_sha: &str, target_sha: &str, category: Category, evidence: String) {
        // "Fixes #12" makes no claim that #12 is at fault.
        let category =
            if category == Category::Closes { Category::Mention } else { category }.name();
        let (head_sha, target_sha) = (head_sha.to_owned(), target_sha.to_owned());
        if head_sha != target_sha
            && self.seen.insert((head_sha.clone(), target_sha.clone(), category))
        {
            self.all.push(Link {
                repo: self.repo.to_owned(),
                head_sha,
                target_sha,
                category,
                evidence,
            });
        }
    }

    /// Adds the references in `text`, which `speaker` wrote about the change `head_sha`.
    /// `resolve` gives the head that a number stands for.
    pub fn read<'h>(
        &mut self,
        head_sha: &str,
        speaker: &str,
        text: &str,
        resolve: impl Fn(i64, Category) -> Option<&'h str>,
    ) {
        for reference in references::find(text, self.repo) {
            let target = match &reference.target {
                Target::Number(number) => resolve(i64::from(*number), reference.category),
                Target::Sha(sha) => Some(sha.as_str()),
            };
            if let Some(target) = target {
                self.add(
                    head_sha,
                    target,
                    reference.category,
                    format!("{speaker} says: {}", reference.quote),
                );
            }
        }
    }

    pub fn into_rows(self) -> Vec<Link> {
        self.all
    }
}
