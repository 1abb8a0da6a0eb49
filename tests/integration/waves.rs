//! A stage's rows go through in waves, and each wave ends in a snapshot.

use crate::support::{Workspace, assert_contains};

const PIPELINE: &str = r#"
key = "id"
funnel = ["even"]

[stage.turn]
sql = "SELECT concat('n', value) AS id, value AS n, value = 99 AS at_once FROM range(100)"
waves = true

[stage.even]
sql = "SELECT id, n % 2 = 0 AS kept, CASE WHEN n % 2 = 1 THEN 'odd' END AS reason FROM turn"
audit = "SELECT 'stopped' AS problem FROM even HAVING count(*) > {{ most }}"
most = 100
"#;

#[test]
#[ignore = "slow"]
fn a_stopped_run_keeps_its_waves_and_goes_on_to_the_tables_of_one_pass() {
    let workspace = Workspace::new();
    workspace.write("pipelines/default.toml", PIPELINE);
    let said = workspace.fails(["run", "--jobs=1", "--set=even.most=30"]);
    assert_contains(&said, &["Wave 1 is in snapshot 2: 9 of 100 done", "`even` keeps 4", "Wave 2"]);
    assert_eq!(workspace.value("SELECT count(*) FROM even"), 25);
    assert_eq!(workspace.value("SELECT count(*) FROM even WHERE id = 'n99'"), 1);

    assert_contains(
        &workspace.ok(["run", "--jobs=1", "--unset=even.most"]).stderr,
        &["8 of 75 done"],
    );
    let whole = workspace.ok(["run", "--store=whole", "--set=turn.waves=false"]);
    assert!(!whole.stderr.contains("Wave"));
    assert_eq!(
        workspace.sql("SELECT * FROM even"),
        workspace.sql("SELECT * FROM 'whole/tables/even.parquet'")
    );
}

#[test]
#[ignore = "slow"]
fn a_run_that_is_stopped_in_its_first_wave_has_kept_its_flags() {
    let workspace = Workspace::new();
    workspace.write("pipelines/default.toml", PIPELINE);
    workspace.fails(["run", "--set=even.most=3"]);
    assert_eq!(workspace.value("SELECT value FROM settings"), "3");
    workspace.ok(["run", "--until=turn", "--unset=even.most"]);
    assert_contains(&workspace.ok(["run", "--jobs=1"]).stderr, &["9 of 100 done"]);
}

#[test]
#[ignore = "slow"]
fn so_has_one_whose_new_rows_all_go_at_once() {
    let workspace = Workspace::new();
    workspace.write("pipelines/default.toml", PIPELINE);
    workspace.ok(["run"]);
    let more =
        "--set=turn.sql=SELECT 'm' || value AS id, value AS n, true AS at_once FROM range(20)";
    workspace.fails(["run", more, "--set=even.most=3"]);
    assert_eq!(workspace.value("SELECT value FROM settings WHERE name = 'even.most'"), "3");
}
