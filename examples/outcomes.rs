//! Counts a store's test outcomes in each state with Polars, and prints them as CSV.
//!
//! ```sh
//! cargo run --features polars --example outcomes -- [STORE [SNAPSHOT]]
//! ```

use foresight::polars::prelude::*;

fn main() -> PolarsResult<()> {
    let mut arguments = std::env::args().skip(1);
    let store = arguments.next().unwrap_or_else(|| "data/store".to_owned());
    let snapshot = arguments.next();

    let counts = foresight::scan(store, "test_outcomes", snapshot.as_deref())?
        .group_by([col("state"), col("outcome")])
        .agg([len().alias("tests")])
        .sort(["state", "outcome"], SortMultipleOptions::default())
        .collect()?;

    println!("state,outcome,tests");
    for row in 0..counts.height() {
        let cell = |name| counts.column(name)?.get(row).map(|value| value.str_value().into_owned());
        println!("{},{},{}", cell("state")?, cell("outcome")?, cell("tests")?);
    }
    Ok(())
}
