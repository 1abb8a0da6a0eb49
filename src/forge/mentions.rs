//! The changes that a pull request, an issue or a ticket names.

use serde::Serialize;

use crate::table::column::{Field, int, records, text};

#[derive(Serialize)]
pub struct Mention {
    number: Option<i64>,
    /// May be abbreviated.
    sha: Option<String>,
    category: String,
    evidence: String,
}

pub fn column() -> Field {
    records("mentions", vec![int("number"), text("sha"), text("category"), text("evidence")])
}

pub fn find(_text: &str, _repo: &str, _place: &str) -> Vec<Mention> {
    Vec::new()
}
