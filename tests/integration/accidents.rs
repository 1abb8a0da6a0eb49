//! Ordinary slips delete no file and change no score.

use std::fs;

use crate::eval::{SLUGS, scored};
use crate::releases::repository;
use crate::support::{Workspace, assert_contains};

#[test]
fn the_users_files_in_the_cache_and_in_an_export_stay() {
    let workspace = Workspace::with_demo();
    let own = [
        "mine/scratch/notes/a.txt",
        "mine/environments/prod/b.txt",
        "mine/history/c.txt",
        "out/data/test-extra.parquet",
    ];
    own.iter().for_each(|path| drop(workspace.write(path, "mine")));
    workspace.ok([
        "eval",
        "--run=r",
        "--predictions=gold",
        "--only",
        SLUGS,
        "--cache=mine",
        "--cache-limit=0",
    ]);
    workspace.ok(["export", "out"]);
    assert_eq!(own.map(|path| workspace.read(path)), ["mine"; 4]);
    assert_eq!(fs::read_dir(workspace.path("mine/environments")).unwrap().count(), 1);

    workspace.write("theirs/data/test-00000-of-00001.parquet", "mine");
    assert_contains(&workspace.fails(["export", "theirs"]), &["not written by an export"]);
}

#[test]
#[ignore = "slow"]
fn an_empty_pipeline_or_one_of_its_own_drops_nothing() {
    let workspace = Workspace::with_demo();
    let before = workspace.sql("SELECT * FROM instances");
    workspace.write("empty.toml", "");
    assert_contains(
        &workspace.fails(["run", "empty.toml"]),
        &["empty.toml: the pipeline has no stage"],
    );
    workspace.write("own.toml", "[stage.own]\nsql = 'SELECT count(*) AS n FROM sample WHERE kept'");
    workspace.ok(["run", "own.toml"]);
    assert_eq!(workspace.sql("SELECT * FROM instances"), before);
    assert_contains(&workspace.ok(["run"]).stdout, &["executable"]);
    assert_eq!(workspace.value("SELECT n FROM own"), 6);
}

#[test]
#[ignore = "slow"]
fn one_command_mends_tables_that_no_stage_can_make_again() {
    let workspace = Workspace::with_demo();
    let queries =
        ["results", "repositories", "sample"].map(|table| format!("SELECT * FROM {table}"));
    let before = queries.each_ref().map(|query| workspace.sql(query));
    for table in ["results", "repositories", "sample"] {
        let file = workspace.path(&format!("data/store/tables/{table}.parquet"));
        fs::write(&file, &fs::read(&file).unwrap()[..100]).unwrap();
    }
    for command in [&["scores"][..], &["run"], &["store", "verify"]] {
        assert_contains(&workspace.fails(command), &["foresight store restore"]);
    }
    workspace.ok(["store", "restore"]);
    workspace.ok(["run"]);
    assert_eq!(queries.each_ref().map(|query| workspace.sql(query)), before);
    workspace.ok(["store", "verify"]);
}

#[test]
#[ignore = "slow"]
fn a_copied_store_clones_again_or_says_which_repository_it_needs() {
    let (first, second) = (Workspace::new(), Workspace::new());
    repository(&first, "one");
    let url = format!("--repo=acme/one=file://{}", first.path("one").display());
    first.ok(["run", &url, "--set=params.repeats=0", "--cache=cache"]);
    fs::rename(first.path("data"), second.path("data")).unwrap();
    fs::remove_dir_all(first.path("cache")).unwrap();
    let eval = |more: &[&str]| {
        second.run(["eval", "--run=r", "--predictions=gold", "--cache=cache"].iter().chain(more))
    };

    fs::rename(first.path("one"), first.path("away")).unwrap();
    let refused = eval(&[]);
    assert_eq!(refused.code, Some(1));
    assert_contains(&refused.stderr, &["--repo acme/one=PATH"]);
    fs::rename(first.path("away"), first.path("one")).unwrap();
    assert_eq!(eval(&[]).code, Some(0));
    assert_eq!(scored(&second, "r"), ["graded 100 0"]);
    let clone = second.value("SELECT clone_path FROM 'data/store/tables/test.parquet'");
    assert!(clone.as_str().unwrap().starts_with(second.path("cache").to_str().unwrap()));
}
