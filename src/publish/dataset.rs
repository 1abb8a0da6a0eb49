//! The files of a Hugging Face dataset repository. They depend on the rows alone, so the same rows
//! always give the same bytes.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use datafusion::arrow::datatypes::DataType;
use serde::Serialize;
use serde_json::{Value, json};

use super::split::Splits;
use super::{card, text_of};
use crate::error::problem;
use crate::store::parquet;
use crate::table::column::{self, Field};
use crate::table::{Row, Table};

pub const README: &str = "README.md";

/// The Hub's viewer reads a row group whole, and a row can hold megabytes of patches.
const GROUP_ROWS: usize = 100;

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
    pub fn build(splits: &Splits, license: &str) -> Result<Self> {
        let (mut files, mut counts, mut columns) = (BTreeMap::new(), Vec::new(), Vec::new());
        for config in CONFIGS {
            let variables = json!({"split": config.split, "demo": crate::mine::demo::REPO});
            let table = splits.query("queries/export/rows.sql", &variables)?;
            if !table.is_empty() {
                columns = table.schema.fields().iter().map(|field| flat(field)).collect();
                columns.push(column::text("eval_script"));
                let path = format!("{}00000-of-00001.parquet", config.prefix);
                files.insert(path, shard(&table, &columns)?);
                counts.push((config, table.len()));
            }
        }
        let configs: Vec<Config> = counts.iter().map(|(config, _)| *config).collect();
        files.insert(README.to_owned(), card::write(splits, &configs, &columns, license)?.into());
        Ok(Self { files, counts })
    }

    /// Whether `path` is a shard that an earlier export left, and that would be read with these.
    pub fn supersedes(&self, path: &str) -> bool {
        CONFIGS.iter().any(|config| path.starts_with(config.prefix))
            && path.ends_with(".parquet")
            && !self.files.contains_key(path)
    }

    /// Leaves alone whatever else `dir` holds.
    pub fn write(&self, dir: &Path) -> Result<()> {
        let readme = dir.join(README);
        if fs::read(&readme).is_ok_and(|text| !String::from_utf8_lossy(&text).contains(card::MARK))
        {
            return Err(problem(
                format!("{}: not written by an export, so it is not replaced", readme.display()),
                "name a new or empty directory, or move that file away",
            ));
        }
        for (path, bytes) in &self.files {
            write_file(&dir.join(path), bytes)?;
        }
        for entry in walkdir::WalkDir::new(dir).min_depth(2).max_depth(2).into_iter().flatten() {
            if self.supersedes(&entry.path().strip_prefix(dir)?.to_string_lossy()) {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }
}

/// Replaces the file in one step, creating its folders.
pub fn write_file(path: &Path, bytes: &[u8]) -> Result<()> {
    use std::os::unix::fs::PermissionsExt;
    let write = || {
        let path = std::path::absolute(path)?;
        let folder = path.parent().unwrap_or(&path);
        fs::create_dir_all(folder)?;
        let readable = fs::Permissions::from_mode(0o666);
        let mut file = tempfile::Builder::new().permissions(readable).tempfile_in(folder)?;
        file.write_all(bytes)?;
        file.persist(&path).map(drop).map_err(|error| error.error)
    };
    write().map_err(|error| {
        problem(
            format!("cannot write {}: {error}", path.display()),
            "name a place you can write to",
        )
    })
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
    let patch = text_of(row, "test_patch");
    super::templates::render(
        "eval_script.sh",
        &json!({
            "runner": row.get("runner"),
            "run_helper": crate::image::RUN_HELPER,
            "has_image": super::images::own_image(row).is_some(),
            "repo_path": row.get("repo_path"),
            "files": row.get("pr1_test_files"),
            "test_patch": patch.strip_suffix('\n').unwrap_or(patch),
            // No line of the patch can be its own hash.
            "end": format!("END_{}", &blake3::hash(patch.as_bytes()).to_hex()[..16]),
        }),
    )
}
