//! A crate's inline tests are compiled as one, so a test that needs a name which the code lacks
//! would cost all the others their outcomes. It is taken out of the tree instead.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde::Deserialize;

use super::inline::modules::Module;
use super::inline::{blank, test_item_at};
use crate::git::paths::normal;
use crate::sandbox::files::{read_within, write_within};

/// A name that is defined twice. To take out the test would leave the patch's own in its place.
const DUPLICATE: &str = "E0428";

/// One message of the compiler.
#[derive(Deserialize)]
pub struct Diagnostic {
    pub level: String,
    pub rendered: String,
    code: Option<Code>,
    spans: Vec<Span>,
}

#[derive(Deserialize)]
struct Code {
    code: String,
}

#[derive(Deserialize)]
struct Span {
    /// From the workspace's root.
    file_name: String,
    byte_start: usize,
    is_primary: bool,
    expansion: Option<Box<Expansion>>,
}

#[derive(Deserialize)]
struct Expansion {
    span: Span,
}

impl Diagnostic {
    /// The places that it blames, the primary first. For a macro, that is where it is called.
    fn places(&self) -> Vec<&Span> {
        let mut spans: Vec<&Span> = self.spans.iter().collect();
        spans.retain(|_| self.code.as_ref().is_none_or(|code| code.code != DUPLICATE));
        spans.sort_by_key(|span| !span.is_primary);
        let calls =
            |span| std::iter::successors(Some(span), |s: &&Span| Some(&s.expansion.as_ref()?.span));
        spans.into_iter().filter_map(|span| calls(span).last()).collect()
    }
}

pub struct SetAside<'a> {
    pub tree: &'a Path,
    /// The workspace's folder in it.
    pub root: &'a str,
    pub modules: &'a [Module],
    /// For each file that has lost more than imports, the errors that cost it.
    pub reasons: BTreeMap<String, String>,
}

impl SetAside<'_> {
    /// Takes out the test items that `errors` blame, and says whether there were any.
    pub fn take_out(&mut self, errors: &[Diagnostic]) -> Result<bool> {
        let mut blanked: BTreeMap<String, String> = BTreeMap::new();
        for error in errors {
            let blamed = error.places().into_iter().find_map(|span| {
                let file = normal(&format!("{}/{}", self.root, span.file_name))?;
                let text = read_within(self.tree, &file)?;
                let is_all_tests = self.modules.iter().any(|one| one.file == file && one.is_test);
                Some((test_item_at(&text, span.byte_start, is_all_tests)?, file, text))
            });
            let Some(((bytes, is_import), file, text)) = blamed else { continue };
            if !is_import {
                *self.reasons.entry(file.clone()).or_default() += &error.rendered;
            }
            let blanks = blank(&text[bytes.clone()]);
            blanked.entry(file).or_insert(text).replace_range(bytes, &blanks);
        }
        blanked.iter().try_for_each(|(file, text)| write_within(self.tree, file, text))?;
        Ok(!blanked.is_empty())
    }
}
