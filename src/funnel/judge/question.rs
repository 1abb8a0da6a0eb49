//! One prompt on its way to an answer, by live calls or through batch files.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, anyhow};
use serde_json::json;
use tracing::warn;

use super::batch::Batch;
use super::connection::{Connection, Fault};
use super::endpoint::Endpoint;
use super::operator::{Judge, unavailable};
use super::refusal::Cause;
use super::reply::{Archive, Reply};
use super::reply_limit::ReplyLimit;
use super::rubric::Prompt;
use super::spend;
use crate::engine::error::problem;
use crate::engine::pipeline::operator::Outcome;
use crate::engine::table::Row;

/// How many unusable replies fail a row.
const TRIES: usize = 3;
const MAKE_ROOM: &str =
    "lower prompt_tokens for this endpoint, or give its server a longer context";

pub struct Question<'a> {
    judge: &'a Judge,
    endpoint: &'a Endpoint,
    prompt: Prompt,
    archive: Archive,
}

/// What is wrong with a reply.
struct Complaint {
    text: String,
    /// Not the server's, whose errors the model is never told.
    is_the_models: bool,
    is_cut_short: bool,
}

impl<'a> Question<'a> {
    pub fn open(
        judge: &'a Judge,
        endpoint: &'a Endpoint,
        row: &Row,
        store_dir: &Path,
    ) -> Result<Self> {
        let prompt = judge.rubric.prompt(row, endpoint.prompt_tokens.get())?;
        let request = json!([endpoint.identity(), prompt.system, prompt.user]).to_string();
        let key = blake3::hash(request.as_bytes()).to_hex()[..32].to_owned();
        Ok(Self { judge, endpoint, prompt, archive: Archive::open(store_dir, key)? })
    }

    pub fn ask_live(&mut self, connection: &Connection) -> Result<Outcome> {
        let (judge, mut limit) = (self.judge, self.first_limit());
        let mut complaint = match self.answer() {
            Ok(row) => return Ok(Outcome::Done(row)),
            Err(complaint) => complaint,
        };
        let mut tries = 0;
        loop {
            let request = match self.request_within_budget(complaint.as_ref(), &limit) {
                Ok(request) => request,
                Err(waiting) => return Ok(waiting),
            };
            let reserved = self.most_tokens(&limit);
            judge.check_others();
            if judge.is_halted() {
                judge.budget.release(reserved);
                return Ok(unavailable());
            }
            let sent = connection.send(&request);
            match &sent {
                Ok((_, used)) => judge.budget.settle(reserved, used.unwrap_or(reserved)),
                Err(Fault::Unclear(Cause::TooLong, _)) => judge.budget.release(reserved),
                Err(_) => judge.budget.settle(reserved, 0),
            }
            match sent {
                Ok((raw, _)) => self.archive.add(raw)?,
                Err(Fault::OfEndpoint(error)) => return Ok(judge.halt(error)),
                Err(Fault::Unclear(Cause::TooLong, _)) if limit.shrink() => continue,
                Err(Fault::Unclear(Cause::TooLong, error)) => {
                    return Err(problem(format!("no room for a reply: {error}"), MAKE_ROOM));
                }
                Err(Fault::Unclear(Cause::RateLimit, _)) => {
                    warn!(
                        "`{}` stays over its rate limit; a lower concurrency may help",
                        self.endpoint.name
                    );
                    let waiting = Outcome::Pending("rate_limited".to_owned());
                    return judge.unless_endpoint_fails(connection, Ok(waiting));
                }
                Err(Fault::Unclear(_, error)) => {
                    return judge.unless_endpoint_fails(connection, Err(error));
                }
            }
            tries += 1;
            complaint = match self.answer() {
                Ok(row) => {
                    judge.needed_tokens.fetch_max(limit.tokens, Relaxed);
                    return Ok(Outcome::Done(row));
                }
                Err(complaint) => complaint,
            };
            match &complaint {
                Some(last) if tries == TRIES && !last.is_the_models => {
                    return judge.unless_endpoint_fails(connection, Err(last.given_up(tries)));
                }
                Some(last) if tries == TRIES || last.is_cut_short && !limit.grow() => {
                    return Err(last.given_up(tries));
                }
                _ => {}
            }
        }
    }

