//! Instances out of the store and into it: datasets, Harbor tasks, the Hub and the HTML report.

mod audit;
mod card;
mod columns;
pub mod dataset;
mod git;
pub mod harbor;
pub mod hub;
pub mod images;
pub mod import;
mod recorded;
pub mod release;
pub mod report;
pub mod split;
mod templates;

pub use self::recorded::refresh_instances;
use crate::mine::address::is_owner_and_name;
use crate::pipeline::operator::Registry;
use crate::table::Row;

pub fn register(registry: &mut Registry) {
    // Hands the funnel what `import`, `export`, `selfcheck` and `images` have recorded.
    registry.source("recorded", recorded::Recorded::create);
    // Finds an imported row's four commits, by its patches where the row does not name them.
    registry.operator("find_commits", import::FindCommits::create);
}

/// A column's text; empty if it has none.
fn text_of<'a>(row: &'a Row, column: &str) -> &'a str {
    row.get(column).and_then(serde_json::Value::as_str).unwrap_or_default()
}

/// The first few of `lines`, each indented on a line of its own.
fn listed(lines: impl ExactSizeIterator<Item = String>) -> String {
    const MOST_SHOWN: usize = 10;
    let rest = lines.len().checked_sub(MOST_SHOWN).filter(|&rest| rest > 0);
    let lines = lines.take(MOST_SHOWN).chain(rest.map(|rest| format!("and {rest} more")));
    lines.map(|line| format!("\n  {line}")).collect()
}
