//! An id for each innermost subtest.
//!
//! A parent fails whenever a subtest does, so it has no id, or that failure would count twice. Where
//! it fails by itself, all its subtests do, as after a failed teardown.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::events::{Event, Started, started};
use super::names::{Spelling, Vocabulary, is_shuffled, unnumbered};
use super::runner::GoTest;
use crate::languages::runner::compiled::{Bench, Case, Verdict, tidy};
use crate::model::report::TestOutcome;
use crate::sandbox::files::read_within;

/// How often a test is run again without the subtests that stopped it, and how many of those may hang.
const MAX_RERUNS: usize = 25;
const MAX_HANGS: usize = 3;

/// Well within what the system allows for one argument.
const MAX_PATTERN_BYTES: usize = 64 << 10;

/// Stands for every name that cannot be an id.
const ANY_NAME: &str = "*";

/// One run of a test.
struct Run {
    tests: Vec<Started>,
    /// What the process as a whole came to.
    verdict: Verdict,
}

/// The outcomes of the test `case` and its subtests. `can_skip` says that Go has `-test.skip`.
pub fn run(bench: &mut Bench, case: &Case, can_skip: bool) -> Result<Vec<Verdict>> {
    let mut run = Run::of(bench, case, &[])?;
    if run.tests.len() == 1 {
        return Ok(vec![run.verdict]);
    }
    let vocabulary = Vocabulary::of(bench.session.tree, &case.file);
    let mut family = Family { vocabulary, tests: BTreeMap::new(), varying: BTreeSet::new() };
    if !run.was_cut_short() && run.subtests().any(|(own, ..)| family.is_put_together(own)) {
        family.compare(&run, &Run::of(bench, case, &[])?);
    }
    let (mut left_out, mut hangs, mut is_serial) = (BTreeSet::new(), 0, false);
    for reruns in 0.. {
        let blamed = run.blamed(is_serial || !can_skip);
        family.record(&run, &blamed);
        let known = left_out.len();
        left_out.extend(blamed.iter().map(|(at, ..)| pattern(&run.tests[*at].name)));
        let skip = format!("-test.skip={}", Vec::from_iter(left_out.iter().cloned()).join("|"));
        hangs += usize::from(run.verdict.outcome == TestOutcome::TimedOut);
        // Of several that were running when the process ended, only taking turns shows the culprit.
        let needs_turns = blamed.is_empty() && !is_serial;
        let is_worth_it = (run.was_cut_short() || run.hides_a_failure())
            && blamed.iter().all(|(at, ..)| *at > 0)
            && (left_out.len() > known || needs_turns);
        let is_allowed = reruns < MAX_RERUNS && hangs < MAX_HANGS && skip.len() < MAX_PATTERN_BYTES;
        if !(can_skip && is_worth_it && is_allowed) {
            break;
        }
        is_serial |= needs_turns;
        let options = [&skip, "-test.parallel=1"];
        run = Run::of(bench, case, &options[..1 + usize::from(is_serial)])?;
    }
    let mut verdicts = family.verdicts();
    share_worst(&mut verdicts, || {
        is_shuffled(&read_within(bench.session.tree, &case.file).unwrap_or_default(), &case.name)
    });
    Ok(verdicts)
}

/// Where chance decides which row has which number, a numbered subtest passes only if all do.
fn share_worst(verdicts: &mut [Verdict], is_shuffled: impl Fn() -> bool) {
    let is_numbered = |verdict: &&mut Verdict| {
        verdict.name.split_once('/').is_some_and(|(_, own)| own.contains(char::is_numeric))
    };
    let rows = Vec::from_iter(verdicts.iter_mut().filter(is_numbered));
    let worst = rows.iter().max_by_key(|row| row.outcome);
    let worst = worst.filter(|row| row.outcome != TestOutcome::Passed && is_shuffled());
    let Some((outcome, message)) = worst.map(|row| (row.outcome, row.message.clone())) else {
        return;
    };
    for row in rows {
        (row.outcome, row.message) = (outcome, message.clone());
    }
}

/// What makes `-test.skip` leave out the test `name`.
fn pattern(name: &str) -> String {
    Vec::from_iter(name.split('/').map(|part| format!("^{}$", regex::escape(part)))).join("/")
}

impl Run {
    fn of(bench: &mut Bench, case: &Case, options: &[&str]) -> Result<Self> {
        let mut case = case.clone();
        case.command.args.extend(options.iter().map(|option| (*option).to_owned()));
        let (verdict, output) = bench.test(&GoTest, &case)?;
        let has_ended = !matches!(verdict.outcome, TestOutcome::TimedOut | TestOutcome::NotRun);
        let mut tests = started(&case.name, &Event::all(&output, has_ended));
        // Its exit status has a say too.
        tests[0].verdict = Some(verdict.outcome).filter(|outcome| *outcome <= TestOutcome::Failed);
        Ok(Self { tests, verdict })
    }

    fn was_cut_short(&self) -> bool {
        self.tests[0].verdict.is_none()
    }

    /// Each subtest's own part of its name, itself, and its parent.
    fn subtests(&self) -> impl Iterator<Item = (&str, &Started, &Started)> {
        self.tests.iter().filter_map(|test| {
            let parent = &self.tests[test.parent?];
            Some((&test.name[parent.name.len() + 1..], test, parent))
        })
    }

    /// Whether a parent has said something beside a failed subtest, and so may have failed too.
    fn hides_a_failure(&self) -> bool {
        self.subtests().any(|(_, test, parent)| {
            test.verdict == Some(TestOutcome::Failed) && parent.printed.contains(".go:")
        })
    }

