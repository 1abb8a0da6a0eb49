//! The `judge` operator: one rubric, one model, one answer per row.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, Once, OnceLock};

use anyhow::Result;
use serde::Deserialize;
use serde_json::json;
use tracing::info;

use super::batch::Batch;
use super::budget::Budget;
use super::connection::Connection;
use super::endpoint::Endpoint;
use super::models::Models;
use super::question::Question;
use super::rubric::Rubric;
use super::spend;
use crate::engine::error::{problem, usage};
use crate::engine::pipeline::operator::{Context, Operator, Outcome, Rows, Settings};
use crate::engine::table::Row;
use crate::engine::table::column::{self, Field};

/// How often a request is sent while the server is busy.
const SENDS: usize = 5;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    /// The path of the rubric file.
    rubric: String,
    /// A model's name, or its position among the `--model` flags. Default: `1`.
    model: Option<Model>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "model is a name, or a position among the --model flags")]
enum Model {
    Position(std::num::NonZeroUsize),
    Name(String),
}

enum Backend {
    Live(Box<Connection>),
    Files(Batch),
}

pub(super) struct Judge {
    stage: String,
    pub rubric: Rubric,
    endpoint: Option<Endpoint>,
    /// The run's other models, which must answer before this one is paid.
    others: Vec<Endpoint>,
    others_checked: Once,
    batch_folder: Option<PathBuf>,
    pub budget: Budget,
    backend: OnceLock<Backend>,
    /// The highest limit that a reply has needed. Later rows start from it.
    pub needed_tokens: AtomicUsize,
    pub over_budget: AtomicUsize,
    /// Set once the endpoint will serve no row; the rest wait instead of failing one by one.
    halt: Mutex<Option<anyhow::Error>>,
}

pub fn operator(settings: &Settings) -> Result<Box<dyn Operator>> {
    let keys: Keys = settings.parse()?;
    let rubric = Rubric::load(settings.project, &keys.rubric)?;
    let (endpoint, others) = choose_endpoint(keys.model, settings)?;
    if let Some(endpoint) =
        endpoint.as_ref().filter(|e| e.prompt_tokens.get() < rubric.smallest_prompt())
    {
        return Err(problem(
            format!(
                "prompt_tokens of `{}` leaves no room for the material of {}",
                endpoint.name, rubric.path
            ),
            format!("raise it to at least {}", rubric.smallest_prompt()),
        ));
    }
    let batch: String = settings.param("batch")?;
    Ok(Box::new(Judge {
        stage: settings.stage.to_owned(),
        rubric,
        endpoint,
        others,
        others_checked: Once::new(),
        batch_folder: (!batch.is_empty()).then(|| settings.project.path(&batch)),
        budget: settings.param("budget")?,
        backend: OnceLock::new(),
        needed_tokens: AtomicUsize::new(0),
        over_budget: AtomicUsize::new(0),
        halt: Mutex::new(None),
    }))
}

/// The stage's endpoint, and those of the other `--model` flags.
fn choose_endpoint(
    model: Option<Model>,
    settings: &Settings,
) -> Result<(Option<Endpoint>, Vec<Endpoint>)> {
    let models = Models::of(settings)?;
    let mut all = models.endpoints()?;
    if let [first, second, ..] = all.as_slice()
        && first.is_same_model(second)
    {
        return Err(usage(
            format!("`{}` and `{}` are the same model", first.name, second.name),
            "the second --model is the second fairness judge, and must be another model",
        ));
    }
    let chosen = match &model {
        None => all.first().cloned(),
        Some(Model::Position(position)) => all.get(position.get() - 1).cloned(),
        Some(Model::Name(name)) => Some(models.endpoint(name)?),
    };
    all.retain(|other| chosen.as_ref().is_some_and(|chosen| chosen.name != other.name));
    Ok((chosen, all))
}

impl Judge {
    pub fn halt(&self, error: anyhow::Error) -> Outcome {
        self.halt.lock().expect("no holder panics").get_or_insert(error);
        unavailable()
    }

    pub fn is_halted(&self) -> bool {
        self.halt.lock().expect("no holder panics").is_some()
    }

