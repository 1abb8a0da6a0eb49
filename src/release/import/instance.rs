//! One row of someone's dataset as a row of `instances`.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use super::values;
use crate::engine::table::column::Field;
use crate::engine::table::{Row, text_of};
use crate::git::address::is_owner_and_name;
use crate::model::instance as columns;
use crate::model::instance::id_from_log;
use crate::model::instance::{DERIVED, LOCAL};

static FIELDS: LazyLock<Vec<Field>> = LazyLock::new(columns::fields);

const TEST_SETS: [&str; 9] = [
    "FAIL_TO_PASS",
    "ANTICIPATION_FAIL_TO_PASS",
    "PASS_TO_PASS",
    "PR2_FAIL_TO_PASS",
    "PR2_PASS_TO_PASS",
    "attainable_tests",
    "regression_tests",
    "flaky_tests",
    "p2p_excluded_gold_fail",
];
const TEST_FILES: [&str; 2] = ["pr1_test_files", "anticipation_test_files"];
const COMMITS: [&str; 5] =
    ["base_commit", "pr1_base_sha", "pr1_head_sha", "pr2_base_sha", "pr2_head_sha"];

/// The error names the column and what it should hold.
pub fn convert(given: &Value, split: &str, origin: &str) -> Result<Row, String> {
    let given = given.as_object().ok_or("not an object with a field for each column")?;
    let mut row = typed(given)?;
    for (column, other) in [
        ("base_commit", "pr1_base_sha"),
        ("pr1_base_sha", "base_commit"),
        ("environment_setup_commit", "base_commit"),
        ("gradeable", "fully_gradeable"),
        ("original_provenance", "provenance"),
    ] {
        if row[column].is_null() {
            row[column] = row[other].clone();
        }
    }
    check(&row)?;

    for set in TEST_SETS {
        let mut ids: Vec<String> = texts(&row[set]).map(|id| junit_id(&id_from_log(id))).collect();
        ids.sort();
        ids.dedup();
        row[set] = ids.into();
    }
    for files in TEST_FILES {
        row[files] = texts(&row[files]).collect();
    }
    // What the dataset says stands: the gold patch puts it to the test, and so do the audits.
    let rewarded = &TEST_SETS[..if has_pr2(&row) { 2 } else { 1 }];
    let has_rewards = rewarded.iter().all(|set| texts(&row[*set]).next().is_some());
    let gradeable = row["excluded"] != true && row["gradeable"].as_bool().unwrap_or(has_rewards);
    if !gradeable && row["exclusion_reason"].is_null() {
        let reason = if has_rewards { "excluded_at_source" } else { "empty_reward_set" };
        row["exclusion_reason"] = reason.into();
    }
    if row["overlay_form"].is_null() {
        row["overlay_form"] = "files".into();
    }
    let settled = json!({
        "gradeable": gradeable,
        "provenance": "imported",
        "imported_from": origin,
        "imported": true,
        // Only the demo that this program made itself may run with no sandbox.
        "synthetic": false,
        "not_ready": "not_checked",
        "in_sample": gradeable,
        "verified": gradeable && split == "verified",
        "splits": [split],
    });
    row.extend(settled.as_object().cloned().unwrap_or_default());
    Ok(row)
}

/// A plain SWE-bench row has none, and is graded for X alone.
pub fn has_pr2(row: &Row) -> bool {
    let named = ["pr2_head_sha", "anticipation_patch", "anticipation_test_patch"];
    named.iter().any(|column| !text_of(row, column).is_empty())
        || texts(&row["ANTICIPATION_FAIL_TO_PASS"]).next().is_some()
}

/// Every column in its type; those that we do not know go into `extra`.
fn typed(given: &Row) -> Result<Row, String> {
    let mut row: Row = FIELDS.iter().map(|field| (field.name().clone(), Value::Null)).collect();
    let mut extra = Row::new();
    let is_our_export = given.contains_key("discussion_fetched");
    for (name, value) in given {
        let is_named = |field: &&Field| field.name().eq_ignore_ascii_case(name.trim());
        let field =
            FIELDS.iter().find(is_named).filter(|field| !LOCAL.contains(&field.name().as_str()));
        let Some(field) = field else {
            let is_derived = ["synthetic", "instance_hash"].contains(&name.as_str())
                || DERIVED.contains(&name.as_str());
            if !(is_our_export && is_derived) {
                extra.insert(name.clone(), value.clone());
            }
            continue;
        };
        let name = field.name().as_str();
        let spelt_out = match value.as_str().map(str::trim) {
            _ if name == "gap_days" => values::number(value).map(|days| days.floor().into()),
            Some(text)
                if TEST_FILES.contains(&name)
                    && text.contains('.')
                    && !text.starts_with(['[', '"']) =>
            {
                shlex::split(text).map(Value::from)
            }
            // A table with no nulls has empty text for them.
            Some("") => Some(Value::Null).filter(|_| !name.ends_with("patch")),
            Some(text) if COMMITS.contains(&name) || ["instance_id", "repo"].contains(&name) => {
                Some(text.into())
            }
            _ => None,
        };
        row[name] = values::convert(spelt_out.as_ref().unwrap_or(value), field.data_type())
            .map_err(|wanted| format!("`{name}` must be {wanted}, not {}", shortened(value)))?;
    }
    if given.get("discussion_fetched") == Some(&false.into()) {
        (row["pr_comments"], row["linked_issues"]) = (Value::Null, Value::Null);
    }
    if !extra.is_empty() {
        extra.extend(row["extra"].as_str().map(|text| ("extra".to_owned(), text.into())));
        row["extra"] = Value::from(extra).to_string().into();
    }
    Ok(row)
}

