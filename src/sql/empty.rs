//! Spares the planner the parts of a query that read tables without rows.

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::datasource::empty::EmptyTable;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{EmptyRelation, LogicalPlan};

/// The optimiser then drops all that would have been made from them.
pub fn without_empty_tables(plan: LogicalPlan) -> Result<LogicalPlan> {
    let replace = |node: LogicalPlan| match &node {
        LogicalPlan::TableScan(scan)
            if source_as_provider(&scan.source).is_ok_and(|table| table.is::<EmptyTable>()) =>
        {
            let empty = EmptyRelation { produce_one_row: false, schema: node.schema().clone() };
            Ok(Transformed::yes(LogicalPlan::EmptyRelation(empty)))
        }
        _ => Ok(Transformed::no(node)),
    };
    Ok(plan.transform_up_with_subqueries(replace)?.data)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::sql::{Query, Session};
    use crate::store::parquet;
    use crate::table::{Table, column};

    const QUERIES: [&str; 19] = [
        "SELECT * FROM nothing",
        "SELECT count(*), sum(n), array_agg(id) FROM nothing",
        "SELECT id, count(*) FROM nothing GROUP BY id",
        "SELECT id, count(*) FROM nothing GROUP BY ROLLUP (id)",
        "SELECT * FROM items JOIN nothing USING (id)",
        "SELECT items.n, nothing.n AS m FROM items LEFT JOIN nothing USING (id) ORDER BY 1",
        "SELECT id, items.n FROM nothing FULL JOIN items USING (id) ORDER BY 2",
        "SELECT i.n, count(x.n) FROM nothing x RIGHT JOIN items i USING (id) GROUP BY 1 ORDER BY 1",
        "SELECT n FROM items LEFT ANTI JOIN nothing USING (id) ORDER BY n",
        "SELECT n FROM items WHERE id NOT IN (SELECT id FROM nothing) ORDER BY n",
        "SELECT n, id IN (SELECT id FROM nothing) AS is_in FROM items ORDER BY n",
        "SELECT n FROM items WHERE n = 1 OR EXISTS (SELECT 1 FROM nothing x WHERE x.id = items.id)",
        "SELECT n, (SELECT count(*) FROM nothing x WHERE x.id = items.id) AS m FROM items ORDER BY n",
        "SELECT n, (SELECT max(n) FROM nothing) AS m FROM items ORDER BY n",
        "SELECT n / 2.0 AS half FROM nothing UNION ALL SELECT n FROM items ORDER BY half",
        "SELECT id FROM nothing UNION ALL BY NAME SELECT n FROM items ORDER BY n",
        "SELECT id FROM items EXCEPT SELECT id FROM nothing ORDER BY id",
        "SELECT unnest([n, n]) AS twice, rank() OVER (ORDER BY n) AS place FROM nothing",
        "WITH RECURSIVE nothing AS (SELECT 1 AS n UNION ALL SELECT n + 1 FROM nothing WHERE n < 3)
         SELECT n FROM nothing ORDER BY n",
    ];

    #[test]
    fn a_file_without_rows_gives_what_a_table_that_must_be_scanned_gives() {
        let columns = || vec![column::text("id"), column::int("n")];
        let rows = [json!({"id": "a", "n": 1}), json!({"id": "b", "n": 2}), json!({"n": 3})];
        let (items, nothing) =
            (Table::from_rows(columns(), &rows).unwrap(), Table::empty(columns()));
        let file = tempfile::NamedTempFile::new().unwrap();
        parquet::write(file.as_file(), &nothing).unwrap();
        let [mut pruned, mut scanned] = [Session::new(), Session::new()];
        pruned.add_table("items", &items).unwrap();
        pruned.add_file("nothing", file.path().to_owned()).unwrap();
        scanned.add_table("items", &items).unwrap();
        scanned.add_table("nothing", &nothing).unwrap();
        for query in QUERIES.map(|text| Query::new("test", text)) {
            let result = |session: &Session| {
                let table = session.query(&query).unwrap();
                (table.rows::<Value>().unwrap(), table.schema)
            };
            assert_eq!(result(&pruned), result(&scanned), "{}", query.text);
        }

        let join = Query::new("test", "SELECT * FROM items JOIN nothing USING (id)");
        let plan = |session: &Session| session.ranges(&join).unwrap()[0].to_string();
        assert!(plan(&scanned).contains("Join") && !plan(&pruned).contains("Join"));
        pruned.add_table("nothing", &items).unwrap();
        assert_eq!(pruned.rows::<Value>(&join).unwrap().len(), 2);
    }
}
