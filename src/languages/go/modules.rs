//! Go: a toolchain, and the modules that the commit's `go.mod` files ask for.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use chrono::{Datelike, NaiveDate};
use serde::{Deserialize, Serialize};

use super::runner::{FRAMED, GoTest};
use super::{TOOL, cgo};
use crate::engine::digest;
use crate::engine::pipeline::operator::Context;
use crate::git::commit::Commit;
use crate::git::files::Files;
use crate::git::paths::{file_name, folders, join, parent};
use crate::languages::Ecosystem;
use crate::languages::environment::Locked;
use crate::languages::environment::download::{Attempt, Downloader, is_inner_path, script_in};
use crate::languages::environment::index::without_credentials;
use crate::languages::environment::search::Search;
use crate::languages::environment::toolchain::Toolchain;
use crate::languages::environment::{Environment, Inferred, Installed, Request};
use crate::languages::runner::compiled::Compiled;
use crate::sandbox::files::{lock, remove, scratch, write_within};
use crate::sandbox::{Command, Sandbox};

const MODULES: &str = "/opt/foresight/go-modules";

/// In a state's scratch folder: a link to the build cache, which only the compiler may be given.
pub const BUILD_CACHE: &str = "go-build-cache";

/// From here on, modules are the default and `os.Exit(0)` in a test is no pass.
const OLDEST: u32 = 16;

/// An installed Go within this many releases of the commit's saves a download.
const MAX_DISTANCE: u32 = 4;

const DOWNLOAD: &str = "go mod download";

