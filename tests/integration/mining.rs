//! From small histories to changes, edges, candidates and the rules judge's verdicts.

use serde_json::{Value, json};

use crate::support::{Repo, Workspace, assert_contains};

fn start() -> (Workspace, Repo) {
    let workspace = Workspace::new();
    let repo = Repo::init(workspace.path("acme/widget"));
    repo.commit("Start", &[("README.md", "A widget\n")]);
    (workspace, repo)
}

fn mine(workspace: &Workspace, until: &str) -> String {
    workspace.ok(["run", "--repo", "acme/widget", "--until", until]).stderr
}

/// `EARLIER-LATER` for the edges that meet `condition`.
fn edges(workspace: &Workspace, condition: &str) -> Vec<Value> {
    workspace.column(&format!(
        "SELECT a.label || '-' || b.label FROM edges e
         JOIN changes a ON a.head_sha = e.pr1_head_sha JOIN changes b ON b.head_sha = e.pr2_head_sha
         WHERE {condition} ORDER BY b.landed_at, e.rank"
    ))
}

fn merge(repo: &Repo, into: &str, branch: &str, message: &str) -> String {
    repo.git(&["switch", "--quiet", into]);
    repo.git(&["merge", "--quiet", "--no-ff", "--no-commit", branch]);
    repo.commit(message, &[])
}

#[test]
fn tracing_sees_through_all_that_keeps_a_line_s_meaning() {
    let (workspace, repo) = start();
    let edit = |message: &str, path: &str, from: &str, to: &str| {
        let text = std::fs::read_to_string(repo.path().join(path)).unwrap();
        assert!(text.contains(from), "{from} is not in {text}");
        repo.commit(message, &[(path, &text.replace(from, to))])
    };
    let total = "def total(prices, rate):\n    \"\"\"Adds.\n\n    Prices.\n    \"\"\"\n    \
        return combine(sum(prices), rate, rounding='down')\n";
    let other =
        "def unrelated_helper(first_value):\n    second_value = first_value\n    return 2\n";
    repo.commit("Add totals (#1)", &[("shop.py", total)]);
    edit("Add a helper (#2)", "shop.py", "def total", &format!("{other}\n\ndef total"));
    let wrapped =
        "combine(\n        sum(prices),\n        rate,\n        rounding=\"down\",\n    )";
    edit("Tidy (#3)", "shop.py", "combine(sum(prices), rate, rounding='down')", wrapped);
    edit("Explain (#4)", "shop.py", "\"down\",", "\"down\",  # for the customer");
    edit("Reword (#5)", "shop.py", "Prices.", "All the prices.");
    repo.git(&["mv", "shop.py", "store.py"]);
    edit("Change the name (#6)", "store.py", "return 2", "return 3");
    let text = std::fs::read_to_string(repo.path().join("store.py")).unwrap();
    let (stays, moves) = text.split_at(text.find("def total").unwrap());
    let indented: String = moves.lines().map(|line| format!("    {line}\n")).collect();
    repo.commit(
        "Split (#7)",
        &[("store.py", stays), ("till.py", &format!("class Till:\n{indented}"))],
    );
    let sweep = edit("Sweep (#8)", "till.py", "rounding=", "mode=");
    repo.commit("List it (#9)", &[(".git-blame-ignore-revs", &format!("# Sweep\n{sweep}\n"))]);
    repo.write("till.py", workspace.read("acme/widget/till.py").replace("All the", "Sums all"));
    edit("Fix rounding (#10)", "till.py", "\"down\"", "\"even\"");

    repo.commit("Add Go (#11)", &[("a.go", "func First(xs []int) int {\n\treturn xs[0]\n}\n")]);
    edit("Add more (#12)", "a.go", "}\n", "}\n\nfunc Two() int {\n\treturn 2\n}\n");
    edit(
        "Guard (#13)",
        "a.go",
        "\treturn xs",
        "\tif len(xs) == 0 {\n\t\treturn 0\n\t}\n\treturn xs",
    );

    let steps = "open(door);\nwipe(feet);\nenter(house);\n";
    repo.commit("Add steps (#14)", &[("a.js", steps)]);
    repo.set_time(1_750_000_000);
    edit("Hurry (#15)", "a.js", "wipe(feet);\n", "");
    edit("Stay clean (#16)", "a.js", "enter", "wipe(shoes);\nenter");
    mine(&workspace, "edges");

    let first = edges(&workspace, "e.rank = 1 AND b.pr IN (10, 13, 16)");
    assert_eq!(first, ["1-10", "11-13", "15-16"]);
    assert_eq!(edges(&workspace, "a.pr IN (3, 4, 5, 8) OR b.pr IN (3, 4, 5)"), [""; 0]);
    assert_eq!(
        workspace.column(
            "SELECT evidence FROM edges e JOIN changes b ON b.head_sha = e.pr2_head_sha
             WHERE rank = 1 AND pr IN (10, 13) ORDER BY pr"
        ),
        [
            "PR1 wrote 1 line that PR2 changes, at till.py:10 (moved since)",
            "PR1 wrote 2 lines beside what PR2 adds, at a.go:1"
        ]
    );
}

