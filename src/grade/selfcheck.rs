//! Grades the known answers to a split, to show that its scores mean what they should.

use anyhow::Result;
use serde::Deserialize;
use serde_json::json;

use super::run::OWNER;
use super::split::{self, Split};
use super::{Grader, Run, Source, Start, ledger};
use crate::engine::sql::{Query, Session, template};
use crate::engine::store::{Snapshot, Transaction, parquet};
use crate::engine::table::{Table, column};

pub struct Checked {
    pub summary: Table,
    /// The instances that failed, as rows of `exclusions`.
    pub failures: Table,
}

/// Runs every check afresh as the next round, and adds it to the table `selfchecks`.
pub fn check(grader: &Grader, transaction: &mut Transaction, split: &Split) -> Result<Checked> {
    let snapshot = transaction.snapshot();
    let instances = split.instances(snapshot)?;
    let those =
        |condition| split::select(snapshot, &format!("({}\n) AND {condition}", split.condition()));
    let is_checked = parquet::read_column(&snapshot.path("instances")?, "fair").is_ok();
    let fair = if is_checked { those("fair")? } else { Vec::new() };
    let runs = [
        Run::known("gold", Start::Pr1Base, Source::Gold, instances.clone()),
        Run::known("empty", Start::Pr1Base, Source::Empty, instances),
        Run::known(
            "transplant",
            Start::Pr1Base,
            Source::Transplant,
            those("attainability = 'proven'")?,
        ),
        Run::known("reworded", Start::Pr1Base, Source::Reworded, fair),
        Run::known("direct", Start::Pr2Base, Source::Gold, those("NOT empty(PR2_FAIL_TO_PASS)")?),
    ];
    let round = last_round(snapshot)? + 1;
    grader.grade(transaction, &runs, Some(round))?;

    let load = |name: &str| {
        template::load(
            grader.project(),
            &format!("queries/eval/{name}.sql"),
            &json!({"round": round}),
        )
    };
    let session = Session::over(transaction.snapshot())?;
    ledger::extend(transaction, &session, "selfchecks", "true", &load("selfcheck")?.text)?;
    let session = Session::over(transaction.snapshot())?;
    Ok(Checked {
        summary: session.query(&load("selfcheck_summary")?)?,
        failures: session.query(&load("selfcheck_failures")?)?,
    })
}

/// Adds to `exclusions` those `failures` that are not the harness's, and gives their number.
pub fn exclude(transaction: &mut Transaction, failures: &Table) -> Result<usize> {
    const EXCLUDED: &str = "SELECT * FROM failures WHERE reason IS NOT NULL";
    let mut session = Session::over(transaction.snapshot())?;
    session.add_table("failures", failures)?;
    ledger::extend(transaction, &session, "exclusions", "true", EXCLUDED)?;
    Ok(session.query(&Query::new("exclusions", EXCLUDED))?.len())
}

/// Undoes every exclusion.
pub fn readmit(transaction: &mut Transaction) -> Result<()> {
    let columns = ["instance_id", "reason", "detail"].map(column::text);
    transaction.put("exclusions", OWNER, &Table::empty(columns.into()))
}

fn last_round(snapshot: &Snapshot) -> Result<i64> {
    #[derive(Deserialize)]
    struct Last {
        round: Option<i64>,
    }
    if !snapshot.has("selfchecks") {
        return Ok(0);
    }
    let query = Query::new("selfchecks", "SELECT max(round) AS round FROM selfchecks");
    let rows: Vec<Last> = Session::over(snapshot)?.rows(&query)?;
    Ok(rows.first().and_then(|last| last.round).unwrap_or(0))
}
