//! The source `tickets`: a row for each Trac ticket that a change closes.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::archive::Archive;
use super::links::{self, Links};
use super::service::{Switches, tolerate};
use super::trac::{Ticket, Trac};
use crate::engine::pipeline::operator::{Context, NoKeys, Settings, Source, SourceInput};
use crate::engine::table::column::{Field, int, text, text_list};
use crate::engine::table::{Table, from_row};

const JOURNAL: &str = "tickets";
/// Keeps the address under 2,000 characters.
const BATCH: usize = 200;

pub struct Tickets(Switches);

pub fn build(settings: &Settings) -> Result<Box<dyn Source>> {
    let NoKeys {} = settings.parse()?;
    Ok(Box::new(Tickets(Switches::of(settings)?)))
}

#[derive(Deserialize)]
struct Input {
    repo: String,
    ticket: i64,
    head_sha: String,
}

/// One query: a number that was asked for and not found is not asked for again.
#[derive(Serialize, Deserialize)]
struct Batch {
    asked: Vec<i64>,
    found: Vec<Ticket>,
}

fn columns() -> Vec<Field> {
    let texts = ["url", "title", "body", "author"].map(text);
    [&[text("repo"), int("number")], &texts[..], &[text_list("labels")]].concat()
}

impl Source for Tickets {
    fn tables(&self) -> Vec<(&'static str, Vec<Field>)> {
        vec![("", columns()), ("ticket_links", links::columns())]
    }

    fn fingerprint(&self) -> Option<String> {
        None
    }

    fn required(&self) -> Vec<String> {
        ["repo", "ticket", "head_sha"].map(String::from).into()
    }

    fn is_cheap(&self) -> bool {
        self.0.is_offline()
    }

    fn read(&self, input: &SourceInput, context: &Context) -> Result<Vec<Table>> {
        // The changes that closed each ticket, in the input's order: a ticket can be reopened.
        let mut repos: BTreeMap<String, BTreeMap<i64, Vec<String>>> = BTreeMap::new();
        for row in input.rows {
            let Input { repo, ticket, head_sha } = from_row(row)?;
            repos.entry(repo).or_default().entry(ticket).or_default().push(head_sha);
        }
        let (mut rows, mut link_rows) = (Vec::new(), Vec::new());
        for (repo, closers) in repos {
            let archive = Archive::of(context, "trac", &repo);
            let mut batches: Vec<Batch> = archive.journal(JOURNAL)?;
            if let Some(trac) = self.0.trac(&repo)? {
                let mut wanted: BTreeSet<i64> = closers.keys().copied().collect();
                for number in
                    batches.iter().flat_map(|batch| &batch.asked).filter(|_| !self.0.refetch)
                {
                    wanted.remove(number);
                }
                let fetched = fetch(&trac, &Vec::from_iter(wanted), &archive, &mut batches);
                tolerate(&format!("{repo}: tickets"), fetched)?;
            }
            let found = batches.iter().flat_map(|batch| &batch.found);
            let latest: BTreeMap<_, _> = found.map(|ticket| (ticket.number, ticket)).collect();
            let mut links = Links::new(&repo);
            for (number, heads) in &closers {
                let Some(ticket) = latest.get(number) else { continue };
                let mut row = json!(ticket);
                row["repo"] = json!(repo);
                rows.push(row);
                let speaker = format!("ticket #{number}, which PR2 closes,");
                let resolve = |other: i64, _| Some(closers.get(&other)?.first()?.as_str());
                for text in [&ticket.title, &ticket.body] {
                    links.read(&heads[0], &speaker, text, resolve);
                }
            }
            link_rows.extend(links.into_rows());
        }
        Ok(vec![
            Table::from_rows(columns(), &rows)?,
            Table::from_rows(links::columns(), &link_rows)?,
        ])
    }
}

fn fetch(trac: &Trac, wanted: &[i64], archive: &Archive, batches: &mut Vec<Batch>) -> Result<()> {
    for numbers in wanted.chunks(BATCH) {
        let batch = Batch { asked: numbers.to_vec(), found: trac.tickets(numbers)? };
        archive.append(JOURNAL, &batch)?;
        batches.push(batch);
    }
    Ok(())
}