#[test]
fn of_two_suspects_with_a_line_each_the_one_whose_name_the_fix_uses_comes_first() {
    for (name, order) in [("discount", ["1-3", "2-3"]), ("shipping", ["2-3", "1-3"])] {
        let (workspace, repo) = start();
        repo.commit("One (#1)", &[("a.py", "a = 1\n"), ("c.py", "discount = 5\n")]);
        repo.commit("Two (#2)", &[("b.py", "b = 1\n"), ("d.py", "shipping = 5\n")]);
        repo.commit("Mend (#3)", &[("a.py", &format!("a = {name}\n")), ("b.py", "b = 2\n")]);
        mine(&workspace, "edges");
        assert_eq!(edges(&workspace, "source = 'szz'"), order);
    }
}

#[test]
fn a_line_belongs_to_the_innermost_change() {
    let (workspace, repo) = start();
    repo.git(&["switch", "--quiet", "--create", "old"]);
    repo.commit("Work from another forge", &[("old.py", "old = 1\n")]);
    merge(&repo, "main", "old", "Merged in a/b (pull request #2)\n\nOld work");
    repo.git(&["switch", "--quiet", "--create", "features"]);
    let direct = repo.commit("A direct commit", &[("b.py", "b = 1\n")]);
    repo.git(&["switch", "--quiet", "--create", "topic"]);
    repo.commit("Begin, for an issue (#90)", &[("a.py", "a = 1\n")]);
    repo.commit("Finish", &[("a.py", "a = 2\n")]);
    let inner = merge(&repo, "features", "topic", "Merge pull request #2 from a/topic\n\nAdd a");
    merge(&repo, "main", "features", "Merge pull request #3 from a/features\n\nRelease");
    repo.commit("Fix a (#4)", &[("a.py", "a = 3\n")]);
    repo.commit("Fix b too (#4)", &[("b.py", "b = 2\n")]);
    mine(&workspace, "edges");

    assert_eq!(
        workspace.column(
            "SELECT concat_ws(' ', pr, kind, cardinality(commits), title) FROM changes ORDER BY landed_at"
        ),
        [
            "direct 1 Start",
            "merge 2 Old work",
            "direct 1 A direct commit",
            "2 merge 3 Add a",
            "3 bundle 1 Release",
            "4 rebase 2 Fix a (#4)"
        ]
    );
    assert_eq!(
        workspace.column("SELECT pr1_head_sha FROM edges WHERE source = 'szz' ORDER BY rank"),
        [inner, direct]
    );
}

