//! Given and expected rows for a stage's query `NAME.sql`, in `NAME.test.toml` beside it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;

use super::operator::Registry;
use super::spec::Spec;
use super::{Pipeline, check, stage};
use crate::engine::error::{problem, suggest, usage};
use crate::engine::project::Project;
use crate::engine::sql::Session;
use crate::engine::store::Snapshot;
use crate::engine::table::{Row, Table, text_of};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    case: Vec<Case>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    name: String,
    /// As for `--set`.
    #[serde(default)]
    set: Vec<String>,
    /// Rows by table. Any other table is empty, and any other column null.
    #[serde(default)]
    given: BTreeMap<String, Vec<Row>>,
    /// The columns that any of these rows names are compared.
    expect: Vec<Row>,
}

pub struct Outcome {
    /// The file and the case's name.
    pub case: String,
    pub failure: Option<String>,
}

/// Runs the cases of the stages `wanted`, or of all.
pub fn run(
    project: &Project,
    spec: &Spec,
    registry: &Registry,
    snapshot: &Snapshot,
    wanted: &[String],
) -> Result<Vec<Outcome>> {
    let file =
        |keys: &Row| Some(format!("{}.test.toml", text_of(keys, "sql").strip_suffix(".sql")?));
    let files = spec
        .stages
        .iter()
        .filter_map(|(stage, keys)| Some((stage, file(keys).filter(|path| project.has(path))?)));
    let files: Vec<(&String, String)> = files.collect();
    if let Some(stage) = wanted.iter().find(|&stage| files.iter().all(|(known, _)| *known != stage))
    {
        let hint = suggest(stage, files.iter().map(|(stage, _)| stage));
        return Err(usage(
            format!("`{stage}` is no stage with a .test.toml file beside its query"),
            hint,
        ));
    }
    let tables = check::check(&Pipeline::build(project.clone(), spec, registry)?, snapshot)?;
    let mut outcomes = Vec::new();
    for (stage, path) in
        files.iter().filter(|(stage, _)| wanted.is_empty() || wanted.contains(stage))
    {
        let hint = "each [[case]] has a name, given rows by table, and the rows to expect; see docs/pipelines.md";
        let File { case: cases } = toml::from_str(&project.read(path)?)
            .map_err(|error| problem(format!("{path}: {error}"), hint))?;
        for case in cases {
            let name = format!("{path}: {}", case.name);
            let mut spec = spec.clone();
            let found =
                case.set.iter().try_for_each(|assignment| spec.set(assignment)).and_then(|()| {
                    let built = stage::build_one(project, &spec, registry, stage)?;
                    let mut session = case.session(&tables)?;
                    built.add_files(&mut session)?;
                    session.query(built.query().context("it has no query")?)
                });
            let failure = found.and_then(|found| case.compare(&found)).context(name.clone())?;
            outcomes.push(Outcome { case: name, failure });
        }
    }
    Ok(outcomes)
}

impl Case {
    fn session(&self, tables: &BTreeMap<String, Table>) -> Result<Session> {
        let mut session = Session::new();
        tables.iter().try_for_each(|(name, empty)| session.add_table(name, empty))?;
        for (name, rows) in &self.given {
            let unknown = || {
                problem(format!("the pipeline has no table `{name}`"), suggest(name, tables.keys()))
            };
            let mut table = tables.get(name).ok_or_else(unknown)?.clone();
            check_columns(rows, &table)?;
            table.append(rows).map_err(|error| {
                problem(format!("`{name}`: {error}"), "give each value in its column's type")
            })?;
            session.add_table(name, &table)?;
        }
        Ok(session)
    }

    fn compare(&self, found: &Table) -> Result<Option<String>> {
        check_columns(&self.expect, found)?;
        let columns: BTreeSet<&String> = self.expect.iter().flat_map(Row::keys).collect();
        let shown = |rows: &[Row]| -> Vec<String> {
            let cell = |row: &Row, column: &String| match row.get(column)? {
                Value::Null => None,
                // 1 and 1.0 are the same to a reader.
                Value::Number(number) => Some(format!("{column} = {}", number.as_f64()?)),
                value => Some(format!("{column} = {value}")),
            };
            let line = |row| {
                Vec::from_iter(columns.iter().filter_map(|column| cell(row, column))).join(", ")
            };
            rows.iter().map(|row| format!("\n    {{ {} }}", line(row))).collect()
        };
        let (expected, found) = (shown(&self.expect), shown(&found.rows()?));
        Ok((expected != found)
            .then(|| format!("  expected:{}\n  found:{}", expected.concat(), found.concat())))
    }
}

fn check_columns(rows: &[Row], table: &Table) -> Result<()> {
    let known = table.column_names();
    match rows.iter().flat_map(Row::keys).find(|column| !known.contains(&column.as_str())) {
        Some(column) => {
            Err(problem(format!("there is no column `{column}`"), suggest(column, known)))
        }
        None => Ok(()),
    }
}
