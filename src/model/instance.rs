//! The columns of `instances` and their types, which import converts to. `queries/dictionary.toml`
//! has their meanings.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::engine::table::column::{self, Field};
use crate::engine::table::{Row, Table, text_of};

pub const DEMO_REPO: &str = "synthetic/tidbits";
/// In the column `run_helper`, this also tells an image of ours from any other.
pub const RUN_HELPER: &str = "/opt/foresight/run_state.sh";

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Text,
    Int,
    Float,
    Bool,
    Time,
    List,
    /// Records, as in the table `threads`.
    Thread,
    /// Tests, each with its set and the reason for which it does not count.
    Removed,
}

use Kind::{Bool, Float, Int, List, Removed, Text, Thread, Time};

const COLUMNS: &[(&str, Kind)] = &[
    ("instance_id", Text),
    ("repo", Text),
    ("base_commit", Text),
    ("environment_setup_commit", Text),
    ("problem_statement", Text),
    ("problem_statement_raw", Text),
    ("patch", Text),
    ("test_patch", Text),
    ("FAIL_TO_PASS", List),
    ("PASS_TO_PASS", List),
    ("anticipation_patch", Text),
    ("anticipation_test_patch", Text),
    ("ANTICIPATION_FAIL_TO_PASS", List),
    ("pr2_problem_statement", Text),
    ("pr2_problem_statement_raw", Text),
    ("PR2_FAIL_TO_PASS", List),
    ("PR2_PASS_TO_PASS", List),
    ("pr1_test_files", List),
    ("anticipation_test_files", List),
    ("pr1_selected_tests", List),
    ("pr2_selected_tests", List),
    ("anticipation_selected_tests", List),
    ("overlay_form", Text),
    ("attainability", Text),
    ("attainable_tests", List),
    ("regression_tests", List),
    ("flaky_tests", List),
    ("p2p_excluded_gold_fail", List),
    ("ported_patch", Text),
    ("fair", Bool),
    ("unfair_reason", Text),
    ("removed_tests", Removed),
    ("reworded_patch", Text),
    ("mutants", Int),
    ("mutants_caught", Int),
    ("weak_held_out", Bool),
    ("witnessed", Bool),
    ("fails_when_told", Bool),
    ("blind_attempts", Int),
    ("miss_rate", Float),
    ("earlier_pr", Int),
    ("later_pr", Int),
    ("pr1_base_sha", Text),
    ("pr1_head_sha", Text),
    ("pr2_base_sha", Text),
    ("pr2_head_sha", Text),
    ("created_at", Time),
    ("pr2_created_at", Time),
    ("pr1_opened_at", Time),
    ("pr2_opened_at", Time),
    ("gap_days", Int),
    ("language", Text),
    ("runner", Text),
    ("install_cmd", Text),
    ("test_cmd", Text),
    ("platform", Text),
    ("pr1_environment", Text),
    ("pr2_environment", Text),
    ("test_timeout", Int),
    ("timeout", Int),
    ("memory_mb", Int),
    ("repo_path", Text),
    ("run_helper", Text),
    ("docker_image", Text),
    ("image_tier", Text),
    ("env_image_pr1", Text),
    ("env_image_pr2", Text),
    ("gradeable", Bool),
    ("fully_gradeable", Bool),
    ("excluded", Bool),
    ("exclusion_reason", Text),
    ("eval_ready", Bool),
    ("quality", Text),
    ("eligibility_judge", Text),
    ("attribution", Text),
    ("attribution_judge", Text),
    ("reviewers", List),
    ("statement_writer", Text),
    ("clarity_score", Int),
    ("pr1_code", Text),
    ("pr1_code_original", Text),
    ("pr1_spec_repaired", Bool),
    ("pr2_spec_code", Text),
    ("pr2_spec_repaired", Bool),
    ("fairness", Text),
    ("fairness_judges", List),
    ("leaked_names", List),
    ("severity", Text),
    ("impact", Text),
    ("reach", Text),
    ("reach_estimated", Bool),
    ("failure_mode", Text),
    ("trigger_path", Text),
    ("mechanism", Text),
    ("security", Bool),
    ("difficulty", Text),
    ("pr1_difficulty", Text),
    ("pr1_task_type", Text),
    ("mining_category", Text),
    ("mining_evidence", Text),
    ("pr_comments", Thread),
    ("linked_issues", Thread),
    ("cve_ids", List),
    ("ghsa_ids", List),
    ("license", Text),
    ("repo_url", Text),
    ("provenance", Text),
    ("imported_from", Text),
    ("original_provenance", Text),
    ("extra", Text),
    ("stratum", Text),
    ("instance_hash", Text),
    ("synthetic", Bool),
    ("clone_path", Text),
    ("not_ready", Text),
    ("imported", Bool),
    ("in_sample", Bool),
    ("verified", Bool),
    ("splits", List),
];