const FILES: [&str; 4] = ["go.mod", "go.sum", "go.work", "go.work.sum"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Go {
    pub series: u32,
    /// Every `go.mod`, `go.work` and their sums. All states get these, so that a patch cannot swap a module.
    pub files: BTreeMap<String, String>,
    /// The folders of the modules whose requirements are downloaded.
    downloads: Vec<String>,
    /// Whether subtests have ids. Not so in older environments.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub subtests: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cgo: bool,
}

pub fn infer(request: &Request) -> Result<Inferred> {
    let mut search = Search::new(request)?;
    let tests = request.own_tests(&search.commit);
    let files = module_files(&search.commit, request.repo, &tests);
    let mut go = Go { series: 0, files, downloads: Vec::new(), subtests: true, cgo: false };
    let mut packages: BTreeSet<&str> = tests.iter().map(|test| parent(test)).collect();
    // Other modules may be broken, or need a newer Go, without harm to the tests.
    let manifests = go.files.keys().filter(|path| file_name(path) == "go.mod");
    let modules: BTreeSet<String> = match packages.is_empty() {
        true => manifests.map(|path| parent(path).to_owned()).collect(),
        false => packages.iter().filter_map(|one| go.module_of(one)).map(String::from).collect(),
    };
    let workspaces = modules.iter().filter_map(|module| go.workspace_of(module));
    let deciding = workspaces.map(|folder| join(folder, "go.work"));
    let deciding = deciding.chain(modules.iter().map(|folder| join(folder, "go.mod")));
    let needed = deciding.filter_map(|path| TOOL.series_in(directive(&go.files[&path], "go")?));
    let needed = needed.max().unwrap_or_default().max(OLDEST);
    let of_its_time = series_on(search.commit.date()).max(needed);
    let mut candidates = Vec::from_iter(search.chosen_series(&TOOL)?);
    if candidates.is_empty() {
        let installed = TOOL.installed(request.context).into_iter().map(|go| go.series);
        candidates = series_to_try(of_its_time, installed.filter(|series| *series >= needed));
    }
    let has_requirements = |folder: &str| {
        let members = go.workspace_of(folder).map_or(vec![folder.to_owned()], |workspace| {
            go.members(workspace).into_iter().map(|(_, member)| member).collect()
        });
        let mut manifests = members.iter().filter_map(|one| go.files.get(&join(one, "go.mod")));
        manifests.any(|text| directive(text, "require").is_some())
    };
    let mut downloads = Vec::from_iter(modules.iter().cloned());
    downloads.retain(|folder| has_requirements(folder) && !go.is_vendored(folder, &search.commit));
    if !downloads.is_empty() && std::env::var("GOPROXY").is_ok_and(|proxy| proxy == "off") {
        search.tried.push("GOPROXY is off: only packages that need no module will compile".into());
        downloads.clear();
    }
    go.downloads = downloads;
    if packages.is_empty() {
        packages.extend(modules.iter().map(String::as_str));
    }

    let obtained = candidates.iter().filter_map(|series| TOOL.obtain(*series, request.context));
    let mut obtained = obtained.take(3).peekable();
    obtained.peek().ok_or_else(|| TOOL.missing(candidates[0]))?;
    for toolchain in obtained {
        go.series = toolchain.series;
        let downloaded = go.download(&toolchain, &search.downloader)?;
        let needs_cgo = match (search.custom.variables.get("CGO_ENABLED"), &downloaded) {
            (Some(chosen), _) => chosen == "1",
            (None, Ok(modules)) => go.needs_cgo(&packages, &toolchain, modules, &search)?,
            (None, Err(_)) => false,
        };
        // Many packages do without their C code, where a compiler or a library is missing.
        let may_do_without = !needs_cgo || !search.custom.variables.contains_key("CGO_ENABLED");
        for cgo in needs_cgo.then_some(true).into_iter().chain(may_do_without.then_some(false)) {
            let recipe = format!("{toolchain}{}", if cgo { ", with cgo" } else { "" });
            let installed = downloaded.clone().map(|_| Ecosystem::Go(Go { cgo, ..go.clone() }));
            if search.attempt(recipe, installed, None, |path| path.ends_with("_test.go"))? {
                break;
            }
        }
        if search.has_tests() {
            break;
        }
    }
    Ok(search.finish())
}

/// Tests depend on what the standard library did in their day, so a much later Go comes late.
fn series_to_try(of_its_time: u32, installed: impl Iterator<Item = u32>) -> Vec<u32> {
    let nearest = installed.min_by_key(|series| series.abs_diff(of_its_time));
    let is_near = |series: &u32| *series >= FRAMED && series.abs_diff(of_its_time) <= MAX_DISTANCE;
    let near = nearest.filter(is_near);
    let own = near.into_iter().chain([of_its_time.max(FRAMED), of_its_time]);
    let mut seen = BTreeSet::new();
    own.chain(nearest).chain([of_its_time + 1]).filter(|series| seen.insert(*series)).collect()
}

/// Go has a release each February and August; 1.16 is that of February 2021.
fn series_on(day: NaiveDate) -> u32 {
    let months = (day.year() - 2021) * 12 + day.month() as i32 - 3;
    OLDEST + u32::try_from(months).unwrap_or_default() / 6
}

/// What follows `name` on the first line of a `go.mod` that starts with it.
pub fn directive<'a>(go_mod: &'a str, name: &str) -> Option<&'a str> {
    go_mod.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        (words.next()? == name).then(|| words.next())?.map(|word| word.trim_matches('"'))
    })
}

fn module_files(commit: &Commit, repo: &str, tests: &[String]) -> BTreeMap<String, String> {
    let is_ignored = |name: &str| name.starts_with(['_', '.']) || name == "testdata";
    let is_own = |path: &str| !folders(path).map(file_name).any(|n| is_ignored(n) || n == "vendor");
    let paths = commit.paths().filter(|path| FILES.contains(&file_name(path)));
    let mut files: BTreeMap<String, String> =
        paths.filter(|path| is_own(path)).map(|path| (path.into(), commit.read(path))).collect();
    let has_module = |test: &String| {
        folders(test).chain([""]).any(|folder| files.contains_key(&join(folder, "go.mod")))
    };
    if files.is_empty() || !tests.iter().all(has_module) {
        let sources = commit.paths().filter(|path| path.ends_with(".go")).take(500);
        let module = own_import_path(sources.map(|path| commit.read(path)), repo);
        files.insert("go.mod".into(), format!("module {module}\n\ngo 1.{OLDEST}\n"));
    }
    files
}

