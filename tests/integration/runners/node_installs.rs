//! The lock files of Bun and Yarn 2, install scripts, and repairs that a failed trial leads to.

use serde_json::json;

use super::scripts::{ASSERT, NODE_TEST, manifest};
use super::{Files, bed};

/// Checks that a test with `body` passes beside `files`, in an environment whose recipe ends so.
#[track_caller]
fn assert_works(files: Files, body: &str, recipe: &str) {
    let bed = bed("node");
    let test = format!("{ASSERT}{NODE_TEST}{body}\nit('works', () => {{}});\n");
    let sha = bed.repo.commit("Start", &[files, &[("a.test.js", &test)]].concat());
    let runs = bed.run(&[(&sha, &["a.test.js"], None)], "", "");
    bed.assert_passes(&runs[0], 1);
    let environment = &bed.environments()[0];
    assert!(environment["recipe"].as_str().unwrap().ends_with(recipe), "{}", environment["tried"]);
}

/// The range allows 2.1.3, which was out on the commit's day.
const IS_LOCKED: &str = "assert.equal(require('ms/package.json').version, '2.1.1');";

#[test]
#[ignore = "needs Node.js"]
fn yarn_4_installs_what_its_lock_file_says() {
    let lock = "__metadata:\n  version: 8\n  cacheKey: 10c0\n\n\"ms@npm:^2.1.0\":\n  version: 2.1.1\n  \
        resolution: \"ms@npm:2.1.1\"\n  languageName: node\n  linkType: hard\n";
    let files = [
        ("package.json", &*manifest("node --test", json!({ "ms": "^2.1.0" }))),
        (".yarnrc.yml", "nodeLinker: pnp\nyarnPath: .yarn/releases/yarn.cjs\n"),
        ("yarn.lock", lock),
    ];
    assert_works(&files, IS_LOCKED, "yarn 4");
}

#[test]
#[ignore = "needs Node.js"]
fn bun_installs_what_its_lock_file_says() {
    let lock = json!({
        "lockfileVersion": 1,
        "workspaces": { "": { "name": "root", "devDependencies": { "ms": "^2.1.0" } } },
        "packages": { "ms": ["ms@2.1.1", "", {}, ""] },
    });
    let manifest = manifest("node --test", json!({ "ms": "^2.1.0" }));
    assert_works(&[("package.json", &manifest), ("bun.lock", &lock.to_string())], IS_LOCKED, "bun");
}

#[test]
#[ignore = "needs Node.js"]
fn an_addon_is_compiled_once_the_trial_misses_it() {
    let files = [
        ("package.json", &*manifest("node --test", json!({ "unix-dgram": "2.0.6" }))),
        ("index.js", "module.exports = require('unix-dgram');\n"),
    ];
    let body = "assert.ok(require('./index.js').createSocket);";
    assert_works(&files, body, "with the install scripts of unix-dgram");
}

#[test]
#[ignore = "needs Node.js"]
fn a_missing_module_and_a_missing_file_are_found_in_what_the_repository_declares() {
    let scripts =
        json!({ "test": "node --test", "tables": "node tools/make.js", "other": "false" });
    let files = [
        ("package.json", &*json!({ "scripts": scripts }).to_string()),
        ("tools/make.js", "require('fs').writeFileSync('units.json', '[1]');\n"),
        ("site/package.json", r#"{ "dependencies": { "ms": "2.1.1" } }"#),
    ];
    let body = format!("{IS_LOCKED}\nassert.deepEqual(require('./units.json'), [1]);");
    assert_works(&files, &body, "with ms, built in each state");
}

#[test]
#[ignore = "needs Node.js"]
fn a_package_of_the_repository_is_never_taken_from_the_registry() {
    let bed = bed("node");
    let files = [
        ("package.json", "{}"),
        ("ms/package.json", r#"{ "name": "ms" }"#),
        ("site/package.json", r#"{ "dependencies": { "ms": "2.1.1" } }"#),
        ("a.test.js", &format!("{NODE_TEST}require('ms');\nit('works', () => {{}});\n")),
    ];
    let sha = bed.repo.commit("Start", &files);
    bed.write_pipeline(&[(&sha, &["a.test.js"], None)], "", "");
    bed.workspace.ok(["run", "bed.toml"]);
    assert_eq!(bed.environments()[0]["reason"], "install_failed");
}

#[test]
#[ignore = "needs Node.js"]
fn a_package_that_cannot_be_had_is_left_out_if_no_code_names_it() {
    let packages = json!({ "ms": "2.1.1", "is-number": "99.0.0" });
    let files = [
        ("package.json", &*manifest("node --test", packages)),
        ("bench.js", "// require('is-number');\n"),
    ];
    assert_works(&files, IS_LOCKED, "without unused packages");
}