/// These values become paths and arguments.
fn check(row: &Row) -> Result<(), String> {
    let wrong = |column: &str, wanted: &str| match &row[column] {
        Value::Null => Err(format!("`{column}` is missing")),
        value => Err(format!("`{column}` must be {wanted}, not {}", shortened(value))),
    };
    let id = text_of(row, "instance_id");
    let is_plain = id.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    if !is_plain || id.is_empty() || id.len() > 200 || id.starts_with(['.', '-']) {
        return wrong("instance_id", "letters, digits, `.`, `_` and `-`");
    }
    if !is_owner_and_name(text_of(row, "repo")) {
        return wrong("repo", "owner/name");
    }
    for column in COMMITS.into_iter().filter(|&c| c == "base_commit" || !row[c].is_null()) {
        let sha = text_of(row, column);
        if !(7..=64).contains(&sha.len()) || !sha.chars().all(|c| c.is_ascii_hexdigit()) {
            return wrong(column, "a commit's hash");
        }
    }
    let leads_out =
        |path: &str| path.starts_with(['/', '-']) || path.split('/').any(|part| part == "..");
    if let Some(column) = TEST_FILES.into_iter().find(|&column| texts(&row[column]).any(leads_out))
    {
        return wrong(column, "paths within the repository");
    }
    if !["", "files", "hunks"].contains(&text_of(row, "overlay_form")) {
        return wrong("overlay_form", "`files` or `hunks`");
    }
    Ok(())
}

fn texts(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

fn shortened(value: &Value) -> String {
    let text = value.to_string();
    text.char_indices().nth(60).map_or(text.clone(), |(end, _)| format!("{}…", &text[..end]))
}

/// A pytest node id or a unittest description as `classname::name`. Any other id stays as it is.
fn junit_id(id: &str) -> String {
    static UNITTEST: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^(\w+) \(([\w.]+)\)$").expect("a valid pattern"));
    if let Some(found) = UNITTEST.captures(id) {
        let (name, class) = (&found[1], &found[2]);
        // Since Python 3.11 the brackets repeat the method's name.
        return format!("{}::{name}", class.strip_suffix(&format!(".{name}")).unwrap_or(class));
    }
    let (address, parameters) = id.split_at(id.find('[').unwrap_or(id.len()));
    let mut parts: Vec<&str> = address.split("::").filter(|part| *part != "()").collect();
    match (parts[..].first().and_then(|file| file.strip_suffix(".py")), parts.pop()) {
        (Some(module), Some(name)) if !parts.is_empty() => {
            parts[0] = module.trim_start_matches("./");
            format!("{}::{name}{parameters}", parts.join(".").replace('/', "."))
        }
        _ => id.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(columns: Value) -> Result<Row, String> {
        let mut given = json!({"instance_id": "a__1-2", "repo": "o/a", "base_commit": "abcdef0"});
        given.as_object_mut().unwrap().extend(columns.as_object().unwrap().clone());
        convert(&given, "test", "origin")
    }

    #[test]
    fn ids_of_other_forms_become_junit_ids() {
        for (given, expected) in [
            ("tests/test_a.py::test_b", "tests.test_a::test_b"),
            (
                "tests/test_a.py::TestB::()::test_c[a/b.py::c d]",
                "tests.test_a.TestB::test_c[a/b.py::c d]",
            ),
            ("test_c (app.tests.TestB)", "app.tests.TestB::test_c"),
            ("test_c (app.tests.TestB.test_c)", "app.tests.TestB::test_c"),
            ("tests.test_a::test_b[x.py::y]", "tests.test_a::test_b[x.py::y]"),
            ("test/a.test.js::adds (twice)", "test/a.test.js::adds (twice)"),
            ("a.py", "a.py"),
            ("", ""),
        ] {
            assert_eq!(junit_id(given), expected);
        }
    }

    #[test]
    fn a_file_has_no_say_over_this_machine() {
        let row =
            with(json!({"synthetic": true, "clone_path": "elsewhere", "not_ready": null})).unwrap();
        assert_eq!((&row["synthetic"], &row["clone_path"]), (&json!(false), &Value::Null));
        assert_eq!(row["not_ready"], "not_checked");
        for (column, value) in [
            ("instance_id", json!("../a")),
            ("repo", json!("--upload-pack/x")),
            ("pr2_head_sha", json!("--all")),
            ("pr1_test_files", json!(["../a.py"])),
        ] {
            assert!(with(json!({column: value})).unwrap_err().contains(column));
        }
    }

    #[test]
    fn a_row_without_rewards_is_kept_and_excluded() {
        let row =
            with(json!({"fail_to_pass": "[\"a::b\"]", "pr1_test_files": "a.py 'b c.py'", "pr2_head_sha": "abcdef1"})).unwrap();
        assert_eq!(row["FAIL_TO_PASS"], json!(["a::b"]));
        assert_eq!(row["pr1_test_files"], json!(["a.py", "b c.py"]));
        assert_eq!(
            (&row["gradeable"], &row["exclusion_reason"]),
            (&json!(false), &json!("empty_reward_set"))
        );
    }
}
