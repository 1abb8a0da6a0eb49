//! The packages for want of which tests are not collected, or are skipped.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

use super::declared::Declared;
use super::requirement::{Requirement, normalise};
use crate::model::report::Report;

/// A project can have dozens of optional packages, each for a few tests.
const MOST_AT_ONCE: usize = 6;

/// Those that the `trial` or the `sources` of its tests ask for and `lock` lacks, the most wanted first.
pub fn packages(
    trial: &Report,
    sources: &str,
    declared: &Declared,
    lock: &[String],
) -> Vec<Requirement> {
    static MODULE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"(?:No module named |could not import |importorskip\(\s*)["'](\w+)"#;
        Regex::new(pattern).expect("the pattern is valid")
    });
    let errors = trial.collection_errors.iter().map(|error| error.message.as_str());
    let modules = errors.chain([sources]).flat_map(|text| MODULE.captures_iter(text));
    let imported = modules.filter_map(|found| declared.provider_of(&found[1]));

    // A plugin's options start with its name, as a rule.
    let refused =
        trial.detail.split_once("unrecognized arguments:").map_or("", |(_, options)| options);
    let options =
        refused.split(" --").skip(1).filter_map(|option| option.split(['-', '=', ' ']).next());
    let imported =
        imported.chain(options.filter_map(|word| declared.named(&format!("pytest-{word}"))));

    let reasons = trial.tests.iter().map(|test| test.message.as_str());
    let words = reasons
        .flat_map(|reason| reason.split(|c: char| !c.is_alphanumeric() && !"-_".contains(c)));
    let mentioned = words.filter_map(|word| declared.named(&normalise(word)));

    // A file that is not collected loses all its tests.
    let mut weights: BTreeMap<Requirement, usize> = BTreeMap::new();
    for (requirement, weight) in
        imported.map(|one| (one, 1000)).chain(mentioned.map(|one| (one, 1)))
    {
        *weights.entry(requirement).or_default() += weight;
    }
    let is_locked = |name: &str| lock.iter().any(|pin| pin.split("==").next() == Some(name));
    let mut missing = Vec::from_iter(weights);
    missing.retain(|(one, _)| !is_locked(&one.name) && !one.is_heavy() && !one.is_tool());
    missing.sort_by_key(|(_, weight)| std::cmp::Reverse(*weight));
    missing.into_iter().map(|(requirement, _)| requirement).take(MOST_AT_ONCE).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::git::commit::Commit;
    use crate::languages::python::project::Project;
    use crate::model::report::StateStatus;

    #[test]
    fn an_unknown_option_asks_for_its_plugin_if_the_project_lists_that() {
        let dir = tempfile::tempdir().unwrap();
        let repo = git2::Repository::init_bare(dir.path()).unwrap();
        let tree = repo.find_tree(repo.treebuilder(None).unwrap().write().unwrap()).unwrap();
        let author = git2::Signature::now("A", "a@example.invalid").unwrap();
        let sha = repo.commit(None, &author, &author, "Start", &tree, &[]).unwrap();
        let project =
            Project::declared_in("[project.optional-dependencies]\nspeed = ['pytest-benchmark']");
        let declared =
            Declared::of(&Commit::open(dir.path(), &sha.to_string()).unwrap(), &project, "pytest");
        let detail = "pytest: error: unrecognized arguments: --other=1 --benchmark-warmup on a.py";
        let trial = Report::without_tests(StateStatus::RunnerDied, detail.into());
        assert_eq!(packages(&trial, "", &declared, &[]), [Requirement::named("pytest-benchmark")]);
    }
}
