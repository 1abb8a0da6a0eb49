//! One requirement, as PEP 508 writes it.

use std::fmt;

/// Tools for documentation, linting, coverage and releases; `*` stands for any rest.
const TOOLS: &str = "autoflake autopep8 bandit black blacken-docs build bump* check-manifest \
    codecov codespell cogapp commitizen coverage* coveralls darglint diff-cover doc8 docformatter \
    flake8* flit furo griffe* hatch interrogate invoke ipdb ipython isort jupyter* maturin \
    mkautodoc mkdocs* mypy* myst-* nbsphinx nox numpydoc pallets-sphinx-themes pdbpp pdoc* pep8* \
    pip pip-audit pip-compile* pip-tools poetry pre-commit* prek pycodestyle pydata-sphinx-theme \
    pydocstyle pyflakes pylint* pyperf pyrefly pyright pytest-black pytest-checkdocs \
    pytest-codspeed pytest-cov pytest-enabler pytest-flake* pytest-html pytest-isort pytest-mypy* \
    pytest-pep8 pytest-pylint pytest-random* pytest-ruff pytest-runner pytest-sugar pytest-watch* \
    pytype pyupgrade readme-renderer ruff safety slotscheck sphinx* towncrier tox* twine ty \
    types-* uv vulture yapf zensical zizmor";

/// Each release takes gigabytes and minutes to install, as a rule for a few integration tests.
const HEAVY: &[&str] = &[
    "apache-flink",
    "jax",
    "jaxlib",
    "pyspark",
    "tensorflow",
    "torch",
    "torchaudio",
    "torchvision",
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Requirement {
    /// Normalised.
    pub name: String,
    pub extras: Vec<String>,
    pub versions: String,
    pub marker: String,
}

impl Requirement {
    pub fn named(name: &str) -> Self {
        let (versions, marker) = Default::default();
        Self { name: normalise(name), extras: Vec::new(), versions, marker }
    }

    /// One that names a URL is taken from the index, where a route and a date exist.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.split_once("#egg=").map_or(text, |(_, egg)| egg).trim();
        let (text, marker) = text.split_once(';').unwrap_or((text, ""));
        let is_name = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let (name, rest) = text.split_at(text.find(|c| !is_name(c)).unwrap_or(text.len()));
        let is_file = [".whl", ".zip", ".tar.gz", ".txt"].iter().any(|end| name.ends_with(end));
        if !name.starts_with(|c: char| c.is_ascii_alphanumeric()) || is_file {
            return None;
        }
        let (extras, rest) = match rest.trim_start().strip_prefix('[') {
            Some(rest) => rest.split_once(']')?,
            None => ("", rest),
        };
        let mut versions: String = rest.split([' ', '\t', '(', ')']).collect();
        if versions.starts_with(['@', '&']) {
            versions.clear();
        }
        let is_valid = versions.is_empty()
            || versions.starts_with(['<', '>', '=', '!', '~'])
                && versions.chars().all(|c| is_name(c) || "<>=!~,*+".contains(c));
        (is_valid && !marker.contains(['\n', '\r']) && !extras.contains(['\n', '\r'])).then(|| {
            Self {
                extras: extras
                    .split(',')
                    .map(normalise)
                    .filter(|extra| !extra.is_empty())
                    .collect(),
                versions,
                marker: marker.trim().to_owned(),
                ..Self::named(name)
            }
        })
    }

    pub fn is_tool(&self) -> bool {
        let matches = |tool: &str| match tool.strip_suffix('*') {
            Some(prefix) => self.name.starts_with(prefix),
            None => self.name == tool,
        };
        TOOLS.split_whitespace().any(matches)
            || ["-stubs", "-mypy"].iter().any(|end| self.name.ends_with(end))
    }

    pub fn is_heavy(&self) -> bool {
        HEAVY.contains(&self.name.as_str())
    }

    pub fn unpinned(&self) -> Self {
        Self { versions: String::new(), ..self.clone() }
    }

    /// Takes `extra == "name"` out of a marker of a wheel's metadata, and gives the name.
    pub fn take_extra(&mut self) -> Option<String> {
        let (before, rest) = self.marker.split_once("extra ==")?;
        let (name, after) = rest.trim_start().get(1..)?.split_once(['"', '\''])?;
        let extra = normalise(name);
        self.marker = match before.trim().is_empty() && after.trim().is_empty() {
            true => String::new(),
            false => format!("{before}python_version >= '3'{after}"),
        };
        Some(extra)
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        if !self.extras.is_empty() {
            write!(f, "[{}]", self.extras.join(","))?;
        }
        f.write_str(&self.versions)?;
        if !self.marker.is_empty() {
            write!(f, " ; {}", self.marker)?;
        }
        Ok(())
    }
}

pub fn normalise(name: &str) -> String {
    name.trim().to_lowercase().replace(['_', '.'], "-")
}

/// Whether `line` is `name==version` and nothing else.
pub fn is_pin(line: &str) -> bool {
    let is_word = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_alphanumeric())
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.+!".contains(c))
    };
    line.split_once("==").is_some_and(|(name, version)| is_word(name) && is_word(version))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn requirements_are_read_as_people_write_them() {
        let read = |text| Requirement::parse(text).map(|r| r.to_string()).unwrap_or_default();
        assert_eq!(read("Zope.Interface (>= 5, < 6)"), "zope-interface>=5,<6");
        assert_eq!(read("a [b, C]==1.*;os_name=='nt'"), "a[b,c]==1.* ; os_name=='nt'");
        assert_eq!(read("a @ git+https://example.invalid/a.git@main"), "a");
        assert_eq!(read("git+https://example.invalid/a.git#egg=a&subdirectory=b"), "a");
        for unusable in ["git+https://example.invalid/a.git", "./a", "a.whl", "{[x]deps}", "a b"] {
            assert_eq!(read(unusable), "", "{unusable}");
        }
    }

    #[test]
    fn an_extra_is_taken_out_of_its_marker() {
        let mut requirement = Requirement::parse("a; os_name == 'nt' and extra == 'T_x'").unwrap();
        assert_eq!(requirement.take_extra().as_deref(), Some("t-x"));
        assert_eq!(requirement.marker, "os_name == 'nt' and python_version >= '3'");
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn what_is_read_is_one_line_and_no_option(text in "[-a1é.=<@;'\\[\\] \n(#]{0,12}") {
            if let Some(mut requirement) = Requirement::parse(&text) {
                requirement.take_extra();
                let line = requirement.to_string();
                prop_assert!(!line.starts_with('-') && !line.contains('\n'), "{line:?}");
            }
        }
    }
}
