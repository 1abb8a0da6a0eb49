//! Runs agents and grades patches.
//!
//! A [`Run`] becomes rows of `eval_requests`; `pipelines/eval.toml` takes those through the
//! operators `agent` and `grade` to scores, which are SQL; [`ledger`] files them under the run's
//! name. The self-check and the demo are runs whose patches are known answers.

pub mod agent;
pub mod attempts;
pub mod checkout;
pub mod demo;
pub mod ledger;
pub mod limits;
mod operator;
pub mod predictions;
mod run;
pub mod scores;
pub mod selfcheck;
pub mod shell;
pub mod split;
pub mod swebench;
pub mod task;

pub use self::run::{Grader, Mode, Notes, Run, Source, Start, Task};
use crate::engine::pipeline::operator::Registry;
use crate::engine::store::Entry;

pub fn register(registry: &mut Registry) {
    // Runs the command of `--agent` on a task, and takes its diff.
    registry.operator("agent", agent::RunAgent::create);
    // `run_tests` on a patch. A row fails, and has no score, if the environment is to blame.
    registry.operator("grade", operator::Grade::create);
}

/// Whether grading wrote the table.
pub fn owns(table: &Entry) -> bool {
    ["eval", "audit", run::OWNER].contains(&table.owner.as_str())
}
