//! Gets a usable clone: a local one as it is, a remote one fetched into the cache.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Result;
use git2::{BranchType, ErrorCode, Oid, Repository};
use tracing::warn;

use super::address::{Location, without_credentials};
use super::license;
use super::program::{self, Git};
use crate::engine::error::problem;

pub struct Clone {
    pub path: PathBuf,
    pub tip: String,
    pub license: Option<String>,
}

pub fn obtain(location: &Location, cache_dir: &Path) -> Result<Clone> {
    let shown = location.shown();
    match location {
        Location::Path(path) => inspect(path, &shown),
        Location::Url(url) => {
            let key = blake3::hash(shown.trim_end_matches('/').trim_end_matches(".git").as_bytes());
            let path = cache_dir.join("clones").join(&key.to_hex()[..16]);
            std::fs::create_dir_all(&path)?;
            let path = path.canonicalize()?;
            let lock = File::create(path.with_extension("lock"))?;
            lock.lock()?;
            match (fetch(url, &path), inspect(&path, &shown)) {
                (Ok(()), clone) => clone,
                (Err(error), Ok(clone)) => {
                    warn!("{error}; going on with the copy fetched earlier");
                    Ok(clone)
                }
                (Err(error), Err(_)) => Err(error),
            }
        }
    }
}

/// The URL is given to each fetch and never saved, since it may hold a token.
fn fetch(url: &str, path: &Path) -> Result<()> {
    Repository::init_bare(path)?.set_head("refs/heads/main")?;
    let settings =
        ["gc.auto=0", "maintenance.auto=false", "http.lowSpeedLimit=1", "http.lowSpeedTime=120"];
    let mut git = Git::at(path).command();
    git.args(settings.into_iter().flat_map(|setting| ["-c", setting]))
        .arg("--git-dir=.")
        .args([
            "fetch",
            "--quiet",
            "--update-shallow",
            "--no-write-fetch-head",
            "--prune",
            "--",
            url,
        ])
        .args(["+HEAD:refs/heads/main", "+refs/heads/*:refs/remotes/origin/*"])
        .arg("+refs/tags/*:refs/tags/*");
    let output = program::run(&mut git)?;
    if output.status.success() {
        return Ok(());
    }
    let shown = without_credentials(url);
    let said = String::from_utf8_lossy(&output.stderr).replace(url, &shown);
    let said = crate::engine::text::without_credentials(&said);
    if said.contains("couldn't find remote ref HEAD") {
        return Err(empty(&shown));
    }
    Err(problem(
        format!("cannot fetch {shown}: {}", said.lines().next().unwrap_or("git failed")),
        "check the address and your access to it; if you meant a folder, there is none of that name",
    ))
}

fn empty(shown: &str) -> anyhow::Error {
    problem(format!("{shown}: the repository is empty"), "name one whose HEAD has commits")
}

fn inspect(path: &Path, shown: &str) -> Result<Clone> {
    let repository = Repository::open(path).map_err(|error| match error.code() {
        _ if !path.exists() => problem(
            format!("{shown}: no such folder"),
            "name a clone's path, a git URL or owner/name",
        ),
        ErrorCode::NotFound => problem(
            format!("{shown}: not a git repository"),
            "name the top folder of a clone (the one that holds .git), or a bare repository",
        ),
        _ => problem(
            format!("{shown}: {}", error.message()),
            format!("name it as file://{shown}, so that git copies it into the cache"),
        ),
    })?;
    if repository.is_shallow() {
        return Err(problem(
            format!("{shown}: a shallow clone lacks the history that chains are found in"),
            "run `git fetch --unshallow` in it",
        ));
    }
    let tip = tip(&repository).ok_or_else(|| empty(shown))?;
    let license =
        repository.find_commit(tip).ok().and_then(|tip| license::detect(&repository, &tip));
    Ok(Clone { path: path.to_owned(), tip: tip.to_string(), license })
}

/// HEAD, or where a bare repository's HEAD names a branch that was never pushed, the main one.
fn tip(repository: &Repository) -> Option<Oid> {
    let branch = |name| repository.find_branch(name, BranchType::Local).map(|b| b.into_reference());
    let head = repository.head().or_else(|_| branch("main")).or_else(|_| branch("master"));
    head.ok()?.target()
}