#[test]
fn references_come_from_messages_and_changelogs() {
    let (workspace, repo) = start();
    let first = repo.commit("Add a (#1)", &[("a.py", "a = 1\n")]);
    repo.commit("Add b (#2)\n\nFixes #50", &[("b.py", "b = 1\n")]);
    repo.commit(&format!("Mend (#3)\n\nRegression in {}.", &first[..8]), &[("c.py", "c = 1\n")]);
    let entry = ("changelog/60.bugfix.rst", "Handle a case missed in :pr:`2`.\n");
    repo.commit("Handle it (#4)", &[entry, ("d.py", "d = 1\n")]);
    repo.commit("Again (#5)\n\nBroken by the fix for #50, and #6.", &[("e.py", "e = 1\n")]);
    let backport = format!("[1.x] Add a (#1) (#6)\n\n(cherry picked from commit {first})");
    repo.commit(&backport, &[("a.py", "a = 2\n"), ("c.py", "c = 2\n")]);
    repo.commit("[1.x] Add b (#2) (#7)", &[("b.py", "b = 2\n")]);
    mine(&workspace, "edges");

    assert_eq!(edges(&workspace, "e.source = 'reference'"), ["1-3", "2-4", "2-5"]);
    assert_eq!(
        edges(&workspace, "e.category = 'partial' AND b.changelog_kind = 'bugfix'"),
        ["2-4"]
    );
    assert_eq!(edges(&workspace, "b.is_backport"), ["3-6"]);
}

#[test]
fn tickets_number_changes_and_ids_are_never_shared() {
    let (workspace, repo) = start();
    let change = |message: &str, value: u32| {
        let (source, test) = (format!("limit = {value}\n"), format!("assert limit == {value}\n"));
        repo.commit(message, &[("a.py", &source), ("tests/test_a.py", &test)])
    };
    change("Fixed #10 -- Added a limit.", 1);
    change("Fixed #11 -- Prevented a crash at the limit.", 2);
    let again = change("Fixed #11 -- Corrected the limit.", 3);
    mine(&workspace, "candidates");

    let ids =
        workspace.column("SELECT instance_id FROM candidates WHERE traced_rank = 1 ORDER BY 1");
    assert_eq!(ids, ["widget__10-11".to_owned(), format!("widget__11-{}", &again[..10])]);
    let numbering = "SELECT DISTINCT numbering FROM changes WHERE pr IS NOT NULL";
    assert_eq!(workspace.value(numbering), "ticket");
}

#[test]
fn odd_commits_and_missing_blobs_lose_nothing_else() {
    let (workspace, repo) = start();
    repo.write("binary.py", b"\0\xff");
    repo.commit("Add (#1)", &[("a.py", "a = 1\n"), ("large.py", "large = 1\n")]);
    let lost = repo.git(&["rev-parse", "HEAD:large.py"]);
    repo.commit("Fix (#2)", &[("a.py", "a = 2\n"), ("large.py", "large = 2\n")]);
    let [tree, parent] = ["HEAD^{tree}", "HEAD"].map(|name| repo.git(&["rev-parse", name]));
    let people = "author  <> 1 +0000\ncommitter  <> x";
    let header = format!("tree {tree}\nparent {parent}\n{people}\nencoding ISO-8859-1\n\n");
    let raw = workspace.write("commit", [header.as_bytes(), b"Caf\xe9 (#3)"].concat());
    let odd =
        repo.git(&["hash-object", "-w", "--literally", "-t", "commit", raw.to_str().unwrap()]);
    repo.write(".git/refs/heads/main", odd + "\n");
    std::fs::remove_file(repo.object(&lost)).unwrap();

    assert_contains(&mine(&workspace, "edges"), &["skipped 1 file version"]);
    assert_eq!(edges(&workspace, "true"), ["1-2"]);
    assert_eq!(
        workspace.sql("SELECT title, author FROM changes WHERE pr = 3"),
        [json!({"title": "Café (#3)", "author": null})]
    );
}

