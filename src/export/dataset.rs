//! The files of a Hugging Face dataset repository. They depend on the rows alone, so the same rows
//! always give the same bytes.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::Result;
use datafusion::arrow::datatypes::DataType;
use serde::Serialize;
use serde_json::{Value, json};

use super::Selection;
use super::card;
use super::write_file;
use crate::engine::error::problem;
use crate::engine::store::parquet;
use crate::engine::table::column::{self, Field};
use crate::engine::table::{Row, Table, text_of};
use crate::languages::environment::Environment;
use crate::model::instance::id_in_log;
use crate::release::hub::README;

/// The Hub's viewer reads a row group whole, and a row can hold megabytes of patches.
const GROUP_ROWS: usize = 100;
const ONLY_SHARD: &str = "00000-of-00001.parquet";

#[derive(Clone, Copy, Serialize)]
pub struct Config {
    pub name: &'static str,
    pub split: &'static str,
    /// Every shard's path starts with this.
    pub prefix: &'static str,
}

const CONFIGS: [Config; 2] = [
    Config { name: "default", split: "test", prefix: "data/test-" },
    Config { name: "verified", split: "verified", prefix: "verified/verified-" },
];

pub struct Dataset {
    pub files: BTreeMap<String, Vec<u8>>,
    /// The rows of each split that has any.
    pub counts: Vec<(Config, usize)>,
}

impl Dataset {
    pub fn build(selection: &Selection, license: &str) -> Result<Self> {
        let (mut files, mut counts, mut columns) = (BTreeMap::new(), Vec::new(), Vec::new());
        for config in CONFIGS {
            let variables =
                json!({"split": config.split, "demo": crate::model::instance::DEMO_REPO});
            let table = selection.query("queries/export/rows.sql", &variables)?;
            if !table.is_empty() {
                columns = table.schema.fields().iter().map(|field| flat(field)).collect();
                columns.push(column::text("eval_script"));
                let path = format!("{}{ONLY_SHARD}", config.prefix);
                files.insert(path, shard(&table, &columns)?);
                counts.push((config, table.len()));
            }
        }
        let configs: Vec<Config> = counts.iter().map(|(config, _)| *config).collect();
        files
            .insert(README.to_owned(), card::write(selection, &configs, &columns, license)?.into());
        Ok(Self { files, counts })
    }

    /// Whether `path` is a shard that an earlier export left, and that would be read with these.
    pub fn supersedes(&self, path: &str) -> bool {
        let is_shard = |config: &Config| {
            let numbers =
                path.strip_prefix(config.prefix)?.strip_suffix(".parquet")?.split_once("-of-")?;
            numbers.0.parse::<u32>().and(numbers.1.parse::<u32>()).ok()
        };
        CONFIGS.iter().any(|config| is_shard(config).is_some()) && !self.files.contains_key(path)
    }

    /// Leaves alone whatever else `dir` holds.
    pub fn write(&self, dir: &Path) -> Result<()> {
        let entries = walkdir::WalkDir::new(dir).min_depth(1).max_depth(2).into_iter().flatten();
        let paths = entries
            .filter_map(|entry| Some(entry.path().strip_prefix(dir).ok()?.to_str()?.to_owned()));
        let replaced = Vec::from_iter(
            paths.filter(|path| self.files.contains_key(path) || self.supersedes(path)),
        );
        let card = fs::read(dir.join(README)).unwrap_or_default();
        let is_export = String::from_utf8_lossy(&card).contains(card::MARK);
        // An export writes one shard for each split.
        let is_ours = |path: &&String| is_export && (*path == README || path.ends_with(ONLY_SHARD));
        if let Some(foreign) = replaced.iter().find(|path| !is_ours(path)) {
            return Err(problem(
                format!(
                    "{}: not written by an export, so it is not replaced",
                    dir.join(foreign).display()
                ),
                "name a new or empty directory, or move that file away",
            ));
        }
        // The card comes first, since it marks the others as ours.
        for (path, bytes) in &self.files {
            write_file(&dir.join(path), bytes)?;
        }
        for path in replaced.iter().filter(|path| self.supersedes(path)) {
            fs::remove_file(dir.join(path))?;
        }
        Ok(())
    }
}

/// SWE-bench's tools expect lists and times as text.
fn flat(field: &Field) -> Field {
    match field.data_type() {
        kind if kind.is_nested() || kind.is_temporal() => column::text(field.name()),
        _ => field.clone(),
    }
}

fn shard(table: &Table, columns: &[Field]) -> Result<Vec<u8>> {
    let schema = Table::empty(columns.to_vec()).schema;
    let mut writer = parquet::writer(Vec::new(), schema)?;
    let mut rows: Vec<Row> = table.rows()?;
    for row in &mut rows {
        row.insert("eval_script".to_owned(), eval_script(row)?.into());
        if let Ok(environment) = Environment::parse(text_of(row, "pr1_environment")) {
            row.insert("install_cmd".to_owned(), environment.install_cmd().into());
        }
        for set in ["FAIL_TO_PASS", "PASS_TO_PASS"] {
            for id in row.get_mut(set).and_then(Value::as_array_mut).into_iter().flatten() {
                *id = id_in_log(id.as_str().unwrap_or_default()).into();
            }
        }
        for field in table.schema.fields().iter().filter(|field| field.data_type().is_nested()) {
            let value = &mut row[field.name()];
            *value = match (&*value, field.data_type()) {
                (Value::Null, DataType::List(_)) => "[]".into(),
                (Value::Null, _) => Value::Null,
                (value, _) => value.to_string().into(),
            };
        }
    }
    for group in rows.chunks(GROUP_ROWS) {
        for batch in Table::from_rows(columns.to_vec(), group)?.batches {
            writer.write(&batch)?;
        }
        writer.flush()?;
    }
    Ok(writer.into_inner()?)
}

fn eval_script(row: &Row) -> Result<String> {
    let has_image = super::images::own_image(row).is_some();
    let mut columns = vec![
        "base_commit",
        "patch",
        "test_patch",
        "pr1_test_files",
        "pr1_selected_tests",
        "FAIL_TO_PASS",
        "runner",
        "test_timeout",
        "timeout",
        "memory_mb",
    ];
    columns.extend((!has_image).then_some("pr1_environment"));
    // The harness looks for its markers in the script too.
    let instance = super::subset(row, &columns).to_string().replace('>', r"\u003e");
    let is_ready = !text_of(row, "pr1_environment").is_empty();
    let variables =
        json!({"instance": instance, "is_ready": is_ready, "repo_path": row.get("repo_path")});
    super::templates::render("eval_script.sh", &variables)
}
