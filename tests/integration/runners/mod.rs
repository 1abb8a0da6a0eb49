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
    assert_contains(&report, &["ok       git ", "ok       sandbox ", "ok       node "]);
    assert_contains(&report, &["ok       rustc       rustc 1."]);
    let bare = output(workspace.command().arg("doctor").env("PATH", workspace.path("none")));
    assert_contains(&bare.stdout, &["missing  git ", "apt install git", "apt install bubblewrap"]);
    assert_contains(&report, &["ok       podman ", "ok       apptainer "]);
    assert_contains(&bare.stdout, &["missing  podman ", "missing  docker ", "missing  apptainer "]);
    assert!(!workspace.path("data").exists());
}
