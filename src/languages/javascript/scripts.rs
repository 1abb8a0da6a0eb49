//! Reads the build step out of `package.json`'s scripts.

use serde_json::Value;

/// Scripts with one of these in their name make nothing that tests load.
const BY_PRODUCTS: &[&str] =
    &["types", "dts", "tsd", "man", "doc", "docs", "lint", "minify", "deno"];
/// Those with one of these make nothing either, or never end, or reach beyond the tree.
const NO_MAKERS: &[&str] = &[
    "bench",
    "benchmark",
    "check",
    "clean",
    "cover",
    "coverage",
    "debug",
    "deploy",
    "dev",
    "format",
    "postpublish",
    "postversion",
    "preversion",
    "publish",
    "release",
    "serve",
    "start",
    "test",
    "tests",
    "posttest",
    "watch",
];
/// The scripts that usually generate files, in the order in which they are tried.
const USUAL_MAKERS: &[&str] = &[
    "generate",
    "codegen",
    "gen",
    "prebuild",
    "compile",
    "build",
    "pretest",
    "prepare",
    "postinstall",
    "prepack",
    "prepublish",
    "prepublishOnly",
];
const MAX_SCRIPTS: usize = 100;

/// The builds that the package in `folder` runs before its own tests.
pub fn before_tests(scripts: &Value, folder: &str) -> Option<String> {
    let steps = ["pretest", "test"].into_iter().flat_map(|name| steps(scripts, name));
    let called = steps.flat_map(|step| called_scripts(scripts, step));
    let builds = called.filter(|name| name.starts_with("build") || *name == "compile");
    let commands = builds.filter_map(|name| expand(scripts, name, &mut Vec::new()));
    from_root(all_of(commands.collect())?, folder)
}

/// The `build` script of the package in `folder`, to be run from the root.
pub fn build(scripts: &Value, folder: &str) -> Option<String> {
    from_root(expand(scripts, "build", &mut Vec::new())?, folder)
}

/// The scripts that may make a missing file: those that `names_file`, then the usual ones, and then
/// a compiler that the `test` script starts with.
pub fn makers(scripts: &Value, folder: &str, names_file: impl Fn(&str) -> bool) -> Vec<String> {
    let may_make = |name: &&str| !name.split([':', '-']).any(|word| NO_MAKERS.contains(&word));
    let all = scripts.as_object().into_iter().flatten();
    let naming = all.filter(|(_, script)| script.as_str().is_some_and(&names_file));
    let names = naming.map(|(name, _)| name.as_str()).filter(may_make);
    let names = names.chain(USUAL_MAKERS.iter().copied());
    let compiles = |step: &&str| matches!(step.split(' ').next(), Some("tsc" | "babel" | "rollup"));
    let commands = names.filter_map(|name| expand(scripts, name, &mut Vec::new()));
    let commands = commands.chain(steps(scripts, "test").filter(compiles).map(String::from));
    let ends = |commands: &String| !commands.contains("--watch");
    commands.filter(ends).filter_map(|commands| from_root(commands, folder)).collect()
}

fn from_root(commands: String, folder: &str) -> Option<String> {
    if folder.is_empty() {
        return Some(commands);
    }
    let folder = shlex::try_quote(folder).ok()?;
    Some(format!("cd ./{folder} && PATH=\"$PWD/node_modules/.bin:$PATH\" && {commands}"))
}

fn steps<'a>(scripts: &'a Value, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    scripts[name].as_str().into_iter().flat_map(|script| script.split("&&")).map(str::trim)
}

/// The scripts that `step` runs, if that is all it does.
fn called_scripts<'a>(scripts: &Value, step: &'a str) -> Vec<&'a str> {
    let words: Vec<&str> = step.split_whitespace().collect();
    let names = match &words[..] {
        ["npm" | "pnpm" | "yarn" | "bun", "run", name] | ["pnpm" | "yarn", name] => vec![*name],
        ["run-s" | "run-p" | "npm-run-all", names @ ..] => names.to_vec(),
        _ => Vec::new(),
    };
    if names.iter().all(|name| scripts[name].is_string()) { names } else { Vec::new() }
}

/// The script's commands with those of the scripts that it calls, so that no state's own are read.
/// Of a by-product, only the scripts that it calls are left. Each script counts once.
fn expand<'a>(scripts: &'a Value, name: &'a str, seen: &mut Vec<&'a str>) -> Option<String> {
    if seen.contains(&name) || seen.len() == MAX_SCRIPTS {
        return None;
    }
    seen.push(name);
    let is_by_product = name.split([':', '-']).any(|word| BY_PRODUCTS.contains(&word));
    let mut commands = Vec::new();
    for step in steps(scripts, name) {
        let called = called_scripts(scripts, step);
        if !called.is_empty() {
            commands.extend(called.into_iter().filter_map(|name| expand(scripts, name, seen)));
        } else if !is_by_product && !step.starts_with("husky") {
            commands.push(step.to_owned());
        }
    }
    all_of(commands).map(|all| if all.contains("cd ") { format!("( {all} )") } else { all })
}

fn all_of(commands: Vec<String>) -> Option<String> {
    (!commands.is_empty()).then(|| commands.join(" && "))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_build_is_what_tests_wait_for_less_its_by_products() {
        let mut scripts = json!({
            "test": "npm run lint && npm run build:reset && yarn build:docs && node --test",
            "lint": "eslint",
            "build": "run-s build:code build:types",
            "build:reset": "rm -rf lib",
            "build:docs": "npm run build && node docs.js",
            "build:code": "bundle",
            "build:types": "tsc",
        });
        assert_eq!(before_tests(&scripts, "").unwrap(), "rm -rf lib && bundle");
        scripts["test"] = "vitest".into();
        assert_eq!(before_tests(&scripts, ""), None);
    }

    #[test]
    fn a_script_that_calls_itself_is_read_once() {
        let scripts = json!({"build": format!("{}bundle", "npm run build && ".repeat(500))});
        assert_eq!(build(&scripts, "").unwrap(), "bundle");
    }

    #[test]
    fn a_script_that_changes_folder_does_not_move_the_next() {
        let scripts = json!({"build": "pnpm a && pnpm b", "a": "cd src && bundle", "b": "pack"});
        assert_eq!(build(&scripts, "").unwrap(), "( ( cd src && bundle ) && pack )");
        assert!(build(&scripts, "my ui").unwrap().starts_with("cd ./'my ui' && PATH="));
    }
}
