//! The operator `find_recall`: what a patch shares with the humans' changes that its author was never shown.
//!
//! Two authors often reach the same name because the statement or the project's habits lead there, and
//! the same call because a library decides it. So only what the patch itself makes up is counted.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;

use anyhow::Result;
use git2::Repository;
use serde::Deserialize;
use serde_json::json;

use super::change::ChangedFile;
use crate::engine::pipeline::operator::{Context, NoKeys, Operator, Outcome, Settings};
use crate::engine::table::column::{Field, boolean, text_list};
use crate::engine::table::{Row, from_row};
use crate::funnel::validate::tree;
use crate::git::files::Files;
use crate::languages::syntax::{Kind, Source, holds, words};
use crate::model::state::TreeSpec;

/// Texts with fewer words of their own meet by chance.
const FEWEST_WORDS: usize = 4;
/// So do whole patches with fewer new lines.
const FEWEST_LINES: usize = 5;

pub fn operator(settings: &Settings) -> Result<Box<dyn Operator>> {
    settings.parse::<NoKeys>()?;
    Ok(Box::new(FindRecall))
}

struct FindRecall;

#[derive(Deserialize)]
struct Input {
    clone_path: PathBuf,
    start_sha: String,
    patch: String,
    statement: Option<String>,
    pr1_base_sha: String,
    pr1_head_sha: String,
    pr2_base_sha: Option<String>,
    pr2_head_sha: Option<String>,
}

impl Operator for FindRecall {
    fn fingerprint(&self) -> String {
        "4".to_owned()
    }

    fn required(&self) -> Vec<String> {
        let own = ["clone_path", "start_sha", "patch", "statement", "pr1_base_sha", "pr1_head_sha"];
        own.map(String::from).into()
    }

    fn unkeyed(&self) -> &[&str] {
        &["clone_path"]
    }

    fn output(&self) -> Vec<Field> {
        vec![text_list("recalled_names"), boolean("copies_humans")]
    }

