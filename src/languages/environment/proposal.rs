//! A model's repair of a recipe: what it is shown, and how its untrusted answer becomes an override.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde_json::json;

use super::{Inferred, Override, Request};
use crate::git::commit::Commit;
use crate::git::paths::{file_name, parent};
use crate::languages::is_conventional;

const MAX_CHANGES: usize = 64;
const MAX_VALUE_BYTES: usize = 1000;
const LOG_BYTES: u64 = 16 << 10;
const MANIFEST_BYTES: usize = 6 << 10;
const MAX_MANIFESTS: usize = 12;

/// Shown beside each language's manifests.
const PYTEST_SETTINGS: &[&str] = &["conftest.py", "pytest.ini", "setup.cfg", "tox.ini"];

/// These would choose other programs than the environment's, or other tests than the chosen.
const RESERVED_VARIABLES: &[&str] = &["HOME", "PATH", "PYTEST_ADDOPTS", "PYTHONHOME"];

/// One key of an override. A list takes one of these for each item.
#[derive(Deserialize)]
pub struct Change {
    key: String,
    value: String,
}

/// Tries `changes` on top of the user's own override. Only a trial with tests lets them stand.
pub fn try_out(changes: &[Change], model: &str, request: &Request) -> Result<Inferred> {
    let described = changes.iter().map(|Change { key, value }| format!("{key} = {value:?}"));
    let proposal = format!("{model} proposed {}", described.collect::<Vec<_>>().join(", "));
    let proposed = match read(changes, request.repo) {
        Ok(proposed) => proposed,
        Err(why) => {
            let tried = vec![format!("{proposal}: {why}")];
            return Ok(Inferred::NotFound { reason: "proposal_refused", tried });
        }
    };
    let day = Commit::open(request.clone, request.sha)?.date();
    let overrides = &[proposed.over(Override::select(request.overrides, request.repo, day))];
    Ok(match super::infer(&Request { overrides, ..*request })? {
        Inferred::Found { environment, recipe, tried } => {
            Inferred::Found { environment, recipe: format!("{recipe}; {proposal}"), tried }
        }
        Inferred::Doubtful { tried, .. } | Inferred::NotFound { tried, .. } => Inferred::NotFound {
            reason: "proposal_failed",
            tried: [vec![proposal], tried].concat(),
        },
    })
}

/// The override that `changes` spell, or why it is refused.
fn read(changes: &[Change], repo: &str) -> Result<Override, String> {
    if !(1..=MAX_CHANGES).contains(&changes.len()) {
        return Err(format!("it has {} changes, not 1 to {MAX_CHANGES}", changes.len()));
    }
    let mut keys = json!({ "repo": repo });
    for Change { key, value } in changes {
        let (key, value) = (key.trim(), value.trim());
        if key.len() + value.len() > MAX_VALUE_BYTES || value.contains(char::is_control) {
            return Err(format!("a value is not one line of at most {MAX_VALUE_BYTES} bytes"));
        }
        match (key, value.split_once('=')) {
            ("python" | "toolchain" | "as_of" | "build", _) => keys[key] = value.into(),
            ("requirements" | "add", _) => {
                let mut list = keys[key].as_array().cloned().unwrap_or_default();
                list.push(value.into());
                keys[key] = list.into();
            }
            ("variables", Some((name, text))) if !RESERVED_VARIABLES.contains(&name) => {
                keys[key][name] = text.into();
            }
            ("variables", _) => return Err(format!("the variable {value:?} cannot be set")),
            _ => return Err(format!("{key:?} is not a key of a recipe")),
        }
    }
    let proposed = Override::deserialize(keys).map_err(|error| error.to_string())?;
    proposed.check().map_err(|error| error.to_string())?;
    Ok(proposed)
}

/// The end of the log and the manifests, from which a model can tell why no recipe worked.
pub fn evidence(request: &Request, log: &Path) -> Result<(String, String)> {
    let (mut log, mut end) = (File::open(log)?, Vec::new());
    log.seek(SeekFrom::Start(log.metadata()?.len().saturating_sub(LOG_BYTES)))?;
    log.read_to_end(&mut end)?;

    let commit = Commit::open(request.clone, request.sha)?;
    let is_manifest = |path: &&str| {
        let name = file_name(path);
        let is_list = path.contains("requirements") && path.ends_with(".txt");
        matches!(parent(path), "" | "requirements" | "test" | "tests")
            && (is_list
                || PYTEST_SETTINGS.contains(&name)
                || is_conventional(name, |of| of.manifests))
    };
    let mut paths: Vec<&str> = commit.paths().filter(is_manifest).collect();
    paths.sort_by_key(|path| path.contains("requirements"));
    let mut manifests = format!("The commit is of {}.\n", commit.date());
    for path in paths.into_iter().take(MAX_MANIFESTS) {
        let text = commit.read(path);
        manifests +=
            &format!("==> {path}\n{}\n", &text[..text.floor_char_boundary(MANIFEST_BYTES)]);
    }
    Ok((String::from_utf8_lossy(&end).into_owned(), manifests))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_pairs(pairs: &[(&str, &str)]) -> Result<Override, String> {
        let change =
            |(key, value): &(&str, &str)| Change { key: (*key).into(), value: (*value).into() };
        read(&pairs.iter().map(change).collect::<Vec<_>>(), "synthetic/bed")
    }

    #[test]
    fn changes_add_up_to_an_override() {
        let pairs = [("add", "a<2"), ("add", " b "), ("python", "3.9"), ("variables", "A=b=c")];
        let proposed = read_pairs(&pairs).unwrap();
        assert_eq!(proposed.add, ["a<2", "b"]);
        assert_eq!(proposed.python.unwrap().to_string(), "3.9");
        assert_eq!(proposed.variables["A"], "b=c");
    }

    #[test]
    fn the_users_other_keys_stay() {
        let own = read_pairs(&[("add", "a<2"), ("add", "b"), ("python", "3.9")]).unwrap();
        let both = read_pairs(&[("add", "A>=2")]).unwrap().over(own);
        assert_eq!(both.add, ["b", "A>=2"]);
        assert_eq!(both.python.unwrap().to_string(), "3.9");
    }

    #[test]
    fn a_proposal_is_held_to_more_than_a_users_override() {
        for (key, value) in [
            ("repo", "another/one"),
            ("add", "--index-url=elsewhere"),
            ("add", "a @ https://example.invalid/a.whl"),
            ("add", "a\n-e ."),
            ("python", "latest"),
            ("toolchain", "1.22; true"),
            ("as_of", "yesterday"),
            ("variables", "LD_PRELOAD=a.so"),
            ("variables", "PATH=."),
            ("variables", "A"),
            ("build", &"true;".repeat(300)),
        ] {
            assert!(read_pairs(&[(key, value)]).is_err(), "{key} = {value}");
        }
        assert!(read_pairs(&[]).is_err());
    }
}
