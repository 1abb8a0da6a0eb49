//! SQL files are templates in which a value can only ever become a literal.

use std::collections::BTreeSet;

use anyhow::Result;
use minijinja::value::{Serde, Value, ValueKind};
use minijinja::{AutoEscape, Environment, ErrorKind, UndefinedBehavior};
use serde::Serialize;

use super::{Query, identifier, quote};
use crate::engine::error::{problem, suggest};
use crate::engine::project::Project;

pub struct Rendered {
    pub query: Query,
    /// The variables that the template, or one that it includes, mentions.
    pub mentions: BTreeSet<String>,
}

/// Renders the project's query file `path` with `variables`, a struct or a map.
pub fn load(project: &Project, path: &str, variables: &impl Serialize) -> Result<Query> {
    Ok(render(project, &Query::new(path, project.read(path)?), variables)?.query)
}

pub fn render(project: &Project, source: &Query, variables: &impl Serialize) -> Result<Rendered> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    // With an escape mode set, a macro's output counts as SQL and is not quoted again.
    environment.set_auto_escape_callback(|_| AutoEscape::Custom("sql".into()));
    environment.set_formatter(|output, _, value| Ok(output.write_str(&literal(value)?)?));
    environment.add_filter("identifier", |name: &str| Value::from_safe_string(identifier(name)));
    let files = project.clone();
    environment.set_loader(move |path| Ok(files.read(path).ok()));

    let variables = serde_json::to_value(variables)?;
    let explain = |error: minijinja::Error| explain(source, &error, &variables);
    let template =
        environment.template_from_named_str(&source.origin, &source.text).map_err(explain)?;
    let text = template.render(Serde(&variables)).map_err(explain)?;
    let mut mentions = BTreeSet::from_iter(template.undeclared_variables(false));
    for (_, included) in environment.templates() {
        mentions.extend(included.undeclared_variables(false));
    }
    Ok(Rendered { query: Query::new(&source.origin, text), mentions })
}

fn literal(value: &Value) -> Result<String, minijinja::Error> {
    Ok(match value.kind() {
        ValueKind::String if value.is_safe() => value.to_string(),
        ValueKind::String => quote(&value.to_string()),
        ValueKind::None => "NULL".to_owned(),
        ValueKind::Bool => if value.is_true() { "true" } else { "false" }.to_owned(),
        // In brackets, `a-{{ n }}` cannot turn into a comment.
        ValueKind::Number if value.to_string().starts_with('-') => format!("({value})"),
        ValueKind::Number => value.to_string(),
        ValueKind::Seq | ValueKind::Iterable => {
            let items =
                value.try_iter()?.map(|item| literal(&item)).collect::<Result<Vec<_>, _>>()?;
            if items.is_empty() {
                "arrow_cast(make_array(), 'List(Utf8)')".to_owned()
            } else {
                format!("make_array({})", items.join(", "))
            }
        }
        ValueKind::Undefined => return Err(ErrorKind::UndefinedError.into()),
        kind => {
            let message = format!("a {kind} has no SQL literal");
            return Err(minijinja::Error::new(ErrorKind::InvalidOperation, message));
        }
    })
}

fn explain(
    source: &Query,
    error: &minijinja::Error,
    variables: &serde_json::Value,
) -> anyhow::Error {
    let file = error.name().unwrap_or(&source.origin);
    let place = format!("{file}:{}", error.line().unwrap_or(1));
    let culprit =
        error.range().filter(|_| file == source.origin).and_then(|at| source.text.get(at));
    match (error.kind(), culprit, variables.as_object()) {
        (ErrorKind::UndefinedError, Some(name), Some(known)) => {
            problem(format!("{place}: `{name}` has no value"), suggest(name, known.keys()))
        }
        _ => problem(
            format!("{place}: {}: {}", error.kind(), error.detail().unwrap_or("in the template")),
            "SQL files are Jinja templates: see docs/pipelines.md",
        ),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;
    use crate::engine::sql::Session;

    fn select(text: &str, variables: serde_json::Value) -> serde_json::Value {
        let query =
            render(&Project::current(), &Query::new("test", text), &variables).unwrap().query;
        Session::new().rows(&query).unwrap().remove(0)
    }

    #[test]
    fn macros_give_sql_and_values_give_literals() {
        let text = "{% macro twice(x) %}{{ x }} * 2{% endmacro %}\
            SELECT 1-{{ twice(n) }} AS {{ name | identifier }}, {{ none }} AS b, {{ on }} AS c, \
            {{ empty }} AS d, array_has({{ empty }}, 'x') AS e";
        let row = select(text, json!({"n": -2, "name": "a \"b\"", "on": true, "empty": []}));
        assert_eq!(row, json!({"a \"b\"": 5, "b": null, "c": true, "d": [], "e": false}));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn text_stays_text(text in r#"['"\\;{}%#$ \n\-a-cé]{0,12}"#) {
            let row = select("SELECT {{ text }} AS a, {{ [text] }} AS b", json!({"text": text}));
            prop_assert_eq!(row, json!({"a": text, "b": [text]}));
        }
    }
}
