//! The operator `split_diff`: a change as a source patch, a test patch and the tests to run.

use std::path::PathBuf;

use anyhow::Result;
use git2::Repository;
use serde::{Deserialize, Serialize};

use super::{by_recipe, cases, chosen, mixed, touched};
use crate::engine::pipeline::operator::{Context, Operator, Outcome, Settings};
use crate::engine::table::column::{self, Field};
use crate::engine::table::{Row, from_row};
use crate::funnel::validate::draw::Suite;
use crate::git::files::Files;
use crate::git::patch;
use crate::languages::environment::Override;
use crate::languages::layout::{self, Layout};
use crate::languages::{of_path, recipe};

/// A change this large is a vendored drop or a rewrite, and no task.
const MAX_PATCH_BYTES: usize = 32 << 20;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SplitDiff {
    /// How many cases of a suite of sample folders run; 0 for all.
    pub(super) max_cases: usize,
    /// Where every chosen test file is new, how many older ones from their folders run too.
    /// Default: `0`.
    pub(super) neighbours: usize,
    /// The overrides of the environment stages. One with `test` decides the runner, by the column `repo`.
    pub(super) recipes: Vec<Override>,
    #[serde(skip)]
    pub(super) suite: Suite,
}

#[derive(Deserialize)]
struct Input {
    repo: Option<String>,
    clone_path: PathBuf,
    base_sha: String,
    head_sha: String,
}

#[derive(Default, Serialize)]
pub struct Split {
    pub patch: String,
    pub test_patch: String,
    pub test_files: Vec<String>,
    /// To run besides them, if none of their tests fails before the change.
    wider_test_files: Vec<String>,
    /// A test whose id holds one of these is new or changed, or uses something that is.
    pub touched_names: Vec<String>,
    /// Test files that the change leaves alone, those likeliest to notice a fault in its code first.
    pub other_test_files: Vec<String>,
    pub runner: Option<&'static str>,
    language: Option<&'static str>,
    /// Changed files whose blobs the clone lacks.
    skipped_files: usize,
}

impl Split {
    fn is_too_large(&self) -> bool {
        self.patch.len() + self.test_patch.len() > MAX_PATCH_BYTES
    }
}

impl SplitDiff {
    pub fn create(settings: &Settings) -> Result<Box<dyn Operator>> {
        let keys: Self = settings.parse_with_params(&["max_cases", "recipes"])?;
        Ok(Box::new(Self { suite: settings.param("suite")?, ..keys }))
    }
}

impl Operator for SplitDiff {
    fn fingerprint(&self) -> String {
        let has_command = self.recipes.iter().any(|recipe| recipe.test.is_some());
        let recipes =
            if has_command { crate::engine::digest(&self.recipes) } else { String::new() };
        format!("8 {} {} {}{recipes}", self.max_cases, self.neighbours, self.suite == Suite::Whole)
    }

    fn required(&self) -> Vec<String> {
        ["clone_path", "base_sha", "head_sha"].map(str::to_owned).into()
    }

    fn unkeyed(&self) -> &[&str] {
        &["clone_path"]
    }

    fn output(&self) -> Vec<Field> {
        vec![
            column::text("patch"),
            column::text("test_patch"),
            column::text_list("test_files"),
            column::text_list("wider_test_files"),
            column::text_list("touched_names"),
            column::text_list("other_test_files"),
            column::text("runner"),
            column::text("language"),
            column::int("skipped_files"),
        ]
    }

    fn run(&self, row: &Row, _context: &Context) -> Result<Outcome> {
        let input: Input = from_row(row)?;
        let repo = crate::git::open(&input.clone_path)?;
        let mut split = split(&repo, &input.base_sha, &input.head_sha, self)?;
        let (name, shas) = (input.repo.unwrap_or_default(), [&*input.base_sha, &input.head_sha]);
        if let Some(files) = by_recipe::choose(&self.recipes, &name, &repo, shas)? {
            split.language = files.iter().find_map(|path| layout::any_language(path));
            (split.test_files, split.runner) = (files, Some(recipe::RUNNER));
        }
        if split.is_too_large() {
            Outcome::rejected("diff_too_large", &Split::default())
        } else if split.test_files.is_empty() {
            Outcome::rejected("no_tests", &split)
        } else if split.runner.is_none() {
            Outcome::rejected("unknown_runner", &split)
        } else if split.patch.is_empty() {
            Outcome::rejected("no_source_change", &split)
        } else {
            Outcome::done(&split)
        }
    }
}

pub fn split(
    repo: &Repository,
    base_sha: &str,
    head_sha: &str,
    settings: &SplitDiff,
) -> Result<Split> {
    let (base, head) = (Files::of_commit(repo, base_sha)?, Files::of_commit(repo, head_sha)?);
    let layout = Layout::read(repo, &base, &head);
    let mut inline_tests = Vec::new();
    let (mut split, mut test_side) = (Split::default(), Vec::new());
    for path in base.differences(&head) {
        match patch::render(repo, &path, base.get(&path), head.get(&path))? {
            None => split.skipped_files += 1,
            Some(text) if layout.is_test_side(&path) => {
                split.test_patch += &text;
                test_side.push(path);
            }
            Some(text) if layout.is_mixed(&path) => {
                let parted = mixed::part(repo, &path, base.get(&path), head.get(&path))?;
                let [code, tests] = parted.patches.unwrap_or([text, String::new()]);
                split.patch += &code;
                split.test_patch += &tests;
                inline_tests.extend(parted.changes_tests.then_some(path));
            }
            Some(text) => split.patch += &text,
        }
        if split.is_too_large() {
            return Ok(split);
        }
    }
    if let Some(tests) = chosen::choose(repo, &head, &layout, &test_side)? {
        (split.test_files, split.language, split.runner) =
            (tests.files, Some(tests.language), tests.runner);
        split.wider_test_files = tests.wider;
        if settings.neighbours > 0 && !split.test_files.iter().any(|path| base.contains(path)) {
            let older = chosen::neighbours(repo, &head, &layout, &split.test_files);
            split.test_files.extend(older.into_iter().take(settings.neighbours));
        }
        if settings.max_cases > 0 {
            split.test_files.extend(cases::choose(&head, &test_side, settings.max_cases));
        }
    }
    if split.test_files.is_empty() && inline_tests.is_empty() {
        inline_tests = mixed::readers(repo, &head, &layout, &test_side)?;
    }
    if let Some(first) = inline_tests.first()
        && let Some((rules, language)) = of_path(first)
        && split.language.is_none_or(|chosen| chosen == language)
    {
        (split.language, split.runner) = (Some(language), rules.runner_of(repo, &head, first)?);
        split.test_files.splice(0..0, inline_tests);
    }
    split.touched_names = touched::names(repo, [&base, &head], &test_side, &split.test_files)?;
    let is_whole = settings.suite == Suite::Whole;
    split.other_test_files =
        chosen::others(repo, [&base, &head], &layout, &split.test_files, is_whole)?;
    Ok(split)
}
