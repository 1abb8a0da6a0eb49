//! `eval`, `scores`, `compare` and `selfcheck`.

mod agent;
mod checkout;
mod docker;
mod failures;
mod mini_swe_agent;
mod patches;
mod runs;
mod scores;
mod selfcheck;
mod trials;

use serde_json::{Value, json};

pub use self::failures::assert_has_job_control;
use crate::support::Workspace;

/// The demo's regression. Its base passes the held-out test, its gold patch the task's own test,
/// and [`RIGHT`] both.
pub const SLUGS: &str = "tidbits__2-9";

pub const BASE: &str = "words = title.lower().split()";
pub const GOLD: &str = "import re; words = re.findall('[a-z]+', title.lower())";
pub const RIGHT: &str = "import re; words = re.findall('[a-z0-9]+', title.lower())";

/// A patch that puts `line` in place of the first line of `slugify`.
pub fn slugify(line: &str) -> String {
    format!(
        "diff --git a/tidbits/slugs.py b/tidbits/slugs.py\n--- a/tidbits/slugs.py\n+++ b/tidbits/slugs.py\n\
         @@ -1,3 +1,3 @@\n def slugify(title: str) -> str:\n-    {BASE}\n+    {line}\n     return \"-\".join(words)\n"
    )
}

fn new_file(path: &str, text: &str) -> String {
    let lines: String = text.lines().map(|line| format!("+{line}\n")).collect();
    let header =
        format!("diff --git a/{path} b/{path}\nnew file mode 100644\n--- /dev/null\n+++ b/{path}");
    format!("{header}\n@@ -0,0 +1,{} @@\n{lines}", text.lines().count())
}

pub fn prediction(instance_id: &str, patch: &str) -> Value {
    json!({"instance_id": instance_id, "model_name_or_path": "org/model", "model_patch": patch})
}

/// `status x y` of each result of `run`, by instance and attempt.
pub fn scored(workspace: &Workspace, run: &str) -> Vec<String> {
    let rows = workspace.column(&format!(
        "SELECT concat_ws(' ', status, CAST(x AS INT), CAST(y AS INT)) FROM results \
         WHERE run = '{run}' ORDER BY instance_id, attempt"
    ));
    rows.iter().map(|row| row.as_str().unwrap().to_owned()).collect()
}

/// The rows that `stage` computed in the latest invocation.
fn computed(workspace: &Workspace, stage: &str) -> Value {
    workspace.value(&format!(
        "SELECT rows_computed FROM stage_runs WHERE stage = '{stage}' ORDER BY run_id DESC LIMIT 1"
    ))
}
