//! Finds the held-out columns of one query.
//!
//! A column is held out if it is computed from one, or if it belongs to rows that were looked up
//! by one. So the walk notes two things: the scanned columns behind each value, and each condition
//! that compares columns. The conditions then say which scans were looked up.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::{
    BinaryExpr, Distinct, Expr, Join, JoinType, LogicalPlan, Operator, TableScan,
};

use super::{Lineage, Path};

/// One column of one scan. A table that is read twice is two scans.
struct Origin {
    scan: usize,
    name: String,
    mark: Option<Path>,
}

/// The origins of a value, by their index.
type Origins = BTreeSet<usize>;
/// The origins of each column that an expression mentions.
type Mentions = Vec<Origins>;

/// The columns that names can refer to: a node's input, then those of the queries around it.
#[derive(Clone, Copy)]
struct Scope<'a> {
    schema: &'a DFSchema,
    columns: &'a [Origins],
    outer: Option<&'a Scope<'a>>,
}

struct Tracer<'a> {
    lineage: &'a Lineage,
    origins: Vec<Origin>,
    conditions: Vec<Mentions>,
}

/// The name and path of each held-out column of `plan`.
pub fn held_out_columns(plan: &LogicalPlan, lineage: &Lineage) -> Result<Vec<(String, Path)>> {
    let mut tracer = Tracer { lineage, origins: Vec::new(), conditions: Vec::new() };
    let columns = tracer.plan(plan, None)?;
    let looked_up = tracer.looked_up();
    let path = |origin: &Origin| {
        origin.mark.clone().or_else(|| {
            let mut path = looked_up.get(&origin.scan)?.clone();
            path.push(format!("{}, in rows looked up by it", origin.name));
            Some(path)
        })
    };
    let marked = plan.schema().fields().iter().zip(columns).filter_map(|(field, origins)| {
        let paths = origins.iter().filter_map(|&at| path(&tracer.origins[at]));
        Some((field.name().clone(), paths.min_by_key(Vec::len)?))
    });
    Ok(marked.collect())
}

