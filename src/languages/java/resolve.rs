//! Finds a commit's environment by letting Maven describe its modules.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::Result;

use super::central::{self, Artifacts};
use super::jdk::{self, TOOL};
use super::maven::{Maven, REPOSITORY_FOLDER};
use super::modules::{self, Module};
use super::tools::{self, PROGRAMS_VARIABLE, REPOSITORY_VARIABLE, Tools};
use crate::engine::digest;
use crate::engine::store::files::replace;
use crate::git::commit::Commit;
use crate::git::paths::{file_name, folders, parent};
use crate::languages::environment::download::{Attempt, is_inner_path};
use crate::languages::environment::search::Search;
use crate::languages::environment::{Inferred, Request};
use crate::languages::{Ecosystem, layout};
use crate::sandbox::TREE;
use crate::sandbox::files::{lock, open_within, put_within, read_text, remove, scratch};

const NOTES: &str = "/opt/foresight/notes";
const MAX_JDKS: usize = 3;

pub fn infer(request: &Request) -> Result<Inferred> {
    let mut search = Search::new(request)?;
    let is_test = |path: &str| path.ends_with(".java") && layout::is_test_file(path);
    let has_pom = |folder: &&str| search.commit.has(&pom_in(folder));
    let first = search.trial_files(is_test).into_iter().next().unwrap_or_default();
    // Outermost first: a module's siblings are only known to the project that lists them all.
    let roots: Vec<&str> = [""].into_iter().chain(folders(&first)).filter(has_pom).collect();
    if roots.is_empty() {
        let tried =
            vec!["there is no pom.xml above the tests; a recipe can name a test command".into()];
        return Ok(Inferred::NotFound { reason: "unsupported_runner", tried });
    }
    let homes = request.test_files.iter().map(|file| folders(file).rev().chain([""]).find(has_pom));
    let wanted = Vec::from_iter(homes.flatten().collect::<BTreeSet<&str>>());

    let installed = Vec::from_iter(TOOL.installed(request.context).iter().map(|jdk| jdk.series));
    let candidates = match search.chosen_series(&TOOL)? {
        Some(series) => vec![series],
        None => jdk::candidates(search.commit.date(), &installed),
    };
    let obtained = candidates.iter().filter_map(|series| TOOL.obtain(*series, request.context));
    let mut obtained = obtained.take(MAX_JDKS).peekable();
    obtained.peek().ok_or_else(|| TOOL.missing(candidates[0]))?;
    for jdk in obtained {
        let tools = Tools::obtain(jdk, &search.downloader)?;
        for root in &roots {
            let recipe = format!("{}, {}", tools.jdk, pom_in(root));
            let described = describe(&search, &tools, root, &wanted)?;
            search.attempt(recipe, described.map(Ecosystem::Maven), None, is_test)?;
            if search.has_tests() {
                return Ok(search.finish());
            }
        }
    }
    Ok(search.finish())
}

fn pom_in(folder: &str) -> String {
    Path::new(folder).join("pom.xml").display().to_string()
}

/// What Maven reads besides the sources. Core extensions are left out: they serve a team's own
/// caches and reports.
fn project_files(commit: &Commit, root: &str) -> BTreeMap<String, String> {
    let settings = Path::new(root).join(".mvn");
    let is_read = |path: &&str| match file_name(path) {
        "maven.config" | "jvm.config" => Path::new(parent(path)) == settings,
        name => name.ends_with("pom.xml") && !path.contains("src/"),
    };
    let pom = pom_in(root);
    let paths = commit.paths().filter(|path| is_read(path) || *path == pom);
    paths.map(|path| (path.to_owned(), commit.read(path))).collect()
}

/// Gives `tree` the `files`, and no other settings of Maven's.
pub fn impose(tree: &Path, root: &str, files: &BTreeMap<String, String>) -> Result<()> {
    // Writing a file there first takes the place of any link on the way.
    put_within(tree, &Path::new(root).join(".mvn").display().to_string(), "")?;
    remove(&tree.join(root).join(".mvn"));
    files.iter().try_for_each(|(path, text)| put_within(tree, path, text))
}

