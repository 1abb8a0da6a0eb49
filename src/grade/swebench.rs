//! Writes a run as SWE-bench 5 would: a report for each instance, and a summary.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Run;
use crate::engine::sql::{Query, Session, quote};
use crate::engine::store::Snapshot;

const GRADED: &str = "
    SELECT r.instance_id, r.attempt, r.status, r.detail, r.resolved, p.patch, t.tests
    FROM results AS r
    JOIN predictions AS p ON p.run = r.run AND p.instance_id = r.instance_id AND p.attempt = r.attempt
    LEFT JOIN (
        SELECT run, instance_id, attempt, array_agg(named_struct(
            'id', test_id, 'counts_for', counts_for, 'passed', outcome = 'passed'
        )) AS tests
        FROM result_tests GROUP BY 1, 2, 3
    ) AS t ON t.run = r.run AND t.instance_id = r.instance_id AND t.attempt = r.attempt";

#[derive(Deserialize)]
struct Graded {
    instance_id: String,
    attempt: usize,
    status: String,
    detail: Option<String>,
    resolved: Option<bool>,
    patch: Option<String>,
    tests: Option<Vec<Test>>,
}

#[derive(Deserialize)]
struct Test {
    id: String,
    counts_for: String,
    passed: bool,
}

impl Graded {
    fn is_submitted(&self) -> bool {
        self.status != "missing"
    }

    fn is_empty(&self) -> bool {
        self.patch.as_ref().is_some_and(|patch| patch.trim().is_empty())
    }

    fn is_fault(&self) -> bool {
        self.status == "harness_fault"
    }

    fn was_applied(&self) -> bool {
        ["graded", "empty", "tests_timed_out", "runner_died", "build_failed"]
            .contains(&&*self.status)
    }

    fn is_completed(&self) -> bool {
        self.was_applied() && !self.is_empty()
    }

    fn report(&self, is_direct: bool) -> Value {
        let status = |counts_for: &str| {
            let tests = self.tests.iter().flatten().filter(|test| test.counts_for == counts_for);
            let ids = |passed| {
                let mut ids: Vec<_> =
                    tests.clone().filter(|t| t.passed == passed).map(|t| &t.id).collect();
                ids.sort();
                ids
            };
            json!({"success": ids(true), "failure": ids(false)})
        };
        let none = json!({"success": [], "failure": []});
        let mut report = json!({
            "patch_is_None": false,
            "patch_exists": true,
            "patch_successfully_applied": true,
            "resolved": self.resolved,
            "infra_failure": false,
            "tests_status": {
                "FAIL_TO_PASS": status(if is_direct { "y" } else { "x" }),
                "PASS_TO_PASS": status("resolved"),
                "FAIL_TO_FAIL": none,
                "PASS_TO_FAIL": none,
            },
        });
        if !is_direct {
            report["tests_status"]["ANTICIPATION_FAIL_TO_PASS"] = status("y");
        }
        json!({ &self.instance_id: report })
    }
}

/// Removes the reports of the run `name`, and gives their folder.
pub fn remove(name: &str, store_dir: &Path) -> Result<PathBuf> {
    let folder = store_dir.join("runs").join(Path::new(name).file_name().context("no run's name")?);
    if folder.exists() {
        fs::remove_dir_all(&folder).with_context(|| format!("removing {}", folder.display()))?;
    }
    Ok(folder)
}

/// Writes all the results of `run`, and gives the folder.
pub fn write(snapshot: &Snapshot, run: &Run, store_dir: &Path) -> Result<PathBuf> {
    let query = format!("{GRADED} WHERE r.run = {} ORDER BY r.instance_id", quote(&run.name));
    let graded: Vec<Graded> = Session::over(snapshot)?.rows(&Query::new("reports", query))?;
    let folder = remove(&run.name, store_dir)?;
    for attempt in 1..=run.source.attempts() {
        let rows: Vec<&Graded> = graded.iter().filter(|row| row.attempt == attempt).collect();
        let top =
            if attempt == 1 { folder.clone() } else { folder.join(format!("attempt-{attempt}")) };
        write_attempt(&top, run, &rows).with_context(|| format!("writing {}", top.display()))?;
    }
    Ok(folder)
}

fn write_attempt(top: &Path, run: &Run, rows: &[&Graded]) -> Result<()> {
    let model = file_name(&run.model);
    let logs = top.join("logs/run_evaluation").join(&run.name).join(&model);
    fs::create_dir_all(&logs)?;
    let mut predictions = String::new();
    for row in rows.iter().filter(|row| row.is_submitted()) {
        let folder = logs.join(file_name(&row.instance_id));
        fs::create_dir_all(&folder)?;
        fs::write(folder.join("patch.diff"), row.patch.as_deref().unwrap_or_default())?;
        // SWE-bench counts an instance with no report as an error.
        if row.was_applied() {
            let report = row.report(run.mode == super::Mode::Direct);
            fs::write(folder.join("report.json"), format!("{report:#}\n"))?;
        }
        let prediction = json!({
            "instance_id": row.instance_id, "model_name_or_path": run.model, "model_patch": row.patch,
        });
        predictions += &format!("{prediction}\n");
    }
    fs::write(top.join("predictions.jsonl"), predictions)?;
    Ok(fs::write(top.join(format!("{model}.{}.json", run.name)), format!("{:#}\n", summary(rows)))?)
}

fn summary(rows: &[&Graded]) -> Value {
    type Belongs = fn(&Graded) -> bool;
    let groups: [(&str, Belongs); 9] = [
        ("submitted", Graded::is_submitted),
        ("completed", Graded::is_completed),
        ("incomplete", |row| !row.is_submitted()),
        ("resolved", |row| row.is_completed() && row.resolved == Some(true)),
        ("unresolved", |row| row.is_completed() && row.resolved != Some(true)),
        ("infra_failure", Graded::is_fault),
        ("ambiguous_failure", |_| false),
        ("empty_patch", Graded::is_empty),
        ("error", |row| row.is_submitted() && !row.is_empty() && !row.was_applied()),
    ];
    let mut summary = json!({"total_instances": rows.len()});
    for (name, belongs) in groups {
        let ids: Vec<_> =
            rows.iter().filter(|row| belongs(row)).map(|row| &row.instance_id).collect();
        if name != "incomplete" {
            summary[format!("{name}_instances")] = ids.len().into();
        }
        summary[format!("{name}_ids")] = json!(ids);
    }
    let faults =
        rows.iter().filter(|row| row.is_fault()).map(|row| (&row.instance_id, &row.detail));
    summary["failure_reasons"] = json!(faults.collect::<BTreeMap<_, _>>());
    summary["schema_version"] = 2.into();
    summary
}

/// SWE-bench's spelling of a name as a file's, made safe for any name.
fn file_name(name: &str) -> String {
    let name = name.replace('/', "__").replace(char::is_control, "_");
    let name = &name[..name.floor_char_boundary(120)];
    if name.trim_matches('.').is_empty() { format!("_{name}") } else { name.to_owned() }
}
