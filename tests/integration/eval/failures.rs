//! `show --run` and `shell`: why an attempt failed.

use std::process::Command;

use super::{GOLD, SLUGS};
use crate::support::{Workspace, assert_contains, project_root, succeed};

#[test]
fn a_past_run_s_failure_is_shown_and_can_be_repeated_in_its_sandbox() {
    let workspace = Workspace::with_demo();
    let agent = format!(
        "echo thinking about attempt $FORESIGHT_ATTEMPT; [ $FORESIGHT_ATTEMPT = 1 ] && exit
         sed -i \"s/words = .*/{GOLD}/\" tidbits/slugs.py; echo 'x = 1' > tests/test_mine.py"
    );
    workspace.ok(["eval", "--run=past", "--only", SLUGS, "--attempts=2", "--agent", &agent]);
    workspace.ok(["eval", "--run=later", "--only=tidbits__1-8", "--predictions=gold"]);
    workspace.ok(["store", "gc", "--keep=1"]);

    let shown = workspace.ok(["show", SLUGS, "--run=past"]).stdout;
    let (first, second) = shown.split_once("run past, attempt 2").unwrap();
    assert_contains(first, &["test_drops_punctuation  failed (FAIL_TO_PASS)", "about attempt 1"]);
    assert_contains(
        second,
        &[
            &format!("+    {GOLD}"),
            "test_keeps_digits  failed (ANTICIPATION_FAIL_TO_PASS)\n      AssertionError",
            "Output of PR2's tests",
            "line 13, in test_keeps_digits",
            "thinking about attempt 2",
        ],
    );
    assert!(!second.contains("Output of PR1's tests") && !second.contains("/pluggy/"));
    for (flags, said) in [
        (&["--run=pats"][..], "did you mean `past`"),
        (&["--run=later"], "has no result for tidbits__2-9"),
        (&["--run=past", "--attempt=3"], "made 2 attempt(s)"),
    ] {
        assert_contains(&workspace.fails(["show", SLUGS].iter().chain(flags)), &[said]);
    }

    let shell = |more: &[&str]| {
        workspace.run(["shell", SLUGS, "--run=past", "--attempt=2"].iter().chain(more))
    };
    let patched = shell(&["--", "git", "status", "--short"]);
    assert_eq!(
        patched.stdout, " M tidbits/slugs.py\n?? tests/test_mine.py\n",
        "{}",
        patched.stderr
    );
    let tested = shell(&["--tests=held-out", "--", "sh", "-c", "eval $FORESIGHT_TEST_CMD"]);
    assert_eq!(tested.code, Some(1), "{}", tested.stderr);
    assert_contains(&tested.stdout, &["FAILED tests/test_slugs.py::test_keeps_digits", "1 failed"]);
}

#[test]
fn a_shell_starts_at_the_base_with_no_network_and_has_job_control() {
    let workspace = Workspace::with_demo();
    let script = "import socket; from tidbits.slugs import slugify
print(slugify('A, b'), [name for _, name in socket.if_nameindex() if name.startswith(('lo', 'e'))])";
    let printed = workspace.ok(["shell", SLUGS, "--", "python", "-c", script]).stdout;
    assert_eq!(printed, "a,-b ['lo']\n");

    assert_has_job_control(workspace.command().args(["shell", SLUGS]));
}

/// Starts `shell` on a terminal, and types in it.
pub fn assert_has_job_control(shell: &Command) {
    let mut typist = Command::new("python3");
    typist.arg(project_root().join("tests/clients/type_in_shell.py"));
    typist.arg(shell.get_program()).args(shell.get_args());
    typist.current_dir(shell.get_current_dir().unwrap());
    for (name, value) in shell.get_envs() {
        match value {
            Some(value) => typist.env(name, value),
            None => typist.env_remove(name),
        };
    }
    let shown = succeed(&mut typist).stdout;
    assert_contains(&shown, &["sandbox:/testbed$", "interrupted=130", "status=7 echoes=True"]);
}
