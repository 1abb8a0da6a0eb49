//! What Maven has said of a module. A path starts with [`TREE`] or [`REPOSITORY`].

use serde::{Deserialize, Serialize};

pub const TREE: &str = "{tree}";
pub const REPOSITORY: &str = "{repository}";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Module {
    pub folder: String,
    /// Where a build writes.
    pub target: String,
    /// Whether plugins make or filter any of its sources or resources.
    pub generates: bool,
    pub main: Sources,
    pub test: Sources,
    /// The programs that run its frameworks.
    pub adapters: Vec<String>,
    /// For the JVM of its tests.
    pub options: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sources {
    pub roots: Vec<String>,
    pub includes: Vec<String>,
    pub excludes: Vec<String>,
    pub encoding: String,
    pub resources: Vec<Resources>,
    pub output: String,
    /// The class path, on which another module is its `output`.
    pub libraries: Vec<String>,
    pub processors: Vec<String>,
    pub options: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Resources {
    pub folder: String,
    /// Within the output.
    pub target: String,
    pub includes: Vec<String>,
    pub excludes: Vec<String>,
}

/// The path within the repository's tree, if it is there.
pub fn in_tree(path: &str) -> Option<&str> {
    Some(path.strip_prefix(TREE)?.trim_start_matches('/'))
}

impl Module {
    pub fn has_test(&self, file: &str) -> bool {
        let mut roots = self.test.roots.iter().filter_map(|root| in_tree(root));
        roots.any(|root| std::path::Path::new(file).starts_with(root))
    }
}

impl Sources {
    /// All that compiling them reads.
    pub fn inputs(&self) -> impl Iterator<Item = &str> {
        self.libraries.iter().chain(&self.processors).map(String::as_str)
    }
}
