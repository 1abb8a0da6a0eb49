//! The operator `mutate_fix`: do the held-out tests notice when the fix is slightly wrong?

use anyhow::Result;
use git2::Repository;
use serde::Deserialize;
use serde_json::json;

use super::change::ChangedFile;
use crate::engine::pipeline::operator::{Outcome, Settings};
use crate::engine::table::column::{Field, int, text_list};
use crate::engine::table::{Row, from_row};
use crate::funnel::validate::probe::{Prober, Search};
use crate::funnel::validate::tree;
use crate::git::files::{File, Files};
use crate::languages::syntax::{Edit, edited};
use crate::model::report::{self, Report, StateStatus};
use crate::model::state::TreeSpec;

pub struct MutateFix;

/// The row also has the columns of a [`TreeSpec`], which give the reference with the held-out tests.
#[derive(Deserialize)]
struct Input {
    held_out_tests: Vec<String>,
    max_mutants: usize,
}

impl Search for MutateFix {
    const REQUIRED: &[&str] = &["held_out_tests", "max_mutants"];

    fn new(_settings: &Settings) -> Result<Self> {
        Ok(Self)
    }

    fn fingerprint(&self) -> String {
        "1".into()
    }

    fn output() -> Vec<Field> {
        vec![int("mutants"), int("mutants_caught"), text_list("survivors")]
    }

    fn run(&self, row: &Row, repo: &Repository, prober: &Prober) -> Result<Outcome> {
        let (input, mut job): (Input, _) = (from_row(row)?, prober.job()?);
        let fixed = match tree::compose(repo, &TreeSpec { overlay_sha: None, ..job.tree.clone() })?
        {
            Ok((files, _)) => files,
            Err((status, _)) => return Outcome::rejected(report::name(status), &json!({})),
        };
        let head = Files::of_commit(repo, &job.tree.source_sha)?;
        let files = ChangedFile::sources(repo, &head, &fixed)?;
        let all: Vec<(&ChangedFile, Edit)> = files.iter().flat_map(mutations).collect();

        (job.tree.transplant_base_sha, job.tree.transplant_head_sha) = (None, None);
        let (mut caught, mut survivors) = (0, Vec::new());
        let count = input.max_mutants.min(all.len());
        for (file, edit) in (0..count).map(|turn| &all[turn * all.len() / count]) {
            let (mut mutant, text) = (fixed.clone(), edited(&file.new, [edit]));
            let changed =
                fixed.get(&file.path).map(|old| File::edited(old.mode, text.into_bytes()));
            mutant.set(&file.path, changed.as_ref());
            job.tree.patch = Some(crate::git::diff::diff_files(repo, &head, &mutant)?);
            let report = prober.hurry(job.clone())?;
            // Tests that are as slow with the fix itself can tell nothing in a hurry.
            if report.has_timed_out() && prober.hurry(prober.job()?)?.has_timed_out() {
                return Outcome::rejected("too_slow", &json!({}));
            }
            match is_caught(&report, &input.held_out_tests) {
                Some(true) => caught += 1,
                Some(false) => survivors.push(described(file, edit)),
                None => {}
            }
        }
        let mutants = caught + survivors.len();
        Outcome::done(
            &json!({"mutants": mutants, "mutants_caught": caught, "survivors": survivors}),
        )
    }
}

/// Those within the lines that the fix adds.
fn mutations(file: &ChangedFile) -> Vec<(&ChangedFile, Edit)> {
    let all = file.parse().map(|source| source.mutations()).unwrap_or_default();
    all.into_iter()
        .filter(|edit| file.is_added(edit.bytes.start))
        .map(|edit| (file, edit))
        .collect()
}

/// `None` for a mutant that does not build or load, which says nothing of the tests.
fn is_caught(report: &Report, tests: &[String]) -> Option<bool> {
    let has_run = |id: &String| {
        report.result(id).is_some_and(|test| !test.message.starts_with("does not compile"))
    };
    let is_valid = report.state_status == StateStatus::Ran && tests.iter().all(has_run);
    is_valid.then(|| !tests.iter().all(|id| report.passed(id)))
}

fn described(file: &ChangedFile, edit: &Edit) -> String {
    let line = file.new[..edit.bytes.start].matches('\n').count() + 1;
    let [old, new] = [&file.new[edit.bytes.clone()], &edit.text].map(|text| text.lines().next());
    format!("{}:{line}: `{}` as `{}`", file.path, old.unwrap_or_default(), new.unwrap_or_default())
}
