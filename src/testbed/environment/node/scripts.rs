//! Reads the build step out of `package.json`'s scripts.

use serde_json::Value;

/// Scripts with one of these in their name make nothing that tests load.
const BY_PRODUCTS: &[&str] =
    &["types", "dts", "tsd", "man", "doc", "docs", "lint", "minify", "deno"];
const MAX_DEPTH: usize = 4;

/// The build that the project runs before its own tests.
pub fn before_tests(scripts: &Value) -> Option<String> {
    let steps = ["pretest", "test"].into_iter().flat_map(|name| steps(scripts, name));
    let mut called = steps.filter_map(|step| called_script(scripts, step));
    expand(scripts, called.find(|name| name.starts_with("build") || *name == "compile")?, 0)
}

pub fn build(scripts: &Value) -> Option<String> {
    expand(scripts, "build", 0)
}

fn steps<'a>(scripts: &'a Value, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    scripts[name].as_str().into_iter().flat_map(|script| script.split("&&")).map(str::trim)
}

fn called_script<'a>(scripts: &Value, step: &'a str) -> Option<&'a str> {
    match step.split_whitespace().collect::<Vec<_>>()[..] {
        ["npm" | "pnpm" | "yarn", "run", name] | ["pnpm" | "yarn", name] => {
            scripts[name].is_string().then_some(name)
        }
        _ => None,
    }
}

/// The script's commands with those of the scripts that it calls, so that no state's own are read.
fn expand(scripts: &Value, name: &str, depth: usize) -> Option<String> {
    let is_by_product = |name: &str| name.split([':', '-']).any(|w| BY_PRODUCTS.contains(&w));
    let commands: Vec<String> = steps(scripts, name)
        .filter_map(|step| match called_script(scripts, step).filter(|_| depth < MAX_DEPTH) {
            Some(name) if is_by_product(name) => None,
            Some(name) => expand(scripts, name, depth + 1).map(|inner| format!("( {inner} )")),
            None => Some(step.to_owned()),
        })
        .collect();
    (!commands.is_empty()).then(|| commands.join(" && "))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_build_is_what_tests_wait_for_less_its_by_products() {
        let mut scripts = serde_json::json!({
            "test": "npm run lint && npm run build && node --test",
            "lint": "eslint",
            "build": "rm -rf lib && yarn build:code && npm run build:types",
            "build:code": "cd src && bundle",
            "build:types": "tsc",
        });
        assert_eq!(super::before_tests(&scripts).unwrap(), "rm -rf lib && ( cd src && bundle )");
        scripts["test"] = "vitest".into();
        assert_eq!(super::before_tests(&scripts), None);
    }
}
