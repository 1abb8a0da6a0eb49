//! The dataset's README. Its figures come from `queries/reports`, as the HTML report's do.

use anyhow::Result;
use serde_json::json;

use super::Selection;
use super::dataset::Config;
use super::templates;
use crate::engine::sql::Query;
use crate::engine::sql::dictionary::Dictionary;
use crate::engine::sql::output::{self, Format};
use crate::engine::table::column::{Field, text};
use crate::engine::table::{Row, Table};
use crate::release::changes;

/// Tells a README that may be replaced from one that a person wrote.
pub const MARK: &str = "<!-- Written by `foresight export`, which replaces this file. -->";

const REPORTS: [&str; 7] =
    ["overview", "baselines", "composition", "labels", "exclusions", "gold_failures", "discussion"];

pub fn write(
    selection: &Selection,
    configs: &[Config],
    columns: &[Field],
    license: &str,
) -> Result<String> {
    let mut sections = Vec::new();
    for config in configs {
        let mut tables = Row::new();
        for name in REPORTS {
            let path = format!("queries/reports/{name}.sql");
            let table = selection.query(&path, &json!({"split": config.split}))?;
            let shown = if name == "labels" { by_axis(&table)? } else { filled_columns(&table)? };
            let rows: Vec<Row> = table.rows()?;
            let markdown = (!shown.is_empty()).then(|| markdown(&shown)).transpose()?;
            tables.insert(
                name.to_owned(),
                json!({"rows": rows, "markdown": markdown.unwrap_or_default()}),
            );
        }
        sections.push(json!({"config": config, "tables": tables}));
    }
    let languages = "SELECT DISTINCT language FROM instances WHERE language IS NOT NULL ORDER BY 1";
    let languages = output::cells(&selection.session.query(&Query::new("languages", languages))?)?;
    let dictionary = Dictionary::load(&selection.project)?;
    let columns: Vec<_> = (columns.iter().map(Field::name))
        .map(|name| json!({"name": name, "meaning": dictionary.meaning("instances", name)}))
        .collect();
    let lineage = crate::release::lineage(&selection.snapshot, &selection.release.name)?;
    let changes = match selection.snapshot.has(changes::TABLE)
        && selection.release.previous.is_some()
    {
        true => Some(selection.query("queries/export/changes.sql", &json!({"lineage": lineage}))?),
        false => None,
    };
    let changes = changes.filter(|table| !table.is_empty()).as_ref().map(markdown).transpose()?;
    let reasons = "SELECT DISTINCT exclusion_reason FROM instances WHERE excluded ORDER BY 1";
    let reasons =
        output::cells(&selection.session.query(&Query::new("reasons", reasons))?)?.concat();
    let reasons: Vec<_> =
        reasons.iter().filter_map(|code| Some((code, dictionary.reason(code)?))).collect();
    let example: Option<Row> =
        selection.query("queries/export/example.sql", &json!({}))?.rows()?.pop();
    templates::render(
        "card.md",
        &json!({
            "mark": MARK,
            "license": license,
            "version": selection.release.name,
            "previous": selection.release.previous,
            "is_whole": selection.is_whole,
            "changes": changes,
            "reasons": reasons,
            "demo": crate::model::instance::DEMO_REPO,
            "languages": languages.concat(),
            "example": example,
            "sections": sections,
            "columns": columns,
        }),
    )
}

/// `labels` with a line for each axis; one that no chain has a label on is left out.
pub fn by_axis(labels: &Table) -> Result<Table> {
    let cells = output::cells(labels)?;
    let rows: Vec<_> = (cells.chunk_by(|a, b| a.first() == b.first()))
        .filter(|values| values.iter().any(|row| !row.iter().any(|cell| cell == "unlabelled")))
        .map(|values| {
            let counts: Vec<String> = values.iter().map(|row| row[1..].join(": ")).collect();
            json!({"label": values[0][0], "gradeable chains": counts.join(", ")})
        })
        .collect();
    Table::from_rows(vec![text("label"), text("gradeable chains")], &rows)
}

/// `table` without the columns that have no value in any row.
fn filled_columns(table: &Table) -> Result<Table> {
    let is_filled = |&at: &usize| {
        table.batches.iter().any(|batch| batch.column(at).logical_null_count() < batch.num_rows())
    };
    let kept: Vec<usize> = (0..table.schema.fields().len()).filter(is_filled).collect();
    let batches = table.batches.iter().map(|batch| batch.project(&kept));
    Ok(Table {
        schema: table.schema.project(&kept)?.into(),
        batches: batches.collect::<Result<_, _>>()?,
    })
}

fn markdown(table: &Table) -> Result<String> {
    let mut text = Vec::new();
    output::write(&mut text, table, Format::Markdown)?;
    Ok(String::from_utf8(text)?.trim_end().to_owned())
}