    /// The places of the tests that went wrong by themselves, and how. Unless it is `the_last_word`,
    /// none is blamed for a death that could be another's.
    fn blamed(&self, the_last_word: bool) -> Vec<(usize, TestOutcome, String)> {
        let is_bad = |test: &Started| match test.verdict {
            Some(verdict) => verdict == TestOutcome::Failed,
            None => self.was_cut_short() && !test.is_paused,
        };
        let explained: BTreeSet<usize> =
            self.tests.iter().filter(|test| is_bad(test)).filter_map(|test| test.parent).collect();
        let bad =
            (0..self.tests.len()).filter(|at| is_bad(&self.tests[*at]) && !explained.contains(at));
        let (failed, running): (Vec<usize>, Vec<usize>) =
            bad.partition(|at| self.tests[*at].verdict.is_some());
        // A panic fails the subtest and each parent, and is then printed as the outermost's.
        let (outcome, top) = (self.verdict.outcome, &self.tests[0]);
        let panic = top.printed.split_once(&format!("--- FAIL: {} (", top.name));
        let panic = panic
            .filter(|_| outcome == TestOutcome::Died)
            .and_then(|(_, rest)| rest.split_once('\n'));
        let panicked = panic.and(failed.iter().copied().max_by_key(|at| self.tests[*at].ended_at));
        let is_sure = outcome == TestOutcome::TimedOut
            || panicked.is_none() && (running.len() == 1 || the_last_word);
        let mut blamed = Vec::new();
        for at in failed.into_iter().chain(running.into_iter().filter(|_| is_sure)) {
            let Started { verdict, printed, .. } = &self.tests[at];
            blamed.push(match (verdict, panic.filter(|_| panicked == Some(at))) {
                (_, Some((_, panic))) => (at, outcome, tidy(&format!("{printed}{panic}"))),
                (Some(failed), _) => (at, *failed, tidy(printed)),
                (None, _) if outcome == TestOutcome::TimedOut => {
                    (at, outcome, self.verdict.message.clone())
                }
                (None, _) => (at, outcome, tidy(printed)),
            });
        }
        blamed
    }
}

/// A test and its subtests, over all its runs.
struct Family {
    vocabulary: Vocabulary,
    tests: BTreeMap<String, Member>,
    /// The parents whose subtests had other names in another run.
    varying: BTreeSet<String>,
}

struct Member {
    parent: Option<String>,
    is_parent: bool,
    /// For a parent, only a failure of its own.
    result: Option<(TestOutcome, String)>,
}

impl Family {
    fn is_put_together(&self, own: &str) -> bool {
        self.vocabulary.spelling(unnumbered(own)) == Spelling::Words
    }

    /// A second run may stop early, so a name has changed only if another came in its place.
    fn compare(&mut self, one: &Run, other: &Run) {
        let names = |run: &Run| BTreeSet::from_iter(run.tests.iter().map(|test| test.name.clone()));
        let (first, second) = (names(one), names(other));
        let new = other.subtests().filter(|(_, test, _)| !first.contains(&test.name));
        let with_new: BTreeSet<&String> = new.map(|(.., parent)| &parent.name).collect();
        for (own, test, parent) in one.subtests() {
            if with_new.contains(&parent.name)
                && !second.contains(&test.name)
                && self.is_put_together(own)
            {
                self.varying.insert(parent.name.clone());
            }
        }
    }

    /// A subtest's first outcome is final.
    fn record(&mut self, run: &Run, blamed: &[(usize, TestOutcome, String)]) {
        for test in &run.tests {
            let parent = test.parent.map(|at| run.tests[at].name.clone());
            if let Some(parent) = parent.as_ref().and_then(|name| self.tests.get_mut(name)) {
                parent.is_parent = true;
                parent.result.take_if(|(outcome, _)| *outcome < TestOutcome::NotRun);
            }
            let new = Member { parent, is_parent: false, result: None };
            let member = self.tests.entry(test.name.clone()).or_insert(new);
            let result = match test.verdict.filter(|_| !member.is_parent) {
                Some(TestOutcome::Passed) => Some((TestOutcome::Passed, String::new())),
                Some(TestOutcome::Skipped) => Some((TestOutcome::Skipped, tidy(&test.printed))),
                _ => None,
            };
            member.result = member.result.take().or(result);
        }
        for (at, outcome, message) in blamed {
            if let Some(member) = self.tests.get_mut(&run.tests[*at].name) {
                member.result.get_or_insert((*outcome, message.clone()));
            }
        }
    }

    fn verdicts(&self) -> Vec<Verdict> {
        let leaves = self.tests.iter().filter(|(_, test)| !test.is_parent);
        let verdict = |(name, test): (&String, &Member)| {
            let (mut name, mut test, mut parts) = (name.as_str(), test, Vec::new());
            let mut result = test.result.clone();
            while let Some(parent) = &test.parent {
                parts.push(self.label(&name[parent.len() + 1..], parent));
                (name, test) = (parent, &self.tests[parent]);
                if let Some((outcome, message)) = &test.result
                    && result.as_ref().is_none_or(|(own, _)| *own == TestOutcome::Passed)
                {
                    let is_plain = *outcome == TestOutcome::Failed;
                    result = Some((
                        if is_plain { TestOutcome::Error } else { *outcome },
                        message.clone(),
                    ));
                }
            }
            parts.push(name);
            parts.reverse();
            let (outcome, message) = result.unwrap_or((TestOutcome::NotRun, String::new()));
            Verdict { name: parts.join("/"), outcome, message }
        };
        leaves.map(verdict).collect()
    }

    fn label<'a>(&self, own: &'a str, parent: &str) -> &'a str {
        match self.vocabulary.spelling(unnumbered(own)) {
            Spelling::Words if self.varying.contains(parent) => ANY_NAME,
            Spelling::Unknown => ANY_NAME,
            _ => unnumbered(own),
        }
    }
}
