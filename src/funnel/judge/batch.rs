//! Requests and replies as files in OpenAI's batch format, all in one folder.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tracing::{info, warn};

use crate::engine::error::problem;

const REQUESTS: &str = ".requests.jsonl";
/// OpenAI's limits on one input file.
const MOST_LINES: usize = 50_000;
const MOST_BYTES: usize = 190_000_000;

pub struct Batch {
    folder: PathBuf,
    stage: String,
    /// The lines of every output file, by the key of the request that they answer.
    replies: HashMap<String, Vec<String>>,
    requests: Mutex<BTreeMap<String, String>>,
}

#[derive(Deserialize)]
struct Line {
    custom_id: String,
    /// Only a request has one.
    method: Option<IgnoredAny>,
}

impl Batch {
    /// Takes every `.jsonl` file in `folder` that holds no requests for an output file.
    pub fn open(folder: &Path, stage: &str) -> Result<Self> {
        std::fs::create_dir_all(folder).map_err(|error| {
            problem(format!("{}: {error}", folder.display()), "params.batch must name a folder")
        })?;
        let mut replies: HashMap<String, Vec<String>> = HashMap::new();
        for (name, path) in files(folder)? {
            if !name.to_lowercase().ends_with(".jsonl") || name.ends_with(REQUESTS) {
                continue;
            }
            let mut unreadable = Vec::new();
            let text = crate::engine::text::read(&path)?;
            for (at, line) in
                text.lines().map(str::trim).enumerate().filter(|(_, line)| !line.is_empty())
            {
                match serde_json::from_str(line) {
                    Ok(Line { custom_id, method: None }) => {
                        let key = custom_id.split('-').next().unwrap_or_default();
                        replies.entry(key.to_owned()).or_default().push(line.to_owned());
                    }
                    Ok(_) => {}
                    Err(_) => unreadable.push(at + 1),
                }
            }
            if let Some(first) = unreadable.first() {
                warn!(
                    "{}:{first}: not a JSON object with a custom_id; skipped {} such lines",
                    path.display(),
                    unreadable.len()
                );
            }
        }
        Ok(Self {
            folder: folder.to_owned(),
            stage: stage.to_owned(),
            replies,
            requests: Mutex::default(),
        })
    }

    pub fn replies(&self, key: &str) -> &[String] {
        self.replies.get(key).map_or(&[], Vec::as_slice)
    }

    pub fn ask(&self, id: String, body: &Value) {
        let line = json!({ "custom_id": id, "method": "POST", "url": "/v1/chat/completions", "body": body });
        self.requests.lock().expect("no writer panics").insert(id, format!("{line}\n"));
    }

    /// Replaces the stage's request files with ones that hold what is still unanswered.
    pub fn write_requests(&self) -> Result<()> {
        for (name, path) in files(&self.folder)? {
            if name.ends_with(REQUESTS) && name.split('.').next() == Some(&self.stage) {
                std::fs::remove_file(&path).with_context(|| path.display().to_string())?;
            }
        }
        let mut parts: Vec<(usize, String)> = Vec::new();
        for line in self.requests.lock().expect("no writer panics").values() {
            match parts.last_mut() {
                Some((count, text))
                    if *count < MOST_LINES && text.len() + line.len() <= MOST_BYTES =>
                {
                    *count += 1;
                    text.push_str(line);
                }
                _ => parts.push((1, line.clone())),
            }
        }
        for (at, (count, text)) in parts.iter().enumerate() {
            let part = if at == 0 { String::new() } else { format!(".{}", at + 1) };
            let path = self.folder.join(format!("{}{part}{REQUESTS}", self.stage));
            crate::engine::store::files::replace(&path, text.as_bytes())?;
            info!(
                "{}: {count} requests; put the replies beside it as a .jsonl file and run again",
                path.display()
            );
        }
        Ok(())
    }
}

/// The name and path of each visible file in `folder`, sorted.
pub fn files(folder: &Path) -> Result<BTreeMap<String, PathBuf>> {
    let entries = std::fs::read_dir(folder).map_err(|error| {
        problem(format!("{}: {error}", folder.display()), "check the folder's path")
    })?;
    let files =
        entries.flatten().map(|entry| (entry.file_name().display().to_string(), entry.path()));
    Ok(files.filter(|(name, path)| !name.starts_with('.') && path.is_file()).collect())
}
