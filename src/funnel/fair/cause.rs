//! The operator `locate_cause`: the commit from which a fix's tests fail as they do just before it.
//!
//! Each suspect is tested before and after. Once the tests pass anywhere, history is bisected from
//! there, so the cause of a regression is found whether or not it is a suspect.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use git2::{Oid, Repository};
use serde::Deserialize;
use serde_json::json;

use crate::engine::pipeline::operator::{Outcome, Settings};
use crate::engine::table::column::{Field, int, text};
use crate::engine::table::{Row, from_row};
use crate::funnel::validate::job::Job;
use crate::model::report::{TestOutcome, TestResult};
use crate::funnel::validate::probe::{Prober, Search};
use crate::model::state::TreeSpec;

/// How many commits before the oldest failing suspect the tests are tried, if none of them passes.
const LOOK_BACK: usize = 256;

/// A search among slow tests is given up after this, since one fix must not hold up a run.
const PATIENCE: Duration = Duration::from_secs(300);

pub struct LocateCause;

/// The row also has the columns of a [`TreeSpec`]: the fix's base, with the fix's tests overlaid.
#[derive(Deserialize)]
struct Input {
    /// Likeliest first.
    suspects: Vec<Suspect>,
    /// The tests that the fix makes pass, with how they fail just before it.
    failures: Vec<Failure>,
    /// Whether all of them run out of time there.
    #[serde(default)]
    hangs: bool,
}

#[derive(Deserialize)]
struct Suspect {
    base_sha: String,
    head_sha: String,
}

#[derive(Deserialize)]
struct Failure {
    test_id: String,
    message: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Passes,
    FailsAlike,
    /// The tests do not run there, or fail for another reason, such as a missing feature.
    Other,
}

impl Search for LocateCause {
    const REQUIRED: &[&str] = &["suspects", "failures", "overlay_base_sha", "overlay_sha"];

    fn new(_settings: &Settings) -> Result<Self> {
        Ok(Self)
    }

    fn fingerprint(&self) -> String {
        "1".into()
    }

    fn output() -> Vec<Field> {
        vec![text("cause_sha"), text("finding"), int("trials")]
    }

    fn run(&self, row: &Row, repo: &Repository, prober: &Prober) -> Result<Outcome> {
        let (input, spec): (Input, TreeSpec) = (from_row(row)?, from_row(row)?);
        let (trials, started) = (Cell::new(0), Instant::now());
        let test = |commit: Oid| {
            for form in ["files", "hunks"] {
                ensure!(started.elapsed() < PATIENCE, OutOfTime);
                trials.set(trials.get() + 1);
                let (source_sha, overlay_form) = (commit.to_string(), Some(form.to_owned()));
                let tree = TreeSpec { source_sha, overlay_form, ..spec.clone() };
                let report = match input.hangs {
                    true => prober.hurry(Job { tree, ..prober.job()? })?,
                    false => prober.test(&tree)?,
                };
                let is_alike = |(failure, now): (&Failure, &TestResult)| match input.hangs {
                    true => now.outcome == TestOutcome::TimedOut,
                    false => now.fails_like(failure.message.as_deref()),
                };
                let ran =
                    || input.failures.iter().filter_map(|f| Some((f, report.result(&f.test_id)?)));
                if input.failures.iter().any(|failure| report.passed(&failure.test_id)) {
                    return Ok(Verdict::Passes);
                } else if ran().any(is_alike) {
                    return Ok(Verdict::FailsAlike);
                } else if ran().next().is_some() {
                    break;
                }
            }
            Ok(Verdict::Other)
        };
        let history = History { repo, test: &test };
        let found = history.locate(&input.suspects, Oid::from_str(&spec.source_sha)?);
        let trials = trials.get();
        match found {
            Ok(Some((commit, finding))) => Outcome::done(
                &json!({ "cause_sha": commit.to_string(), "finding": finding, "trials": trials }),
            ),
            Ok(None) => Outcome::rejected("not_found", &json!({ "trials": trials })),
            Err(error) if error.is::<OutOfTime>() => {
                Outcome::rejected("too_slow", &json!({ "trials": trials }))
            }
            Err(error) => Err(error),
        }
    }
}

