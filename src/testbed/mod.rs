//! Runs one state of a chain: its tree, environment, sandbox and test runner.
//!
//! The `environment` operator turns a commit into an [`environment::Environment`], a value from
//! which its dependencies can be installed anywhere. The `run_tests` operator turns a
//! [`job::Job`] into a [`job::JobResult`]. Three things vary, each in one place: the ecosystem
//! ([`environment`]), the test runner ([`runners`]) and where a command runs ([`sandbox`]).

pub mod baked;
pub mod environment;
mod files;
mod job;
mod operators;
mod runners;
pub mod sandbox;
pub mod tree;

pub use files::{last_lines, remove, scratch};
pub use job::{JobLimits, test_in_image};
pub use operators::RunTests;
pub use runners::{Report, StateStatus};

use crate::pipeline::operator::Registry;

pub fn register(registry: &mut Registry) {
    // Infers, installs and locks the dependencies of a commit.
    registry.operator("environment", operators::InferEnvironment::create);
    // Runs the tests of one state in a sandbox.
    registry.operator("run_tests", operators::RunTests::create);
    tree::register(registry);
}

/// The operating system and architecture that tests run on.
fn platform() -> String {
    format!("{}-{}", std::env::consts::OS, std::env::consts::ARCH)
}

/// A short name for a value, the same on every machine.
fn digest(value: &impl serde::Serialize) -> String {
    let json = serde_json::to_vec(value).expect("plain data can be serialised");
    blake3::hash(&json).to_hex()[..20].to_owned()
}
