//! Which tests of a state's files run.
//!
//! The launchers for Python, JavaScript and Java have the rule of [`Filter`] too.

use std::collections::BTreeSet;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// What joins a subtest's name, or a case's parameters, to the test that it runs in.
const JOINTS: [&str; 3] = ["/", "[", " > "];

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Selection {
    /// The ids to run and report. With none, every test is.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[serde(deserialize_with = "super::state::null_as_empty")]
    pub only_tests: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub survey: Option<Survey>,
}

/// A first look at a suite of unknown size. Every test runs until `seconds` are spent. From then on
/// the share that runs halves with each quarter of that time, and is taken by [`draw`].
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Survey {
    /// A test whose id holds one of these always runs.
    pub touched: Vec<String>,
    pub seconds: f64,
}

/// A test's place in the seeded draw, from 0 up to 1.
pub fn draw(test_id: &str) -> f64 {
    let hash = Sha256::digest(test_id);
    f64::from(u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]])) / 2f64.powi(32)
}

pub fn is_touched(test_id: &str, touched: &[String]) -> bool {
    touched.iter().any(|name| test_id.contains(name))
}

impl Selection {
    pub fn only(only_tests: Vec<String>) -> Self {
        Self { only_tests, survey: None }
    }

    /// Whether a test whose id holds `part` may be wanted.
    pub fn reaches(&self, part: &str) -> bool {
        self.only_tests.is_empty() || self.only_tests.iter().any(|id| id.contains(part))
    }

    pub fn filter(&self) -> Filter<'_> {
        let ids = self.only_tests.iter().map(String::as_str);
        let outer = ids.clone().flat_map(|id| {
            JOINTS
                .iter()
                .flat_map(move |joint| id.match_indices(joint).map(move |(at, _)| &id[..at]))
        });
        let only = (!self.only_tests.is_empty()).then(|| ids.chain(outer).collect());
        Filter { only, survey: self.survey.as_ref(), started: None }
    }
}

/// Decides on each test as its turn comes.
#[derive(Serialize)]
pub struct Filter<'a> {
    /// The wanted ids, and those of the tests that they run in.
    pub only: Option<BTreeSet<&'a str>>,
    pub survey: Option<&'a Survey>,
    #[serde(skip)]
    started: Option<Instant>,
}

impl Filter<'_> {
    pub fn wants(&mut self, test_id: &str) -> bool {
        let spent = self.started.get_or_insert_with(Instant::now).elapsed().as_secs_f64();
        self.only.as_ref().is_none_or(|only| only.contains(test_id))
            && self.survey.is_none_or(|Survey { touched, seconds }| {
                draw(test_id) < 0.5f64.powf(4.0 * (spent / seconds - 1.0))
                    || is_touched(test_id, touched)
            })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_subtest_brings_the_test_that_it_runs_in() {
        let selection = Selection::only(["p::TestA/b/c", "C::m[2]"].map(String::from).into());
        let asked = ["p::TestA", "p::TestAB", "C::m", "C::m[1]", "C::m[2]"];
        assert_eq!(asked.map(|id| selection.filter().wants(id)), [true, false, true, false, true]);
    }

    #[test]
    fn a_file_that_is_itself_a_test_is_reached() {
        let selection = Selection::only(vec!["::tests.examples.a.txt".into()]);
        assert_eq!(
            ["tests.examples.a.txt", "tests.b"].map(|file| selection.reaches(file)),
            [true, false]
        );
    }

    #[test]
    fn a_survey_thins_out_all_but_the_touched_tests() {
        let survey = Some(Survey { touched: vec!["new".into()], seconds: 400.0 });
        let selection = Selection { survey, ..Selection::default() };
        let wanted_after = |milliseconds: u64, name: &str| {
            let started = Instant::now().checked_sub(Duration::from_millis(milliseconds));
            let survey = Survey { seconds: 0.4, ..selection.survey.clone().unwrap() };
            let ids = (0..1000).map(|n| format!("{name}{n}"));
            let filter = || Filter { only: None, survey: Some(&survey), started };
            ids.filter(|id| filter().wants(id)).count()
        };
        assert_eq!((0..1000).filter(|n| selection.filter().wants(&format!("{n}"))).count(), 1000);
        assert!(wanted_after(600, "old") < 300);
        assert_eq!([wanted_after(9000, "old"), wanted_after(9000, "new")], [0, 1000]);
    }
}
