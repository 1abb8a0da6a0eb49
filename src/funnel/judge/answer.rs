//! The shape of a rubric's answer, and the check that a reply has it.

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Value, json};

use crate::engine::table::Row;
use crate::engine::table::column::{self, Field};

/// Every answer starts with it, so that the model reasons before it commits.
pub const RATIONALE: &str = "rationale";
/// Anything shorter is found in every text.
const SHORTEST_QUOTE: usize = 12;
/// How many opening braces in a wordy reply are tried as the start of the answer.
const MOST_STARTS: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    /// All text, or all integers.
    Choice(Vec<Value>),
    Boolean,
    Integer,
    Text,
    /// Text that is kept only if one of these input columns holds it.
    Quote(Vec<String>),
    /// A list of objects with these text fields.
    Records(Vec<String>),
}

#[derive(Debug)]
pub struct Shape {
    pub fields: Vec<(String, Kind)>,
}

impl Kind {
    pub fn parse(declared: &Value) -> Option<Self> {
        let names = |key: &str| {
            let names: Vec<String> = serde_json::from_value(declared.get(key)?.clone()).ok()?;
            Some(names).filter(|names| !names.is_empty())
        };
        match declared {
            Value::String(name) if name == "boolean" => Some(Self::Boolean),
            Value::String(name) if name == "integer" => Some(Self::Integer),
            Value::String(name) if name == "text" => Some(Self::Text),
            Value::Array(values) if !values.is_empty() => {
                let alike = values.iter().all(Value::is_string) || values.iter().all(Value::is_i64);
                alike.then(|| Self::Choice(values.clone()))
            }
            Value::Object(keys) if keys.len() == 1 => {
                names("quotes").map(Self::Quote).or_else(|| names("records").map(Self::Records))
            }
            _ => None,
        }
    }

    /// The values it can take, spelt as in `verdicts`; none if they cannot be listed.
    pub fn choices(&self) -> Vec<String> {
        match self {
            Self::Choice(values) => values.iter().map(spelt).collect(),
            Self::Boolean => vec!["true".to_owned(), "false".to_owned()],
            _ => Vec::new(),
        }
    }

    fn column(&self, name: &str) -> Field {
        match self {
            Self::Choice(values) if values[0].is_i64() => column::int(name),
            Self::Integer => column::int(name),
            Self::Boolean => column::boolean(name),
            Self::Choice(_) | Self::Text | Self::Quote(_) => column::text(name),
            Self::Records(keys) => {
                column::records(name, keys.iter().map(|key| column::text(key)).collect())
            }
        }
    }

    fn schema(&self) -> Value {
        match self {
            Self::Choice(values) if values[0].is_i64() => {
                json!({ "type": "integer", "enum": values })
            }
            Self::Choice(values) => json!({ "type": "string", "enum": values }),
            Self::Boolean => json!({ "type": "boolean" }),
            Self::Integer => json!({ "type": "integer" }),
            Self::Text | Self::Quote(_) => json!({ "type": "string" }),
            Self::Records(keys) => {
                let item = object_schema(keys.iter().map(|key| (key.clone(), Self::Text.schema())));
                json!({ "type": "array", "items": item })
            }
        }
    }

    fn describe(&self) -> String {
        match self {
            Self::Choice(values) => {
                format!(
                    "one of {}",
                    values.iter().map(Value::to_string).collect::<Vec<_>>().join(", ")
                )
            }
            Self::Boolean => "true or false".to_owned(),
            Self::Integer => "an integer".to_owned(),
            Self::Text => "a string that is not empty".to_owned(),
            Self::Quote(_) => "a string copied word for word, or \"\"".to_owned(),
            Self::Records(keys) => {
                format!("a list of objects with the strings {}", keys.join(", "))
            }
        }
    }

    fn accept(&self, value: &Value, input: &Row) -> Option<Value> {
        match self {
            Self::Choice(values) => {
                values.iter().find(|v| spelt(v) == spelt(value).trim()).cloned()
            }
            Self::Boolean => spelt(value).parse().ok().map(Value::Bool),
            Self::Integer => spelt(value).parse::<i64>().ok().map(Value::from),
            Self::Text => value.as_str().map(str::trim).filter(|t| !t.is_empty()).map(Value::from),
            Self::Quote(_) if value.is_null() => Some(Value::Null),
            Self::Quote(columns) => {
                let quote = one_line(value.as_str()?);
                let mut texts = columns.iter().filter_map(|name| input.get(name)?.as_str());
                let found =
                    quote.len() >= SHORTEST_QUOTE && texts.any(|t| one_line(t).contains(&quote));
                Some(if found { quote.into() } else { Value::Null })
            }
            Self::Records(keys) => {
                let record = |item: &Value| {
                    let field = |key: &String| Some((key.clone(), item.get(key)?.as_str()?.into()));
                    keys.iter().map(field).collect::<Option<Row>>().map(Value::Object)
                };
                value.as_array()?.iter().map(record).collect()
            }
        }
    }
}

impl Shape {
    pub fn columns(&self) -> Vec<Field> {
        self.fields.iter().map(|(name, kind)| kind.column(name)).collect()
    }

    pub fn json_schema(&self) -> Value {
        object_schema(self.fields.iter().map(|(name, kind)| (name.clone(), kind.schema())))
    }

