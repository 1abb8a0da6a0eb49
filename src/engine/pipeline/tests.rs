//! Reuse, on a pipeline with a toy operator that logs its calls.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;

use anyhow::{Result, bail};
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::operator::{Context, Operator, Outcome, Registry};
use super::spec::Spec;
use super::{Pipeline, RunOptions, StageReport};
use crate::engine::project::Project;
use crate::engine::store::Store;
use crate::engine::table::Row;
use crate::engine::table::column::{self, Field};

const PIPELINE: &str = r#"
funnel = ["gated"]
key = "id"
[stage.items]
sql = "SELECT concat('i', i) AS id, i % 7 AS n FROM (SELECT unnest({{ ids }}) AS i)"
ids = [1]
[stage.scaled]
op = "scale"
input = "SELECT id, n, {{ place }} AS place FROM items"
vars = { place = "here" }
factor = 1
[stage.gated]
sql = "SELECT id, value, status, value > {{ least }} AS kept, reason FROM scaled ORDER BY id"
least = 0
"#;

/// Multiplies `n`. It rejects 3; while the file `outage` exists, 4 fails, 5 panics and 6 waits.
#[derive(Deserialize)]
struct Scale {
    factor: i64,
}

impl Operator for Scale {
    fn fingerprint(&self) -> String {
        self.factor.to_string()
    }

    fn required(&self) -> Vec<String> {
        vec!["n".to_owned()]
    }

    fn unkeyed(&self) -> &[&str] {
        &["place"]
    }

    fn output(&self) -> Vec<Field> {
        vec![column::int("value")]
    }

    fn run(&self, row: &Row, context: &Context) -> Result<Outcome> {
        assert!(!row.contains_key("id"), "a carried column reached the operator");
        let n = row["n"].as_i64().unwrap();
        let mut calls =
            fs::File::options().create(true).append(true).open(context.cache_dir.join("calls"))?;
        calls.write_all(format!("{n}x{}\n", self.factor).as_bytes())?;
        match (n, context.cache_dir.join("outage").exists()) {
            (3, _) => Outcome::rejected("three", &json!({})),
            (4, true) => bail!("out of order"),
            (5, true) => panic!("a bug"),
            (6, true) => Ok(Outcome::Pending("later".to_owned())),
            _ => Outcome::done(&json!({"value": n * self.factor})),
        }
    }
}

struct Bench(TempDir);

impl Bench {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("p.toml"), PIPELINE).unwrap();
        Self(dir)
    }

    fn store(&self) -> Store {
        Store::open(&self.0.path().join("store")).unwrap()
    }

    /// Without `commit`, the run ends as a killed one does: with a memo and no snapshot.
    fn run(&self, sets: &[String], retry_failed: bool, commit: bool) -> Vec<StageReport> {
        let project = Project::at(self.0.path());
        let mut spec = Spec::load(&project, "p.toml").unwrap();
        sets.iter().for_each(|set| spec.set(set).unwrap());
        let mut registry = Registry::default();
        registry.operator("scale", |settings| Ok(Box::new(settings.parse::<Scale>()?)));
        let pipeline = Pipeline::build(project, &spec, &registry).unwrap();
        let (store_dir, cache_dir) = (self.store().dir().to_owned(), self.0.path().to_owned());
        let context = Context { store_dir, cache_dir, jobs: 3, isolation: serde_json::Value::Null };
        let mut transaction = self.store().begin().unwrap();
        let options = RunOptions { context, until: None, retry_failed, slurm: None };
        let reports = super::run(&pipeline, &mut transaction, &options).unwrap();
        if commit {
            transaction.commit("run").unwrap();
        }
        reports
    }

    fn calls(&self) -> Vec<String> {
        let calls = fs::read_to_string(self.0.path().join("calls")).unwrap_or_default();
        calls.lines().map(str::to_owned).collect()
    }

    fn checksums(&self) -> [String; 3] {
        let snapshot = self.store().latest().unwrap();
        ["items", "scaled", "gated"].map(|table| snapshot.tables[table].checksum.clone())
    }

    fn statuses(&self) -> Vec<Value> {
        let rows: Vec<Row> = self.store().latest().unwrap().read("gated").unwrap().rows().unwrap();
        rows.into_iter().map(|row| row["status"].clone()).collect()
    }
}

#[test]
fn any_series_of_edits_and_kills_gives_the_tables_of_a_fresh_run_and_repeats_no_row() {
    for seed in 0..6 {
        let mut random = fastrand::Rng::with_seed(seed);
        let bench = Bench::new();
        let mut sets: Vec<String> = Vec::new();
        for _ in 0..8 {
            sets.push(match random.u8(0..4) {
                0 => format!("items.ids={:?}", random.choose_multiple(0..20, 6)),
                1 => format!("scaled.factor={}", random.u8(1..3)),
                2 => format!("gated.least={}", random.u8(0..9)),
                _ => format!("scaled.place=p{}", random.u8(..)),
            });
            let commit = random.u8(0..4) > 0;
            bench.run(&sets, false, commit);
            if commit {
                let fresh = Bench::new();
                fresh.run(&sets, false, true);
                assert_eq!(bench.checksums(), fresh.checksums(), "seed {seed}, {sets:?}");
            }
        }
        let calls = bench.calls();
        assert_eq!(calls.len(), BTreeSet::from_iter(&calls).len(), "seed {seed}: {calls:?}");
    }
}

#[test]
fn failures_wait_for_the_flag_and_pending_rows_do_not() {
    let bench = Bench::new();
    let sets = ["items.ids=[2, 3, 4, 5, 6]".to_owned()];
    fs::write(bench.0.path().join("outage"), "").unwrap();
    bench.run(&sets, false, true);
    assert_eq!(bench.statuses(), ["done", "rejected", "failed", "failed", "pending"]);
    assert_eq!(bench.calls().iter().filter(|call| *call == "4x1").count(), 2);

    fs::remove_file(bench.0.path().join("outage")).unwrap();
    let reports = bench.run(&sets, false, true);
    assert_eq!(bench.statuses(), ["done", "rejected", "failed", "failed", "done"]);
    assert_eq!((reports[2].computed, reports[2].reused), (1, 4));

    bench.run(&sets, true, true);
    assert!(bench.store().compact(&bench.store().begin().unwrap()).unwrap() > 0);
    let calls = bench.calls();
    bench.run(&[sets[0].clone(), "scaled.place=there".to_owned()], true, true);
    assert_eq!(bench.statuses(), ["done", "rejected", "done", "done", "done"]);
    assert_eq!(bench.calls(), calls);
}
