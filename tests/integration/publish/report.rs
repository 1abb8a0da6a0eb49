use serde_json::{Value, json};

use super::{answer, client, holding, row};
use crate::support::{Workspace, assert_contains};

/// What Chromium shows of the report, and of the first chain that `words` find.
fn browse(workspace: &Workspace, words: &str) -> Value {
    workspace.ok(["report", "-o", "pages/report.html"]);
    let seen = answer(client(workspace, "browse_report.py").args(["pages/report.html", words]));
    assert_eq!((&seen["errors"], &seen["requests"]), (&json!([]), &json!([])));
    seen
}

fn text<'a>(seen: &'a Value, part: &str) -> &'a str {
    seen[part].as_str().unwrap()
}

#[test]
#[ignore = "needs Chromium"]
fn the_demo_report_shows_the_funnel_the_scores_and_a_chain() {
    let workspace = Workspace::with_demo();
    let agent = "seq 200000; echo '<img src=x> was said'; echo '<img src=y>' > note.txt";
    workspace.ok(["eval", "--run=idle", "--only=tidbits__2-9", "--agent", agent]);
    let seen = browse(&workspace, "2-9 PROVEN");
    let attempt = text(&seen, "chain").split_once("idle, attempt 1").unwrap().1;
    assert_contains(
        attempt,
        &[
            "test_drops_punctuation\tFAIL_TO_PASS\tfailed\tAssertionError",
            "+<img src=y>",
            ", in test_drops_punctuation",
            "Only the end of logs/agents/",
            "200000\n<img src=x> was said",
        ],
    );
    assert!(seen["images"] == 0 && !attempt.contains("\n190000\n"));
    assert_contains(text(&seen, "header"), &["synthetic history"]);
    assert_contains(
        text(&seen, "funnel"),
        &["executable", "11 of 12 kept", "pr2_not_fail_to_pass 1"],
    );
    assert_contains(
        text(&seen, "leaderboard"),
        &["demo-gold", "100.0\n[", "Y of doing nothing", "Y when resolved"],
    );
    let dataset = text(&seen, "dataset");
    assert!(dataset.contains("gradeable\tlicense") && !dataset.contains("eval_ready"), "{dataset}");
    assert_contains(text(&seen, "strata"), &["attainability\tproven\t6\t5"]);
    assert_eq!(
        (&seen["points"], &seen["listed"], &seen["found"]),
        (&json!(4), &json!(12), &json!(["tidbits__2-9"]))
    );

    let chain =
        workspace.sql("SELECT * FROM instances WHERE instance_id = 'tidbits__2-9'").remove(0);
    let added =
        |patch: &str| text(&chain, patch).lines().rfind(|line| line.starts_with('+')).unwrap();
    let held_out = chain["ANTICIPATION_FAIL_TO_PASS"][0].as_str().unwrap();
    assert_contains(
        text(&seen, "chain"),
        &[
            text(&chain, "problem_statement").trim(),
            added("patch"),
            added("anticipation_patch"),
            "before_pr1\theld_out\ttransplant\tpr2_base\tpr2_head",
            &format!("{held_out}\tpassed\tfailed\tpassed\tfailed\tpassed"),
            "clean by rules",
        ],
    );
}

#[test]
#[ignore = "needs Chromium"]
fn repository_text_stays_text_and_thousands_of_chains_are_drawn_a_page_at_a_time() {
    let markup = "</script><img src=x onerror=\"document.title='ran'\"><!-- {data} &amp;";
    let mut rows: Vec<Value> = (1..5000).map(|number| row(number, json!({}))).collect();
    let comment =
        json!({"author": markup, "body": markup, "url": "javascript:document.title='ran'"});
    let issue = json!({"number": 3, "title": markup, "url": "https://forge.example/3"});
    let patch = format!("+{markup}\n{}", "+filler\n".repeat(10_000));
    rows.push(row(5000, json!({
        "problem_statement": markup, "patch": patch, "severity": markup, "pr_comments": [comment], "linked_issues": [issue],
    })));
    let seen = browse(&holding(&rows), "onerror");
    assert_eq!((text(&seen, "count"), &seen["listed"]), ("5,000 of 5,000", &json!(100)));
    assert_eq!(seen["found"], json!(["made-up__5000-95000"]));
    assert_eq!(text(&seen, "chain").matches(markup).count(), 6);
    assert_contains(text(&seen, "chain"), &["Cut short here"]);
    assert_eq!((text(&seen, "title"), &seen["images"]), ("Foresight report", &json!(0)));
    assert_eq!(seen["links"], json!(["https://forge.example/3"]));
}

