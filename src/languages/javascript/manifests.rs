//! The files that decide what a package manager installs.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::{Map, Value};

use super::project::join;
use crate::git::commit::Commit;
use crate::git::paths::{file_name, folders, parent};
use crate::languages::layout;
use crate::sandbox::files::read_text;

pub const DEPENDENCY_KEYS: [&str; 4] =
    ["dependencies", "devDependencies", "optionalDependencies", "peerDependencies"];
/// Leaving the other keys out lets commits share an install, and keeps their scripts from running.
const OTHER_KEYS: &[&str] = &[
    "name",
    "version",
    "private",
    "bin",
    "workspaces",
    "overrides",
    "resolutions",
    "pnpm",
    "dependenciesMeta",
    "peerDependenciesMeta",
    "installConfig",
    "patchedDependencies",
    "catalog",
    "catalogs",
];
const SETTINGS: &[&str] = &[".npmrc", ".pnpmfile.cjs", "pnpm-workspace.yaml"];
const MAX_BYTES: u64 = 64 << 20;

/// Texts by path. Serialised compressed, because every state's row carries its environment.
#[derive(Clone, Debug)]
pub struct Manifests(pub BTreeMap<String, String>);

impl Manifests {
    /// Also gives the names of the git and URL dependencies, which are left out.
    pub fn of(commit: &Commit) -> (Self, BTreeSet<String>) {
        let has_workspace = is_workspace(commit, "");
        let (mut files, mut left_out) = (BTreeMap::new(), BTreeSet::new());
        for path in commit.paths().filter(|path| !path.contains("node_modules/")) {
            if path == "package.json" || (has_workspace && file_name(path) == "package.json") {
                if let Value::Object(package) = package(commit, path) {
                    files.insert(path.to_owned(), trimmed(package, &mut left_out));
                }
            } else if SETTINGS.contains(&path)
                || (path.ends_with(".patch") && file_name(parent(path)) == "patches")
            {
                files.insert(path.to_owned(), commit.read(path));
            }
        }
        files.entry("package.json".into()).or_insert_with(|| "{}".into());
        (Self(files), left_out)
    }

    /// Makes the root's package depend on `packages` too, each a name and a version.
    pub fn add(&mut self, packages: &BTreeMap<String, String>) {
        let Some(text) = self.0.get_mut("package.json").filter(|_| !packages.is_empty()) else {
            return;
        };
        let mut root: Map<String, Value> = serde_json::from_str(text).unwrap_or_default();
        let mut all =
            root.get("devDependencies").and_then(Value::as_object).cloned().unwrap_or_default();
        all.extend(packages.iter().map(|(name, version)| (name.clone(), version.as_str().into())));
        root.insert("devDependencies".into(), all.into());
        *text = Value::Object(root).to_string();
    }

    /// The folder of each package; the root's is empty.
    pub fn packages(&self) -> impl Iterator<Item = &str> {
        self.0.keys().filter(|path| file_name(path) == "package.json").map(|path| parent(path))
    }

    /// The packages below the root that hold test files.
    pub fn tested_packages(&self, commit: &Commit) -> Vec<String> {
        let tests = commit.paths().filter(|path| layout::is_test_side(path));
        let owners: BTreeSet<&str> = tests.filter_map(|path| self.owner(path)).collect();
        owners.into_iter().map(String::from).collect()
    }

    /// The outermost package below the root that holds `path`.
    pub fn owner(&self, path: &str) -> Option<&str> {
        let found = |folder| self.0.get_key_value(&format!("{folder}/package.json"));
        folders(path).find_map(found).map(|(manifest, _)| parent(manifest))
    }
}

pub fn is_workspace(commit: &Commit, folder: &str) -> bool {
    commit.has(&join(folder, "pnpm-workspace.yaml"))
        || !package(commit, &join(folder, "package.json"))["workspaces"].is_null()
}

/// A `package.json`; null if it is missing or broken.
pub fn package(commit: &Commit, path: &str) -> Value {
    serde_json::from_str(&commit.read(path)).unwrap_or_default()
}