/// The path by which a project from before modules imports itself. Its owner may have changed.
fn own_import_path(sources: impl Iterator<Item = String>, repo: &str) -> String {
    let import = format!(
        r#"(?m)^(?:import)?\s+(?:[\w.]+ )?"(\w+\.[\w.]+/(?:[\w.-]+/)?{})(?:/[\w./-]+)?"$"#,
        regex::escape(file_name(repo))
    );
    let import = regex::Regex::new(&import).expect("the name is escaped");
    let mut counts = BTreeMap::from([(format!("github.com/{repo}"), 0)]);
    for source in sources {
        import.captures_iter(&source).for_each(|c| *counts.entry(c[1].into()).or_default() += 1);
    }
    counts.into_iter().max_by_key(|(_, count)| *count).unwrap_or_default().0
}

impl Locked for Go {
    fn check(&self) -> Result<(), String> {
        let is_valid = |p: &&String| is_inner_path(p) && FILES.contains(&file_name(p));
        let stray = self.files.keys().find(|path| !is_valid(path));
        let is_module = |folder: &&String| self.files.contains_key(&join(folder, "go.mod"));
        match stray.or(self.downloads.iter().find(|folder| !is_module(folder))) {
            Some(path) => Err(format!("`{path}` does not belong to a Go module")),
            None => Ok(()),
        }
    }

    fn provide(
        &self,
        environment: &Environment,
        sandbox: &Sandbox,
        context: &Context,
    ) -> Result<Box<dyn Installed + '_>> {
        let downloader = &Downloader::new(&environment.repo, sandbox, context)?;
        let toolchain = TOOL.require(self.series, downloader.context)?;
        let folder = self
            .download(&toolchain, downloader)?
            .map_err(|why| anyhow!("the Go modules could not be downloaded: {why}"))?;
        // Variables can make the compiler run other programs, whose output must not be shared.
        let cache = downloader.folder.join("go-build").join(digest(&environment.variables));
        fs::create_dir_all(&cache)?;
        Ok(Box::new(Modules { go: self, toolchain, folder, cache }))
    }

    fn interpreter(&self) -> String {
        TOOL.name(self.series)
    }

    fn lock(&self) -> String {
        self.files.iter().map(|(path, text)| format!("// {path}\n{text}")).collect()
    }

    fn imposes(&self, path: &str, tree: &Files) -> bool {
        self.files.contains_key(path) && !tree.contains(&join(parent(path), "vendor/modules.txt"))
    }

    fn install_cmd(&self) -> String {
        let scripts = self.downloads.iter().map(|folder| script_in(folder, DOWNLOAD));
        scripts.reduce(|all, next| format!("{all} && {next}")).unwrap_or(DOWNLOAD.into())
    }

    /// Each module's packages are tested from its own folder.
    fn test_cmd(&self, files: &[String]) -> Option<String> {
        let mut modules: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        for file in files {
            let module = self.module_of(parent(file)).unwrap_or_default();
            let within = file[module.len()..].trim_start_matches('/');
            modules.entry(module).or_default().push(within.to_owned());
        }
        let script = |(module, files): (&str, Vec<String>)| {
            let is_apart = self.workspace_around(module) != self.workspace_of(module);
            let setting = if is_apart { "GOWORK=off " } else { "" };
            script_in(module, &format!("{setting}{}", GoTest.test_cmd(&files)))
        };
        let mut scripts = Vec::from_iter(modules.into_iter().map(script));
        if scripts.len() <= 1 {
            return scripts.pop();
        }
        Some(format!("(failed=0; {} || failed=1; exit $failed)", scripts.join(" || failed=1; ")))
    }
}

