//! The page of pipeline keys. The program says which keys there are, when it refuses an unknown
//! one. Their meanings are the comments on them, in the source and in the built-in pipelines.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use regex::Regex;

use crate::support::{Workspace, project_root};

/// The struct that each source or operator parses its keys into, if it has any.
const SETTINGS: [(&str, &str, &str); 12] = [
    ("advisories", "funnel/forge/advisories/mod.rs", "Keys"),
    ("agent", "grade/agent/mod.rs", "Keys"),
    ("environment", "funnel/validate/operators.rs", "InferEnvironment"),
    ("grade", "model/state.rs", "JobLimits"),
    ("graft_fix", "model/state.rs", "JobLimits"),
    ("locate_cause", "model/state.rs", "JobLimits"),
    ("mutate_fix", "model/state.rs", "JobLimits"),
    ("judge", "funnel/judge/operator.rs", "Keys"),
    ("repositories", "funnel/mine/repositories.rs", "Keys"),
    ("run_tests", "model/state.rs", "JobLimits"),
    ("test_change", "model/state.rs", "JobLimits"),
    ("split_diff", "funnel/validate/tree/split.rs", "SplitDiff"),
];

/// The same for values that are tables with keys of their own.
const NESTED: [(&str, &str, &str); 4] = [
    ("`params.budget`", "funnel/judge/budget.rs", "Budget"),
    (
        "`params.endpoint_defaults` and `params.endpoints.NAME`",
        "funnel/judge/endpoint.rs",
        "Endpoint",
    ),
    ("An entry of `recipes`", "languages/environment/overrides.rs", "Override"),
    ("An entry of `packages`", "funnel/forge/advisories/packages.rs", "Package"),
];

/// Parameters that only hand a flag to an operator.
const FROM_FLAGS: [&str; 3] = ["agent", "base_image", "replaced"];

const UNKNOWN: &str = "nothing_has_this_name";

struct Key {
    name: String,
    default: String,
    meaning: String,
}

impl Key {
    /// A comment that ends in `Default: X.` gives the default.
    fn new(name: &str, default: &str, comment: &str) -> Self {
        assert!(!comment.is_empty(), "`{name}` needs a comment that says what it means");
        let (meaning, default) = comment.split_once(" Default: ").unwrap_or((comment, default));
        let [name, default, meaning] =
            [name, default, meaning].map(|text| text.trim_end_matches('.').to_owned());
        Self { name, default, meaning }
    }
}

