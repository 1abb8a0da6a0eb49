//! Reads prediction files, as SWE-bench, SWE-agent and OpenHands write them: JSON Lines, a JSON list,
//! or a JSON map by instance id.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use anyhow::Result;
use regex::{Captures, Regex};
use serde_json::{Deserializer, Map, Value};
use tracing::warn;

use crate::engine::error::{problem, suggest};
use crate::git::files::path_text;

const FORMAT_HINT: &str = "predictions are JSON Lines, a JSON list or a JSON map by id, of objects \
    with `instance_id`, `model_name_or_path` and `model_patch`";
const MOST_SHOWN: usize = 10;

/// Patches by instance id. A null `model_patch` is an empty patch, as in SWE-bench.
pub type Patches = BTreeMap<String, String>;

pub struct Predictions {
    pub patches: Patches,
    /// The models that the file names, in its order.
    pub models: Vec<String>,
}

#[derive(Debug, PartialEq)]
struct Prediction {
    line: usize,
    instance_id: String,
    model: Option<String>,
    patch: String,
}

/// A line, and what is wrong with it.
type Fault = (usize, String);

/// Ids that are not among the `known` ones are an error, or with `skip_unknown` a warning.
pub fn read(path: &Path, known: &BTreeSet<String>, skip_unknown: bool) -> Result<Predictions> {
    let at = |line: usize, message: &str| format!("{}:{line}: {message}", path.display());
    let predictions = parse(&with_raw_bytes(&crate::engine::text::read(path)?))
        .map_err(|(line, message)| problem(at(line, &message), FORMAT_HINT))?;

    let (mut unknown, mut repeated, mut last_lines) = (Vec::new(), Vec::new(), BTreeMap::new());
    for Prediction { line, instance_id: id, .. } in &predictions {
        if let Some(earlier) = last_lines.insert(id, *line) {
            repeated
                .push((*line, format!("`{id}` is repeated, and replaces that of line {earlier}")));
        } else if !known.contains(id) {
            unknown.push((*line, format!("`{id}` is not an instance in this store")));
        }
    }
    let listed = |mut faults: Vec<Fault>| {
        faults.sort();
        let mut lines: Vec<_> =
            faults.iter().take(MOST_SHOWN).map(|(n, why)| at(*n, why)).collect();
        if faults.len() > MOST_SHOWN {
            lines.push(format!("and {} more", faults.len() - MOST_SHOWN));
        }
        lines.join("\n  ")
    };
    if !repeated.is_empty() {
        let hint = "as in SWE-bench, the last one counts; give further attempts as further --predictions files";
        warn!("{}\n  {hint}", crate::engine::text::printable(&listed(repeated)));
    }
    if let Some(first) = predictions.iter().find(|p| !known.contains(&p.instance_id)) {
        if !skip_unknown {
            let nearest = Some(suggest(&first.instance_id, known)).filter(|s| s.starts_with("did"));
            let advice =
                nearest.unwrap_or_else(|| "ids are those of the table `instances`.".into());
            return Err(problem(
                listed(unknown),
                format!("{advice} --skip-unknown grades the rest"),
            ));
        }
        warn!("{}", crate::engine::text::printable(&listed(unknown)));
    }

    if predictions.iter().all(|p| !known.contains(&p.instance_id)) {
        let message = format!("{}: no prediction is for an instance of this store", path.display());
        return Err(problem(message, "check the file; `--predictions empty` grades no change"));
    }
    let mut read = Predictions { patches: Patches::new(), models: Vec::new() };
    for prediction in predictions.into_iter().filter(|p| known.contains(&p.instance_id)) {
        let is_new = |model: &String| !read.models.contains(model);
        read.models.extend(prediction.model.filter(is_new));
        read.patches.insert(prediction.instance_id, prediction.patch);
    }
    Ok(read)
}

/// Python writes a byte that is not UTF-8 as half of a surrogate pair, which no string can hold.
fn with_raw_bytes(json: &str) -> Cow<'_, str> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"\\\\|(?i:\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|\\udc([89a-f][0-9a-f]))";
        Regex::new(pattern).expect("a valid pattern")
    });
    ESCAPE.replace_all(json, |found: &Captures| {
        let byte = found.get(1).and_then(|digits| u8::from_str_radix(digits.as_str(), 16).ok());
        byte.map_or_else(|| found[0].to_owned(), |byte| path_text(&[byte]))
    })
}