#[derive(Debug)]
struct OutOfTime;

impl std::fmt::Display for OutOfTime {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the search took too long")
    }
}

struct History<'a> {
    repo: &'a Repository,
    test: &'a dyn Fn(Oid) -> Result<Verdict>,
}

impl History<'_> {
    /// The commit, and `regression` if the tests passed before it or else `first_failure`.
    fn locate(
        &self,
        suspects: &[Suspect],
        mut failing: Oid,
    ) -> Result<Option<(Oid, &'static str)>> {
        // The cause is no later than `failing`, and later than every commit of `earlier`.
        let mut earlier: Vec<Oid> = Vec::new();
        for suspect in suspects {
            let (base, head) =
                (Oid::from_str(&suspect.base_sha)?, Oid::from_str(&suspect.head_sha)?);
            if !self.precedes(head, failing) || earlier.iter().any(|&one| self.precedes(head, one))
            {
                continue;
            }
            match if head == failing { Verdict::FailsAlike } else { (self.test)(head)? } {
                Verdict::Passes => return self.bisect(head, failing),
                Verdict::Other => earlier.push(head),
                Verdict::FailsAlike => match (self.test)(base)? {
                    Verdict::Passes => return Ok(Some((head, "regression"))),
                    Verdict::Other => return Ok(Some((head, "first_failure"))),
                    Verdict::FailsAlike => failing = base,
                },
            }
        }
        // A fault that came with no suspect may still be a regression.
        let line = self.first_parents(failing, |_| true, LOOK_BACK)?;
        let is_untried = |commit: &&Oid| !earlier.iter().any(|&one| self.precedes(**commit, one));
        let tries = [line.len() / 8, line.len() - 1].map(|at| &line[at]);
        for &commit in tries.into_iter().filter(is_untried).filter(|&&commit| commit != failing) {
            match (self.test)(commit)? {
                Verdict::Passes => return self.bisect(commit, failing),
                Verdict::Other => break,
                Verdict::FailsAlike => {}
            }
        }
        Ok(None)
    }

    /// Follows first parents, and then the branch of a merge that it ends at.
    fn bisect(&self, passing: Oid, mut failing: Oid) -> Result<Option<(Oid, &'static str)>> {
        let mut passing = vec![passing];
        loop {
            let is_later = |commit| !passing.iter().any(|&one| self.precedes(commit, one));
            let line = self.first_parents(failing, is_later, usize::MAX)?;
            let (mut fails, mut passes) = (0, line.len());
            while passes - fails > 1 {
                let middle = fails.midpoint(passes);
                match (self.test)(line[middle])? {
                    Verdict::Passes => passes = middle,
                    _ => fails = middle,
                }
            }
            let found = self.repo.find_commit(line[fails])?;
            passing.extend(found.parent_ids().take(1));
            let is_later = |commit: &Oid| !passing.iter().any(|&one| self.precedes(*commit, one));
            match found.parent_ids().nth(1).filter(is_later) {
                Some(branch) if (self.test)(branch)? != Verdict::Passes => failing = branch,
                _ => return Ok(Some((found.id(), "regression"))),
            }
        }
    }

    /// `from`, and at most `most` of its first parents while they are `wanted`.
    fn first_parents(
        &self,
        from: Oid,
        wanted: impl Fn(Oid) -> bool,
        most: usize,
    ) -> Result<Vec<Oid>> {
        let mut walk = self.repo.revwalk()?;
        walk.push(from)?;
        walk.simplify_first_parent()?;
        let mut line = walk.take(most.saturating_add(1)).collect::<Result<Vec<Oid>, _>>()?;
        line.truncate(line.partition_point(|&commit| wanted(commit)).max(1));
        Ok(line)
    }

    /// Whether `commit` is `other` or leads to it.
    fn precedes(&self, commit: Oid, other: Oid) -> bool {
        commit == other || self.repo.graph_descendant_of(other, commit).unwrap_or(false)
    }
}
