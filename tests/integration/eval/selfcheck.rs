use super::{SLUGS, computed};
use crate::support::{Workspace, assert_contains};

#[test]
fn a_second_self_check_runs_every_test_again() {
    let workspace = Workspace::with_demo();
    for _ in 0..2 {
        workspace.ok(["selfcheck", "--only", SLUGS]);
        assert_eq!(computed(&workspace, "eval_states"), 7);
    }
    let agreeing = "SELECT check_name FROM selfchecks WHERE passed GROUP BY check_name, outcomes \
        HAVING count(DISTINCT round) = 2 ORDER BY 1";
    assert_eq!(workspace.column(agreeing), ["direct", "empty", "gold", "reworded", "transplant"]);
}

#[test]
#[ignore = "slow"]
fn a_failure_is_listed_and_can_be_excluded() {
    let workspace = Workspace::with_demo();
    // A rule that wrongly holds out a test which PR1 passes.
    workspace.ok(["init"]);
    let path = "queries/stages/mined_instances.sql";
    let wrong = "SELECT * REPLACE (FAIL_TO_PASS AS ANTICIPATION_FAIL_TO_PASS) FROM";
    workspace.write(path, format!("{wrong} ({}\n)", workspace.read(path)));
    workspace.ok(["run", "--until", "instances"]);

    let output = workspace.run(["selfcheck", "--only", SLUGS]);
    assert_eq!(output.code, Some(1));
    assert_contains(&output.stdout, &[SLUGS, "selfcheck_gold", "y = 100"]);
    let standing = format!(
        "SELECT concat_ws(' ', in_sample, excluded, exclusion_reason) FROM instances WHERE instance_id = '{SLUGS}'"
    );
    assert_eq!(workspace.value(&standing), "true false");

    workspace.ok(["selfcheck", "--only", SLUGS, "--exclude"]);
    workspace.ok(["run", "--until", "instances"]);
    assert_eq!(workspace.value(&standing), "false true selfcheck_gold");
    workspace.fails(["eval", "--run", "r", "--predictions", "gold", "--only", SLUGS]);

    workspace.fails(["selfcheck", "--only", SLUGS, "--readmit"]);
    assert_eq!(workspace.value(&standing), "true false");
}