/// Takes `steps` in a new report and saves `corrections.csv`. Gives what the steps read.
fn curate(workspace: &Workspace, steps: Value) -> Value {
    workspace.ok(["report", "-o", "report.html"]);
    let mut command = client(workspace, "curate_report.py");
    let seen = answer(command.args(["report.html", "corrections.csv"]).arg(steps.to_string()));
    assert_eq!((&seen["errors"], &seen["requests"]), (&json!([]), &json!([])));
    seen["read"].clone()
}

#[test]
#[ignore = "needs Chromium"]
fn a_curator_s_keys_become_corrections_that_a_run_applies() {
    let workspace = Workspace::with_demo();
    let instance = |id: &str| {
        workspace.sql(&format!("SELECT * FROM instances WHERE instance_id = '{id}'")).remove(0)
    };
    let statement = "- Keep punctuation out of slugs, as a café’s URL needs\n\n\
        `slugify(\"Hello, World!\")` should give `hello-world`: punctuation separates words just as \
        a space does, and never appears in the slug.";
    let dropped = "tests.test_checks::test_percent";
    let mut kept = instance("tidbits__26-27")["PASS_TO_PASS"].as_array().unwrap().clone();
    kept.remove(kept.iter().position(|test| test == dropped).unwrap());

    let read = curate(
        &workspace,
        json!([
            ["press", "/"],
            ["type", "tidbits__2"],
            ["press", "Enter j a 1 Control+a"],
            ["type", statement],
            ["press", "Escape j t"],
            ["type", "percent"],
            ["press", "Enter Space /"],
            ["type", "3-14"],
            ["press", "Enter j r n"],
            ["type", "=1000, and arguable"],
            ["press", "Enter Escape"],
            ["reload", ""],
            ["read", "#list .mark:not(:empty)"],
            ["read", "#chains .unsaved"],
            ["press", "s"],
            ["type", "Zoë"],
            ["press", "Enter"],
            ["read", "#chains .unsaved"],
        ]),
    );
    let marks = ["accepted PR1 edited", "1 test dropped", "rejected"];
    assert_eq!(read, json!([marks, ["4 unsaved changes"], ["0 unsaved changes"]]));
    let first = workspace.read("corrections.csv");
    let rejection = "tidbits__3-14,decision,reject,Zoë,\"'=1000, and arguable\"\r\n";
    assert_contains(&first, &[rejection, "tidbits__2-9,problem_statement,\"'- Keep"]);

    workspace.ok(["run", "--set", "params.corrections=corrections.csv"]);
    let edited = instance("tidbits__2-9");
    assert_eq!(edited["in_sample"], true);
    assert_eq!(text(&edited, "problem_statement"), statement);
    assert_eq!(text(&edited, "statement_writer"), "reviewer:Zoë");
    assert_eq!(instance("tidbits__26-27")["PASS_TO_PASS"], json!(kept));
    assert_eq!(instance("tidbits__3-14")["in_sample"], false);

    // The next curator's file has the first one's rows, but for the one that is undone.
    let read = curate(
        &workspace,
        json!([
            ["press", "/"],
            ["type", "26-27"],
            ["press", "Enter j t"],
            ["read", ".dropper label:has(:checked)"],
            ["press", "Escape /"],
            ["type", "3-14"],
            ["press", "Enter j u s"],
        ]),
    );
    assert_eq!(read, json!([[dropped]]));
    assert_eq!(workspace.read("corrections.csv"), first.replace(rejection, ""));
}

#[test]
#[ignore = "needs Chromium"]
fn unsaved_curation_carries_over_to_a_later_report_until_the_store_has_it() {
    let workspace = Workspace::with_demo();
    workspace.ok(["report", "-o", "first.html"]);
    workspace.write(
        "known.csv",
        "instance_id,verdict,value,reviewer\ntidbits__3-14,decision,reject,Ann\n",
    );
    workspace.ok(["run", "--set", "params.corrections=known.csv"]);
    workspace.ok(["report", "-o", "later.html"]);
    let read = curate(
        &workspace,
        json!([
            ["open", "first.html"],
            ["press", "/"],
            ["type", "3-14"],
            ["press", "Enter j r /"],
            ["type", "2-9"],
            ["press", "Enter j a Escape"],
            ["read", "#chains .unsaved"],
            ["open", "later.html"],
            ["read", "#chains .unsaved"],
            ["press", "s"],
            ["type", "Bo"],
            ["press", "Enter"],
        ]),
    );
    assert_eq!(read, json!([["2 unsaved changes"], ["1 unsaved change"]]));
    let saved = workspace.read("corrections.csv");
    assert_contains(
        &saved,
        &["tidbits__2-9,decision,accept,Bo", "tidbits__3-14,decision,reject,Ann"],
    );
}
