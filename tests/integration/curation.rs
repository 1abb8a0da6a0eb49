//! What a reviewer does to chains, and how `show` tells it.

use serde_json::json;

use crate::eval::SLUGS;
use crate::support::{Output, Workspace, assert_contains};

fn review(workspace: &Workspace, rows: &str) -> Output {
    workspace.write("review.csv", format!("instance_id,verdict,value,reviewer\n{rows}"));
    workspace.run(["run", "--set=params.corrections=review.csv"])
}

#[test]
#[ignore = "slow"]
fn edits_are_credited_to_their_reviewer_and_checked() {
    let workspace = Workspace::with_demo();
    let chain = |id: &str, columns: &str| {
        workspace.value(&format!("SELECT {columns} FROM instances WHERE instance_id = '{id}'"))
    };
    let several = workspace.sql(
        "SELECT instance_id, \"PASS_TO_PASS\"[1] AS test FROM test \
         WHERE cardinality(\"PASS_TO_PASS\") > 1 AND instance_id <> 'tidbits__1-8' LIMIT 1",
    );
    let [id, test] = ["instance_id", "test"].map(|key| several[0][key].as_str().unwrap());
    let statement = "Make slugify drop punctuation from a title,\nand keep its words.";
    let edits = format!(
        "{SLUGS},problem_statement,\"{statement}\",first\n{id},drop_test,{test},second\n\
         tidbits__1-8,decision,reject,second\n"
    );
    assert_eq!(review(&workspace, &edits).code, Some(0));
    assert_eq!(
        chain(SLUGS, "[problem_statement, statement_writer, reviewers[1]]"),
        json!([statement, "reviewer:first", "first"])
    );
    assert_eq!(
        chain(id, &format!("array_has(\"PASS_TO_PASS\", '{test}') OR NOT in_sample")),
        false
    );
    let removed =
        json!({"test_id": test, "test_set": "PASS_TO_PASS", "reason": "dropped_by_reviewer"});
    assert!(chain(id, "removed_tests").as_array().unwrap().contains(&removed));
    let fate = |id: &str| workspace.ok(["show", id]).stdout.lines().nth(1).unwrap().to_owned();
    assert_eq!(fate("tidbits__1-8"), "dropped at sample: rejected_by_reviewer");

    let shown = workspace.ok(["show", SLUGS]).stdout;
    let parts = [
        "and keep its words.",
        "PR1's patch",
        "PR2's patch",
        "+++ b/tidbits/slugs.py",
        "reviewer:first",
        "demo-foresight",
    ];
    assert_contains(&shown, &parts);

    let checked = format!(
        "{SLUGS},problem_statement,Make slugify pass test_keeps_digits,first\n{SLUGS},decision,accept,first\n\
         {id},drop_test,{},second\n",
        chain(id, "array_to_string(\"FAIL_TO_PASS\", '\n{id},drop_test,')")
            .as_str()
            .unwrap()
            .replace("{id}", id)
    );
    assert_contains(
        &review(&workspace, &checked).stderr,
        &[&format!("{SLUGS}: dropped at statement: leaked_names")],
    );
    assert_eq!(fate(id), "dropped at sample: all_tests_dropped");
    let misspelt = review(&workspace, &format!("{SLUGS},drop_test,test_absent,first\n"));
    assert_contains(&misspelt.stderr, &["review.csv", "has no test `test_absent` to drop"]);
}

#[test]
fn show_gives_the_dates_from_which_the_gap_is_counted() {
    let workspace = Workspace::new();
    let (repo, argument) = crate::funnel::one_chain(&workspace);
    // The fix was written on 3 March, and waited until 25 June.
    repo.set_time(1_719_273_600);
    repo.git(&["commit", "--quiet", "--amend", "--no-edit"]);
    workspace.ok(["run", &argument, "--until=candidates"]);
    let shown = workspace.ok(["show", "stats__1-2"]).stdout;
    assert_contains(&shown, &["landed 2024-03-02", "landed 2024-06-25", " 115\n"]);
}

#[test]
#[ignore = "slow"]
fn an_edit_to_an_imported_chain_is_scanned_or_must_be_accepted() {
    let (demo, imported) = (Workspace::with_demo(), Workspace::new());
    demo.ok(["export", "out"]);
    for (workspace, flags, reason) in [
        (&demo, &[][..], json!(null)),
        (&imported, &["--limit=1", "--since=2100-01-01"], json!("edit_not_scanned")),
    ] {
        workspace.ok(["import", demo.path("out").to_str().unwrap()]);
        let edit = format!(
            "instance_id,verdict,value\n{SLUGS},problem_statement,Pass test_keeps_digits\n"
        );
        workspace.write("review.csv", edit);
        workspace.ok(["run", "--set=params.corrections=review.csv"].iter().chain(flags));
        let query = format!(
            "SELECT in_sample, exclusion_reason FROM instances WHERE instance_id = '{SLUGS}'"
        );
        assert_eq!(
            workspace.sql(&query),
            [json!({"in_sample": false, "exclusion_reason": reason})]
        );
    }
}

#[test]
#[ignore = "slow"]
fn the_file_is_remembered_while_it_is_empty_and_its_rows_once_it_is_gone() {
    let workspace = Workspace::with_demo();
    let corrections = |flags: &[&str]| {
        workspace.ok(["run", "--until=corrections"].iter().chain(flags));
        workspace.value("SELECT count(*) FROM corrections")
    };
    workspace.write("c.csv", "instance_id,verdict,value\n");
    assert_eq!(corrections(&["--set=params.corrections=c.csv"]), 0);
    workspace.write("c.csv", format!("instance_id,verdict,value\n{SLUGS},decision,reject\n"));
    assert_eq!(corrections(&[]), 1);
    std::fs::remove_file(workspace.path("c.csv")).unwrap();
    assert_eq!(corrections(&[]), 1);
    assert_eq!(corrections(&["--unset=params.corrections"]), 0);
}
