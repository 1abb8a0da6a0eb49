//! The default funnel on the demo, with scripted judges.

use serde_json::{Value, json};

use super::server::{Call, Scripted, answer, completion};
use crate::support::{Workspace, assert_contains, project_root};

/// From the title, body, code and tests of later fixes in the demo, and from no earlier change.
const PR2_MARKERS: [&str; 6] =
    ["exactly 1000", "Top 10 Tips", "[a-z0-9]+", "test_boundary", "capital_units", "Fix chunk"];
/// The script puts this into its answer to any prompt that knows of PR2.
const TAINT: &str = "seen-the-future";

fn knows_pr2(call: &Call) -> bool {
    PR2_MARKERS.iter().chain(&[TAINT]).any(|marker| call.prompt().contains(marker))
}

/// Plays a model that finds fault with some of the demo's chains, each for another reason.
pub fn judge(call: &Call) -> Value {
    let has = |text: &str| call.prompt().contains(text);
    let taint = if knows_pr2(call) { TAINT } else { "" };
    let pick = |condition: bool, then: &str, otherwise: &str| {
        if condition { then } else { otherwise }.to_owned()
    };
    let code = pick(has("slugs.py") && !has("Names:"), "B2", "A");
    let is_aside = has("checks.py") && !(has("Small fix") && has("losing a digit"));
    let statement = match () {
        () if has("Repair it.") => format!("Names: slugify. {taint}"),
        () if has("Write the bug report") => format!("Report {taint}"),
        () if has("def chunk(") => format!("Task. See test_chunk_keeps_the_rest {taint}"),
        () => format!("Task {taint}"),
    };
    json!({
        "rationale": format!("Scripted. {taint}"),
        "eligibility": pick(has("step option"), "new_feature", &pick(has("This reverts"), "revert", &pick(is_aside, "weak", "clean"))),
        "attribution": pick(has("ch or sh"), "C1", "A"),
        "introducer": if has("Fix median") { 0 } else { 1 },
        "statement": statement,
        "clarity_score": 0,
        "pr1_code": code,
        "pr2_spec_code": code,
        "fairness": pick(call.model() == "second" && has("spaced_units"), "leaks_anticipation", "clean"),
        "impact": pick(has("slugs.py"), "corruption", "broken"),
        "failure_mode": pick(has("sizes.py"), "loud", "silent"),
        "reach": "broad",
        "reach_evidence": "without the number",
        "security": false,
        "trigger_path": "default",
        "mechanism": "missed_edge_case",
        "difficulty": "easy",
        "pr1_difficulty": "medium",
        "pr1_task_type": "feature",
        "edits": [{ "path": "tidbits/checks.py", "old": "text[:-1]", "new": "text.rstrip('%')" }],
        "passage": "",
        "unfair_tests": [],
        "passages": [],
    })
}