impl Tracer<'_> {
    /// The origins of each of the plan's columns.
    fn plan(&mut self, plan: &LogicalPlan, outer: Option<&Scope>) -> Result<Vec<Origins>> {
        let width = plan.schema().fields().len();
        let columns = match (plan, plan.inputs().as_slice()) {
            (LogicalPlan::TableScan(scan), _) => Some(self.scan(scan)?),
            (LogicalPlan::EmptyRelation(_), _) => Some(vec![Origins::new(); width]),
            (LogicalPlan::Subquery(inner), _) => Some(self.plan(&inner.subquery, outer)?),
            (LogicalPlan::Join(join), _) => Some(self.join(join, outer)?),
            (LogicalPlan::Values(values), _) => {
                let scope = Scope { schema: &DFSchema::empty(), columns: &[], outer };
                let rows = values.values.iter().map(|row| self.values(row, &scope));
                Some(stack(width, rows.collect::<Result<_>>()?))
            }
            (LogicalPlan::Union(_), inputs) => {
                let branches = inputs.iter().map(|input| self.plan(input, outer));
                Some(stack(width, branches.collect::<Result<_>>()?))
            }
            (_, [input]) => {
                let columns = self.plan(input, outer)?;
                self.over_one_input(
                    plan,
                    &Scope { schema: input.schema(), columns: &columns, outer },
                )?
            }
            _ => None,
        };
        Ok(columns.filter(|columns| columns.len() == width).unwrap_or_else(|| {
            let kind = plan.display().to_string();
            vec![self.untraceable(kind.split(':').next().unwrap_or_default()); width]
        }))
    }

    fn over_one_input(
        &mut self,
        plan: &LogicalPlan,
        input: &Scope,
    ) -> Result<Option<Vec<Origins>>> {
        let mut columns = input.columns.to_vec();
        match plan {
            LogicalPlan::SubqueryAlias(_)
            | LogicalPlan::Limit(_)
            | LogicalPlan::Repartition(_)
            | LogicalPlan::Distinct(Distinct::All(_)) => {}
            LogicalPlan::Projection(projection) => {
                columns = self.values(&projection.expr, input)?
            }
            LogicalPlan::Filter(filter) => self.condition(&filter.predicate, input)?,
            // With a limit, an order chooses rows as a filter does.
            LogicalPlan::Sort(sort) => {
                sort.expr.iter().try_for_each(|key| self.condition(&key.expr, input))?;
            }
            LogicalPlan::Distinct(Distinct::On(distinct)) => {
                let order = distinct.sort_expr.iter().flatten().map(|key| &key.expr);
                distinct
                    .on_expr
                    .iter()
                    .chain(order)
                    .try_for_each(|key| self.condition(key, input))?;
                columns = self.values(&distinct.select_expr, input)?;
            }
            LogicalPlan::Window(window) => {
                columns.extend(self.summaries(&window.window_expr, input)?)
            }
            LogicalPlan::Aggregate(aggregate) => {
                aggregate.group_expr.iter().try_for_each(|key| self.condition(key, input))?;
                columns = self.values(&aggregate.group_expr, input)?;
                columns.extend(self.summaries(&aggregate.aggr_expr, input)?);
            }
            LogicalPlan::Unnest(unnest) => {
                columns = unnest
                    .dependency_indices
                    .iter()
                    .filter_map(|&at| columns.get(at).cloned())
                    .collect();
            }
            _ => return Ok(None),
        }
        Ok(Some(columns))
    }

    fn scan(&mut self, scan: &TableScan) -> Result<Vec<Origins>> {
        if let Some(view) = scan.source.get_logical_plan().filter(|_| scan.projection.is_none()) {
            return self.plan(&view, None);
        }
        let (table, first) = (scan.table_name.table(), self.origins.len());
        for field in scan.projected_schema.fields() {
            let (name, mark) =
                (format!("{table}.{}", field.name()), self.lineage.mark(table, field.name()));
            self.origins.push(Origin { scan: first, name, mark });
        }
        Ok((first..self.origins.len()).map(|at| Origins::from([at])).collect())
    }

    fn join(&mut self, join: &Join, outer: Option<&Scope>) -> Result<Vec<Origins>> {
        let left = self.plan(&join.left, outer)?;
        let left_scope = Scope { schema: join.left.schema(), columns: &left, outer };
        let right = self.plan(&join.right, Some(&left_scope))?;
        let right_scope =
            Scope { schema: join.right.schema(), columns: &right, outer: Some(&left_scope) };
        for (left_key, right_key) in &join.on {
            let keys =
                [self.mentions(left_key, &left_scope)?, self.mentions(right_key, &right_scope)?];
            self.conditions.push(keys.concat());
        }
        if let Some(filter) = &join.filter {
            self.condition(filter, &right_scope)?;
        }
        Ok(match join.join_type {
            JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark => left,
            JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark => right,
            _ => [left, right].concat(),
        })
    }

    fn condition(&mut self, expr: &Expr, scope: &Scope) -> Result<()> {
        if let Expr::BinaryExpr(BinaryExpr { left, op: Operator::And | Operator::Or, right }) = expr
        {
            self.condition(left, scope)?;
            return self.condition(right, scope);
        }
        let mentions = self.mentions(expr, scope)?;
        self.conditions.push(mentions);
        Ok(())
    }

    fn values(&mut self, exprs: &[Expr], scope: &Scope) -> Result<Vec<Origins>> {
        exprs
            .iter()
            .map(|expr| Ok(self.mentions(expr, scope)?.into_iter().flatten().collect()))
            .collect()
    }

    /// `count(*)` names no column, and so tells of them all.
    fn summaries(&mut self, exprs: &[Expr], scope: &Scope) -> Result<Vec<Origins>> {
        let all = || scope.columns.iter().flatten().copied().collect();
        let values = self.values(exprs, scope)?.into_iter();
        Ok(values.map(|origins| if origins.is_empty() { all() } else { origins }).collect())
    }

    fn mentions(&mut self, expr: &Expr, scope: &Scope) -> Result<Mentions> {
        let mut leaves = Vec::new();
        expr.apply(|node| {
            leaves.push(node);
            Ok(TreeNodeRecursion::Continue)
        })?;
        let mut mentions = Vec::new();
        for leaf in leaves {
            match leaf {
                Expr::Column(column) => mentions.push(self.find(column, Some(scope))),
                Expr::OuterReferenceColumn(_, column) => {
                    mentions.push(self.find(column, scope.outer))
                }
                Expr::ScalarSubquery(inner) => {
                    mentions.extend(self.plan(&inner.subquery, Some(scope))?)
                }
                Expr::InSubquery(test) => {
                    mentions.extend(self.plan(&test.subquery.subquery, Some(scope))?)
                }
                Expr::SetComparison(test) => {
                    mentions.extend(self.plan(&test.subquery.subquery, Some(scope))?)
                }
                // Its value is that of the conditions inside it.
                Expr::Exists(test) => {
                    let before = self.conditions.len();
                    self.plan(&test.subquery.subquery, Some(scope))?;
                    mentions.push(
                        self.conditions[before..].iter().flatten().flatten().copied().collect(),
                    );
                }
                _ => {}
            }
        }
        Ok(mentions)
    }

    fn find(&mut self, column: &Column, scope: Option<&Scope>) -> Origins {
        let mut scopes = std::iter::successors(scope, |scope| scope.outer);
        let found =
            scopes.find_map(|scope| scope.columns.get(scope.schema.maybe_index_of_column(column)?));
        found.cloned().unwrap_or_else(|| self.untraceable(&column.flat_name()))
    }

    fn untraceable(&mut self, what: &str) -> Origins {
        let (at, name) = (self.origins.len(), format!("{what}, which cannot be traced"));
        self.origins.push(Origin { scan: at, mark: Some(vec![name.clone()]), name });
        Origins::from([at])
    }

    /// The scans whose rows were chosen by a held-out column, with that column's path.
    fn looked_up(&self) -> BTreeMap<usize, Path> {
        let marked = |origins: &Origins| -> Vec<&Origin> {
            origins
                .iter()
                .map(|&at| &self.origins[at])
                .filter(|origin| origin.mark.is_some())
                .collect()
        };
        let scans = |origins: &Origins| -> Vec<usize> {
            origins.iter().map(|&at| self.origins[at].scan).collect()
        };
        let links: Vec<BTreeSet<usize>> =
            self.conditions.iter().map(|c| c.iter().flat_map(scans).collect()).collect();
        // Tables matched on columns that are held out on both sides describe the same things, and
        // their own marks already say which of their columns are safe.
        let peer_links: Vec<BTreeSet<usize>> = self
            .conditions
            .iter()
            .map(|c| c.iter().flat_map(marked).map(|origin| origin.scan).collect())
            .collect();

        let mut looked_up = BTreeMap::new();
        for (condition, linked) in self.conditions.iter().zip(&links) {
            let keys: Vec<&Origin> = condition.iter().flat_map(marked).collect();
            let Some(path) =
                keys.iter().filter_map(|key| key.mark.as_ref()).min_by_key(|path| path.len())
            else {
                continue;
            };
            let none = BTreeSet::new();
            let peers = spread(keys.iter().map(|key| key.scan).collect(), &peer_links, &none);
            let compared =
                condition.iter().filter(|column| marked(column).is_empty()).flat_map(scans);
            let chosen = compared.chain(linked.difference(&peers).copied()).collect();
            for scan in spread(chosen, &links, &peers) {
                looked_up.entry(scan).or_insert_with(|| path.clone());
            }
        }
        looked_up
    }
}

