//! One state of a chain: how its tree is made, and the limits on its tests.

use serde::{Deserialize, Deserializer, Serialize};

use crate::engine::table::Row;

/// How to make a tree. The steps run in the order of the fields.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct TreeSpec {
    pub source_sha: String,
    /// An untrusted patch against the source.
    pub patch: Option<String>,
    /// A later change whose non-test side is merged in.
    pub transplant_base_sha: Option<String>,
    pub transplant_head_sha: Option<String>,
    /// The commit whose test side and runner configuration the tree gets; by default the source.
    /// With the head of the change being graded, its gold patch gives exactly that head.
    pub restore_sha: Option<String>,
    pub overlay_base_sha: Option<String>,
    pub overlay_sha: Option<String>,
    /// `files` (the default) takes the overlay's whole test side, `hunks` only what it changed.
    pub overlay_form: Option<String>,
    #[serde(default, deserialize_with = "null_as_empty")]
    pub test_files: Vec<String>,
    /// Takes no tests within source files for tests. The environment decides that.
    #[serde(skip)]
    pub by_path_alone: bool,
}

pub(super) fn null_as_empty<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<String>, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

impl TreeSpec {
    /// A plain checkout.
    pub fn at(sha: impl Into<String>) -> Self {
        Self { source_sha: sha.into(), ..Self::default() }
    }

    /// The chosen tests that a runner is given.
    pub fn runnable_files(&self) -> Vec<String> {
        self.test_files.iter().filter(|entry| !is_case(entry)).cloned().collect()
    }
}

/// Whether an entry of `test_files` is a folder of a suite of samples, and no file to run.
pub fn is_case(chosen: &str) -> bool {
    chosen.ends_with('/')
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct JobLimits {
    /// Seconds for one test, with its set-up and teardown.
    pub test_timeout: u32,
    /// Seconds for the whole state.
    pub timeout: u32,
    /// Megabytes of memory for the state.
    pub memory_mb: u32,
}

impl Default for JobLimits {
    fn default() -> Self {
        Self { test_timeout: 120, timeout: 1200, memory_mb: 4096 }
    }
}

impl JobLimits {
    /// Those with which an instance was validated, or the defaults if it does not say.
    pub fn of(instance: &Row) -> Self {
        let usual = Self::default();
        let limit = |name: &str| {
            u32::try_from(instance.get(name)?.as_u64()?).ok().filter(|&limit| limit > 0)
        };
        Self {
            test_timeout: limit("test_timeout").unwrap_or(usual.test_timeout),
            timeout: limit("timeout").unwrap_or(usual.timeout),
            memory_mb: limit("memory_mb").unwrap_or(usual.memory_mb),
        }
    }
}
