//! DataFusion behind a small blocking interface.

mod dates;
mod diagnosis;
pub mod dictionary;
mod functions;
mod json;
mod locality;
pub mod output;
pub mod outside;
mod ranges;
mod session;
pub mod template;
mod union;
pub mod workbench;

pub use self::session::Session;

/// SQL, and where it came from, so that an error can name the place.
#[derive(Clone, Debug)]
pub struct Query {
    pub origin: String,
    pub text: String,
}

impl Query {
    pub fn new(origin: impl Into<String>, text: impl Into<String>) -> Self {
        Self { origin: origin.into(), text: text.into() }
    }
}

/// `text` as a SQL string literal.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// `name` as a SQL identifier.
pub fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