/// Commits with the same POMs and the same kinds of source share one run of Maven.
fn describe(search: &Search, tools: &Tools, root: &str, wanted: &[&str]) -> Result<Attempt<Maven>> {
    let files = project_files(&search.commit, root);
    let is_kind = |folder: &&str| file_name(parent(parent(folder))) == "src";
    let kinds: BTreeSet<&str> =
        search.commit.paths().filter_map(|path| folders(path).find(is_kind)).collect();
    let key =
        (tools::version(), tools.jdk.series, root, wanted, &files, kinds, &search.custom.variables);
    let known = search.downloader.folder.join("described").join(digest(&key));
    let _downloading = lock(&search.downloader.folder.join("maven.lock"))?;
    if let Some(maven) = fs::read(&known).ok().and_then(|json| serde_json::from_slice(&json).ok()) {
        return Ok(Ok(maven));
    }
    let described = ask_maven(search, tools, root, wanted, files)?;
    if let Ok(maven) = &described {
        replace(&known, &serde_json::to_vec(maven)?)?;
    }
    Ok(described)
}

fn ask_maven(
    search: &Search,
    tools: &Tools,
    root: &str,
    wanted: &[&str],
    mut files: BTreeMap<String, String>,
) -> Result<Attempt<Maven>> {
    let Request { clone, sha, sandbox, context, .. } = *search.request;
    let (cache, scratch) = (&search.downloader.folder, scratch(context)?);
    let (tree, notes) = (scratch.path().join("tree"), scratch.path().join("notes"));
    let downloads = cache.join("maven-downloads");
    crate::git::checkout(clone, sha, &tree)?;
    impose(&tree, root, &files)?;
    [&notes, &downloads].into_iter().try_for_each(fs::create_dir_all)?;
    // A project's own repositories are out of reach, and most of what they held is in Central.
    let mirror = html_escape::encode_text(&central::address()).into_owned();
    let mirror = format!("<id>central</id><mirrorOf>*</mirrorOf><url>{mirror}</url>");
    let settings = format!("<settings><mirrors><mirror>{mirror}</mirror></mirrors></settings>");
    fs::write(notes.join("settings.xml"), settings)?;

    let options = r#"--update-snapshots --settings "$NOTES/settings.xml" -Dforesight.notes="$NOTES" \
        -Daether.connector.http.useSystemProperties=true"#;
    let network = format!(r#"java -cp "${PROGRAMS_VARIABLE}" foresight.Network "$NOTES/trust""#);
    let script =
        format!("MAVEN_OPTS=$({network}) && {}", tools::maven_script(root, wanted, options)?);
    let mut command = search.downloader.command(&script, &tree, &tools.jdk);
    command.env.extend(search.custom.variables.clone());
    tools.show_programs(sandbox, &mut command);
    tools.show_maven(sandbox, &mut command);
    command.writable(&notes, NOTES);
    command.writable(&downloads, REPOSITORY_FOLDER);
    let inside = |host: &Path, guest| sandbox.inside(host, guest).display().to_string();
    let repository = inside(&downloads, REPOSITORY_FOLDER);
    command.set("NOTES", inside(&notes, NOTES));
    command.set(REPOSITORY_VARIABLE, &repository);
    command.set("MVNW_REPOURL", central::address());
    let ended = search.downloader.run(&command)?;

    let read = |name| open_within(&notes, name).and_then(|file| read_text(file, 64 << 20));
    let portable = |name| {
        let text = read(name).unwrap_or_default();
        text.replace(&repository, modules::REPOSITORY).replace(&inside(&tree, TREE), modules::TREE)
    };
    if let Err(why) = ended {
        return Ok(Err(why));
    }
    let modules: Vec<Module> = match portable("modules").lines().map(serde_json::from_str).collect()
    {
        Ok(modules) => modules,
        Err(error) => return Ok(Err(format!("Maven's description cannot be read: {error}"))),
    };
    let is_wanted = |module: &Module| {
        wanted.is_empty()
            || modules::in_tree(&module.folder).is_some_and(|home| wanted.contains(&home))
    };
    if !modules.iter().any(is_wanted) {
        let problems = portable("problems");
        let why = problems.lines().next().unwrap_or("it has no module with the tests");
        return Ok(Err(why.chars().take(600).collect()));
    }

    let resolved = portable("resolved");
    let paths: BTreeSet<&str> = if modules.iter().any(|module| module.generates) {
        resolved.lines().collect()
    } else {
        files.clear();
        modules.iter().flat_map(|module| module.main.inputs().chain(module.test.inputs())).collect()
    };
    let paths =
        paths.iter().filter_map(|path| path.strip_prefix(modules::REPOSITORY)?.strip_prefix('/'));
    let artifacts = paths
        .filter(|path| is_inner_path(path))
        .map(|path| Ok((path.to_owned(), central::keep(cache, &downloads, path)?)));
    let artifacts = artifacts.collect::<Result<Artifacts>>()?;
    Ok(Ok(Maven { series: tools.jdk.series, root: root.to_owned(), modules, files, artifacts }))
}
