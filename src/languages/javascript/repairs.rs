//! Reads from a failed trial what its recipe lacks, and finds that in what the repository declares.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::lifecycle::{self, Scripted, is_package_name};
use super::manifests::{DEPENDENCY_KEYS, package};
use super::project::{self, Project, join};
use super::scripts;
use crate::git::commit::Commit;
use crate::git::paths::{file_name, parent};

/// What a recipe adds to an install.
#[derive(Clone, Default, PartialEq)]
pub struct Additions {
    /// Versions by name.
    pub packages: BTreeMap<String, String>,
    /// The packages whose install scripts run.
    pub scripts: BTreeSet<String>,
    pub build: Option<String>,
}

impl Additions {
    pub fn described(&self) -> String {
        let list = |what: &str, names: Vec<&str>| {
            if names.is_empty() { String::new() } else { format!(", {what} {}", names.join(" ")) }
        };
        list("with", self.packages.keys().map(String::as_str).collect())
            + &list(
                "with the install scripts of",
                self.scripts.iter().map(String::as_str).collect(),
            )
            + if self.build.is_some() { ", built in each state" } else { "" }
    }
}

pub struct Repairs<'a> {
    /// The whole repository.
    pub commit: &'a Commit,
    pub project: &'a Project,
    /// The folder of the package that holds the tests.
    pub tested: &'a str,
    /// The builds that are tried in any case.
    pub builds: &'a [Option<String>],
}

impl Repairs<'_> {
    /// What may mend `tried`, likeliest first. `scripted` is what it installed.
    pub fn of(&self, tried: &Additions, failure: &str, scripted: &[Scripted]) -> Vec<Additions> {
        let missing = missing(failure);
        let mut repairs = Vec::new();
        if let Some((name, version)) = missing.and_then(|module| self.declared(module)) {
            repairs.push(tried.clone());
            repairs[0].packages.insert(name, version);
        }
        let scripts = lifecycle::names(scripted, |found| mentions(failure, &found.name));
        let is_of_a_dependency = [".node", "binding", "binary", "node_modules/"];
        let suspects_all = scripts.is_empty()
            && repairs.is_empty()
            && is_of_a_dependency.iter().any(|sign| failure.contains(sign));
        let with_scripts =
            |scripts| Additions { scripts: &tried.scripts | &scripts, ..tried.clone() };
        repairs.push(with_scripts(scripts));
        if let Some(file) = missing.filter(|module| self.is_own(module)) {
            let usual = self.builds.iter().flatten().filter(|_| tried.build.is_none()).cloned();
            // What a script generates may be input to the build.
            let before_build = |script: String| match &tried.build {
                Some(build) if build.contains(&script) => build.clone(),
                Some(build) => format!("( {script} ) && {build}"),
                None => script,
            };
            let builds = usual.chain(self.makers(file).into_iter().map(before_build));
            repairs.extend(builds.map(|build| Additions { build: Some(build), ..tried.clone() }));
        }
        if suspects_all {
            repairs.push(with_scripts(lifecycle::names(scripted, |_| true)));
        }
        repairs.retain(|repair| repair != tried);
        repairs
    }

    fn packages(&self) -> impl Iterator<Item = (&str, Value)> {
        project::manifests(self.commit).map(|path| (parent(path), package(self.commit, path)))
    }

    /// The folder of the repository's package that `module` is, or is in.
    fn home_of(&self, module: &str) -> Option<&str> {
        let name = package_of(module.rsplit("node_modules/").next()?)?;
        self.packages().find(|(_, package)| package["name"] == name).map(|(folder, _)| folder)
    }

    /// Whether the repository should have `module`, and not the registry.
    fn is_own(&self, module: &str) -> bool {
        let is_path = package_of(module).is_none() && !module.contains("node_modules/");
        is_path || self.home_of(module).is_some()
    }

    /// The package of `module`, with the version that the nearest manifest wants from the registry.
    /// A release of the repository's own package would be tested in place of the tree.
    fn declared(&self, module: &str) -> Option<(String, String)> {
        let name = package_of(module).filter(|_| !self.is_own(module))?;
        let installed = |key: &&str| self.project.root[key][name].is_string();
        if ["dependencies", "devDependencies"].iter().any(installed) {
            return None;
        }
        let mut packages: Vec<_> = self.packages().collect();
        packages.sort_by_key(|(folder, _)| *folder != self.tested);
        let wanted = packages.iter().flat_map(|(_, package)| {
            DEPENDENCY_KEYS.iter().filter_map(move |key| package[key][name].as_str())
        });
        let mut versions = wanted.filter(|version| !version.contains([':', '/']));
        Some((name.to_owned(), versions.next()?.to_owned()))
    }

    /// The commands that may make `file`, from the scripts of the packages that it could belong to.
    fn makers(&self, file: &str) -> Vec<String> {
        let mut folders = Vec::from_iter(
            self.home_of(file).into_iter().chain([self.tested, &self.project.folder]),
        );
        folders.dedup();
        let stem = file_name(file).split('.').next().unwrap_or_default();
        let clues = [stem, file_name(parent(file))];
        let vague = ["", ".", "..", "index", "src", "test", "tests", "testbed"];
        let clues: Vec<&str> = clues.into_iter().filter(|clue| !vague.contains(clue)).collect();
        let of_folder = |folder: &str| {
            let is_named = |text: &str| clues.iter().any(|clue| mentions(text, clue));
            // Such as `node tools/generate.js`, which says what it writes only within.
            let names_file = |script: &str| {
                let read =
                    |word: &str| self.commit.read(&join(folder, word.trim_start_matches("./")));
                is_named(script) || script.split_whitespace().any(|word| is_named(&read(word)))
            };
            let manifest = package(self.commit, &join(folder, "package.json"));
            scripts::makers(&manifest["scripts"], folder, names_file)
        };
        folders.into_iter().flat_map(of_folder).collect()
    }
}

