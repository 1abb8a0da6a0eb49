//! Runs a large query on one range of its key at a time, so that its memory does not grow with
//! its tables. The key is the first column of its `ORDER BY`, and [`locality`] says if it may.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableScan, lit};
use datafusion::parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use datafusion::parquet::file::statistics::Statistics;

use super::locality;
use crate::engine::store::parquet;

/// About how much of its tables a query reads for one range. It needs several times that.
pub const RANGE_BYTES: u64 = 64 << 20;

/// The files that hold a session's tables.
pub type Files = BTreeMap<String, Option<PathBuf>>;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Bound {
    Number(i64),
    Text(String),
}

/// The column by whose ranges the optimised `plan` can run, if there is one.
pub fn key<'p>(plan: &'p LogicalPlan, files: &Files) -> Option<&'p str> {
    let (order, sorted) = locality::leading_order(plan)?;
    let key = &order.try_as_col()?.name;
    locality::is_local(sorted, order, &|scan| key_position(scan, key, files)).then_some(key)
}

fn file_of<'f>(scan: &TableScan, files: &'f Files) -> Option<&'f PathBuf> {
    files.get(scan.table_name.table())?.as_ref()
}

fn key_position(scan: &TableScan, key: &str, files: &Files) -> Option<usize> {
    let (at, field) = file_of(scan, files).and(scan.projected_schema.fields().find(key))?;
    matches!(field.data_type(), DataType::Utf8 | DataType::Int64).then_some(at)
}

