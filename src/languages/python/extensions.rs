//! How each state compiles the project's extension modules from its own source.

use super::project::{Project, strings};
use super::requirement::Requirement;
use crate::git::commit::Commit;
use crate::git::paths::{file_name, normal, parent};

const BUILD_EXTENSIONS: &str = include_str!("build_extensions.py");

/// Programs that a backend asks for only once it runs.
const DRIVEN_TOOLS: &[(&str, &[&str])] =
    &[("mesonpy", &["ninja"]), ("scikit_build_core", &["cmake", "ninja"])];

pub struct Extensions {
    /// What the build needs in the environment.
    pub requirements: Vec<Requirement>,
    pub command: String,
}

/// The folder of the project's crate, if a backend builds one.
pub fn crate_folder(commit: &Commit) -> Option<String> {
    let pyproject: toml::Table = commit.read("pyproject.toml").parse().ok()?;
    let mut requirements =
        strings(pyproject.get("build-system")?.get("requires")).filter_map(Requirement::parse);
    requirements.find(|one| ["maturin", "setuptools-rust"].contains(&one.name.as_str()))?;
    let named = || pyproject.get("tool")?.get("maturin")?.get("manifest-path")?.as_str();
    let manifests = commit.paths().filter(|path| file_name(path) == "Cargo.toml");
    normal(parent(named().or_else(|| manifests.min_by_key(|path| path.matches('/').count()))?))
}

impl Extensions {
    pub fn of(commit: &Commit, project: &Project) -> Option<Self> {
        if !project.has_extensions {
            return None;
        }
        let pyproject: toml::Table = commit.read("pyproject.toml").parse().unwrap_or_default();
        let system = |key| pyproject.get("build-system")?.get(key);
        let backend = system("build-backend").and_then(toml::Value::as_str);
        let backend = backend.unwrap_or("setuptools.build_meta");
        let is_setuptools = backend.starts_with("setuptools") || system("backend-path").is_some();
        let (tools, build): (&[&str], String) = if is_setuptools && commit.has("setup.py") {
            // Forced, since a patch can bring the output of an earlier build.
            (&["setuptools"], "python setup.py build_ext --inplace --force".to_owned())
        } else {
            let driven = DRIVEN_TOOLS.iter().find(|(name, _)| backend.starts_with(name));
            let roots = project.search_path().into_iter().map(|root| format!("./{root}"));
            let args: Vec<String> = [backend.to_owned()].into_iter().chain(roots).collect();
            let args = shlex::try_join(args.iter().map(String::as_str)).ok()?;
            let tools: &[&str] = if is_setuptools { &["setuptools", "wheel"] } else { &[] };
            let script = format!("python - {args} <<'END'\n{BUILD_EXTENSIONS}END");
            (driven.map_or(tools, |(_, tools)| tools), script)
        };
        let requirements = strings(system("requires")).chain(tools.iter().copied());
        let version = shlex::try_quote(&project.version).ok()?;
        let unoptimised =
            if backend == "maturin" { "MATURIN_PEP517_ARGS=--profile=dev " } else { "" };
        Some(Self {
            requirements: requirements.filter_map(Requirement::parse).collect(),
            command: format!("SETUPTOOLS_SCM_PRETEND_VERSION={version} {unoptimised}{build}"),
        })
    }
}
