//! What installing a project would add to its checkout, learnt from its wheel.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;

use anyhow::{Context, Result};
use pep440_rs::Version;
use serde::{Deserialize, Serialize};
use zip::ZipArchive;

use super::ini;
use super::requirement::Requirement;
use crate::git::commit::Commit;
use crate::git::paths::{join, normal};
use crate::languages::layout;
use crate::sandbox::files::read_text;

const MAX_METADATA_BYTES: u64 = 4 << 20;
const MAX_GENERATED_BYTES: u64 = 64 << 10;
const MAX_GENERATED_FILES: usize = 16;

/// For a clone without tags: high enough for any plugin's lower bound.
const UNTAGGED_VERSION: &str = "999.0.0";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Project {
    /// Empty if the repository is no package.
    pub name: String,
    pub version: String,
    /// Its `Requires-Dist`.
    pub requires: Vec<String>,
    /// Other short fields of its metadata, as `Key: value`, which some packages read at import.
    fields: Vec<String>,
    pub entry_points: String,
    /// The folders of the tree that hold its packages.
    roots: Vec<String>,
    /// Text by path in the tree, such as a version file.
    pub generated: BTreeMap<String, String>,
    pub has_extensions: bool,
}

impl Project {
    /// As far as `pyproject.toml` tells, for a project whose wheel cannot be built.
    pub fn unbuilt(commit: &Commit) -> Self {
        let mut project = Self::declared_in(&commit.read("pyproject.toml"));
        if project.version.is_empty() {
            project.version = tagged_version(commit);
        }
        project
    }

    /// One whose wheel only a state can build, as that takes its locked crates.
    pub fn with_crate(commit: &Commit) -> Self {
        let pyproject: toml::Table = commit.read("pyproject.toml").parse().unwrap_or_default();
        let source = || pyproject.get("tool")?.get("maturin")?.get("python-source")?.as_str();
        Self {
            roots: Vec::from_iter(source().and_then(normal)),
            has_extensions: true,
            ..Self::unbuilt(commit)
        }
    }

    pub fn declared_in(pyproject: &str) -> Self {
        let pyproject: toml::Table = pyproject.parse().unwrap_or_default();
        let field = |key| pyproject.get("project")?.get(key);
        let text = |key| field(key).and_then(toml::Value::as_str).map(String::from);
        let mut requires: Vec<String> = strings(field("dependencies")).map(String::from).collect();
        let extras = field("optional-dependencies").and_then(toml::Value::as_table);
        for (extra, list) in extras.into_iter().flatten() {
            for mut requirement in strings(Some(list)).filter_map(Requirement::parse) {
                requirement.marker = match requirement.marker.as_str() {
                    "" => format!("extra == '{extra}'"),
                    marker => format!("({marker}) and extra == '{extra}'"),
                };
                requires.push(requirement.to_string());
            }
        }
        Self {
            name: text("name").unwrap_or_default(),
            version: text("version").unwrap_or_default(),
            requires,
            ..Self::default()
        }
    }

    pub fn from_wheel(wheel: File, commit: &Commit) -> Result<Self> {
        let mut wheel = ZipArchive::new(wheel)?;
        let names: Vec<String> = wheel.file_names().flatten().map(String::from).collect();
        let mut read = |name: &str, limit| read_text(wheel.by_name(name).ok()?, limit);
        let dist_info = names
            .iter()
            .filter_map(|name| name.strip_suffix("/METADATA"))
            .find(|folder| folder.ends_with(".dist-info") && !folder.contains('/'))
            .context("the wheel has no metadata")?;
        let metadata = read(&format!("{dist_info}/METADATA"), MAX_METADATA_BYTES);
        let mut project = Self::from_metadata(&metadata.context("unreadable metadata")?);
        project.entry_points =
            read(&format!("{dist_info}/entry_points.txt"), MAX_GENERATED_BYTES).unwrap_or_default();
        project.has_extensions = names.iter().any(|name| name.ends_with(".so"));

        let root_of = roots_by_package(&names, commit);
        project.roots = root_of.values().cloned().collect::<BTreeSet<_>>().into_iter().collect();
        for name in names.iter().filter(|name| name.ends_with(".py")) {
            // A module that is all generated lies beside the first package that is not.
            let beside = || root_of.values().next().filter(|_| !name.contains('/'));
            let Some(root) = root_of.get(package_of(name)).or_else(beside) else { continue };
            let path = if root.is_empty() { name.clone() } else { format!("{root}/{name}") };
            if !commit.has(&path) && project.generated.len() < MAX_GENERATED_FILES {
                project.generated.extend(read(name, MAX_GENERATED_BYTES).map(|text| (path, text)));
            }
        }
        Ok(project)
    }

    fn from_metadata(metadata: &str) -> Self {
        let mut project = Self::default();
        for line in metadata.lines().take_while(|line| !line.is_empty()) {
            match line.split_once(": ").unwrap_or_default() {
                ("Name", name) => project.name = name.into(),
                ("Version", version) => project.version = version.into(),
                ("Requires-Dist", requirement) => project.requires.push(requirement.into()),
                ("" | "Metadata-Version" | "Classifier" | "Description", _) => {}
                _ if line.starts_with([' ', '\t']) => {}
                _ => project.fields.push(line.into()),
            }
        }
        project
    }

