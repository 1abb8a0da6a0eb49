//! Each test's outcome in each state.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde_json::Value;

use super::Chain;
use super::layout::{section, text};

/// In the order of the matrix. Tests in none of the first four are shown only on request.
pub const SETS: [&str; 6] = [
    "ANTICIPATION_FAIL_TO_PASS",
    "FAIL_TO_PASS",
    "PR2_FAIL_TO_PASS",
    "flaky_tests",
    "PASS_TO_PASS",
    "PR2_PASS_TO_PASS",
];
pub const MATRIX_ROWS: usize = 30;

impl Chain<'_> {
    pub fn matrix(&self, all: bool) -> Result<String> {
        let (chain, outcomes) = (self.row("executable")?, self.rows("test_outcomes")?);
        let mut tests: BTreeMap<String, BTreeMap<String, BTreeSet<String>>> = BTreeMap::new();
        for row in &outcomes {
            let states = tests.entry(text(&row["test_id"])).or_default();
            states.entry(text(&row["state"])).or_default().insert(text(&row["outcome"]));
        }
        let states: Vec<&str> = self
            .states
            .iter()
            .map(String::as_str)
            .filter(|state| outcomes.iter().any(|row| row["state"] == *state))
            .collect();
        let members = SETS.map(|set| {
            chain[set]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_str)
                .collect::<BTreeSet<_>>()
        });
        let set_of =
            |test: &str| members.iter().position(|set| set.contains(test)).unwrap_or(SETS.len());
        let mut listed: Vec<&String> = tests.keys().collect();
        listed.sort_by_key(|test| set_of(test));
        if !all {
            // With nothing fixed, the tests that never pass are what there is to explain.
            let is_telling = |test: &&String| match members[1].is_empty() || members[2].is_empty() {
                true => !(4..SETS.len()).contains(&set_of(test)),
                false => set_of(test) < 4,
            };
            listed.retain(is_telling);
            listed.truncate(MATRIX_ROWS);
        }
        if listed.is_empty() {
            return Ok(String::new());
        }

        let mut lines =
            vec![states.iter().chain(&["test"]).map(|name| (*name).to_owned()).collect()];
        for test in &listed {
            let cell = |state: &&str| match tests[*test].get(*state) {
                Some(seen) => Vec::from_iter(seen.iter().cloned()).join("/"),
                None => "-".to_owned(),
            };
            lines.push(states.iter().map(cell).chain([(*test).clone()]).collect());
        }
        let mut shown = section("Outcomes", &lines);
        if listed.len() < tests.len() {
            shown += &format!("  {} more with --all\n", tests.len() - listed.len());
        }
        let failures = outcomes.iter().filter(|row| {
            row["state"] == "held_out"
                && row["attempt"] == 1
                && members[0].contains(text(&row["test_id"]).as_str())
        });
        let failures = failures.map(|row| vec![text(&row["test_id"]), text(&row["message"])]);
        let failures: Vec<_> = failures.take(if all { usize::MAX } else { MATRIX_ROWS }).collect();
        Ok(shown + &section("How PR1 fails the held-out tests", &failures))
    }
}