    pub fn ask_by_file(&mut self, batch: &Batch) -> Result<Outcome> {
        let rounds_before = self.archive.replies.len() / TRIES;
        for reply in batch.replies(&self.archive.key) {
            if !self.archive.replies.contains(reply) {
                spend::record(&self.endpoint.name, self.endpoint.prices, reply);
                self.archive.add(reply.clone())?;
            }
        }
        match self.answer() {
            Ok(row) => Ok(Outcome::Done(row)),
            Err(Some(last)) if self.archive.replies.len() / TRIES > rounds_before => {
                Err(last.given_up(TRIES))
            }
            Err(complaint) => {
                Ok(self.request_within_budget(complaint.as_ref(), &self.first_limit()).map_or_else(
                    |waiting| waiting,
                    |request| {
                        batch.ask(self.archive.next_id(), &request);
                        Outcome::Pending("awaiting_batch".to_owned())
                    },
                ))
            }
        }
    }

    fn first_limit(&self) -> ReplyLimit {
        let replies = self.archive.replies.iter().filter_map(|raw| Reply::parse(raw).ok());
        let cut_short = replies.filter(Reply::is_cut_short).count();
        let needed = self.judge.needed_tokens.load(Relaxed);
        ReplyLimit::new(self.endpoint.reply_tokens.get(), cut_short, needed)
    }

    fn most_tokens(&self, limit: &ReplyLimit) -> u64 {
        self.prompt.tokens().saturating_add(limit.tokens as u64)
    }

    fn request_within_budget(
        &self,
        complaint: Option<&Complaint>,
        limit: &ReplyLimit,
    ) -> Result<serde_json::Value, Outcome> {
        if !self.judge.budget.reserve(self.most_tokens(limit)) {
            self.judge.over_budget.fetch_add(1, Relaxed);
            return Err(Outcome::Pending("budget_spent".to_owned()));
        }
        let told = complaint.filter(|last| last.is_the_models).map(|last| last.text.as_str());
        Ok(self.endpoint.request(&self.prompt, &self.judge.rubric.shape, told, limit.tokens))
    }

    /// The row that the first usable reply gives; else what is wrong with the last, if there is one.
    /// Usage counts the unusable replies too, since they were paid for.
    fn answer(&self) -> Result<Row, Option<Complaint>> {
        let rubric = &self.judge.rubric;
        let mut complaint = None;
        let mut usage = [("prompt_tokens", None), ("completion_tokens", None)];
        for raw in &self.archive.replies {
            let (mut is_the_models, mut is_cut_short) = (false, false);
            let answer = Reply::parse(raw).and_then(|reply| {
                (is_the_models, is_cut_short) = (reply.has_choices(), reply.is_cut_short());
                for ((_, sum), tokens) in usage.iter_mut().zip(reply.tokens()) {
                    *sum = sum.iter().copied().chain(tokens).reduce(|a: u64, b| a + b);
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
                Err(error) => {
                    complaint =
                        Some(Complaint { text: error.to_string(), is_the_models, is_cut_short });
                }
            }
        }
        Err(complaint)
    }
}

impl Complaint {
    fn given_up(&self, tries: usize) -> anyhow::Error {
        let message = format!("no usable reply in {tries} tries; of the last, {}", self.text);
        match self.is_cut_short {
            true => problem(
                message,
                format!(
                    "raise reply_tokens and pass --retry-failed; if the context is full, {MAKE_ROOM}"
                ),
            ),
            false => anyhow!(message),
        }
    }
}
