//! The source `tickets`: a row for each Trac ticket that a change closes.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::archive::Archive;
use super::mentions;
use super::service::{Switches, tolerate};
use super::trac::{Ticket, Trac};
use crate::pipeline::operator::{Context, NoKeys, Settings, Source, SourceInput};
use crate::table::column::{Field, int, text, text_list};
use crate::table::{Table, from_row};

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
    numbers: BTreeSet<i64>,
}

/// One query: a number that was asked for and not found is not asked for again.
#[derive(Serialize, Deserialize)]
struct Batch {
    asked: Vec<i64>,
    found: Vec<Ticket>,
}

fn columns() -> Vec<Field> {
    let texts = ["url", "title", "body", "author"].map(text);
    [&[text("repo"), int("number")], &texts[..], &[text_list("labels"), mentions::column()]]
        .concat()
}

impl Source for Tickets {
    fn tables(&self) -> Vec<(&'static str, Vec<Field>)> {
        vec![("", columns())]
    }

    fn fingerprint(&self) -> Option<String> {
        None
    }

    fn required(&self) -> Vec<String> {
        vec!["repo".into(), "numbers".into()]
    }

    fn is_cheap(&self) -> bool {
        self.0.is_offline()
    }

    fn read(&self, input: &SourceInput, context: &Context) -> Result<Vec<Table>> {
        let mut rows = Vec::new();
        for row in input.rows {
            let Input { repo, numbers } = from_row(row)?;
            let archive = Archive::of(context, "trac", &repo);
            let mut batches: Vec<Batch> = archive.journal(JOURNAL)?;
            if let Some(trac) = self.0.trac(&repo)? {
                let mut wanted = numbers.clone();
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
            for ticket in numbers.iter().filter_map(|number| latest.get(number)) {
                let text = format!("{}\n\n{}", ticket.title, ticket.body);
                let place = format!("ticket #{}, which it closes,", ticket.number);
                let mut row = json!(ticket);
                row["repo"] = json!(repo);
                row["mentions"] = json!(mentions::find(&text, &repo, &place));
                rows.push(row);
            }
        }
        Ok(vec![Table::from_rows(columns(), &rows)?])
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