impl Go {
    /// The variables with which Go may complete the sums of the module around `folder`.
    fn mode_in(&self, folder: &str) -> [(String, String); 2] {
        let (flags, work) = match self.workspace_of(folder) {
            Some(_) => ("-modcacherw", ""),
            None => ("-mod=mod -modcacherw", "off"),
        };
        [("GOFLAGS".into(), flags.into()), ("GOWORK".into(), work.into())]
    }

    /// Asks Go whether the tests of any of `packages` depend on C code.
    fn needs_cgo(
        &self,
        packages: &BTreeSet<&str>,
        toolchain: &Toolchain,
        modules: &Path,
        search: &Search,
    ) -> Result<bool> {
        let Search { request, downloader, .. } = search;
        let tree = scratch(request.context)?;
        crate::git::checkout(request.clone, request.sha, tree.path())?;
        self.files.iter().try_for_each(|(path, text)| write_within(tree.path(), path, text))?;
        for folder in packages {
            let mut command =
                downloader.command(&script_in(folder, cgo::IS_USED), tree.path(), toolchain);
            command.env.extend(self.mode_in(folder));
            if self.is_vendored(folder, &search.commit) {
                command.set("GOFLAGS", "");
            }
            use_offline(modules, request.sandbox, &mut command);
            if downloader.run_offline(&command)?.is_ok() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn is_vendored(&self, folder: &str, commit: &Commit) -> bool {
        let root = self.workspace_of(folder).or(self.module_of(folder));
        root.is_some_and(|root| commit.has(&join(root, "vendor/modules.txt")))
    }

    /// The published versions of the project's own modules that its files name.
    fn own_releases(&self) -> BTreeSet<(&str, &str)> {
        let own = self.files.values().filter_map(|text| directive(text, "module"));
        // Its other modules and major versions share the host, the owner and the name.
        let project = |module: &str| Vec::from_iter(module.split('/').take(3)).join("/");
        let projects = BTreeSet::from_iter(own.map(project));
        let lines = self.files.values().flat_map(|text| text.lines());
        let words =
            lines.flat_map(|line| line.split_whitespace().zip(line.split_whitespace().skip(1)));
        let is_release = |version: &str| version.starts_with('v') && !version.ends_with("/go.mod");
        words
            .filter(|(module, version)| is_release(version) && projects.contains(&project(module)))
            .collect()
    }

    /// Gives a module cache of the repository. An agent can read it, so commits share one only if
    /// they need the same releases of the project itself: a later one may hold the held-out fix.
    fn download(&self, toolchain: &Toolchain, downloader: &Downloader) -> Result<Attempt<PathBuf>> {
        let shared = downloader.folder.join("go-downloads").join(digest(&self.own_releases()));
        let (modules, done) = (shared.join("modules"), shared.join(digest(self)));
        let _downloading = lock(&done.with_extension("lock"))?;
        fs::create_dir_all(&modules)?;
        if done.exists() {
            return Ok(Ok(modules));
        }
        let tree = scratch(downloader.context)?;
        for (path, text) in &self.files {
            fs::create_dir_all(tree.path().join(parent(path)))?;
            fs::write(tree.path().join(path), text)?;
        }
        for folder in &self.downloads {
            let mut command =
                downloader.command(&script_in(folder, DOWNLOAD), tree.path(), toolchain);
            command.writable(&modules, MODULES);
            let inside = downloader.sandbox.inside(&modules, MODULES);
            command.set("GOMODCACHE", inside.display().to_string());
            command.env.extend(self.mode_in(folder));
            command.set("GOTOOLCHAIN", "local");
            for name in ["GOPROXY", "GOSUMDB", "GONOSUMDB"] {
                if let Ok(value) = std::env::var(name) {
                    let parts = value.split([',', '|']).map(without_credentials);
                    command.set(name, parts.collect::<Vec<_>>().join(","));
                }
            }
            // An example's or a tool's module may be broken without harm to the tests.
            if let Err(why) = downloader.run(&command)?
                && (folder.is_empty() || self.downloads.len() == 1)
            {
                return Ok(Err(why));
            }
        }
        fs::write(done, "")?;
        Ok(Ok(modules))
    }
}

pub(super) struct Modules<'a> {
    go: &'a Go,
    toolchain: Toolchain,
    folder: PathBuf,
    cache: PathBuf,
}

impl Installed for Modules<'_> {
    fn activate(
        &self,
        sandbox: &Sandbox,
        tree: &Path,
        scratch: &Path,
        command: &mut Command,
    ) -> Result<()> {
        let is_vendored = |folder: &str| tree.join(folder).join("vendor/modules.txt").exists();
        // A vendor folder must agree with the `go.mod` beside it.
        for (path, text) in self.go.files.iter().filter(|(path, _)| !is_vendored(parent(path))) {
            write_within(tree, path, text)?;
        }
        remove(&scratch.join(BUILD_CACHE));
        std::os::unix::fs::symlink(&self.cache, scratch.join(BUILD_CACHE))?;
        self.toolchain.mount(command);
        use_offline(&self.folder, sandbox, command);
        let is_fixed = self
            .go
            .files
            .keys()
            .any(|path| is_vendored(parent(path)) || file_name(path) == "go.work")
            || tree.join("go.work").exists();
        let flags = ("GOFLAGS", if is_fixed { "" } else { "-mod=mod" });
        // A Go from conda-forge would look for the compilers that it was built with.
        let with_cgo = [flags, ("CGO_ENABLED", "1"), ("CC", "cc"), ("CXX", "c++")];
        let without = [flags, ("CGO_ENABLED", "0")];
        for &(name, value) in if self.go.cgo { &with_cgo[..] } else { &without } {
            command.env.entry(name.into()).or_insert_with(|| value.into());
        }
        Ok(())
    }
}

