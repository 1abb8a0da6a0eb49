//! What a commit's own files say that its tests need.

use std::collections::{BTreeMap, BTreeSet};

use toml::Value;

use super::project::Project;
use super::requirement::{Requirement, is_pin, normalise};
use super::{commands, ini};
use crate::git::commit::Commit;
use crate::languages::layout;

/// Modules that tests often import without declaring them, or whose package has another name.
const KNOWN_MODULES: &[(&str, &str)] = &[
    ("PIL", "pillow"),
    ("attr", "attrs"),
    ("bs4", "beautifulsoup4"),
    ("dateutil", "python-dateutil"),
    ("freezegun", "freezegun"),
    ("hypothesis", "hypothesis"),
    ("mock", "mock"),
    ("nose", "nose"),
    ("numpy", "numpy"),
    ("pandas", "pandas"),
    ("pkg_resources", "setuptools"),
    ("pretend", "pretend"),
    ("pytest_asyncio", "pytest-asyncio"),
    ("pytest_mock", "pytest-mock"),
    ("pytz", "pytz"),
    ("requests", "requests"),
    ("setuptools", "setuptools"),
    ("six", "six"),
    ("sklearn", "scikit-learn"),
    ("typing_extensions", "typing-extensions"),
    ("unittest2", "unittest2"),
    ("yaml", "pyyaml"),
];

/// Where a project with Django's runner lists what its tests can use, whatever the database.
const DJANGO_LISTS: &[&str] = &["tests/requirements/base.txt", "tests/requirements/py3.txt"];

/// Their tests need a server or a browser, and are skipped without one.
const SERVICE_CLIENTS: &[&str] =
    &["pylibmc", "pymemcache", "python-memcached", "pywatchman", "redis", "selenium"];

/// A list of requirements: an extra, a dependency group, a file or a tox environment.
#[derive(Default)]
struct Group {
    /// Its name or path, which says what it is for.
    label: String,
    requirements: Vec<Requirement>,
}

impl Group {
    fn is_for(&self, purposes: &[&str]) -> bool {
        let words = || self.label.split(|c: char| !c.is_ascii_alphabetic());
        words().any(|word| purposes.contains(&word))
            && !words().any(|word| ["doc", "docs", "min", "minimal", "oldest"].contains(&word))
    }
}

pub struct Declared {
    own_name: String,
    runtime: Vec<Requirement>,
    extras: BTreeMap<String, Vec<Requirement>>,
    groups: Vec<Group>,
    /// Top-level modules that tests or their runner import, and the repository does not have.
    imported: BTreeSet<String>,
}

impl Declared {
    pub fn of(commit: &Commit, project: &Project, runner: &str) -> Self {
        let mut declared = Self {
            own_name: normalise(&project.name),
            runtime: Vec::new(),
            extras: BTreeMap::new(),
            groups: Vec::new(),
            imported: imported_by_tests(commit),
        };
        for mut requirement in project.requires.iter().filter_map(|text| Requirement::parse(text)) {
            match requirement.take_extra() {
                Some(extra) => declared.extras.entry(extra).or_default().push(requirement),
                None => declared.runtime.push(requirement),
            }
        }
        for (label, requirements) in declared.extras.clone() {
            declared.groups.push(Group { label, requirements });
        }
        declared.read_pyproject(commit);
        declared.read_tox(commit);
        declared.read_tests_require(commit);
        declared.read_commands(commit);
        for path in commit.paths().filter(|path| is_requirements_file(commit, path)) {
            let lines = commit.read(path);
            let requirements = declared.read_lines(commit, path, &lines, 0);
            declared.groups.push(Group { label: path.to_lowercase(), requirements });
        }
        if runner == "django" {
            for path in DJANGO_LISTS.iter().filter(|path| commit.has(path)) {
                let mut requirements = declared.read_lines(commit, path, &commit.read(path), 0);
                requirements.retain(|listed| !SERVICE_CLIENTS.contains(&listed.name.as_str()));
                declared.groups.push(Group { label: "tests".into(), requirements });
            }
        } else {
            declared.imported.insert("pytest".into());
        }
        declared
    }

