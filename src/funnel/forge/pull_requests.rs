//! The source `pull_requests`: a row for each merged pull request on GitHub.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::archive::Archive;
use super::github::pulls::{Listing, Pull};
use super::links::{self, Link, Links};
use super::service::{Switches, tolerate};
use crate::engine::pipeline::operator::{Context, NoKeys, Settings, Source, SourceInput};
use crate::engine::table::column::{Field, int, int_list, text, text_list, timestamp};
use crate::engine::table::{Table, from_row};
use crate::funnel::mine::references::Category;

pub struct PullRequests(Switches);

pub fn build(settings: &Settings) -> Result<Box<dyn Source>> {
    let NoKeys {} = settings.parse()?;
    Ok(Box::new(PullRequests(Switches::of(settings)?)))
}

#[derive(Deserialize)]
struct Input {
    repo: String,
}

fn columns() -> Vec<Field> {
    vec![
        text("repo"),
        int("number"),
        text("merge_sha"),
        text_list("commit_subjects"),
        text("title"),
        text("body"),
        text("current_title"),
        text("current_body"),
        text_list("labels"),
        text("author"),
        text("url"),
        timestamp("created_at"),
        timestamp("merged_at"),
        timestamp("updated_at"),
        timestamp("edited_at"),
        int_list("closes"),
        timestamp("reported_at"),
    ]
}

impl Source for PullRequests {
    fn tables(&self) -> Vec<(&'static str, Vec<Field>)> {
        vec![("", columns()), ("pull_request_links", links::columns())]
    }

    fn fingerprint(&self) -> Option<String> {
        None
    }

    fn required(&self) -> Vec<String> {
        vec!["repo".into()]
    }

    fn is_cheap(&self) -> bool {
        self.0.github_token().is_none()
    }

    fn read(&self, input: &SourceInput, context: &Context) -> Result<Vec<Table>> {
        let github = self.0.github()?;
        let (mut table, mut link_table) = (Table::empty(columns()), Table::empty(links::columns()));
        // One at a time: GitHub counts parallel requests against its secondary limits.
        for row in input.rows {
            let Input { repo } = from_row(row)?;
            let mut listing = Listing::open(Archive::of(context, "github", &repo))?;
            if let Some(github) = &github {
                let updated = listing.update(github, &repo, self.0.refetch);
                tolerate(&format!("{repo}: pull requests"), updated)?;
            }
            let pulls: Vec<_> = listing.pulls().collect();
            table.append(&pulls.iter().map(|pull| to_row(&repo, pull)).collect::<Vec<_>>())?;
            link_table.append(&find_links(&repo, &pulls))?;
        }
        Ok(vec![table, link_table])
    }
}

fn to_row(repo: &str, pull: &Pull) -> Value {
    let post = &pull.post;
    let commits = pull.commits.iter().filter_map(|item| item.commit.as_ref());
    json!({
        "repo": repo,
        "number": post.number,
        "merge_sha": pull.merge_commit.as_ref().map(|commit| &commit.oid),
        "commit_subjects": commits.map(|commit| &commit.message_headline).collect::<Vec<_>>(),
        "title": post.title_at(pull.merged_at),
        "body": post.body_at(pull.merged_at).map(crate::engine::text::normalise),
        "current_title": post.title,
        "current_body": post.body,
        "labels": post.labels(),
        "author": post.login(),
        "url": post.url,
        "created_at": post.created_at,
        "merged_at": pull.merged_at,
        "updated_at": pull.updated_at,
        "edited_at": post.last_edited_at,
        "closes": pull.closed_issues().map(|issue| issue.number).collect::<Vec<_>>(),
        "reported_at": pull.closed_issues().map(|issue| issue.created_at).min(),
    })
}

/// Links go in both directions of time here; SQL keeps those to an earlier change.
fn find_links(repo: &str, pulls: &[&Pull]) -> Vec<Link> {
    let with_heads = pulls.iter().filter_map(|&pull| {
        Some((pull.post.number, (pull, pull.merge_commit.as_ref()?.oid.as_str())))
    });
    let landed: BTreeMap<i64, (&Pull, &str)> = with_heads.collect();
    let mut closers: HashMap<i64, Vec<(&Pull, &str)>> = HashMap::new();
    for &(pull, head) in landed.values() {
        pull.closed_issues()
            .for_each(|issue| closers.entry(issue.number).or_default().push((pull, head)));
    }
    let closers_of = |issue: i64| closers.get(&issue).into_iter().flatten().copied();

    let mut links = Links::new(repo);
    for &(pull, head) in landed.values() {
        let resolve = |number: i64, category: Category| {
            // "Regression from #12" may name the issue whose fix is at fault.
            let earlier =
                closers_of(number).filter(|(closer, _)| closer.merged_at < pull.merged_at);
            let closer = earlier
                .max_by_key(|(closer, _)| closer.merged_at)
                .filter(|_| category < Category::Revert);
            landed.get(&number).copied().or(closer).map(|(_, head)| head)
        };
        for text in [&pull.post.title, &pull.post.body].into_iter().flatten() {
            links.read(head, "PR2's pull request", text, resolve);
        }
        for issue in pull.closed_issues() {
            let speaker = format!("issue #{}, which PR2 closes,", issue.number);
            for text in [&issue.title, &issue.body].into_iter().flatten() {
                links.read(head, &speaker, text, resolve);
            }
        }
    }
    // GitHub records a cross-reference on its target alone, and without the words around it.
    for (&number, &(pull, head)) in &landed {
        for event in
            pull.post.timeline_items.iter().filter(|event| event.is_cross_repository == Some(false))
        {
            let Some(source) = event.source.as_ref().map(|source| source.number) else { continue };
            if let Some(&(other, other_head)) = landed.get(&source) {
                links.add(
                    other_head,
                    head,
                    Category::Mention,
                    format!("PR2's thread mentions #{number}"),
                );
                if event.created_at > Some(other.merged_at) {
                    let evidence = format!("after PR1 landed, its thread pointed to #{number}");
                    links.add(head, other_head, Category::Followup, evidence);
                }
            }
            for (_, closer_head) in
                closers_of(source).filter(|_| event.created_at > Some(pull.merged_at))
            {
                let evidence = format!("issue #{source}, which PR2 closes, mentions #{number}");
                let is_its_own_issue = pull.closed_issues().any(|issue| issue.number == source);
                let category =
                    if is_its_own_issue { Category::Partial } else { Category::Followup };
                links.add(closer_head, head, category, evidence);
            }
        }
    }
    links.into_rows()
}
