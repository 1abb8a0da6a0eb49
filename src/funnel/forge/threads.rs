//! The sources `threads` (the card's discussion columns) and `reports` (what a change was asked to do).

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde::Serialize;
use serde_json::{Value, json};

use super::discussion::{Change, Discussion, Gap, Reader};
use super::github::thread::Comment;
use super::service::Switches;
use crate::engine::pipeline::operator::{Context, NoKeys, Settings, Source, SourceInput};
use crate::engine::table::column::{Field, text};
use crate::engine::table::{Row, Table, from_row};
use crate::model::instance::thread_columns;

/// The input columns that describe a change. `threads` takes them twice, after `pr1_` and `pr2_`.
const CHANGE: [&str; 5] = ["landed_at", "pull_request", "updated_at", "ticket", "closes"];

pub struct Threads(Switches);

pub fn build_threads(settings: &Settings) -> Result<Box<dyn Source>> {
    let NoKeys {} = settings.parse()?;
    Ok(Box::new(Threads(Switches::of(settings)?)))
}

impl Source for Threads {
    fn tables(&self) -> Vec<(&'static str, Vec<Field>)> {
        vec![("", thread_columns())]
    }

    fn fingerprint(&self) -> Option<String> {
        None
    }

    fn required(&self) -> Vec<String> {
        let sides = CHANGE.iter().flat_map(|name| [format!("pr1_{name}"), format!("pr2_{name}")]);
        ["instance_id", "repo"].map(String::from).into_iter().chain(sides).collect()
    }

    fn is_cheap(&self) -> bool {
        self.0.is_offline()
    }

    fn read(&self, input: &SourceInput, context: &Context) -> Result<Vec<Table>> {
        let mut reader = Reader::new(&self.0, context)?;
        let mut table = Table::empty(thread_columns());
        for chunk in input.rows.chunks(64) {
            let rows = chunk.iter().map(|row| thread(row, &mut reader));
            table.append(&rows.collect::<Result<Vec<_>>>()?)?;
        }
        Ok(vec![table])
    }
}

fn thread(row: &Row, reader: &mut Reader) -> Result<Value> {
    let side = |prefix: &str| -> Result<Change> {
        let columns = row.iter().map(|(name, value)| {
            (name.strip_prefix(prefix).unwrap_or(name).to_owned(), value.clone())
        });
        from_row(&columns.collect())
    };
    let later = side("pr2_")?;
    let (introducer, fixer) = (reader.read(&side("pr1_")?)?, reader.read(&later)?);
    let both = [("introducer", &introducer), ("fixer", &fixer)];

    // Null says that nothing is known, and an empty list that nobody wrote anything.
    let is_known = both
        .iter()
        .any(|(_, side)| side.pull.is_some() || side.ticket.is_some() || !side.issues.is_empty());
    let comments: Vec<_> = both.iter().flat_map(|(role, side)| comments(role, side)).collect();
    let issues: Vec<_> = both.iter().flat_map(|(role, side)| issues(role, side)).collect();
    let (status, reason) = status(&[&introducer, &fixer]);
    Ok(json!({
        "instance_id": row["instance_id"],
        "pr_comments": is_known.then_some(comments),
        "linked_issues": is_known.then_some(issues),
        "cve_ids": row.get("cve_ids"),
        "ghsa_ids": row.get("ghsa_ids"),
        "pr2_issue_text": fixer.report(later.landed_at),
        "status": status,
        "reason": reason,
    }))
}

fn status<'a>(discussions: &[&'a Discussion]) -> (&'static str, Option<&'a str>) {
    let gaps = discussions.iter().filter_map(|discussion| discussion.gap.as_ref());
    match gaps.max_by_key(|gap| matches!(gap, Gap::Failed(_))) {
        None => ("done", None),
        Some(Gap::NotFetched) => ("pending", Some("not_fetched")),
        Some(Gap::Failed(reason)) => ("failed", Some(reason)),
    }
}

#[derive(Serialize)]
struct Remark {
    author: Option<String>,
    url: Option<String>,
    created_at: Option<DateTime<Utc>>,
    body: Option<String>,
}

