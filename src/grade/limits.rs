//! A test that was validated with a raised limit would fail every patch under the default one.

use anyhow::Result;

use crate::engine::pipeline::spec::Spec;
use crate::engine::sql::{Query, Session};
use crate::engine::store::{Snapshot, parquet};
use crate::engine::table::Row;
use crate::model::state::JobLimits;

/// Gives `spec` the highest limits with which an instance was validated, where it has none itself.
pub fn inherit(spec: &mut Spec, snapshot: &Snapshot) -> Result<()> {
    let mut highest = JobLimits::default();
    // In a store of format 1, only `executable` has them.
    for table in ["executable", "instances"].into_iter().filter(|table| snapshot.has(table)) {
        if parquet::schema(&snapshot.path(table)?)?.index_of("test_timeout").is_ok() {
            let query = format!(
                "SELECT max(test_timeout) AS test_timeout, max(timeout) AS timeout, max(memory_mb) AS memory_mb FROM {table} HAVING count(timeout) > 0"
            );
            let rows: Vec<Row> = Session::over(snapshot)?.rows(&Query::new("limits", query))?;
            highest = rows.first().map_or(highest, JobLimits::of);
        }
    }
    let JobLimits { test_timeout, timeout, memory_mb } = highest;
    for (name, limit) in
        [("test_timeout", test_timeout), ("timeout", timeout), ("memory_mb", memory_mb)]
    {
        spec.default_param(name, limit.into());
    }
    Ok(())
}