    /// What the project needs, with the lists that are meant for its tests.
    pub fn for_tests(&self, keep_versions: bool) -> Vec<Requirement> {
        let meant_for = |purposes: &[&str]| -> Vec<&Group> {
            self.groups.iter().filter(|group| group.is_for(purposes)).collect()
        };
        let mut groups = meant_for(&["test", "tests", "testing"]);
        let for_development = meant_for(&["dev", "develop", "development", "ci"]);
        // Lists that leave the runner to the developers' one only add to it.
        let has_runner = |groups: &[&Group]| {
            let listed = groups.iter().flat_map(|group| group.requirements.clone());
            self.without_own(listed).iter().any(|r| r.name == "pytest")
        };
        if groups.is_empty() || !has_runner(&groups) && has_runner(&for_development) {
            groups.extend(for_development);
        }
        // These often install several versions in turn, so they only fill a gap.
        for source in ["tox", "nox", "workflow"] {
            if groups.iter().all(|group| group.requirements.is_empty()) {
                groups = meant_for(&[source]);
            }
        }
        groups.extend(self.groups.iter().filter(|group| group.label == "requirements.txt"));
        let listed = groups.into_iter().flat_map(|group| group.requirements.clone());
        let wanted = self.without_own(listed).into_iter().filter(|r| !r.is_tool());
        let wanted = wanted.map(|r| if keep_versions { r } else { r.unpinned() });
        self.complete(wanted.collect(), keep_versions)
    }

    /// What the project needs, with only what its tests are seen to import.
    pub fn minimal(&self) -> Vec<Requirement> {
        self.complete(Vec::new(), false)
    }

    fn complete(&self, mut wanted: Vec<Requirement>, keep_versions: bool) -> Vec<Requirement> {
        wanted.extend(self.runtime.clone());
        for found in self.imported.iter().filter_map(|module| self.provider_of(module)) {
            if wanted.iter().all(|requirement| requirement.name != found.name) {
                wanted.push(if keep_versions { found } else { found.unpinned() });
            }
        }
        let mut wanted = self.without_own(wanted);
        wanted.retain(|requirement| !requirement.is_heavy() || self.runtime.contains(requirement));
        wanted
    }

    /// The package that has `module`. A name that is neither declared nor well known could be anybody's.
    pub fn provider_of(&self, module: &str) -> Option<Requirement> {
        let known = KNOWN_MODULES.iter().find(|(known, _)| *known == module);
        let name = known.map_or_else(|| normalise(module), |(_, name)| (*name).to_owned());
        let is_well_known = known.is_some() || name == "pytest";
        self.named(&name).or_else(|| is_well_known.then(|| Requirement::named(&name)))
    }

    /// The requirement of that name in any of its lists.
    pub fn named(&self, name: &str) -> Option<Requirement> {
        let mut all = self.groups.iter().flat_map(|group| &group.requirements);
        all.find(|requirement| requirement.name == name && name != self.own_name).cloned()
    }

    /// Replaces references to the project itself by the extras that they name.
    fn without_own(&self, requirements: impl IntoIterator<Item = Requirement>) -> Vec<Requirement> {
        let mut pending: Vec<Requirement> = requirements.into_iter().collect();
        let mut expanded = BTreeSet::new();
        let mut others = BTreeSet::new();
        while let Some(requirement) = pending.pop() {
            if requirement.name != self.own_name {
                others.insert(requirement);
                continue;
            }
            for extra in requirement.extras {
                if expanded.insert(extra.clone()) {
                    pending.extend(self.extras.get(&extra).into_iter().flatten().cloned());
                }
            }
        }
        others.into_iter().collect()
    }

    fn own(&self, extras: &str) -> Requirement {
        let extras = extras.split([',', '\n']).map(normalise).collect();
        Requirement { extras, ..Requirement::named(&self.own_name) }
    }

