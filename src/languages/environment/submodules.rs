//! Fills a tree's submodules, each at the commit that the tree records.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::Result;
use git2::Repository;
use serde::{Deserialize, Serialize};
use url::Url;

use super::download::{is_inner_path, repository_folder};
use super::{Environment, Request};
use crate::engine::digest;
use crate::engine::error::problem;
use crate::engine::pipeline::operator::Context;
use crate::git::address::default_host;
use crate::git::commit::Commit;
use crate::git::paths::{file_name, folders, parent};
use crate::git::program::{self, Git};
use crate::languages::layout;
use crate::languages::syntax::holds;
use crate::sandbox::files::{folder_within, lock};
use crate::sandbox::{Endpoint, Isolation};

const MOST: usize = 16;
const BUILD_FILES: &[&str] =
    &["CMakeLists.txt", "meson.build", "Makefile", "Cargo.toml", "go.mod", "package.json"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Submodule {
    pub path: String,
    name: String,
    url: String,
    /// The one that the environment's commit records.
    sha: String,
}

impl Request<'_> {
    /// The path and commit of each submodule that its tests, or the code and build files around them,
    /// name. The others, such as a manual's theme, stay empty.
    pub fn needed_submodules(&self, commit: &Commit) -> Vec<(String, String)> {
        let (mut all, tests) = (commit.submodules(), self.own_tests(commit));
        let is_near = |path: &str| {
            parent(path).is_empty()
                || tests.iter().any(|test| folders(test).any(|up| up == parent(path)))
        };
        let may_use = |path: &&str| {
            let is_helper = layout::any_language(path).is_some() && !layout::is_test_file(path);
            is_near(path) && (is_helper || BUILD_FILES.contains(&file_name(path)))
        };
        let files = commit.paths().filter(may_use).chain(tests.iter().map(String::as_str));
        let texts =
            Vec::from_iter(files.take_while(|_| !all.is_empty()).map(|path| commit.read(path)));
        all.retain(|(path, _)| texts.iter().any(|text| holds(text, file_name(path))));
        all.truncate(MOST);
        all
    }

    /// Those of them that can be had.
    pub(super) fn available_submodules(&self, commit: &Commit) -> Vec<Submodule> {
        let declared = declared(&commit.read(".gitmodules"));
        let described = self.needed_submodules(commit).into_iter().filter_map(|(path, sha)| {
            let (name, url) = declared.get(&path)?;
            Some(Submodule { url: over_https(url, self.repo), name: name.clone(), path, sha })
        });
        described
            .filter(|one| one.holder(&one.sha, self.repo, self.clone, self.context).is_some())
            .collect()
    }
}

/// The name and URL of each submodule, by its path.
fn declared(gitmodules: &str) -> BTreeMap<String, (String, String)> {
    let entry = |section: &str| {
        let value = |key: &str| {
            let mut pairs = section.lines().filter_map(|line| line.split_once('='));
            Some(pairs.find(|(name, _)| name.trim() == key)?.1.trim().trim_matches('"').to_owned())
        };
        Some((value("path")?, (section.split('"').nth(1)?.to_owned(), value("url")?)))
    };
    gitmodules.split("[submodule").filter_map(entry).collect()
}

fn over_https(url: &str, repo: &str) -> String {
    let rest = ["git://", "ssh://git@", "http://"].iter().find_map(|start| url.strip_prefix(start));
    let rest =
        rest.map(str::to_owned).or_else(|| Some(url.strip_prefix("git@")?.replacen(':', "/", 1)));
    let whole = rest.map_or_else(|| url.to_owned(), |rest| format!("https://{rest}"));
    let resolved =
        Url::parse(&format!("{}/{repo}/", default_host())).and_then(|own| own.join(&whole));
    crate::git::address::without_credentials(resolved.as_ref().map_or("", Url::as_str))
}

impl Submodule {
    /// A repository that has `sha`: the clone's own copy of the submodule, or one fetched into the cache.
    fn holder(&self, sha: &str, repo: &str, clone: &Path, context: &Context) -> Option<PathBuf> {
        static FAILED: Mutex<BTreeSet<(String, String)>> = Mutex::new(BTreeSet::new());
        let id = git2::Oid::from_str(sha).ok()?;
        let has_it =
            |path: &PathBuf| Repository::open(path).is_ok_and(|one| one.find_commit(id).is_ok());
        let own = crate::git::open(clone).ok()?.commondir().join("modules").join(&self.name);
        if is_inner_path(&self.name) && has_it(&own) {
            return Some(own);
        }
        // One for each commit, so that none holds anything later.
        let cached = repository_folder(repo, context).ok()?.join("submodules").join(digest(&sha));
        let _fetching = lock(&cached.with_extension("lock")).ok()?;
        let wanted = (self.url.clone(), sha.to_owned());
        if !has_it(&cached)
            && self.may_be_fetched(context)
            && !FAILED.lock().ok()?.contains(&wanted)
        {
            Repository::init_bare(&cached).ok()?;
            let mut git = Git::at(&cached).command();
            git.args(["-c", "http.lowSpeedLimit=1", "-c", "http.lowSpeedTime=120", "--git-dir=."]);
            git.args(["fetch", "--quiet", "--depth=1", "--", &self.url, &id.to_string()]);
            if program::succeed(&mut git).is_err() {
                FAILED.lock().ok()?.insert(wanted);
            }
        }
        Some(cached).filter(has_it)
    }

    /// A repository chooses the URL, so it may name only the forge and the hosts that the user has.
    fn may_be_fetched(&self, context: &Context) -> bool {
        let endpoint = |text: &str| Endpoint::parse("a submodule", text).ok();
        let mut hosts = Isolation::of(context).install_hosts.into_iter().chain([default_host()]);
        self.url.starts_with("https://")
            && endpoint(&self.url)
                .is_some_and(|own| hosts.any(|host| endpoint(&host).as_ref() == Some(&own)))
    }
}

impl Environment {
    /// Fills its submodules in `tree`. `recorded` has the paths and commits that the tree records.
    pub fn fill_submodules(
        &self,
        recorded: &[(String, String)],
        (clone, tree): (&Path, &Path),
        context: &Context,
    ) -> Result<()> {
        for one @ Submodule { path, url, .. } in &self.submodules {
            let folder = folder_within(tree, Path::new(path));
            let Some(folder) =
                folder.filter(|folder| folder.read_dir().is_ok_and(|all| all.count() == 0))
            else {
                continue;
            };
            let sha = recorded.iter().find(|(own, _)| own == path).map_or(&one.sha, |(_, sha)| sha);
            let holder = one.holder(sha, &self.repo, clone, context).ok_or_else(|| {
                problem(
                    format!("the submodule {path} cannot be had at {sha} from {url}"),
                    "name a clone in which `git submodule update --init` has been run",
                )
            })?;
            crate::git::checkout(&holder, sha, &folder)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_address_becomes_a_url_without_a_password() {
        let text = "[submodule \"a b\"]\n\tpath = tests/a\n\turl = git@git.example:acme/a.git\n";
        let (name, url) = &declared(text)["tests/a"];
        assert_eq!([name, &over_https(url, "acme/b")], ["a b", "https://git.example/acme/a.git"]);
        assert_eq!(
            over_https("https://me:secret@git.example/a", "acme/b"),
            "https://git.example/a"
        );
        assert_eq!(over_https("../a", "acme/b"), format!("{}/acme/a", default_host()));
    }
}