fn trimmed(mut package: Map<String, Value>, left_out: &mut BTreeSet<String>) -> String {
    package.retain(|key, _| DEPENDENCY_KEYS.contains(&&**key) || OTHER_KEYS.contains(&&**key));
    leave_out_remote(&mut package, left_out);
    Value::Object(package).to_string()
}

fn leave_out_remote(package: &mut Map<String, Value>, left_out: &mut BTreeSet<String>) {
    for key in DEPENDENCY_KEYS {
        if let Some(Value::Object(dependencies)) = package.get_mut(key) {
            dependencies.retain(|name, wanted| {
                let is_remote = wanted.as_str().is_some_and(is_off_the_registry);
                left_out.extend(is_remote.then(|| name.clone()));
                !is_remote
            });
        }
    }
}

/// npm's lock file, less what other packages take from git or a URL. npm asks the lock, and not the
/// packages, what they need.
pub fn trimmed_npm_lock(text: String) -> String {
    let mut lock: Value = serde_json::from_str(&text).unwrap_or_default();
    let Some(packages) = lock.get_mut("packages").and_then(Value::as_object_mut) else {
        return text;
    };
    let mut left_out = BTreeSet::new();
    for package in packages.values_mut().filter_map(Value::as_object_mut) {
        leave_out_remote(package, &mut left_out);
    }
    let is_left_out = |place: &str| {
        place.rsplit_once("node_modules/").is_some_and(|(_, name)| left_out.contains(name))
    };
    // A registry's tarballs are under `/-/`.
    let is_from_registry = |package: &Value| package["resolved"].to_string().contains("/-/");
    packages.retain(|place, package| !is_left_out(place) || is_from_registry(package));
    if left_out.is_empty() { text } else { lock.to_string() }
}

fn is_off_the_registry(wanted: &str) -> bool {
    let is_local = ["npm:", "workspace:", "file:", "link:", "catalog:", "patch:", "portal:", "."];
    wanted.contains('/') && !is_local.iter().any(|start| wanted.starts_with(start))
}

impl Serialize for Manifests {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let json = serde_json::to_vec(&self.0).map_err(ser::Error::custom)?;
        let packed = zstd::encode_all(&*json, 3).map_err(ser::Error::custom)?;
        serializer.serialize_str(&STANDARD.encode(packed))
    }
}

impl<'de> Deserialize<'de> for Manifests {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let packed = STANDARD.decode(String::deserialize(deserializer)?).ok();
        let json =
            packed.and_then(|packed| read_text(zstd::Decoder::new(&*packed).ok()?, MAX_BYTES));
        let files = json.and_then(|json| serde_json::from_str(&json).ok());
        files.map(Self).ok_or_else(|| de::Error::custom("its manifests are damaged or too large"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_package_keeps_its_place_in_the_lock_without_its_url_dependency() {
        let url = "https://a.invalid/b/tarball/v1";
        let lock = |needs: Value| {
            let a = json!({"resolved": "https://r.invalid/a/-/a-1.tgz", "dependencies": needs});
            json!({"packages": {"node_modules/a": a}})
        };
        let mut given = lock(json!({"b": url, "c": "^1"}));
        given["packages"]["node_modules/b"] = json!({"resolved": url});
        assert_eq!(trimmed_npm_lock(given.to_string()), lock(json!({"c": "^1"})).to_string());
        assert_eq!(trimmed_npm_lock("[ broken".into()), "[ broken");
    }

    #[test]
    fn only_git_and_url_dependencies_are_left_out() {
        let remote = ["owner/name#v1", "github:owner/name", "https://a.invalid/b.tgz"];
        let kept = ["^1.2.3", "npm:@scope/name@1", "file:../a", "workspace:*", "./a"];
        assert_eq!(remote.map(is_off_the_registry), [true; 3]);
        assert_eq!(kept.map(is_off_the_registry), [false; 5]);
    }
}
