//! Reads advisories from a file, a folder or a zip.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use rayon::prelude::*;
use serde_json::Value;
use tracing::warn;
use walkdir::{DirEntry, WalkDir};

use super::record::Advisory;
use crate::engine::error::problem;

const MAX_FILE_BYTES: u64 = 64 << 20;
const MAX_WARNINGS: usize = 5;

/// Changes whenever a file under `place` does.
pub fn stamp(place: &Path) -> String {
    let mut hasher = blake3::Hasher::new();
    for entry in walk(place).flatten() {
        let state = entry.metadata().map(|metadata| (metadata.len(), metadata.modified().ok()));
        hasher.update(format!("{:?} {:?}\n", entry.path(), state.ok()).as_bytes());
    }
    hasher.finalize().to_string()
}

/// A file that cannot be read is reported and passed over; a place with no record is an error.
pub fn read(place: &Path) -> Result<Vec<Advisory>> {
    let hint = "params.advisories takes OSV or GHSA records in JSON or YAML (a file, a folder or a zip), \
                or the word osv or github";
    let fault =
        |what: &dyn std::fmt::Display| problem(format!("{}: {what}", place.display()), hint);
    place.metadata().map_err(|error| fault(&error))?;
    let entries: Vec<_> = walk(place).collect();
    let results = entries.into_par_iter().flat_map_iter(|entry| match entry {
        Ok(entry) => read_file(entry.path()),
        Err(error) => vec![Err(error.into())],
    });
    let (mut advisories, mut errors) = (Vec::new(), Vec::new());
    for result in results.collect::<Vec<_>>() {
        match result {
            Ok(found) => advisories.extend(found),
            Err(error) => errors.push(format!("{error:#}")),
        }
    }
    if advisories.is_empty() {
        return Err(errors
            .first()
            .map_or_else(|| fault(&"holds no advisory"), |first| problem(first, hint)));
    }
    for error in errors.iter().take(MAX_WARNINGS) {
        warn!("left out {error}");
    }
    if errors.len() > MAX_WARNINGS {
        warn!("left out {} more unreadable files", errors.len() - MAX_WARNINGS);
    }
    Ok(advisories)
}

fn walk(place: &Path) -> impl Iterator<Item = walkdir::Result<DirEntry>> {
    let entries = WalkDir::new(place).follow_links(true).sort_by_file_name().into_iter();
    let visible =
        |entry: &DirEntry| entry.depth() == 0 || !is_hidden(&entry.file_name().to_string_lossy());
    let is_wanted = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.file_type().is_file()
            && (entry.depth() == 0 || holds_records(&name) || has_extension(&name, "zip"))
    };
    entries.filter_entry(visible).filter(move |entry| entry.as_ref().map_or(true, is_wanted))
}

fn is_hidden(name: &str) -> bool {
    name.starts_with('.')
}

fn has_extension(name: &str, extension: &str) -> bool {
    Path::new(name).extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

fn holds_records(name: &str) -> bool {
    ["json", "jsonl", "yaml", "yml"].iter().any(|extension| has_extension(name, extension))
}

/// One result for a plain file, and one for each file in a zip.
fn read_file(path: &Path) -> Vec<Result<Vec<Advisory>>> {
    let name = path.display().to_string();
    let read = || -> Result<_> {
        let file = File::open(path)?;
        if !has_extension(&name, "zip") {
            return Ok(vec![parse(&name, file)]);
        }
        let mut zip = zip::ZipArchive::new(BufReader::new(file))?;
        let mut results = Vec::new();
        for index in 0..zip.len() {
            let member = zip.by_index(index)?;
            let inner = member.name()?.into_owned();
            if holds_records(&inner) && !inner.trim_start_matches("./").split('/').any(is_hidden) {
                results.push(parse(&inner, member).map_err(|error| error.context(inner)));
            }
        }
        Ok(results)
    };
    let results = read().unwrap_or_else(|error| vec![Err(error)]);
    results.into_iter().map(|result| result.map_err(|error| error.context(name.clone()))).collect()
}

fn parse(name: &str, file: impl Read) -> Result<Vec<Advisory>> {
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "larger than {} MiB", MAX_FILE_BYTES >> 20);
    let text = crate::engine::text::normalise(&crate::engine::text::decode(&bytes));
    let documents: Vec<Value> = if has_extension(name, "yaml") || has_extension(name, "yml") {
        // The lines after the first draw the place in the file.
        serde_saphyr::from_str_multiple(&text)
            .map_err(|error| anyhow!("{}", error.to_string().lines().next().unwrap_or_default()))?
    } else {
        serde_json::Deserializer::from_str(&text).into_iter().collect::<Result<_, _>>()?
    };
    // A document is a record, a list of them, or a saved reply of OSV's API.
    let records = documents.iter().flat_map(|document| {
        let list = document.as_array().or(document["vulns"].as_array());
        list.map_or(std::slice::from_ref(document), Vec::as_slice)
    });
    Ok(records.filter_map(Advisory::parse).collect())
}
