//! SQL functions on JSON text, named as in DuckDB. Text that is not JSON is an error.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, AsArray, BooleanArray, Int64Array, ListBuilder, StringArray, StringBuilder,
};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use serde_json::Value;

type Found = Vec<Option<Value>>;

pub fn functions() -> Vec<ScalarUDF> {
    let list = || DataType::new_list(DataType::Utf8, true);
    vec![
        function("json_extract", 2, DataType::Utf8, |found| {
            texts(found, |one| Some(one.to_string()))
        }),
        function("json_extract_string", 2, DataType::Utf8, |found| texts(found, plain)),
        function("json_array_length", 1, DataType::Int64, |found| {
            let length = |one: Option<Value>| Some(one?.as_array()?.len() as i64);
            Arc::new(found.into_iter().map(length).collect::<Int64Array>())
        }),
        function("json_keys", 1, list(), |found| {
            lists(found, |one| Some(one.as_object()?.keys().cloned().map(Some).collect()))
        }),
        function("json_elements", 1, list(), |found| {
            lists(found, |one| Some(one.as_array()?.iter().map(plain).collect()))
        }),
        json_valid(),
    ]
}

/// A string without its quotes, and any other value as JSON.
fn plain(value: &Value) -> Option<String> {
    (!value.is_null()).then(|| value.as_str().map_or_else(|| value.to_string(), str::to_owned))
}

fn texts(found: Found, text: fn(&Value) -> Option<String>) -> ArrayRef {
    Arc::new(found.iter().map(|one| text(one.as_ref()?)).collect::<StringArray>())
}

fn lists(found: Found, items: fn(&Value) -> Option<Vec<Option<String>>>) -> ArrayRef {
    let mut builder = ListBuilder::new(StringBuilder::new());
    builder.extend(found.iter().map(|one| items(one.as_ref()?)));
    Arc::new(builder.finish())
}

/// A function of JSON text and, with an `arity` of 2, a path into it.
fn function(
    name: &'static str,
    arity: usize,
    result: DataType,
    build: fn(Found) -> ArrayRef,
) -> ScalarUDF {
    let call = move |arguments: &[ColumnarValue]| {
        let arrays = ColumnarValue::values_to_arrays(arguments)?;
        let mut paths = arrays.get(1).map(|paths| paths.as_string::<i32>().iter());
        let find = |text: Option<&str>| {
            let path = paths.as_mut().map_or(Some("$"), |paths| paths.next().flatten());
            let Some((text, path)) = text.zip(path) else { return Ok(None) };
            let mut whole: Value = serde_json::from_str(text).map_err(|error| {
                exec_datafusion_err!("{name}: `{text:.40}` is not JSON: {error}")
            })?;
            Ok(whole.pointer_mut(&pointer(path)?).map(Value::take))
        };
        let found = arrays[0].as_string::<i32>().iter().map(find).collect::<Result<_>>()?;
        Ok(ColumnarValue::Array(build(found)))
    };
    create_udf(name, vec![DataType::Utf8; arity], result, Volatility::Immutable, Arc::new(call))
}

/// The JSON Pointer for `$.a[0].b`, for a bare key, or for a pointer.
fn pointer(path: &str) -> Result<String> {
    let step = |key: &str| format!("/{}", key.replace('~', "~0").replace('/', "~1"));
    match path.strip_prefix('$') {
        Some(steps)
            if steps.contains(['*', '?', '"', '\'', '#'])
                || steps.contains("..")
                || steps.contains("[-") =>
        {
            Err(exec_datafusion_err!("`{path}`: a path is like $.a[0].b or /a/0/b"))
        }
        Some(steps) => {
            Ok(steps.split(['.', '[', ']']).filter(|key| !key.is_empty()).map(step).collect())
        }
        None if path.starts_with('/') => Ok(path.to_owned()),
        None => Ok(step(path)),
    }
}

fn json_valid() -> ScalarUDF {
    let call = |arguments: &[ColumnarValue]| {
        let arrays = ColumnarValue::values_to_arrays(arguments)?;
        let is_valid = |text: Option<&str>| Some(serde_json::from_str::<Value>(text?).is_ok());
        let valid: BooleanArray = arrays[0].as_string::<i32>().iter().map(is_valid).collect();
        Ok(ColumnarValue::Array(Arc::new(valid)))
    };
    create_udf(
        "json_valid",
        vec![DataType::Utf8],
        DataType::Boolean,
        Volatility::Immutable,
        Arc::new(call),
    )
}