pub fn page() -> String {
    let top_level = listed("engine/pipeline/spec.rs", "TOP_LEVEL_KEYS");
    assert_eq!(names(&top_level), accepted(&format!("{UNKNOWN} = 1")));
    let common = listed("engine/pipeline/stage.rs", "ENGINE_KEYS");
    let (params, variables) = built_in(&names(&common));
    let code: String = files("src", "rs").concat();
    for found in Regex::new(r#"\.param(?:::<.*>)?\("(\w+)"\)"#).unwrap().captures_iter(&code) {
        let is_known = names(&params).contains(&found[1]) || FROM_FLAGS.contains(&&found[1]);
        assert!(is_known, "no built-in pipeline declares the parameter `{}`", &found[1]);
    }

    let mut page = format!(
        "# Pipeline keys\n\nGenerated from the source and the built-in pipelines. \
        [Pipelines](../pipelines.md) shows them in use.\n\
        \n## Top level\n{}\
        \n## Every stage\n\nA stage has exactly one of `sql`, `source` and `op`. Paths are \
        relative to the folder that holds `pipelines/`.\n{}\
        \n## Parameters\n\nSet one in `[params]`, or with `--set params.KEY=VALUE`.\n{}\
        \n## Variables of the built-in queries\n\nSet one in its stage, or with \
        `--set STAGE.KEY=VALUE`.\n{}",
        table(&top_level),
        table(&common),
        table(&params),
        table(&variables),
    );
    for (title, key, method) in [("Sources", "source", "source"), ("Operators", "op", "operator")] {
        page.push_str(&format!("\n## {title}\n"));
        for name in accepted(&format!("[stage.a]\n{key} = '{UNKNOWN}'")) {
            let call = format!(r#"(?m)((?:^ *// .*\n)+) *registry\.{method}\("{name}""#);
            let call = Regex::new(&call).unwrap().captures(&code);
            let call =
                call.unwrap_or_else(|| panic!("`{name}` needs a comment where it is registered"));
            let own = SETTINGS.iter().find(|(known, ..)| *known == name);
            let own = own.map_or(Vec::new(), |(_, file, item)| fields(file, item));
            let all = accepted(&format!("[stage.a]\n{key} = '{name}'\n{UNKNOWN} = 1"));
            assert_eq!(&names(&own) | &names(&common), all, "the keys of `{name}`: see SETTINGS");
            let keys = if own.is_empty() {
                " It has no keys.\n".into()
            } else {
                format!("\n{}", table(&own))
            };
            page.push_str(&format!("\n### {name}\n\n{}{keys}", comment(&call[1])));
        }
    }
    page.push_str("\n## Tables within keys\n");
    for (title, file, item) in NESTED {
        page.push_str(&format!("\n### {title}\n{}", table(&fields(file, item))));
    }
    page
}

/// What the program offers in place of the unknown name in `pipeline`.
fn accepted(pipeline: &str) -> BTreeSet<String> {
    let workspace = Workspace::new();
    workspace.write("asked.toml", pipeline);
    let error = workspace.fails(["plan", "asked.toml"]);
    let (_, choices) = error.split_once("choose from: ").expect(&error);
    choices.trim().split(", ").map(str::to_owned).collect()
}

/// The entries of the array `item`.
fn listed(file: &str, item: &str) -> Vec<Key> {
    let entry = Regex::new(r#"(?m)((?:^ *//.*\n)*) *"(\w+)","#).unwrap();
    let text = definition(file, &format!("const {item}:"));
    entry.captures_iter(&text).map(|found| Key::new(&found[2], "", &comment(&found[1]))).collect()
}

/// The fields that serde reads into the struct `item`.
fn fields(file: &str, item: &str) -> Vec<Key> {
    let field = r"(?m)((?:^ +///.*\n)*)((?:^ +#.*\n)*)^ +(?:pub\S* )?(\w+): (.*)";
    let field = Regex::new(field).unwrap();
    let number = Regex::new(r"number::<([\d_]+)>").unwrap();
    let text = definition(file, &format!("struct {item} {{"));
    let key = |found: regex::Captures| {
        let (_, [about, attributes, name, kind]) = found.extract();
        let default = match number.captures(attributes) {
            Some(number) => format!("`{}`", number[1].replace('_', "")),
            // Such a struct is read by `parse_with_params`.
            None if text.contains("\n#[serde(default") => format!("`params.{name}`"),
            None if attributes.contains("default") || kind.starts_with("Option<") => String::new(),
            None => "required".to_owned(),
        };
        (!attributes.contains("(skip)")).then(|| Key::new(name, &default, &comment(about)))
    };
    field.captures_iter(&text).filter_map(key).collect()
}

/// The paragraph of a source file that holds `start`.
fn definition(file: &str, start: &str) -> String {
    let text = fs::read_to_string(project_root().join("src").join(file)).unwrap();
    let found = text.split("\n\n").find(|paragraph| paragraph.contains(start));
    found.unwrap_or_else(|| panic!("src/{file} has no `{start}`")).to_owned()
}

fn comment(lines: &str) -> String {
    let lines = lines.lines().map(|line| line.trim_start_matches([' ', '/']));
    lines.collect::<Vec<_>>().join(" ")
}

/// The parameters of the built-in pipelines and the variables of their queries, each with the
/// comment at the end of its line.
fn built_in(common: &BTreeSet<String>) -> (Vec<Key>, Vec<Key>) {
    let (mut params, mut variables) = (BTreeMap::new(), Vec::new());
    for text in files("pipelines", "toml") {
        let key = |table: &str, name: &str, shown: &str, value: &toml::Value| {
            let line = format!(r"(?m)^\[{table}\](?:\n.*)*?\n{name} = .*|^\[{table}\.{name}\].*");
            let lines = Regex::new(&line).unwrap().find(&text).unwrap().as_str();
            let about = lines.lines().last().unwrap().split_once(" # ").unwrap_or_default().1;
            let mut letters = about.chars();
            let about: String =
                letters.next().map(|c| c.to_ascii_uppercase()).into_iter().chain(letters).collect();
            Key::new(shown, &format!("`{value}`"), &about)
        };
        let file: toml::Table = text.parse().unwrap();
        let section =
            |name: &str| file.get(name).and_then(toml::Value::as_table).into_iter().flatten();
        for (name, value) in section("params") {
            params.insert(name.clone(), key("params", name, name, value));
        }
        for (stage, keys) in section("stage").filter(|(_, keys)| keys.get("sql").is_some()) {
            let own = keys.as_table().unwrap().iter().filter(|(name, _)| !common.contains(*name));
            variables.extend(own.map(|(name, value)| {
                key(&format!("stage.{stage}"), name, &format!("{stage}.{name}"), value)
            }));
        }
    }
    (params.into_values().collect(), variables)
}

/// The text of every file below `folder` with this extension.
fn files(folder: &str, extension: &str) -> Vec<String> {
    let entries = walkdir::WalkDir::new(project_root().join(folder)).sort_by_file_name();
    let paths = entries.into_iter().map(|entry| entry.unwrap().into_path());
    let wanted = paths.filter(|path| path.extension().is_some_and(|found| found == extension));
    wanted.map(|path| fs::read_to_string(path).unwrap()).collect()
}

fn names(keys: &[Key]) -> BTreeSet<String> {
    keys.iter().map(|key| key.name.clone()).collect()
}

fn table(keys: &[Key]) -> String {
    let row =
        |Key { name, default, meaning }: &Key| format!("| `{name}` | {default} | {meaning}. |\n");
    let rows: String = keys.iter().map(row).collect();
    format!("\n| key | default | meaning |\n| --- | --- | --- |\n{rows}")
}
