//! Raw replies: how they are kept, and what a chat completion says.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::engine::store::files;

pub const MAX_REPLY_BYTES: usize = 4 << 20;

/// Every reply to one request, oldest first, as it came. A new parser needs no new call.
pub struct Archive {
    folder: PathBuf,
    pub key: String,
    pub replies: Vec<String>,
}

impl Archive {
    pub fn open(store_dir: &Path, key: String) -> Result<Self> {
        let folder = store_dir.join("replies").join(&key[..2]);
        let mut archive = Self { folder, key, replies: Vec::new() };
        loop {
            let path = archive.next_path();
            match std::fs::read(&path) {
                Ok(bytes) => archive.replies.push(String::from_utf8_lossy(&bytes).into_owned()),
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(archive),
                Err(error) => return Err(error).with_context(|| path.display().to_string()),
            }
        }
    }

    pub fn add(&mut self, reply: String) -> Result<()> {
        files::replace(&self.next_path(), reply.as_bytes())?;
        self.replies.push(reply);
        Ok(())
    }

    /// Names the next reply, here and as a batch request's `custom_id`.
    pub fn next_id(&self) -> String {
        format!("{}-{}", self.key, self.replies.len() + 1)
    }

    fn next_path(&self) -> PathBuf {
        self.folder.join(format!("{}.json", self.next_id()))
    }
}

/// A chat completion, bare or as a line of a batch's output.
pub struct Reply(Value);

impl Reply {
    pub fn parse(raw: &str) -> Result<Self> {
        ensure!(raw.len() <= MAX_REPLY_BYTES, "it is larger than {MAX_REPLY_BYTES} bytes");
        let Ok(reply) = serde_json::from_str::<Value>(raw) else {
            bail!("it is not JSON, or is nested too deeply");
        };
        let body =
            reply.pointer("/response/body").filter(|body| body.is_object()).unwrap_or(&reply);
        if let Some(error) = [&reply["error"], &body["error"]].into_iter().find(|e| !e.is_null()) {
            bail!(
                "the server reported an error: {}",
                start_of(error.get("message").unwrap_or(error))
            );
        }
        if let Some(status) =
            reply["response"]["status_code"].as_u64().filter(|&status| status != 200)
        {
            bail!("the server answered {status}");
        }
        Ok(Self(body.clone()))
    }

    /// Those of the prompt and of the reply, if the server counted them.
    pub fn tokens(&self) -> [Option<u64>; 2] {
        let [prompt, completion, total] = ["prompt_tokens", "completion_tokens", "total_tokens"]
            .map(|name| self.0["usage"][name].as_u64().filter(|&count| count <= u32::MAX.into()));
        // Gemini bills a model's thoughts, and counts them only in the total.
        let rest = total.zip(prompt).and_then(|(total, prompt)| total.checked_sub(prompt));
        [prompt, completion.max(rest)]
    }

    pub fn has_choices(&self) -> bool {
        self.0["choices"].is_array()
    }

    pub fn is_cut_short(&self) -> bool {
        self.0["choices"][0]["finish_reason"] == "length"
    }

    pub fn content(&self) -> Result<String> {
        let choice = &self.0["choices"][0];
        let message = &choice["message"];
        if message["refusal"].as_str().is_some_and(|refusal| !refusal.is_empty()) {
            bail!("the model refused: {}", start_of(&message["refusal"]));
        }
        match choice["finish_reason"].as_str() {
            None | Some("stop" | "eos" | "end_turn") => {}
            Some("length") => bail!("it was cut short at the limit on its tokens"),
            Some(_) => bail!("it ended with {}", start_of(&choice["finish_reason"])),
        }
        match &message["content"] {
            Value::String(text) => Ok(text.clone()),
            Value::Array(parts) => {
                Ok(parts.iter().filter_map(|part| part["text"].as_str()).collect())
            }
            _ => bail!("it has no content"),
        }
    }
}

fn start_of(value: &Value) -> String {
    value.to_string().chars().take(200).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn content(reply: &Value) -> Result<String> {
        Reply::parse(&reply.to_string())?.content()
    }

    fn completion(finish_reason: &str, message: Value) -> Value {
        json!({ "choices": [{ "finish_reason": finish_reason, "message": message }] })
    }

    #[test]
    fn content_is_read_from_a_completion_or_a_batch_line() {
        let body = completion("stop", json!({ "content": "{}", "refusal": null }));
        let line = json!({ "response": { "status_code": 200, "body": body }, "error": null });
        assert_eq!([content(&body).unwrap(), content(&line).unwrap()], ["{}", "{}"]);
    }

    #[test]
    fn a_reply_that_did_not_end_well_has_no_content() {
        let good = completion("stop", json!({ "content": "{}" }));
        for (reply, fault) in [
            (completion("length", json!({ "content": "{}" })), "cut short"),
            (completion("content_filter", json!({ "content": "{}" })), "content_filter"),
            (completion("stop", json!({ "content": "{}", "refusal": "No." })), "refused"),
            (completion("stop", json!({ "content": null })), "no content"),
            (json!({ "response": null, "error": { "message": "expired" } }), "expired"),
            (json!({ "response": { "status_code": 500, "body": good } }), "answered 500"),
            (json!([1]), "no content"),
            (json!("x".repeat(MAX_REPLY_BYTES)), "larger than"),
        ] {
            let error = content(&reply).unwrap_err().to_string();
            assert!(error.contains(fault), "{error}");
        }
    }
}
