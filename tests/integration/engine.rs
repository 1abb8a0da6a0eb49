//! Pipelines as users write them, without the benchmark's own stages.

use serde_json::json;

use crate::support::{Workspace, assert_contains};

pub const NUMBERS: &str = r#"funnel = ["large"]
key = "instance_id"

[stage.large]
sql = "queries/large.sql"
least = 2

[stage.numbers]
sql = "SELECT concat('n', value) AS instance_id, value AS n FROM generate_series(1, 3)"
"#;

const LARGE: &str = "SELECT instance_id, n,\n    n >= {{ least }} AS kept,\n    \
    CASE WHEN n < {{ least }} THEN 'small' END AS reason\nFROM numbers\n";

pub fn numbers() -> Workspace {
    let workspace = Workspace::new();
    workspace.write("pipelines/default.toml", NUMBERS);
    workspace.write("queries/large.sql", LARGE);
    workspace
}

fn refusal(pipeline: &str, query: &str) -> String {
    let workspace = numbers();
    workspace.write("pipelines/default.toml", pipeline);
    workspace.write("queries/large.sql", query);
    let error = workspace.fails(["run"]);
    assert!(!workspace.path("data/store/snapshots").exists(), "a refused run left a snapshot");
    error
}

#[test]
fn stages_run_in_the_order_of_their_reads_and_only_when_needed() {
    let workspace = numbers();
    assert_contains(&workspace.ok(["run"]).stdout, &["large", "small 1"]);
    workspace.ok(["run"]);
    workspace.ok(["run", "--set", "large.least=3"]);
    assert_eq!(workspace.column("SELECT n FROM large WHERE kept"), [3]);
    let runs =
        "SELECT concat_ws(' ', run_id, stage, rows_computed, rows_reused, cause) FROM stage_runs";
    let expected = [
        "1 numbers 3 0 it has not run yet",
        "1 large 3 0 it has not run yet",
        "2 numbers 0 3",
        "2 large 0 3",
        "3 numbers 0 3",
        "3 large 0 3 its SQL or settings changed",
    ];
    assert_eq!(workspace.column(runs), expected);
}

#[test]
fn mistakes_in_the_pipeline_name_their_place_and_fix() {
    let cases = [
        ("least = 2", "leest = 2", "default.toml:6: unknown key `leest`", "`least`"),
        ("sql = \"queries", "sqll = \"queries", "default.toml:5: unknown key `sqll`", "`sql`"),
        ("funnel =", "funel =", "default.toml:1: unknown key `funel`", "`funnel`"),
        ("least = 2", "least = ", "default.toml:6:", "TOML"),
        ("large.sql", "larger.sql", "default.toml:5: queries/larger.sql: no such file", "hint"),
        ("generate_series(1, 3)", "large", "cycle: large -> numbers -> large", "earlier table"),
        (
            "sql = \"queries",
            "op = \"splitdiff\"\ninput = \"queries",
            "unknown op `splitdiff`",
            "`split_diff`",
        ),
        ("[\"large\"]", "[\"larg\"]", "default.toml:1: `funnel` names `larg`", "`large`"),
    ];
    for (from, to, message, hint) in cases {
        assert_contains(&refusal(&NUMBERS.replace(from, to), LARGE), &[message, hint]);
    }
}

#[test]
fn mistakes_in_sql_name_their_place_and_fix() {
    let cases = [
        ("n >=", "nn >=", "large.sql:2:5: unknown column `nn`", "`n`"),
        ("FROM numbers", "FROM numbrs", "large.sql:4:6: unknown table `numbrs`", "`numbers`"),
        ("FROM", "FORM", "large.sql:4:1: bad SQL", "dialect"),
        ("AS kept", "AS keep", "needs a column `kept`", "`keep`"),
        ("{{ least }} AS", "{{ least } AS", "large.sql:2: syntax error", "template"),
        ("n,\n", "n, random() AS r,\n", "`random` gives another value on every run", "stable_hash"),
    ];
    for (from, to, message, hint) in cases {
        assert_contains(&refusal(NUMBERS, &LARGE.replace(from, to)), &[message, hint]);
    }
}

#[test]
fn mistakes_on_the_command_line_exit_with_2() {
    let workspace = numbers();
    for args in [
        ["--until", "larg"],
        ["--set", "large.least=many"],
        ["--set", "lrge.least=1"],
        ["--limit", "0"],
    ] {
        assert_eq!(workspace.run(["run"].into_iter().chain(args)).code, Some(2), "{args:?}");
    }
}

#[test]
fn files_saved_on_windows_give_the_same_tables() {
    let workspace = numbers();
    workspace.ok(["run"]);
    let utf16 = format!("\u{feff}{}", LARGE.replace('\n', "\r\n"));
    workspace.write(
        "queries/large.sql",
        utf16.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    );
    workspace.write("pipelines/default.toml", format!("\u{feff}{}", NUMBERS.replace('\n', "\r\n")));
    workspace.ok(["run"]);
    assert_eq!(workspace.value("SELECT count(cause) FROM stage_runs WHERE run_id = 2"), 0);
}

#[test]
fn a_failed_audit_leaves_the_last_snapshot_as_it_was() {
    let workspace = numbers();
    let audit =
        "least = 2\naudit = \"SELECT 'none kept' AS problem FROM large HAVING NOT bool_or(kept)\"";
    workspace.write("pipelines/default.toml", NUMBERS.replace("least = 2", audit));
    workspace.ok(["run"]);
    assert_contains(
        &workspace.fails(["run", "--set", "large.least=9"]),
        &["stage `large`: none kept"],
    );
    assert_eq!(workspace.column("SELECT n FROM large WHERE kept"), [2, 3]);
}