fn parse(text: &str) -> Result<Vec<Prediction>, Fault> {
    let mut cursor = Cursor { rest: text, line: 1 };
    let mut predictions = Vec::new();
    while !cursor.at_end() {
        let is_map = |value: Value| {
            value.as_object().is_some_and(|fields| fields.values().all(Value::is_object))
        };
        if cursor.take('[') {
            while !cursor.take(']') {
                predictions.push(prediction(cursor.line, None, cursor.value()?)?);
                cursor.take(',');
            }
        } else if is_map(cursor.clone().value()?) {
            // Entry by entry, because a parsed map has lost its lines and its repeated keys.
            cursor.take('{');
            while !cursor.take('}') {
                let (line, key) = (cursor.line, cursor.value()?);
                cursor.take(':');
                predictions.push(prediction(line, key.as_str(), cursor.value()?)?);
                cursor.take(',');
            }
        } else {
            predictions.push(prediction(cursor.line, None, cursor.value()?)?);
            cursor.take(',');
        }
    }
    Ok(predictions)
}

fn prediction(line: usize, key: Option<&str>, value: Value) -> Result<Prediction, Fault> {
    let fault = |message: &str| Err((line, message.to_owned()));
    let Value::Object(fields) = value else { return fault("a prediction must be an object") };
    let instance_id = match (fields.get("instance_id").and_then(Value::as_str), key) {
        (Some(id), Some(key)) if id.trim() != key.trim() => {
            return fault(&format!("the entry `{key}` has the instance_id `{id}`"));
        }
        (Some(id), _) | (_, Some(id)) => id.trim().to_owned(),
        (None, None) => return fault("`instance_id` is missing, or is not text"),
    };
    let patch = match patch_in(&fields) {
        Some(Value::String(patch)) => patch.clone(),
        Some(Value::Null) => String::new(),
        Some(_) => return fault("`model_patch` must be text or null"),
        None => return fault(&format!("`{instance_id}` has no `model_patch`")),
    };
    let of_open_hands = || fields.get("metadata")?.pointer("/llm_config/model");
    let model = fields.get("model_name_or_path").or_else(of_open_hands);
    let model = model.and_then(Value::as_str).map(str::trim);
    let model = model.filter(|model| !model.is_empty()).map(str::to_owned);
    Ok(Prediction { line, instance_id, model, patch })
}

fn patch_in(fields: &Map<String, Value>) -> Option<&Value> {
    match (fields.get("model_patch"), fields.get("test_result")) {
        // SWE-agent's whole prediction, wrapped in another.
        (Some(patch), _) => Some(patch.get("model_patch").unwrap_or(patch)),
        // OpenHands leaves the result empty where its agent broke down.
        (None, Some(result)) => {
            result.get("git_patch").or(fields.get("git_patch")).or(Some(&Value::Null))
        }
        (None, None) => fields.get("git_patch"),
    }
}

/// Walks JSON text and counts its lines.
#[derive(Clone)]
struct Cursor<'a> {
    rest: &'a str,
    line: usize,
}

