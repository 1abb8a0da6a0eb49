//! The user's choice of where repository code runs, which travels in an operator's context.

use serde::{Deserialize, Serialize};

use crate::engine::pipeline::operator::Context;
use crate::engine::pipeline::spec::Spec;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Isolation {
    /// The user accepts that repository code runs unconfined where no sandbox is at hand.
    pub allow_unsandboxed: bool,
    /// What repository code runs in, if not the local sandbox.
    pub containers: Option<Containers>,
    /// What installs may reach besides the package indexes.
    #[serde(default)]
    pub install_hosts: Vec<String>,
    /// This process is in a tier 3 image, whose tree and environment the tests use.
    pub is_in_image: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Containers {
    pub engine: Engine,
    pub base_image: String,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum,
)]
pub enum Engine {
    Podman,
    Docker,
    Apptainer,
}

impl Isolation {
    pub fn of(context: &Context) -> Self {
        Self::deserialize(&context.isolation).unwrap_or_default()
    }

    /// Results from a container are remembered under its image, so it is the parameter `base_image`.
    pub fn apply_to(&self, spec: &mut Spec) {
        if let Some(containers) = &self.containers {
            spec.set_param("base_image", containers.base_image.clone());
        }
    }
}

impl From<Isolation> for serde_json::Value {
    fn from(isolation: Isolation) -> Self {
        serde_json::json!(isolation)
    }
}
