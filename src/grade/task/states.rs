//! The commits that `run_state.sh` needs. They hold the answers, so they are no part of an image,
//! and are mounted in it for grading.

use std::path::Path;

use anyhow::Result;
use git2::Repository;
use serde::Deserialize;

use crate::git::extract as git;
use crate::model::state::TreeSpec;
use crate::sandbox::files::remove;

const OVERLAY_FORM: &str = "foresight.overlayForm";

#[derive(Deserialize)]
pub struct Chain {
    pub pr1_base_sha: String,
    pub pr1_head_sha: String,
    pub pr2_base_sha: String,
    pub pr2_head_sha: String,
    pub overlay_form: Option<String>,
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
        Ok(git::branches(clone, &branches, dest)?.config()?.set_str(OVERLAY_FORM, form)?)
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
        })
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