fn run_with<'a>(setting: &'a str, more: &[&'a str]) -> Vec<&'a str> {
    ["run", "--model", "first", "--model", "second", "--set", setting]
        .iter()
        .chain(more)
        .copied()
        .collect()
}

/// One column of `table` as `later_pr:value`, in that order.
fn by_fix(workspace: &Workspace, table: &str, value: &str) -> String {
    let query = format!(
        "SELECT string_agg(concat(c.later_pr, ':', {value}), ' ' ORDER BY c.later_pr)
         FROM {table} t JOIN (SELECT instance_id, later_pr FROM candidates) c USING (instance_id)"
    );
    workspace.value(&query).as_str().unwrap_or_default().to_owned()
}

#[test]
#[ignore = "slow"]
fn scripted_judges_drive_the_funnel_to_a_verified_export() {
    let server = Scripted::start(|call| match call.repeat {
        0 => (429, "slow down".to_owned()),
        1 => (500, "oops".to_owned()),
        2 => (200, "<html>".to_owned()),
        3 => (200, completion("{\"rationale\": \"cut", "stop").to_string()),
        _ => answer(&judge(call)),
    });
    let (workspace, setting) = (Workspace::with_demo(), server.setting());
    let run = run_with(&setting, &[]);
    workspace.ok(&run);

    let verdict = "coalesce(verified_reason, 'verified')";
    assert_eq!(
        by_fix(&workspace, "labels", verdict),
        "8:verified 9:verified 11:leaks_anticipation 13:verified 14:verified 29:verified"
    );
    let dropped = "(SELECT * FROM judged WHERE NOT kept AND eligibility_judge = 'first')";
    assert_contains(
        &by_fix(&workspace, dropped, "reason"),
        &["15:new_feature", "16:revert", "17:attribution_C3", "19:attribution_C1"],
    );
    let verified = "(SELECT * FROM labels WHERE verified AND eval_ready)";
    let labels = by_fix(&workspace, verified, "concat_ws('/', severity, reach, reach_estimated)");
    assert_eq!(
        labels,
        "8:major/narrow/true 9:critical/broad/false 13:major/narrow/true 14:minor/narrow/true 29:major/narrow/true"
    );
    let redacted = workspace.value("SELECT problem_statement FROM statement WHERE redacted");
    assert!(redacted.as_str().unwrap().starts_with("Task.\n\n## Interface"), "{redacted}");
    let repaired = "SELECT instance_id, problem_statement, pr1_code_original, pr1_code, pr2_spec_repaired FROM statement WHERE pr1_spec_repaired";
    assert_eq!(
        workspace.sql(repaired),
        [
            json!({ "instance_id": "tidbits__2-9", "problem_statement": "Names: slugify.", "pr1_code_original": "B2", "pr1_code": "A", "pr2_spec_repaired": true })
        ]
    );
    let ported = "SELECT attainability || '/' || transplant_origin FROM executable WHERE instance_id = 'tidbits__28-29'";
    assert_eq!(workspace.value(ported), "proven/first");
    let bare = "SELECT count(*) FROM verdicts WHERE judge IN ('first', 'second') AND (rubric_hash IS NULL OR rationale IS NULL)";
    assert_eq!(workspace.value(bare), 0);
    workspace.ok(["export", "dataset"]);
    let files = walkdir::WalkDir::new(workspace.path("dataset"))
        .into_iter()
        .map(|entry| entry.unwrap().into_path());
    let split = files
        .filter(|path| path.is_file())
        .find(|path| path.to_string_lossy().contains("verified"))
        .unwrap();
    let reader = datafusion::parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder::try_new(
        std::fs::File::open(split).unwrap(),
    );
    assert_eq!(reader.unwrap().metadata().file_metadata().num_rows(), 5);

    let calls = server.take_calls();
    let writes_pr1 = |call: &&Call| {
        call.prompt().starts_with("Write the task")
            || call.asks_for("pr1_code")
            || call.asks_for("pr1_task_type")
            || call.prompt().contains("Repair it.") && call.prompt().contains(">\nTask")
    };
    let (blind, sighted): (Vec<&Call>, Vec<&Call>) = calls.iter().partition(writes_pr1);
    assert!(blind.iter().any(|call| call.prompt().contains("Repair it.")));
    assert!(!blind.into_iter().any(knows_pr2));
    assert!(
        PR2_MARKERS.iter().all(|marker| sighted.iter().any(|call| call.prompt().contains(marker)))
    );

    workspace.ok(&run);
    assert_eq!(server.take_calls().len(), 0);

    // The edited rubric is asked again; of its answers one changes, and only that chain goes on.
    let rubric =
        std::fs::read_to_string(project_root().join("pipelines/rubrics/fairness.md")).unwrap();
    workspace.write("pipelines/rubrics/fairness.md", rubric + "Be lenient.");
    let lenient = Scripted::start(|call| {
        let mut verdicts = judge(call);
        verdicts["fairness"] = "clean".into();
        answer(&verdicts)
    });
    workspace.ok(run_with(&lenient.setting(), &[]));
    let (fairness, rest): (Vec<Call>, Vec<Call>) =
        lenient.take_calls().into_iter().partition(|call| call.asks_for("fairness"));
    assert_eq!((fairness.len(), rest.len()), (2 * 7, 2));
    assert!(rest.iter().all(|call| call.prompt().contains("spaced_units")));
    assert_contains(&by_fix(&workspace, "labels", verdict), &["11:verified"]);

    workspace.ok(["run", "--model", "first", "--set", &setting]);
    let reasons = workspace.column("SELECT DISTINCT verified_reason FROM labels");
    assert_eq!(reasons, ["needs_two_fairness_judges"]);
}

#[test]
fn models_judge_only_the_named_chains_and_the_rest_stay_sampled() {
    let server = Scripted::start(|call| answer(&judge(call)));
    let (workspace, setting) = (Workspace::with_demo(), server.setting());
    let sampled = "SELECT instance_id FROM sample WHERE kept ORDER BY 1";
    let before = workspace.column(sampled);
    workspace.ok(run_with(&setting, &["--set", r#"params.judge_only=["tidbits__2-9"]"#]));

    assert_eq!(workspace.column(sampled), before);
    assert_eq!(workspace.column("SELECT instance_id FROM labels WHERE verified"), ["tidbits__2-9"]);
    let asked = "SELECT DISTINCT instance_id FROM verdicts WHERE judge IN ('first', 'second')";
    assert_eq!(workspace.column(asked), ["tidbits__2-9"]);

    let error = workspace.fails(["run", "--set", r#"params.judge_only=["tidbits__2-90"]"#]);
    assert_contains(&error, &["tidbits__2-90, which is no chain"]);
}

#[test]
#[ignore = "slow"]
fn a_verdict_that_is_pending_passes_no_gate() {
    let server = Scripted::start(|call| {
        let spoilt = call.asks_for("eligibility") && call.prompt().contains("Top 10")
            || call.asks_for("attribution") && call.prompt().contains("test_boundary")
            || call.asks_for("pr1_code") && call.prompt().contains("def chunk(")
            || call.model() == "second" && call.prompt().contains("ignoring capital letters");
        answer(&if spoilt { json!({}) } else { judge(call) })
    });
    let (workspace, setting) = (Workspace::new(), server.setting());
    workspace.ok(run_with(&setting, &["--until", "judged", "--set", "params.budget.calls=0"]));
    assert_eq!(workspace.column("SELECT DISTINCT reason FROM judged"), ["eligibility_pending"]);

    workspace.ok(run_with(
        &setting,
        &[
            "--until",
            "judged",
            "--limit",
            "1",
            "--set=shortlist.per_place=2",
            "--unset=params.budget.calls",
        ],
    ));
    assert_eq!(workspace.value("SELECT count(*) FROM eligibility"), 2);
    assert_eq!(
        workspace.value("SELECT count(*) FROM judged WHERE kept AND eligibility_judge = 'rules'"),
        0
    );

    let workspace = Workspace::with_demo();
    workspace.ok(run_with(&setting, &[]));
    assert_contains(
        &by_fix(&workspace, "judged", "reason"),
        &["9:eligibility_failed", "14:attribution_failed"],
    );
    assert_eq!(
        by_fix(&workspace, "statement", "reason"),
        "8:fairness_2_failed 11:leaks_anticipation 13:pr1_review_failed 29:"
    );
    assert_eq!(workspace.value("SELECT instance_id FROM labels WHERE verified"), "tidbits__28-29");
}

#[test]
#[ignore = "slow"]
fn a_leak_that_a_judge_quotes_is_deleted_and_the_rest_judged_again() {
    let server = Scripted::start(|call| {
        let mut verdicts = judge(call);
        let has = |text: &str| call.prompt().contains(text);
        verdicts["statement"] = "Read durations. Mind the letter case.".into();
        if call.asks_for("fairness") && has("Mind the") {
            verdicts["fairness"] = "leaks_anticipation".into();
            verdicts["passage"] = "the letter case".into();
        } else if has("spaced_units") {
            verdicts["fairness"] = "leaks_anticipation".into();
            verdicts["passage"] = "Read durations".into();
        }
        answer(&verdicts)
    });
    let (workspace, setting) = (Workspace::with_demo(), server.setting());
    workspace.ok(run_with(&setting, &[]));
    let verdict = "concat(fairness, '/', split_part(problem_statement, chr(10), 1))";
    assert_eq!(
        by_fix(
            &workspace,
            "(SELECT * FROM statement WHERE instance_id IN ('tidbits__1-8', 'tidbits__1-11'))",
            verdict
        ),
        "8:clean/Read durations. 11:leaks_anticipation/Read durations."
    );
    let shown = |call: &Call| call.asks_for("fairness") && call.prompt().contains("\nproven\n");
    assert!(server.take_calls().iter().any(shown));
}

#[test]
#[ignore = "slow"]
fn a_test_that_is_judged_unfair_leaves_if_the_rest_is_then_judged_fair() {
    const NARROW: &str = "tests.test_durations::test_parse_several_units";
    let server = Scripted::start(|call| {
        let mut verdicts = judge(call);
        let has = |text: &str| call.prompt().contains(text);
        let is_narrow = has("test_durations::") && !has("judged_unfair");
        verdicts["fairness"] = if is_narrow { "narrow_tests" } else { "clean" }.into();
        let held_out = "tests.test_durations::test_parse_spaced_units";
        verdicts["unfair_tests"] = json!([{ "test_id": NARROW }, { "test_id": held_out }]);
        answer(&verdicts)
    });
    let (workspace, setting) = (Workspace::with_demo(), server.setting());
    workspace.ok(run_with(&setting, &[]));
    let chains = "SELECT verified, fairness, FAIL_TO_PASS AS x, removed_tests FROM instances
        WHERE instance_id IN ('tidbits__1-8', 'tidbits__1-11') ORDER BY later_pr";
    let kept = "tests.test_durations::test_parse_one_unit";
    let removed = json!({"test_id": NARROW, "test_set": "FAIL_TO_PASS", "reason": "judged_unfair"});
    let chains = workspace.sql(chains);
    assert_eq!(
        chains[0],
        json!({"verified": true, "fairness": "clean", "x": [kept], "removed_tests": [removed]})
    );
    // The same remedy would leave this one no held-out test.
    assert_eq!(chains[1]["fairness"], "narrow_tests");
    assert_eq!(chains[1]["x"], json!([kept, NARROW]));
    workspace.ok(["selfcheck", "--only", "tidbits__1-8"]);
}

#[test]
#[ignore = "slow"]
fn chains_that_wait_for_a_model_do_not_hold_up_a_release_of_the_others() {
    let workspace = Workspace::with_demo();
    let one = r#"--set=params.judge_only=["tidbits__2-9"]"#;
    workspace.ok(["run", "--model=first", "--set=params.batch=batch", one]);
    assert_contains(
        &workspace.ok(["release", "v1"]).stderr,
        &["1 chain(s) still wait in `eligibility`"],
    );
    let released = workspace.ok(["sql", "--release=v1", "SELECT instance_id FROM test"]).stdout;
    assert!(released.contains("tidbits__1-8") && !released.contains("tidbits__2-9"));
}

#[test]
fn a_pipeline_that_shows_pr2_to_a_blind_stage_is_refused_with_the_path() {
    let workspace = Workspace::new();
    let refusal = |file: &str, from: &str, to: &str| {
        let path = format!("queries/stages/judges/{file}.sql");
        let query = std::fs::read_to_string(project_root().join(&path)).unwrap();
        assert!(query.contains(from));
        let edited = workspace.write(&path, query.replace(from, to));
        let error = workspace.fails(["run"]);
        std::fs::remove_file(edited).unwrap();
        error
    };
    assert_contains(
        &refusal("pr1_material", "pr1_diffs", "pr2_diffs"),
        &["stage `pr1_material` is blind", "chains.pr2_", "-> selected.pr2_", "-> pr2_diffs.patch"],
    );
    assert_contains(
        &refusal("pr1_text", "p.head_sha = c.pr1_head_sha", "p.head_sha = c.pr2_head_sha"),
        &[
            "`title` is held out",
            "chains.pr2_head_sha\n  -> changes.title, in rows looked up by it",
        ],
    );
    let talk = "SELECT instance_id, description, patch, test_patch, '' AS interface, pr_comments AS issue FROM pr1_material JOIN threads USING (instance_id)";
    assert_contains(
        &workspace.fails(["plan", "--set", &format!("pr1_draft.input={talk}")]),
        &["threads.pr_comments"],
    );
    assert_contains(
        &workspace.fails(["plan", "--set", "pr1_draft.carry=[]"]),
        &["`instance_id` is held out"],
    );
    assert_contains(
        &workspace.fails(["plan", "--set", "edges.held_out=['evidnce']"]),
        &["did you mean `evidence`"],
    );
}

#[test]
#[ignore = "slow"]
fn what_people_supply_overrides_the_judges_and_outlives_its_files() {
    let workspace = Workspace::with_demo();
    let own_text = "SELECT problem_statement || '|' || pr2_problem_statement FROM statement WHERE instance_id = 'tidbits__2-9'";
    let own_text = workspace.value(own_text).as_str().unwrap().to_owned();
    assert!(
        own_text.starts_with("Keep punctuation out of slugs\n\n`slugify(")
            && !own_text.contains('#'),
        "{own_text}"
    );
    assert_eq!(workspace.value("SELECT count(*) FROM labels WHERE verified"), 0);

    let corrections = workspace.write(
        "review.csv",
        "instance_id,verdict,value,reviewer\n\
         tidbits__1-8,eligibility,weak,a\ntidbits__1-11,eligibility,clean,a\ntidbits__3-14,eligibility,clean,a\n\
         tidbits__5-16,eligibility,revert,a\ntidbits__2-9,clarity_score,3,a\ntidbits__1-11,impact,broken,a\n\
         tidbits__1-11,failure_mode,silent,a\n",
    );
    let port = workspace.write(
        "ports/tidbits__28-29.patch",
        "--- a/tidbits/checks.py\n+++ b/tidbits/checks.py\n@@ -10,2 +10,2 @@\n def percent(text: str) -> float:\n\
         -    return float(text[:-1].replace(\",\", \".\"))\n+    return float(text.rstrip(\"%\").replace(\",\", \".\"))\n",
    );
    workspace.ok(["run", "--set", "params.corrections=review.csv", "--set", "params.ports=ports"]);
    std::fs::remove_file(corrections).unwrap();
    std::fs::remove_dir_all(port.parent().unwrap()).unwrap();
    workspace.ok(["run"]);

    assert_contains(
        &by_fix(&workspace, "judged", "concat(reason, '/', eligibility_judge)"),
        &["8:weak/reviewer:a"],
    );
    assert_contains(&by_fix(&workspace, "statement", "reason"), &["9:unclear"]);
    assert_contains(&by_fix(&workspace, "labels", "severity"), &["11:major"]);
    assert_contains(
        &by_fix(&workspace, "executable", "concat(attainability, '/', transplant_origin)"),
        &["29:proven/user"],
    );

    // They agree on 3 of 4, and by chance would on (2 * 3 + 1 * 1) / 16: (12 - 7) / (16 - 7).
    let query = project_root().join("queries/agreement.sql");
    let agreement = workspace.ok(["sql", "--format", "csv", "-f", query.to_str().unwrap()]).stdout;
    assert_eq!(
        agreement.lines().skip(1).collect::<Vec<_>>(),
        ["eligibility,reviewer:a,rules,4,0.75,0.556"]
    );
}
