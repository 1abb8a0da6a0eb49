//! Pipelines of SQL and remembered operators over a store of Parquet files. It knows nothing of pull
//! requests or containers.

pub mod csv_file;
pub mod error;
#[cfg(test)]
pub mod fuzz;
pub mod http;
pub mod pipeline;
pub mod project;
pub mod sql;
pub mod store;
pub mod table;
pub mod text;

use std::sync::LazyLock;

use tokio::runtime::Runtime;

/// Runs `future` on the runtime that queries and buckets share.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        builder.thread_stack_size(32 << 20).enable_all().build().expect("threads can be started")
    });
    RUNTIME.block_on(future)
}

pub const DIGEST_DIGITS: usize = 20;

/// A short name for a value, the same on every machine.
pub fn digest(value: &impl serde::Serialize) -> String {
    let json = serde_json::to_vec(value).expect("plain data can be serialised");
    blake3::hash(&json).to_hex()[..DIGEST_DIGITS].to_owned()
}
