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
fn the_demo_report_shows_the_funnel_the_scores_and_a_chain() {
    let workspace = Workspace::with_demo();
    let seen = browse(&workspace, "2-9 PROVEN");
    assert_contains(text(&seen, "header"), &["synthetic history"]);
    assert_contains(
        text(&seen, "funnel"),
        &["executable", "11 of 12 kept", "pr2_not_fail_to_pass 1"],
    );
    assert_contains(text(&seen, "leaderboard"), &["demo-gold", "100.0 ["]);
    assert_contains(text(&seen, "strata"), &["attainability\tproven\t6\t5"]);
    assert_eq!(
        (&seen["points"], &seen["listed"], &seen["found"]),
        (&json!(3), &json!(12), &json!(["tidbits__2-9"]))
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
