//! What has been published stays as it is, and what changes is listed.

mod upgrade;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::eval::{SLUGS, scored};
use crate::judges::funnel::judge;
use crate::judges::server::{Scripted, answer};
use crate::publish::files;
use crate::support::{Repo, Workspace, assert_contains, project_root};

fn export(workspace: &Workspace, flags: &[&str]) -> BTreeMap<String, Vec<u8>> {
    workspace.ok(["export", "out"].iter().chain(flags));
    files(&workspace.path("out"))
}

fn exported_ids(workspace: &Workspace) -> Vec<Value> {
    export(workspace, &[]);
    workspace
        .column("SELECT instance_id FROM 'out/data/test-00000-of-00001.parquet' WHERE gradeable")
}

fn edit(workspace: &Workspace, query: &str, from: &str, to: &str) {
    let text = std::fs::read_to_string(project_root().join(query)).unwrap();
    assert!(text.contains(from), "{query} has no {from}");
    workspace.write(query, text.replace(from, to));
}

fn reword_the_slugs(workspace: &Workspace) {
    let reworded = format!(
        "CASE WHEN e.instance_id = '{SLUGS}' THEN 'Slugs lose punctuation.' ELSE s.problem_statement END AS problem_statement,"
    );
    edit(workspace, "queries/stages/mined_instances.sql", "s.problem_statement,", &reworded);
}

fn reject_the_slugs(workspace: &Workspace) {
    workspace.write("review.csv", format!("instance_id,verdict,value\n{SLUGS},eligibility,weak\n"));
    workspace.ok(["run", "--set=params.corrections=review.csv"]);
}

fn excluded_in_export(workspace: &Workspace) -> Vec<Value> {
    export(workspace, &[]);
    workspace.column(
        "SELECT instance_id || ' ' || exclusion_reason FROM 'out/data/test-00000-of-00001.parquet' WHERE excluded",
    )
}

/// The `--repo` flag of a new repository with the one chain `NAME__1-2`.
pub fn repository(workspace: &Workspace, name: &str) -> String {
    let repo = Repo::init(workspace.path(name));
    let mut tests = "import lib\n".to_owned();
    for (subject, code, test) in [
        ("Start", "", "old(): assert lib"),
        (
            "Add mean, the average of a list of numbers (#1)",
            "def mean(n):\n    return sum(n) / len(n)\n",
            "mean(): assert lib.mean([2, 4]) == 3",
        ),
        (
            "Fix a crash of mean (#2)",
            "def mean(n):\n    return sum(n) / max(len(n), 1)\n",
            "empty(): assert lib.mean([]) == 0",
        ),
    ] {
        tests += &format!("\ndef test_{test}\n");
        repo.commit(
            subject,
            &[("lib.py", &format!("NAME = '{name}'\n{code}")), ("test_lib.py", &tests)],
        );
    }
    format!("--repo={}", repo.named(&format!("acme/{name}")))
}

