//! SQL functions that DataFusion lacks.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, StringArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};

pub fn all() -> Vec<ScalarUDF> {
    [vec![stable_hash()], super::json::functions(), super::dates::functions()].concat()
}

/// `stable_hash(text)`: BLAKE3 in hex, the same on every machine and in every release.
fn stable_hash() -> ScalarUDF {
    let hash = |arguments: &[ColumnarValue]| {
        let arrays = ColumnarValue::values_to_arrays(arguments)?;
        let hashes: StringArray = arrays[0]
            .as_string::<i32>()
            .iter()
            .map(|text| Some(blake3::hash(text?.as_bytes()).to_hex()))
            .collect();
        Ok(ColumnarValue::Array(Arc::new(hashes)))
    };
    let (arguments, result) = (vec![DataType::Utf8], DataType::Utf8);
    create_udf("stable_hash", arguments, result, Volatility::Immutable, Arc::new(hash))
}
