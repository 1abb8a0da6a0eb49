//! The packages that a repository publishes, since advisories are filed by package.

use std::path::Path;

use git2::{Oid, Repository};
use regex::Regex;
use serde::Deserialize;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Package {
    /// As OSV spells it: `PyPI`, `npm`, `Go`.
    pub ecosystem: String,
    /// The package's name in that ecosystem.
    pub name: String,
}

/// Those named by the manifests at the root of `tip`.
pub fn declared(clone: &Repository, tip: Oid) -> Vec<Package> {
    let read = |path: &str| {
        let entry = clone.find_commit(tip).ok()?.tree().ok()?.get_path(Path::new(path)).ok()?;
        Some(crate::engine::text::decode(clone.find_blob(entry.id()).ok()?.content()))
    };
    from_manifests(read)
}

fn from_manifests(read: impl Fn(&str) -> Option<String>) -> Vec<Package> {
    let manifests = crate::languages::ALL.iter().flat_map(|of| of.conventions().package_names);
    let found = manifests.filter_map(|&(ecosystem, path, pattern)| {
        let text = crate::engine::text::normalise(&read(path)?);
        let name = if pattern.is_empty() {
            let manifest: serde_json::Value = serde_json::from_str(&text).ok()?;
            manifest["name"].as_str().filter(|_| manifest["private"] != true)?.to_owned()
        } else {
            Regex::new(pattern).ok()?.captures(&text)?[1].to_owned()
        };
        Some(Package { ecosystem: ecosystem.to_owned(), name })
    });
    let mut packages: Vec<_> = found.collect();
    packages.dedup_by(|a, b| a.ecosystem == b.ecosystem);
    packages
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_name_from_each_kind_of_manifest() {
        for (path, text, expected) in [
            ("pyproject.toml", "[project]\nauthors = [{name = 'x'}]\n\nname = 'a-b'", Some("a-b")),
            ("pyproject.toml", "[project]\n[[tool.towncrier.type]]\nname = 'Fixes'", None),
            ("setup.cfg", "[metadata]\r\nversion = 1\r\nname = c\r\n", Some("c")),
            ("setup.py", "f(name='x')\nsetup(\n  author_name='y', name=\"d\")", Some("d")),
            ("package.json", r#"{"author": {"name": "x"}, "name": "@e/f"}"#, Some("@e/f")),
            ("package.json", r#"{"name": "root", "private": true}"#, None),
            ("Cargo.toml", "[package]\nedition = '2021'\nname = \"h\"\n", Some("h")),
            ("go.mod", "// x\nmodule example.org/g/v2\n", Some("example.org/g/v2")),
        ] {
            let packages = from_manifests(|asked| (asked == path).then(|| text.to_owned()));
            assert_eq!(packages.first().map(|package| package.name.as_str()), expected, "{text}");
        }
    }
}
