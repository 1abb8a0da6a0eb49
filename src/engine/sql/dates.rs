//! The parts of a time as functions of their own, and the distance between two times. All is in UTC.

use std::sync::Arc;

use chrono::{DateTime, Datelike, Timelike, Utc};
use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array};
use datafusion::arrow::datatypes::{DataType, TimeUnit, TimestampNanosecondType};
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};

type Time = DateTime<Utc>;
type Part = fn(Time) -> u32;

const PARTS: [(&str, Part); 10] = [
    ("year", |time| time.year().unsigned_abs()),
    ("quarter", |time| time.quarter()),
    ("month", |time| time.month()),
    ("week", |time| time.iso_week().week()),
    ("day", |time| time.day()),
    ("dayofweek", |time| time.weekday().num_days_from_sunday()),
    ("dayofyear", |time| time.ordinal()),
    ("hour", |time| time.hour()),
    ("minute", |time| time.minute()),
    ("second", |time| time.second()),
];

pub fn functions() -> Vec<ScalarUDF> {
    let part = |(name, part): (&str, Part)| {
        function(name, vec![time()], move |arrays| {
            Ok(times(&arrays[0]).map(|time| Some(i64::from(part(time?)))).collect())
        })
    };
    let difference = function("date_diff", vec![DataType::Utf8, time(), time()], |arrays| {
        let spans = times(&arrays[1]).zip(times(&arrays[2])).map(|(from, to)| from.zip(to));
        let between = |(unit, span): (Option<&str>, Option<(Time, Time)>)| {
            unit.zip(span)
                .map(|(unit, (from, to))| Ok(ordinal(unit, to)? - ordinal(unit, from)?))
                .transpose()
        };
        arrays[0].as_string::<i32>().iter().zip(spans).map(between).collect()
    });
    PARTS.map(part).into_iter().chain([difference.with_aliases(["datediff"])]).collect()
}

/// Which `unit` of all time `time` is in, so that a difference counts the boundaries between two.
fn ordinal(unit: &str, time: Time) -> Result<i64> {
    let (year, seconds) = (i64::from(time.year()), time.timestamp());
    Ok(match unit.to_lowercase().trim_end_matches('s') {
        "year" => year,
        "quarter" => year * 4 + i64::from(time.quarter()),
        "month" => year * 12 + i64::from(time.month()),
        // The epoch was three days after a Monday.
        "week" => (seconds.div_euclid(86_400) + 3).div_euclid(7),
        "day" => seconds.div_euclid(86_400),
        "hour" => seconds.div_euclid(3600),
        "minute" => seconds.div_euclid(60),
        "second" => seconds,
        _ => {
            return exec_err!(
                "date_diff counts years, quarters, months, weeks, days, hours, minutes or seconds, not `{unit}`"
            );
        }
    })
}

fn time() -> DataType {
    DataType::Timestamp(TimeUnit::Nanosecond, Some("+00:00".into()))
}

fn times(array: &ArrayRef) -> impl Iterator<Item = Option<Time>> {
    array
        .as_primitive::<TimestampNanosecondType>()
        .iter()
        .map(|nanos| nanos.map(Time::from_timestamp_nanos))
}

fn function(
    name: &str,
    arguments: Vec<DataType>,
    work: impl Fn(&[ArrayRef]) -> Result<Int64Array> + Send + Sync + 'static,
) -> ScalarUDF {
    let call = move |arguments: &[ColumnarValue]| {
        Ok(ColumnarValue::Array(Arc::new(work(&ColumnarValue::values_to_arrays(arguments)?)?)))
    };
    create_udf(name, arguments, DataType::Int64, Volatility::Immutable, Arc::new(call))
}
