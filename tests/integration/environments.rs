//! Environments inferred from small repositories, with the real uv and package index.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::support::bed::{Bed, PYPROJECT};
use crate::support::{assert_contains, binary, succeed};

const IMPORTS_PKG: (&str, &str) = ("tests/test_it.py", "import pkg\ndef test_ok():\n    pass\n");

fn lock(environment: &Value) -> Vec<&str> {
    environment["lock"].as_str().unwrap_or_else(|| panic!("{environment:#}")).lines().collect()
}

fn infer(bed: &Bed, shas: &[&str], keys: &str) -> Vec<Value> {
    let states: Vec<_> = shas.iter().map(|sha| (*sha, &[IMPORTS_PKG.0][..], None)).collect();
    bed.write_pipeline(&states, keys, "");
    bed.workspace.ok(["run", "bed.toml", "--until", "environments"]);
    bed.environments()
}

#[test]
fn the_checkout_is_imported_with_its_metadata_scripts_and_version_file() {
    let bed = Bed::new();
    // `six` is on the index too, and python-dateutil depends on it.
    let pyproject = r#"
[build-system]
requires = ["setuptools", "setuptools_scm"]

[project]
name = "six"
dynamic = ["version"]
optional-dependencies = { test = ["python-dateutil"] }
scripts = { greet = "six:greet" }
entry-points = { pytest11 = { own = "six.plugin" } }

[tool.setuptools_scm]
write_to = "src/six/_version.py"
"#;
    let tests = r#"
import importlib.metadata, subprocess
import six

def test_checkout():
    assert six.__file__ == "/testbed/src/six/__init__.py"

def test_version():
    assert six.version == importlib.metadata.version("six") == "2.5"

def test_script():
    assert subprocess.check_output(["greet"], cwd="/") == b"hello\n"

def test_plugin(own_fixture):
    pass
"#;
    let sha = bed.repo.commit(
        "Start",
        &[
            ("pyproject.toml", pyproject),
            (
                "src/six/__init__.py",
                "from ._version import version\ndef greet():\n    print('hello')\n",
            ),
            ("src/six/plugin.py", "import pytest\n@pytest.fixture\ndef own_fixture():\n    pass\n"),
            ("tests/test_it.py", tests),
        ],
    );
    bed.repo.git(&["tag", "v2.5"]);
    bed.repo.commit("Later", &[]);
    bed.repo.git(&["tag", "v3.0"]);
    bed.assert_passes(&bed.run(&[(&sha, &["tests/test_it.py"], None)], "", "")[0], 4);
    let environment = &bed.environments()[0];
    assert!(lock(environment).iter().all(|pin| !pin.starts_with("six==")), "{environment:#}");
}

#[test]
#[ignore = "slow"]
fn test_requirements_are_found_wherever_they_are_declared() {
    let toml = |rest: &str| format!("{PYPROJECT}{rest}");
    let extra =
        toml("optional-dependencies = { a = ['idna<3'], docs = ['x'], tests = ['pkg[a]'] }");
    let group = toml(
        "[dependency-groups]\na = ['idna<3']\ndev = ['ruff', 'pyspark', { include-group = 'a' }]",
    );
    let poetry = toml("[tool.poetry.group.test.dependencies]\nidna = '^2'");
    let setup = "from setuptools import setup\nsetup(name='pkg', tests_require=['idna<3'])";
    let saved_on_windows =
        "\u{feff}-r ../base.in # all\r\nsphinx\r\ngit+https://a.invalid/b.git\r\n";
    let runner_in_dev =
        toml("[dependency-groups]\ntesting-extra = ['iniconfig']\ndev = ['pytest', 'idna<3']");
    let cases: [&[(&str, &str)]; 7] = [
        &[("pyproject.toml", &runner_in_dev)],
        &[("pyproject.toml", &extra)],
        &[("pyproject.toml", &group)],
        &[("pyproject.toml", &poetry), ("poetry.lock", "name = \"idna\"\nversion = \"2.10\"\n")],
        &[("setup.py", setup)],
        &[("requirements/test.txt", saved_on_windows), ("base.in", "idna==2.10 \\\n --hash=a:b")],
        &[(
            "tox.ini",
            "[testenv]\ndeps =\n    old: idna<2\n    idna<3; os_name!='nt'\n    pytest-cov\n",
        )],
    ];
    let bed = Bed::new();
    let commit = |files: &[(&str, &str)]| {
        bed.repo.git(&["rm", "-rq", "--ignore-unmatch", "."]);
        bed.repo.set_time(1_709_251_200);
        bed.repo.commit("Declare", &[&[("pkg/__init__.py", ""), IMPORTS_PKG], files].concat())
    };
    let shas = cases.map(commit);
    let environments = infer(&bed, &shas.each_ref().map(String::as_str), "");
    for environment in &environments {
        let expected =
            ["idna==2.10", "iniconfig==2.0.0", "packaging==23.2", "pluggy==1.4.0", "pytest==8.0.2"];
        assert_eq!(lock(environment), expected, "{environment:#}");
        assert_eq!(environment["environment_id"], environments[0]["environment_id"]);
    }
}

