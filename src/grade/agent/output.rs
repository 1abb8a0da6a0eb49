//! Keeps what an agent printed and wrote about its work, and reads its cost from that.

use std::fs;
use std::path::Path;

use anyhow::Result;
use serde_json::Value;
use walkdir::WalkDir;

use super::secrets::Secrets;

/// For what a turn prints, and again for the files that it leaves.
pub const MAX_KEPT_BYTES: u64 = 64 << 20;
const MAX_KEPT_FILES: usize = 1000;

/// Where a cost stands in our own form, and in Claude Code's result.
const COSTS: [&str; 2] = ["/cost_usd", "/total_cost_usd"];
/// The same in mini-swe-agent's trajectory. It is 0 for a model that has no known price.
const COST_IF_PRICED: &str = "/info/model_stats/instance_cost";
const INPUT_TOKENS: [&str; 3] =
    ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];
/// How mini-swe-agent and Claude Code say that a limit of their own ended the turn.
const CAPS: [(&str, &str); 5] = [
    ("/info/exit_status", "LimitsExceeded"),
    ("/info/exit_status", "TimeExceeded"),
    ("/info/exit_status", "RepeatedFormatError"),
    ("/subtype", "error_max_turns"),
    ("/subtype", "error_max_budget_usd"),
];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub cost_usd: Option<f64>,
    pub input_tokens: Option<u32>,
    pub output_tokens: Option<u32>,
    /// The agent's word for a limit of its own that stopped it.
    pub cap: Option<&'static str>,
}

impl Usage {
    pub fn add(&mut self, other: Self) {
        let tokens = |a: Option<u32>, b| a.into_iter().chain(b).reduce(u32::saturating_add);
        let cost = self.cost_usd.into_iter().chain(other.cost_usd).reduce(|a, b| a + b);
        self.cost_usd = cost;
        self.input_tokens = tokens(self.input_tokens, other.input_tokens);
        self.output_tokens = tokens(self.output_tokens, other.output_tokens);
        self.cap = self.cap.or(other.cap);
    }

    /// The sum over a JSON document, or over the lines of a text that are JSON.
    fn read(text: &[u8]) -> Self {
        let lines = || {
            text.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok())
        };
        let documents: Vec<Value> =
            serde_json::from_slice(text).map_or_else(|_| lines().collect(), |one| vec![one]);
        let mut total = Self::default();
        for document in documents {
            let number = |place: &str| document.pointer(place)?.as_f64();
            let priced = number(COST_IF_PRICED).filter(|cost| *cost > 0.0);
            let cost = COSTS.into_iter().find_map(number).or(priced);
            let cap = CAPS
                .iter()
                .find(|(place, word)| document.pointer(place).is_some_and(|said| said == word));
            total.add(Self {
                cost_usd: cost.filter(|cost| (0.0..1e9).contains(cost)),
                cap: cap.map(|(_, word)| *word),
                ..Self::tokens(&document)
            });
            // mini-swe-agent keeps each of the model's replies, whole or within its message.
            if document.get("trajectory_format").is_some() {
                for message in document["messages"].as_array().into_iter().flatten() {
                    total.add(Self::tokens(message.pointer("/extra/response").unwrap_or(message)));
                }
            }
        }
        total
    }

    /// Those in the `usage` of `reply`.
    fn tokens(reply: &Value) -> Self {
        let count = |name: &str| u32::try_from(reply.get("usage")?.get(name)?.as_u64()?).ok();
        let in_parts = || INPUT_TOKENS.into_iter().filter_map(count).reduce(u32::saturating_add);
        Self {
            input_tokens: count("prompt_tokens").or_else(in_parts),
            output_tokens: count("completion_tokens").or_else(|| count("output_tokens")),
            ..Self::default()
        }
    }
}

/// Fills `kept` with one turn's prompt, what it `printed`, and the files in `written`.
pub fn keep(
    kept: &Path,
    prompt: &str,
    printed: &[u8],
    written: &Path,
    secrets: &Secrets,
) -> Result<Usage> {
    if kept.exists() {
        fs::remove_dir_all(kept)?;
    }
    fs::create_dir_all(kept)?;
    fs::write(kept.join("statement.md"), prompt)?;
    fs::write(kept.join("output.log"), printed)?;

    let (mut reported, mut room) = (Usage::default(), MAX_KEPT_BYTES);
    // Links are not followed: the agent chose where they lead.
    let files = WalkDir::new(written).max_depth(4).sort_by_file_name().into_iter().flatten();
    for file in files.filter(|entry| entry.file_type().is_file()).take(MAX_KEPT_FILES) {
        let fits = file.metadata().is_ok_and(|metadata| metadata.len() <= room);
        let Some(bytes) = fits.then(|| fs::read(file.path()).ok()).flatten() else { continue };
        room = room.saturating_sub(bytes.len() as u64);
        if file.path().extension().is_some_and(|ending| ending == "json" || ending == "jsonl") {
            reported.add(Usage::read(&bytes));
        }
        let copy = kept.join("files").join(secrets.scrub_path(file.path().strip_prefix(written)?));
        fs::create_dir_all(copy.parent().unwrap_or(kept))?;
        fs::write(copy, secrets.scrub(bytes, &[]))?;
    }
    // An agent that reports in both places reports the same thing twice.
    Ok(if reported == Usage::default() { Usage::read(printed) } else { reported })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn costs_and_tokens_are_read_amid_other_output() {
        let claude = br#"starting
{"type":"assistant","message":{"usage":{"input_tokens":4,"output_tokens":1}}}
{"type":"result","total_cost_usd":0.25,"usage":{"input_tokens":4,"cache_read_input_tokens":6,"output_tokens":2}}"#;
        let codex = br#"{"type":"turn.completed","usage":{"input_tokens":7,"cached_input_tokens":5,"output_tokens":1}}
{"type":"turn.completed","usage":{"input_tokens":3,"cached_input_tokens":0,"output_tokens":1}}"#;
        let tokens = Usage { input_tokens: Some(10), output_tokens: Some(2), ..Usage::default() };
        assert_eq!(Usage::read(claude), Usage { cost_usd: Some(0.25), ..tokens });
        assert_eq!(Usage::read(codex), tokens);
        assert_eq!(Usage::read(b"\xff\n{\"cost_usd\": -1, \"usage\": 3}"), Usage::default());
    }

    #[test]
    fn a_model_with_no_known_price_has_no_cost() {
        let cost = |text: &str| Usage::read(text.as_bytes()).cost_usd;
        assert_eq!(cost(r#"{"info": {"model_stats": {"instance_cost": 0.0}}}"#), None);
        assert_eq!(cost(r#"{"info": {"model_stats": {"instance_cost": 0.5}}}"#), Some(0.5));
        assert_eq!(cost(r#"{"cost_usd": 0}"#), Some(0.0));
    }

    #[test]
    fn fuzzed_output_gives_no_cost_that_is_negative_or_endless() {
        let turn = r#"{"total_cost_usd": 0.5, "usage": {"input_tokens": 7, "output_tokens": 2}}"#;
        crate::engine::fuzz::run(&[turn, &format!("{turn}\nnoise\n{turn}")], |text| {
            let cost = Usage::read(text.as_bytes()).cost_usd;
            assert!(cost.is_none_or(|cost| cost >= 0.0 && cost.is_finite()));
            assert!(text != turn || cost == Some(0.5));
        });
    }
}