#[test]
fn plan_gives_the_cause_and_writes_nothing() {
    let workspace = numbers();
    assert_contains(&workspace.ok(["plan"]).stdout, &["it has not run yet"]);
    assert!(!workspace.path("data").exists());
    workspace.ok(["run"]);
    assert_contains(&workspace.ok(["plan"]).stdout, &["up to date"]);
    assert_contains(
        &workspace.ok(["plan", "--set", "large.least=3"]).stdout,
        &["settings changed"],
    );
    assert_eq!(workspace.value("SELECT max(run_id) FROM stage_runs"), 1);
}

#[test]
fn until_leaves_later_tables_marked_stale_and_a_removed_stage_goes_when_asked() {
    let workspace = numbers();
    workspace.ok(["run"]);
    workspace.write("pipelines/default.toml", NUMBERS.replace("(1, 3)", "(1, 4)"));
    workspace.ok(["run", "--until", "numbers"]);
    assert_contains(
        &workspace.ok(["sql", "SELECT * FROM large"]).stderr,
        &["`large` is older than `numbers`"],
    );
    assert_contains(&workspace.ok(["store", "status"]).stdout, &["stale: older than `numbers`"]);
    workspace.write("pipelines/default.toml", "[stage.other]\nsql = 'SELECT 1 AS n'");
    assert_contains(&workspace.ok(["run"]).stderr, &["they stay until --prune", "large"]);
    assert_eq!(workspace.value("SELECT count(*) FROM large"), 3);
    workspace.ok(["run", "--prune"]);
    assert_eq!(
        workspace.column("SHOW ALL TABLES").iter().filter(|name| *name == "large").count(),
        0
    );
    assert_eq!(workspace.sql("SELECT * FROM 'data/store/tables/other.parquet'"), [json!({"n": 1})]);
}

#[test]
fn init_keeps_edited_files() {
    let workspace = Workspace::new();
    workspace.write("mine/queries/stages/sample.sql", "-- edited");
    workspace.ok(["init", "mine"]);
    assert_eq!(workspace.read("mine/queries/stages/sample.sql"), "-- edited");
    assert_contains(&workspace.read("mine/pipelines/default.toml"), &["[params]"]);
}

#[test]
fn a_copied_project_runs_its_own_copy_of_the_stores_pipeline() {
    let (project, copy) = (numbers(), numbers());
    for (workspace, least) in [(&project, 1), (&copy, 3)] {
        let mine = format!("include = ['pipelines/default.toml']\n[stage.large]\nleast = {least}");
        workspace.write("pipelines/mine.toml", mine);
    }
    project.ok(["run", "pipelines/mine.toml"]);
    std::fs::rename(project.path("data"), copy.path("data")).unwrap();
    copy.ok(["run"]);
    assert_eq!(copy.column("SELECT n FROM large WHERE kept"), [3]);
}

#[test]
fn a_stage_reads_the_projects_files_and_runs_again_when_one_changes() {
    let workspace = numbers();
    let stage = "[stage.weighed]\nsql = \"SELECT sum(n * weight * factor * one) AS total FROM large \
        JOIN 'seeds/weights.csv' USING (instance_id), 'seeds/factor.jsonl', 'seeds/one.parquet'\"";
    workspace.write("pipelines/default.toml", format!("{NUMBERS}{stage}"));
    assert_contains(&workspace.fails(["run"]), &["default.toml:", "seeds/factor.jsonl"]);
    workspace.write("seeds/factor.jsonl", "{\"factor\": 10}\n");
    let file = std::fs::File::create(workspace.path("seeds/one.parquet")).unwrap();
    let one = ["sql", "SELECT 1 AS one", "--format=parquet"];
    crate::support::succeed(workspace.command().args(one).stdout(file));
    for (weights, total) in [("n2;1\r\nn3;2\r\n", 80), ("n2;2\r\n", 40)] {
        workspace.write("seeds/weights.csv", format!("\u{feff}instance_id;weight\r\n{weights}"));
        workspace.ok(["run"]);
        assert_eq!(workspace.value("SELECT total FROM weighed"), total);
    }
}

#[test]
fn the_store_keeps_its_settings_and_its_edited_pipeline_wherever_it_is_run_from() {
    let (project, elsewhere) = (numbers(), Workspace::new());
    let said = project.ok(["run", "--set=large.least=3"]).stderr;
    assert_contains(&said, &["large.least is now 3"]);
    let store = format!("--store={}", project.path("data/store").display());
    let kept = || project.column("SELECT n FROM large WHERE kept");
    project.write("pipelines/default.toml", NUMBERS.replace("(1, 3)", "(1, 4)"));
    assert_contains(&elsewhere.ok(["run", &store]).stderr, &["pipelines/default.toml"]);
    assert_eq!(kept(), [3, 4]);

    for folder in ["pipelines", "queries"] {
        std::fs::remove_dir_all(project.path(folder)).unwrap();
    }
    let said = elsewhere.ok(["run", &store, "--set=large.least=4"]).stderr;
    assert_contains(
        &said,
        &["large.least was 3, and is now 4", "the store's copy of the pipeline"],
    );
    assert_eq!(kept(), [4]);
    assert_contains(&project.ok(["store", "settings"]).stdout, &["queries/large.sql", " 4 "]);
    assert_contains(&project.ok(["store", "settings", "1"]).stdout, &["large.least", " 3 "]);
}