    /// The shape in words, for servers that cannot enforce a schema.
    pub fn describe(&self) -> String {
        let lines =
            self.fields.iter().map(|(name, kind)| format!("\n- \"{name}\": {}", kind.describe()));
        format!(
            "Answer with one JSON object and nothing else. Its keys, in this order:{}",
            lines.collect::<String>()
        )
    }

    /// The answer in `content`, which may stand in a code fence or after the model's thoughts.
    pub fn read(&self, content: &str, input: &Row) -> Result<Row> {
        let content = match content.trim_start().strip_prefix("<think>") {
            Some(thoughts) => thoughts.split_once("</think>").map_or("", |(_, after)| after),
            None => content,
        };
        let mut answers = Vec::new();
        let mut fault = anyhow!("it holds no JSON object");
        for object in objects_in(content) {
            match self.check(&object, input) {
                Ok(answer) if !answers.contains(&answer) => answers.push(answer),
                Ok(_) => {}
                Err(error) => fault = error,
            }
        }
        // One of them may be an echo of text planted in the repository.
        ensure!(answers.len() < 2, "it holds several different answers");
        answers.pop().ok_or(fault)
    }

    fn check(&self, object: &Row, input: &Row) -> Result<Row> {
        let field = |(name, kind): &(String, Kind)| {
            let value = object.get(name).with_context(|| format!("\"{name}\" is missing"))?;
            match kind.accept(value, input) {
                Some(value) => Ok((name.clone(), value)),
                None => bail!("\"{name}\" must be {}", kind.describe()),
            }
        };
        self.fields.iter().map(field).collect()
    }

    /// The fields of `answer` that are verdicts, as opposed to prose.
    pub fn verdicts(&self, answer: &Row) -> Vec<Value> {
        let closed = self.fields.iter().filter(|(_, kind)| !kind.choices().is_empty());
        closed.map(|(name, _)| json!({ "name": name, "value": spelt(&answer[name]) })).collect()
    }
}

/// The outermost JSON objects in `text`. The parser refuses more than 128 levels of nesting.
fn objects_in(text: &str) -> Vec<Row> {
    let (mut objects, mut rest) = (Vec::new(), text);
    for _ in 0..MOST_STARTS {
        let Some(start) = rest.find('{') else { break };
        let mut stream = serde_json::Deserializer::from_str(&rest[start..]).into_iter::<Row>();
        match stream.next() {
            Some(Ok(object)) => {
                objects.push(object);
                rest = &rest[start + stream.byte_offset()..];
            }
            // What follows lies inside a broken object, and is no answer of its own.
            _ if rest[start + 1..].trim_start().starts_with('"') => break,
            _ => rest = &rest[start + 1..],
        }
    }
    objects
}

fn object_schema(properties: impl Iterator<Item = (String, Value)>) -> Value {
    let properties: Row = properties.collect();
    let required: Vec<&String> = properties.keys().collect();
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
}

fn spelt(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(content: &str) -> Result<Value> {
        let declared =
            json!({ "code": ["A", "B"], "score": [0, 1], "evidence": { "quotes": ["thread"] } });
        let fields =
            declared.as_object().unwrap().iter().map(|(k, v)| (k.clone(), Kind::parse(v).unwrap()));
        let input =
            json!({ "thread": "It breaks\nfor all of us.", "patch": "something else entirely" });
        Shape { fields: fields.collect() }
            .read(content, input.as_object().unwrap())
            .map(Value::Object)
    }

    const GOOD: &str = r#"{"code": "A", "score": "1", "evidence": "breaks for all of us"}"#;

    #[test]
    fn an_answer_is_found_in_the_wrappings_that_models_use() {
        let expected = json!({ "code": "A", "score": 1, "evidence": "breaks for all of us" });
        let other = GOOD.replace('A', "B");
        for content in [
            GOOD.to_owned(),
            format!("```json\n{GOOD}\n```"),
            format!("<think>{other}</think>For {{x}}: {GOOD} Done."),
        ] {
            assert_eq!(read(&content).unwrap(), expected, "{content}");
        }
    }

    #[test]
    fn a_quote_counts_only_if_a_named_column_holds_it() {
        for quote in ["something else entirely", "breaks for everybody", "It", ""] {
            let answer = read(&GOOD.replace("breaks for all of us", quote)).unwrap();
            assert_eq!(answer["evidence"], Value::Null, "{quote}");
        }
    }

    #[test]
    fn anything_else_is_no_answer() {
        let deep = format!("{}{GOOD}{}", "{\"a\":".repeat(100_000), "}".repeat(100_000));
        for (content, fault) in [
            (GOOD.replace('A', "C"), "\"code\" must be one of \"A\", \"B\""),
            (GOOD.replace("score", "mark"), "\"score\" is missing"),
            (GOOD[..30].to_owned(), "it holds no JSON object"),
            (format!("<think>{GOOD}"), "it holds no JSON object"),
            (format!("{{\"why\": \"it says {GOOD}"), "it holds no JSON object"),
            (format!("{GOOD} or {}", GOOD.replace('A', "B")), "it holds several different answers"),
            (deep, "it holds no JSON object"),
        ] {
            assert_eq!(read(&content).unwrap_err().to_string(), fault);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn noise_gives_the_answer_or_none(before in "[{}\"é:a ]{0,12}", after in "[{}\"é:a ]{0,12}") {
            if let Ok(answer) = read(&format!("{before}{GOOD}{after}")) {
                prop_assert_eq!(answer, read(GOOD).unwrap());
            }
        }
    }
}