/// Plans whose rows, one after another, are those of the optimised `plan`.
pub fn split(plan: LogicalPlan, files: &Files, range_bytes: u64) -> Result<Vec<LogicalPlan>> {
    let Some(key) = key(&plan, files) else { return Ok(vec![plan]) };
    let key_of = |scan: &TableScan| key_position(scan, key, files);

    let mut scans = Vec::new();
    plan.apply(|node| {
        if let LogicalPlan::TableScan(scan) = node {
            scans.extend(file_of(scan, files).map(|file| (scan, file)));
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    let (mut groups, mut whole_bytes) = (Vec::new(), 0);
    for (scan, file) in scans {
        for group in parquet::metadata(file)?.row_groups() {
            let bytes = bytes_read(group, scan);
            match key_of(scan).map(|_| least(group, key)) {
                None => whole_bytes += bytes,
                Some(Some(least)) => groups.push((least, bytes)),
                Some(None) => return Ok(vec![plan.clone()]),
            }
        }
    }
    // Tables without the key are read again for each range, which must not outweigh the range.
    let bounds = bounds(groups, range_bytes.max(whole_bytes));
    let bound = |at: Option<usize>| bounds.get(at?);
    let ranges = (0..=bounds.len()).map(|at| (bound(at.checked_sub(1)), bound(Some(at))));
    ranges.map(|(from, until)| restricted(&plan, from, until, &key_of)).collect()
}

/// Where each range but the first begins, given each row group's least key and size.
fn bounds(mut groups: Vec<(Bound, u64)>, range_bytes: u64) -> Vec<Bound> {
    groups.sort();
    let (mut bounds, mut held) = (Vec::new(), 0);
    for alike in groups.chunk_by(|a, b| a.0 == b.0) {
        if held >= range_bytes {
            bounds.push(alike[0].0.clone());
            held = 0;
        }
        held += alike.iter().map(|(_, bytes)| bytes).sum::<u64>();
    }
    bounds
}

fn restricted(
    plan: &LogicalPlan,
    from: Option<&Bound>,
    until: Option<&Bound>,
    key_of: &dyn Fn(&TableScan) -> Option<usize>,
) -> Result<LogicalPlan> {
    let value = |bound: &Bound| match bound {
        Bound::Number(number) => lit(*number),
        Bound::Text(text) => lit(ScalarValue::Utf8(Some(text.clone()))),
    };
    let condition = |scan: &TableScan| {
        let key = Expr::Column(Column::from(scan.projected_schema.qualified_field(key_of(scan)?)));
        let from = from.map(|bound| key.clone().gt_eq(value(bound)));
        from.into_iter().chain(until.map(|bound| key.clone().lt(value(bound)))).reduce(Expr::and)
    };
    let restrict = |node: LogicalPlan| {
        if let LogicalPlan::TableScan(scan) = &node
            && let Some(condition) = condition(scan)
        {
            return LogicalPlanBuilder::from(node).filter(condition)?.build().map(Transformed::yes);
        }
        Ok(Transformed::no(node))
    };
    Ok(plan.clone().transform_up(restrict)?.data)
}

/// `None` unless the file says that every row of `group` has a key.
fn least(group: &RowGroupMetaData, key: &str) -> Option<Bound> {
    let chunk = group.columns().iter().find(|chunk| chunk.column_path().parts() == [key])?;
    match chunk.statistics().filter(|statistics| statistics.null_count_opt() == Some(0))? {
        Statistics::Int64(numbers) => numbers.min_opt().copied().map(Bound::Number),
        texts => Some(Bound::Text(str::from_utf8(texts.min_bytes_opt()?).ok()?.to_owned())),
    }
}

/// The size in memory of the columns that `scan` takes from `group`.
fn bytes_read(group: &RowGroupMetaData, scan: &TableScan) -> u64 {
    let is_read = |chunk: &&ColumnChunkMetaData| {
        let name = chunk.column_path().parts().first();
        name.is_some_and(|name| scan.projected_schema.has_column_with_unqualified_name(name))
    };
    let bytes = |chunk: &ColumnChunkMetaData| {
        8 * chunk.num_values() + chunk.unencoded_byte_array_data_bytes().unwrap_or(0)
    };
    group.columns().iter().filter(is_read).map(|chunk| bytes(chunk).unsigned_abs()).sum()
}

#[cfg(test)]
mod tests {
    use std::fs::File;

    use serde_json::{Value, json};

    use super::*;
    use crate::engine::sql::{Query, Session};
    use crate::engine::table::{Table, column};

    /// Tables in row groups of three. `a` and `b` share some ids, and `kinds` has none.
    fn session(dir: &std::path::Path) -> Session {
        let row = |n: i64, kinds: i64| json!({"id": format!("k{:02}", n / 2), "n": n, "kind": n % kinds, "list": [n, 1]});
        let tables = [
            ("a", (0..40).map(|n| row(n, 3)).collect()),
            ("b", (10..60).rev().filter(|n| n % 6 > 1).map(|n| row(n, 4)).collect()),
            ("gaps", (0..20).map(|n| if n == 7 { json!({"n": n}) } else { row(n, 2) }).collect()),
            ("kinds", Vec::from([0, 1, 9].map(|kind| json!({"kind": kind})))),
        ];
        let mut session = Session::new();
        for (name, rows) in tables {
            let mut columns = vec![column::int("kind")];
            if name != "kinds" {
                columns.extend([column::text("id"), column::int("n"), column::int_list("list")]);
            }
            let path = dir.join(name);
            let schema = Table::empty(columns.clone()).schema;
            let mut writer = parquet::writer(File::create(&path).unwrap(), schema).unwrap();
            for group in rows.chunks(3) {
                writer
                    .write(&Table::from_rows(columns.clone(), group).unwrap().batches[0])
                    .unwrap();
                writer.flush().unwrap();
            }
            writer.close().unwrap();
            session.add_file(name, path).unwrap();
        }
        session
    }

    const LOCAL: [&str; 14] = [
        "SELECT * FROM a ORDER BY id, n",
        "SELECT kind FROM a ORDER BY n",
        "SELECT id, sum(x) FROM (SELECT id, unnest(list) AS x FROM a) GROUP BY id ORDER BY id",
        "SELECT id, n, rank() OVER (PARTITION BY id ORDER BY n DESC) FROM a ORDER BY id, n",
        "SELECT a.id, a.n, b.n AS m FROM a LEFT JOIN b ON a.id = b.id ORDER BY a.id, 2, 3",
        "SELECT b.id, a.n, b.n AS m FROM a RIGHT JOIN b ON a.id = b.id ORDER BY b.id, 2, 3",
        "SELECT a.id, count(c.n) FROM a LEFT JOIN b ON a.id = b.id LEFT JOIN a c ON c.id = b.id GROUP BY 1 ORDER BY 1",
        "SELECT id, n, kinds.kind FROM a LEFT JOIN kinds ON a.kind = kinds.kind ORDER BY id, n",
        "SELECT id, n FROM kinds JOIN a USING (kind) ORDER BY id, n",
        "SELECT id, n FROM a WHERE id NOT IN (SELECT id FROM b) ORDER BY id, n",
        "SELECT id, n FROM a WHERE id IN (SELECT id FROM b) ORDER BY id, n",
        "SELECT id, n FROM a UNION SELECT id, n FROM b ORDER BY id, n",
        "SELECT id, n, most FROM a CROSS JOIN (SELECT max(n) AS most FROM b) ORDER BY id, n",
        "SELECT id, n FROM a WHERE n > (SELECT min(n) FROM b WHERE id > 'k') ORDER BY id, n",
    ];

    const NOT_LOCAL: [&str; 16] = [
        "SELECT * FROM a ORDER BY id DESC, n",
        "SELECT * FROM a ORDER BY id, n LIMIT 5",
        "SELECT * FROM gaps ORDER BY id, n",
        "SELECT reverse(id) AS id, n FROM a ORDER BY id, n",
        "SELECT * FROM (SELECT id, n FROM a ORDER BY n DESC LIMIT 5) ORDER BY id, n",
        "SELECT min(id) AS id FROM a GROUP BY kind ORDER BY id",
        "SELECT id, count(*) FROM a GROUP BY ROLLUP (id) ORDER BY id",
        "SELECT id, n, rank() OVER (PARTITION BY kind ORDER BY n) FROM a ORDER BY id, n",
        "SELECT a.id, b.id AS other FROM a JOIN b ON a.kind = b.kind ORDER BY 1, 2",
        "SELECT b.id, a.id AS other FROM a LEFT JOIN b ON a.id = b.id ORDER BY 1, 2",
        "SELECT b.id, count(*) FROM a LEFT JOIN b ON a.id = b.id GROUP BY 1 ORDER BY 1",
        "SELECT a.id, b.id AS other FROM a FULL JOIN b ON a.id = b.id ORDER BY 1, 2",
        "SELECT id, kinds.kind FROM kinds LEFT JOIN a ON a.kind = kinds.kind ORDER BY 1, 2",
        "SELECT id FROM a WHERE id NOT IN (SELECT id FROM gaps) ORDER BY id",
        "SELECT id FROM a WHERE id NOT IN (SELECT b.id FROM a c LEFT JOIN b ON c.id = b.id) ORDER BY id",
        "SELECT id FROM a UNION ALL SELECT 'k05' ORDER BY id",
    ];

    #[test]
    fn ranges_give_the_rows_of_the_whole_query_or_are_not_used() {
        let dir = tempfile::tempdir().unwrap();
        let mut session = session(dir.path());
        for text in LOCAL.into_iter().chain(NOT_LOCAL) {
            let query = Query::new("test", text);
            session.range_bytes = RANGE_BYTES;
            let whole: Vec<Value> = session.rows(&query).unwrap();
            session.range_bytes = 100;
            assert_eq!(session.rows::<Value>(&query).unwrap(), whole, "{text}");
            assert_eq!(session.ranges(&query).unwrap().len() > 1, LOCAL.contains(&text), "{text}");
        }
    }
}
