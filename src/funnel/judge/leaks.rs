//! The operator `scan_leaks`: what a statement says that only the later fix brought.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::Result;
use git2::Repository;
use regex::Regex;
use serde::Deserialize;
use serde_json::json;

use crate::engine::pipeline::operator::{Context, NoKeys, Operator, Outcome, Settings};
use crate::engine::table::column::{self, Field};
use crate::engine::table::{Row, from_row};
use crate::git::files::Files;
use crate::languages::syntax::holds;

static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\w+").expect("a valid pattern"));
static LITERAL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""([^"\n]*)"|'([^'\n]*)'"#).expect("a valid pattern"));
const SHORTEST_NAME: usize = 4;
const SHORTEST_LITERAL: usize = 8;

pub fn operator(settings: &Settings) -> Result<Box<dyn Operator>> {
    settings.parse::<NoKeys>()?;
    Ok(Box::new(ScanLeaks))
}

struct ScanLeaks;

#[derive(Deserialize)]
struct Input {
    statement: String,
    clone_path: PathBuf,
    pr1_base_sha: String,
    pr1_head_sha: String,
    pr2_head_sha: String,
    later_pr: Option<u64>,
    pr2_diff: Option<String>,
}

impl Operator for ScanLeaks {
    fn fingerprint(&self) -> String {
        "1".to_owned()
    }

    fn required(&self) -> Vec<String> {
        ["statement", "clone_path", "pr1_base_sha", "pr1_head_sha", "pr2_head_sha", "pr2_diff"]
            .map(String::from)
            .into()
    }

    fn unkeyed(&self) -> &[&str] {
        &["clone_path"]
    }

    fn output(&self) -> Vec<Field> {
        vec![column::text_list("leaked_names")]
    }

    fn run(&self, row: &Row, _context: &Context) -> Result<Outcome> {
        let input: Input = from_row(row)?;
        let mut leaks = suspects(&input.statement, input.pr2_diff.as_deref().unwrap_or_default());
        if !leaks.is_empty() {
            let repo = Repository::open(&input.clone_path)?;
            let head = Files::of_commit(&repo, &input.pr1_head_sha)?;
            let base = Files::of_commit(&repo, &input.pr1_base_sha)?;
            let replaced = base.iter().filter(|(path, file)| head.get(path) != Some(file));
            for (path, file) in head.iter().chain(replaced) {
                let text = file.text(&repo)?;
                leaks.retain(|suspect| !holds(path, suspect) && !holds(&text, suspect));
                if leaks.is_empty() {
                    break;
                }
            }
        }
        let number = input.later_pr.map(|number| format!("#{number}"));
        leaks.extend(number.as_deref().filter(|number| holds(&input.statement, number)));
        let words = WORD.find_iter(&input.statement).map(|word| word.as_str());
        leaks.extend(words.filter(|word| word.len() >= 7 && input.pr2_head_sha.starts_with(word)));
        Outcome::done(&json!({ "leaked_names": leaks }))
    }
}

/// The names and literals that both the statement and the diff's added lines hold.
fn suspects<'a>(statement: &str, diff: &'a str) -> BTreeSet<&'a str> {
    let words: HashSet<&str> = WORD.find_iter(statement).map(|word| word.as_str()).collect();
    // A plain word is a name only where the statement sets it as code.
    let is_name = |word: &&str| {
        let is_code = word.contains(|c: char| c == '_' || c.is_ascii_digit())
            || word.chars().skip(1).any(char::is_uppercase) && word.contains(char::is_lowercase);
        let settings =
            || [format!("`{word}`"), format!("{word}("), format!("{word}="), format!("\"{word}\"")];
        word.len() >= SHORTEST_NAME
            && words.contains(word)
            && (is_code || settings().iter().any(|s| holds(statement, s)))
    };
    let is_literal = |text: &&str| {
        text.len() >= SHORTEST_LITERAL
            && !text.chars().all(char::is_alphabetic)
            && holds(statement, text)
    };
    let mut suspects = BTreeSet::new();
    for line in diff
        .lines()
        .filter(|line| !line.starts_with("+++ "))
        .filter_map(|line| line.strip_prefix('+'))
    {
        suspects.extend(WORD.find_iter(line).map(|word| word.as_str()).filter(is_name));
        let literals =
            LITERAL.captures_iter(line).filter_map(|found| found.get(1).or(found.get(2)));
        suspects.extend(literals.map(|literal| literal.as_str().trim()).filter(is_literal));
    }
    suspects
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_literals_are_suspects_and_prose_is_not() {
        let diff = "+++ b/new_file.py\n context_name\n-old_name\n\
            +def parseSize(strict, allow_empty, lenient):  # handle nothing\n\
            +    raise Error('size is empty', \"negative\", 65536, max_size)\n";
        let statement = "In new_file, context_name and old_name handle nothing negative. Add parseSize with \
            `strict` and allow_empty, be lenient, and say that the size is empty above 65536 or max_sizes.";
        let expected = ["65536", "allow_empty", "parseSize", "size is empty", "strict"];
        assert_eq!(suspects(statement, diff), BTreeSet::from(expected));
    }
}
