//! The operator `find_commits`: an imported row's four commits, found by its patches where the row
//! does not name them.

use std::path::PathBuf;

use anyhow::Result;
use serde::Deserialize;
use serde_json::json;

use crate::engine::pipeline::operator::{Context, NoKeys, Operator, Outcome, Settings};
use crate::engine::table::column::{Field, text};
use crate::engine::table::{Row, from_row};
use crate::git::program::Git;

const COMMITS: [&str; 4] = ["pr1_base_sha", "pr1_head_sha", "pr2_base_sha", "pr2_head_sha"];

pub struct FindCommits;

#[derive(Deserialize)]
struct Input {
    clone_path: PathBuf,
    /// In the key, so that a commit which was missing is looked for again after a fetch.
    tip: String,
    pr1_base_sha: String,
    pr1_head_sha: Option<String>,
    /// It has no PR2.
    #[serde(default)]
    is_plain: bool,
    pr2_base_sha: Option<String>,
    pr2_head_sha: Option<String>,
    patch: Option<String>,
    test_patch: Option<String>,
    anticipation_patch: Option<String>,
    anticipation_test_patch: Option<String>,
}

impl FindCommits {
    pub fn create(settings: &Settings) -> Result<Box<dyn Operator>> {
        settings.parse::<NoKeys>()?;
        Ok(Box::new(Self))
    }
}

impl Operator for FindCommits {
    fn fingerprint(&self) -> String {
        "1".to_owned()
    }

    fn required(&self) -> Vec<String> {
        ["clone_path", "tip", "pr1_base_sha"].map(String::from).into()
    }

    fn unkeyed(&self) -> &[&str] {
        &["clone_path"]
    }

    fn output(&self) -> Vec<Field> {
        COMMITS.map(text).into()
    }

    fn run(&self, row: &Row, _context: &Context) -> Result<Outcome> {
        let input: Input = from_row(row)?;
        let git = Git::at(&input.clone_path);
        let missing =
            |column: &str| Outcome::rejected(format!("commit_missing: {column}"), &json!({}));
        let head = |named: &Option<String>, after: &str, patches: [&Option<String>; 2]| match named
        {
            Some(sha) => git.commit(sha),
            None => {
                landing(&git, after, &input.tip, patches.map(|p| p.as_deref().unwrap_or_default()))
            }
        };
        let Some(pr1_base) = git.commit(&input.pr1_base_sha)? else { return missing(COMMITS[0]) };
        let Some(pr1_head) =
            head(&input.pr1_head_sha, &pr1_base, [&input.patch, &input.test_patch])?
        else {
            return missing(COMMITS[1]);
        };
        if input.is_plain {
            return Outcome::done(&json!({COMMITS[0]: pr1_base, COMMITS[1]: pr1_head}));
        }
        let later = [&input.anticipation_patch, &input.anticipation_test_patch];
        let Some(pr2_head) = head(&input.pr2_head_sha, &pr1_head, later)? else {
            return missing(COMMITS[3]);
        };
        let Some(pr2_base) = git.commit(&input.pr2_base_sha.unwrap_or(format!("{pr2_head}^")))?
        else {
            return missing(COMMITS[2]);
        };
        let shas = [pr1_base, pr1_head, pr2_base, pr2_head];
        Ok(Outcome::Done(
            COMMITS.into_iter().zip(shas).map(|(c, sha)| (c.into(), sha.into())).collect(),
        ))
    }
}

/// The first commit on the main line since `after` that has all of a change in it.
fn landing(git: &Git, after: &str, tip: &str, patches: [&str; 2]) -> Result<Option<String>> {
    let headers = patches.iter().flat_map(|patch| patch.lines());
    let paths: Vec<&str> =
        headers.filter_map(|line| Some(line.strip_prefix("+++ b/")?.trim_end())).collect();
    // Without the tests' patch, the commit found might not have the tests.
    if paths.is_empty() || patches[1].is_empty() {
        return Ok(None);
    }
    let range = format!("{after}..{tip}");
    let args = [&["rev-list", "--first-parent", "--reverse", &range, "--"], &paths[..]].concat();
    for commit in git.read(&args)?.unwrap_or_default().lines() {
        if git.refusal(commit, &patches, true)?.is_none() {
            return Ok(Some(commit.to_owned()));
        }
    }
    Ok(None)
}