impl Cursor<'_> {
    fn advance(&mut self, bytes: usize) {
        let (passed, rest) = self.rest.split_at(bytes);
        (self.rest, self.line) = (rest, self.line + passed.matches('\n').count());
    }

    /// Skips space, and the byte-order marks that joining files leaves inside one.
    fn at_end(&mut self) -> bool {
        let trimmed = self.rest.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        self.advance(self.rest.len() - trimmed.len());
        self.rest.is_empty()
    }

    fn take(&mut self, sign: char) -> bool {
        let found = !self.at_end() && self.rest.starts_with(sign);
        self.advance(usize::from(found));
        found
    }

    fn value(&mut self) -> Result<Value, Fault> {
        let mut values = Deserializer::from_str(self.rest).into_iter();
        match values.next() {
            Some(Ok(value)) => {
                self.advance(values.byte_offset());
                Ok(value)
            }
            Some(Err(error)) if !error.is_eof() => {
                let message = error.to_string();
                let what = message.split(" at line ").next().unwrap_or_default();
                // An error at a line break is counted to the start of the next line.
                let lines_in = error.line().saturating_sub(1 + usize::from(error.column() == 0));
                Err((self.line + lines_in, format!("not valid JSON: {what}")))
            }
            _ => Err((self.line, "the file is cut short".to_owned())),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    fn lines_and_ids(text: &str) -> Vec<(usize, String)> {
        parse(text).unwrap().into_iter().map(|p| (p.line, p.instance_id)).collect()
    }

    #[test]
    fn every_shape_keeps_its_lines_and_its_repeats() {
        let record = r#"{"instance_id": "a", "model_patch": null}"#;
        let shapes = [
            format!("\n{record}\n\n\u{feff}{record}"),
            format!("[\n{record},\n\n{record}\n]\n"),
            format!("{{\n\"a\": {record},\n\n\"a\":\n{{\"model_patch\": \"\"}}}}"),
        ];
        for text in shapes {
            assert_eq!(lines_and_ids(&text), [(2, "a".into()), (4, "a".into())], "{text}");
        }
    }

    #[test]
    fn the_files_of_other_agents_are_read_and_the_last_of_an_id_counts() {
        let records = [
            json!({"instance_id": "a", "test_result": {"git_patch": "one"}, "metadata": {"llm_config": {"model": "m"}}}),
            json!({"instance_id": "b", "test_result": {}, "error": "it broke down"}),
            json!({"instance_id": "c", "model_patch": {"instance_id": "c", "model_patch": "two"}}),
            json!({"instance_id": "d", "model_patch": null}),
            json!({"instance_id": "d", "model_patch": "three"}),
        ];
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(file.path(), records.map(|record| format!("{record}\n")).concat()).unwrap();
        let read =
            read(file.path(), &["a", "b", "c", "d"].map(String::from).into(), false).unwrap();
        assert_eq!(json!(read.patches), json!({"a": "one", "b": "", "c": "two", "d": "three"}));
        assert_eq!(read.models, ["m"]);
    }

    #[test]
    fn a_fault_names_its_line() {
        let good = "{\"instance_id\": \"a\", \"model_patch\": \"\"}\n";
        for (bad, said) in [
            ("{\"instance_id\": \"b\", \"patch\": \"\"}\n", "no `model_patch`"),
            ("{\"instance_id\": \"b\", \"model_patch\": 3}\n", "text or null"),
            ("{\"model_patch\": \"\"}\n", "`instance_id` is missing"),
            ("{\"instance_id\": \"b\", \"model_patch\": \"cut\n", "not valid JSON"),
            ("{\"instance_id\": \"b\", ", "cut short"),
            ("{\"b\": {\"instance_id\": \"c\", \"model_patch\": \"\"}}", "has the instance_id `c`"),
            ("diff --git a/x b/x\n", "not valid JSON"),
        ] {
            let (line, message) = parse(&format!("{good}{bad}")).unwrap_err();
            assert!(line == 2 && message.contains(said), "{bad}: line {line}: {message}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn the_shapes_agree(patches in prop::collection::btree_map("[a-z]{1,4}", "(?s).{0,12}", 0..4)) {
            let record = |(id, patch)| json!({"instance_id": id, "model_patch": patch});
            let records: Vec<Value> = patches.iter().map(record).collect();
            let lines: String = records.iter().map(|record| format!("{record}\n")).collect();
            let map: Value = patches.keys().cloned().zip(records.clone()).collect();
            for text in [lines, format!("{:#}", json!(records)), format!("{map:#}"), map.to_string()] {
                let read = parse(&text).unwrap().into_iter().map(|p| (p.instance_id, p.patch));
                prop_assert_eq!(&read.collect::<Patches>(), &patches);
            }
        }
    }

    #[test]
    fn fuzzed_text_is_read_or_its_fault_is_on_one_of_its_lines() {
        let record = r#"{"instance_id": "a", "model_name_or_path": "m", "model_patch": "+é\n"}"#;
        let seeds = [
            format!("{record}\n{record}\n"),
            format!("[\n{record}]"),
            format!("{{\"a\":\n{record}}}"),
        ];
        crate::engine::fuzz::run(&seeds.each_ref().map(String::as_str), |text| {
            if let Err((line, _)) = parse(text) {
                assert!((1..=text.matches('\n').count() + 1).contains(&line));
            }
        });
    }

    #[test]
    fn a_file_too_large_or_nested_too_deeply_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let refusal =
            || read(file.path(), &BTreeSet::new(), false).map(drop).unwrap_err().to_string();
        std::fs::write(file.path(), "{\"a\":".repeat(100_000)).unwrap();
        assert!(refusal().contains(":1: not valid JSON: recursion limit"), "{}", refusal());
        file.as_file().set_len((1 << 30) + 1).unwrap();
        assert!(refusal().contains("larger than 1 GiB"), "{}", refusal());
    }
}
