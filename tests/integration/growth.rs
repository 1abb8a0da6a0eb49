//! Work adds up: a validated chain stays when limits, ranks or history move.

use serde_json::Value;

use crate::funnel::{land_chain, one_chain, test_runs};
use crate::releases::repository;
use crate::support::{Workspace, assert_contains};

fn sampled(workspace: &Workspace) -> Vec<Value> {
    workspace.column("SELECT instance_id FROM 'data/store/tables/test.parquet' ORDER BY 1")
}

#[test]
#[ignore = "slow"]
fn a_validated_chain_stays_when_ranks_limits_and_history_move() {
    let workspace = Workspace::new();
    let (repo, argument) = one_chain(&workspace);
    let plan = workspace.ok(["plan", &argument]).stdout;
    assert!(
        plan.starts_with("chains       1 to validate\ninstalls     up to 2\nmodel calls  0\ntime "),
        "{plan}"
    );
    workspace.ok(["run", &argument, "--limit=1", "--set=params.repeats=0"]);
    workspace.ok(["release", "v1"]);
    let (first, for_one_chain) = (workspace.sql("SELECT * FROM test"), test_runs(&workspace));

    // A force push takes the chain out of history, and another takes its place.
    repo.git(&["checkout", "--quiet", "-B", "main", "HEAD~2"]);
    land_chain(&repo, "average", 3);
    let said = workspace.ok(["run", "--since=2025-01-01"]).stderr;
    assert_contains(&said, &["params.since is now 2025-01-01", "params.limit=1", "before_since"]);
    assert_eq!(
        (workspace.sql("SELECT * FROM test"), test_runs(&workspace)),
        (first.clone(), for_one_chain)
    );

    assert_contains(
        &workspace.fails(["run", "--add=stats__3-9"]),
        &["--add stats__3-9: no such chain"],
    );
    assert_contains(
        &workspace.ok(["run", "--add=stats__3-4"]).stderr,
        &["stats__3-4: kept by every stage"],
    );
    let [one, two] = ["HEAD~", "HEAD"].map(|name| repo.git(&["rev-parse", "--short=10", name]));
    workspace.ok(["run", &format!("--add=stats__{one}-{two}")]);
    assert_eq!(sampled(&workspace), ["stats__1-2", "stats__3-4"]);
    assert_eq!(workspace.sql("SELECT * FROM test")[..1], first);
    assert_eq!(test_runs(&workspace), 2 * for_one_chain);
    workspace.ok(["release", "v2"]);
    let changes = workspace.ok(["diff", "v1", "v2", "--format=csv"]).stdout;
    assert_eq!(changes, "instance_id,change,column,old,new,why\nstats__3-4,came,,,,sampled\n");
}

#[test]
#[ignore = "slow"]
fn a_target_is_shared_among_the_repositories_and_made_up_for_losses() {
    let workspace = Workspace::new();
    let (repo, stats) = one_chain(&workspace);
    land_chain(&repo, "average", 3);
    workspace.ok([
        "run",
        &stats,
        &repository(&workspace, "one"),
        "--target=2",
        "--set=params.repeats=0",
    ]);
    let first = sampled(&workspace);
    assert_eq!((first.len(), &first[0]), (2, &"one__1-2".into()));
    assert_eq!(workspace.value("SELECT count(*) FROM selected"), 2);

    workspace.write("review.csv", "instance_id,verdict,value\none__1-2,decision,reject\n");
    workspace.ok(["run", "--set=params.corrections=review.csv"]);
    assert_eq!(sampled(&workspace), ["stats__1-2", "stats__3-4"]);
    assert_contains(&workspace.ok(["run", "--target=5"]).stderr, &["has 2 of the 5 chains"]);
}
