//! Go: a toolchain, and the modules that the commit's `go.mod` files ask for.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use chrono::{Datelike, NaiveDate};
use serde::{Deserialize, Serialize};

use super::TOOL;
use crate::engine::digest;
use crate::engine::pipeline::operator::Context;
use crate::git::commit::Commit;
use crate::git::paths::{file_name, folders, parent};
use crate::languages::Ecosystem;
use crate::languages::environment::Locked;
use crate::languages::environment::download::{Attempt, Downloader, is_inner_path};
use crate::languages::environment::index::without_credentials;
use crate::languages::environment::search::Search;
use crate::languages::environment::toolchain::Toolchain;
use crate::languages::environment::{Environment, Inferred, Installed, Request};
use crate::sandbox::files::{lock, remove, scratch, write_within};
use crate::sandbox::{Command, Sandbox};

const MODULES: &str = "/opt/foresight/go-modules";

/// In a state's scratch folder: a link to the build cache, which only the compiler may be given.
pub const BUILD_CACHE: &str = "go-build-cache";

/// From here on, modules are the default and `os.Exit(0)` in a test is no pass.
const OLDEST: u32 = 16;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Go {
    pub series: u32,
    /// Every `go.mod` and `go.sum`. All states get these, so that a patch cannot swap a module.
    pub files: BTreeMap<String, String>,
    /// The folders of the modules whose requirements are downloaded.
    downloads: Vec<String>,
}

pub fn infer(request: &Request) -> Result<Inferred> {
    let mut search = Search::new(request)?;
    let files = module_files(&search.commit, request.repo);
    let manifests = || files.iter().filter(|(path, _)| file_name(path) == "go.mod");
    let needed = manifests().filter_map(|(_, text)| TOOL.series_in(directive(text, "go")?));
    let needed = needed.max().unwrap_or_default().max(OLDEST);
    let of_its_time = series_on(search.commit.date()).max(needed);
    let mut candidates = Vec::from_iter(search.chosen_series(&TOOL)?);
    if candidates.is_empty() {
        let installed = TOOL.installed(request.context).into_iter().map(|go| go.series);
        let nearest = installed.filter(|s| *s >= needed).min_by_key(|s| s.abs_diff(of_its_time));
        candidates.extend(nearest.into_iter().chain([of_its_time, of_its_time + 1]));
        candidates.dedup();
    }
    let is_vendored = |folder: &str| search.commit.has(&in_folder(folder, "vendor/modules.txt"));
    let requiring = manifests().filter(|(_, text)| directive(text, "require").is_some());
    let mut downloads: Vec<String> = requiring.map(|(path, _)| parent(path).to_owned()).collect();
    downloads.retain(|folder| !is_vendored(folder));
    if !downloads.is_empty() && std::env::var("GOPROXY").is_ok_and(|proxy| proxy == "off") {
        search.tried.push("GOPROXY is off: only packages that need no module will compile".into());
        downloads.clear();
    }

    let obtained = candidates.iter().filter_map(|series| TOOL.obtain(*series, request.context));
    let mut obtained = obtained.take(2).peekable();
    obtained.peek().ok_or_else(|| TOOL.missing(candidates[0]))?;
    for toolchain in obtained {
        let go =
            Go { series: toolchain.series, files: files.clone(), downloads: downloads.clone() };
        let installed = go.download(&toolchain, &search.downloader)?.map(|_| Ecosystem::Go(go));
        search
            .attempt(toolchain.to_string(), installed, None, |path| path.ends_with("_test.go"))?;
        if search.has_tests() {
            break;
        }
    }
    Ok(search.finish())
}

/// Go has a release each February and August; 1.16 is that of February 2021.
fn series_on(day: NaiveDate) -> u32 {
    let months = (day.year() - 2021) * 12 + day.month() as i32 - 3;
    OLDEST + u32::try_from(months).unwrap_or_default() / 6
}

fn in_folder(folder: &str, name: &str) -> String {
    Path::new(folder).join(name).display().to_string()
}

/// What follows `name` on the first line of a `go.mod` that starts with it.
pub fn directive<'a>(go_mod: &'a str, name: &str) -> Option<&'a str> {
    go_mod.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        (words.next()? == name).then(|| words.next())?.map(|word| word.trim_matches('"'))
    })
}

fn module_files(commit: &Commit, repo: &str) -> BTreeMap<String, String> {
    let is_ignored = |name: &str| name.starts_with(['_', '.']) || name == "testdata";
    let is_own = |path: &str| !folders(path).map(file_name).any(|n| is_ignored(n) || n == "vendor");
    let paths = commit.paths().filter(|path| matches!(file_name(path), "go.mod" | "go.sum"));
    let mut files: BTreeMap<String, String> =
        paths.filter(|path| is_own(path)).map(|path| (path.into(), commit.read(path))).collect();
    if files.is_empty() {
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
        let is_valid =
            |p: &&String| is_inner_path(p) && matches!(file_name(p), "go.mod" | "go.sum");
        let stray = self.files.keys().find(|path| !is_valid(path));
        let is_module = |folder: &&String| self.files.contains_key(&in_folder(folder, "go.mod"));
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

    fn install_cmd(&self) -> String {
        "go mod download".into()
    }
}

impl Go {
    /// Gives the repository's module cache, which holds every version that was ever asked for.
    fn download(&self, toolchain: &Toolchain, downloader: &Downloader) -> Result<Attempt<PathBuf>> {
        let modules = downloader.folder.join("go-modules");
        let done = downloader.folder.join("downloaded").join(digest(self));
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
            let script =
                format!("cd {} && go mod download", shlex::try_quote(&format!("./{folder}"))?);
            let mut command = downloader.command(&script, tree.path(), toolchain);
            command.writable(&modules, MODULES);
            let inside = downloader.sandbox.inside(&modules, MODULES);
            command.set("GOMODCACHE", inside.display().to_string());
            command.set("GOFLAGS", "-mod=mod -modcacherw");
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
        command.read_only(&self.folder, MODULES);
        command.set("GOMODCACHE", sandbox.inside(&self.folder, MODULES).display().to_string());
        let is_fixed = self.go.files.keys().any(|path| is_vendored(parent(path)))
            || tree.join("go.work").exists();
        for (name, value) in [
            ("GOFLAGS", if is_fixed { "" } else { "-mod=mod" }),
            ("GOPROXY", "off"),
            ("GOSUMDB", "off"),
            ("GOTOOLCHAIN", "local"),
            ("CGO_ENABLED", "0"),
        ] {
            command.env.entry(name.into()).or_insert_with(|| value.into());
        }
        Ok(())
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
    fn a_project_without_a_module_is_named_as_it_imports_itself() {
        let source = "import (\n\t\"fmt\"\n\n\tr \"example.org/former/router/tree\"\n)\n";
        let named = |source: &str| own_import_path([source.to_owned()].into_iter(), "now/router");
        assert_eq!(named(source), "example.org/former/router");
        assert_eq!(named("import \"example.org/other/routers\"\n"), "github.com/now/router");
    }
}
