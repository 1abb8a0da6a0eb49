//! `foresight sql`

use std::io::{IsTerminal, Read};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};
use tracing::info;

use super::Frozen;
use super::terminal::print;
use super::{Global, sql_prompt};
use crate::engine::error::{suggest, usage};
use crate::engine::project::Project;
use crate::engine::sql::output::Format;
use crate::engine::sql::workbench::Workbench;
use crate::engine::sql::{Query, template};
use crate::engine::table::{Row, Table, column};

const NAMED_QUERIES: &str = "queries/reports";

#[derive(clap::Args)]
pub struct Args {
    /// The query; with none, an interactive shell. A file is a table: FROM 'notes.csv'
    #[arg(group = "what")]
    query: Option<String>,
    /// Read the query from a file
    #[arg(short, long, group = "what")]
    file: Option<PathBuf>,
    /// Run a query of queries/reports by its name; with no name, list them
    #[arg(long, group = "what", value_name = "NAME", num_args = 0..=1)]
    named: Option<Option<String>>,
    /// A value for {{ NAME }} in the query
    #[arg(long = "param", value_name = "NAME=VALUE")]
    params: Vec<String>,
    /// Give a CSV, JSON Lines or Parquet file a table name
    #[arg(long = "table", value_name = "NAME=FILE")]
    tables: Vec<String>,
    /// Query an earlier snapshot
    #[arg(long, value_name = "NUMBER|TAG", conflicts_with = "release")]
    snapshot: Option<String>,
    #[command(flatten)]
    frozen: Frozen,
    /// How to print the rows
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn execute(global: &Global, args: &Args) -> Result<()> {
    let project = Project::current();
    if args.named == Some(None) {
        return print(&list(&project)?, args.format);
    }
    let store = global.store()?;
    let released =
        args.frozen.open(&store)?.map(|release| release.with_results(&store)).transpose()?;
    let snapshot = match (&released, &args.snapshot) {
        (Some(view), _) => view.snapshot().clone(),
        (None, Some(name)) => store.find_snapshot(name)?,
        (None, None) => store.latest()?,
    };
    let is_empty = snapshot.tables.is_empty();
    let mut workbench = Workbench::new(project.clone(), snapshot)?;
    for table in &args.tables {
        let (name, path) = assignment("--table", table)?;
        workbench.add_file(name, Path::new(path))?;
    }
    let Some(query) = query(&project, args)? else {
        if std::io::stdin().is_terminal() {
            return sql_prompt::interact(
                workbench,
                args.format,
                &global.cache_dir()?.join("sql_history"),
            );
        }
        let mut script = Vec::new();
        std::io::stdin().read_to_end(&mut script)?;
        let script = crate::engine::text::decode_strictly("standard input", &script)?;
        return sql_prompt::run_script(workbench, args.format, &script);
    };
    match workbench.run(&query) {
        // An empty store, not the query, is then the likelier mistake.
        Err(error) if is_empty && error.to_string().contains("unknown table") => {
            Err(store.latest_with_tables().err().unwrap_or(error))
        }
        Ok(table) if table.is_empty() && !args.params.is_empty() => {
            info!("no rows; check the spelling of {}", args.params.join(" and "));
            print(&table, args.format)
        }
        table => print(&table?, args.format),
    }
}

fn query(project: &Project, args: &Args) -> Result<Option<Query>> {
    let source = match (&args.query, &args.file, &args.named) {
        // Typed SQL is a template only on request, so that braces in its strings stay as they are.
        (Some(text), ..) if args.params.is_empty() => return Ok(Some(Query::new("query", text))),
        (Some(text), ..) => Query::new("query", text),
        (_, Some(path), _) => {
            Query::new(path.to_string_lossy(), project.read(&path.to_string_lossy())?)
        }
        (.., Some(Some(name))) => {
            let known = names(project);
            if !known.contains(name) {
                return Err(usage(format!("--named {name}: no such query"), suggest(name, known)));
            }
            let path = format!("{NAMED_QUERIES}/{name}.sql");
            Query::new(&path, project.read(&path)?)
        }
        _ => return Ok(None),
    };
    let mut params = Row::new();
    for param in &args.params {
        let (name, text) = assignment("--param", param)?;
        // Only what reads back the same is a number, so `007` and `1e5` stay text.
        let is_typed = |value: &Value| {
            value.is_array()
                || value.is_string()
                || serde_json::to_string(value).is_ok_and(|back| back == text)
        };
        params.insert(
            name.to_owned(),
            serde_json::from_str(text).ok().filter(is_typed).unwrap_or(text.into()),
        );
    }
    let rendered = template::render(project, &source, &params)?;
    if let Some(unused) = params.keys().find(|name| !rendered.mentions.contains(*name)) {
        let message = format!("--param {unused}: {} has no such parameter", source.origin);
        return Err(usage(message, suggest(unused, &rendered.mentions)));
    }
    Ok(Some(rendered.query))
}

fn assignment<'a>(flag: &str, text: &'a str) -> Result<(&'a str, &'a str)> {
    text.split_once('=')
        .ok_or_else(|| usage(format!("{flag} {text}: no `=`"), format!("write {flag} NAME={text}")))
}

fn names(project: &Project) -> Vec<String> {
    let name = |path: &String| Some(path.rsplit('/').next()?.strip_suffix(".sql")?.to_owned());
    project.list(NAMED_QUERIES).iter().filter_map(name).collect()
}

/// A query's first line describes it.
fn list(project: &Project) -> Result<Table> {
    let mut rows = Vec::new();
    for name in names(project) {
        let text = project.read(&format!("{NAMED_QUERIES}/{name}.sql"))?;
        let description =
            text.lines().next().and_then(|line| line.strip_prefix("--")).map(str::trim);
        rows.push(json!({"name": name, "description": description}));
    }
    Table::from_rows(["name", "description"].map(column::text).to_vec(), &rows)
}