    pub fn is_packaged(&self) -> bool {
        !self.name.is_empty()
    }

    /// Where imports look. `src` is always there, for a state on the far side of a move.
    pub fn search_path(&self) -> Vec<&str> {
        let mut roots: Vec<&str> = self.roots.iter().map(String::as_str).collect();
        for usual in ["", "src"] {
            if !roots.contains(&usual) {
                roots.push(usual);
            }
        }
        roots
    }

    /// The name of the folder for its metadata.
    pub fn dist_info(&self) -> Option<String> {
        let name = format!("{}-{}.dist-info", self.name.replace(['-', '.'], "_"), self.version);
        (self.is_packaged() && !name.contains('/')).then_some(name)
    }

    pub fn metadata(&self) -> String {
        let Self { name, version, .. } = self;
        let mut lines = vec![format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}")];
        lines.extend(self.fields.iter().cloned());
        lines.extend(self.requires.iter().map(|text| format!("Requires-Dist: {text}")));
        lines.join("\n") + "\n"
    }

    /// The name and text of each console script.
    pub fn scripts(&self) -> Vec<(String, String)> {
        let declared = ini::section(&self.entry_points, "console_scripts").unwrap_or_default();
        let script = |(name, target): (String, String)| {
            let (module, function) = target.split('[').next()?.trim().split_once(':')?;
            let text = format!(
                "#!/usr/bin/env python\nimport importlib, sys\n\
                 sys.exit(importlib.import_module({module:?}).{function}())\n"
            );
            (!name.contains('/') && !name.starts_with('.')).then_some((name, text))
        };
        declared.into_iter().filter_map(script).collect()
    }
}

pub fn strings(list: Option<&toml::Value>) -> impl Iterator<Item = &str> {
    list.and_then(toml::Value::as_array).into_iter().flatten().filter_map(toml::Value::as_str)
}

fn package_of(name: &str) -> &str {
    name.split('/').next().unwrap_or(name)
}

/// For each top-level package of a wheel, the folder of the tree that has most of its files.
fn roots_by_package<'a>(names: &'a [String], commit: &Commit) -> BTreeMap<&'a str, String> {
    let names: BTreeSet<&str> = names.iter().map(String::as_str).collect();
    let mut votes: BTreeMap<&str, BTreeMap<&str, usize>> = BTreeMap::new();
    for path in commit.paths().filter(|path| path.ends_with(".py")) {
        let splits = path.match_indices('/').map(|(at, _)| (&path[..at], &path[at + 1..]));
        for (root, rest) in [("", path)].into_iter().chain(splits) {
            if let Some(name) = names.get(rest) {
                *votes.entry(package_of(name)).or_default().entry(root).or_default() += 1;
            }
        }
    }
    let winner = |(package, roots): (&'a str, BTreeMap<&str, usize>)| {
        let best = roots.into_iter().max_by_key(|(root, n)| (*n, std::cmp::Reverse(root.len())))?;
        Some((package, best.0.to_owned()))
    };
    votes.into_iter().filter_map(winner).collect()
}

/// Whether `folder` of the commit has anything to build a wheel from.
pub fn is_buildable(commit: &Commit, folder: &str) -> bool {
    let pyproject = commit.read(&join(folder, "pyproject.toml"));
    let tables = ["[project]", "[build-system]", "[tool.poetry]"];
    commit.has(&join(folder, "setup.py")) || tables.iter().any(|table| pyproject.contains(table))
}

/// The latest release so far, for build tools that would ask git: a state's tree has no history.
pub fn tagged_version(commit: &Commit) -> String {
    let parse = |tag: &String| {
        let version: Version =
            tag.trim_start_matches(|c: char| !c.is_ascii_digit()).parse().ok()?;
        (version.release().len() > 1).then_some(version)
    };
    let latest = commit.tags_so_far().iter().filter_map(parse).max();
    latest.map_or(UNTAGGED_VERSION.to_owned(), |version| version.to_string())
}

/// All that a wheel's metadata and layout commonly depend on. Commits that agree share one build.
pub fn packaging_inputs(commit: &Commit) -> Vec<(String, Option<String>)> {
    let mut inputs = BTreeSet::new();
    for path in commit.paths().filter(|path| !layout::is_test_side(path)) {
        let name = path.rsplit('/').next().unwrap_or(path).to_lowercase();
        let depth = path.trim_start_matches("src/").matches('/').count();
        let is_manifest = ["pyproject.toml", "setup.py", "setup.cfg", "MANIFEST.in"]
            .contains(&path)
            || path.contains("requirements");
        let may_hold_version =
            ["__init__", "__about__", "version"].iter().any(|s| name.contains(s));
        if is_manifest || depth <= 1 && may_hold_version || depth == 0 && name.ends_with(".py") {
            inputs.insert((path.to_owned(), commit.id(path)));
        } else if name.ends_with(".py") {
            inputs.insert((package_of(path).to_owned(), None));
        }
    }
    inputs.into_iter().collect()
}
