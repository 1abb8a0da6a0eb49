//! The installs and test runs of a chain, and their logs.

use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use super::Chain;
use super::layout::{section, text};
use crate::engine::error::{problem, suggest};

impl Chain<'_> {
    /// Each install and each run of a state, by name.
    fn jobs(&self) -> Result<Vec<(String, Value)>> {
        let mut jobs = Vec::new();
        for name in ["pr1_environment", "pr2_environment"] {
            jobs.extend(
                self.rows(&format!("{name}s"))?.into_iter().map(|row| (name.to_owned(), row)),
            );
        }
        let mut runs = self.rows("state_runs")?;
        runs.sort_by_key(|run| self.states.iter().position(|state| run["state"] == *state));
        jobs.extend(runs.into_iter().map(|run| (text(&run["state"]), run)));
        Ok(jobs)
    }

    pub fn runs(&self, store: &Path) -> Result<String> {
        let mut lines = Vec::new();
        for (name, job) in self.jobs()? {
            let log = job["log"].as_str().map(|log| store.join(log).display().to_string());
            lines.push(vec![title(&name, &job), result(&job), log.unwrap_or_default()]);
        }
        Ok(section("Runs", &lines))
    }

    pub fn logs(&self, state: &str, store: &Path) -> Result<String> {
        let jobs = self.jobs()?;
        let mut shown = String::new();
        for (name, job) in jobs.iter().filter(|(name, _)| name == state) {
            let log = job["log"].as_str().and_then(|log| std::fs::read(store.join(log)).ok());
            let log = log.map_or("(no log)".to_owned(), |log| {
                crate::engine::text::normalise(&String::from_utf8_lossy(&log))
            });
            shown += &format!("== {}: {}\n{log}\n", title(name, job), result(job));
        }
        if shown.is_empty() {
            let hint = match jobs.is_empty() {
                true => "nothing ran for it; without --log, this command says why".to_owned(),
                false => suggest(state, jobs.iter().map(|(name, _)| name)),
            };
            return Err(problem(format!("`{state}` did not run for {}", self.id), hint));
        }
        Ok(shown)
    }
}

fn title(name: &str, job: &Value) -> String {
    let notes = [
        (!name.starts_with("pr1_") && job["tests_from"] == "pr1").then(|| "PR1's tests".to_owned()),
        (job["form"] == "hunks").then(|| "hunks".to_owned()),
        job["attempt_number"]
            .as_i64()
            .filter(|attempt| *attempt > 1)
            .map(|attempt| format!("attempt {attempt}")),
        (job["used"] == false).then(|| "not used".to_owned()),
    ];
    notes.into_iter().flatten().fold(name.to_owned(), |title, note| format!("{title}, {note}"))
}

fn result(job: &Value) -> String {
    let count = |key: &str| job[key].as_array().map_or(0, Vec::len);
    let tests = || job["tests"].as_array().into_iter().flatten();
    let with = |outcome: &str| tests().filter(|test| test["outcome"] == outcome).count();
    let mut ran = format!("{} of {} passed", with("passed"), count("tests") - with("not_run"));
    if with("not_run") > 0 {
        ran += &format!(", {} not run", with("not_run"));
    }
    match job["state_status"].as_str() {
        _ if job["status"] != "done" => text(&job["reason"]),
        None => text(&job["interpreter"]),
        Some("ran") => match count("collection_errors") {
            0 => ran,
            1 => format!("{ran}, 1 file not collected"),
            files => format!("{ran}, {files} files not collected"),
        },
        Some(status) => format!("{status}: {}", text(&job["detail"])),
    }
}
