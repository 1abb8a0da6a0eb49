//! The columns of `instances`: their types, which import converts to, and their meanings, which the
//! dataset's README gives.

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
}

use Kind::{Bool, Int, List, Text, Thread, Time};

#[rustfmt::skip]
const COLUMNS: &[(&str, Kind, &str)] = &[
    ("instance_id", Text, "The repository's name, then PR1's and PR2's numbers (or the start of their commits)"),
    ("repo", Text, "The upstream repository, as owner/name"),
    ("base_commit", Text, "Where the agent starts: the commit that PR1 landed on"),
    ("environment_setup_commit", Text, "The same commit, under SWE-bench's other name for it"),
    ("problem_statement", Text, "The task. Nothing from PR2 went into it"),
    ("problem_statement_raw", Text, "PR1's title and description as written"),
    ("patch", Text, "PR1 without its tests: the gold patch"),
    ("test_patch", Text, "PR1's tests and all that they read"),
    ("FAIL_TO_PASS", List, "Tests that PR1 makes pass; X is the share of them passed"),
    ("PASS_TO_PASS", List, "Tests that pass before and after PR1"),
    ("anticipation_patch", Text, "PR2 without its tests"),
    ("anticipation_test_patch", Text, "PR2's tests and all that they read"),
    ("ANTICIPATION_FAIL_TO_PASS", List, "Tests that PR2 makes pass and PR1 does not; Y is the share of them passed"),
    ("pr2_problem_statement", Text, "PR2 as a task of its own, for the direct mode"),
    ("pr2_problem_statement_raw", Text, "PR2's title and description as written"),
    ("PR2_FAIL_TO_PASS", List, "Tests that PR2 makes pass"),
    ("PR2_PASS_TO_PASS", List, "Tests that pass before and after PR2"),
    ("pr1_test_files", List, "The files to run for X"),
    ("anticipation_test_files", List, "The files to run for Y"),
    ("overlay_form", Text, "How PR2's tests are put in place: as whole `files`, or as its `hunks` only"),
    ("attainability", Text, "Whether PR1 with PR2's fix on top passes the held-out tests: proven, partial, refuted or unknown"),
    ("attainable_tests", List, "The held-out tests that it passes"),
    ("regression_tests", List, "The held-out tests that pass before PR1, which an empty patch earns"),
    ("flaky_tests", List, "Tests that gave two outcomes in one state; no other set has them"),
    ("p2p_excluded_gold_fail", List, "Tests taken out of PASS_TO_PASS because the gold patch failed them"),
    ("ported_patch", Text, "PR2's fix rewritten for PR1's head, where it does not merge as it is"),
    ("earlier_pr", Int, "PR1's number"),
    ("later_pr", Int, "PR2's number"),
    ("pr1_base_sha", Text, "The commit before PR1"),
    ("pr1_head_sha", Text, "The commit that landed PR1"),
    ("pr2_base_sha", Text, "The commit before PR2"),
    ("pr2_head_sha", Text, "The commit that landed PR2"),
    ("created_at", Time, "When PR1 landed"),
    ("pr2_created_at", Time, "When PR2 landed"),
    ("pr1_opened_at", Time, "When PR1 was opened, or else written; it may have been public from then on"),
    ("pr2_opened_at", Time, "The same for PR2"),
    ("gap_days", Int, "Days from PR1 to PR2"),
    ("language", Text, "The language of the tests"),
    ("runner", Text, "The test runner"),
    ("install_cmd", Text, "Shell commands that install PR1's environment"),
    ("test_cmd", Text, "The command that runs PR1's tests"),
    ("platform", Text, "The system and architecture that the chain was validated on"),
    ("pr1_environment", Text, "The whole recipe of PR1's environment as JSON, with its interpreter and locked packages"),
    ("pr2_environment", Text, "The same for PR2"),
    ("repo_path", Text, "Where the checkout is when tests run"),
    ("run_helper", Text, "A script in the image that runs one state; null without an image"),
    ("docker_image", Text, "An image that is ready to grade in; null if none was built"),
    ("image_tier", Text, "How much of the environment that image holds: 3 is all of it"),
    ("env_image_pr1", Text, "A tier 2 image, if any: the interpreter of PR1 and a clone, which has the answers"),
    ("env_image_pr2", Text, "The same with the interpreter of PR2"),
    ("gradeable", Bool, "Whether the row can be scored. Filter on it"),
    ("fully_gradeable", Bool, "The same as `gradeable`"),
    ("excluded", Bool, "The opposite of `gradeable`"),
    ("exclusion_reason", Text, "Why an excluded row cannot be scored"),
    ("eval_ready", Bool, "A real bug, and a clear task that can be solved; null unless a model judged all three"),
    ("quality", Text, "The eligibility verdict: `clean` is a real missed edge case"),
    ("eligibility_judge", Text, "Who gave it: a model, a reviewer or `rules`"),
    ("attribution", Text, "Whether PR1 wrote the defect (`A`), where line tracing found the chain"),
    ("attribution_judge", Text, "Who gave that verdict"),
    ("statement_writer", Text, "The model that wrote the statements, or `rules` for the authors' own text, cleaned"),
    ("clarity_score", Int, "From 0 (clear) to 3"),
    ("pr1_code", Text, "Whether the statement is enough to pass PR1's tests: `A` if so, else a `B` code"),
    ("pr1_code_original", Text, "That code before any repair"),
    ("pr1_spec_repaired", Bool, "Whether names that the tests need were added to the statement"),
    ("pr2_spec_code", Text, "`pr1_code` for PR2's statement"),
    ("pr2_spec_repaired", Bool, "`pr1_spec_repaired` for PR2's statement"),
    ("fairness", Text, "`clean` if no judge saw the statement dictate a mechanism or give PR2 away"),
    ("fairness_judges", List, "The models that judged it"),
    ("leaked_names", List, "Names in the statement that only PR2 has"),
    ("severity", Text, "critical, major or minor, from the next three; or not_a_bug"),
    ("impact", Text, "corruption, broken, degraded or cosmetic"),
    ("reach", Text, "broad, narrow or rare"),
    ("reach_estimated", Bool, "Whether `reach` was assumed for want of evidence"),
    ("failure_mode", Text, "silent, loud or none"),
    ("trigger_path", Text, "Whether default use meets the bug, or only an opt-in"),
    ("mechanism", Text, "regression or missed_edge_case"),
    ("security", Bool, "Whether the bug was judged a security matter"),
    ("difficulty", Text, "Of PR2: easy, medium or hard"),
    ("pr1_difficulty", Text, "Of PR1"),
    ("pr1_task_type", Text, "bug, feature or mixed"),
    ("mining_category", Text, "The kind of link that the chain was found by"),
    ("mining_evidence", Text, "That link"),
    ("pr_comments", Thread, "The conversation on both changes, each remark with its author and address"),
    ("linked_issues", Thread, "The issues that either change closes or mentions, with their comments"),
    ("cve_ids", List, "CVEs that PR2 fixes"),
    ("ghsa_ids", List, "GitHub advisories that PR2 fixes"),
    ("license", Text, "The upstream repository's licence, which covers the row's code; null if not recognised"),
    ("repo_url", Text, "Where the repository can be cloned"),
    ("provenance", Text, "mined, imported, or `reused:` and the earlier split that had the chain"),
    ("imported_from", Text, "The dataset or file that an imported or reused row came from"),
    ("original_provenance", Text, "The `provenance` that it had there"),
    ("extra", Text, "Its columns that Foresight does not know, as a JSON object"),
    ("stratum", Text, "The stratum that the chain was drawn from"),
    ("synthetic", Bool, "Whether the row comes from Foresight's made-up demo history"),
    ("clone_path", Text, "The clone on this machine"),
    ("not_ready", Text, "Why an imported row cannot be graded yet"),
    ("imported", Bool, "Whether the row is as it was imported"),
    ("in_sample", Bool, "Whether `eval` grades the row by default"),
    ("verified", Bool, "Whether it is a gradeable row of the `verified` split"),
    ("splits", List, "The splits of an export that hold it"),
];

