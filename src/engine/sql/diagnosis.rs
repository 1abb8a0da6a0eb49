//! Turns DataFusion's errors into ones that name the place and the fix.

use std::sync::LazyLock;

use datafusion::common::{DataFusionError, SchemaError};
use regex::Regex;

use super::Query;
use crate::engine::error::{problem, suggest};

static PARSER_PLACE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r" at Line: (\d+), Column: (\d+)").expect("a valid pattern"));

pub fn explain(query: &Query, error: &DataFusionError) -> anyhow::Error {
    let reference = "the dialect is DataFusion's: https://datafusion.apache.org/user-guide/sql/";
    let mut place = error
        .diagnostic()
        .and_then(|diagnostic| diagnostic.span)
        .map(|span| (span.start.line as usize, span.start.column as usize));
    let (message, hint) = match error.find_root() {
        DataFusionError::SchemaError(inner, _) => match inner.as_ref() {
            SchemaError::FieldNotFound { field, valid_fields } => {
                place = place.or_else(|| find_word(&query.text, field.name()));
                let same_name = valid_fields.iter().find(|valid| valid.name() == field.name());
                let hint = match same_name {
                    Some(valid) => format!("did you mean `{}`?", valid.flat_name()),
                    None => suggest(field.name(), valid_fields.iter().map(|valid| valid.name())),
                };
                (format!("unknown column `{}`", field.flat_name()), hint)
            }
            other => (other.to_string(), "name the column's table, or give it an alias".to_owned()),
        },
        DataFusionError::SQL(inner, _) => {
            let text = inner.to_string();
            if let Some(found) = PARSER_PLACE.captures(&text) {
                place = found[1].parse().ok().zip(found[2].parse().ok());
            } else if text.contains("EOF") {
                let lines = query.text.trim_end().lines();
                place = lines.enumerate().last().map(|(at, line)| (at + 1, line.len() + 1));
            }
            let text = PARSER_PLACE.replace(text.trim_start_matches("sql parser error: "), "");
            (format!("bad SQL: {text}"), reference.to_owned())
        }
        root => (root.message().into_owned(), reference.to_owned()),
    };
    problem(at(query, place, &message), hint)
}

pub fn unknown_table<'a>(
    query: &Query,
    table: &str,
    known: impl IntoIterator<Item = &'a String>,
) -> anyhow::Error {
    let message = at(query, find_word(&query.text, table), &format!("unknown table `{table}`"));
    problem(message, suggest(table, known))
}

/// Quotes the line as well: a template's line numbers can differ from its file's.
fn at(query: &Query, place: Option<(usize, usize)>, message: &str) -> String {
    let line = place.and_then(|(line, _)| query.text.lines().nth(line.checked_sub(1)?));
    match place.zip(line) {
        Some(((line, column), text)) => {
            let text: String = text.trim().chars().take(160).collect();
            format!("{}:{line}:{column}: {message}\n    {text}", query.origin)
        }
        None => format!("{}: {message}", query.origin),
    }
}

fn find_word(text: &str, word: &str) -> Option<(usize, usize)> {
    let pattern = Regex::new(&format!(r"\b{}\b", regex::escape(word))).ok()?;
    text.lines().enumerate().find_map(|(index, line)| {
        let code = line.split("--").next()?;
        Some((index + 1, pattern.find(code)?.start() + 1))
    })
}
