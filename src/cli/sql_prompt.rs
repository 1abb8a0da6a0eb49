//! The SQL shell, and scripts on standard input.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::history::DefaultHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{CompletionType, Config, Editor};

use super::terminal::print;
use crate::engine::error::problem;
use crate::engine::sql::Query;
use crate::engine::sql::output::Format;
use crate::engine::sql::workbench::Workbench;

const HELP: &str = "End a query with `;`. Tab completes names. \
    Also: .tables, .describe TABLE, .format table|csv|json|jsonl|markdown, .quit";

pub fn interact(mut workbench: Workbench, mut format: Format, history: &Path) -> Result<()> {
    let config =
        Config::builder().completion_type(CompletionType::List).auto_add_history(true).build();
    let mut editor: Editor<Names, DefaultHistory> = Editor::with_config(config)?;
    editor.set_helper(Some(Names(&workbench.table_names() | &workbench.column_names())));
    // History is a convenience: there is none at first, and the cache may be read-only.
    let _ = history.parent().map(std::fs::create_dir_all);
    let _ = editor.load_history(history);
    eprintln!("{HELP}");
    loop {
        let entry = match editor.readline("foresight> ") {
            Ok(entry) if matches!(entry.trim(), ".quit" | ".exit") => return Ok(()),
            Ok(entry) => entry,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(error.into()),
        };
        let _ = editor.append_history(history);
        if let Err(error) = run_all(&mut workbench, &mut format, &entry) {
            super::report(&error);
        }
    }
}

pub fn run_script(mut workbench: Workbench, mut format: Format, script: &str) -> Result<()> {
    run_all(&mut workbench, &mut format, script)
}

fn run_all(workbench: &mut Workbench, format: &mut Format, text: &str) -> Result<()> {
    let (statements, rest) = split(text);
    for statement in statements.into_iter().chain(rest) {
        let sql = match statement.split_whitespace().collect::<Vec<_>>()[..] {
            [".tables"] => "SHOW TABLES".to_owned(),
            [".describe", table] => format!("DESCRIBE {table}"),
            [".format", name] => {
                *format = Format::from_str(name, true).map_err(|message| problem(message, HELP))?;
                continue;
            }
            [".quit" | ".exit"] => break,
            [".help"] => {
                eprintln!("{HELP}");
                continue;
            }
            _ if statement.starts_with('.') => {
                return Err(problem(format!("unknown command {statement}"), HELP));
            }
            _ => statement.to_owned(),
        };
        print(&workbench.run(&Query::new("query", sql))?, *format)?;
    }
    Ok(())
}

/// The finished statements of `text`, and the unfinished one after them. A dot command ends with
/// its line.
fn split(text: &str) -> (Vec<&str>, Option<&str>) {
    let (mut statements, mut start, mut at) = (Vec::new(), None, 0);
    while let Some(c) = text[at..].chars().next() {
        let rest = &text[at..];
        let through = |skip: usize, end: &str| {
            rest[skip..].find(end).map_or(rest.len(), |i| skip + i + end.len())
        };
        at += match c {
            '-' if rest.starts_with("--") => through(2, "\n"),
            '/' if rest.starts_with("/*") => through(2, "*/"),
            '.' if start.is_none() => {
                let length = through(1, "\n");
                statements.push(rest[..length].trim().trim_end_matches(';'));
                length
            }
            ';' => {
                statements.extend(start.take().map(|start| &text[start..at]));
                1
            }
            _ if c.is_whitespace() => c.len_utf8(),
            _ => {
                start.get_or_insert(at);
                if matches!(c, '\'' | '"') { through(1, &rest[..1]) } else { c.len_utf8() }
            }
        };
    }
    (statements, start.map(|start| &text[start..]))
}

/// Completes the names of tables and columns, and waits for a query's `;`.
struct Names(BTreeSet<String>);

impl Completer for Names {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        at: usize,
        _: &rustyline::Context,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let start = line[..at].trim_end_matches(|c: char| c.is_alphanumeric() || c == '_').len();
        let typed = line[start..at].to_lowercase();
        Ok((
            start,
            self.0.iter().filter(|name| name.to_lowercase().starts_with(&typed)).cloned().collect(),
        ))
    }
}

impl Validator for Names {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        Ok(match split(context.input()) {
            (_, Some(_)) => ValidationResult::Incomplete,
            (_, None) => ValidationResult::Valid(None),
        })
    }
}

impl rustyline::hint::Hinter for Names {
    type Hint = String;
}

impl rustyline::highlight::Highlighter for Names {}

impl rustyline::Helper for Names {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn semicolons_in_text_and_comments_end_nothing() {
        let text = "-- a;\n.tables\nSELECT ';''', \"é;\" /* ; */ ;; SELECT 'open;";
        assert_eq!(
            split(text),
            (vec![".tables", "SELECT ';''', \"é;\" /* ; */ "], Some("SELECT 'open;"))
        );
    }

    #[test]
    fn completion_ignores_case_and_qualifiers() {
        let names = Names(["FAIL_TO_PASS", "failure_mode", "repo"].map(String::from).into());
        let history = DefaultHistory::new();
        let found =
            names.complete("SELECT e.fail", 13, &rustyline::Context::new(&history)).unwrap();
        assert_eq!(found, (9, vec!["FAIL_TO_PASS".to_owned(), "failure_mode".to_owned()]));
    }

    #[test]
    fn a_fuzzed_script_splits_into_statements_that_split_no_further() {
        crate::engine::fuzz::run(
            &["-- a;\n.tables\nSELECT ';', \"é;\" /* ; */ ;; SELECT 'open;"],
            |text| {
                for statement in split(text).0.into_iter().filter(|one| !one.starts_with('.')) {
                    assert_eq!(split(statement), (Vec::new(), Some(statement)));
                }
            },
        );
    }
}