fn remarks<'a>(comments: impl IntoIterator<Item = &'a Comment>) -> impl Iterator<Item = Remark> {
    comments.into_iter().filter(|comment| comment.was_said()).map(|comment| Remark {
        author: comment.author.as_ref().map(|author| author.login.clone()),
        url: comment.url.clone(),
        created_at: comment.created_at,
        body: comment.body.clone(),
    })
}

/// The ticket's thread and the pull request's, in order of time.
fn comments(role: &str, discussion: &Discussion) -> Vec<Value> {
    let mut all = Vec::new();
    if let Some(thread) = &discussion.ticket {
        let ticket = &thread.ticket;
        let description = Remark {
            author: Some(ticket.author.clone()),
            url: Some(ticket.url.clone()),
            created_at: thread.created_at(),
            body: Some(format!("{}\n\n{}", ticket.title, ticket.body)),
        };
        all.push(("trac_ticket", ticket.number, "description", description));
        for entry in thread.entries() {
            let body @ Some(_) = entry.comment() else { continue };
            let remark =
                Remark { author: entry.author, url: entry.url, created_at: entry.created_at, body };
            all.push(("trac_ticket", ticket.number, "comment", remark));
        }
    }
    if let Some(pull) = &discussion.pull {
        let number = pull.post.number;
        let inline = pull.review_threads.iter().flat_map(|thread| &thread.comments);
        all.extend(remarks(&pull.comments).map(|remark| ("pr", number, "comment", remark)));
        all.extend(remarks(&pull.reviews).map(|remark| ("pr", number, "review", remark)));
        all.extend(remarks(inline).map(|remark| ("pr", number, "review_comment", remark)));
    }
    all.sort_by_key(|(.., remark)| remark.created_at);
    let rows = all.into_iter().map(|(kind, number, feed, remark)| {
        let Remark { author, url, created_at, body } = remark;
        json!({
            "role": role, "kind": kind, "number": number, "type": feed,
            "author": author, "url": url, "created_at": created_at, "body": body,
        })
    });
    rows.collect()
}

fn issues(role: &str, discussion: &Discussion) -> Vec<Value> {
    let rows = discussion.issues.iter().map(|(link, issue)| {
        json!({
            "role": role,
            "repo": issue.repository.name_with_owner,
            "number": issue.post.number,
            "url": issue.post.url,
            "title": issue.post.title,
            "body": issue.post.body,
            "labels": issue.post.labels(),
            "reactions": issue.reactions.total_count,
            "ref_type": link,
            "author": issue.post.login(),
            "created_at": issue.post.created_at,
            "comments": remarks(&issue.comments).collect::<Vec<_>>(),
        })
    });
    rows.collect()
}

/// Sees one change a row, so that a blind stage may read what it gives for PR1.
pub struct Reports(Switches);

pub fn build_reports(settings: &Settings) -> Result<Box<dyn Source>> {
    let NoKeys {} = settings.parse()?;
    Ok(Box::new(Reports(Switches::of(settings)?)))
}

fn report_columns() -> Vec<Field> {
    ["repo", "head_sha", "issue_text", "status", "reason"].map(text).into()
}

impl Source for Reports {
    fn tables(&self) -> Vec<(&'static str, Vec<Field>)> {
        vec![("", report_columns())]
    }

    fn fingerprint(&self) -> Option<String> {
        None
    }

    fn required(&self) -> Vec<String> {
        ["repo", "head_sha"].into_iter().chain(CHANGE).map(String::from).collect()
    }

    fn is_cheap(&self) -> bool {
        self.0.is_offline()
    }

    fn read(&self, input: &SourceInput, context: &Context) -> Result<Vec<Table>> {
        let mut reader = Reader::new(&self.0, context)?;
        let mut rows = Vec::new();
        for row in input.rows {
            let change: Change = from_row(row)?;
            let discussion = reader.read(&change)?;
            let (status, reason) = status(&[&discussion]);
            rows.push(json!({
                "repo": change.repo,
                "head_sha": row["head_sha"],
                "issue_text": discussion.report(change.landed_at),
                "status": status,
                "reason": reason,
            }));
        }
        Ok(vec![Table::from_rows(report_columns(), &rows)?])
    }
}
