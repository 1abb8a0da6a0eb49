//! The source `pull_requests`: a row for each merged pull request on GitHub.

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::archive::Archive;
use super::github::pulls::{Listing, Pull};
use super::mentions::{self, Mention};
use super::service::{Switches, tolerate};
use crate::pipeline::operator::{Context, NoKeys, Settings, Source, SourceInput};
use crate::table::column::{Field, int, int_list, records, text, text_list, timestamp};
use crate::table::{Table, from_row};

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
        mentions::column(),
        records("mentioned_by", vec![int("number"), timestamp("created_at")]),
    ]
}

impl Source for PullRequests {
    fn tables(&self) -> Vec<(&'static str, Vec<Field>)> {
        vec![("", columns())]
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
        let mut table = Table::empty(columns());
        // One at a time: GitHub counts parallel requests against its secondary limits.
        for row in input.rows {
            let Input { repo } = from_row(row)?;
            let mut listing = Listing::open(Archive::of(context, "github", &repo))?;
            if let Some(github) = &github {
                let updated = listing.update(github, &repo, self.0.refetch);
                tolerate(&format!("{repo}: pull requests"), updated)?;
            }
            table.append(&listing.pulls().map(|pull| to_row(&repo, pull)).collect::<Vec<_>>())?;
        }
        Ok(vec![table])
    }
}

#[derive(Serialize)]
struct CrossReference {
    number: i64,
    created_at: Option<DateTime<Utc>>,
}

fn to_row(repo: &str, pull: &Pull) -> serde_json::Value {
    let post = &pull.post;
    let home = &pull.repository.name_with_owner;
    let closed = pull.closing_issues_references.iter();
    let closed: Vec<_> = closed.filter(|issue| issue.repository.name_with_owner == *home).collect();

    let said = |title: &Option<String>, body: &Option<String>, place: &str| {
        let text = [title, body].map(|text| text.as_deref().unwrap_or_default()).join("\n\n");
        mentions::find(&text, home, place)
    };
    let mut mentions: Vec<Mention> = said(&post.title, &post.body, "its pull request");
    for issue in &closed {
        let place = format!("issue #{}, which it closes,", issue.number);
        mentions.extend(said(&issue.title, &issue.body, &place));
    }
    let from_home =
        post.timeline_items.iter().filter(|event| event.is_cross_repository == Some(false));
    let mentioned_by = from_home.filter_map(|event| {
        Some(CrossReference { number: event.source.as_ref()?.number, created_at: event.created_at })
    });
    let commits = pull.commits.iter().filter_map(|item| item.commit.as_ref());

    json!({
        "repo": repo,
        "number": post.number,
        "merge_sha": pull.merge_commit.as_ref().map(|commit| &commit.oid),
        "commit_subjects": commits.map(|commit| &commit.message_headline).collect::<Vec<_>>(),
        "title": post.title_at(pull.merged_at),
        "body": post.body_at(pull.merged_at).map(crate::text::normalise),
        "current_title": post.title,
        "current_body": post.body,
        "labels": post.labels(),
        "author": post.login(),
        "url": post.url,
        "created_at": post.created_at,
        "merged_at": pull.merged_at,
        "updated_at": pull.updated_at,
        "edited_at": post.last_edited_at,
        "closes": closed.iter().map(|issue| issue.number).collect::<Vec<_>>(),
        "reported_at": closed.iter().map(|issue| issue.created_at).min(),
        "mentions": mentions,
        "mentioned_by": mentioned_by.collect::<Vec<_>>(),
    })
}
