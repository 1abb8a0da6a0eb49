//! The `judge` operator: one rubric, one model, one answer per row.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use anyhow::{Result, anyhow};
use serde::Deserialize;
use serde_json::json;
use tracing::info;

use super::batch::Batch;
use super::budget::Budget;
use super::endpoint::{Connection, Endpoint, Fault};
use super::reply::{Archive, Reply};
use super::rubric::{Prompt, Rubric};
use crate::engine::error::{problem, usage};
use crate::engine::pipeline::operator::{Context, Operator, Outcome, Rows, Settings};
use crate::engine::table::Row;
use crate::engine::table::column::{self, Field};

/// How many unusable replies fail a row.
const TRIES: usize = 3;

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

struct Judge {
    stage: String,
    rubric: Rubric,
    endpoint: Option<Endpoint>,
    batch_folder: Option<PathBuf>,
    budget: Budget,
    backend: OnceLock<Backend>,
    has_replied: AtomicBool,
    over_budget: AtomicUsize,
    /// Set once the endpoint will serve no row; the rest wait instead of failing one by one.
    halt: Mutex<Option<anyhow::Error>>,
}

pub fn operator(settings: &Settings) -> Result<Box<dyn Operator>> {
    let keys: Keys = settings.parse()?;
    let rubric = Rubric::load(settings.project, &keys.rubric)?;
    let endpoint = choose_endpoint(keys.model, settings)?;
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
        batch_folder: (!batch.is_empty()).then(|| settings.project.path(&batch)),
        budget: settings.param("budget")?,
        backend: OnceLock::new(),
        has_replied: AtomicBool::new(false),
        over_budget: AtomicUsize::new(0),
        halt: Mutex::new(None),
    }))
}

fn choose_endpoint(model: Option<Model>, settings: &Settings) -> Result<Option<Endpoint>> {
    let models: Vec<String> = settings.param("models")?;
    let (shared, own): (Row, BTreeMap<String, Row>) =
        (settings.param("endpoint_defaults")?, settings.param("endpoints")?);
    let configure = |name: &String| {
        if name.trim().is_empty() || name == "rules" || name.starts_with("reviewer:") {
            return Err(usage(
                format!("`{name}` cannot name a model"),
                "leave out --model to judge by rules",
            ));
        }
        Endpoint::configure(name, shared.clone(), own.get(name).cloned().unwrap_or_default())
    };
    if let [first, second, ..] = models.as_slice()
        && configure(first)?.id() == configure(second)?.id()
    {
        return Err(usage(
            format!("`{first}` and `{second}` are the same model"),
            "the second --model is the second fairness judge, and must be another model",
        ));
    }
    let name = match &model {
        None => models.first(),
        Some(Model::Position(position)) => models.get(position.get() - 1),
        Some(Model::Name(name)) => Some(name),
    };
    name.map(configure).transpose()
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
                None => Backend::Live(Box::new(endpoint.connect()?)),
            };
            self.backend.get_or_init(|| backend);
        }
        Ok(())
    }

    fn run(&self, row: &Row, context: &Context) -> Result<Outcome> {
        let (Some(endpoint), Some(backend)) = (&self.endpoint, self.backend.get()) else {
            return Ok(Outcome::Pending("no_model".to_owned()));
        };
        let prompt = self.rubric.prompt(row, endpoint.prompt_tokens.get())?;
        let request = json!([endpoint.identity(), prompt.system, prompt.user]).to_string();
        let key = blake3::hash(request.as_bytes()).to_hex()[..32].to_owned();
        let archive = Archive::open(&context.store_dir, key)?;
        let mut question = Question { judge: self, endpoint, prompt, archive };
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
        Some(format!(
            "{} calls to {}, about {tokens} tokens in and at most {} out",
            rows.len(),
            endpoint.name,
            rows.len().saturating_mul(endpoint.reply_tokens.get())
        ))
    }
}

/// One prompt on its way to an answer.
struct Question<'a> {
    judge: &'a Judge,
    endpoint: &'a Endpoint,
    prompt: Prompt,
    archive: Archive,
}

