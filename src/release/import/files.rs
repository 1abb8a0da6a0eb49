//! Finds a dataset's files, on disk or on the Hub, and reads their rows as they are.

use std::path::Path;
use std::sync::LazyLock;

use anyhow::Result;
use globset::GlobBuilder;
use regex::{Captures, Regex};
use serde::Deserialize;
use serde_json::Value;

use crate::engine::error::{problem, suggest};
use crate::engine::store::parquet;
use crate::engine::table::Row;
use crate::engine::text;
use crate::release::hub::Hub;
use crate::release::hub::README;

const EXTENSIONS: [&str; 4] = ["parquet", "jsonl", "ndjson", "json"];
const FORMS: &str =
    "name a folder, a Parquet or JSON Lines file, or a Hub dataset as OWNER/NAME[@REVISION]";

pub struct Source {
    /// A name for the dataset that gives away no path of this machine.
    pub origin: String,
    pub files: Vec<DataFile>,
}

pub struct DataFile {
    /// `verified`, or `test` for a split of any other name.
    pub split: &'static str,
    /// Each row, after the file and line that it is on.
    pub rows: Vec<(String, Value)>,
}

pub fn read(source: &str, only_split: Option<&str>) -> Result<Source> {
    let path = Path::new(source);
    if !path.exists() {
        let id = source.strip_prefix("hf://datasets/").unwrap_or(source);
        let (id, revision) = id.split_once('@').unwrap_or((id, "main"));
        if is_data(source) || !crate::git::address::is_owner_and_name(id) {
            return Err(problem(format!("{source}: no such file or folder"), FORMS));
        }
        return from_hub(id, revision, only_split);
    }
    let whole = path.canonicalize().unwrap_or(path.to_owned());
    let origin = whole.file_name().unwrap_or_default().to_string_lossy().into_owned();
    if !path.is_dir() {
        let split = ours(only_split.unwrap_or(split_by_name(&origin)));
        return Ok(Source { origin, files: vec![DataFile { split, rows: rows(path, source)? }] });
    }
    let walk = walkdir::WalkDir::new(path).follow_links(true).max_depth(4).sort_by_file_name();
    let is_visible = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let paths: Vec<String> = (walk.into_iter().filter_entry(is_visible).flatten())
        .filter(|entry| entry.file_type().is_file())
        .filter_map(|entry| Some(entry.path().strip_prefix(path).ok()?.to_str()?.to_owned()))
        .collect();
    let readme = text::read(&path.join(README)).ok();
    let read = |(file, split): (&str, _)| {
        let file = path.join(file);
        Ok(DataFile { split, rows: rows(&file, &file.display().to_string())? })
    };
    let chosen = choose(source, &paths, readme.as_deref(), only_split)?;
    Ok(Source { origin, files: chosen.into_iter().map(read).collect::<Result<_>>()? })
}

fn from_hub(id: &str, revision: &str, only_split: Option<&str>) -> Result<Source> {
    let hub = Hub::open(id)?;
    // All files come from one commit, even if another lands meanwhile.
    let commit = hub.commit_of(revision)?;
    let paths: Vec<String> = hub.files(&commit)?.into_keys().collect();
    let has_readme = paths.iter().any(|path| path == README);
    let readme = has_readme.then(|| hub.download(&commit, README)).transpose()?;
    let readme = readme.map(|bytes| text::normalise(&text::decode(&bytes)));
    let read = |(path, split): (&str, _)| {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, hub.download(&commit, path)?)?;
        Ok(DataFile { split, rows: rows(file.path(), &format!("{id}/{path}"))? })
    };
    let chosen = choose(id, &paths, readme.as_deref(), only_split)?;
    Ok(Source {
        origin: id.to_owned(),
        files: chosen.into_iter().map(read).collect::<Result<_>>()?,
    })
}

fn is_data(path: &str) -> bool {
    path.rsplit_once('.').is_some_and(|(_, end)| EXTENSIONS.contains(&end.to_lowercase().as_str()))
}

fn split_by_name(path: &str) -> &'static str {
    let mut words = path.split(|c: char| !c.is_alphabetic());
    if words.any(|word| word.eq_ignore_ascii_case("verified")) { "verified" } else { "test" }
}

fn ours(split: &str) -> &'static str {
    if split == "verified" { "verified" } else { "test" }
}