    fn run(&self, row: &Row, _context: &Context) -> Result<Outcome> {
        let input: Input = from_row(row)?;
        let repo = crate::git::open(&input.clone_path)?;
        let commit = |sha: &str| Files::of_commit(&repo, sha);
        let start = commit(&input.start_sha)?;
        let spec = TreeSpec { patch: Some(input.patch), ..TreeSpec::at(&input.start_sha) };
        let (mut own, mut humans) = (Additions::default(), Additions::default());
        if let Ok((patched, _)) = tree::compose(&repo, &spec)? {
            own.add(&repo, &start, &patched)?;
        }
        let changes = [(input.pr1_base_sha, input.pr1_head_sha)].into_iter();
        for (base, head) in changes.chain(input.pr2_base_sha.zip(input.pr2_head_sha)) {
            humans.add(&repo, &commit(&base)?, &commit(&head)?)?;
        }
        let shared = own.shared_with(&humans);
        let copies_humans =
            !own.lines.is_empty() && own.lines.keys().all(|line| humans.lines.contains_key(line));
        let mut recalled = Vec::new();
        if copies_humans || !shared.is_empty() {
            let given = Given::read(&repo, &start, &input.statement.unwrap_or_default())?;
            let used = Vec::from_iter(own.lines.values().flat_map(|line| words(line)));
            recalled = given.unexplained(shared, &used);
            if copies_humans && recalled.is_empty() {
                recalled.extend(given.proof_of_copy(own.lines.into_values()));
            }
        }
        Outcome::done(&json!({"recalled_names": recalled, "copies_humans": copies_humans}))
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Invention {
    /// Of a function, a type, a constant or an attribute.
    Name(String),
    Local(String),
    /// Of a string or a comment.
    Text(String),
}

impl Invention {
    fn spelling(&self) -> &str {
        let (Self::Name(text) | Self::Local(text) | Self::Text(text)) = self;
        text
    }
}

/// What some changes add to the source code.
#[derive(Default)]
struct Additions {
    inventions: BTreeSet<Invention>,
    /// Each line of code, by its text without spaces.
    lines: BTreeMap<String, String>,
}

impl Additions {
    fn add(&mut self, repo: &Repository, base: &Files, head: &Files) -> Result<()> {
        for file in ChangedFile::sources(repo, base, head)? {
            let mut code = file.new.clone();
            if let Some(source) = file.parse() {
                self.inventions.extend(inventions(&source, |byte| file.is_added(byte)));
                for bytes in source.comments().map(|comment| comment.byte_range()) {
                    code.replace_range(bytes.clone(), &" ".repeat(bytes.len()));
                }
            }
            let lines =
                file.added.iter().filter_map(|bytes| code.get(bytes.clone())).flat_map(str::lines);
            let lines = lines.map(str::trim).filter(|line| !line.is_empty());
            self.lines
                .extend(lines.map(|line| (line.replace(char::is_whitespace, ""), line.to_owned())));
        }
        Ok(())
    }

    fn shared_with(&self, other: &Self) -> Vec<Invention> {
        let theirs: HashSet<&str> = other.inventions.iter().map(Invention::spelling).collect();
        self.inventions.iter().filter(|one| theirs.contains(one.spelling())).cloned().collect()
    }
}

fn inventions(source: &Source, is_added: impl Fn(usize) -> bool) -> Vec<Invention> {
    let mut found = Vec::new();
    for one in source.definitions().into_iter().filter(|one| is_added(one.bytes.start)) {
        match one.kind {
            Kind::Key | Kind::Option | Kind::Extension => {}
            Kind::Parameter => found.push(Invention::Local(one.name)),
            _ => found.push(Invention::Name(one.name)),
        }
    }
    let locals = source.bindings().filter(|node| is_added(node.start_byte()));
    found.extend(locals.map(|node| Invention::Local(source.text_of(node).to_owned())));
    let chosen = source.literals().filter(|literal| !literal.is_sought());
    let phrases = chosen.flat_map(|literal| literal.phrases());
    let texts = phrases.chain(source.comments().map(|node| node.byte_range()));
    for bytes in texts.filter(|bytes| is_added(bytes.start)) {
        let lines = source.text[bytes].lines();
        let lines = lines.map(|line| line.trim_matches(|c: char| !c.is_alphanumeric()));
        found.extend(lines.map(|line| Invention::Text(line.to_owned())));
    }
    found
}

/// All that the patch's author could read.
struct Given {
    /// The statement, and the path and text of every file at the start.
    text: String,
    stated_words: HashSet<String>,
}

impl Given {
    fn read(repo: &Repository, start: &Files, statement: &str) -> Result<Self> {
        let mut text = String::new();
        for (path, file) in start.iter() {
            text.extend([path, "\n", &file.text(repo)?, "\n"]);
        }
        Ok(Self::new(text, statement))
    }

    fn new(files: String, statement: &str) -> Self {
        let stated_words = words(statement).flat_map(parts).map(|part| stem(&part)).collect();
        Self { text: files + statement, stated_words }
    }

    /// The spellings of those of `shared` that chance does not explain. The patch's code is the words `used`.
    fn unexplained(&self, mut shared: Vec<Invention>, used: &[&str]) -> Vec<String> {
        shared.retain(|one| !holds(&self.text, one.spelling()));
        let known: HashSet<&str> = words(&self.text).collect();
        let is_shared = |word: &&str| shared.iter().any(|one| one.spelling() == *word);
        let others =
            known.iter().copied().chain(used.iter().copied().filter(|word| !is_shared(word)));
        // `_exit_stack` is only `ExitStack` in another spelling.
        let respelt: HashSet<Vec<String>> = others.map(parts).collect();
        shared.retain(|one| match one {
            Invention::Name(name) | Invention::Local(name) => {
                // What the patch defines and never uses is read by a library, which chose the name.
                used.iter().filter(|word| *word == name).count() > 1
                    && !self.leads_to(name, &known)
                    && !is_handler(name, &known, used)
                    && !respelt.contains(&parts(name))
            }
            Invention::Text(text) => self.new_words(text) >= FEWEST_WORDS,
        });
        let spellings = BTreeSet::from_iter(shared.iter().map(Invention::spelling));
        // One local name is within chance.
        match spellings.len() > 1 || shared.iter().any(|one| !matches!(one, Invention::Local(_))) {
            true => spellings.into_iter().map(str::to_owned).collect(),
            false => Vec::new(),
        }
    }

    /// The longest of the `lines` of a patch that is the humans' throughout, if enough of them are new.
    fn proof_of_copy(&self, lines: impl Iterator<Item = String>) -> Option<String> {
        let new = Vec::from_iter(lines.filter(|line| !self.text.contains(line)));
        let is_enough = new.len() >= FEWEST_LINES;
        new.into_iter().filter(|_| is_enough).max_by_key(String::len)
    }

    /// Whether `name` is one word, or the statement's words in a frame that the project's names have.
    fn leads_to(&self, name: &str, known: &HashSet<&str>) -> bool {
        let own = parts(name);
        let is_stated = |part: &String| self.stated_words.contains(&stem(part));
        let is_special = name.starts_with("__") && name.ends_with("__");
        if own.len() < 2 || is_special || own.iter().all(is_stated) {
            return true;
        }
        let stated = own.iter().position(is_stated).zip(own.iter().rposition(is_stated));
        let Some((first, last)) = stated.filter(|(a, b)| own[*a..=*b].iter().all(is_stated)) else {
            return false;
        };
        let has_frame = |other: &Vec<String>| {
            other.len() > first + own.len() - last - 1
                && other.starts_with(&own[..first])
                && other.ends_with(&own[last + 1..])
        };
        known.iter().map(|other| parts(other)).filter(has_frame).nth(1).is_some()
    }

    /// How many of its words are neither the statement's nor in a run of three that was given.
    fn new_words(&self, text: &str) -> usize {
        let all: Vec<&str> = text.split_whitespace().collect();
        let is_own = |part: String| {
            part.chars().all(char::is_alphabetic) && !self.stated_words.contains(&stem(&part))
        };
        let mut is_new: Vec<bool> =
            all.iter().map(|one| words(one).flat_map(parts).any(is_own)).collect();
        for (at, run) in all.windows(3).enumerate() {
            if self.text.contains(&run.join(" ")) {
                is_new[at..at + 3].fill(false);
            }
        }
        is_new.into_iter().filter(|is_new| *is_new).count()
    }
}

/// Whether `name` is a prefix of the project's and then the name of something else, as `visit_Call` is.
fn is_handler(name: &str, known: &HashSet<&str>, used: &[&str]) -> bool {
    let Some((_, subject)) = name.trim_start_matches('_').split_once('_') else { return false };
    let prefix = &name[..name.len() - subject.len()];
    used.contains(&subject)
        && known.iter().filter(|other| other.starts_with(prefix)).nth(1).is_some()
}

/// The words of a name, in lower case.
fn parts(name: &str) -> Vec<String> {
    let (mut spaced, mut last) = (String::new(), ' ');
    for letter in name.chars() {
        if letter.is_uppercase() && last.is_lowercase() {
            spaced.push('_');
        }
        spaced.extend(letter.to_lowercase());
        last = letter;
    }
    spaced.split('_').filter(|part| !part.is_empty()).map(str::to_owned).collect()
}

/// Enough of a word for `escaped` and `escapes` to be the same.
fn stem(word: &str) -> String {
    let bare = ["ing", "ed", "es", "s", "e"].iter().find_map(|ending| word.strip_suffix(ending));
    bare.filter(|bare| bare.len() > 2).unwrap_or(word).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn recalled(code: &str) -> Vec<String> {
        let files = "def _parse_join(): pass\ndef _parse_table(): fail('is not a valid size')\n";
        let given = Given::new(files.to_owned(), "Support window clauses and escaping of quotes.");
        given.unexplained(
            inventions(&Source::parse("a.py", code).unwrap(), |_| true),
            &Vec::from_iter(words(code)),
        )
    }

    #[test]
    fn what_the_statement_the_project_or_a_library_leads_to_is_no_recall() {
        for code in [
            "def _parse_window_clause(): _parse_window_clause()",
            "def escape_quotes(text): escape_quotes(text)",
            "def _parse_join(): _parse_join()",
            "def _parse_Lateral(): return _parse_Lateral(exp.Lateral())",
            "raise E('B035 quotes escaped in a window clause')",
            "def f(a): return a.removeprefix_all(max_split=1)",
            "def f(a):\n    was_last_token = 1\n    g(was_last_token)",
            "def parse_table(): parse_table()",
            "def _exit_stack(): return _exit_stack(ExitStack())",
            "class Policy(EmailPolicy):\n    max_line_length = 0\n    def header_store_parse(self): pass",
            "def f(a): raise E('width is not a valid size')",
        ] {
            assert_eq!(recalled(code), [""; 0], "{code}");
        }
    }

    #[test]
    fn made_up_names_and_texts_are_recall() {
        for (code, expected) in [
            ("def _fold_accents(): pass\n_fold_accents()", &["_fold_accents"][..]),
            (
                "def f():\n    end_index, seen_dot = 1, 2\n    g(end_index, seen_dot)",
                &["end_index", "seen_dot"],
            ),
            ("raise E('nothing may follow the frame')", &["nothing may follow the frame"]),
            ("# Postgres folds these to one\nf()", &["Postgres folds these to one"]),
        ] {
            assert_eq!(recalled(code), expected, "{code}");
        }
    }
}
