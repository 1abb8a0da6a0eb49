//! What a change says of itself in its files: its release note, and the documentation that it adds.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::change::ChangedFile;
use super::inventions::Solution;
use crate::git::paths;
use crate::languages::layout;

/// A change that adds more lines to a changelog compiles a release.
const LONGEST_ENTRY: usize = 30;
/// Bytes of documentation in one statement.
const ROOM: usize = 3000;

/// Headings, rules, and the front matter of a changeset.
static FURNITURE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = concat!(
        r#"(?im)^(?:#+ .*|.+\r?\n[-=~^*+]{3,}|[-=~^*+]{3,}|\[[^\]]+\]: \S+|['"][^'"]+['"]: \w+"#,
        r"|(?:v(?:ersion )?)?\d+\.\d+.{0,30}|\(?unreleased\)?|released .{0,20}|[a-z]+(?: [a-z]+)?:)\r?$"
    );
    Regex::new(pattern).expect("the pattern is valid")
});
static COMMENT_MARK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^[ \t]*(?:/\*+|\*/|\*|//[/!]?) ?| ?\*/$").expect("the pattern is valid")
});

/// Whether a person reads this file to learn what the project does.
pub fn is_prose(path: &str) -> bool {
    let name = paths::file_name(path).to_lowercase();
    let is_upkeep = ["authors", "contribut", "license", "credits", "thanks", "require", "agents"]
        .iter()
        .any(|word| name.contains(word));
    let is_text = name
        .rsplit_once('.')
        .is_none_or(|(_, extension)| ["md", "mdx", "rst", "adoc", "txt"].contains(&extension));
    !is_upkeep
        && !path.starts_with(".github/")
        && (is_changelog(path) || layout::is_documentation(path) && is_text)
}

fn is_changelog(path: &str) -> bool {
    let path = path.to_lowercase();
    let names = ["change", ".change", "news", "history", "release", "whats"];
    let is_named = |part: &str| names.iter().any(|name| part.starts_with(name));
    layout::language(&path).is_none()
        && (path.split('/').take(1).any(is_named)
            || layout::is_documentation(&path) && path.split('/').any(is_named))
}

pub fn release_note(files: &[ChangedFile]) -> String {
    let entries = files.iter().filter(|file| is_changelog(&file.path)).map(|file| {
        // Lines that were only reworded or wrapped again belong to other changes.
        let added = file.added_texts().filter(|text| !was_there(text, &file.old));
        FURNITURE.replace_all(&added.collect::<String>(), "").trim().to_owned()
    });
    let mut entries: Vec<String> =
        entries.filter(|entry| (1..=LONGEST_ENTRY).contains(&entry.lines().count())).collect();
    entries.dedup();
    entries.join("\n\n")
}

fn was_there(text: &str, old: &str) -> bool {
    let words: Vec<&str> = text.split_whitespace().collect();
    let runs = words.windows(5).map(|run| run.join(" "));
    2 * runs.filter(|run| old.contains(run)).count() > words.len().saturating_sub(4)
}

/// Whether the old text has this line but for a word, as when a typo is mended.
fn is_retouched(line: &str, old: &str) -> bool {
    let words: Vec<&str> = line.split_whitespace().collect();
    let is_alike = |other: &str| {
        let others: Vec<&str> = other.split_whitespace().collect();
        let mut differing = words.iter().zip(&others).filter(|(a, b)| a != b);
        others.len() == words.len()
            && differing.next().is_none_or(|(a, b)| strsim::levenshtein(a, b) <= 2 && a.len() > 4)
            && differing.next().is_none()
    };
    old.lines().filter(|other| other.trim().len().abs_diff(line.trim().len()) <= 2).any(is_alike)
}

/// The paragraphs that a change adds to or alters in its public docstrings, then in its manual.
pub fn documentation(files: &[ChangedFile], solution: &Solution) -> String {
    let mut parts = Vec::new();
    for file in &solution.files {
        let public = file.definitions.iter().filter(|one| one.is_public);
        for definition in public.filter(|_| !is_internal(&file.change.path)) {
            let Some(bytes) = definition.documentation.clone() else { continue };
            let text = new_paragraphs(&file.change, bytes);
            let text = dedented(&COMMENT_MARK.replace_all(&text, ""));
            parts.push((definition.qualified_name(), text));
        }
    }
    for file in files.iter().filter(|file| !is_changelog(&file.path)) {
        parts.push((file.path.clone(), new_paragraphs(file, 0..file.new.len())));
    }
    let mut text = String::new();
    for (place, part) in parts.iter().filter(|(_, part)| part.split_whitespace().count() > 3) {
        if text.len() + part.len() <= ROOM && !text.contains(part.trim()) {
            text += &format!("For `{place}`:\n\n{}\n\n", part.trim());
        }
    }
    text.trim_end().to_owned()
}

/// Comments on a project's inner parts tell how it is built, and not what it does.
fn is_internal(path: &str) -> bool {
    path.split('/').any(|part| part == "internal" || part == "_internal")
}

/// Within `bytes`, the short paragraphs that have an added line, and the added lines of long ones.
fn new_paragraphs(file: &ChangedFile, bytes: Range<usize>) -> String {
    let mut start = bytes.start;
    let lines: Vec<(bool, &str)> = (file.new[bytes].split_inclusive('\n'))
        .map(|line| {
            start += line.len();
            (file.is_added(start - 1) && !is_retouched(line, &file.old), line)
        })
        .collect();
    let is_blank =
        |line: &(bool, &str)| line.1.trim_matches([' ', '\t', '\r', '\n', '*', '/']).is_empty();
    let mut paragraphs = Vec::new();
    for paragraph in lines.split(is_blank).filter(|lines| lines.iter().any(|line| line.0)) {
        let is_whole = paragraph.len() <= 6
            || file.is_new
            || paragraph.iter().any(|line| line.1.contains("```"));
        let shown = paragraph.iter().filter(|(is_added, _)| is_whole || *is_added);
        paragraphs.push(shown.map(|(_, line)| line.trim_end()).collect::<Vec<_>>().join("\n"));
    }
    paragraphs.join("\n\n")
}

/// A docstring's first line has no indentation of its own.
fn dedented(text: &str) -> String {
    let indents = text.lines().map(|line| (line.len(), line.trim_start_matches(' ').len()));
    let indents = indents.filter(|&(_, rest)| rest > 0).map(|(all, rest)| all - rest);
    let margin = " ".repeat(indents.filter(|&indent| indent > 0).min().unwrap_or(0));
    text.lines()
        .map(|line| line.strip_prefix(&margin).unwrap_or(line))
        .collect::<Vec<_>>()
        .join("\n")
}
