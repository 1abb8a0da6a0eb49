//! Smaller installs, and fewer: without the tools that no test needs, and shared by a quarter's commits.

use std::sync::LazyLock;

use anyhow::Result;
use chrono::{Datelike, NaiveDate};
use regex::Regex;
use serde_json::{Map, Value};

use super::manifests::{Manifests, package};
use super::project::Project;
use super::repairs::mentions;
use crate::git::commit::Commit;
use crate::git::paths::file_name;
use crate::languages::environment::Request;
use crate::languages::layout;

/// Tools that lint, format, release, document, measure, or drive a browser.
static TOOLS: LazyLock<Regex> = LazyLock::new(|| {
    let words = "eslint|eslint-config|eslint-plugin|tslint|stylelint|markdownlint|commitlint|oxlint|prettier|biomejs|dprint\
        |jshint|jscs|cspell|husky|lint-staged|commitizen|changesets|semantic-release|release-it|conventional-changelog\
        |all-contributors|typedoc|jsdoc|vitepress|vuepress|docusaurus|gatsby|storybook|api-extractor|size-limit|bundlesize\
        |bundlewatch|coveralls|codecov|karma|playwright|puppeteer|cypress|webdriverio|wdio|wrangler|arethetypeswrong|publint\
        |flow-bin|dtslint|benchmark";
    let names = "standard|neostandard|semistandard|xo|tsd|np|knip|lerna|standard-version|documentation|gh-pages|nodemon|@npmcli/template-oss";
    Regex::new(&format!("(^|[-@/])({words})($|[-/])|^({names})$")).expect("the pattern is valid")
});

/// `manifests` less the tools that are not named in `tests`.
pub fn without_tools(manifests: &Manifests, tests: &[String]) -> Manifests {
    keeping(manifests, |name| {
        !TOOLS.is_match(name) || tests.iter().any(|text| mentions(text, name))
    })
}

/// `manifests` with only `runner`, TypeScript, and the development packages that are named in the
/// project's code, its tools' settings, or its scripts that test and build.
pub fn only_used(manifests: &Manifests, commit: &Commit, runner: &str) -> Manifests {
    let mut text = format!("{runner} typescript\n");
    for path in commit.paths().filter(|path| !path.contains("node_modules/")) {
        let name = file_name(path);
        if name == "package.json" {
            let package = package(commit, path);
            let scripts = package["scripts"].as_object().into_iter().flatten();
            let scripts =
                scripts.filter(|(name, _)| name.starts_with("test") || name.contains("build"));
            let settings = [&package[runner], &package["babel"]];
            text.extend(scripts.map(|(_, script)| script).chain(settings).map(Value::to_string));
        } else if matches!(layout::language(path), Some("javascript" | "typescript"))
            || name.contains(".config.")
            || name.starts_with('.') && name.contains("rc")
        {
            let code = commit.read(path);
            let lines = code.lines().filter(|line| !line.trim_start().starts_with("//"));
            text.extend(lines.flat_map(|line| [line, "\n"]));
        }
    }
    keeping(manifests, |name| name.starts_with("@types/") || mentions(&text, name))
}

/// `manifests` less the development packages that are not needed.
fn keeping(manifests: &Manifests, is_needed: impl Fn(&str) -> bool) -> Manifests {
    let mut lean = manifests.clone();
    for text in
        lean.0.iter_mut().filter(|(path, _)| path.ends_with("package.json")).map(|(_, text)| text)
    {
        let mut package: Value = serde_json::from_str(text).unwrap_or_default();
        if let Some(Value::Object(tools)) = package.get_mut("devDependencies") {
            tools.retain(|name, _| is_needed(name));
            *text = package.to_string();
        }
    }
    lean
}

/// The project as it was when its quarter of the year began. This goes by history alone, so that
/// what a cache happens to hold decides nothing.
pub fn at_start_of_quarter(request: &Request, project: &Project) -> Result<Option<Project>> {
    let day = project.commit.date();
    let start = NaiveDate::from_ymd_opt(day.year(), day.month0() / 3 * 3 + 1, 1).unwrap_or(day);
    let earlier = Commit::last_before(request.clone, request.sha, start)?;
    Ok(earlier.map(|commit| Project::of(commit, project.folder.clone())))
}

/// Whether an install of `earlier` can stand in for one of `own`: they differ only in the packages'
/// own versions, and in development dependencies that are gone or have moved within a major release.
pub fn serves(earlier: &Manifests, own: &Manifests) -> bool {
    let parts = |text: &str| {
        let mut package: Map<String, Value> = serde_json::from_str(text).ok()?;
        package.remove("version");
        Some((package.remove("devDependencies").unwrap_or_default(), package))
    };
    let is_alike = |old: &String, new: &String| {
        old == new
            || parts(old).zip(parts(new)).is_some_and(|((old_tools, old), (new_tools, new))| {
                let mut tools = new_tools.as_object().into_iter().flatten();
                old == new && tools.all(|(name, wanted)| series(&old_tools[name]) == series(wanted))
            })
    };
    earlier.0.keys().eq(own.0.keys())
        && earlier.0.values().zip(own.0.values()).all(|(old, new)| is_alike(old, new))
}

/// What of a wanted version must stay for releases to be compatible: `^2` of `^2.1.0`, `0.3` of `0.3.1`.
fn series(wanted: &Value) -> Option<&str> {
    let text = wanted.as_str()?;
    let is_early = text.trim_start_matches(['^', '~']).starts_with("0.");
    Some(text.match_indices('.').nth(usize::from(is_early)).map_or(text, |(end, _)| &text[..end]))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn of(package: Value) -> Manifests {
        Manifests([("package.json".to_owned(), package.to_string())].into())
    }

    #[test]
    fn only_tools_that_no_test_names_are_left_out() {
        let names = [
            "eslint",
            "@typescript-eslint/parser",
            "karma-mocha",
            "xo",
            "prettier",
            "jest",
            "standard-as-callback",
            "xor",
        ];
        let all = of(
            json!({"dependencies": {"eslint-scope": "1"}, "devDependencies": Map::from_iter(names.map(|name| (name.to_owned(), json!("1"))))}),
        );
        let lean = without_tools(&all, &["require('prettier')".into()]);
        let kept = json!({"prettier": "1", "jest": "1", "standard-as-callback": "1", "xor": "1"});
        assert_eq!(
            lean.0,
            of(json!({"dependencies": {"eslint-scope": "1"}, "devDependencies": kept})).0
        );
    }

    #[test]
    fn an_earlier_install_serves_until_what_the_code_needs_changes() {
        let package = |version, needs, tools| {
            of(json!({"version": version, "dependencies": {"a": needs}, "devDependencies": tools}))
        };
        let earlier = package("1.0.0", "^1.0.0", json!({"jest": "^29.1.0", "vitest": "0.30.1"}));
        let later = [
            package("1.1.0", "^1.0.0", json!({"jest": "^29.7.0"})),
            package("1.0.0", "^1.0.0", json!({"vitest": "0.30.9"})),
            package("1.0.0", "^1.1.0", json!({})),
            package("1.0.0", "^1.0.0", json!({"jest": "^30.0.0"})),
            package("1.0.0", "^1.0.0", json!({"vitest": "0.31.0"})),
            package("1.0.0", "^1.0.0", json!({"sinon": "^1.0.0"})),
        ];
        assert_eq!(
            later.map(|own| serves(&earlier, &own)),
            [true, true, false, false, false, false]
        );
    }
}
