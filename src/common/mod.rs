//! What any module may use. It knows nothing of the engine or the benchmark.

pub mod csv_file;
pub mod error;
#[cfg(test)]
pub mod fuzz;
pub mod http;
pub mod project;
pub mod table;
pub mod text;
