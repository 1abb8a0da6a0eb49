//! The variables that the user lets in, and their removal from all that comes out.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use memchr::memmem;

use crate::engine::error::usage;
use crate::sandbox::Command;

/// A shorter value is a placeholder such as `none`, and replacing it would mangle ordinary text.
const MIN_SCRUBBED_BYTES: usize = 8;

/// Names and values, the longest value first, in case one holds another.
pub struct Secrets(Vec<(String, String)>);

impl Secrets {
    pub fn from_environment(names: &[String]) -> Result<Self> {
        let mut secrets = Vec::new();
        for name in names {
            if let Some((name, _)) = name.split_once('=') {
                let hint = format!("export {name} and pass `--secret {name}`");
                return Err(usage("--secret takes a variable's name, not its value", hint));
            }
            let value = std::env::var(name).map_err(|_| {
                usage(format!("--secret {name}: no such variable is set"), "export it first")
            })?;
            secrets.push((name.clone(), value));
        }
        secrets.sort_by_key(|(_, value)| std::cmp::Reverse(value.len()));
        Ok(Self(secrets))
    }

    pub fn give_to(&self, command: &mut Command) {
        command.env.extend(self.0.iter().cloned());
    }

    /// `bytes` with each secret replaced by its name, except those that `public` had already.
    pub fn scrub(&self, mut bytes: Vec<u8>, public: &[u8]) -> Vec<u8> {
        for (name, value) in &self.0 {
            let value = value.trim();
            if value.len() < MIN_SCRUBBED_BYTES || memmem::find(public, value.as_bytes()).is_some()
            {
                continue;
            }
            let in_json = serde_json::Value::from(value).to_string();
            for form in [value, &in_json[1..in_json.len() - 1]] {
                bytes = replace(&bytes, form.as_bytes(), format!("[{name}]").as_bytes());
            }
        }
        bytes
    }

    pub fn scrub_path(&self, path: &Path) -> PathBuf {
        OsString::from_vec(self.scrub(path.as_os_str().as_encoded_bytes().to_vec(), &[])).into()
    }
}

fn replace(bytes: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let (mut replaced, mut copied) = (Vec::with_capacity(bytes.len()), 0);
    for start in memmem::find_iter(bytes, old) {
        replaced.extend_from_slice(&bytes[copied..start]);
        replaced.extend_from_slice(new);
        copied = start + old.len();
    }
    replaced.extend_from_slice(&bytes[copied..]);
    replaced
}