#[test]
fn blobs_that_arrive_are_mined_though_the_tip_stands_still() {
    // A snapshot lists a few missing blobs, and not many.
    for (files, last_reader) in [(1, 1), (201, 2)] {
        let (workspace, repo) = start();
        let text = |n: usize| format!("v{n} = 1\n");
        (0..files).for_each(|n| repo.write(&format!("m{n}.py"), text(n)));
        repo.commit("Add (#1)", &[("a.py", "a = 1\n")]);
        for lost in repo.git(&["ls-tree", "-r", "HEAD"]).lines().filter(|line| line.contains("\tm"))
        {
            std::fs::remove_file(repo.object(&lost[12..52])).unwrap();
        }
        repo.write("a.py", "a = 2\n");
        repo.write("m0.py", "v0 = 2\n");
        repo.git(&["add", "a.py", "m0.py"]);
        let tree = repo.git(&["write-tree", "--missing-ok"]);
        let fix = repo.git(&["commit-tree", &tree, "-p", "HEAD", "-m", "Fix (#2)"]);
        repo.git(&["update-ref", "HEAD", &fix]);

        assert_contains(&mine(&workspace, "edges"), &[&format!("skipped {files} file version")]);
        mine(&workspace, "edges");
        assert_eq!(workspace.value("SELECT lines FROM edges"), 1);
        let reads =
            "SELECT max(run_id) FROM stage_runs WHERE stage = 'history' AND cause IS NOT NULL";
        assert_eq!(workspace.value(reads), last_reader);
        repo.git(&["hash-object", "-w", workspace.write("blob", text(0)).to_str().unwrap()]);
        mine(&workspace, "edges");
        assert_eq!(workspace.value("SELECT lines FROM edges"), 2);
    }
}

#[test]
fn a_missing_list_of_ignored_commits_is_counted_and_awaited() {
    let (workspace, repo) = start();
    repo.commit("Add (#1)", &[("a.py", "a = one\n")]);
    let listing = repo.commit("Translate (#2)", &[("a.py", "a = uno\n")]) + "\n";
    repo.commit("Fix (#3)", &[("a.py", "a = two\n"), (".git-blame-ignore-revs", &listing)]);
    let lost = repo.git(&["rev-parse", "HEAD:.git-blame-ignore-revs"]);
    std::fs::remove_file(repo.object(&lost)).unwrap();

    assert_contains(&mine(&workspace, "edges"), &["skipped 1 file version"]);
    assert_eq!(edges(&workspace, "rank = 1 AND b.pr = 3"), ["2-3"]);
    repo.git(&["hash-object", "-w", workspace.write("blob", listing).to_str().unwrap()]);
    mine(&workspace, "edges");
    assert_eq!(edges(&workspace, "b.pr = 3"), ["1-3"]);
}

#[test]
fn rules_judge_chains_and_only_overrides_them() {
    let (workspace, repo) = start();
    let titles = [
        "fix: handle zero",
        "feat: allow a limit",
        "Revert \"Add a value\"",
        "refactor: tidy it",
        "Different limit",
    ];
    for (n, title) in (1..).zip(titles) {
        let (source, test) = (format!("m{n}.py"), format!("tests/test_m{n}.py"));
        repo.commit(
            &format!("Add a value to a module (#{n})"),
            &[(&source, "v = 1\n"), (&test, "1")],
        );
        repo.commit(&format!("{title} (#1{n})"), &[(&source, "v = 2\n"), (&test, "2")]);
    }
    repo.commit("Fix without a test (#20)", &[("m1.py", "v = 3\n")]);
    mine(&workspace, "judged");
    assert_eq!(
        workspace.column("SELECT eligibility FROM judged ORDER BY later_pr"),
        [json!("clean"), json!("new_feature"), json!("revert"), json!("not_a_bug"), Value::Null]
    );
    let likeliest = "SELECT instance_id FROM judged WHERE kept ORDER BY score DESC";
    assert_eq!(workspace.column(likeliest), ["widget__1-11", "widget__5-15"]);

    let only = |id| ["run", "--until", "judged", "--only", "widget__11-20", "--only", id];
    workspace.ok(only("widget__1-13"));
    let kept = "SELECT instance_id FROM judged WHERE kept ORDER BY 1";
    assert_eq!(workspace.column(kept), ["widget__1-13", "widget__11-20"]);
    assert_contains(&workspace.fails(only("widget__1-99")), &["widget__1-99", "no such chain"]);
    assert_contains(&workspace.fails(only("widget__13-1")), &["widget__13-1", "landed"]);
}
