//! What a solution made up, and tests mention: all that another right solution might word otherwise.

use std::collections::HashSet;
use std::ops::Range;

use anyhow::Result;
use git2::Repository;

use super::change::ChangedFile;
use super::mentions::{Mentions, is_coined};
use crate::funnel::validate::tree::mixed;
use crate::git::files::Files;
use crate::languages::layout::Layout;
use crate::languages::syntax::{Definition, Kind, Source, holds, words};
use crate::languages::{inline, layout};

/// The source files that a solution changed, beside the code that it started from.
pub struct Solution {
    pub files: Vec<SolutionFile>,
    /// Every source file of the start, joined.
    known: String,
    /// What the changed files defined at the start, by qualified name.
    defined: HashSet<String>,
}

pub struct SolutionFile {
    pub change: ChangedFile,
    pub source: Source,
    pub definitions: Vec<Definition>,
    pub old_definitions: Vec<Definition>,
    /// Whether it has inline tests, which are blank in `change` and `source`.
    pub has_tests: bool,
}

/// Some fixed text of a string.
pub struct Phrase<'a> {
    pub bytes: Range<usize>,
    pub text: &'a str,
    /// The whole string, as the code spells it.
    pub spelling: &'a str,
    /// Whether its author was free to word it: a message or a coined name, and not output that a
    /// standard decides.
    pub is_free: bool,
}

impl Solution {
    pub fn new(repo: &Repository, start: &Files, end: &Files) -> Result<Self> {
        let sides = Layout::read(repo, start, end);
        let [old, _] = mixed::sides(repo, start, &Files::default(), &sides)?;
        let [new, _] = mixed::sides(repo, end, start, &sides)?;
        let is_code = |path: &str| {
            layout::language(path).is_some()
                && !sides.is_test_side(path)
                && !layout::is_documentation(path)
        };
        let mut files = Vec::new();
        let is_changed = |path: &str| is_code(path) && start.get(path) != end.get(path);
        for change in ChangedFile::all(repo, &old, &new, is_changed)? {
            let Some(source) = change.parse() else { continue };
            let old = Source::parse(&change.path, change.old.as_str());
            let old_definitions = old.map(|old| old.definitions()).unwrap_or_default();
            let definitions = source.definitions();
            let has_tests =
                sides.is_mixed(&change.path) && inline::has_tests(&end.text(repo, &change.path)?);
            files.push(SolutionFile { change, source, definitions, old_definitions, has_tests });
        }
        let start = &old;
        let old =
            files.iter().flat_map(|file| &file.old_definitions).filter(|one| !one.is_property());
        let mut defined: HashSet<String> = old.map(Definition::qualified_name).collect();
        let mut known = String::new();
        for (path, file) in start.iter().filter(|(path, _)| is_code(path)) {
            let text = file.text(repo)?;
            known.extend([path, "\n", &text, "\n"]);
            let removed = (!end.contains(path)).then(|| Source::parse(path, text)).flatten();
            let removed =
                removed.iter().flat_map(Source::definitions).filter(|one| !one.is_property());
            defined.extend(removed.map(|one| one.qualified_name()));
        }
        Ok(Self { files, known, defined })
    }

    /// Whether the code at the start has this text anywhere.
    pub fn knows(&self, text: &str) -> bool {
        holds(&self.known, text)
    }

    /// Whether another file had it, or the function or type that it belongs to, at the start.
    pub fn has_moved(&self, file: &SolutionFile, definition: &Definition) -> bool {
        let name = definition.qualified_name();
        let outermost = name.split('.').next().unwrap_or_default();
        // A copy leaves its original in a file that has not changed.
        let is_copied = file.new_definitions().any(|one| {
            let head = one.signature.split_inclusive(['(', ':', '<']).next().unwrap_or_default();
            one.owner.is_empty() && one.name == outermost && file.change.is_new && self.knows(head)
        });
        is_copied || self.defined.contains(&name)
    }

