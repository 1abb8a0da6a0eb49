//! The package managers: which one a project uses, and how each is run.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use chrono::NaiveDate;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::manifests::trimmed_npm_lock;
use crate::git::commit::Commit;
use crate::sandbox::Command;

/// Bun's older lock file. Among manifests it is in Base64, and the install turns it into `bun.lock`.
pub const BINARY_LOCK: &str = "bun.lockb";

/// The keys of `.yarnrc.yml` that decide what is installed. The rest name paths, plugins and hosts.
const YARN_SETTINGS: &[&str] =
    &["catalog", "catalogs", "compressionLevel", "nmHoistingLimits", "packageExtensions"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "name", rename_all = "snake_case")]
pub enum Manager {
    /// `before` is the last day whose releases may be taken.
    Npm {
        before: NaiveDate,
    },
    /// `only` names the workspace's packages to install for; none means all.
    Pnpm {
        version: String,
        only: Vec<String>,
    },
    Yarn,
    /// Yarn 2 and later.
    Berry {
        major: u32,
    },
    Bun,
}

impl Manager {
    /// The one whose lock file the project has. `root` is its `package.json`.
    pub fn of(commit: &Commit, root: &Value, before: NaiveDate) -> Option<Self> {
        let of_yarn = commit.read("yarn.lock");
        if commit.has("pnpm-lock.yaml") {
            let version = pnpm_version(root, &commit.read("pnpm-lock.yaml"));
            Some(Self::Pnpm { version, only: Vec::new() })
        } else if let Some(major) = berry_major(&of_yarn) {
            Some(Self::Berry { major })
        } else if of_yarn.contains("# yarn lockfile v1") {
            Some(Self::Yarn)
        } else if commit.has("package-lock.json") {
            Some(Self::Npm { before })
        } else {
            (commit.has("bun.lock") || commit.has(BINARY_LOCK)).then_some(Self::Bun)
        }
    }

    pub fn described(&self) -> String {
        match self {
            Self::Npm { .. } => "npm, with the lock file".into(),
            Self::Pnpm { only, .. } if only.is_empty() => "pnpm".into(),
            Self::Pnpm { .. } => "pnpm, for the packages with tests".into(),
            Self::Yarn => "yarn".into(),
            Self::Berry { major } => format!("yarn {major}"),
            Self::Bun => "bun".into(),
        }
    }

    pub fn lock_file(&self) -> &'static str {
        match self {
            Self::Npm { .. } => "package-lock.json",
            Self::Pnpm { .. } => "pnpm-lock.yaml",
            Self::Yarn | Self::Berry { .. } => "yarn.lock",
            Self::Bun => "bun.lock",
        }
    }

    /// Its lock file and settings in `commit`, by path.
    pub fn files(&self, commit: &Commit) -> Vec<(String, String)> {
        let (name, lock) = (self.lock_file().to_owned(), commit.read(self.lock_file()));
        match self {
            Self::Npm { .. } => vec![(name, trimmed_npm_lock(lock))],
            Self::Berry { .. } => {
                vec![(name, lock), (".yarnrc.yml".into(), yarn_settings(commit))]
            }
            Self::Bun if !commit.has(&name) => {
                vec![(BINARY_LOCK.into(), STANDARD.encode(commit.bytes(BINARY_LOCK)))]
            }
            _ => vec![(name, lock)],
        }
    }

    /// It refuses to start on an older Node.js.
    pub fn oldest_node(&self) -> u32 {
        match self {
            Self::Pnpm { version, .. } => {
                match version.split('.').next().and_then(|major| major.parse().ok()).unwrap_or(0) {
                    11.. => 22,
                    9.. => 18,
                    8 => 16,
                    _ => 0,
                }
            }
            Self::Berry { major: 4.. } => 18,
            _ => 0,
        }
    }

    /// The package that holds it, unless it comes with Node.js.
    pub fn package(&self) -> Option<String> {
        match self {
            Self::Npm { .. } => None,
            Self::Pnpm { version, .. } => Some(format!("pnpm@{version}")),
            Self::Yarn => Some("yarn@1".into()),
            Self::Berry { major } => Some(format!("@yarnpkg/cli-dist@{major}")),
            Self::Bun => Some("bun@1".into()),
        }
    }

    /// Takes the lock file's versions, and mends it where it does not fit the manifests.
    pub fn arguments(&self) -> String {
        let own = match self {
            Self::Npm { before } => {
                format!("npm install --force --no-audit --no-fund --before={before}T23:59:59Z")
            }
            Self::Pnpm { only, .. } => {
                let root = (!only.is_empty()).then(|| "--filter=.".to_owned());
                let filters = only.iter().map(|folder| format!("--filter={{./{folder}}}..."));
                let filters: Vec<String> = filters.chain(root).collect();
                let filters = shlex::try_join(filters.iter().map(String::as_str));
                format!("pnpm install --no-frozen-lockfile {}", filters.unwrap_or_default())
            }
            Self::Yarn => "yarn install --ignore-engines --non-interactive".into(),
            Self::Berry { major } => {
                let no_scripts = if *major < 3 { "--skip-builds" } else { "--mode=skip-build" };
                let settings = "YARN_NODE_LINKER=node-modules YARN_ENABLE_IMMUTABLE_INSTALLS=0";
                return format!("env {settings} yarn install {no_scripts}");
            }
            Self::Bun => "bun install --save-text-lockfile --linker=hoisted".into(),
        };
        format!("{} --ignore-scripts", own.trim_end())
    }

    pub fn install_cmd(&self) -> String {
        let npx = self.package().map(|package| format!("npx --yes --package={package} "));
        npx.unwrap_or_default() + &self.arguments()
    }

    /// Keeps package managers from updating themselves, or refusing over versions.
    pub fn configure(&self, command: &mut Command) {
        for name in [
            "engine_strict",
            "manage_package_manager_versions",
            "package_manager_strict",
            "update_notifier",
            "verify_deps_before_run",
        ] {
            command.set(&format!("npm_config_{name}"), "false");
            command.set(&format!("pnpm_config_{name}"), "false");
        }
        command.set("npm_config_loglevel", "error");
        if matches!(self, Self::Berry { .. }) {
            command.set("YARN_NODE_LINKER", "node-modules");
            command.set("YARN_IGNORE_PATH", "1");
            command.set("YARN_ENABLE_TELEMETRY", "0");
        }
    }

    /// Tells it where packages come from, and where it may keep them.
    pub fn connect(&self, command: &mut Command, registry: &str, cache: &str) {
        for variable in ["npm_config_registry", "pnpm_config_registry"] {
            command.set(variable, registry);
        }
        for variable in ["npm_config_cache", "XDG_CACHE_HOME", "XDG_DATA_HOME"] {
            command.set(variable, cache);
        }
        command.set("CI", "true");
        // Yarn 2 refuses a variable of Yarn 1.
        if !matches!(self, Self::Berry { .. }) {
            command.set("BUN_INSTALL_CACHE_DIR", format!("{cache}/bun"));
            return command.set("YARN_REGISTRY", registry);
        }
        command.set("YARN_NPM_REGISTRY_SERVER", registry.trim_end_matches('/'));
        command.set("YARN_GLOBAL_FOLDER", format!("{cache}/berry"));
        command.set("YARN_ENABLE_GLOBAL_CACHE", "1");
        if let Some(host) = url::Url::parse(registry).ok().as_ref().and_then(url::Url::host_str) {
            command.set("YARN_UNSAFE_HTTP_WHITELIST", host);
        }
    }

    /// Shell commands to run before it. Yarn 2 reads no usual variable for a proxy, and only the
    /// sandbox knows the address of its own.
    pub fn preamble(&self) -> &'static str {
        match self {
            Self::Berry { .. } => {
                "export CI ${HTTP_PROXY:+YARN_HTTP_PROXY=$HTTP_PROXY} \
                 ${HTTPS_PROXY:+YARN_HTTPS_PROXY=$HTTPS_PROXY} && "
            }
            _ => "",
        }
    }
}

