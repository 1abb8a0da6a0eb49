//! Follows the held-out mark from stage to stage, and keeps it out of blind stages.

mod trace;

use std::collections::HashMap;

use anyhow::Result;
use datafusion::logical_expr::LogicalPlan;

use super::stage::{Stage, Work};
use crate::engine::error::{problem, suggest};
use crate::engine::table::Table;

/// The steps by which a column came to be held out, starting where it was declared so.
type Path = Vec<String>;

/// For each table that has been planned, its held-out columns.
#[derive(Default)]
pub struct Lineage(HashMap<String, HashMap<String, Path>>);

impl Lineage {
    /// Marks the columns of `tables`, which `stage` makes from `plan`. A blind stage that would
    /// see a held-out column is refused; one that is a query may still select the pipeline's `key`.
    pub fn add(
        &mut self,
        stage: &Stage,
        plan: Option<&LogicalPlan>,
        tables: &[Table],
        key: Option<&String>,
    ) -> Result<()> {
        let input =
            plan.map(|plan| trace::held_out_columns(plan, self)).transpose()?.unwrap_or_default();
        let is_unseen = |name: &String| match &stage.work {
            Work::Operator(work) => work.carry.contains(name),
            Work::Query(_) => key == Some(name),
            Work::Source { .. } => false,
        };
        let seen =
            input.iter().filter(|(name, _)| !is_unseen(name)).min_by_key(|(_, path)| path.len());
        if let Some((name, path)) = seen.filter(|_| stage.blind) {
            return Err(problem(
                format!(
                    "{}: stage `{}` is blind, but its column `{name}` is held out:\n  {}",
                    stage.place,
                    stage.name,
                    path.join("\n  -> ")
                ),
                "leave the column out; if it only names the rows, list it in `carry`",
            ));
        }

        check_names(stage, tables)?;
        for (table, contents) in stage.writes.iter().zip(tables) {
            let mut marks = HashMap::new();
            for column in contents.column_names() {
                let is_copied =
                    matches!(stage.work, Work::Query(_)) || is_unseen(&column.to_owned());
                let inherited =
                    if is_copied { input.iter().find(|(name, _)| name == column) } else { seen };
                let path = match (
                    listed(&stage.held_out, table, column),
                    listed(&stage.not_held_out, table, column),
                ) {
                    (held, cleared) if cleared > held => None,
                    (Some(_), _) => Some(Vec::new()),
                    _ => inherited.map(|(_, path)| path.clone()),
                };
                if let Some(mut path) = path {
                    path.push(format!("{table}.{column}"));
                    marks.insert(column.to_owned(), path);
                }
            }
            self.0.insert(table.clone(), marks);
        }
        Ok(())
    }

    /// Nothing is known of a table that no stage of this pipeline wrote, so all of it is held out.
    fn mark(&self, table: &str, column: &str) -> Option<Path> {
        match self.0.get(table) {
            Some(marks) => marks.get(column).cloned(),
            None => Some(vec![format!("{table}.{column}, which no stage of this pipeline writes")]),
        }
    }
}

/// How exactly `names` lists the column, if it does. The more exact of two lists wins.
fn listed(names: &[String], table: &str, column: &str) -> Option<usize> {
    let forms =
        ["*".to_owned(), format!("{table}.*"), column.to_owned(), format!("{table}.{column}")];
    forms.iter().rposition(|form| names.contains(form))
}

/// A misspelt name would leave a column unmarked without a word.
fn check_names(stage: &Stage, tables: &[Table]) -> Result<()> {
    let columns = || {
        let tables = stage.writes.iter().zip(tables);
        tables.flat_map(|(table, contents)| {
            contents.column_names().into_iter().map(move |c| (table, c))
        })
    };
    for name in stage.held_out.iter().chain(&stage.not_held_out) {
        if !columns()
            .any(|(table, column)| listed(std::slice::from_ref(name), table, column).is_some())
        {
            return Err(problem(
                format!(
                    "{}: stage `{}` marks `{name}`, which is not one of its columns",
                    stage.place, stage.name
                ),
                suggest(name, columns().map(|(_, column)| column)),
            ));
        }
    }
    Ok(())
}
