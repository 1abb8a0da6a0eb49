//! The operator `describe_change`: what a statement can take from a change's files.
//!
//! It sees one change and nothing later, so the stage that uses it for PR1 can be blind.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::change::ChangedFile;
use super::inventions::{Solution, SolutionFile};
use super::mentions::{Mentions, is_coined};
use super::notes;
use crate::engine::pipeline::operator::{Context, NoKeys, Operator, Outcome, Settings};
use crate::engine::table::column::{Field, text, text_list};
use crate::engine::table::{Row, from_row};
use crate::git::files::Files;
use crate::languages::layout::Layout;
use crate::languages::syntax::{Calls, Definition, Kind, holds};

/// A longer string is data, and no part of an interface.
const LONGEST_TEXT: usize = 400;

pub fn operator(settings: &Settings) -> Result<Box<dyn Operator>> {
    settings.parse::<NoKeys>()?;
    Ok(Box::new(DescribeChange))
}

struct DescribeChange;

#[derive(Deserialize)]
struct Input {
    clone_path: PathBuf,
    base_sha: String,
    head_sha: String,
    /// The author's own words.
    description: Option<String>,
}

#[derive(Serialize)]
struct Description {
    release_note: Option<String>,
    documentation: Option<String>,
    /// A Markdown list.
    interface: Option<String>,
    /// What the interface defines, by qualified name.
    stated_names: BTreeSet<String>,
    /// The files, types and functions that the change touches.
    components: BTreeSet<String>,
    /// Numbers that the change brings and its tests expect.
    expected_numbers: BTreeSet<String>,
}

impl Operator for DescribeChange {
    fn fingerprint(&self) -> String {
        "6".to_owned()
    }

    fn required(&self) -> Vec<String> {
        ["clone_path", "base_sha", "head_sha"].map(String::from).into()
    }

    fn unkeyed(&self) -> &[&str] {
        &["clone_path"]
    }

    fn output(&self) -> Vec<Field> {
        let texts = ["release_note", "documentation", "interface"].map(text);
        texts
            .into_iter()
            .chain(["stated_names", "components", "expected_numbers"].map(text_list))
            .collect()
    }

    fn run(&self, row: &Row, _context: &Context) -> Result<Outcome> {
        let input: Input = from_row(row)?;
        let repo = crate::git::open(&input.clone_path)?;
        let base = Files::of_commit(&repo, &input.base_sha)?;
        let head = Files::of_commit(&repo, &input.head_sha)?;
        let sides = Layout::of_both(&base, &head);
        let mut tests = Mentions::default();
        for file in ChangedFile::tests(&repo, &base, &head, |_| true)? {
            tests.add(&file);
        }
        let is_prose = |path: &str| notes::is_prose(path) && !sides.is_test_side(path);
        let prose = ChangedFile::all(&repo, &base, &head, is_prose)?;
        let solution = Solution::new(&repo, &base, &head)?;
        let (release_note, documentation) =
            (notes::release_note(&prose), notes::documentation(&prose, &solution));
        let stated = [input.description.as_deref().unwrap_or_default(), &release_note].join("\n");
        let interface = Interface { solution: &solution, tests: &tests, stated: &stated };
        let filled = |text: String| Some(text).filter(|text| !text.is_empty());
        Outcome::done(&Description {
            release_note: filled(release_note),
            documentation: filled(documentation),
            interface: filled(interface.list()),
            stated_names: interface.stated_names(),
            components: solution.files.iter().flat_map(components).collect(),
            expected_numbers: (solution.files.iter())
                .flat_map(|file| expected_numbers(file, &tests))
                .collect(),
        })
    }
}

struct Interface<'a> {
    solution: &'a Solution,
    tests: &'a Mentions,
    stated: &'a str,
}