#[test]
#[ignore = "needs a particular version of Python"]
fn each_commit_gets_the_interpreter_and_packages_of_its_day() {
    let bed = Bed::new();
    let setup = "from setuptools import setup\nsetup(name='pkg', packages=['pkg'])";
    bed.repo.set_time(1_538_400_000);
    let old = bed.repo.commit("2018", &[("setup.py", setup), ("pkg/__init__.py", ""), IMPORTS_PKG]);
    bed.repo.set_time(1_709_251_200);
    let new = bed.repo.commit("2024", &[]);
    let environments = infer(&bed, &[&old, &new], "");
    assert_ne!(environments[0]["interpreter"], environments[1]["interpreter"]);
    assert!(lock(&environments[0]).contains(&"pytest==3.8.1"), "{:#}", environments[0]);
    assert!(lock(&environments[1]).contains(&"pytest==8.0.2"));
    assert_contains(environments[0]["environment"].as_str().unwrap(), &[r#""name":"pkg""#]);
}

#[test]
#[ignore = "needs a particular version of Python"]
fn old_code_gets_the_setuptools_that_it_never_declared() {
    let bed = Bed::new();
    bed.repo.set_time(1_640_995_200);
    let files = [("pkg/__init__.py", "import pkg_resources"), IMPORTS_PKG];
    let environments = infer(&bed, &[&bed.repo.commit("2022", &files)], "");
    assert!(lock(&environments[0]).contains(&"setuptools==60.2.0"), "{:#}", environments[0]);
}

#[test]
#[ignore = "needs a particular version of Python"]
fn code_that_needs_a_release_still_to_come_gets_that_one() {
    let bed = Bed::new();
    // 2018-11-15. six 1.12, the first with `ensure_str`, came out in December.
    bed.repo.set_time(1_542_240_000);
    let code = ("pkg/__init__.py", "from six import ensure_str");
    let files = [code, ("requirements.txt", "six"), IMPORTS_PKG];
    let environments = infer(&bed, &[&bed.repo.commit("2018", &files)], "");
    assert!(lock(&environments[0]).contains(&"six==1.12.0"), "{:#}", environments[0]);
}

#[test]
#[ignore = "slow"]
fn the_next_recipe_is_tried_and_a_hopeless_commit_gets_its_reason() {
    let bed = Bed::new();
    let mendable = bed.commit_package(&[IMPORTS_PKG, ("requirements-dev.txt", "pytest==0.0.1")]);
    let impossible = format!("{PYPROJECT}dependencies = ['idna==0.0.0.1']");
    let hopeless = bed.repo.commit("Break", &[("pyproject.toml", &impossible)]);
    let environments = infer(&bed, &[&mendable, &hopeless], "");
    assert_contains(&environments[0]["recipe"].to_string(), &["unpinned"]);
    assert_contains(&environments[0]["tried"].to_string(), &["pytest==0.0.1"]);
    assert_eq!(environments[1]["status"], "rejected");
    assert_eq!(environments[1]["reason"], "install_failed");
    assert_contains(&bed.log(&environments[1]), &["idna==0.0.0.1"]);
}

#[test]
fn a_recipe_can_be_overridden_for_a_range_of_dates() {
    let bed = Bed::new();
    let tests =
        "import os\ndef test_built():\n    assert open('built').read() == os.environ['MODE']\n";
    let before = bed.commit_package(&[("test_it.py", tests)]);
    let within = bed.repo.commit("The next day", &[]);
    let keys = |since: &str| {
        format!(
            "[[params.recipes]]\nrepo = 'synthetic/bed'\nsince = {since}\n\
             add = ['pytest<8']\nbuild = 'printf fast > built'\nvariables = {{ MODE = 'fast' }}"
        )
    };
    let states = [(&*before, &["test_it.py"][..], None), (&*within, &["test_it.py"][..], None)];
    let runs = bed.run(&states, &keys("2024-03-02"), "");
    assert_eq!(runs[0]["tests"][0]["outcome"], "failed");
    bed.assert_passes(&runs[1], 1);
    assert!(lock(&bed.environments()[1]).contains(&"pytest==7.4.4"));

    bed.write_pipeline(&states, &keys("'March'"), "");
    assert_contains(&bed.workspace.fails(["run", "bed.toml"]), &["March", "2021-12-31"]);
}

#[test]
fn an_environment_is_rebuilt_from_its_value_when_the_cache_is_gone() {
    let bed = Bed::new();
    let sha = bed.commit_package(&[IMPORTS_PKG]);
    let environment = infer(&bed, &[&sha], "").remove(0);
    assert!(!environment["environment"].as_str().unwrap().contains("\"/"), "{environment:#}");
    let cache = bed.workspace.path("empty-cache");
    succeed(bed.workspace.command().env("FORESIGHT_CACHE", &cache).args(["run", "bed.toml"]));
    bed.assert_passes(&bed.workspace.sql("SELECT * FROM runs")[0], 1);
    assert_eq!(fs::read_dir(cache.join("scratch")).unwrap().count(), 0);
}

#[test]
fn build_code_sees_no_secret_and_writes_only_its_tree() {
    let bed = Bed::new();
    let outside = bed.workspace.write("outside", "untouched");
    let setup = format!(
        "import os, setuptools\nseen = 'BED_TOKEN' in os.environ or os.path.exists({outside:?})\n\
         setuptools.setup(name='pkg', version='1.%d' % seen, packages=['pkg'])"
    );
    let sha =
        bed.repo.commit("Start", &[("setup.py", &setup), ("pkg/__init__.py", ""), IMPORTS_PKG]);
    bed.write_pipeline(&[(&sha, &[IMPORTS_PKG.0], None)], "", "");
    let args = ["run", "bed.toml", "--until", "environments"];
    succeed(bed.workspace.command().env("BED_TOKEN", "made-up").args(args));
    let environment = &bed.environments()[0]["environment"];
    assert_contains(environment.as_str().unwrap(), &[r#""version":"1.0""#]);
}

#[test]
fn extensions_are_compiled_from_each_states_own_source() {
    let bed = Bed::new();
    let setup = "from setuptools import Extension, setup\n\
                 setup(name='pkg', packages=['pkg'], ext_modules=[Extension('pkg.c', ['c.c'])])";
    let source = "int value(void) { return 1; }\n";
    let tests = "import ctypes, glob\n\
                 def test_two():\n    assert ctypes.CDLL(glob.glob('pkg/c*.so')[0]).value() == 2\n";
    let files =
        [("setup.py", setup), ("pkg/__init__.py", ""), ("c.c", source), ("test_c.py", tests)];
    let sha = bed.repo.commit("Start", &files);
    let patch =
        |to| format!("--- a/c.c\n+++ b/c.c\n@@ -1 +1 @@\n-{source}+{}", source.replace('1', to));
    let (fixed, broken) = (patch("2"), patch("?"));
    let states = [&fixed, &broken].map(|patch| (&*sha, &["test_c.py"][..], Some(&**patch)));
    let runs = bed.run(&states, "", "");
    bed.assert_passes(&runs[0], 1);
    assert_eq!(runs[1]["state_status"], "build_failed");
}

#[test]
#[ignore = "needs Python's C headers"]
fn extensions_are_compiled_by_a_backend_other_than_setuptools() {
    let bed = Bed::new();
    let pyproject = PYPROJECT.replace("flit_core>=3.4", "meson-python");
    let pyproject = pyproject.replace("flit_core.buildapi", "mesonpy");
    let meson = "project('pkg', 'c')\npy = import('python').find_installation(pure: false)\n\
                 py.install_sources('src/pkg/__init__.py', subdir: 'pkg')\n\
                 py.extension_module('c', 'c.c', subdir: 'pkg', install: true)\n";
    let source = "#define VALUE 1\n#include <Python.h>\n\
                  static PyModuleDef c = {PyModuleDef_HEAD_INIT, \"c\"};\n\
                  PyMODINIT_FUNC PyInit_c(void) {\n  PyObject *m = PyModule_Create(&c);\n  \
                  PyModule_AddIntMacro(m, VALUE);\n  return m;\n}\n";
    let files = [
        ("pyproject.toml", &*pyproject),
        ("meson.build", meson),
        ("src/pkg/__init__.py", ""),
        ("c.c", source),
        ("test_c.py", "from pkg.c import VALUE\ndef test_two():\n    assert VALUE == 2\n"),
    ];
    let sha = bed.repo.commit("Start", &files);
    let fix = "--- a/c.c\n+++ b/c.c\n@@ -1 +1 @@\n-#define VALUE 1\n+#define VALUE 2\n";
    let runs = bed.run(&[None, Some(fix)].map(|patch| (&*sha, &["test_c.py"][..], patch)), "", "");
    assert_eq!(runs[0]["tests"][0]["outcome"], "failed", "{}", bed.log(&runs[0]));
    bed.assert_passes(&runs[1], 1);
}

#[test]
#[ignore = "slow"]
fn extensions_are_compiled_from_a_crate_and_once_for_the_same_sources() {
    let bed = Bed::new();
    let pyproject = "[build-system]\nrequires = ['maturin>=1,<2']\nbuild-backend = 'maturin'\n\
        [project]\nname = 'pkg'\nversion = '1'\ndependencies = ['cffi']\n[tool.maturin]\npython-source = 'python'\nbindings = 'cffi'\n";
    let manifest = "[package]\nname = 'pkg'\nversion = '1.0.0'\nedition = '2021'\n\
        [lib]\ncrate-type = ['cdylib']\n[dependencies]\nitoa = '1'\n";
    let code = "#[no_mangle]\npub extern \"C\" fn digits(n: i32) -> usize {\n    itoa::Buffer::new().format(n).len()\n}\n";
    let test = "from pkg.pkg import lib\ndef test_digits(): assert lib.digits(123) == 3\n";
    let sha = bed.repo.commit(
        "Add the package",
        &[
            ("pyproject.toml", pyproject),
            ("Cargo.toml", manifest),
            ("src/lib.rs", code),
            ("python/pkg/__init__.py", ""),
            ("tests/test_pkg.py", test),
        ],
    );
    let patch = "--- a/src/lib.rs\n+++ b/src/lib.rs\n@@ -3 +3 @@\n\
        -    itoa::Buffer::new().format(n).len()\n+    itoa::Buffer::new().format(n).len() + 1\n";
    let files = &["tests/test_pkg.py"];
    let runs = bed.run(&[(&sha, files, None), (&sha, files, Some(patch))], "", "");
    bed.assert_passes(&runs[0], 1);
    assert_contains(&bed.log(&runs[0]), &["a state with the same sources"]);
    assert_eq!(runs[1]["tests"][0]["outcome"], "failed", "{}", bed.log(&runs[1]));
}

#[test]
fn a_dependency_that_a_commit_drops_stays_for_the_code_before_it() {
    let bed = Bed::new();
    let test = ("tests/test_it.py", "def test_it(): pass\n");
    bed.commit_package(&[
        ("pyproject.toml", &format!("{PYPROJECT}dependencies = ['six']\n")),
        test,
    ]);
    let dropping = bed.commit_package(&[test]);
    let later = bed.commit_package(&[("README", "")]);
    let has_six = |one: &Value| lock(one).iter().any(|pin| pin.starts_with("six"));
    assert_eq!(
        Vec::from_iter(infer(&bed, &[&dropping, &later], "").iter().map(has_six)),
        [true, false]
    );
}

#[test]
fn an_index_that_is_down_is_a_failure_to_retry_and_no_answer() {
    let bed = Bed::new();
    let sha = bed.commit_package(&[IMPORTS_PKG]);
    bed.write_pipeline(&[(&sha, &[IMPORTS_PKG.0], None)], "", "");
    let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
    let index = format!("http://{}/simple", server.server_addr());
    std::thread::spawn(move || {
        for request in server.incoming_requests() {
            let _ = request.respond(tiny_http::Response::empty(503));
        }
    });
    let mut command = bed.workspace.command();
    command.env("FORESIGHT_CACHE", bed.workspace.path("cache")).env("UV_DEFAULT_INDEX", index);
    succeed(command.args(["run", "bed.toml", "--until", "environments"]));
    let environment = &bed.environments()[0];
    assert_eq!(environment["status"], "failed", "{environment:#}");
}

#[test]
fn a_missing_uv_is_fetched_from_the_index() {
    let bed = Bed::new();
    let sha = bed.commit_package(&[IMPORTS_PKG]);
    bed.write_pipeline(&[(&sha, &[IMPORTS_PKG.0], None)], "", "");
    let cache = bed.workspace.path("cache");
    // A folder with Python and a copy of the program, so that no uv is on PATH or beside it.
    let bin = bed.workspace.path("bin");
    fs::create_dir(&bin).unwrap();
    let real = "import os, sys; print(os.path.realpath(sys.executable), end='')";
    let python = succeed(Command::new("python3").args(["-c", real])).stdout;
    succeed(Command::new("ln").args(["-s", &python]).arg(&bin));
    succeed(Command::new("cp").arg(binary()).arg(&bin));
    let mut command = bed.workspace.program(bin.join("foresight"));
    command.env("FORESIGHT_CACHE", &cache).env("PATH", &bin);
    succeed(
        command.env("FORESIGHT_BWRAP", which::which("bwrap").unwrap()).args(["run", "bed.toml"]),
    );
    bed.assert_passes(&bed.workspace.sql("SELECT * FROM runs")[0], 1);
    assert!(cache.join("tools").exists());
}

#[test]
fn the_uv_that_a_wheel_installs_comes_before_the_one_on_the_path() {
    let bed = Bed::new();
    let sha = bed.commit_package(&[IMPORTS_PKG]);
    bed.write_pipeline(&[(&sha, &[IMPORTS_PKG.0], None)], "", "");
    // As `uv tool install` leaves it: both programs in a folder of their own, and a link to one.
    let (tool, on_path) = (bed.workspace.path("tool"), bed.workspace.path("bin"));
    fs::create_dir(&tool).unwrap();
    succeed(Command::new("cp").arg(binary()).arg(which::which("uv").unwrap()).arg(&tool));
    // This one gives its version and installs nothing. A script would be passed over as a shim.
    let source = "#include <stdio.h>\nint main(void) { puts(\"uv 99.0.0\"); return 1; }\n";
    let source = bed.workspace.write("bin/uv.c", source);
    succeed(Command::new("cc").arg(source).arg("-o").arg(on_path.join("uv")));
    std::os::unix::fs::symlink(tool.join("foresight"), on_path.join("foresight")).unwrap();

    let mut command = bed.workspace.program(on_path.join("foresight"));
    command.env("FORESIGHT_CACHE", bed.workspace.path("cache"));
    command.env("PATH", format!("{}:{}", on_path.display(), std::env::var("PATH").unwrap()));
    succeed(command.args(["run", "bed.toml"]));
    bed.assert_passes(&bed.workspace.sql("SELECT * FROM runs")[0], 1);
    assert!(!bed.workspace.path("cache/tools").exists());
}

#[test]
fn an_install_reaches_only_the_indexes_and_the_hosts_that_are_named() {
    let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
    let address = server.server_addr().to_ip().unwrap();
    let setup = format!(
        "import setuptools, socket\nreached = socket.socket().connect_ex(('127.0.0.1', {})) == 0\n\
         setuptools.setup(name='pkg', version='1.%d' % reached, packages=['pkg'])",
        address.port()
    );
    for (flag, version) in [(None, "1.0"), (Some(format!("--install-host={address}")), "1.1")] {
        let bed = Bed::new();
        let files = [("setup.py", &*setup), ("pkg/__init__.py", ""), IMPORTS_PKG];
        bed.write_pipeline(&[(&bed.repo.commit("Start", &files), &[IMPORTS_PKG.0], None)], "", "");
        let args = ["run", "bed.toml", "--until=environments", "--cache=own"];
        bed.workspace.ok(args.into_iter().chain(flag.as_deref()));
        let environment = &bed.environments()[0]["environment"];
        assert_contains(environment.as_str().unwrap(), &[&format!(r#""version":"{version}""#)]);
    }
}

#[test]
#[ignore = "slow"]
fn a_time_out_is_tried_again_and_a_higher_limit_runs_only_what_reached_the_old_one() {
    let bed = Bed::new();
    let slow = ("tests/test_slow.py", "import time\ndef test_slow():\n    time.sleep(2)\n");
    let sha = bed.commit_package(&[IMPORTS_PKG, slow]);
    let states = [(&*sha, &[IMPORTS_PKG.0][..], None), (&*sha, &[slow.0][..], None)];
    let computed =
        "SELECT rows_computed FROM stage_runs WHERE stage = 'runs' ORDER BY run_id DESC LIMIT 1";
    bed.write_pipeline(&states, "", "test_timeout = 1");
    for (flags, rows, outcome) in [
        (&[][..], 2, "timed_out"),
        (&["--retry-failed"], 1, "timed_out"),
        (&["--set=runs.test_timeout=60"], 1, "passed"),
    ] {
        bed.workspace.ok(["run", "bed.toml"].iter().chain(flags));
        assert_eq!(bed.workspace.value(computed), rows, "{flags:?}");
        assert_eq!(bed.workspace.sql("SELECT * FROM runs")[1]["tests"][0]["outcome"], outcome);
    }
}
