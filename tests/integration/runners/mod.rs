//! The runners other than pytest: each takes a chain through its real tool, and meets tests that
//! hang, exit and do not load.

mod cargo;
mod django;
mod go;
mod java;
mod node_installs;
mod node_runners;
mod recipe;
mod scripts;

use serde_json::{Value, json};

use crate::support::bed::{Bed, outcomes};
use crate::support::{Workspace, assert_contains, output};

type Files<'a> = &'a [(&'a str, &'a str)];

fn bed(runner: &'static str) -> Bed {
    Bed { runner, ..Bed::new() }
}

/// Commits a start, PR1 and PR2, validates the chain, checks the one test in each reward set, and
/// has every grader grade it.
#[track_caller]
fn assert_chain(bed: &Bed, commits: [Files; 3], [kept, fixed, held_out]: [&str; 3]) {
    let subjects = ["Start", "Fix negative numbers (#1)", "Fix zero, broken by #1 (#2)"];
    for (subject, files) in subjects.into_iter().zip(commits) {
        bed.repo.commit(subject, files);
    }
    let repo = bed.repo.named(&format!("synthetic/{}", bed.runner));
    let only = format!("{}__1-2", bed.runner);
    let args = ["run", "--repo", &repo, "--only", &only, "--set", "params.fair=false"];
    bed.workspace.ok(args.into_iter().chain(["--set", "params.repeats=0"]));
    let rows = bed.workspace.sql(
        "SELECT runner, kept, PASS_TO_PASS, FAIL_TO_PASS, ANTICIPATION_FAIL_TO_PASS FROM executable",
    );
    let expected = json!({
        "runner": bed.runner,
        "kept": true,
        "PASS_TO_PASS": [kept],
        "FAIL_TO_PASS": [fixed],
        "ANTICIPATION_FAIL_TO_PASS": [held_out],
    });
    assert!(
        rows == [expected],
        "{rows:#?}\n{:#?}\n{:#?}",
        bed.workspace.sql("SELECT reason, tried FROM pr1_environments"),
        bed.workspace.sql("SELECT * FROM state_runs"),
    );
    bed.workspace.assert_graders_agree(&only);
    assert_selects(bed, [kept, held_out]);
}

/// Runs PR2's head with a list of tests, and as a survey that has time for none but a touched one.
#[track_caller]
fn assert_selects(bed: &Bed, [kept, wanted]: [&str; 2]) {
    let pipeline = format!(
        r#"
        [stage.selections]
        op = "run_tests"
        carry = ["n"]
        input = '''
          SELECT n, clone_path, synthetic, runner, pr2_environment AS environment, pr2_head_sha AS source_sha,
            array_union(pr1_test_files, anticipation_test_files) AS test_files,
            CASE WHEN n = 1 THEN ['{wanted}'] END AS only_tests,
            CASE WHEN n = 2 THEN named_struct('touched', ['{wanted}'], 'seconds', 1e-12) END AS survey
          FROM instances CROSS JOIN (VALUES (1), (2)) AS kinds (n)'''
        "#
    );
    bed.workspace.write("selections.toml", pipeline);
    bed.workspace.ok(["run", "selections.toml"]);
    let runs = bed.workspace.sql("SELECT * FROM selections ORDER BY n");
    assert_eq!(Vec::from_iter(outcomes(&runs[0])), [(wanted, "passed")], "{}", bed.log(&runs[0]));
    let surveyed = outcomes(&runs[1]);
    let is_left_out = |(id, outcome): (&&str, &&str)| kept.starts_with(id) && *outcome == "not_run";
    // A subtest runs only with its test, which is left out under its own id.
    assert!(surveyed.iter().any(is_left_out), "{surveyed:?}\n{}", bed.log(&runs[1]));
    assert!(surveyed.get(wanted).is_none_or(|outcome| *outcome == "passed"), "{surveyed:?}");
}

/// Runs the `test_cmd` of `run` at the repository's root, and gives what it printed.
#[track_caller]
fn run_test_cmd(bed: &Bed, run: &Value) -> String {
    let mut shell = std::process::Command::new("sh");
    shell.current_dir(bed.repo.path());
    shell.env("CARGO_TARGET_DIR", bed.workspace.path("target"));
    crate::support::succeed(shell.args(["-c", run["test_cmd"].as_str().unwrap()])).stdout
}

/// Checks every outcome of a state, by the part of the id after `::`, and its uncollected files.
#[track_caller]
fn assert_outcomes(bed: &Bed, run: &Value, expected: &[(&str, &str)], uncollected: &[&str]) {
    let name = |id| str::split_once(id, "::").unwrap().1;
    let mut found: Vec<_> = outcomes(run).into_iter().map(|(id, o)| (name(id), o)).collect();
    found.sort();
    let errors = run["collection_errors"].as_array().unwrap().iter();
    let files: Vec<&str> = errors.map(|error| error["file"].as_str().unwrap()).collect();
    let state = (run["state_status"].as_str().unwrap(), &*found, &*files);
    assert_eq!(state, ("ran", expected, uncollected), "{}", bed.log(run));
}

#[test]
fn doctor_says_what_is_there_and_how_to_get_the_rest() {
    let workspace = Workspace::new();
    let report = workspace.ok(["doctor"]).stdout;
    assert_contains(&report, &["ok       git ", "ok       sandbox "]);
    assert_contains(&report, &["ok       rustc       rustc 1."]);
    let bare = output(workspace.command().arg("doctor").env("PATH", workspace.path("none")));
    assert_contains(&bare.stdout, &["missing  git ", "apt install git", "apt install bubblewrap"]);
    assert_contains(&bare.stdout, &["missing  podman ", "missing  docker ", "missing  apptainer "]);
    assert!(!workspace.path("data").exists());
}

#[test]
#[ignore = "needs Podman, Apptainer or a registry"]
fn doctor_finds_the_engines_and_node() {
    let report = Workspace::new().ok(["doctor"]).stdout;
    assert_contains(&report, &["ok       podman ", "ok       apptainer ", "ok       node "]);
}
