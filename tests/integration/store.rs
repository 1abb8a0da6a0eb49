//! The store's format, its one writer, and its care.

use std::fs::{self, File};

use crate::engine::numbers;
use crate::support::{Workspace, assert_contains};

/// Snapshots 1 to 3 keep the numbers from 1, 2 and 3 up.
fn three_snapshots() -> Workspace {
    let workspace = numbers();
    for least in 1..=3 {
        workspace.ok(["run", "--set", &format!("large.least={least}")]);
    }
    workspace
}

fn kept_at(workspace: &Workspace, snapshot: &str) -> String {
    let query = "SELECT count(*) AS n FROM large WHERE kept";
    workspace.ok(["sql", "--snapshot", snapshot, "--format", "jsonl", query]).stdout
}

#[test]
fn other_directories_and_newer_formats_are_refused() {
    let workspace = numbers();
    assert_contains(&workspace.fails(["run", "--store", "queries"]), &["not a Foresight store"]);
    assert_contains(&workspace.fails(["sql", "SELECT * FROM large"]), &["no run has finished"]);
    workspace.write("data/store/format", "99\n");
    assert_contains(&workspace.fails(["run"]), &["format 99 is newer", "upgrade"]);
}

#[test]
fn a_second_writer_is_told_who_holds_the_store_and_readers_go_on() {
    let workspace = numbers();
    workspace.ok(["run"]);
    let lock = File::open(workspace.path("data/store/lock")).unwrap();
    lock.lock().unwrap();
    assert_contains(&workspace.fails(["run"]), &["the store is held by process "]);
    assert_eq!(workspace.value("SELECT count(*) FROM large"), 3);
}

#[test]
fn a_cut_table_is_named_and_written_again() {
    let workspace = numbers();
    workspace.ok(["run"]);
    let file = workspace.path("data/store/tables/large.parquet").canonicalize().unwrap();
    let whole = fs::read(&file).unwrap();
    fs::write(&file, &whole[..whole.len() / 2]).unwrap();
    let name = file.file_name().unwrap().to_str().unwrap();
    assert_contains(&workspace.fails(["sql", "SELECT * FROM large"]), &[name]);
    assert_contains(&workspace.fails(["store", "verify"]), &[name, "`large` of snapshot 1"]);
    assert_contains(&workspace.ok(["run"]).stderr, &[name]);
    assert_eq!(fs::read(&file).unwrap(), whole);
    workspace.ok(["store", "verify"]);
}

#[test]
fn gc_spares_tagged_snapshots_and_a_dry_run_spares_all() {
    let workspace = three_snapshots();
    workspace.ok(["store", "tag", "v1", "1"]);
    assert_contains(&workspace.fails(["store", "tag", "v1"]), &["already names snapshot 1"]);
    assert_contains(
        &workspace.ok(["store", "gc", "--keep", "1", "--dry-run"]).stdout,
        &["00000002.json"],
    );
    assert_eq!(kept_at(&workspace, "2"), "{\"n\":2}\n");
    assert_contains(&workspace.ok(["store", "gc", "--keep", "1"]).stderr, &["Removed 4 file(s)"]);
    workspace.fails(["sql", "--snapshot", "2", "SELECT 1"]);
    assert_eq!(
        [kept_at(&workspace, "v1"), kept_at(&workspace, "3")],
        ["{\"n\":3}\n", "{\"n\":1}\n"]
    );
    workspace.ok(["store", "verify"]);
}

#[test]
fn diff_says_what_came_went_and_changed_and_why() {
    let workspace = three_snapshots();
    workspace.write("pipelines/default.toml", crate::engine::NUMBERS.replace("(1, 3)", "(2, 4)"));
    workspace.ok(["run", "--unset", "large.least"]);
    let why = "the SQL or settings of `large` changed; the SQL or settings of `numbers` changed";
    let expected = format!(
        "table,key,change,what,why\nlarge,n1,went,small,{why}\n\
         large,n2,changed,\"kept: false -> true, reason: small -> null\",{why}\nlarge,n4,came,kept,{why}\n"
    );
    assert_eq!(workspace.ok(["diff", "--format", "csv"]).stdout, expected);
    assert_eq!(workspace.ok(["diff", "2", "2", "--format", "jsonl"]).stdout, "");
}

#[test]
fn restore_goes_back_to_a_snapshot_and_can_be_undone() {
    let workspace = three_snapshots();
    assert_contains(&workspace.ok(["store", "restore", "1"]).stderr, &["restore 3` undoes this"]);
    workspace.ok(["run"]);
    assert_eq!(kept_at(&workspace, "5"), "{\"n\":3}\n");
    workspace.ok(["store", "restore", "3"]);
    assert_eq!(kept_at(&workspace, "6"), "{\"n\":1}\n");

    workspace.write("data/store/snapshots/00000006.json", "{");
    assert_contains(&workspace.fails(["run"]), &["foresight store restore"]);
    workspace.ok(["store", "restore"]);
    assert_eq!(workspace.value("SELECT count(*) FROM large WHERE kept"), 3);
}