/// Columns that describe a row's place in one store, and that a file has no say over.
pub const LOCAL: [&str; 8] = [
    "instance_hash",
    "synthetic",
    "clone_path",
    "not_ready",
    "imported",
    "in_sample",
    "verified",
    "splits",
];

/// Columns that an export works out from the others.
pub const DERIVED: [&str; 7] = [
    "discussion_fetched",
    "image",
    "version",
    "hints_text",
    "log_parser",
    "eval_type",
    "eval_script",
];

pub fn fields() -> Vec<Field> {
    let threads = thread_columns();
    let field = |&(name, kind): &(&str, Kind)| match kind {
        Text => column::text(name),
        Int => column::int(name),
        Float => column::float(name),
        Bool => column::boolean(name),
        Time => column::timestamp(name),
        List => column::text_list(name),
        Removed => {
            column::records(name, ["test_id", "test_set", "reason"].map(column::text).into())
        }
        Thread => threads.iter().find(|field| field.name() == name).expect("in `threads`").clone(),
    };
    COLUMNS.iter().map(field).collect()
}

pub fn thread_columns() -> Vec<Field> {
    use column::{int, records, text, text_list, timestamp};
    let remark = || vec![text("author"), text("url"), timestamp("created_at"), text("body")];
    let comment =
        [vec![text("role"), text("kind"), int("number"), text("type")], remark()].concat();
    let issue = vec![
        text("role"),
        text("repo"),
        int("number"),
        text("url"),
        text("title"),
        text("body"),
        text_list("labels"),
        int("reactions"),
        text("ref_type"),
        text("author"),
        timestamp("created_at"),
        records("comments", remark()),
    ];
    vec![
        text("instance_id"),
        records("pr_comments", comment),
        records("linked_issues", issue),
        text_list("cve_ids"),
        text_list("ghsa_ids"),
        text("pr2_issue_text"),
        text("status"),
        text("reason"),
    ]
}

pub fn by_id(table: &Table) -> Result<BTreeMap<String, Row>> {
    let keyed = |row: Row| (text_of(&row, "instance_id").to_owned(), row);
    Ok(table.rows()?.into_iter().map(keyed).collect())
}

/// The columns of `instances`, and any that a project has added to these tables.
pub fn fields_with(tables: &[&Table]) -> Vec<Field> {
    let mut all = fields();
    for field in tables.iter().flat_map(|table| table.schema.fields()) {
        if all.iter().all(|known| known.name() != field.name()) {
            all.push(field.as_ref().clone());
        }
    }
    all
}

/// A test's id as one line with no space at its end, for harnesses that read outcomes from a log.
pub fn id_in_log(test_id: &str) -> String {
    let end = if test_id.ends_with(char::is_whitespace) { "␃" } else { "" };
    test_id.replace('\n', "␊").replace('\r', "␍") + end
}

pub fn id_from_log(test_id: &str) -> String {
    test_id.strip_suffix('␃').unwrap_or(test_id).replace('␊', "\n").replace('␍', "\r")
}
