//! Runs one state of a chain.
//!
//! The operator `environment` turns a commit into a value from which its dependencies can be
//! installed anywhere. `run_tests` turns a [`job::Job`] into a [`job::JobResult`]: it is the only
//! way in which tests are run, for validation and for grading alike.

pub mod baked;
mod change;
mod draw;
pub mod in_image;
pub mod job;
mod operators;
pub mod probe;
pub mod tree;

pub use self::operators::RunTests;
use crate::engine::pipeline::operator::Registry;

pub fn register(registry: &mut Registry) {
    // Infers, installs and locks the dependencies of a commit.
    registry.operator("environment", operators::InferEnvironment::create);
    // Runs the tests of one state in a sandbox.
    registry.operator("run_tests", operators::RunTests::create);
    // Runs a change's tests after and before it, and settles which of them later states run.
    registry.operator("test_change", probe::operator::<change::TestChange>);
    tree::register(registry);
}
