//! One value, as other people's tools write it, in the type of our column.

use chrono::{DateTime, Utc};
use datafusion::arrow::compute::kernels::cast_utils::string_to_datetime;
use datafusion::arrow::datatypes::DataType;
use serde_json::Value;

use crate::engine::table::Row;

const WORDS_FOR_NOTHING: [&str; 7] = ["", "null", "none", "nan", "nat", "n/a", "<na>"];

/// The error says what was expected.
pub fn convert(value: &Value, kind: &DataType) -> Result<Value, &'static str> {
    let text = value.as_str().map(str::trim);
    let is_nothing =
        |text: &str| WORDS_FOR_NOTHING.iter().any(|word| word.eq_ignore_ascii_case(text));
    if value.is_null() || *kind != DataType::Utf8 && text.is_some_and(is_nothing) {
        return Ok(Value::Null);
    }
    match kind {
        DataType::Int64 => {
            let whole = number(value).filter(|n| n.fract() == 0.0 && n.abs() < 1e15);
            whole.map(|n| (n as i64).into()).ok_or("a whole number")
        }
        DataType::Float64 => number(value).map(Value::from).ok_or("a number"),
        DataType::Boolean => match (value, text.map(str::to_lowercase).as_deref(), number(value)) {
            (Value::Bool(true), ..) | (_, Some("true" | "yes"), _) | (.., Some(1.0)) => {
                Ok(true.into())
            }
            (Value::Bool(false), ..) | (_, Some("false" | "no"), _) | (.., Some(0.0)) => {
                Ok(false.into())
            }
            _ => Err("true or false"),
        },
        DataType::Timestamp(..) => time(value)
            .map(|time| time.to_rfc3339().into())
            .ok_or("a time such as 2024-03-01T12:00:00Z"),
        DataType::List(item) => {
            let items = list(value).ok_or("a list, or one written as JSON")?;
            items
                .iter()
                .filter(|one| !one.is_null())
                .map(|one| convert(one, item.data_type()))
                .collect()
        }
        // Nothing is graded by a record, so a field that does not fit is null.
        DataType::Struct(fields) => {
            let record = value.as_object().ok_or("a list of objects")?;
            let field = |name: &String, kind| convert(record.get(name)?, kind).ok();
            let fields =
                fields.iter().map(|f| (f.name().clone(), field(f.name(), f.data_type()).into()));
            Ok(fields.collect::<Row>().into())
        }
        _ => Ok(value.as_str().map_or_else(|| value.to_string(), str::to_owned).into()),
    }
}

pub fn number(value: &Value) -> Option<f64> {
    match value {
        Value::String(text) => text.trim().trim_start_matches('#').parse().ok(),
        // GitHub gives reactions by kind, with their sum.
        Value::Object(counts) => counts.get("total_count")?.as_f64(),
        other => other.as_f64(),
    }
}

fn time(value: &Value) -> Option<DateTime<Utc>> {
    match number(value) {
        // pandas writes milliseconds. In seconds, no commit is that late.
        Some(count) if count > 1e11 => DateTime::from_timestamp_millis(count as i64),
        Some(count) if count > 1e8 => DateTime::from_timestamp(count as i64, 0),
        Some(_) => None,
        None => string_to_datetime(&Utc, value.as_str()?.trim()).ok(),
    }
    .filter(|time| chrono::Datelike::year(time) < 2200)
}

fn list(value: &Value) -> Option<Vec<Value>> {
    let text = match value {
        Value::Array(items) => return Some(items.clone()),
        other => other.as_str()?.trim(),
    };
    match serde_json::from_str(text) {
        Ok(decoded) => list(&decoded),
        // Python's `str` of a list is also YAML, as long as it has no escapes.
        Err(_) if text.starts_with("['") && !text.contains('\\') => {
            serde_saphyr::from_str::<Vec<String>>(text)
                .ok()
                .map(|items| items.into_iter().map(Value::from).collect())
        }
        Err(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;
    use crate::engine::table::Table;
    use crate::engine::table::column::{Field, boolean, int, text, text_list, timestamp};

    fn converted(value: Value, field: &Field) -> Result<Value, &'static str> {
        convert(&value, field.data_type())
    }

    #[test]
    fn each_spelling_gives_the_same_value() {
        let noon = json!("2024-03-01T12:00:00+00:00");
        let cases = [
            (int("n"), json!(12), json!([12, 12.0, "12", " 12.0 ", "#12"])),
            (int("n"), json!(null), json!([null, "", "NaN", "None"])),
            (boolean("b"), json!(true), json!([true, "True", "TRUE", 1, "1", "yes"])),
            (boolean("b"), json!(false), json!([false, "False", 0.0, "0"])),
            (
                timestamp("t"),
                noon,
                json!([
                    "2024-03-01T12:00:00Z",
                    "2024-03-01 12:00:00",
                    "2024-03-01T14:00:00+02:00",
                    1_709_294_400,
                    1_709_294_400_000_i64
                ]),
            ),
            (
                text_list("l"),
                json!(["a", "b, c"]),
                json!([
                    ["a", "b, c"],
                    "[\"a\", \"b, c\"]",
                    "['a', 'b, c']",
                    "\"[\\\"a\\\", \\\"b, c\\\"]\""
                ]),
            ),
            (text("s"), json!("none"), json!(["none"])),
            (text("s"), json!("3"), json!([3, "3"])),
        ];
        for (field, expected, spellings) in cases {
            for spelling in spellings.as_array().unwrap() {
                assert_eq!(converted(spelling.clone(), &field), Ok(expected.clone()), "{spelling}");
            }
        }
    }

    #[test]
    fn what_is_ambiguous_is_refused() {
        assert!(converted(json!("1.5"), &int("n")).is_err());
        assert!(converted(json!("01/02/2024"), &timestamp("t")).is_err());
        assert!(converted(json!("20240301"), &timestamp("t")).is_err());
        assert!(converted(json!("a, b"), &text_list("l")).is_err());
        assert!(converted(json!("['a' 'b']"), &text_list("l")).is_err());
        assert!(converted(json!(2), &boolean("b")).is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn whatever_is_accepted_can_be_stored(given in r#"[\[\]{}"',:a0-9 .eT-]{0,14}|[0-9]{8,20}"#) {
            let given = serde_json::from_str(&given).unwrap_or(Value::String(given));
            for field in [int("c"), boolean("c"), timestamp("c"), text_list("c"), text("c")] {
                if let Ok(value) = converted(given.clone(), &field) {
                    let rows = [json!({"c": value})];
                    prop_assert!(Table::from_rows(vec![field], &rows).is_ok(), "{rows:?}");
                }
            }
        }
    }
}
