//! Tries the likeliest Node.js, install and build for a commit, until its tests can be collected.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;
use chrono::{Datelike, NaiveDate};
use serde_json::Value;

use super::lifecycle::{self, Scripted};
use super::manifests::{Manifests, package};
use super::project::{self, Project, join};
use super::repairs::{Additions, Repairs, mentions};
use super::{Manager, Node, TOOL, install, lean, scripts};
use crate::git::commit::Commit;
use crate::git::paths::folders;
use crate::languages::environment::download::{Attempt, GRACE};
use crate::languages::environment::search::Search;
use crate::languages::environment::toolchain::Toolchain;
use crate::languages::environment::{Inferred, Request};
use crate::languages::{Ecosystem, layout};

/// The oldest that the launcher runs on, and the oldest whose `node:test` names tests in full.
const OLDEST: u32 = 14;
const OLDEST_WITH_RUNNER: u32 = 20;

/// How far from the ideal release an installed one may be, and save a download.
const SLACK: u32 = 4;

/// How many repairs one install gets.
const MAX_REPAIRS: usize = 6;

pub fn infer(request: &Request) -> Result<Inferred> {
    let mut search = Search::new(request)?;
    for folder in project::folders(request, &search.commit) {
        try_project(&mut search, &Project::open(request, folder)?)?;
        if search.has_tests() {
            break;
        }
    }
    Ok(search.finish())
}

fn try_project(search: &mut Search, project: &Project) -> Result<()> {
    if !project.left_out.is_empty() {
        let names = project.left_out.join(", ");
        search.tried.push(format!("left out, as they are not on the registry: {names}"));
    }
    let (installs, context) = (installs(search, project), search.request.context);
    let mut shortcut = shortcut(search, project)?;
    let candidates = candidates(search, project)?;
    let obtained = candidates.iter().filter_map(|series| TOOL.obtain(*series, context));
    let mut obtained = obtained.take(2).peekable();
    obtained.peek().ok_or_else(|| TOOL.missing(candidates[0]))?;
    let place = match project.folder.as_str() {
        "" => String::new(),
        folder => format!(", in {folder}"),
    };
    for toolchain in obtained {
        let attempt = |search: &mut Search, (described, manager, manifests): Install| {
            let (series, folder) = (toolchain.series, project.folder.clone());
            let wanted =
                Node { series, manager, manifests, project: folder, scripts: BTreeSet::new() };
            let described = format!("{toolchain}, {described}{place}");
            try_install(search, project, &toolchain, &wanted, &described)
        };
        if let Some(install) = shortcut.take() {
            attempt(search, install)?;
            if search.has_every_file() {
                return Ok(());
            }
        }
        let mut has_installed = false;
        for install in &installs {
            has_installed |= attempt(search, install.clone())?;
            if search.has_tests() {
                return Ok(());
            }
        }
        // One package that is gone, or that takes another from git, fails a whole install.
        if !has_installed {
            let (described, manager, all) = installs[0].clone();
            let used = lean::only_used(&all, &project.commit, search.request.runner);
            if used.0 != all.0 {
                attempt(search, (described + ", without unused packages", manager, used))?;
            }
            if search.has_tests() {
                return Ok(());
            }
        }
    }
    Ok(())
}

