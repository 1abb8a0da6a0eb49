//! Runs one state of a chain.
//!
//! The operator `environment` turns a commit into a value from which its dependencies can be
//! installed anywhere. `run_tests` turns a [`job::Job`] into a [`job::JobResult`]: it is the only
//! way in which tests are run, for validation and for grading alike.

pub mod baked;
pub mod in_image;
pub mod job;
mod operators;
pub mod tree;

pub use self::operators::{RunTests, timed_out};
use crate::engine::pipeline::operator::Registry;

pub fn register(registry: &mut Registry) {
    // Infers, installs and locks the dependencies of a commit.
    registry.operator("environment", operators::InferEnvironment::create);
    // Runs the tests of one state in a sandbox.
    registry.operator("run_tests", operators::RunTests::create);
    tree::register(registry);
}
