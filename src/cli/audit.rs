//! `foresight audit`

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;
use tracing::info;

use super::terminal::print;
use super::{Frozen, Global, Workers};
use crate::engine::error::usage;
use crate::engine::pipeline::origin::Origin;
use crate::engine::pipeline::settings::Remembered;
use crate::engine::pipeline::spec::Spec;
use crate::engine::pipeline::{self, Pipeline};
use crate::engine::sql::output::{self, Format};
use crate::engine::sql::{Session, template};
use crate::engine::store::{Snapshot, Transaction};
use crate::grade::scores;

#[derive(clap::Args)]
pub struct Args {
    /// The runs whose failures are read [default: all but the known answers]
    #[arg(value_name = "RUN")]
    runs: Vec<String>,
    /// The model that reads them [default: the store's first]
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Write the store's corrections, and those that the audit calls for, to this CSV file
    #[arg(long, value_name = "FILE")]
    save_corrections: Option<PathBuf>,
    /// Override a key of pipelines/audit.toml, or of the funnel's [params]
    #[arg(long = "set", value_name = "STAGE.KEY=VALUE")]
    sets: Vec<String>,
    /// Ask again where the model gave no usable answer
    #[arg(long)]
    retry_failed: bool,
    #[command(flatten)]
    frozen: Frozen,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

impl Args {
    fn pipeline(&self, snapshot: &Snapshot) -> Result<Pipeline> {
        let origin = Origin::of(None, snapshot)?;
        let mut funnel = origin.spec()?;
        Remembered::of(snapshot)?.apply(&mut funnel, &[], &[], |_| false)?;
        let mut spec = Spec::load(&origin.project, "pipelines/audit.toml")?;
        spec.inherit_params(&funnel);
        spec.set_param("audited_runs", self.runs.clone());
        if let Some(model) = &self.model {
            spec.set_param("models", json!([model]));
        }
        self.sets.iter().try_for_each(|assignment| spec.set(assignment))?;
        if spec.param("models").is_none_or(|models| *models == json!([])) {
            return Err(usage("an audit needs a model", "name one with --model"));
        }
        Pipeline::build(origin.project, &spec, &super::registry())
    }
}

pub fn execute(global: &Global, args: &Args) -> Result<()> {
    let store = global.store()?;
    let latest = store.latest_with_tables()?;
    scores::require_runs(&latest, &args.runs)?;
    let pipeline = args.pipeline(&latest)?;
    let options =
        global.run_options(&Workers { retry_failed: args.retry_failed, ..Workers::default() })?;
    let mut transaction = store.begin()?;
    let audit = |transaction: &mut Transaction| pipeline::run(&pipeline, transaction, &options);
    let reports = match args.frozen.open(&store)? {
        Some(release) => release.grading(&mut transaction, audit)?,
        None => audit(&mut transaction)?,
    };
    let snapshot = transaction.commit("audit")?;
    drop(transaction);

    let variables = json!({"has_corrections": snapshot.has("corrections")});
    let query = |path| {
        Session::over(&snapshot)?.query(&template::load(&pipeline.project, path, &variables)?)
    };
    let faults = query("queries/eval/faults.sql")?;
    match faults.is_empty() {
        true => info!(
            "No patch failed a test of an instance as it is now; --release reads earlier forms."
        ),
        false => print(&faults, args.format)?,
    }
    super::run::print_unfinished(&reports);
    if let Some(path) = &args.save_corrections {
        if reports.iter().any(|report| report.pending > 0) {
            info!("{} is written once every verdict is in.", path.display());
            return Ok(());
        }
        let mut csv = Vec::new();
        output::write(&mut csv, &query("queries/eval/corrections.sql")?, Format::Csv)?;
        if std::fs::read(path).is_ok_and(|old| old != csv) {
            let message = format!("{}: the file exists, and is not replaced", path.display());
            return Err(usage(message, "name a new file; the verdicts are remembered"));
        }
        crate::export::write_file(path, &csv)?;
        info!("Read it, then apply it: foresight run --set params.corrections={}", path.display());
    }
    Ok(())
}
