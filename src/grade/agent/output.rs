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

/// Where a cost stands in our own form, in Claude Code's result and in mini-swe-agent's trajectory.
const COSTS: [&str; 3] = ["/cost_usd", "/total_cost_usd", "/info/model_stats/instance_cost"];
const INPUT_TOKENS: [&str; 3] =
    ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub cost_usd: Option<f64>,
    pub input_tokens: Option<u32>,
    pub output_tokens: Option<u32>,
}

impl Usage {
    pub fn add(&mut self, other: Self) {
        let tokens = |a: Option<u32>, b| a.into_iter().chain(b).reduce(u32::saturating_add);
        let cost = self.cost_usd.into_iter().chain(other.cost_usd).reduce(|a, b| a + b);
        self.cost_usd = cost;
        self.input_tokens = tokens(self.input_tokens, other.input_tokens);
        self.output_tokens = tokens(self.output_tokens, other.output_tokens);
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
            let count =
                |name: &str| u32::try_from(document.get("usage")?.get(name)?.as_u64()?).ok();
            let cost = COSTS.iter().find_map(|place| document.pointer(place)?.as_f64());
            total.add(Self {
                cost_usd: cost.filter(|cost| (0.0..1e9).contains(cost)),
                input_tokens: INPUT_TOKENS
                    .into_iter()
                    .filter_map(count)
                    .reduce(u32::saturating_add),
                output_tokens: count("output_tokens"),
            });
        }
        total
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
        let tokens = Usage { cost_usd: None, input_tokens: Some(10), output_tokens: Some(2) };
        assert_eq!(Usage::read(claude), Usage { cost_usd: Some(0.25), ..tokens });
        assert_eq!(Usage::read(codex), tokens);
        assert_eq!(Usage::read(b"\xff\n{\"cost_usd\": -1, \"usage\": 3}"), Usage::default());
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