    /// Reads the lines of a requirements file at `path`, and the files that they include.
    fn read_lines(&self, commit: &Commit, path: &str, text: &str, depth: u8) -> Vec<Requirement> {
        let mut requirements = Vec::new();
        for line in text.replace("\\\n", " ").lines() {
            let line = line.trim();
            let line = [" #", "\t#", " --"].iter().fold(line, |line, end| before(line, end));
            if let Some(file) = line.strip_prefix("--requirement").or(line.strip_prefix("-r")) {
                let file = beside(path, file.trim_start_matches([' ', '=']));
                if depth < 4 && file != path {
                    let included = commit.read(&file);
                    requirements.extend(self.read_lines(commit, &file, &included, depth + 1));
                }
                continue;
            }
            let line = line.strip_prefix("-e").unwrap_or(line).trim();
            let quoted = |quote| line.strip_prefix(quote)?.strip_suffix(quote);
            let line = quoted('"').or_else(|| quoted('\'')).unwrap_or(line);
            match line.strip_prefix(".[") {
                Some(extras) => requirements.push(self.own(before(extras, "]"))),
                None if line.starts_with('#') => {}
                None => requirements.extend(Requirement::parse(line)),
            }
        }
        requirements
    }

    fn read_pyproject(&mut self, commit: &Commit) {
        let root = Value::Table(commit.read("pyproject.toml").parse().unwrap_or_default());
        let at = |path: &str| path.split('.').try_fold(&root, |value, key| value.get(key));
        let entries = |path: &str| at(path).and_then(Value::as_table).into_iter().flatten();
        let mut add = |label: &str, requirements| {
            self.groups.push(Group { label: label.to_lowercase(), requirements });
        };
        for table in ["dependency-groups", "tool.pdm.dev-dependencies"] {
            for (name, list) in entries(table) {
                add(name, listed(list, at(table), 0));
            }
        }
        for (name, environment) in entries("tool.hatch.envs") {
            let name = if name == "default" { "dev" } else { name };
            let lists = ["dependencies", "extra-dependencies"].map(|key| environment.get(key));
            add(name, lists.into_iter().flatten().flat_map(|l| listed(l, None, 0)).collect());
        }
        for list in ["tool.uv.dev-dependencies", "tool.rye.dev-dependencies"].map(at) {
            list.into_iter().for_each(|list| add("dev", listed(list, None, 0)));
        }
        // Poetry has its own notation for versions, and its lock file has the ones in use.
        let names = |table: &Value| {
            let names = table.as_table().into_iter().flatten();
            names.filter_map(|(name, _)| Requirement::parse(name)).collect()
        };
        at("tool.poetry.dev-dependencies").into_iter().for_each(|table| add("dev", names(table)));
        for (name, group) in entries("tool.poetry.group") {
            group.get("dependencies").into_iter().for_each(|table| add(name, names(table)));
        }
        let pipfile: toml::Table = commit.read("Pipfile").parse().unwrap_or_default();
        for table in ["packages", "dev-packages"].iter().filter_map(|key| pipfile.get(*key)) {
            add("dev", names(table));
        }
    }

    fn read_tox(&mut self, commit: &Commit) {
        let Some(section) = ini::section(&commit.read("tox.ini"), "testenv") else { return };
        // `factor: requirement` holds for some of tox's environments only, and does not parse.
        let deps = section.get("deps").map_or("", String::as_str).replace("{toxinidir}/", "");
        let mut requirements = self.read_lines(commit, "tox.ini", &deps, 0);
        requirements.extend(section.get("extras").map(|extras| self.own(extras)));
        self.groups.push(Group { label: "tox".into(), requirements });
    }

    /// What the workflows that run pytest install, and what nox's session for the tests does.
    fn read_commands(&mut self, commit: &Commit) {
        let workflows = commit.paths().filter(|path| path.starts_with(".github/workflows/"));
        let texts = workflows.map(|path| commit.read(path)).filter(|text| text.contains("pytest"));
        let in_workflows = texts.flat_map(|text| commands::in_workflow(&text)).collect();
        for (label, lines) in
            [("workflow", in_workflows), ("nox", commands::in_noxfile(&commit.read("noxfile.py")))]
        {
            let requirements = self.read_lines(commit, label, &lines.join("\n"), 0);
            self.groups.push(Group { label: label.into(), requirements });
        }
    }

