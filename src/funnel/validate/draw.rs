//! How much of a suite a state runs, and the seeded draw that fills that.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::engine::error::problem;
use crate::engine::pipeline::operator::Settings;
use crate::model::report::TestResult;
use crate::model::selection::{draw, is_touched};

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Suite {
    /// The tests that a change touches, and a draw of others.
    #[default]
    Bounded,
    /// All the tests of the chosen files, and no other.
    Files,
    /// For PR1, those of every other test file too.
    Whole,
}

#[derive(Clone, Copy, Serialize)]
pub struct Budget {
    pub seconds: f64,
    pub tests: usize,
}

impl Budget {
    pub const UNLIMITED: Self = Self { seconds: f64::INFINITY, tests: usize::MAX };

    pub fn of(settings: &Settings) -> Result<Self> {
        let seconds: Option<f64> = settings.param("test_budget")?;
        match (seconds, settings.param("max_tests")?) {
            (Some(seconds), tests @ 1..) if seconds > 0.0 => Ok(Self { seconds, tests }),
            _ => Err(problem(
                "params.test_budget and params.max_tests must be above 0",
                "to run the chosen files whole, add --set params.suite=files",
            )),
        }
    }

    pub fn half(self) -> Self {
        Self { seconds: self.seconds / 2.0, tests: self.tests.div_ceil(2) }
    }

    /// The touched tests among `passing`, whatever they cost, and then others while half the time
    /// lasts. If not one fits, the quickest is taken.
    pub fn draw<'a>(
        self,
        mut passing: Vec<&'a TestResult>,
        touched: &[String],
    ) -> Vec<&'a TestResult> {
        let quickest = passing.iter().copied().min_by(|a, b| a.seconds.total_cmp(&b.seconds));
        passing.sort_by_cached_key(|test| {
            (!is_touched(&test.test_id, touched), draw(&test.test_id).to_bits())
        });
        let mut left = self.seconds / 2.0;
        passing.retain(|test| {
            let cost = if is_touched(&test.test_id, touched) { 0.0 } else { test.seconds };
            let fits = cost <= left;
            left -= if fits { cost } else { 0.0 };
            fits
        });
        passing.truncate(self.tests);
        if passing.is_empty() { Vec::from_iter(quickest) } else { passing }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_draw_keeps_to_its_time_and_its_count_and_is_never_empty() {
        let test =
            |id: String, seconds| TestResult { seconds, ..TestResult::not_run(id, String::new()) };
        let mut tests = Vec::from_iter((0..50).map(|n| test(format!("old{n}"), 0.25)));
        tests.extend([test("slow".into(), 9.0), test("new".into(), 9.0)]);
        let drawn = |seconds, most, touched: &[String], tests: &[TestResult]| {
            let drawn = Budget { seconds, tests: most }.draw(tests.iter().collect(), touched);
            Vec::from_iter(drawn.iter().map(|test| test.test_id.clone()))
        };
        let touched = ["new".to_owned()];
        let in_time = drawn(4.0, 100, &touched, &tests);
        assert_eq!((in_time.len(), &*in_time[0]), (9, "new"));
        assert_eq!(drawn(4.0, 5, &touched, &tests), in_time[..5]);
        tests.reverse();
        assert_eq!(drawn(4.0, 100, &touched, &tests), in_time);
        assert_eq!(drawn(0.1, 100, &[], &tests[..3]), ["old49"]);
    }
}
