//! A pipeline file, its includes and the command line's overrides, merged.

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use crate::engine::error::{problem, suggest, usage};
use crate::engine::project::Project;
use crate::engine::table::Row;

pub const DEFAULT_FILE: &str = "pipelines/default.toml";
pub const DEFAULT_NAME: &str = "funnel";

#[rustfmt::skip]
const TOP_LEVEL_KEYS: [&str; 6] = [
    // Owns the pipeline's tables. A file that includes no other, and is not
    // `pipelines/default.toml`, is named after itself. Default: `funnel`.
    "name",
    // A list of pipeline files, merged in first. A later file overrides key by key.
    "include",
    // A list of the stages that the closing summary shows. Each needs the `key` column, `kept` and
    // `reason`.
    "funnel",
    // The column that names a row of those stages.
    "key",
    // A table of values that every query, source and operator can read.
    "params",
    // `[stage.NAME]` is a stage, and `NAME` its table.
    "stage",
];

#[derive(Deserialize)]
struct File {
    name: Option<String>,
    #[serde(default)]
    include: Vec<String>,
    funnel: Option<Vec<String>>,
    key: Option<String>,
    #[serde(default)]
    params: Row,
    /// Read only so that a stage which is not a table is an error with its line.
    #[serde(default, rename = "stage")]
    _shape: std::collections::BTreeMap<String, toml::Table>,
    /// In the file's order, which is also the order of stages that do not read each other.
    #[serde(skip)]
    stages: Vec<(String, Row)>,
}

#[derive(Clone, Default)]
pub struct Spec {
    pub(super) name: String,
    pub funnel: Vec<String>,
    pub(super) key: Option<String>,
    pub params: Row,
    /// Parameters that the outermost file adds to those of its includes.
    pub(super) added_params: Vec<String>,
    pub(super) stages: Vec<(String, Row)>,
    /// Each file by its path, in the order merged.
    files: Vec<(String, Outline)>,
    /// `STAGE.KEY` of each `--set`.
    overridden: Vec<String>,
}

impl Spec {
    pub fn load(project: &Project, path: &str) -> Result<Self> {
        let mut spec = Self::default();
        spec.merge_file(project, path, &mut Vec::new())?;
        if spec.stages.is_empty() {
            return Err(problem(
                format!("{}: the pipeline has no stage", project.path(path).display()),
                "add a [stage.NAME] or an `include`, or remove the file; see docs/pipelines.md",
            ));
        }
        if spec.name.is_empty() {
            let stands_alone = spec.files.len() == 1 && path != DEFAULT_FILE;
            spec.name = if stands_alone { path } else { DEFAULT_NAME }.to_owned();
        }
        Ok(spec)
    }

    pub fn param(&self, name: &str) -> Option<&Value> {
        self.params.get(name)
    }

    pub fn set_param(&mut self, name: &str, value: impl Into<Value>) {
        self.params.insert(name.to_owned(), value.into());
        self.added_params.retain(|added| added != name);
    }

    /// `STAGE.KEY`, or `params.KEY` if that is where [`set`](Self::set) puts it.
    pub fn full_name(&self, target: &str) -> String {
        let (stage, path) = target.split_once('.').unwrap_or_default();
        let key = path.split('.').next().unwrap_or_default();
        let has_key = |keys: &Row| {
            keys.contains_key(key) || keys.get("vars").is_some_and(|vars| vars.get(key).is_some())
        };
        let is_own = self.stages.iter().any(|(name, keys)| name == stage && has_key(keys));
        if self.params.contains_key(key) && !is_own {
            format!("params.{path}")
        } else {
            target.to_owned()
        }
    }