    pub fn check_others(&self) {
        let check = |endpoint| {
            let connection = Connection::open(endpoint, SENDS)?;
            if connection.has_answered() { Ok(()) } else { connection.check(None) }
        };
        self.others_checked.call_once(|| {
            if let Err(error) = self.others.iter().try_for_each(check) {
                self.halt(error);
            }
        });
    }

    /// A row gets its `outcome` only if the endpoint takes the same request with another prompt.
    pub fn unless_endpoint_fails(
        &self,
        connection: &Connection,
        outcome: Result<Outcome>,
    ) -> Result<Outcome> {
        if self.is_halted() {
            return Ok(unavailable());
        }
        connection
            .check(Some(&self.rubric.shape))
            .map_or_else(|error| Ok(self.halt(error)), |()| outcome)
    }
}

pub(super) fn unavailable() -> Outcome {
    Outcome::Pending("endpoint_unavailable".to_owned())
}

impl Operator for Judge {
    fn fingerprint(&self) -> String {
        let model = self.endpoint.as_ref().map(|e| json!([e.name, e.identity(), e.prompt_tokens]));
        json!([1, self.rubric.path, self.rubric.hash, model]).to_string()
    }

    fn required(&self) -> Vec<String> {
        self.rubric.variables.clone()
    }

    fn output(&self) -> Vec<Field> {
        let mut columns = self.rubric.shape.columns();
        columns.extend([
            column::records("answers", vec![column::text("name"), column::text("value")]),
            column::text("model"),
            column::text("rubric"),
            column::text("rubric_hash"),
            column::int("prompt_tokens"),
            column::int("completion_tokens"),
            column::text_list("truncated"),
        ]);
        columns
    }

    fn prepare(&self, rows: &Rows, _context: &Context) -> Result<()> {
        if let Some(endpoint) = self.endpoint.as_ref().filter(|_| !rows.is_empty()) {
            let backend = match &self.batch_folder {
                Some(folder) => Backend::Files(Batch::open(folder, &self.stage)?),
                None => Backend::Live(Box::new(Connection::open(endpoint, SENDS)?)),
            };
            self.backend.get_or_init(|| backend);
        }
        Ok(())
    }

    fn run(&self, row: &Row, context: &Context) -> Result<Outcome> {
        let (Some(endpoint), Some(backend)) = (&self.endpoint, self.backend.get()) else {
            return Ok(Outcome::Pending("no_model".to_owned()));
        };
        let mut question = Question::open(self, endpoint, row, &context.store_dir)?;
        match backend {
            Backend::Live(connection) => question.ask_live(connection),
            Backend::Files(batch) => question.ask_by_file(batch),
        }
    }

    fn finish(&self, _context: &Context) -> Result<()> {
        if let Some(Backend::Files(batch)) = self.backend.get() {
            batch.write_requests()?;
        }
        if let waiting @ 1.. = self.over_budget.load(Relaxed) {
            info!(
                "{}: the budget is spent and {waiting} rows wait; run again to go on",
                self.stage
            );
        }
        self.halt.lock().expect("no holder panics").take().map_or(Ok(()), Err)
    }

    fn concurrency(&self, _context: &Context) -> usize {
        self.endpoint.as_ref().map_or(1, |endpoint| endpoint.concurrency.get())
    }

    /// Retries happen inside, where the model can be told what was wrong.
    fn attempts(&self) -> usize {
        1
    }

    fn estimate(&self, rows: &Rows) -> Option<String> {
        let endpoint = self.endpoint.as_ref().filter(|_| !rows.is_empty())?;
        let prompts = rows
            .iter()
            .filter_map(|row| self.rubric.prompt(&row.ok()?, endpoint.prompt_tokens.get()).ok());
        let tokens: u64 = prompts.map(|prompt| prompt.tokens()).sum();
        let most_out = rows.len().saturating_mul(endpoint.reply_tokens.get()) as u64;
        let cost = endpoint.prices.map(|prices| {
            let [least, most] = [0, most_out].map(|out| spend::dollars(prices.of(tokens, out)));
            format!(", {least} to {most}")
        });
        Some(format!(
            "{} calls to {}, about {tokens} tokens in and at most {most_out} out{}",
            rows.len(),
            endpoint.name,
            cost.unwrap_or_default()
        ))
    }
}