    /// The definitions that `file` did not have and that the tests may use.
    pub fn names<'a>(&self, file: &'a SolutionFile, tests: &Mentions) -> Vec<&'a Definition> {
        let is_used = |one: &&Definition| match one.kind {
            Kind::Extension => false,
            Kind::Option => tests.has_key(&one.name) && !self.knows(&one.name),
            Kind::Parameter => {
                let function = one.owner.trim_end_matches(".__init__").rsplit('.').next();
                let is_called = function.is_some_and(|name| tests.has_name(name));
                tests.has_name(&one.name) && !self.knows(&one.name)
                    || tests.has_key(&one.name) && is_called
            }
            Kind::Key => tests.has_name(&one.name) && !self.knows(&one.name),
            _ => tests.has_name(&one.name),
        };
        file.new_definitions().filter(is_used).collect()
    }

    /// The name by which a new file is imported, if the tests hold it and the start does not.
    pub fn module<'a>(&self, file: &'a SolutionFile, tests: &Mentions) -> Option<&'a str> {
        let stem = file.change.stem();
        let is_imported_by_name = file.source.syntax.imports_files
            && !["", "__init__", "__main__", "index", "mod", "lib", "main"].contains(&stem);
        let is_used = words(stem).all(|word| tests.has_name(word));
        (file.change.is_new && is_imported_by_name && is_used && !self.knows(stem)).then_some(stem)
    }

    /// The texts that `file` gains, that the start has nowhere, and that the tests may look for.
    pub fn phrases<'a>(&self, file: &'a SolutionFile, tests: &Mentions) -> Vec<Phrase<'a>> {
        let mut phrases = Vec::new();
        for literal in file.source.literals() {
            let places = literal.phrases().into_iter();
            for bytes in places.filter(|bytes| file.change.is_added(bytes.start)) {
                let text = &file.source.text[bytes.clone()];
                let is_message = !literal.is_sought()
                    && (is_prose(text) || file.source.is_in_complaint(literal.node));
                let is_checked = if is_message { tests.quotes(text) } else { tests.has_text(text) };
                if text.len() > 2 && is_checked && !self.knows(text) {
                    let is_free =
                        is_message || is_coined(text) || file.is_variable_of_environment(&bytes);
                    phrases.push(Phrase { bytes, text, spelling: literal.spelling(), is_free });
                }
            }
        }
        phrases
    }
}

impl SolutionFile {
    /// Each once. Special methods are left out: the language names those.
    pub fn new_definitions(&self) -> impl Iterator<Item = &Definition> {
        let identity =
            |one: &Definition| (one.qualified_name(), one.is_property().then_some(one.kind));
        let mut seen: HashSet<_> = self.old_definitions.iter().map(identity).collect();
        self.definitions.iter().filter(move |one| {
            let is_special = one.name.starts_with("__") && one.name.ends_with("__")
                || ["self", "cls", "constructor", "_"].contains(&one.name.as_str());
            !is_special && self.change.is_added(one.bytes.start) && seen.insert(identity(one))
        })
    }

    /// Elsewhere a name in capitals is as likely to be a standard's keyword.
    fn is_variable_of_environment(&self, bytes: &Range<usize>) -> bool {
        let line = self.source.text[..bytes.start].rsplit('\n').next().unwrap_or_default();
        let name = &self.source.text[bytes.clone()];
        name.contains('_') && words(name).eq([name]) && line.to_lowercase().contains("env")
    }

    /// The innermost public function or type around `byte`.
    pub fn owner_of(&self, byte: usize) -> Option<&Definition> {
        self.definitions
            .iter()
            .rfind(|one| one.is_public && !one.signature.is_empty() && one.bytes.contains(&byte))
    }
}

/// Two words in lower case, one after the other.
fn is_prose(text: &str) -> bool {
    let is_word = |part: &str| {
        let part = part.trim_end_matches([',', ':', ';', '.']);
        part.chars().all(char::is_alphabetic) && part.contains(char::is_lowercase)
    };
    text.split(' ').collect::<Vec<_>>().windows(2).any(|pair| pair.iter().all(|part| is_word(part)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_method_is_new_although_a_use_of_its_name_comes_first() {
        let old = "class Box {\n  put(s) { this.flush(s.trim()) }\n}\n";
        let new = "class Box {\n  put(s) { this.flush(s.trim()) }\n  flush() {}\n  trim() {}\n}\n";
        let [old_source, source] = [old, new].map(|text| Source::parse("a.js", text).unwrap());
        let added = std::iter::once(old.len() - 2..new.len() - 2).collect();
        let change = ChangedFile {
            path: "a.js".into(),
            is_new: false,
            old: old.into(),
            new: new.into(),
            added,
        };
        let (definitions, old_definitions) = (source.definitions(), old_source.definitions());
        let file = SolutionFile { change, source, definitions, old_definitions, has_tests: false };
        let names: Vec<String> = file.new_definitions().map(Definition::qualified_name).collect();
        assert_eq!(names, ["Box.flush", "Box.trim"]);
    }
}