impl Interface<'_> {
    fn list(&self) -> String {
        let mut lines = Vec::new();
        for file in &self.solution.files {
            let mut entries: Vec<String> =
                self.names(file).into_iter().map(|one| self.entry(one, file)).collect();
            entries.extend(self.errors(file).into_iter().chain(self.texts(file)));
            let module = self.solution.module(file, self.tests);
            // The ids of inline tests hold their module, and they can be put in no other file.
            let is_needed = file.change.is_new && file.has_tests;
            if !entries.is_empty() || is_needed || module.is_some_and(|name| !name.starts_with('_'))
            {
                let age = if file.change.is_new { ", a new file" } else { "" };
                lines.push(format!("- In {}{age}", code(&file.change.path)));
            }
            let mut seen = BTreeSet::new();
            let entries = entries.into_iter().filter(|entry| seen.insert(entry.clone()));
            lines.extend(entries.map(|entry| format!("  - {entry}")));
        }
        lines.join("\n")
    }

    /// The new names that the tests use or the author states, and the signatures that they need.
    fn names<'f>(&self, file: &'f SolutionFile) -> Vec<&'f Definition> {
        let mut needed = self.solution.names(file, self.tests);
        needed.retain(|one| {
            one.is_public && (one.owner.is_empty() || !self.solution.has_moved(file, one))
        });
        let is_hidden = file.change.is_new
            && file.change.stem().starts_with('_')
            && !file.change.stem().ends_with("__");
        if is_hidden && file.definitions.iter().all(|one| self.exporters(one, file).is_empty()) {
            return Vec::new();
        }
        needed.extend(file.new_definitions().filter(|one| {
            let is_code = is_coined(&one.name) || self.stated.contains(&format!("`{}", one.name));
            is_code && holds(self.stated, &one.name) && !self.solution.knows(&one.name)
        }));
        let is_needed = |one: &Definition| needed.iter().any(|other| std::ptr::eq(*other, one));
        let new: Vec<&Definition> = file.new_definitions().collect();
        let has_new_signature = |one: &Definition| {
            let name = one.qualified_name();
            let mut gained =
                new.iter().filter(|new| new.kind == Kind::Parameter && new.owner == name);
            let old = || file.old_definitions.iter().filter(|old| old.qualified_name() == name);
            let is_constructor = ["__init__", "constructor"].contains(&one.name.as_str());
            let is_called =
                self.tests.has_name(if is_constructor { &one.owner } else { &one.name });
            let commas = |one: &Definition| one.signature.matches(',').count();
            match file.source.syntax.calls {
                Calls::Names => gained.any(|parameter| is_called || is_needed(parameter)),
                Calls::Types => is_called && old().all(|old| old.signature != one.signature),
                Calls::Count => is_called && old().all(|old| commas(old) < commas(one)),
            }
        };
        let is_listed = |one: &&Definition| match one.kind {
            Kind::Parameter => false,
            Kind::Function => is_needed(one) || one.is_public && has_new_signature(one),
            _ => is_needed(one),
        };
        file.definitions.iter().filter(is_listed).collect()
    }

    /// A signature states its parameters too.
    fn stated_names(&self) -> BTreeSet<String> {
        let mut stated = BTreeSet::new();
        for file in &self.solution.files {
            stated.extend(self.names(file).into_iter().map(Definition::qualified_name));
            let parameters = file.definitions.iter().filter(|one| one.kind == Kind::Parameter);
            let parameters: Vec<_> = parameters.filter(|one| stated.contains(&one.owner)).collect();
            stated.extend(parameters.into_iter().map(Definition::qualified_name));
        }
        stated
    }

    fn entry(&self, definition: &Definition, file: &SolutionFile) -> String {
        let shown = match definition.kind {
            Kind::Function | Kind::Type => code(&definition.signature),
            Kind::Option => format!("the option {}", code(&definition.name)),
            Kind::Variable if definition.owner.is_empty() => code(&definition.name),
            _ => format!("the field {}", code(&definition.name)),
        };
        if !definition.owner.is_empty() {
            return format!("{shown}, in {}", code(&definition.owner));
        }
        let exporters = self.exporters(definition, file).into_iter();
        exporters.fold(shown, |shown, path| format!("{shown}, exported by {}", code(path)))
    }

    /// The other files that offer a top-level name as their package's.
    fn exporters(&self, definition: &Definition, file: &SolutionFile) -> Vec<&str> {
        let others = self.solution.files.iter().map(|other| &other.change).filter(|other| {
            other.path != file.change.path
                && ["__init__", "index", "mod", "lib"].contains(&other.stem())
                && other.added_texts().any(|text| holds(text, &definition.name))
        });
        others.map(|other| other.path.as_str()).collect()
    }

    /// The kinds of error or warning that the code newly gives and the tests name.
    fn errors(&self, file: &SolutionFile) -> Vec<String> {
        let added =
            file.source.identifiers().filter(|name| file.change.is_added(name.start_byte()));
        let errors = added.filter_map(|node| {
            let name = file.source.text_of(node);
            let is_kind = ["Error", "Exception", "Warning"].iter().any(|end| {
                name.len() > end.len()
                    && name.ends_with(end)
                    && name.starts_with(char::is_uppercase)
            });
            (is_kind && self.tests.has_name(name) && file.source.is_in_complaint(node))
                .then_some(())?;
            let old = |owner: &Definition| {
                let old = file
                    .old_definitions
                    .iter()
                    .find(|old| old.qualified_name() == owner.qualified_name());
                old.is_some_and(|old| holds(&file.change.old[old.bytes.clone()], name))
            };
            let owner = file.owner_of(node.start_byte());
            (!owner.is_some_and(old)).then(|| format!("{} is raised{}", code(name), within(owner)))
        });
        errors.collect()
    }

    fn texts(&self, file: &SolutionFile) -> Vec<String> {
        let phrases = self.solution.phrases(file, self.tests).into_iter();
        let entries =
            phrases.filter(|phrase| phrase.spelling.len() <= LONGEST_TEXT).map(|phrase| {
                let spelling = phrase.spelling.lines().map(str::trim).collect::<Vec<_>>().join(" ");
                format!("the text {}{}", code(&spelling), within(file.owner_of(phrase.bytes.start)))
            });
        entries.collect()
    }
}

fn within(owner: Option<&Definition>) -> String {
    owner.map(|owner| format!(", in {}", code(&owner.qualified_name()))).unwrap_or_default()
}

/// As inline code in Markdown, whatever backticks it holds.
fn code(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, padding) = ("`".repeat(longest + 1), if longest > 0 { " " } else { "" });
    format!("{fence}{padding}{text}{padding}{fence}")
}

fn components(file: &SolutionFile) -> Vec<String> {
    let is_touched = |one: &&Definition| {
        let overlaps =
            |new: &std::ops::Range<usize>| new.start < one.bytes.end && one.bytes.start < new.end;
        !one.signature.is_empty() && file.change.added.iter().any(overlaps)
    };
    let names = file.definitions.iter().filter(is_touched).map(|one| one.name.as_str());
    names.chain([file.change.stem()]).map(str::to_lowercase).collect()
}

/// A number under 10, or a power of it, is in many a test by chance.
fn expected_numbers(file: &SolutionFile, tests: &Mentions) -> Vec<String> {
    let added = file.source.numbers().filter(|node| file.change.is_added(node.start_byte()));
    let telling = added.map(|node| file.source.text_of(node)).filter(|number| {
        let is_round =
            number.trim_end_matches(['0', '.', '_']).trim_start_matches(['0', '.']) == "1";
        number.trim_end_matches(".0").len() > 1
            && !is_round
            && tests.numbers.contains(*number)
            && !holds(&file.change.old, number)
    });
    telling.map(str::to_owned).collect()
}
