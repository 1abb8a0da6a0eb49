//! Checks that block a bad split. The rules are in `queries/export/audit.sql`; here is what SQL
//! cannot see: the state of the store, and whether git takes a patch.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use rayon::prelude::*;
use serde::Deserialize;
use serde_json::json;
use tracing::warn;

use crate::engine::error::problem;
use crate::engine::project::Project;
use crate::engine::sql::{Query, Session, identifier, template};
use crate::engine::store::Snapshot;
use crate::engine::table::Table;
use crate::engine::table::column::text;
use crate::git::program::Git;

/// Refuses a snapshot in which a stage behind `instances` has work left.
pub fn check_finished(snapshot: &Snapshot) -> Result<()> {
    const RUN: &str = "`foresight run`, without --until, finishes the funnel";
    if !snapshot.has("instances") {
        return Err(problem("the store has no table `instances` yet", RUN));
    }
    let (mut behind, mut next) = (BTreeSet::new(), vec!["instances"]);
    while let Some(name) = next.pop() {
        let Some(entry) = snapshot.tables.get(name).filter(|_| behind.insert(name)) else {
            continue;
        };
        if entry.pending > 0 {
            if pending_elsewhere(snapshot, name).unwrap_or(0) < entry.pending {
                return Err(problem(
                    format!("stage `{name}` has {} row(s) pending", entry.pending),
                    "`foresight run` asks for them again; export once no sampled chain waits",
                ));
            }
            warn!("{} chain(s) still wait in `{name}`, and are left out", entry.pending);
        }
        if entry.failed > 0 {
            warn!(
                "{} row(s) failed in `{name}`; `foresight run --retry-failed` tries again",
                entry.failed
            );
        }
        next.extend(entry.inputs.keys().map(String::as_str));
    }
    let stale = snapshot.stale();
    let first =
        stale.iter().find(|(name, input)| behind.contains(*name) && !stale.contains_key(*input));
    match first {
        Some((name, input)) => Err(problem(format!("`{name}` is older than `{input}`"), RUN)),
        None => Ok(()),
    }
}

/// How many pending rows of `table` are of chains in no split. Fails if its rows are not of chains.
fn pending_elsewhere(snapshot: &Snapshot, table: &str) -> Result<u64> {
    let query = format!(
        "SELECT instance_id FROM {} WHERE status = 'pending'
         AND instance_id NOT IN (SELECT instance_id FROM instances WHERE NOT empty(splits))",
        identifier(table)
    );
    Ok(Session::over(snapshot)?.query(&Query::new("pending", query))?.len() as u64)
}

/// Audits the session's `instances`.
pub fn check_rows(project: &Project, session: &mut Session) -> Result<()> {
    #[derive(Deserialize)]
    struct Finding {
        instance_id: String,
        audit: String,
        detail: String,
    }
    session.add_table("patch_checks", &patch_checks(session)?)?;
    let findings: Vec<Finding> =
        session.rows(&template::load(project, "queries/export/audit.sql", &json!({}))?)?;
    let Some(first) = findings.first() else { return Ok(()) };
    let lines = findings.iter().map(|f| format!("{}: {}: {}", f.instance_id, f.audit, f.detail));
    Err(problem(
        format!(
            "the audits block this split, and nothing was written:{}",
            crate::engine::error::listed(lines)
        ),
        format!(
            "mend these rows, or leave them out: --where \"instance_id NOT IN ({})\"",
            crate::engine::sql::quote(&first.instance_id)
        ),
    ))
}

fn patch_checks(session: &Session) -> Result<Table> {
    #[derive(Deserialize)]
    struct Change {
        instance_id: String,
        change: String,
        clone_path: Option<PathBuf>,
        base: Option<String>,
        patch: Option<String>,
        test_patch: Option<String>,
    }
    let query = "
        SELECT instance_id, 'PR1' AS change, clone_path, base_commit AS base, patch, test_patch
        FROM instances WHERE gradeable
        UNION ALL
        SELECT instance_id, 'PR2', clone_path, pr2_base_sha, anticipation_patch, anticipation_test_patch
        FROM instances WHERE gradeable";
    let changes: Vec<Change> = session.rows(&Query::new("the patch audit", query))?;
    let check = |change: &Change| -> Result<_> {
        let clone = change.clone_path.as_deref().filter(|path| path.exists());
        let Some((clone, base)) = clone.zip(change.base.as_deref()) else { return Ok(None) };
        let patches = [&change.patch, &change.test_patch].map(|p| p.as_deref().unwrap_or_default());
        let error = Git::at(clone).refusal(base, &patches, false)?;
        Ok(Some(
            json!({"instance_id": change.instance_id, "change": change.change, "error": error}),
        ))
    };
    let checks: Vec<_> = changes.par_iter().map(check).collect::<Result<_>>()?;
    let unchecked = checks.iter().filter(|check| check.is_none()).count();
    if unchecked > 0 {
        warn!("{unchecked} patch(es) were not tried, for want of their clone or commit");
    }
    let checks: Vec<_> = checks.into_iter().flatten().collect();
    Table::from_rows(["instance_id", "change", "error"].map(text).into(), &checks)
}
