//! Trees whose source files hold tests.

use super::*;

const LIB: &str = "src/lib.rs";

fn function(name: &str, value: u32) -> String {
    format!("pub fn {name}() -> u32 {{\n    {value}\n}}\n")
}

fn module(names: &[&str]) -> String {
    let test =
        |name: &&str| format!("\n    #[test]\n    fn {name}() {{\n        check();\n    }}\n");
    format!(
        "\n#[cfg(test)]\nmod tests {{\n    use super::*;\n{}}}\n",
        names.iter().map(test).collect::<String>()
    )
}

impl History {
    fn lib(&self, spec: &TreeSpec) -> String {
        String::from_utf8(self.build(spec).remove(LIB).unwrap()).unwrap()
    }

    /// The library after git has applied `patches` to `base`.
    fn applied(&self, base: &str, patches: &[&String]) -> String {
        let checkout = tempfile::tempdir().unwrap();
        build(self.dir.path(), &TreeSpec::at(base), checkout.path()).unwrap();
        for patch in patches.iter().filter(|patch| !patch.is_empty()) {
            self.git(checkout.path(), &["apply", "--whitespace=nowarn"], patch);
        }
        std::fs::read_to_string(checkout.path().join(LIB)).unwrap()
    }

    /// Splits a change of the library, and checks what must hold of any.
    fn parted(&self, old: &str, new: &str) -> split::Split {
        let [base, head] = [old, new].map(|text| self.commit(&[(LIB, text)]));
        let split = self.split(&base, &head);
        self.applied(&base, &[&split.patch]);
        self.applied(&base, &[&split.test_patch]);
        assert_eq!(self.applied(&base, &[&split.patch, &split.test_patch]), new);
        let gold = TreeSpec { restore_sha: Some(head), ..patched(&base, &split.patch) };
        assert_eq!(self.lib(&gold), new);
        split
    }
}

#[test]
fn inline_tests_are_parted_from_the_code_beside_them() {
    let (one, two, other) = (function("f", 1), function("f", 2), function("g", 3));
    let method = |value, more| format!("impl A {{\n    fn f() {{ {value} }}\n{more}}}\n");
    let helper = "\n    /// For tests.\n    #[cfg(all(unix, test))]\n    fn check() {}\n";
    let changes = [
        (one.clone() + &module(&["a"]), two.clone() + &module(&["a", "b"])),
        (one.clone(), [&*one, "\n", &other, &module(&["a"])].concat()),
        (
            one.clone() + &module(&["a"]),
            [&*one, &other, &module(&["b"]), "\nstruct After;\n"].concat(),
        ),
        (method(1, "") + &module(&["a"]), method(2, helper) + &module(&["b"])),
        (one.clone() + module(&["a"]).trim_end(), two.clone() + module(&["b"]).trim_end()),
    ];
    let history = History::new();
    for (old, new) in changes {
        for end in ["\n", "\r\n"] {
            let split = history.parted(&old.replace('\n', end), &new.replace('\n', end));
            let changed = |patch: &str| -> String {
                patch.lines().filter(|line| line.starts_with(['+', '-'])).collect()
            };
            let (code, tests) = (changed(&split.patch), changed(&split.test_patch));
            assert!(
                !code.is_empty() && !code.contains("test") && !code.contains("check"),
                "{code}"
            );
            assert!(
                tests.contains("fn ") && !tests.contains("pub") && !tests.contains("After"),
                "{tests}"
            );
            assert_eq!((split.test_files, split.runner), (vec![LIB.to_owned()], Some("cargo")));
        }
    }
}

#[test]
fn any_two_versions_give_patches_that_git_applies() {
    let pieces = [
        [function("f", 1), function("f", 2)],
        ["#[cfg(test)]\nuse a::b;\n".into(), "use a::b;\n".into()],
        ["// Note.\n#[test] fn t() {}\n".into(), "\n#[cfg(test)] m!();\n".into()],
        [function("g", 1), format!("mod inner {{\n{}}}\n", module(&["a"]))],
        [module(&["a"]), module(&["a", "b", "c"])],
        [function("h", 1), "// The end".into()],
    ];
    let (history, mut random) = (History::new(), fastrand::Rng::with_seed(1));
    let mut version = || -> String {
        pieces.iter().filter_map(|piece| piece.get(random.usize(..3)).cloned()).collect()
    };
    let parted = (0..80).filter(|_| !history.parted(&version(), &version()).test_patch.is_empty());
    let parted = parted.count();
    assert!(parted > 20, "only {parted} have a test patch");
}

#[test]
fn a_file_that_is_declared_for_tests_is_on_their_side() {
    let history = History::new();
    let lib = "#[cfg(test)]\nmod checks;\n#[cfg(test)]\n#[path = \"../both.rs\"]\nmod again;\n\
               #[path = \"../both.rs\"]\nmod both;\n#[cfg(any(test, unix))]\nmod unix;\n";
    let paths = ["both.rs", "src/checks.rs", "src/checks/more.rs", "src/unix.rs"];
    let [base, head] = [1, 2].map(|n| {
        let texts = [
            format!("// {n}\n"),
            format!("mod more; // {n}\n"),
            format!("#[test] fn t{n}() {{}}\n"),
            format!("// {n}\n"),
        ];
        let files = paths.into_iter().zip(texts).chain([(LIB, lib.to_owned())]);
        history.commit(&Vec::from_iter(files))
    });
    let split = history.split(&base, &head);
    assert_eq!(paths.map(|path| split.test_patch.contains(path)), [false, true, true, false]);
    assert_eq!(split.test_files, ["src/checks/more.rs"]);
}

#[test]
fn inline_tests_are_overlaid_in_both_forms_and_do_not_hinder_a_transplant() {
    let history = History::new();
    let text = |value, tests: &[&str]| function("f", value) + &module(tests);
    let commit = |value, tests: &[&str]| history.commit(&[(LIB, text(value, tests))]);
    let (early, base, head) =
        (commit(1, &["a"]), commit(1, &["a", "between"]), commit(2, &["a", "between", "z"]));
    let overlaid = |form: &str| TreeSpec {
        overlay_base_sha: Some(base.clone()),
        overlay_sha: Some(head.clone()),
        overlay_form: Some(form.into()),
        ..TreeSpec::at(&early)
    };
    assert_eq!(history.lib(&overlaid("files")), text(1, &["a", "between", "z"]));
    assert_eq!(history.lib(&overlaid("hunks")), text(1, &["a", "z"]));
    assert_eq!(
        history.lib(&TreeSpec { by_path_alone: true, ..overlaid("files") }),
        text(1, &["a"])
    );
    let (transplant_base_sha, transplant_head_sha) = (Some(base.clone()), Some(head.clone()));
    let transplant = TreeSpec { transplant_base_sha, transplant_head_sha, ..TreeSpec::at(&early) };
    assert_eq!(history.lib(&transplant), text(2, &["a"]));
}