#[test]
#[ignore = "slow"]
fn a_plain_run_keeps_the_models_and_so_the_verified_split() {
    let (workspace, server) =
        (Workspace::with_demo(), Scripted::start(|call| answer(&judge(call))));
    workspace.ok(["run", "--model", "first", "--model", "second", "--set", &server.setting()]);
    let first = export(&workspace, &[]);
    let verified = "verified/verified-00000-of-00001.parquet";
    assert!(first.contains_key(verified));
    server.take_calls();
    assert_contains(&workspace.ok(["run"]).stderr, &[r#"params.models=["first","second"]"#]);
    assert!(export(&workspace, &[]) == first && server.take_calls().is_empty());

    // Even without them, a judged row is not replaced by one that only the rules have read.
    workspace.ok(["run", "--unset", "params.models"]);
    assert_eq!(workspace.value("SELECT count(*) FROM verified"), 0);
    assert_contains(&workspace.ok(["export", "out"]).stderr, &["stay as a model judged them"]);
    assert!(files(&workspace.path("out"))[verified] == first[verified]);
    reject_the_slugs(&workspace);
    assert_eq!(excluded_in_export(&workspace), [json!(format!("{SLUGS} weak"))]);
    assert_contains(&workspace.fails(["run", "--unset", "params.model"]), &["no such setting"]);
}

#[test]
#[ignore = "slow"]
fn published_rows_stay_until_their_removal_is_asked_for() {
    let workspace = Workspace::new();
    workspace.ok(["run", &repository(&workspace, "one"), "--set=params.repeats=0"]);
    assert_eq!(exported_ids(&workspace), ["one__1-2"]);
    workspace.ok(["run", &repository(&workspace, "two")]);
    assert_eq!(exported_ids(&workspace), ["one__1-2", "two__1-2"]);
    let both = export(&workspace, &[]);
    workspace.ok(["run", "--set=sample.size=1"]);
    assert_eq!(workspace.value("SELECT count(*) FROM test"), 1);
    assert!(export(&workspace, &[]) == both);

    std::fs::rename(workspace.path("two"), workspace.path("away")).unwrap();
    assert_contains(
        &workspace.fails(["run"]),
        &["acme/two has validated chains", "--repo acme/two="],
    );
    workspace.ok(["run", "--set=repositories.forget=acme/two"]);
    assert!(export(&workspace, &[]) == both);

    workspace.ok(["release", "v1", "--fresh"]);
    assert_eq!(exported_ids(&workspace), ["one__1-2"]);
    assert_contains(
        &workspace.read("out/README.md"),
        &["version `v1`", "| v1 | went | 1 |  | no_longer_sampled | two__1-2 |"],
    );
    workspace.ok(["run", "--unset=sample.size", "--repo=acme/two=away"]);
    workspace.ok(["release", "v2", "--drop=one__1-2"]);
    assert_eq!(exported_ids(&workspace), ["two__1-2"]);
    let changes = workspace.ok(["diff", "v1", "v2", "--format=csv"]).stdout;
    assert_contains(&changes, &["one__1-2,went,,,,dropped_on_request\ntwo__1-2,came,,,,sampled\n"]);
    assert_contains(&workspace.fails(["release", "v2"]), &["never changes"]);
    assert_contains(&workspace.fails(["export", "out", "--release=v3"]), &["no release `v3`"]);
}

#[test]
#[ignore = "slow"]
fn a_reviewer_rejects_an_imported_copy_too() {
    let workspace = Workspace::with_demo();
    export(&workspace, &[]);
    workspace.ok(["import", "out"]);
    reject_the_slugs(&workspace);
    assert_eq!(workspace.column("SELECT instance_id FROM test WHERE NOT in_sample"), [SLUGS]);
    assert_eq!(excluded_in_export(&workspace), [json!(format!("{SLUGS} weak"))]);
}

#[test]
#[ignore = "slow"]
fn a_release_can_pass_over_a_trial_export_and_change_only_some_rows() {
    let workspace = Workspace::with_demo();
    workspace.ok(["release", "v1"]);
    workspace.ok(["run", "--set=params.fair=false"]);
    export(&workspace, &[]);
    assert_contains(&workspace.read("out/README.md"), &["the setting `params.fair` changed"]);
    workspace.ok(["run", "--unset=params.fair"]);
    workspace.ok(["release", "v2", "--after=v1"]);
    export(&workspace, &["--release=v2"]);
    assert!(!workspace.read("out/README.md").contains("export-1"));

    reject_the_slugs(&workspace);
    workspace.ok(["release", "v3", "--where=instance_id = 'tidbits__1-8'"]);
    workspace.ok(["release", "v4"]);
    workspace.ok(["store", "tag", "v3"]);
    let diff = |old, new| workspace.ok(["diff", old, new, "--format=csv"]).stdout;
    let header = "instance_id,change,column,old,new,why\n";
    assert_eq!(diff("v1", "v3"), header);
    assert_eq!(diff("v3", "v4"), format!("{header}{SLUGS},excluded,,,,weak\n"));
    assert_contains(&workspace.fails(["diff", "v1", "v9"]), &["no release or tag `v9`"]);
}

#[test]
fn a_release_is_scored_by_its_own_queries() {
    let workspace = Workspace::with_demo();
    workspace.ok(["release", "v1"]);
    edit(&workspace, "queries/eval/results.sql", "100.0", "50.0");
    workspace.ok(["eval", "--run=frozen", "--predictions=gold", "--release=v1", "--only", SLUGS]);
    assert_eq!(scored(&workspace, "frozen"), ["graded 100 0"]);
}

#[test]
#[ignore = "slow"]
fn an_edited_row_is_a_new_release_and_is_not_paired_with_its_old_self() {
    let workspace = Workspace::with_demo();
    workspace.ok(["release", "v1"]);
    workspace.ok(["eval", "--run=before", "--predictions=gold"]);
    reword_the_slugs(&workspace);
    workspace.ok(["run"]);
    let changed = format!("{SLUGS},changed,problem_statement,");
    assert_contains(
        &workspace.ok(["diff", "v1", "--format=csv"]).stdout,
        &[&changed, "Slugs lose punctuation."],
    );
    export(&workspace, &[]);
    let listed = format!(
        "| export-1 | changed | 1 | problem_statement | the SQL or settings of `mined_instances` changed | {SLUGS} |"
    );
    assert_contains(&workspace.read("out/README.md"), &["version `export-1`", &listed]);

    workspace.ok(["eval", "--run=after", "--predictions=gold"]);
    workspace.ok(["eval", "--run=frozen", "--predictions=gold", "--release=v1"]);
    let sampled = workspace.value("SELECT count(*) FROM test").as_u64().unwrap();
    for (run, unpaired) in [("after", 1), ("frozen", 0)] {
        let rows: Value =
            serde_json::from_str(&workspace.ok(["compare", "before", run, "--format=json"]).stdout)
                .unwrap();
        assert_eq!(
            (&rows[0]["instances"], &rows[0]["unpaired"]),
            (&json!(sampled - unpaired), &json!(unpaired))
        );
    }
    let board: Vec<Value> =
        serde_json::from_str(&workspace.ok(["sql", "--named=leaderboard", "--format=json"]).stdout)
            .unwrap();
    let benchmark = |run: &str| &board.iter().find(|row| row["run"] == run).unwrap()["benchmark"];
    assert!(
        benchmark("before") == benchmark("frozen") && benchmark("before") != benchmark("after")
    );
    let matched =
        "SELECT run, count(*) FROM results JOIN instances USING (instance_hash) GROUP BY run";
    assert_eq!(
        workspace.ok(["sql", "--release=v1", "--format=csv", matched]).stdout,
        format!("run,count(*)\nfrozen,{sampled}\n")
    );
    assert_eq!(
        workspace
            .value(&format!("SELECT problem_statement FROM test WHERE instance_id = '{SLUGS}'")),
        "Slugs lose punctuation."
    );
}

#[test]
#[ignore = "slow"]
fn a_narrower_run_leaves_the_instances_and_their_scores() {
    let workspace = Workspace::with_demo();
    let seen = || {
        let gap = workspace.ok(["sql", "--named=gap", "--param=by=repo", "--format=csv"]).stdout;
        (workspace.sql("SELECT * FROM instances"), gap)
    };
    let before = seen();
    for flags in [&["--only", SLUGS][..], &["--limit=1"], &[]] {
        workspace.ok(["run"].iter().chain(flags));
        assert_eq!(seen(), before, "{flags:?}");
    }
}

#[test]
fn an_import_is_a_release_that_is_graded_as_it_was_imported() {
    let (demo, workspace) = (Workspace::with_demo(), Workspace::new());
    export(&demo, &[]);
    let source = demo.path("out").display().to_string();
    for _ in 0..2 {
        assert_contains(&workspace.ok(["import", &source]).stderr, &["as the release out."]);
    }
    let other =
        json!({"instance_id": "other__1-2", "repo": "acme/other", "base_commit": "0".repeat(40)});
    workspace.write("other.jsonl", other.to_string());
    workspace.ok(["import", "other.jsonl", "--replace"]);
    workspace.ok(["eval", "--run=gold", "--predictions=gold", "--release=out", "--only", SLUGS]);
    assert_eq!(scored(&workspace, "gold"), ["graded 100 0"]);
    let hash = |table| format!("SELECT instance_hash FROM {table} WHERE instance_id = '{SLUGS}'");
    assert_eq!(workspace.value(&hash("results")), demo.value(&hash("instances")));
    assert_eq!(workspace.column("SELECT instance_id FROM instances"), ["other__1-2"]);
}

#[test]
#[ignore = "slow"]
fn a_release_gives_the_same_bytes_whatever_is_run_later() {
    let workspace = Workspace::with_demo();
    workspace.ok(["release", "v1"]);
    let read = || {
        let page = workspace.ok(["report", "-o", "-", "--release=v1"]).stdout;
        let rows = workspace.ok([
            "sql",
            "--release=v1",
            "--format=csv",
            "SELECT * FROM test, (SELECT count(*) FROM sample)",
        ]);
        (export(&workspace, &["--release=v1"]), page, rows.stdout)
    };
    let (first, added) = (read(), repository(&workspace, "one"));
    let mut random = fastrand::Rng::with_seed(17);
    let mut steps: Vec<usize> = (0..9).collect();
    random.shuffle(&mut steps);
    for step in steps {
        let seed = format!("--set=sample.seed={}", random.u8(..));
        match step {
            0 => reword_the_slugs(&workspace),
            1 => edit(
                &workspace,
                "queries/stages/judged.sql",
                "WHEN forced",
                "WHEN instance_id LIKE '%1-8' THEN 'mine' WHEN forced",
            ),
            2 => edit(&workspace, "queries/reports/overview.sql", "\"chains\"", "\"rows\""),
            3 => drop(workspace.ok(["run", "--set=sample.size=2", &seed])),
            4 => drop(workspace.ok(["run", &added, "--limit=1"])),
            5 => {
                drop(workspace.ok(["run", "--set=repositories.forget=acme/one", "--until=judged"]))
            }
            // These are refused while the funnel is unfinished.
            6 => drop(workspace.run(["release", "v2", "--fresh"])),
            7 => drop(workspace.run(["eval", "--run=empty", "--predictions=empty"])),
            _ => drop(workspace.ok(["run", "--set=params.fair=false"])),
        }
        workspace.ok(["store", "gc", "--keep=1"]);
        assert!(read() == first, "after step {step}");
    }
    workspace.ok(["store", "verify"]);
}