/// The module or file that Node.js, a runner or a bundler could not find.
fn missing(failure: &str) -> Option<&str> {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        let complaints = "Cannot find (?:module|package)|Could not (?:resolve|locate module)\
            |Failed to (?:resolve import|resolve entry for package|load url)\
            |no such file or directory, [a-z]+";
        Regex::new(&format!(r#"(?:{complaints}):? ['"]?([^\s'"]+)"#)).expect("the pattern is valid")
    });
    Some(PATTERN.captures(failure)?.get(1)?.as_str())
}

/// The package that `module` names, unless it is a path.
fn package_of(module: &str) -> Option<&str> {
    let end = module.match_indices('/').nth(usize::from(module.starts_with('@')));
    Some(&module[..end.map_or(module.len(), |(at, _)| at)]).filter(|name| is_package_name(name))
}

/// Whether `word` stands in `text` on its own.
pub fn mentions(text: &str, word: &str) -> bool {
    let is_inner = |c: char| c.is_alphanumeric() || c == '-';
    text.match_indices(word).any(|(at, _)| {
        !text[..at].ends_with(is_inner) && !text[at + word.len()..].starts_with(is_inner)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_names_a_package_or_a_file() {
        let failures = [
            ("Cannot find module '@a/b/c'\nRequire stack:", "@a/b/c", Some("@a/b")),
            ("Cannot find package 'a' imported from /testbed/b.js", "a", Some("a")),
            ("Failed to load url ./made.js (resolved id: ./made.js)", "./made.js", None),
            ("ENOENT: no such file or directory, open '/testbed/a.json'", "/testbed/a.json", None),
        ];
        for (failure, module, package) in failures {
            assert_eq!((missing(failure), package_of(module)), (Some(module), package));
        }
        assert_eq!(missing("expected 1 to equal 2"), None);
    }
}
