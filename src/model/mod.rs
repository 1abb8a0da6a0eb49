//! Plain types that the rest of the benchmark shares.

pub mod instance;
pub mod report;
pub mod selection;
pub mod state;
