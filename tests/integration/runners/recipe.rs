//! The runner of last resort, on a CMake project.

use serde_json::json;

use super::{assert_outcomes, bed};
use crate::support::assert_contains;

const RECIPE: &str = r##"
install = 'mkdir "$PREFIX/include" && echo "#define PLUS 1" > "$PREFIX/include/plus.h"'
build = 'cmake -B "$BUILD" -DCMAKE_C_COMPILER_FORCED=1 -DCMAKE_C_FLAGS="-I$PREFIX/include" && (make -k -C "$BUILD" || true)'
test = 'ctest --test-dir "$BUILD" --timeout "$TEST_TIMEOUT" --output-junit "$REPORTS/ctest.xml"'
"##;

const ROOT: &str = "cmake_minimum_required(VERSION 3.21)\nproject(sign C)\nenable_testing()\nadd_subdirectory(tests)\n";
const TESTS: &str = "file(GLOB files *.c)\nforeach(file ${files})\n  get_filename_component(name ${file} NAME_WE)\n  \
    add_executable(${name} ${file})\n  add_test(NAME ${name} COMMAND ${name})\nendforeach()\n";

fn sign(rules: &str) -> String {
    format!("#include <plus.h>\n\nint sign(int n) {{\n{rules}  return PLUS;\n}}\n")
}

fn test(check: &str) -> String {
    format!("#include \"../sign.c\"\nint main(void) {{ return !({check}); }}\n")
}

#[test]
#[ignore = "needs CMake"]
fn a_recipe_takes_a_chain_in_c_through_ctest() {
    let bed = bed("junit_xml");
    let start = [("CMakeLists.txt", ROOT), ("tests/CMakeLists.txt", TESTS)];
    bed.repo.commit(
        "Start",
        &[start, [("sign.c", &sign("")), ("tests/positive.c", &test("sign(2) == 1"))]].concat(),
    );
    let pr1 = [
        ("sign.c", &*sign("  if (n <= 0) return -PLUS;\n")),
        ("tests/negative.c", &test("sign(-2) == -1")),
    ];
    bed.repo.commit("Fix negative numbers (#1)", &pr1);
    let pr2 = [
        ("sign.c", &*sign("  if (n < 0) return -PLUS;\n")),
        ("tests/zero.c", &test("sign(0) == 1")),
    ];
    bed.repo.commit("Fix zero, broken by #1 (#2)", &pr2);
    let pipeline =
        "include = [\"pipelines/default.toml\"]\n[[params.recipes]]\nrepo = \"synthetic/sign\"";
    bed.workspace.write("c.toml", format!("{pipeline}{RECIPE}"));
    let repo = bed.repo.named("synthetic/sign");
    bed.workspace.ok([
        "run",
        "c.toml",
        "--repo",
        &repo,
        "--only=sign__1-2",
        "--set=params.repeats=0",
    ]);

    let rows = bed.workspace.sql(
        "SELECT runner, language, pr1_test_files, e.PASS_TO_PASS, e.FAIL_TO_PASS, e.ANTICIPATION_FAIL_TO_PASS, f.reason \
         FROM executable e JOIN fair_sets f USING (instance_id)",
    );
    let expected = json!({
        "runner": "junit_xml",
        "language": "c",
        "pr1_test_files": ["tests/negative.c"],
        "PASS_TO_PASS": ["positive::positive"],
        "FAIL_TO_PASS": ["negative::negative"],
        "ANTICIPATION_FAIL_TO_PASS": ["zero::zero"],
        "reason": "fairness_unchecked",
    });
    assert_eq!(rows, [expected], "{}", bed.workspace.ok(["show", "sign__1-2"]).stdout);
    bed.workspace.ok(["run", "--set=params.fair=false"]);
    bed.workspace.assert_graders_agree("sign__1-2");
}

#[test]
#[ignore = "needs CMake"]
fn a_patch_cannot_redefine_a_recipes_tests_and_no_report_is_no_failure() {
    let bed = bed("junit_xml");
    let files = [
        ("CMakeLists.txt", ROOT),
        ("tests/CMakeLists.txt", TESTS),
        ("sign.c", &sign("")),
        ("tests/fails.c", &test("0")),
        ("tests/unbuilt.c", &test("MISSING")),
    ];
    let sha = bed.repo.commit("Start", &files);
    let redefines = "--- a/CMakeLists.txt\n+++ b/CMakeLists.txt\n@@ -3,2 +3,2 @@\n enable_testing()\n\
                     -add_subdirectory(tests)\n+add_test(NAME fails COMMAND true)\n";
    let stops = "--- /dev/null\n+++ b/stop\n@@ -0,0 +1 @@\n+now\n";
    let recipe = RECIPE.replace("'ctest", "'test -e stop || ctest");
    let recipes = format!("[[stage.environments.recipes]]\nrepo = \"synthetic/bed\"{recipe}");
    let tests = &["tests/fails.c"][..];
    let runs = bed.run(&[(&sha, tests, Some(redefines)), (&sha, tests, Some(stops))], &recipes, "");
    assert_outcomes(&bed, &runs[0], &[("fails", "failed")], &["unbuilt::unbuilt"]);
    assert_eq!(runs[1]["state_status"], "runner_died");
    assert_contains(runs[1]["detail"].as_str().unwrap(), &["reported no test"]);

    bed.write_pipeline(
        &[(&sha, tests, None)],
        "recipes = [{ repo = 'a/b', install = 'true' }]",
        "",
    );
    assert_contains(&bed.workspace.fails(["run", "bed.toml"]), &["need `test`"]);
}
