//! Plans a query on another thread while an earlier stage is still writing its tables.
//!
//! An optimised plan depends only on its tables' columns and on which of them are empty. So one
//! made from the old files serves for the new, if those have the same shapes.

use std::collections::BTreeMap;
use std::thread::JoinHandle;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::plan_err;
use datafusion::common::tree_node::Transformed;
use datafusion::datasource::listing::ListingTable;
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::logical_expr::{LogicalPlan, TableScan};

use super::ranges::Files;
use super::{Query, Session};

/// Planning recurses through a query's nesting.
const STACK_BYTES: usize = 256 << 20;

#[derive(Clone, PartialEq)]
pub struct Shape {
    pub schema: SchemaRef,
    pub is_empty: bool,
}

/// If anything goes wrong with a draft, the query is planned afresh, which reports the fault.
pub struct Draft(JoinHandle<Option<(LogicalPlan, BTreeMap<String, Shape>)>>);

impl Draft {
    pub fn start(query: Query, files: Files) -> Option<Self> {
        let plan = move || {
            let session = Session::of_files(files);
            Some((session.optimised(&query).ok()?, session.into_shapes()))
        };
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn(plan).ok().map(Self)
    }

    /// The plan, pointed at the files that `session` has now, unless one has changed its shape.
    pub fn finish(self, query: &Query, session: &Session) -> Option<LogicalPlan> {
        let (plan, shapes) = self.0.join().ok()??;
        let mut sources = BTreeMap::new();
        for (name, drafted) in shapes {
            let (_, table) = session.file(query, &name).filter(|(shape, _)| *shape == drafted)?;
            sources.insert(name, provider_as_source(table));
        }
        let redirect = |node: LogicalPlan| {
            let LogicalPlan::TableScan(scan) = node else { return Ok(Transformed::no(node)) };
            let is_file = source_as_provider(&scan.source)?.is::<ListingTable>();
            let Some(source) = sources.get(scan.table_name.table()).filter(|_| is_file) else {
                return plan_err!("only a file can be redirected");
            };
            let scan = TableScan { source: source.clone(), ..scan };
            Ok(Transformed::yes(LogicalPlan::TableScan(scan)))
        };
        Some(plan.transform_up_with_subqueries(redirect).ok()?.data)
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;

    use serde_json::{Value, json};

    use super::*;
    use crate::store::parquet;
    use crate::table::{Table, column};

    /// Each query, and whether it reads files alone.
    const QUERIES: [(&str, bool); 7] = [
        ("SELECT * FROM items WHERE id <> 'n2' ORDER BY id", true),
        ("SELECT count(*), max(n) FROM items", true),
        ("SELECT a.n FROM items a JOIN fixed b USING (id) ORDER BY 1", true),
        ("SELECT id, (SELECT max(n) FROM items) AS most FROM fixed ORDER BY id", true),
        ("SELECT id FROM fixed WHERE id NOT IN (SELECT id FROM items) ORDER BY id", true),
        ("SELECT count(*) FROM information_schema.columns", false),
        (
            "WITH RECURSIVE items AS (SELECT 1 AS n UNION ALL SELECT n + 1 FROM items WHERE n < 3)
             SELECT items.n FROM items, fixed ORDER BY 1",
            false,
        ),
    ];

    #[test]
    fn a_draft_gives_the_new_files_rows_and_serves_only_while_their_shapes_hold() {
        let folder = tempfile::tempdir().unwrap();
        let file = |name: &str, n, rows: std::ops::Range<i64>| {
            let rows = Vec::from_iter(rows.map(|n| json!({"id": format!("n{n}"), "n": n})));
            let table = Table::from_rows(vec![column::text("id"), n], &rows).unwrap();
            let path = folder.path().join(name);
            parquet::write(File::create(&path).unwrap(), &table).unwrap();
            path
        };
        let (few, more) =
            (file("few", column::int("n"), 0..3), file("more", column::int("n"), 1..6));
        let empty = file("empty", column::int("n"), 0..0);
        let retyped = file("retyped", column::float("n"), 0..3);
        let missing = folder.path().join("missing");
        for (old, new, shapes_hold) in [
            (&few, &more, true),
            (&more, &few, true),
            (&empty, &more, false),
            (&few, &empty, false),
            (&few, &retyped, false),
            (&missing, &more, false),
        ] {
            let files = |items: &std::path::PathBuf| {
                [("items", items), ("fixed", &few)]
                    .map(|(name, path)| (name.to_owned(), Some(path.clone())))
                    .into()
            };
            for (text, reads_files) in QUERIES {
                let query = Query::new("test", text);
                let fresh = Session::of_files(files(new));
                let draft = Draft::start(query.clone(), files(old)).unwrap();
                let serves = draft.finish(&query, &fresh).is_some();
                assert_eq!(serves, shapes_hold && reads_files, "{text}: {old:?}, {new:?}");

                let mut drafted = Session::of_files(files(old));
                drafted.draft(&query);
                drafted.add_file("items", new.clone()).unwrap();
                let rows = |session: &Session| session.rows::<Value>(&query).unwrap();
                assert_eq!(rows(&drafted), rows(&fresh), "{text}: {old:?}, {new:?}");
            }
        }
    }
}
