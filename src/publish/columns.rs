//! The columns of `instances` and their types, which import converts to. `queries/dictionary.toml`
//! has their meanings.

use crate::table::column::{self, Field};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Text,
    Int,
    Bool,
    Time,
    List,
    /// Records, as in the table `threads`.
    Thread,
    /// Tests, each with its set and the reason for which it does not count.
    Removed,
}

use Kind::{Bool, Int, List, Removed, Text, Thread, Time};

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
    ("synthetic", Bool),
    ("clone_path", Text),
    ("not_ready", Text),
    ("imported", Bool),
    ("in_sample", Bool),
    ("verified", Bool),
    ("splits", List),
];

/// Columns that describe a row's place in one store, and that a file has no say over.
pub const LOCAL: [&str; 7] =
    ["synthetic", "clone_path", "not_ready", "imported", "in_sample", "verified", "splits"];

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
    let threads = crate::forge::thread_columns();
    let field = |&(name, kind): &(&str, Kind)| match kind {
        Text => column::text(name),
        Int => column::int(name),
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
