//! `foresight diff`

use anyhow::Result;
use tracing::info;

use super::Global;
use super::terminal::print;
use crate::engine::error::{suggest, usage};
use crate::engine::project::Project;
use crate::engine::sql::output::Format;
use crate::engine::store::{Store, diff};
use crate::engine::table::{Table, column};
use crate::release::{self, Draft, Release, Request, changes};

#[derive(clap::Args)]
pub struct Args {
    /// The earlier release or snapshot [default: the snapshot before NEW]
    #[arg(value_name = "OLD")]
    old: Option<String>,
    /// The later one [default: the newest snapshot; after a release, what the next would hold]
    #[arg(value_name = "NEW")]
    new: Option<String>,
    /// A table to compare [default: the stages of the funnel]
    #[arg(long = "table", value_name = "NAME")]
    tables: Vec<String>,
    /// A column that identifies a row
    #[arg(long = "key", value_name = "COLUMN", default_value = "instance_id")]
    keys: Vec<String>,
    /// How to print the rows
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn execute(global: &Global, args: &Args) -> Result<()> {
    let store = global.store()?;
    let releases = release::list(&store.latest()?)?;
    let is_release = |name: &String| releases.iter().any(|listing| listing.name == *name);
    let tags = store.tags()?;
    for name in args.old.iter().chain(&args.new) {
        match tags.get(name) {
            Some(number) if is_release(name) => {
                info!(
                    "`{name}` is taken as the release. The tag of that name is snapshot {number}."
                );
            }
            None if !releases.is_empty() && !is_release(name) && name.parse::<u64>().is_err() => {
                let known = releases.iter().map(|listing| &listing.name).chain(tags.keys());
                return Err(usage(format!("no release or tag `{name}`"), suggest(name, known)));
            }
            _ => {}
        }
    }
    let is_of_releases = args.old.iter().chain(&args.new).all(is_release);
    if let Some(old) = args.old.as_ref().filter(|_| is_of_releases && args.tables.is_empty()) {
        return of_instances(&global.project()?, &store, old, args);
    }
    let find = |name: &String| match is_release(name) {
        true => Ok(Release::open(&store, name)?.snapshot),
        false => store.find_snapshot(name),
    };
    let new = args.new.as_ref().map_or_else(|| store.latest_with_tables(), find)?;
    let old = args.old.as_ref().map_or_else(|| store.snapshot_before(new.number), find)?;
    for table in args.tables.iter().filter(|table| !old.has(table)) {
        new.path(table)?;
    }
    let tables = match args.tables.is_empty() {
        true => global.origin(None)?.spec()?.funnel,
        false => args.tables.clone(),
    };
    let mut rows =
        Table::empty(["table", "key", "change", "what", "why"].map(column::text).to_vec());
    for table in &tables {
        rows.append(&diff::between(&old, &new, table, &args.keys)?)?;
    }
    info!("{} difference(s) from snapshot {} to {}", rows.len(), old.number, new.number);
    print(&rows, args.format)
}

fn of_instances(project: &Project, store: &Store, old: &str, args: &Args) -> Result<()> {
    let (old, now) = (Release::open(store, old)?, store.latest()?);
    let (rows, changes) = match &args.new {
        Some(name) => {
            let new = Release::open(store, name)?;
            (new.rows()?, new.snapshot.rows(changes::TABLE)?)
        }
        None => {
            let draft = Draft::of(project, store, &now, &Request::default())?;
            (draft.rows, [now.rows(changes::TABLE)?, draft.changes].concat())
        }
    };
    print(&changes::in_full(&old.rows()?, &rows, &changes)?, args.format)
}
