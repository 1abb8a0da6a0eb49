//! Mutated replies of models, and mutated text on its way to them.

use serde_json::json;

use super::answer::{Kind, Shape};
use super::reply::Reply;
use crate::engine::fuzz;
use crate::engine::pipeline::operator::{Context, Settings};
use crate::engine::project::Project;
use crate::engine::table::{Row, Table, from_row};

const ANSWER: &str = r#"{"rationale": "why", "code": "A", "score": 1, "n": -3, "risky": true,
    "quote": "it crashes when empty", "edits": [{"path": "a.py"}]}"#;

#[test]
fn an_accepted_answer_fits_its_columns_and_its_choices() {
    let declared = json!({
        "rationale": "text", "code": ["A", "B1"], "score": [0, 1], "n": "integer", "risky": "boolean",
        "quote": {"quotes": ["issue"]}, "edits": {"records": ["path"]},
    });
    let fields = declared.as_object().unwrap().iter();
    let shape = Shape {
        fields: fields.map(|(name, kind)| (name.clone(), Kind::parse(kind).unwrap())).collect(),
    };
    let input = Row::from_iter([("issue".to_owned(), "I see it crashes when empty.".into())]);
    let completion = |content: &str| json!({"choices": [{"finish_reason": "stop", "message": {"content": content}}], "usage": {"prompt_tokens": 9}});
    let wordy = completion(&format!("<think>{{</think>So:\n```json\n{ANSWER}\n```"));
    let batched =
        json!({"response": {"status_code": 200, "body": completion(ANSWER)}, "error": null});
    let seeds = [&*wordy.to_string(), &*batched.to_string()];
    fuzz::run(&seeds, |raw| {
        match Reply::parse(raw).and_then(|reply| shape.read(&reply.content()?, &input)) {
            Ok(answer) => {
                assert!(answer["code"] == "A" || answer["code"] == "B1");
                let stored: Vec<Row> =
                    Table::from_rows(shape.columns(), &[&answer]).unwrap().rows().unwrap();
                assert_eq!(stored, [answer]);
            }
            Err(error) => assert!(!seeds.contains(&raw), "{error}"),
        }
    });
}

#[test]
fn a_reply_nested_past_the_limit_is_refused() {
    let error = Reply::parse(&"[".repeat(1_000_000)).map(drop).unwrap_err();
    assert!(error.to_string().contains("nested too deeply"));
}

#[test]
fn cleaning_leaves_none_of_its_own_marks() {
    let body = "## Summary\r\nFixes #12 (see https://example.invalid/a/1), thanks @someone. Naïve `x[0]`:\n\n\
        ```py\nf(0a1b2c3d)\n```\n<!-- template -->\n- [x] Tests\n- ![a](b.png) [c](d)\n\nEdit: broke in GH-14.\n\
        <details>log</details>\nSigned-off-by: A <a@example.invalid>";
    let (empty, project) = (Row::new(), Project::current());
    let settings = Settings { stage: "text", keys: &empty, params: &empty, project: &project };
    let operator = super::clean::operator(&settings).unwrap();
    let (store_dir, cache_dir) = Default::default();
    let context = Context { store_dir, cache_dir, jobs: 1, isolation: serde_json::Value::Null };
    fuzz::run(&[body, "fix(core)!: handle `None` (#12)"], |text| {
        let row =
            json!({"title": text.lines().next(), "body": text, "pr": 12, "head_sha": "0a1b2c3d"});
        let row = from_row(row.as_object().unwrap()).unwrap();
        let cleaned = &json!(operator.run(&row, &context).unwrap())["Done"]["text"];
        let has_marks = |text: &str| text.contains(['\u{1}', '\u{2}']);
        assert!(has_marks(text) || !cleaned.as_str().is_some_and(has_marks), "{cleaned}");
    });
}

#[test]
fn a_patch_is_cut_to_its_room() {
    let patch = "diff --git a/f b/f\n@@ -1 +1 @@\n".to_owned() + &"+é = 1\n".repeat(200);
    fuzz::run(&[&format!("{patch}{patch}{patch}"), &patch], |text| {
        let room = 200 + text.len() * 7 % 3000;
        let (row, _) = super::fit::fit(&Row::from_iter([("patch".to_owned(), text.into())]), room);
        assert!(row["patch"].as_str().unwrap().len() <= room);
    });
}