/// The files that the README's header declares, or else all that hold data, each with its split.
fn choose<'a>(
    source: &str,
    paths: &'a [String],
    readme: Option<&str>,
    only_split: Option<&str>,
) -> Result<Vec<(&'a str, &'static str)>> {
    let mut found: Vec<(&str, String)> = Vec::new();
    for (split, pattern) in readme.map(declared).unwrap_or_default() {
        let glob =
            GlobBuilder::new(pattern.trim_start_matches("./")).literal_separator(true).build();
        let glob = glob.map(|glob| glob.compile_matcher());
        let matches =
            |path: &&String| is_data(path) && glob.as_ref().is_ok_and(|g| g.is_match(path));
        let files: Vec<_> = paths.iter().filter(matches).map(|p| (&**p, split.clone())).collect();
        if files.is_empty() && only_split.is_none_or(|only| only == split) {
            return Err(problem(
                format!("{source}: its {README} names `{pattern}`, and no data file matches that"),
                "fetch the whole dataset, or name one split with --split",
            ));
        }
        found.extend(files);
    }
    if found.is_empty() {
        // Beside real data files, a `.json` file is more likely to be metadata.
        let (json, other): (Vec<_>, Vec<_>) =
            paths.iter().filter(|path| is_data(path)).partition(|path| path.ends_with(".json"));
        let files = if other.is_empty() { json } else { other };
        found = files.into_iter().map(|path| (&**path, split_by_name(path).to_owned())).collect();
    }
    if found.is_empty() {
        return Err(problem(format!("{source}: no Parquet or JSON Lines file in it"), FORMS));
    }
    if let Some(only) = only_split {
        let hint = suggest(only, found.iter().map(|(_, split)| split));
        found.retain(|(_, split)| split == only);
        if found.is_empty() {
            return Err(problem(format!("{source} has no split `{only}`"), hint));
        }
    }
    let mut chosen: Vec<_> = found.into_iter().map(|(path, split)| (path, ours(&split))).collect();
    chosen.sort_unstable();
    chosen.dedup();
    Ok(chosen)
}

/// Each split and path pattern under `configs` in a README's header.
fn declared(readme: &str) -> Vec<(String, String)> {
    #[derive(Deserialize)]
    struct Header {
        configs: Vec<Row>,
    }
    fn each(value: &Value) -> &[Value] {
        value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
    }
    let yaml = readme.trim_start().strip_prefix("---").and_then(|rest| rest.split("\n---").next());
    let header = yaml.and_then(|yaml| serde_saphyr::from_str::<Header>(yaml).ok());
    let mut patterns = Vec::new();
    for config in header.map(|header| header.configs).unwrap_or_default() {
        let name = crate::engine::table::text_of(&config, "config_name");
        for files in config.get("data_files").map(each).unwrap_or_default() {
            let split = files["split"].as_str().unwrap_or("test");
            let split = if name == "verified" { name } else { split };
            let paths = each(files.get("path").unwrap_or(files)).iter().filter_map(Value::as_str);
            patterns.extend(paths.map(|path| (split.to_owned(), path.to_owned())));
        }
    }
    patterns
}

fn rows(path: &Path, shown: &str) -> Result<Vec<(String, Value)>> {
    let bytes = std::fs::read(path).map_err(|error| {
        problem(format!("{shown}: {error}"), "check the path and its permissions")
    })?;
    if bytes.starts_with(b"version https://git-lfs") {
        return Err(problem(
            format!("{shown}: a Git LFS pointer, not the data"),
            "run `git lfs pull` there, or import the dataset from the Hub by its name",
        ));
    }
    if !bytes.starts_with(b"PAR1") && !shown.ends_with(".parquet") {
        return json_rows(&text::normalise(&text::decode_strictly(shown, &bytes)?), shown);
    }
    let rows: Vec<Value> = parquet::read(path).and_then(|table| table.rows()).map_err(|error| {
        let why = error.to_string().replace(&format!("{}: ", path.display()), "");
        problem(format!("{shown}: {why}"), "it may be cut short; fetch it again")
    })?;
    Ok(numbered(rows, shown))
}

fn numbered(rows: Vec<Value>, shown: &str) -> Vec<(String, Value)> {
    (1..).zip(rows).map(|(number, row)| (format!("{shown}, row {number}"), row)).collect()
}