impl Question<'_> {
    fn ask_live(&mut self, connection: &Connection) -> Result<Outcome> {
        let judge = self.judge;
        let halt = || judge.halt.lock().expect("no holder panics");
        let mut tries = 0;
        loop {
            let complaint = match self.answer() {
                Ok(row) => return Ok(Outcome::Done(row)),
                Err(complaint) if tries == TRIES => return Err(given_up(complaint)),
                Err(complaint) => complaint,
            };
            if halt().is_some() {
                return Ok(Outcome::Pending("endpoint_unavailable".to_owned()));
            }
            let request = match self.request_within_budget(complaint) {
                Ok(request) => request,
                Err(waiting) => return Ok(waiting),
            };
            let sent = connection.send(&request);
            let used = sent.as_ref().map_or(Some(0), |raw| {
                let reply = Reply::parse(raw).ok()?;
                Some(reply.usage("prompt_tokens")? + reply.usage("completion_tokens")?)
            });
            judge.budget.settle(self.most_tokens(), used.unwrap_or(self.most_tokens()));
            match sent {
                Ok(raw) => {
                    judge.has_replied.store(true, Relaxed);
                    self.archive.add(raw)?;
                    tries += 1;
                }
                Err(Fault::OfRow(error)) => return Err(error),
                Err(Fault::Unreachable(error)) if judge.has_replied.load(Relaxed) => {
                    return Err(error);
                }
                Err(Fault::OfEndpoint(error) | Fault::Unreachable(error)) => *halt() = Some(error),
            }
        }
    }

    fn ask_by_file(&mut self, batch: &Batch) -> Result<Outcome> {
        let rounds_before = self.archive.replies.len() / TRIES;
        for reply in batch.replies(&self.archive.key) {
            if !self.archive.replies.contains(reply) {
                self.archive.add(reply.clone())?;
            }
        }
        match self.answer() {
            Ok(row) => Ok(Outcome::Done(row)),
            Err(complaint) if self.archive.replies.len() / TRIES > rounds_before => {
                Err(given_up(complaint))
            }
            Err(complaint) => Ok(self.request_within_budget(complaint).map_or_else(
                |waiting| waiting,
                |request| {
                    batch.ask(self.archive.next_id(), &request);
                    Outcome::Pending("awaiting_batch".to_owned())
                },
            )),
        }
    }

    fn most_tokens(&self) -> u64 {
        self.prompt.tokens().saturating_add(self.endpoint.reply_tokens.get() as u64)
    }

    fn request_within_budget(
        &self,
        complaint: Option<String>,
    ) -> Result<serde_json::Value, Outcome> {
        if !self.judge.budget.reserve(self.most_tokens()) {
            self.judge.over_budget.fetch_add(1, Relaxed);
            return Err(Outcome::Pending("budget_spent".to_owned()));
        }
        Ok(self.endpoint.request(&self.prompt, &self.judge.rubric.shape, complaint.as_deref()))
    }

    /// The row that the first usable reply gives; else what is wrong with the last, if there is one.
    /// Usage counts the unusable replies too, since they were paid for.
    fn answer(&self) -> Result<Row, Option<String>> {
        let rubric = &self.judge.rubric;
        let mut complaint = None;
        let mut usage = [("prompt_tokens", None), ("completion_tokens", None)];
        for raw in &self.archive.replies {
            let answer = Reply::parse(raw).and_then(|reply| {
                for (name, sum) in &mut usage {
                    *sum = sum.iter().copied().chain(reply.usage(name)).reduce(|a: u64, b| a + b);
                }
                rubric.shape.read(&reply.content()?, &self.prompt.shown)
            });
            match answer {
                Ok(mut row) => {
                    let record = [
                        ("answers", json!(rubric.shape.verdicts(&row))),
                        ("model", json!(self.endpoint.name)),
                        ("rubric", json!(rubric.path)),
                        ("rubric_hash", json!(rubric.hash)),
                        ("truncated", json!(self.prompt.truncated)),
                    ];
                    let usage = usage.map(|(name, sum)| (name, json!(sum)));
                    row.extend(
                        record
                            .into_iter()
                            .chain(usage)
                            .map(|(name, value)| (name.to_owned(), value)),
                    );
                    return Ok(row);
                }
                Err(error) => complaint = Some(error.to_string()),
            }
        }
        Err(complaint)
    }
}

fn given_up(complaint: Option<String>) -> anyhow::Error {
    anyhow!("no usable reply in {TRIES} tries; of the last, {}", complaint.unwrap_or_default())
}