    /// `tests_require` never reaches a wheel's metadata.
    fn read_tests_require(&mut self, commit: &Commit) {
        let options = ini::section(&commit.read("setup.cfg"), "options").unwrap_or_default();
        let mut texts: Vec<&str> =
            options.get("tests_require").map_or(vec![], |list| list.lines().collect());
        let setup = commit.read("setup.py");
        if let Some((_, rest)) = setup.split_once("tests_require")
            && let Some(list) = rest.trim_start_matches([' ', '=']).strip_prefix('[')
        {
            let quote = list.chars().find(|c| ['"', '\''].contains(c)).unwrap_or('"');
            let pieces: Vec<&str> = list.split(quote).collect();
            let pairs = pieces.chunks_exact(2).take_while(|pair| !pair[0].contains(']'));
            texts.extend(pairs.map(|pair| pair[1]));
        }
        let requirements: Vec<_> = texts.into_iter().filter_map(Requirement::parse).collect();
        if !requirements.is_empty() {
            self.groups.push(Group { label: "tests_require".into(), requirements });
        }
    }
}

/// The versions in the commit's lock files, which the resolver prefers.
pub fn locked_versions(commit: &Commit) -> Vec<String> {
    let mut pins = Vec::new();
    for path in ["uv.lock", "poetry.lock", "pdm.lock"] {
        // By line, as these files are large and written by programs.
        let text = commit.read(path);
        let value = |line: &str, key| Some(line.strip_prefix(key)?.trim_matches('"').to_owned());
        for (first, second) in text.lines().zip(text.lines().skip(1)) {
            if let Some((name, version)) = value(first, "name = ").zip(value(second, "version = "))
            {
                pins.push(format!("{name}=={version}"));
            }
        }
    }
    let pipfile: serde_json::Value =
        serde_json::from_str(&commit.read("Pipfile.lock")).unwrap_or_default();
    for section in ["default", "develop"] {
        for (name, package) in pipfile[section].as_object().into_iter().flatten() {
            pins.extend(package["version"].as_str().map(|version| format!("{name}{version}")));
        }
    }
    pins.retain(|pin| is_pin(pin));
    pins
}

/// A TOML list of requirements, with the `groups` that it includes.
fn listed(list: &Value, groups: Option<&Value>, depth: u8) -> Vec<Requirement> {
    let mut requirements = Vec::new();
    for item in list.as_array().into_iter().flatten() {
        requirements.extend(item.as_str().and_then(Requirement::parse));
        let name = item.get("include-group").and_then(Value::as_str);
        if let Some(included) = name.and_then(|name| groups?.get(name)).filter(|_| depth < 4) {
            requirements.extend(listed(included, groups, depth + 1));
        }
    }
    requirements
}

fn is_requirements_file(commit: &Commit, path: &str) -> bool {
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    let is_placed = match folder {
        "requirements" => true,
        "" | "test" | "tests" | "testing" | "ci" => name.contains("requirements"),
        _ => false,
    };
    let is_compiled = |stem| commit.has(&format!("{stem}.txt"));
    is_placed
        && (path.ends_with(".txt") || path.strip_suffix(".in").is_some_and(|s| !is_compiled(s)))
}

fn imported_by_tests(commit: &Commit) -> BTreeSet<String> {
    let is_test = |path: &&str| {
        path.ends_with(".py") && (layout::is_test_file(path) || path.ends_with("conftest.py"))
    };
    let mut modules = BTreeSet::new();
    for path in commit.paths().filter(is_test) {
        // Only the top of a file: imports further down are optional, or text in a string.
        let text = commit.read(path);
        let top = text.lines().take_while(|l| !l.starts_with("def ") && !l.starts_with("class "));
        for line in top {
            let imported = line.strip_prefix("import ").or_else(|| line.strip_prefix("from "));
            modules
                .extend(imported.and_then(|s| s.split([' ', '.', ',']).next()).map(String::from));
        }
    }
    for path in commit.paths().filter(|path| path.ends_with(".py")) {
        let top = before(path.strip_prefix("src/").unwrap_or(path), "/");
        modules.remove(top.trim_end_matches(".py"));
    }
    modules
}

fn before<'a>(text: &'a str, end: &str) -> &'a str {
    text.split_once(end).map_or(text, |(before, _)| before)
}

/// The path of `relative`, as named in the file at `path`.
fn beside(path: &str, relative: &str) -> String {
    let mut parts: Vec<&str> = path.split('/').collect();
    parts.pop();
    for part in relative.trim().split('/') {
        match part {
            "." => {}
            ".." => drop(parts.pop()),
            name => parts.push(name),
        }
    }
    parts.join("/")
}
