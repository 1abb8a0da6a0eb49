//! Operators that ask the tests whether a task is fair. What their answers lead to is SQL.
//!
//! [`cause`] finds the change that brought a fault, and [`graft`] carries its fix back there, which
//! gives the reference solution. [`inventions`] are the names and messages that a solution made up:
//! [`interface`] states those that PR1's tests need, and [`reword`] changes the rest.
//! [`mutants`] tries the held-out tests on wrong fixes, and [`recall`] finds inventions that an agent repeats.

mod cause;
mod change;
mod graft;
mod interface;
mod inventions;
mod mentions;
mod mutants;
mod notes;
mod recall;
mod reword;

use crate::engine::pipeline::operator::Registry;
use crate::funnel::validate::probe;

pub fn register(registry: &mut Registry) {
    // Runs a fix's tests on earlier commits to find the one that brought the fault.
    registry.operator("locate_cause", probe::operator::<cause::LocateCause>);
    // Merges a fix into an earlier commit by syntax tree, keeping the hunks that let its tests pass.
    registry.operator("graft_fix", probe::operator::<graft::GraftFix>);
    // Gives a change's release note, its documentation and the interface that its tests need.
    registry.operator("describe_change", interface::operator);
    // Gives a solution other names and messages wherever its interface leaves them open.
    registry.operator("reword", reword::operator);
    // Runs the held-out tests on small mutants of a fix.
    registry.operator("mutate_fix", probe::operator::<mutants::MutateFix>);
    // Finds the names and texts that a patch shares with the humans' changes alone.
    registry.operator("find_recall", recall::operator);
}
