//! `foresight release`

use std::collections::BTreeMap;

use anyhow::Result;
use tracing::info;

use super::Global;
use super::terminal::print;
use crate::engine::error::problem;
use crate::engine::sql::output::Format;
use crate::engine::sql::{Query, Session};
use crate::release::{self, Draft, Request};

#[derive(clap::Args)]
pub struct Args {
    /// Its name, which is also the dataset's version
    name: Option<String>,
    /// Let only those rows come or change that meet this SQL condition
    #[arg(long = "where", value_name = "CONDITION", requires = "name")]
    condition: Option<String>,
    /// Leave this instance out of this release and those that follow
    #[arg(long, value_name = "INSTANCE_ID", requires = "name")]
    drop: Vec<String>,
    /// Follow this release, and not the newest, which may be a trial export
    #[arg(long, value_name = "RELEASE", requires = "name")]
    after: Option<String>,
    /// Take the present sample alone, dropped rows too, and keep nothing of the last release
    #[arg(long, requires = "name")]
    fresh: bool,
}

pub fn execute(global: &Global, args: &Args) -> Result<()> {
    let (project, store) = (global.project()?, global.store_with_clones()?);
    let now = store.latest_with_tables()?;
    let Some(name) = &args.name else {
        if release::list(&now)?.is_empty() {
            return Err(problem(
                "the store has no release yet",
                "`foresight release NAME` makes one",
            ));
        }
        let query = "SELECT name, instances, previous, command, snapshot, created_at FROM releases";
        return print(&Session::over(&now)?.query(&Query::new("releases", query))?, Format::Table);
    };
    let mut transaction = store.begin()?;
    let request = Request {
        condition: args.condition.as_deref(),
        drop: &args.drop,
        fresh: args.fresh,
        after: args.after.as_deref(),
    };
    let mut draft = Draft::of(&project, &store, transaction.snapshot(), &request)?;
    draft.audit(&project)?;
    let news = news(&draft);
    let release = draft.freeze(&mut transaction, &project, "release", Some(name))?;
    transaction.commit("release")?;
    println!("{name}: {} instance(s)", release.listing.instances);
    news.inspect(|news| info!("{news}"));
    Ok(())
}

/// How the draft differs from the last release, if there is one.
pub(super) fn news(draft: &Draft) -> Option<String> {
    let last = &draft.last.as_ref()?.listing.name;
    let mut counts = BTreeMap::<&str, usize>::new();
    draft.changes.iter().for_each(|change| *counts.entry(&change.change).or_default() += 1);
    let counts: Vec<String> =
        counts.iter().map(|(change, count)| format!("{count} {change}")).collect();
    Some(match counts.is_empty() {
        true => format!("Its rows are those of {last}."),
        false => {
            format!("Since {last}: {}. `foresight diff {last}` lists them.", counts.join(", "))
        }
    })
}