/// Before 9, early releases of a series fail on a later Node.js, so its last is taken.
fn pnpm_version(root: &Value, lock: &str) -> String {
    let declared = root["packageManager"].as_str().and_then(|text| text.strip_prefix("pnpm@"));
    match declared.and_then(|text| text.parse::<semver::Version>().ok()) {
        Some(v) if v.major >= 9 && v.pre.is_empty() => {
            format!("{}.{}.{}", v.major, v.minor, v.patch)
        }
        Some(v) => v.major.to_string(),
        None => {
            let format = lock.lines().next().unwrap_or_default();
            let readers = [("5.4", "7"), (" 5", "6"), ("6.", "8")];
            readers.iter().find(|(mark, _)| format.contains(mark)).map_or("9", |r| r.1).to_owned()
        }
    }
}

/// The Yarn that wrote `lock`, if that is 2 or later.
fn berry_major(lock: &str) -> Option<u32> {
    let mut lines = lock.lines().skip_while(|line| *line != "__metadata:");
    let format: u32 = lines.nth(1)?.trim().strip_prefix("version: ")?.parse().ok()?;
    Some(match format {
        ..=4 => 2,
        5 | 6 => 3,
        _ => 4,
    })
}

/// As JSON, which is YAML too.
fn yarn_settings(commit: &Commit) -> String {
    let mut settings: Map<String, Value> =
        serde_saphyr::from_str(&commit.read(".yarnrc.yml")).unwrap_or_default();
    settings.retain(|key, _| YARN_SETTINGS.contains(&&**key));
    Value::Object(settings).to_string()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn versions_follow_the_lock_file() {
        let locks = ["lockfileVersion: 5.3", "lockfileVersion: 5.4", "lockfileVersion: '6.0'"];
        assert_eq!(locks.map(|lock| pnpm_version(&Value::Null, lock)), ["6", "7", "8"]);
        let declared = |text| pnpm_version(&json!({ "packageManager": text }), "");
        assert_eq!(["pnpm@7.1.0", "pnpm@10.4.0+sha512.ab"].map(declared), ["7", "10.4.0"]);
        let of_format = |n| berry_major(&format!("# Generated\n\n__metadata:\n  version: {n}\n"));
        assert_eq!([4, 6, 8].map(of_format), [2, 3, 4].map(Some));
        assert_eq!(berry_major("# yarn lockfile v1\n"), None);
    }
}
