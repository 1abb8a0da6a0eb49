//! Tries the likeliest Node.js, install and build for a commit, until its tests can be collected.

use anyhow::Result;
use chrono::{Datelike, NaiveDate};
use serde_json::Value;

use super::TOOL;
use super::manifests::{Manifests, package, trimmed_npm_lock};
use super::{Manager, Node, install, scripts};
use crate::git::commit::Commit;
use crate::languages::environment::download::GRACE;
use crate::languages::environment::search::Search;
use crate::languages::environment::{Inferred, Request};
use crate::languages::{Ecosystem, layout};

/// The oldest that the launcher runs on, and the oldest whose `node:test` names tests in full.
const OLDEST: u32 = 14;
const OLDEST_WITH_RUNNER: u32 = 20;

/// How far from the ideal release an installed one may be, and save a download.
const SLACK: u32 = 4;

pub fn infer(request: &Request) -> Result<Inferred> {
    let mut search = Search::new(request)?;
    let root = package(&search.commit, "package.json");
    let (manifests, left_out) = Manifests::of(&search.commit);
    if !left_out.is_empty() {
        let names = Vec::from_iter(left_out).join(", ");
        search.tried.push(format!("left out, as they are not on the registry: {names}"));
    }
    let installs = installs(&search, &root, &manifests);
    let builds = builds(&search, &root, &manifests);
    let candidates = candidates(&search, &root)?;
    let obtained = candidates.iter().filter_map(|series| TOOL.obtain(*series, request.context));
    let mut obtained = obtained.take(2).peekable();
    obtained.peek().ok_or_else(|| TOOL.missing(candidates[0]))?;
    for toolchain in obtained {
        for (described, manager, manifests) in installs.iter().cloned() {
            let wanted = Node { series: toolchain.series, manager, manifests };
            let installed = install::resolve(&wanted, &toolchain, &search.downloader)?;
            for build in &builds {
                let built = if build.is_some() { ", built in each state" } else { "" };
                let recipe = format!("{toolchain}, {described}{built}");
                let ecosystem = installed.clone().map(Ecosystem::Node);
                if search.attempt(recipe, ecosystem, build.clone(), is_test)? || installed.is_err()
                {
                    break;
                }
            }
            if search.has_tests() {
                return Ok(search.finish());
            }
        }
    }
    Ok(search.finish())
}

fn is_test(path: &str) -> bool {
    matches!(layout::language(path), Some("javascript" | "typescript"))
        && layout::is_test_file(path)
}

/// No build, then that of the package with the most tests, and then the whole project's.
fn builds(search: &Search, root: &Value, manifests: &Manifests) -> Vec<Option<String>> {
    // Without the build that the tests wait for, they could load a bundle committed long before.
    let certain = search.custom.build.clone().or_else(|| scripts::before_tests(&root["scripts"]));
    if certain.is_some() {
        return vec![certain];
    }
    let main = search.trial_files(is_test).first().and_then(|file| manifests.owner(file));
    let of_main = main.and_then(|folder| {
        let manifest = package(&search.commit, &format!("{folder}/package.json"));
        scripts::build(&manifest["scripts"], folder)
    });
    let builds = [of_main, scripts::build(&root["scripts"], "")].into_iter().flatten();
    [None].into_iter().chain(builds.map(Some)).collect()
}

