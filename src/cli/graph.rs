//! `foresight graph`

use std::fmt::Write as _;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::Global;
use crate::engine::error::{suggest, usage};
use crate::engine::pipeline::Pipeline;
use crate::engine::pipeline::map::{Map, Node};
use crate::engine::sql::{Session, template};

#[derive(clap::Args)]
pub struct Args {
    /// Show only what this table is made from, and what is made from it
    table: Option<String>,
    /// A pipeline file [default: that of `run`]
    #[arg(long, value_name = "FILE")]
    pipeline: Option<PathBuf>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Mermaid,
}

pub fn execute(global: &Global, args: &Args) -> Result<()> {
    let origin = global.origin(args.pipeline.as_deref())?;
    let (spec, project) = (origin.spec()?, origin.project);
    let mut map = Map::of_pipeline(&Pipeline::build(project.clone(), &spec, &super::registry())?);
    if let Some(table) = &args.table
        && let path = format!("queries/views/{table}.sql")
        && project.has(&path)
    {
        let reads = Session::new().tables_read(&template::load(&project, &path, &json!({}))?)?;
        map.0.push(Node { table: table.clone(), group: table.clone(), reads });
    }
    let mut shown: Vec<(String, &Node)> =
        map.0.iter().map(|node| (node.group.clone(), node)).collect();
    if let Some(table) = &args.table {
        let Some(own) = map.0.iter().find(|node| node.table == *table) else {
            let hint = match crate::grade::ledger::TABLES.iter().any(|(name, _)| name == table) {
                true => "`eval` makes it; `--pipeline pipelines/eval.toml` draws how".to_owned(),
                false => suggest(table, map.0.iter().map(|node| &node.table)),
            };
            return Err(usage(format!("the pipeline makes no table `{table}`"), hint));
        };
        let [upstream, downstream] = map.around(table);
        let [before, after] =
            [("upstream", upstream), ("downstream", downstream)].map(|(side, tables)| {
                let nodes = map.0.iter().filter(|node| tables.contains(node.table.as_str()));
                nodes.map(|node| (side.to_owned(), node)).collect::<Vec<_>>()
            });
        shown = [before, vec![(table.clone(), own)], after].concat();
    }
    let drawn = match args.format {
        Format::Text => text(&shown)?,
        Format::Mermaid => mermaid(&shown)?,
    };
    Ok(std::io::stdout().write_all(drawn.as_bytes())?)
}

fn text(shown: &[(String, &Node)]) -> Result<String> {
    let width = shown.iter().map(|(_, node)| node.table.len()).max().unwrap_or(0);
    let mut drawn = String::new();
    for group in shown.chunk_by(|a, b| a.0 == b.0) {
        writeln!(drawn, "{}", group[0].0)?;
        for (_, Node { table, reads, .. }) in group {
            match reads.is_empty() {
                true => writeln!(drawn, "  {table}")?,
                false => writeln!(
                    drawn,
                    "  {table:width$}  <- {}",
                    Vec::from_iter(reads.iter().cloned()).join(", ")
                )?,
            }
        }
    }
    Ok(drawn)
}

/// A node's id has a prefix, since a table can be named like a keyword.
fn mermaid(shown: &[(String, &Node)]) -> Result<String> {
    let mut drawn = "flowchart LR\n".to_owned();
    for group in shown.chunk_by(|a, b| a.0 == b.0) {
        writeln!(drawn, "  subgraph g_{0} [\"{0}\"]", group[0].0)?;
        group.iter().try_for_each(|(_, node)| writeln!(drawn, "    t_{0}[\"{0}\"]", node.table))?;
        writeln!(drawn, "  end")?;
    }
    for (_, Node { table, reads, .. }) in shown {
        let mut inputs =
            reads.iter().filter(|input| shown.iter().any(|(_, node)| node.table == **input));
        inputs.try_for_each(|input| writeln!(drawn, "  t_{input} --> t_{table}"))?;
    }
    Ok(drawn)
}