/// Columns that describe a row's place in one store, and that a file has no say over.
pub const LOCAL: [&str; 7] =
    ["synthetic", "clone_path", "not_ready", "imported", "in_sample", "verified", "splits"];

/// Columns that an export works out from the others.
#[rustfmt::skip]
pub const DERIVED: [(&str, &str); 7] = [
    ("discussion_fetched", "False if the forge was not asked, so that empty comments say nothing"),
    ("image", "`docker_image`, for SWE-bench's harness"),
    ("version", "A hash of `pr1_environment`, for the same"),
    ("hints_text", "Always empty"),
    ("log_parser", "The parser in that harness which reads `eval_script`'s output"),
    ("eval_type", "Always `pass_and_fail`"),
    ("eval_script", "Runs PR1's tests in `repo_path`, for X only"),
];

pub fn fields() -> Vec<Field> {
    let threads = crate::forge::thread_columns();
    let field = |&(name, kind, _): &(&str, Kind, &str)| match kind {
        Text => column::text(name),
        Int => column::int(name),
        Bool => column::boolean(name),
        Time => column::timestamp(name),
        List => column::text_list(name),
        Thread => threads.iter().find(|field| field.name() == name).expect("in `threads`").clone(),
    };
    COLUMNS.iter().map(field).collect()
}

pub fn meaning(name: &str) -> Option<&'static str> {
    let stored = COLUMNS.iter().map(|&(name, _, meaning)| (name, meaning));
    stored.chain(DERIVED).find(|(known, _)| *known == name).map(|(_, meaning)| meaning)
}