/// Tries each build. A failure that is new leads to repairs, which are tried first. Gives false if
/// `wanted` does not install.
fn try_install(
    search: &mut Search,
    project: &Project,
    toolchain: &Toolchain,
    wanted: &Node,
    described: &str,
) -> Result<bool> {
    let (builds, tested) = (builds(search, project), tested_package(search, project));
    let scripted = match plain_install(search, toolchain, wanted, &Additions::default())? {
        Ok((_, folder)) => lifecycle::find(&folder),
        Err(why) => return search.attempt(described.into(), Err(why), None, is_test),
    };
    let mut scripts = addons_in_use(search, project, &scripted);
    if !scripts.is_empty() {
        let additions = Additions { scripts, ..Additions::default() };
        let installed = install_with(search, toolchain, wanted, &additions)?;
        search.tried.extend(installed.as_ref().err().map(|why| format!("{described}: {why}")));
        scripts = installed.map(|node| node.scripts).unwrap_or_default();
    }
    let with_build =
        |build| Additions { build, scripts: scripts.clone(), packages: BTreeMap::new() };
    let usual: Vec<Additions> = builds.iter().cloned().map(with_build).collect();
    let mut waiting: Vec<Additions> = usual.iter().rev().cloned().collect();
    let (mut seen, mut failures, mut repaired) = (Vec::new(), BTreeSet::new(), 0);
    while let Some(mut additions) = waiting.pop() {
        let is_repair = !usual.contains(&additions);
        if seen.contains(&additions) || (is_repair && repaired == MAX_REPAIRS) {
            continue;
        }
        repaired += usize::from(is_repair);
        seen.push(additions.clone());
        let installed = install_with(search, toolchain, wanted, &additions)?;
        let plain = installed.as_ref().ok().map(|node| {
            additions.scripts = node.scripts.clone();
            node.plain().folder(&search.downloader)
        });
        let recipe = format!("{described}{}", additions.described());
        let (ecosystem, build) = (installed.map(Ecosystem::Node), additions.build.clone());
        if search.attempt(recipe.clone(), ecosystem, build, is_test)? {
            break;
        }
        let failure = search.tried.last().map_or("", |why| why.trim_start_matches(&recipe));
        if let Some(plain) = plain.filter(|_| failures.insert(failure.to_owned())) {
            let repairs =
                Repairs { commit: &search.commit, project, tested: &tested, builds: &builds };
            let mut repairs = repairs.of(&additions, failure, &lifecycle::find(&plain));
            // A build of the user's takes the place of any other.
            repairs
                .retain(|repair| search.custom.build.is_none() || repair.build == additions.build);
            waiting.extend(repairs.into_iter().rev());
        }
    }
    Ok(true)
}

/// `wanted` with the packages of `additions`, and the folder in which it is installed.
fn plain_install(
    search: &Search,
    toolchain: &Toolchain,
    wanted: &Node,
    additions: &Additions,
) -> Result<Attempt<(Node, PathBuf)>> {
    let mut wanted = wanted.clone();
    wanted.manifests.add(&additions.packages);
    Ok(match install::resolve(&wanted, toolchain, &search.downloader)? {
        Ok(node) => {
            install::locked(&node, toolchain, &search.downloader)?.map(|folder| (node, folder))
        }
        Err(why) => Err(why),
    })
}

fn install_with(
    search: &Search,
    toolchain: &Toolchain,
    wanted: &Node,
    additions: &Additions,
) -> Result<Attempt<Node>> {
    match plain_install(search, toolchain, wanted, additions)? {
        Ok((node, plain)) if !additions.scripts.is_empty() => {
            let node = Node { scripts: additions.scripts.clone(), ..node };
            lifecycle::resolve(&node, &plain, toolchain, &search.downloader)
        }
        installed => Ok(installed.map(|(node, _)| node)),
    }
}

/// The addons that the project needs to run, or that its tests name. Some are loaded only when
/// first used, which would fail tests and no trial.
fn addons_in_use(search: &Search, project: &Project, scripted: &[Scripted]) -> BTreeSet<String> {
    let tested = join(&tested_package(search, project), "package.json");
    let manifests = [&project.root, &package(&search.commit, &tested)];
    let tests =
        Vec::from_iter(search.trial_files(is_test).iter().map(|file| search.commit.read(file)));
    lifecycle::names(scripted, |Scripted { name, compiles, .. }| {
        *compiles
            && (manifests.iter().any(|package| package["dependencies"][name].is_string())
                || tests.iter().any(|text| mentions(text, name)))
    })
}

/// The folder of the innermost package around the first test.
fn tested_package(search: &Search, project: &Project) -> String {
    let first = search.trial_files(is_test).into_iter().next().unwrap_or_default();
    let is_package = |folder: &&str| {
        let manifest = join(folder, "package.json");
        search.commit.has(&manifest) && !layout::is_test_side(&manifest)
    };
    folders(&first).rev().find(is_package).unwrap_or(&project.folder).to_owned()
}

fn is_test(path: &str) -> bool {
    matches!(layout::language(path), Some("javascript" | "typescript"))
        && layout::is_test_file(path)
}

