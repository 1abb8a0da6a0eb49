//! A store of format 1, as the program of that format wrote it. tests/fixtures/README.md has how.

use std::process::Command;

use serde_json::Value;

use super::export;
use crate::judges::funnel::judge;
use crate::judges::server::{Scripted, answer};
use crate::support::{Workspace, assert_contains, project_root, succeed};

fn old_workspace() -> Workspace {
    let workspace = Workspace::new();
    let archive = project_root().join("tests/fixtures/format-1.tar.gz");
    succeed(Command::new("tar").arg("-xzf").arg(archive).current_dir(workspace.path("")));
    workspace
}

#[test]
#[ignore = "needs a particular version of Python"]
fn it_opens_whole_and_its_exported_rows_become_a_release() {
    let workspace = old_workspace();
    assert_contains(&workspace.ok(["release"]).stdout, &["imported", "exported"]);
    workspace.ok(["store", "gc", "--keep=1"]);
    workspace.ok(["store", "verify"]);
    let expected: Value = serde_json::from_str(&workspace.read("expected.json")).unwrap();
    for (query, rows) in expected.as_object().unwrap() {
        assert_eq!(Value::from(workspace.sql(query)), *rows, "{query}");
    }
    for query in ["leaderboard", "gap", "overview", "labels"] {
        workspace.ok(["sql", "--snapshot=v1", "--named", query]);
    }
    for command in
        [&["scores"][..], &["compare", "demo-gold", "mine"], &["report"], &["show", "tidbits__2-9"]]
    {
        workspace.ok(command);
    }

    let published = |folder: &str, shard: &str| {
        let columns = "instance_id, problem_statement, FAIL_TO_PASS, ANTICIPATION_FAIL_TO_PASS, gradeable, quality, severity";
        workspace.sql(&format!("SELECT {columns} FROM '{folder}/{shard}-00000-of-00001.parquet' WHERE provenance = 'mined'"))
    };
    // The second is after a run that has no model.
    for flags in [&["--release=exported"][..], &[]] {
        export(&workspace, flags);
        let (old, new) =
            (published("dataset", "verified/verified"), published("out", "verified/verified"));
        assert!(!old.is_empty() && old == new, "{old:#?} {new:#?}");
        let new = published("out", "data/test");
        assert!(published("dataset", "data/test").iter().all(|row| new.contains(row)), "{new:#?}");
        workspace.ok(["run"]);
    }
    workspace.ok(["eval", "--run=again", "--predictions=gold", "--release=exported"]);
    assert_eq!(workspace.value("SELECT min(x) FROM results WHERE run = 'again'"), 100.0);
}

#[test]
#[ignore = "needs a particular version of Python"]
fn no_question_that_it_has_paid_for_is_asked_again() {
    let (workspace, server) = (old_workspace(), Scripted::start(|call| answer(&judge(call))));
    let paid: Vec<String> = serde_json::from_str(&workspace.read("questions.json")).unwrap();
    workspace.ok(["run", "--model", "first", "--model", "second", "--set", &server.setting()]);
    for call in server.take_calls() {
        let is_repeated = paid.iter().any(|prompt| prompt == call.prompt());
        // The rubric has new verdicts, or the chain is new to the demo.
        let is_new = !call.asks_for("eligibility") || !call.prompt().contains("Top 10 Tips");
        assert!(!is_repeated && is_new, "{}", call.prompt());
    }
    assert_eq!(
        workspace.value("SELECT eligibility_judge FROM judged WHERE instance_id = 'tidbits__2-9'"),
        "first"
    );
}
