//! Runs the branches of a query's outermost `UNION ALL` in turn. DataFusion would run them at once,
//! and only a sort would then give their rows a fixed order.
//! One that is nested or has a `LIMIT` still needs that sort.

use std::iter::zip;

use anyhow::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};

/// Plans whose rows, one after another, are those of the optimised `plan`.
pub fn branches(plan: LogicalPlan) -> Result<Vec<LogicalPlan>> {
    let LogicalPlan::Union(union) = &plan else { return Ok(vec![plan]) };
    let mut branches = Vec::new();
    for input in &union.inputs {
        // The branch that named the columns may have been found empty, and dropped.
        let columns =
            zip(input.schema().columns(), union.schema.iter()).map(|(own, (table, field))| {
                Expr::Column(own).alias_qualified(table.cloned(), field.name())
            });
        branches.push(LogicalPlanBuilder::from(input.clone()).project(columns)?.build()?);
    }
    Ok(branches)
}

/// Whether a union within `plan` has a say in the order of its rows.
#[cfg(test)]
pub fn decides_order(plan: &LogicalPlan) -> bool {
    use datafusion::logical_expr::JoinType::{LeftAnti, LeftSemi};
    match plan {
        LogicalPlan::Union(_) => true,
        LogicalPlan::Sort(_) => false,
        LogicalPlan::Join(join) if matches!(join.join_type, LeftAnti | LeftSemi) => {
            decides_order(&join.left)
        }
        _ => plan.inputs().into_iter().any(decides_order),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::engine::sql::{Query, Session};

    #[test]
    fn branches_come_in_turn_under_the_names_and_types_of_the_whole() {
        let query = Query::new(
            "test",
            "SELECT 0 AS n, 'none' AS kind WHERE false
             UNION ALL SELECT count(*), 'slow' FROM range(2000000) WHERE value % 2 = 0
             UNION ALL (SELECT value, NULL FROM range(2) ORDER BY value DESC)
             UNION ALL SELECT CAST(0.5 AS DOUBLE), 'quick'",
        );
        let expected = json!([
            {"n": 1e6, "kind": "slow"},
            {"n": 1.0, "kind": null},
            {"n": 0.0, "kind": null},
            {"n": 0.5, "kind": "quick"},
        ]);
        let session = Session::new();
        assert_eq!(json!(session.rows::<Value>(&query).unwrap()), expected);
        assert!(!session.has_unsorted_union(&query).unwrap());
        let nested = Query::new("test", format!("SELECT DISTINCT n FROM ({})", query.text));
        assert!(session.has_unsorted_union(&nested).unwrap());
    }
}