/// No build, then that of the package with the most tests, and then the whole project's.
fn builds(search: &Search, project: &Project) -> Vec<Option<String>> {
    let Project { folder, root, manifests, commit, .. } = project;
    // Without the build that the tests wait for, they could load a bundle committed long before.
    let certain =
        search.custom.build.clone().or_else(|| scripts::before_tests(&root["scripts"], folder));
    if certain.is_some() {
        return vec![certain];
    }
    let first = search.trial_files(is_test).into_iter().next().unwrap_or_default();
    let within = first.strip_prefix(folder).unwrap_or_default().trim_start_matches('/');
    let of_main = manifests.owner(within).and_then(|main| {
        let manifest = package(commit, &format!("{main}/package.json"));
        scripts::build(&manifest["scripts"], &project.place_of(main))
    });
    let builds = [of_main, scripts::build(&root["scripts"], folder)].into_iter().flatten();
    [None].into_iter().chain(builds.map(Some)).collect()
}

/// Its description, and what it runs on what.
type Install = (String, Manager, Manifests);

/// The one cheaper install that is tried first: without tools, and that of the quarter's first day if it serves.
fn shortcut(search: &Search, project: &Project) -> Result<Option<Install>> {
    let tests = Vec::from_iter(
        search.request.own_tests(&search.commit).iter().map(|file| search.commit.read(file)),
    );
    let lean = |manifests: &Manifests| lean::without_tools(manifests, &tests);
    let earlier = lean::at_start_of_quarter(search.request, project)?.filter(|earlier| {
        search.custom.as_of.is_none()
            && lean::serves(&lean(&earlier.manifests), &lean(&project.manifests))
    });
    let source = earlier.as_ref().unwrap_or(project);
    let (mut described, manager, mut manifests) = installs(search, source).swap_remove(0);
    // pnpm links from its store, and would have to resolve anew for other manifests.
    let has_tools = !matches!(manager, Manager::Pnpm { .. }) && lean(&manifests).0 != manifests.0;
    if has_tools {
        (described, manifests) = (described + ", without tools", lean(&manifests));
    }
    if earlier.is_some() {
        described += &format!(", from the commit of {}", source.commit.date());
    }
    Ok((has_tools || earlier.is_some()).then_some((described, manager, manifests)))
}

/// The project's own manager with its lock file, and then npm as of the day.
fn installs(search: &Search, project: &Project) -> Vec<Install> {
    let Project { commit, root, manifests, .. } = project;
    let before = search.custom.as_of.unwrap_or(commit.date());
    let own = Manager::of(commit, root, before).filter(|_| search.custom.as_of.is_none());
    let narrowed = match (&own, manifests.tested_packages(commit)) {
        (Some(Manager::Pnpm { version, .. }), only) if !only.is_empty() => {
            Some(Manager::Pnpm { version: version.clone(), only })
        }
        _ => None,
    };
    let locked = narrowed.into_iter().chain(own).map(|manager| {
        let mut manifests = manifests.clone();
        manifests.0.extend(manager.files(commit));
        (manager.described(), manager, manifests)
    });
    // A maintainer may depend on a release of their own that they have yet to publish.
    let later = search.custom.as_of.is_none().then(|| before + GRACE);
    let dated = [before]
        .into_iter()
        .chain(later)
        .map(|before| (format!("npm, as of {before}"), Manager::Npm { before }, manifests.clone()));
    locked.chain(dated).collect()
}

/// The series to try, best first.
fn candidates(search: &Search, project: &Project) -> Result<Vec<u32>> {
    let Project { commit, root, .. } = project;
    if let Some(series) = search.chosen_series(&TOOL)? {
        return Ok(vec![series]);
    }
    let oldest = if search.request.runner == "node" { OLDEST_WITH_RUNNER } else { OLDEST };
    let engines = root["engines"]["node"].as_str().and_then(|text| TOOL.series_in(text));
    let for_manager = Manager::of(commit, root, commit.date()).map_or(0, |own| own.oldest_node());
    let oldest = engines.unwrap_or_default().max(oldest).max(for_manager);
    let pinned = pinned(commit, root).or_else(|| pinned(&search.commit, root));
    let ideal = pinned.unwrap_or(series_on(commit.date())).max(oldest);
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
    use super::*;

    #[test]
    fn versions_follow_the_day() {
        let on = |day: &str| series_on(day.parse().unwrap());
        assert_eq!(["2023-06-01", "2023-11-01", "2025-12-01"].map(on), [18, 20, 24]);
    }
}
