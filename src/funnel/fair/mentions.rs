//! What the new lines of some tests name. A test cannot need a word that it does not hold.

use std::collections::{BTreeSet, HashSet};

use super::change::ChangedFile;
use crate::languages::syntax::{Kind, holds, words};

/// A shorter text stands in many a message by chance.
const SHORTEST_QUOTE: usize = 4;

#[derive(Default)]
pub struct Mentions {
    names: HashSet<String>,
    /// The keys of the objects that the tests make, and the arguments that they name.
    keys: HashSet<String>,
    /// Each string and each line of a fixture, as its words in lower case.
    texts: BTreeSet<String>,
    /// Those that the tests expect.
    pub numbers: BTreeSet<String>,
}

impl Mentions {
    pub fn add(&mut self, file: &ChangedFile) {
        let Some(source) = file.parse() else {
            for line in file.added_texts().flat_map(str::lines) {
                self.add_text(line);
                self.keys.extend(words(line).map(str::to_owned));
                self.names.extend(words(line).map(str::to_owned));
            }
            return;
        };
        let is_added = |node: &tree_sitter::Node| file.is_added(node.start_byte());
        let text = |node| source.text_of(node).to_owned();
        self.names.extend(source.identifiers().filter(is_added).map(text));
        let numbers = source.numbers().filter(is_added);
        self.numbers.extend(numbers.filter(|node| source.is_in_assertion(*node)).map(text));
        let keys = source.definitions().into_iter().filter(|one| one.kind == Kind::Key);
        self.keys.extend(keys.filter(|key| file.is_added(key.bytes.start)).map(|key| key.name));
        let named = source.nodes().filter(|node| node.kind() == "keyword_argument");
        self.keys.extend(
            named.filter_map(|node| node.child_by_field_name("name")).filter(is_added).map(text),
        );
        for literal in source.literals() {
            let bytes = literal.node.byte_range();
            if !file.added.iter().any(|new| new.start < bytes.end && bytes.start < new.end) {
                continue;
            }
            self.add_text(literal.text());
            // A string may be a name to patch, a path to import, or code for the project to run.
            let is_prose = literal.text().contains(' ') && !literal.text().contains(['(', '=']);
            let is_name = |word: &&str| !is_prose || is_coined(word);
            self.names.extend(words(literal.text()).filter(is_name).map(str::to_owned));
        }
    }

    fn add_text(&mut self, text: &str) {
        self.texts.insert(plain(&text.replace("\\n", " ").replace("\\b", " ")));
    }

    pub fn has_name(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    pub fn has_key(&self, name: &str) -> bool {
        self.keys.contains(name)
    }

    /// Whether a test holds the whole of `phrase`.
    pub fn has_text(&self, phrase: &str) -> bool {
        let phrase = plain(phrase);
        !phrase.is_empty() && self.texts.iter().any(|text| holds(text, &phrase))
    }

    /// Whether a test holds two of its words in a row, or has a text that is part of it.
    pub fn quotes(&self, message: &str) -> bool {
        let message = plain(message);
        let words: Vec<&str> = message.split(' ').collect();
        let is_part = |text: &String| text.len() >= SHORTEST_QUOTE && message.contains(text);
        self.has_text(&message)
            || self.texts.iter().any(is_part)
            || words.windows(2).any(|pair| self.has_text(&pair.join(" ")))
    }
}

/// Patterns escape and leave out punctuation, so only words are compared.
fn plain(text: &str) -> String {
    words(&text.to_lowercase()).collect::<Vec<_>>().join(" ")
}

/// Whether `text` is one name of several words, or a flag: no standard spells those for everyone.
pub fn is_coined(text: &str) -> bool {
    let has_hump = text
        .as_bytes()
        .windows(2)
        .any(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase());
    let is_snake = text.trim_matches('_').contains('_') && text.contains(char::is_lowercase);
    let is_one_name = words(text).eq([text]);
    is_one_name && (has_hump || is_snake) || text.starts_with("--") && !text.contains(' ')
}