/// The project's own manager with its lock file, and then npm as of the day.
fn installs(
    search: &Search,
    root: &Value,
    manifests: &Manifests,
) -> Vec<(String, Manager, Manifests)> {
    let commit = &search.commit;
    let before = search.custom.as_of.unwrap_or(commit.date());
    let mut managers = Vec::new();
    if commit.has("pnpm-lock.yaml") {
        let version = pnpm_version(root, &commit.read("pnpm-lock.yaml"));
        let only = manifests.tested_packages(commit);
        if !only.is_empty() {
            let manager = Manager::Pnpm { version: version.clone(), only };
            managers.push(("pnpm, for the packages with tests", manager));
        }
        managers.push(("pnpm", Manager::Pnpm { version, only: Vec::new() }));
    } else if commit.read("yarn.lock").contains("# yarn lockfile v1") {
        managers.push(("yarn", Manager::Yarn));
    } else if commit.has("package-lock.json") {
        managers.push(("npm, with the lock file", Manager::Npm { before }));
    }
    let locked = managers.into_iter().filter(|_| search.custom.as_of.is_none());
    let locked = locked.map(|(described, manager)| {
        let mut manifests = manifests.clone();
        let lock = match manager {
            Manager::Npm { .. } => trimmed_npm_lock(commit.read(manager.lock_file())),
            _ => commit.read(manager.lock_file()),
        };
        manifests.0.insert(manager.lock_file().into(), lock);
        (described.to_owned(), manager, manifests)
    });
    // A maintainer may depend on a release of their own that they have yet to publish.
    let later = search.custom.as_of.is_none().then(|| before + GRACE);
    let dated = [before]
        .into_iter()
        .chain(later)
        .map(|before| (format!("npm, as of {before}"), Manager::Npm { before }, manifests.clone()));
    locked.chain(dated).collect()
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

/// The series to try, best first.
fn candidates(search: &Search, root: &Value) -> Result<Vec<u32>> {
    if let Some(series) = search.chosen_series(&TOOL)? {
        return Ok(vec![series]);
    }
    let oldest = if search.request.runner == "node" { OLDEST_WITH_RUNNER } else { OLDEST };
    let engines = root["engines"]["node"].as_str().and_then(|text| TOOL.series_in(text));
    let oldest = engines.unwrap_or_default().max(oldest).max(oldest_for_pnpm(&search.commit, root));
    let ideal = pinned(&search.commit, root).unwrap_or(series_on(search.commit.date())).max(oldest);
    let installed = TOOL.installed(search.request.context).into_iter().map(|t| t.series);
    let mut installed: Vec<u32> = installed.filter(|series| *series >= oldest).collect();
    installed.sort_by_key(|series| series.abs_diff(ideal));
    let near = installed.first().copied().filter(|series| series.abs_diff(ideal) <= SLACK);
    let mut candidates = Vec::new();
    for series in near.into_iter().chain([ideal]).chain(installed) {
        if !candidates.contains(&series) {
            candidates.push(series);
        }
    }
    Ok(candidates)
}

/// Each series of pnpm refuses to start on an older Node.js.
fn oldest_for_pnpm(commit: &Commit, root: &Value) -> u32 {
    let version =
        commit.has("pnpm-lock.yaml").then(|| pnpm_version(root, &commit.read("pnpm-lock.yaml")));
    match version.and_then(|version| version.split('.').next()?.parse().ok()).unwrap_or(0) {
        11.. => 22,
        9.. => 18,
        8 => 16,
        _ => OLDEST,
    }
}

fn pinned(commit: &Commit, root: &Value) -> Option<u32> {
    let volta = root["volta"]["node"].as_str().unwrap_or_default().to_owned();
    let texts = [commit.read(".nvmrc"), commit.read(".node-version"), volta];
    texts.iter().find_map(|text| TOOL.series_in(text))
}

/// An even series enters long-term support each October; 20 is that of 2023.
fn series_on(day: NaiveDate) -> u32 {
    let year = day.year() - i32::from(day.month() < 11);
    u32::try_from(20 + 2 * (year - 2023)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn versions_follow_the_day_and_the_lock_file() {
        let on = |day: &str| series_on(day.parse().unwrap());
        assert_eq!(["2023-06-01", "2023-11-01", "2025-12-01"].map(on), [18, 20, 24]);
        let locks = ["lockfileVersion: 5.3", "lockfileVersion: 5.4", "lockfileVersion: '6.0'"];
        assert_eq!(locks.map(|lock| pnpm_version(&Value::Null, lock)), ["6", "7", "8"]);
        let declared = |text| pnpm_version(&json!({ "packageManager": text }), "");
        assert_eq!(["pnpm@7.1.0", "pnpm@10.4.0+sha512.ab"].map(declared), ["7", "10.4.0"]);
    }
}
