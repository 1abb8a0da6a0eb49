//! The commits that `run_state.sh` needs. They hold the answers, so they are no part of an image,
//! and are mounted in it for grading.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::Result;
use git2::Repository;
use serde::{Deserialize, Serialize};

use crate::git::extract as git;
use crate::model::selection::Selection;
use crate::model::state::TreeSpec;
use crate::sandbox::files::remove;

const OVERLAY_FORM: &str = "foresight.overlayForm";
const TESTS: &str = "tests.json";

#[derive(Deserialize)]
pub struct Chain {
    pub pr1_base_sha: String,
    pub pr1_head_sha: String,
    pub pr2_base_sha: String,
    pub pr2_head_sha: String,
    pub overlay_form: Option<String>,
    #[serde(flatten)]
    tests: Tests,
}

/// The files that each state runs, and which of their tests.
#[derive(Default, Deserialize, Serialize)]
struct Tests {
    pr1_test_files: Option<Vec<String>>,
    anticipation_test_files: Option<Vec<String>>,
    pr1_selected_tests: Option<Vec<String>>,
    pr2_selected_tests: Option<Vec<String>>,
    anticipation_selected_tests: Option<Vec<String>>,
}

impl Chain {
    /// Replaces `dest` with a bare repository that has a branch for each commit.
    pub fn write(&self, clone: &Path, dest: &Path) -> Result<()> {
        remove(dest);
        let branches = [
            ("pr1_base", &*self.pr1_base_sha),
            ("pr1_head", &self.pr1_head_sha),
            ("pr2_base", &self.pr2_base_sha),
            ("pr2_head", &self.pr2_head_sha),
        ];
        let form = self.overlay_form.as_deref().unwrap_or("files");
        git::branches(clone, &branches, dest)?.config()?.set_str(OVERLAY_FORM, form)?;
        Ok(fs::write(dest.join(TESTS), serde_json::to_vec(&self.tests)?)?)
    }

    pub fn read(states: &Repository) -> Result<Self> {
        let sha =
            |name| anyhow::Ok(states.refname_to_id(&format!("refs/heads/{name}"))?.to_string());
        Ok(Self {
            pr1_base_sha: sha("pr1_base")?,
            pr1_head_sha: sha("pr1_head")?,
            pr2_base_sha: sha("pr2_base")?,
            pr2_head_sha: sha("pr2_head")?,
            overlay_form: Some(states.config()?.get_string(OVERLAY_FORM)?),
            tests: match fs::read(states.path().join(TESTS)) {
                Ok(json) => serde_json::from_slice(&json)?,
                Err(_) => Tests::default(),
            },
        })
    }

    /// The tests that validation ran in the state `spec`. Other files than its own run whole.
    pub fn selection(&self, spec: &TreeSpec) -> Selection {
        let (tests, tests_of) =
            (&self.tests, spec.restore_sha.as_ref().unwrap_or(&spec.source_sha));
        let (files, selected) = match () {
            // Such a state is PR2's base too, and that has the held-out tests among its own.
            () if spec.overlay_sha.is_some() && spec.source_sha == self.pr2_base_sha => {
                (&tests.anticipation_test_files, &tests.pr2_selected_tests)
            }
            () if spec.overlay_sha.is_some() => {
                (&tests.anticipation_test_files, &tests.anticipation_selected_tests)
            }
            () if *tests_of == self.pr1_head_sha => {
                (&tests.pr1_test_files, &tests.pr1_selected_tests)
            }
            () if *tests_of == self.pr2_head_sha => {
                (&tests.anticipation_test_files, &tests.pr2_selected_tests)
            }
            () => (&None, &None),
        };
        let is_its_own =
            BTreeSet::from_iter(files.iter().flatten()) == BTreeSet::from_iter(&spec.test_files);
        Selection::only(selected.clone().filter(|_| is_its_own).unwrap_or_default())
    }

    /// Gives `spec` the tests of the commit `overlay`, in the way that validation did.
    pub fn overlay(&self, spec: TreeSpec, overlay: String) -> TreeSpec {
        let is_of_pr1 = [&self.pr1_base_sha, &self.pr1_head_sha].contains(&&spec.source_sha);
        if overlay != self.pr2_head_sha || !is_of_pr1 {
            return TreeSpec { restore_sha: Some(overlay), ..spec };
        }
        TreeSpec {
            restore_sha: Some(self.pr1_head_sha.clone()),
            overlay_base_sha: Some(self.pr2_base_sha.clone()),
            overlay_sha: Some(overlay),
            overlay_form: self.overlay_form.clone(),
            ..spec
        }
    }
}
