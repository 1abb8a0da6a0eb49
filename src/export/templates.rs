//! The text files that exports are filled into.

use std::sync::LazyLock;

use anyhow::{Context, Result};
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, Error, ErrorKind};

const SOURCES: [(&str, &str); 6] = [
    ("card.md", include_str!("templates/card.md.jinja")),
    ("eval_script.sh", include_str!("templates/eval_script.sh.jinja")),
    ("task.toml", include_str!("templates/task.toml.jinja")),
    ("Dockerfile", include_str!("templates/Dockerfile.jinja")),
    ("solve.sh", include_str!("templates/solve.sh.jinja")),
    ("test.sh", include_str!("templates/test.sh.jinja")),
];

static TEMPLATES: LazyLock<Environment> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.add_filter("shell", |word: &str| match shlex::try_quote(word) {
        Ok(quoted) => Ok(quoted.into_owned()),
        Err(error) => Err(Error::new(ErrorKind::InvalidOperation, error.to_string())),
    });
    environment.set_loader(|name| {
        Ok(SOURCES.iter().find(|(known, _)| *known == name).map(|(_, text)| (*text).to_owned()))
    });
    environment
});

pub fn render(name: &str, variables: &serde_json::Value) -> Result<String> {
    let text = TEMPLATES.get_template(name).and_then(|template| template.render(Serde(variables)));
    Ok(text.with_context(|| format!("cannot write {name}"))? + "\n")
}