    /// Applies `STAGE.KEY=VALUE`. A key that the stage lacks but `[params]` has is set there.
    pub fn set(&mut self, assignment: &str) -> Result<()> {
        let bad =
            |message: String, hint: String| usage(format!("--set {assignment}: {message}"), hint);
        let parts = assignment.split_once('=').and_then(|(target, text)| {
            let (stage, key) = target.trim().split_once('.')?;
            Some((stage, key.split('.').collect::<Vec<_>>(), text))
        });
        let Some((stage, mut path, text)) = parts else {
            return Err(bad(
                "expected STAGE.KEY=VALUE".into(),
                "for example --set sample.seed=7".into(),
            ));
        };
        let names: Vec<String> = self.stages.iter().map(|(name, _)| name.clone()).collect();
        let is_param = self.params.contains_key(path[0]);
        let mut table = match self.stages.iter_mut().find(|(name, _)| name == stage) {
            Some((_, keys)) if keys.get("vars").is_some_and(|vars| vars.get(path[0]).is_some()) => {
                path.insert(0, "vars");
                keys
            }
            Some((_, keys)) if keys.contains_key(path[0]) || !is_param => keys,
            None if stage != "params" => {
                return Err(bad(format!("no stage `{stage}`"), suggest(stage, names)));
            }
            None if !is_param => {
                let hint = suggest(path[0], self.params.keys());
                return Err(bad(format!("no parameter `{}`", path[0]), hint));
            }
            _ => &mut self.params,
        };
        self.overridden.push(format!("{stage}.{}", path[0]));
        let key = path.pop().unwrap_or_default();
        for name in path {
            let inner = table.entry(name).or_insert_with(|| Row::new().into());
            table = inner.as_object_mut().ok_or_else(|| {
                bad(format!("`{name}` is not a table"), format!("set `{name}` as a whole"))
            })?;
        }
        let value = value_like(text, table.get(key))
            .map_err(|kind| bad(format!("`{key}` takes {kind}"), "correct the value".into()))?;
        table.insert(key.to_owned(), value);
        Ok(())
    }

    /// Gives `name` a value, unless the pipeline or the command line has.
    pub fn default_param(&mut self, name: &str, value: Value) {
        self.params.entry(name).or_insert(value);
    }

    /// Takes those of `other`'s parameters that it lacks.
    pub fn inherit_params(&mut self, other: &Self) {
        other.params.iter().for_each(|(name, value)| self.default_param(name, value.clone()));
    }

    /// The file and line that last gave `key` of `[table]`, or else the table's header.
    pub(super) fn place(&self, table: &str, key: &str) -> String {
        let target = format!("{}.{key}", table.trim_start_matches("stage."));
        if self.overridden.contains(&target) {
            return format!("--set {target}");
        }
        let find = |key: Option<&str>| {
            let mut files = self.files.iter().rev();
            files.find_map(|(path, file)| Some(format!("{path}:{}", file.line_of(table, key)?)))
        };
        let outermost = || self.files.last().map(|(path, _)| path.clone()).unwrap_or_default();
        find(Some(key)).or_else(|| find(None)).unwrap_or_else(outermost)
    }

    fn merge_file(
        &mut self,
        project: &Project,
        path: &str,
        within: &mut Vec<String>,
    ) -> Result<()> {
        let shown = project.path(path).display().to_string();
        if within.iter().any(|outer| outer == path) {
            let message = format!("{shown} includes itself: {} -> {path}", within.join(" -> "));
            return Err(problem(message, "remove one of these from `include`"));
        }
        let text = project.read(path)?;
        let file = parse(&shown, &text)?;
        within.push(path.to_owned());
        for included in &file.include {
            self.merge_file(project, included, within)?;
        }
        within.pop();
        if within.is_empty() {
            let added = file.params.keys().filter(|name| !self.params.contains_key(*name));
            self.added_params = added.cloned().collect();
        }
        self.name = file.name.unwrap_or(std::mem::take(&mut self.name));
        self.funnel = file.funnel.unwrap_or(std::mem::take(&mut self.funnel));
        self.key = file.key.or(self.key.take());
        merge(&mut self.params, file.params);
        for (name, keys) in file.stages {
            match self.stages.iter_mut().find(|(known, _)| *known == name) {
                Some((_, known)) => merge(known, keys),
                None => self.stages.push((name, keys)),
            }
        }
        self.files.push((shown, Outline::of(&text)));
        Ok(())
    }
}

fn parse(path: &str, text: &str) -> Result<File> {
    let explain = |error: toml::de::Error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        let line = before.matches('\n').count() + 1;
        problem(
            format!("{path}:{line}: {}", error.message().trim()),
            "a pipeline is TOML: see docs/pipelines.md, or the files that `foresight init` writes",
        )
    };
    let mut table: toml::Table = toml::from_str(text).map_err(explain)?;
    if let Some(key) = table.keys().find(|key| !TOP_LEVEL_KEYS.contains(&key.as_str())) {
        let line = Outline::of(text).line_of("", Some(key)).unwrap_or(1);
        return Err(problem(
            format!("{path}:{line}: unknown key `{key}`"),
            suggest(key, TOP_LEVEL_KEYS),
        ));
    }
    let mut file: File = toml::from_str(text).map_err(explain)?;
    file.params = table.remove("params").map(plain).and_then(into_row).unwrap_or_default();
    let stages = table.remove("stage").map(plain).and_then(into_row).unwrap_or_default();
    file.stages =
        stages.into_iter().filter_map(|(name, keys)| Some((name, into_row(keys)?))).collect();
    Ok(file)
}

