//! What this run's model calls have cost.

use std::collections::BTreeMap;
use std::sync::Mutex;

use indicatif::HumanCount;
use serde::Deserialize;

use super::reply::Reply;

/// US dollars for a million tokens.
#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields, expecting = "prices such as { input = 1.25, output = 10 }")]
pub struct Prices {
    input: f64,
    output: f64,
}

impl Prices {
    pub fn are_valid(self) -> bool {
        self.input >= 0.0 && self.output >= 0.0
    }

    pub fn of(self, input_tokens: u64, output_tokens: u64) -> f64 {
        (input_tokens as f64 * self.input + output_tokens as f64 * self.output) / 1e6
    }
}

/// Small sums keep more digits, so that they do not read as nothing.
pub fn dollars(sum: f64) -> String {
    format!("${sum:.*}", if sum < 0.1 { 4 } else { 2 })
}

#[derive(Default)]
struct Tally {
    calls: u64,
    /// Those whose reply gave no usage.
    uncounted: u64,
    input_tokens: u64,
    output_tokens: u64,
    prices: Option<Prices>,
}

/// By model. A process is one run, and its stages are built apart from each other.
static TALLIES: Mutex<BTreeMap<String, Tally>> = Mutex::new(BTreeMap::new());

/// Counts the call that brought `raw`, and gives its tokens if the server counted them.
pub fn record(model: &str, prices: Option<Prices>, raw: &str) -> Option<u64> {
    let tokens = Reply::parse(raw).ok().and_then(|reply| {
        let [input, output] = reply.tokens();
        input.zip(output)
    });
    let (input, output) = tokens.unwrap_or_default();
    let mut tallies = TALLIES.lock().expect("no holder panics");
    let tally = tallies.entry(model.to_owned()).or_default();
    tally.calls += 1;
    tally.uncounted += u64::from(tokens.is_none());
    tally.input_tokens += input;
    tally.output_tokens += output;
    tally.prices = prices;
    tokens.map(|_| input + output)
}

/// A line for each model that was called, and then their total or how to get it.
pub fn report() -> Vec<String> {
    let tallies = TALLIES.lock().expect("no holder panics");
    let cost = |tally: &Tally| Some(tally.prices?.of(tally.input_tokens, tally.output_tokens));
    let mut lines = Vec::from_iter(tallies.iter().map(|(model, tally)| {
        let [input, output] = [tally.input_tokens, tally.output_tokens].map(HumanCount);
        let sum = cost(tally).map(|sum| format!(", {}", dollars(sum))).unwrap_or_default();
        let uncounted = match tally.uncounted {
            0 => String::new(),
            calls => format!("; the server gave no tokens for {calls} of the calls"),
        };
        let calls = tally.calls;
        format!("{model}: {calls} call(s), {input} tokens in and {output} out{sum}{uncounted}")
    }));
    match tallies.values().map(cost).sum::<Option<f64>>() {
        Some(total) if lines.len() > 1 => lines.push(format!("In all, {}.", dollars(total))),
        Some(_) => {}
        None => lines.push("A model's `prices` give this in dollars: see docs/judges.md.".into()),
    }
    lines
}