/// JSON Lines, a list of rows, or an object with a row under each id.
fn json_rows(text: &str, shown: &str) -> Result<Vec<(String, Value)>> {
    static STRING_OR_NAN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"("(?:[^"\\]|\\.)*")|NaN"#).expect("a valid pattern"));
    // Python writes a missing number as NaN, which JSON does not have.
    let text = STRING_OR_NAN
        .replace_all(text.trim_end_matches(['\u{1a}', '\n']), |found: &Captures| {
            found.get(1).map_or("null", |string| string.as_str()).to_owned()
        });
    let mut values = serde_json::Deserializer::from_str(&text).into_iter::<Value>();
    let (mut rows, mut line, mut counted) = (Vec::new(), 1, 0);
    loop {
        let start = text.len() - text[values.byte_offset()..].trim_start().len();
        line += text[counted..start].matches('\n').count();
        counted = start;
        let is_map_of_rows = |map: &Row| !map.is_empty() && map.values().all(Value::is_object);
        match values.next() {
            None => return Ok(rows),
            Some(Ok(Value::Array(list))) => rows.extend(numbered(list, shown)),
            Some(Ok(Value::Object(map))) if is_map_of_rows(&map) => {
                rows.extend(map.into_iter().map(|(id, row)| (format!("{shown}, `{id}`"), row)));
            }
            Some(Ok(row)) => rows.push((format!("{shown}:{line}"), row)),
            Some(Err(error)) => {
                return Err(problem(
                    format!("{shown}:{}: not JSON: {error}", error.line()),
                    "import reads Parquet, JSON Lines (an object on each line) or a JSON list",
                ));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn json_comes_as_lines_a_list_or_a_map() {
        let read = |text| json_rows(text, "f").unwrap();
        let (a, b) = (json!({"a": null, "s": "NaN \" NaN"}), json!({"a": 2}));
        let lines = "\n{\"a\": NaN, \"s\": \"NaN \\\" NaN\"}\n\n{\"a\": 2}";
        assert_eq!(read(lines), [("f:2".into(), a), ("f:4".into(), b.clone())]);
        assert_eq!(read("[\n {\"a\": 2}\n]\n"), [("f, row 1".into(), b.clone())]);
        assert_eq!(read(r#"{"x": {"a": 2}}"#), [("f, `x`".into(), b)]);
        let error = json_rows("{}\n{\"a\": }\n", "f").unwrap_err().to_string();
        assert!(error.starts_with("f:2: not JSON"), "{error}");
    }

    #[test]
    fn the_header_chooses_files_and_names_stand_in_for_it() {
        let paths = ["a/one.parquet", "b/two.jsonl", "meta.json", "old/verified-0.parquet"]
            .map(String::from);
        let readme = "---\nconfigs:\n- config_name: default\n  data_files:\n  - split: dev\n    path: [a/*]\n\
            - config_name: verified\n  data_files: b/*.jsonl\n---\ntext";
        let chosen = |readme, only| choose("d", &paths, readme, only);
        let (one, two) = (("a/one.parquet", "test"), ("b/two.jsonl", "verified"));
        assert_eq!(chosen(Some(readme), None).unwrap(), [one, two]);
        assert_eq!(chosen(Some(readme), Some("dev")).unwrap(), [one]);
        let by_name = [one, ("b/two.jsonl", "test"), ("old/verified-0.parquet", "verified")];
        assert_eq!(chosen(Some("# no header"), None).unwrap(), by_name);
        assert!(chosen(Some(readme), Some("train")).is_err());
        assert!(choose("d", &paths[..1], Some(readme), None).is_err());
    }

    #[test]
    fn fuzzed_rows_are_refused_or_their_values_fit_every_column_that_takes_them() {
        use crate::engine::table::{Table, column};
        let comments = column::records("a", vec![column::int("n"), column::timestamp("at")]);
        let kinds =
            [column::text, column::int, column::boolean, column::timestamp, column::text_list];
        let columns = Vec::from_iter(kinds.map(|kind| kind("a")).into_iter().chain([comments]));
        let seeds = [
            r#"{"a": "2024-03-01 12:00:00+02:00", "b": 1709294400000, "c": " 12.0", "d": "['x', 'é']"}"#,
            r#"[{"a": "[\"t::a[1]\"]", "b": [{"n": {"total_count": 2}, "at": "2024-03-01"}], "c": "True"}]"#,
            "{\"a\": NaN}\n{\"x\": {\"a\": \"NaN\"}}\n",
        ];
        crate::engine::fuzz::run(&seeds, |text| {
            let rows = json_rows(text, "f").unwrap_or_default();
            for value in rows.iter().filter_map(|(_, row)| row.as_object()).flat_map(Row::values) {
                for column in &columns {
                    if let Ok(value) =
                        crate::release::import::values::convert(value, column.data_type())
                    {
                        Table::from_rows(vec![column.clone()], &[json!({"a": value})]).unwrap();
                    }
                }
            }
        });
    }
}