/// TOML as JSON, with dates as text.
fn plain(value: toml::Value) -> Value {
    match value {
        toml::Value::String(text) => text.into(),
        toml::Value::Integer(number) => number.into(),
        toml::Value::Float(number) => number.into(),
        toml::Value::Boolean(flag) => flag.into(),
        toml::Value::Datetime(time) => time.to_string().into(),
        toml::Value::Array(items) => items.into_iter().map(plain).collect(),
        toml::Value::Table(table) => {
            table.into_iter().map(|(key, value)| (key, plain(value))).collect()
        }
    }
}

fn into_row(value: Value) -> Option<Row> {
    serde_json::from_value(value).ok()
}

fn merge(into: &mut Row, from: Row) {
    for (key, value) in from {
        match (into.get_mut(&key), value) {
            (Some(Value::Object(old)), Value::Object(new)) => merge(old, new),
            (_, value) => drop(into.insert(key, value)),
        }
    }
}

/// Reads `text` as TOML where it is that, in the type of the value that it replaces.
fn value_like(text: &str, old: Option<&Value>) -> Result<Value, &'static str> {
    let parsed = text.trim().parse::<toml::Value>().ok().map(plain);
    match (old, parsed) {
        (Some(Value::Number(_)), Some(new @ Value::Number(_)))
        | (Some(Value::Bool(_)), Some(new @ Value::Bool(_)))
        | (Some(Value::String(_)), Some(new @ Value::String(_)))
        | (Some(Value::Array(_)), Some(new @ Value::Array(_)))
        | (Some(Value::Object(_)), Some(new @ Value::Object(_)))
        | (None | Some(Value::Null), Some(new)) => Ok(new),
        (Some(Value::Number(_)), _) => Err("a number"),
        (Some(Value::Bool(_)), _) => Err("true or false"),
        (Some(Value::Object(_)), _) => Err("a table, such as {a = 1}"),
        (Some(Value::Array(_)), _) => {
            let items = text.trim().trim_start_matches('[').trim_end_matches(']').split(',');
            Ok(items.map(str::trim).filter(|item| !item.is_empty()).collect())
        }
        _ => Ok(text.into()),
    }
}

/// For each line of a file, the dotted path of the table or key that it gives, with a closing dot.
#[derive(Clone)]
struct Outline(Vec<Option<String>>);

impl Outline {
    fn of(text: &str) -> Self {
        let mut current = String::new();
        let paths = text.lines().map(str::trim).map(|line| match line.strip_prefix('[') {
            Some(header) => {
                current = header.trim_start_matches('[').split(']').next()?.replace(['"', ' '], "");
                Some(format!("{current}."))
            }
            None => Some(format!("{current}.{}.", line.split_once('=')?.0.replace(['"', ' '], ""))),
        });
        Self(paths.collect())
    }

    /// The line of `key` in `[table]` or in one of its subtables, or that of the header.
    fn line_of(&self, table: &str, key: Option<&str>) -> Option<usize> {
        let is_it = |rest: &str| {
            (table.is_empty() || rest.starts_with('.'))
                && key.is_none_or(|key| rest.split('.').any(|part| part == key))
        };
        let mut within = self.0.iter().map(|path| path.as_ref()?.strip_prefix(table));
        within.position(|rest| rest.is_some_and(is_it)).map(|index| index + 1)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_fuzzed_pipeline_is_read_or_refused_with_a_line() {
        let seed = "key = \"id\"\nfunnel = [\"a\"]\n[params]\nday = 2024-03-01\n\n\
            [stage.a] # é\nsql = \"\"\"\nSELECT 1\"\"\"\nvars = { n = [1, 2.5] }\n";
        crate::engine::fuzz::run(&[seed], |text| {
            let Err(error) = super::parse("mine.toml", text) else { return };
            let line: usize = error.to_string().split(':').nth(1).unwrap().parse().unwrap();
            assert!(text != seed && (1..=text.matches('\n').count() + 1).contains(&line));
        });
    }
}