/// Lets Go use what is in `modules`, and download nothing.
fn use_offline(modules: &Path, sandbox: &Sandbox, command: &mut Command) {
    command.read_only(modules, MODULES);
    command.set("GOMODCACHE", sandbox.inside(modules, MODULES).display().to_string());
    for (name, value) in [("GOPROXY", "off"), ("GOSUMDB", "off"), ("GOTOOLCHAIN", "local")] {
        command.env.entry(name.into()).or_insert_with(|| value.into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_series_is_the_last_released() {
        let on = |day: &str| series_on(day.parse().unwrap());
        assert_eq!(
            ["2015-01-01", "2021-08-01", "2021-09-01", "2024-03-01"].map(on),
            [16, 16, 17, 22]
        );
    }

    #[test]
    fn a_much_later_go_is_tried_after_that_of_the_day() {
        assert_eq!(series_to_try(23, [26].into_iter()), [26, 23, 24]);
        assert_eq!(series_to_try(17, [26].into_iter()), [20, 17, 26, 18]);
        assert_eq!(series_to_try(17, [19].into_iter()), [20, 17, 19, 18]);
    }

    #[test]
    fn a_release_of_the_project_is_found_in_any_of_its_files() {
        let go_mod = "module x.org/a/b/v2\nrequire x.org/a/bb v1.0.0\nrequire x.org/a/b/api v0.3.0";
        let go_sum = "x.org/a/b v1.4.0 h1:A\nx.org/a/b v1.1.0/go.mod h1:B";
        let files =
            [("go.mod", go_mod), ("go.sum", go_sum)].map(|(k, v)| (k.into(), v.into())).into();
        let go = Go { series: 20, files, downloads: Vec::new(), subtests: true, cgo: false };
        assert_eq!(
            go.own_releases(),
            [("x.org/a/b", "v1.4.0"), ("x.org/a/b/api", "v0.3.0")].into()
        );
    }

    #[test]
    fn a_project_without_a_module_is_named_as_it_imports_itself() {
        let source = "import (\n\t\"fmt\"\n\n\tr \"example.org/former/router/tree\"\n)\n";
        let named = |source: &str| own_import_path([source.to_owned()].into_iter(), "now/router");
        assert_eq!(named(source), "example.org/former/router");
        assert_eq!(named("import \"example.org/other/routers\"\n"), "github.com/now/router");
    }
}
