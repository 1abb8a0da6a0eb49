//! The store's tables as Polars frames.

use std::path::Path;

use polars::prelude::{
    HiveOptions, LazyFrame, PlRefPath, PolarsError, PolarsResult, ScanArgsParquet,
};

use crate::engine::error::Problem;
use crate::engine::store::{Store, parquet};
use crate::sandbox::cache;

/// Opens `table` of the store at `store`, a directory or an `s3://` URL.
///
/// `snapshot` is a snapshot's number or tag, or `None` for the newest. The frame goes on reading
/// that snapshot whatever is written later, until `foresight store gc` removes it.
///
/// # Errors
///
/// If there is no such store, snapshot or table, or the table's file is damaged.
pub fn scan(
    store: impl AsRef<Path>,
    table: &str,
    snapshot: Option<&str>,
) -> PolarsResult<LazyFrame> {
    let locate = || -> anyhow::Result<_> {
        let store = Store::open_at(store.as_ref(), &cache::default_dir())?;
        let snapshot = match snapshot {
            Some(name) => store.find_snapshot(name)?,
            None => store.latest_with_tables()?,
        };
        let file = snapshot.path(table)?;
        parquet::schema(&file).map(|_| file)
    };
    let file = locate().map_err(|error| {
        let hint = Problem::of(&error).map(|problem| format!("\nhint: {}", problem.hint()));
        PolarsError::ComputeError(format!("{error:#}{}", hint.unwrap_or_default()).into())
    })?;
    // A folder with `*` or `=` in its name is neither a pattern nor a partition.
    let literally = ScanArgsParquet {
        glob: false,
        hive_options: HiveOptions::new_disabled(),
        ..ScanArgsParquet::default()
    };
    LazyFrame::scan_parquet(PlRefPath::try_from_pathbuf(file)?, literally)
}
