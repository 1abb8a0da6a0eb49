//! Stores that were built apart, joined.

use serde_json::Value;

use crate::eval::{GOLD, RIGHT, SLUGS, prediction, scored, slugify};
use crate::funnel::{land_chain, one_chain, results, test_runs};
use crate::publish::files;
use crate::releases::repository;
use crate::support::{Workspace, assert_contains};

const CHAINS: [&str; 3] = ["stats__1-2", "stats__3-4", "one__1-2"];

fn tables(workspace: &Workspace) -> Vec<Vec<Value>> {
    let others = ["SELECT * FROM instances", "SELECT * EXCLUDE (read_from) FROM corrections"];
    [results(workspace), others.map(|query| workspace.sql(query)).into()].concat()
}

/// Each case deals the repositories to two stores, which may share one, and gives a store that has
/// `stats` all of it or only its likeliest chain. `MERGE_CASES=N` draws more.
#[test]
#[ignore = "slow"]
fn two_stores_built_apart_and_merged_equal_one_built_whole() {
    let whole = Workspace::new();
    let (repo, stats) = one_chain(&whole);
    land_chain(&repo, "average", 3);
    let repos = [stats, repository(&whole, "one")];
    let build = |workspace: &Workspace, repos: &[&String], flags: &[&str]| {
        workspace.write("review.csv", "instance_id,verdict,value\none__1-2,difficulty,hard\n");
        let mut args = [&["run", "--set=params.repeats=0"], flags].concat();
        args.extend(repos.iter().map(|repo| repo.as_str()));
        args.extend(
            repos
                .iter()
                .any(|repo| repo.contains("acme/one"))
                .then_some("--set=params.corrections=review.csv"),
        );
        workspace.ok(args);
    };
    build(&whole, &Vec::from_iter(&repos), &[]);
    assert_eq!(whole.value("SELECT count(*) FROM test"), CHAINS.len());
    let expected = tables(&whole);

    let mut random = fastrand::Rng::with_seed(18);
    for case in 0..std::env::var("MERGE_CASES").map_or(2, |cases| cases.parse().unwrap()) {
        let (stores, home) = ([Workspace::new(), Workspace::new()], random.usize(..2));
        for (at, store) in stores.iter().enumerate() {
            let is_shared = random.bool();
            let dealt = repos
                .iter()
                .enumerate()
                .filter(|(repo, _)| is_shared || (*repo == 0) == (at == home));
            let limit: &[&str] = if at == home { &[] } else { &["--limit=1"] };
            build(store, &Vec::from_iter(dealt.map(|(_, repo)| repo)), limit);
            store.ok(["release", &format!("v{at}")]);
        }
        let [merged, other] = &stores;
        other.ok(["eval", "--run=theirs", "--predictions=gold"]);
        other.ok(["export", "out", "--release=v1"]);

        merged.ok(["store", "merge", other.path("data/store").to_str().unwrap()]);
        merged.ok(["run"]);
        assert_eq!(tables(merged), expected, "case {case}");
        assert_eq!(test_runs(merged), test_runs(&whole), "case {case}: a test ran again");
        assert_eq!(scored(merged, "theirs"), scored(other, "theirs"));
        merged.ok(["store", "gc", "--keep=1"]);
        merged.ok(["export", "out", "--release=v1"]);
        assert!(files(&merged.path("out")) == files(&other.path("out")), "case {case}");
        merged.ok(["store", "verify"]);
    }
}

#[test]
#[ignore = "slow"]
fn results_that_disagree_stop_a_merge_and_published_rows_come_with_it() {
    let [ours, theirs] =
        [(GOLD, "tidbits__1-8"), (RIGHT, "tidbits__1-11")].map(|(line, dropped)| {
            let workspace = Workspace::with_demo();
            workspace.write("p.jsonl", prediction(SLUGS, &slugify(line)).to_string());
            workspace.ok(["eval", "--run=r", "--predictions=p.jsonl", "--only", SLUGS]);
            workspace.ok(["release", "v1", "--drop", dropped]);
            workspace
        });
    let before = ours.ok(["store", "snapshots"]).stdout;
    let place = theirs.path("data/store");
    let merge = ["store", "merge", place.to_str().unwrap()];
    assert_contains(&ours.fails(merge), &[&format!("the runs `r` have other results for {SLUGS}")]);
    assert_eq!(ours.ok(["store", "snapshots"]).stdout, before);

    theirs.ok(["store", "delete-run", "r"]);
    assert_contains(&ours.ok(merge).stderr, &["the other is `v1.2` here"]);
    ours.ok(merge);
    ours.ok(["run"]);
    ours.ok(["release", "v2"]);
    let sizes = "SELECT name || ' ' || instances FROM releases";
    assert_eq!(ours.column(sizes), ["v1 5", "v1.2 5", "v2 4"]);
}
