//! The layers that `src/lib.rs` describes.

use std::fs;

use regex::Regex;

use crate::support::project_root;

const COMMON: [&str; 7] = ["csv_file", "error", "fuzz", "http", "project", "table", "text"];

#[test]
fn the_engine_imports_nothing_of_the_benchmark() {
    let import = Regex::new(r"\bcrate::(\w+|\{)").unwrap();
    for (folder, below) in [
        ("common", &[][..]),
        ("store", &["store", "sql"]),
        ("sql", &["store", "sql"]),
        ("pipeline", &["store", "sql", "pipeline"]),
    ] {
        for entry in walkdir::WalkDir::new(project_root().join("src").join(folder)) {
            let path = entry.unwrap().into_path();
            let text = if path.is_file() { fs::read_to_string(&path).unwrap() } else { continue };
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            for (_, [module]) in import.captures_iter(code).map(|found| found.extract()) {
                let is_allowed = COMMON.contains(&module) || below.contains(&module);
                assert!(is_allowed, "{} uses crate::{module}", path.display());
            }
        }
    }
}
