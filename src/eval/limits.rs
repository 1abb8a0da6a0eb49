//! A test that was validated with a raised limit would fail every patch under the default one.

use anyhow::Result;

use crate::pipeline::spec::Spec;
use crate::sql::{Query, Session};
use crate::store::Snapshot;
use crate::table::Row;

const VALIDATED: &str = "executable";

/// Gives `spec` the limits with which the store's chains were validated, where it has none itself.
pub fn inherit(spec: &mut Spec, snapshot: &Snapshot) -> Result<()> {
    if !snapshot.has(VALIDATED) {
        return Ok(());
    }
    let query = Query::new(VALIDATED, format!("SELECT * FROM {VALIDATED} LIMIT 1"));
    let rows: Vec<Row> = Session::over(snapshot)?.rows(&query)?;
    for (name, value) in rows.into_iter().flatten() {
        if ["test_timeout", "timeout", "memory_mb"].contains(&name.as_str()) && value.is_u64() {
            spec.default_param(&name, value);
        }
    }
    Ok(())
}