/// `scans` and all that `links` tie to them, without passing through `except`.
fn spread(
    mut scans: BTreeSet<usize>,
    links: &[BTreeSet<usize>],
    except: &BTreeSet<usize>,
) -> BTreeSet<usize> {
    loop {
        let touched = links.iter().filter(|link| !link.is_disjoint(&scans));
        let next: Vec<usize> = touched
            .flatten()
            .filter(|scan| !scans.contains(scan) && !except.contains(scan))
            .copied()
            .collect();
        if next.is_empty() {
            return scans;
        }
        scans.extend(next);
    }
}

/// Each column of a union has the origins of that column in every branch.
fn stack(width: usize, branches: Vec<Vec<Origins>>) -> Vec<Origins> {
    let column = |at: usize| {
        branches.iter().filter_map(|branch| branch.get(at)).flatten().copied().collect()
    };
    (0..width).map(column).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::engine::sql::{Query, Session};
    use crate::engine::table::{Table, column};

    /// For each query, the path of its column `x`. In `pairs`, `id` and `later` are held out.
    fn paths(queries: &[&str]) -> Vec<Option<String>> {
        let (mut session, mut lineage) = (Session::new(), Lineage::default());
        for (table, clean, held) in [
            ("pairs", ["repo", "earlier"], vec!["id", "later"]),
            ("texts", ["repo", "sha"], vec![]),
            ("notes", ["repo", "note"], vec!["id"]),
        ] {
            let columns = clean.iter().chain(&held).map(|name| column::text(name)).collect();
            session.add_table(table, &Table::empty(columns)).unwrap();
            let marks = held.iter().map(|name| (name.to_string(), vec![format!("{table}.{name}")]));
            lineage.0.insert(table.to_owned(), HashMap::from_iter(marks));
        }
        session.add_table("foreign_table", &Table::empty(vec![column::text("x")])).unwrap();
        let path = |sql: &&str| {
            let plan = session
                .plan(&Query::new("test".to_owned(), *sql))
                .unwrap_or_else(|e| panic!("{sql}: {e}"));
            let marked = held_out_columns(&plan, &lineage).unwrap();
            marked.into_iter().find(|(name, _)| name == "x").map(|(_, path)| path.join(" -> "))
        };
        queries.iter().map(path).collect()
    }

    #[test]
    fn the_mark_follows_values() {
        let queries = [
            "SELECT upper(earlier || later) AS x FROM pairs",
            "SELECT CASE WHEN later = 'a' THEN 'yes' ELSE earlier END AS x FROM pairs",
            "WITH v(a, x) AS (SELECT earlier, later FROM pairs) SELECT * FROM v AS w",
            "SELECT earlier AS x FROM pairs UNION SELECT later FROM pairs",
            "SELECT earlier AS x, repo FROM pairs UNION ALL BY NAME SELECT repo, later AS x FROM pairs",
            "SELECT max(later) AS x FROM pairs GROUP BY repo",
            "SELECT array_agg(earlier ORDER BY later) AS x FROM pairs",
            "SELECT count(earlier) FILTER (WHERE later = 'a') AS x FROM pairs",
            "SELECT lag(later) OVER (ORDER BY repo) AS x FROM pairs",
            "SELECT repo, unnest([later]) AS x FROM pairs",
            "SELECT s['a'] AS x FROM (SELECT named_struct('a', later) AS s FROM pairs)",
            "SELECT (SELECT max(later) FROM pairs) AS x",
            "SELECT sha IN (SELECT later FROM pairs) AS x FROM texts",
            "SELECT EXISTS (SELECT 1 FROM pairs WHERE later = 'a') AS x",
            "SELECT DISTINCT ON (repo) later AS x FROM pairs",
            "SELECT l.x FROM pairs p, LATERAL (SELECT p.later AS x) l",
        ];
        for (sql, path) in queries.iter().zip(paths(&queries)) {
            assert_eq!(path.as_deref(), Some("pairs.later"), "{sql}");
        }
    }

    #[test]
    fn the_mark_follows_look_ups() {
        let queries = [
            "SELECT sha AS x FROM pairs JOIN texts ON sha = later",
            "SELECT sha AS x FROM texts, pairs WHERE starts_with(sha, later) OR earlier = 'a'",
            "SELECT sha AS x FROM texts JOIN (SELECT later AS sha FROM pairs) p USING (sha)",
            "SELECT sha AS x FROM texts WHERE sha IN (SELECT later FROM pairs)",
            "SELECT sha AS x FROM texts WHERE EXISTS (SELECT 1 FROM pairs WHERE later = sha)",
            "SELECT (SELECT max(sha) FROM texts WHERE sha = later) AS x FROM pairs",
            "SELECT sha AS x FROM texts INTERSECT SELECT later FROM pairs",
            "SELECT a.sha AS x FROM texts a JOIN texts b ON a.sha = b.sha JOIN pairs ON b.sha = later",
            "SELECT x FROM (SELECT sha AS x, sha = later AS hit FROM texts, pairs) WHERE hit",
            "SELECT sha AS x FROM texts, pairs ORDER BY sha = later DESC LIMIT 1",
            "SELECT sha AS x FROM texts, pairs QUALIFY row_number() OVER (ORDER BY sha = later) = 1",
        ];
        for (sql, path) in queries.iter().zip(paths(&queries)) {
            let path = path.unwrap_or_default();
            assert!(path.starts_with("pairs.later"), "{sql}: {path}");
        }
        let found = paths(&[
            queries[0],
            "SELECT b.earlier AS x FROM pairs a JOIN pairs b ON b.earlier = a.later",
        ]);
        assert_eq!(found[0].as_deref(), Some("pairs.later -> texts.sha, in rows looked up by it"));
        assert_eq!(
            found[1].as_deref(),
            Some("pairs.later -> pairs.earlier, in rows looked up by it")
        );
    }

    #[test]
    fn what_cannot_be_traced_is_held_out() {
        let found = paths(&[
            "WITH RECURSIVE r AS (SELECT 1 AS x UNION ALL SELECT x + 1 FROM r WHERE x < 3) SELECT x FROM r",
            "SELECT x FROM foreign_table",
        ]);
        assert_eq!(found[0].as_deref(), Some("RecursiveQuery, which cannot be traced"));
        assert_eq!(
            found[1].as_deref(),
            Some("foreign_table.x, which no stage of this pipeline writes")
        );
    }

    #[test]
    fn what_stands_beside_a_held_out_column_is_not_marked() {
        let queries = [
            "SELECT id, sha AS x FROM pairs JOIN texts ON sha = earlier WHERE later <> 'a' ORDER BY id",
            "SELECT note AS x FROM pairs p JOIN notes n ON n.id = p.id AND n.repo = p.repo",
            "SELECT a.sha AS x, b.sha AS y FROM pairs p JOIN texts a ON a.repo = p.repo AND a.sha = earlier
             JOIN texts b ON b.repo = p.repo AND b.sha = later",
            "SELECT id, max(earlier) AS x FROM pairs GROUP BY id",
            "SELECT earlier AS x FROM pairs QUALIFY row_number() OVER (PARTITION BY repo ORDER BY id) < 3",
            "SELECT earlier AS x FROM pairs WHERE id IN (SELECT id FROM notes WHERE note = 'a')",
            "SELECT unnest([later]) AS y, earlier AS x FROM pairs",
            "SELECT column1 AS x FROM (VALUES (1), (2))",
        ];
        for (sql, path) in queries.iter().zip(paths(&queries)) {
            assert_eq!(path, None, "{sql}");
        }
    }
}
