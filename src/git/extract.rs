//! New repositories that hold chosen objects of a clone, and no others.

use std::fs;
use std::path::Path;

use anyhow::Result;
use git2::{Repository, RepositoryInitOptions};

use super::program::{self, Git};

#[derive(Clone, Copy, PartialEq)]
pub enum History {
    Whole,
    /// The commits alone, as in a shallow clone.
    None,
}

/// Makes `dest` a checkout of the first of `commits`, which are full names.
pub fn checkout(clone: &Path, commits: &[&str], history: History, dest: &Path) -> Result<()> {
    super::checkout(clone, commits[0], dest)?;
    let repo = create(clone, commits, history, dest, false)?;
    let head = repo.revparse_single(commits[0])?.peel_to_commit()?;
    fs::write(repo.path().join("refs/heads/main"), format!("{}\n", head.id()))?;
    let mut index = repo.index()?;
    index.read_tree(&head.tree()?)?;
    Ok(index.write()?)
}

/// Makes `dest` a bare repository with a branch for each name and commit.
pub fn branches(clone: &Path, branches: &[(&str, &str)], dest: &Path) -> Result<Repository> {
    let commits: Vec<&str> = branches.iter().map(|(_, commit)| *commit).collect();
    let repo = create(clone, &commits, History::None, dest, true)?;
    for (name, commit) in branches {
        repo.reference(
            &format!("refs/heads/{name}"),
            repo.revparse_single(commit)?.id(),
            true,
            "",
        )?;
    }
    Ok(repo)
}

fn create(
    clone: &Path,
    commits: &[&str],
    history: History,
    dest: &Path,
    bare: bool,
) -> Result<Repository> {
    let source = super::open(clone)?;
    let id = |commit: &&str| Ok(source.revparse_single(commit)?.peel_to_commit()?.id().to_string());
    let mut ids = commits.iter().map(id).collect::<Result<Vec<_>>>()?;
    ids.sort();
    ids.dedup();
    let mut options = RepositoryInitOptions::new();
    let repo = Repository::init_opts(
        dest,
        options.bare(bare).external_template(false).initial_head("main"),
    )?;

    // The git program reuses the clone's deltas, where libgit2 would compute them all again.
    let mut list = vec!["rev-list", "--objects", "--missing=allow-any", "--stdin"];
    list.extend((history == History::None).then_some("--no-walk"));
    let mut piped = tempfile::tempfile()?;
    std::io::Write::write_all(&mut piped, (ids.join("\n") + "\n").as_bytes())?;
    let pack = ["pack-objects", "--stdout", "--quiet", "--threads=1"];
    for (repository, args) in [
        (source.path(), &list[..]),
        (source.path(), &pack),
        (repo.path(), &["index-pack", "--stdin"]),
    ] {
        piped = filter(repository, args, piped)?;
    }

    let shallow = match history {
        History::None => Some(ids.join("\n") + "\n"),
        History::Whole => fs::read_to_string(source.commondir().join("shallow")).ok(),
    };
    shallow.map(|text| fs::write(repo.path().join("shallow"), text)).transpose()?;
    Ok(repo)
}

/// Runs git on `input`, and gives its output. Packs can be large, so both are files.
fn filter(repository: &Path, args: &[&str], mut input: fs::File) -> Result<fs::File> {
    std::io::Seek::rewind(&mut input)?;
    let output = tempfile::tempfile()?;
    let mut git = Git::at(repository).command();
    program::succeed(git.arg("--git-dir=.").args(args).stdin(input).stdout(output.try_clone()?))?;
    Ok(output)
}
