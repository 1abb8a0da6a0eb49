//! The operator `redact`: takes out of a statement the sentences that give the later fix away.
//!
//! It only deletes, so although what it deletes is chosen with PR2 in view, nothing of PR2 enters.

use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;
use serde::Deserialize;
use serde_json::json;

use crate::engine::pipeline::operator::{Context, NoKeys, Operator, Outcome, Settings};
use crate::engine::table::column::{self, Field};
use crate::engine::table::{Row, from_row};
use crate::languages::syntax::holds;

/// A block of code, or a sentence, paragraph or item of a list.
static SENTENCE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?s)\s*```.*?(?:```|\z)|.+?(?:[.!?](?: +|\n|\z)|\n\n|\n[ \t]*[*-] |\z)";
    Regex::new(pattern).expect("a valid pattern")
});

pub fn operator(settings: &Settings) -> Result<Box<dyn Operator>> {
    settings.parse::<NoKeys>()?;
    Ok(Box::new(Redact))
}

struct Redact;

#[derive(Deserialize)]
struct Input {
    statement: String,
    passages: Vec<Option<String>>,
}

impl Operator for Redact {
    fn fingerprint(&self) -> String {
        "2".to_owned()
    }

    fn required(&self) -> Vec<String> {
        ["statement", "passages"].map(String::from).into()
    }

    fn output(&self) -> Vec<Field> {
        vec![column::text("statement")]
    }

    fn run(&self, row: &Row, _context: &Context) -> Result<Outcome> {
        let input: Input = from_row(row)?;
        let passages: Vec<&str> = input.passages.iter().flatten().map(String::as_str).collect();
        match redacted(&input.statement, &passages) {
            rest if rest == input.statement.trim() => {
                Outcome::rejected("passage_not_found", &json!({}))
            }
            rest if !rest.contains(char::is_alphanumeric) => {
                Outcome::rejected("nothing_left", &json!({}))
            }
            rest => Outcome::done(&json!({ "statement": rest })),
        }
    }
}

fn redacted(statement: &str, passages: &[&str]) -> String {
    let mut leaks = Vec::new();
    for passage in passages {
        // A judge's quote has its line breaks taken out.
        let pattern =
            passage.split_whitespace().map(regex::escape).collect::<Vec<_>>().join(r"\s+");
        let Ok(pattern) = Regex::new(&pattern) else { continue };
        let is_whole = |found: &regex::Match| {
            let start = statement.floor_char_boundary(found.start().saturating_sub(1));
            holds(&statement[start..statement.ceil_char_boundary(found.end() + 1)], found.as_str())
        };
        leaks.extend(pattern.find_iter(statement).filter(is_whole).map(|found| found.range()));
    }
    let kept = SENTENCE.find_iter(statement).map(|sentence| {
        let text = sentence.as_str();
        let leaks =
            leaks.iter().any(|leak| leak.start < sentence.end() && sentence.start() < leak.end);
        // What follows a sentence's last line starts the next paragraph or item.
        let end = text.trim_end_matches(['-', '*', ' ', '\t']);
        let tail = end.ends_with('\n').then(|| &text[end.trim_end().len()..]);
        // After a block of code, the break that ends it is the start of the next sentence.
        let lead = &text[..text.len() - text.trim_start().len()];
        let follows_code = statement[..sentence.start()].ends_with("```");
        if leaks { tail.or(follows_code.then_some(lead)).unwrap_or_default() } else { text }
    });
    let kept: String = kept.collect();
    let lines = kept.lines().map(str::trim_end).filter(|line| !["-", "*"].contains(&line.trim()));
    lines.collect::<Vec<_>>().join("\n").replace("\n\n\n", "\n\n").trim().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_sentences_that_leak_go() {
        let statement = "Add mean\n\nSum the values. An empty list\ngives 0. See allow_empty_too.\n\n- Use allow_empty\n- Round it";
        assert_eq!(
            redacted(statement, &["empty list gives", "allow_empty", ""]),
            "Add mean\n\nSum the values. See allow_empty_too.\n\n- Round it"
        );
        assert_eq!(
            redacted("Add it.\n\n```\nf([]). g()\n```\n\nDone.", &["f([])"]),
            "Add it.\n\nDone."
        );
        assert_eq!(
            redacted("```\nf()\n```\n\nIt may be empty. Done.", &["may be empty"]),
            "```\nf()\n```\n\nDone."
        );
    }
}
