//! The source `earlier_chains`: what `--only` and a lower `--limit` do not take out of the store.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::engine::pipeline::operator::{Context, NoKeys, Settings, Source, SourceInput};
use crate::engine::table::Table;
use crate::engine::table::column::{Field, boolean, text};

pub fn source(settings: &Settings) -> Result<Box<dyn Source>> {
    settings.parse::<NoKeys>()?;
    Ok(Box::new(EarlierChains))
}

struct EarlierChains;

#[derive(Default, Serialize, Deserialize)]
struct Earlier {
    instance_id: String,
    /// It was within the limit, and so had the tests look for its fix's cause.
    was_likeliest: bool,
    /// `--only` named it in the last run.
    was_forced: bool,
}

#[derive(Deserialize)]
struct Chain {
    instance_id: String,
    pr2_head_sha: Option<String>,
    forced: Option<bool>,
}

fn rows<T: DeserializeOwned>(input: &SourceInput, table: &str) -> Result<Vec<T>> {
    // The stages that follow write a damaged table again.
    (input.previous)(table).ok().flatten().map_or(Ok(Vec::new()), |table| table.rows())
}

fn fields() -> Vec<Field> {
    vec![text("instance_id"), boolean("was_likeliest"), boolean("was_forced")]
}

impl Source for EarlierChains {
    fn tables(&self) -> Vec<(&'static str, Vec<Field>)> {
        vec![("", fields())]
    }

    fn fingerprint(&self) -> Option<String> {
        None
    }

    fn is_cheap(&self) -> bool {
        true
    }

    fn echoes_the_store(&self) -> bool {
        true
    }

    fn read(&self, input: &SourceInput, _context: &Context) -> Result<Vec<Table>> {
        let unforced =
            |row: Earlier| (row.instance_id.clone(), Earlier { was_forced: false, ..row });
        let mut all: BTreeMap<String, Earlier> =
            rows(input, "")?.into_iter().map(unforced).collect();
        let mut note = |chain: &Chain, is_likeliest: bool| {
            let new = || Earlier { instance_id: chain.instance_id.clone(), ..Earlier::default() };
            let row = all.entry(chain.instance_id.clone()).or_insert_with(new);
            row.was_forced = chain.forced == Some(true);
            row.was_likeliest |= is_likeliest && !row.was_forced;
        };
        let tested: BTreeSet<String> =
            rows::<Chain>(input, "pr1_diffs")?.into_iter().map(|row| row.instance_id).collect();
        let mut validated: Vec<Chain> = rows(input, "selected")?;
        validated.retain(|chain| tested.contains(&chain.instance_id));
        validated.iter().for_each(|chain| note(chain, false));
        let fixes: BTreeSet<_> = validated.iter().map(|chain| &chain.pr2_head_sha).collect();
        let likeliest: Vec<Chain> = rows(input, "likeliest")?;
        likeliest
            .iter()
            .filter(|chain| fixes.contains(&chain.pr2_head_sha))
            .for_each(|chain| note(chain, true));
        Ok(vec![Table::from_rows(fields(), &Vec::from_iter(all.into_values()))?])
    }
}
