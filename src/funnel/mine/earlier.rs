//! The source `earlier_chains`: those that have had their turn, and that stay whatever else moves.

use anyhow::Result;
use serde_json::json;

use crate::engine::pipeline::operator::{Context, NoKeys, Settings, Source, SourceInput};
use crate::engine::project::Project;
use crate::engine::sql::{Session, template};
use crate::engine::store::{Snapshot, parquet};
use crate::engine::table::column::{Field, boolean, text};
use crate::engine::table::{Row, Table};

pub const TABLE: &str = "earlier_chains";

const CHAIN: &[&str] = &["instance_id", "repo", "pr1_head_sha", "pr2_head_sha", "forced"];
/// What the query reads. A table that is missing, damaged or of another shape counts as empty.
const READ: [(&str, &[&str]); 7] = [
    ("candidates", &["instance_id", "repo", "mining_category", "mining_evidence"]),
    ("likeliest", CHAIN),
    ("selected", CHAIN),
    ("pr1_diffs", &["instance_id"]),
    ("executable", &["instance_id", "reason"]),
    ("statement", &["instance_id", "reason"]),
    ("sample", &["instance_id", "kept", "reason"]),
];

pub fn source(settings: &Settings) -> Result<Box<dyn Source>> {
    settings.parse::<NoKeys>()?;
    Ok(Box::new(EarlierChains))
}

fn column(name: &str) -> Field {
    let is_flag = name.starts_with("was_") || ["kept", "forced", "y_is_free"].contains(&name);
    if is_flag { boolean(name) } else { text(name) }
}

fn fields() -> Vec<Field> {
    let flags = ["was_validated", "was_likeliest", "was_forced", "y_is_free"];
    let notes = ["mining_category", "mining_evidence", "fate"];
    CHAIN[..4].iter().chain(&flags).chain(&notes).map(|name| column(name)).collect()
}

/// The table, brought up to date with all that `snapshot` has.
pub fn of(snapshot: &Snapshot) -> Result<Table> {
    let noted = Table::from_rows(fields(), &snapshot.rows::<Row>(TABLE)?)?;
    if !snapshot.has("selected") {
        return Ok(noted);
    }
    let mut session = Session::over(snapshot)?;
    for (table, columns) in READ {
        let schema = snapshot.path(table).and_then(|path| parquet::schema(&path));
        if !schema.is_ok_and(|schema| columns.iter().all(|name| schema.index_of(name).is_ok())) {
            let empty = Table::empty(columns.iter().map(|name| column(name)).collect());
            session.add_table(table, &empty)?;
        }
    }
    session.add_table(TABLE, &noted)?;
    let built_in = Project::frozen(Default::default());
    session.query(&template::load(&built_in, "queries/stages/earlier_chains.sql", &json!({}))?)
}

/// The repository and both heads of each chain that has been validated.
pub(super) fn validated(snapshot: &Snapshot) -> Result<Vec<[String; 3]>> {
    let mut rows: Vec<Row> = of(snapshot)?.rows()?;
    rows.retain(|row| row["was_validated"] == true);
    let named = |row: &Row| {
        ["repo", "pr1_head_sha", "pr2_head_sha"]
            .map(|column| crate::engine::table::text_of(row, column).to_owned())
    };
    Ok(rows.iter().map(named).collect())
}

struct EarlierChains;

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
        Ok(vec![of(input.snapshot)?])
    }
}
