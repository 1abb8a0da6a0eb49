//! Java, with Maven and JUnit.
//!
//! Maven runs once for an environment, with the `extension` that describes its modules. Each state is
//! compiled and tested from that description by the `programs`.

mod central;
mod jdk;
mod maven;
mod modules;
mod resolve;
mod runner;
mod tools;

use std::sync::OnceLock;

use anyhow::Result;

pub use self::maven::Maven;
use super::environment::toolchain::Tool;
use super::environment::{Inferred, Request};
use super::runner::Runner;
use super::syntax::{Calls, Name, Syntax};
use super::{Conventions, Language};

const CONVENTIONS: Conventions = Conventions {
    names: &[("java", &["java"])],
    manifests: &["pom.xml"],
    package_names: &[],
    programs: &["java", "javac"],
    ships_test_folders: true,
    // The prefix is that of the files by which JUnit finds extensions, listeners and engines.
    runner_configuration: &["junit-platform.properties", "org.junit.*"],
    build_output: &[],
    runner_modules: &[],
    other_test_files: 3,
};

static SYNTAX: Syntax = Syntax {
    grammar: || tree_sitter_java::LANGUAGE.into(),
    patterns: include_str!("definitions.scm"),
    query: OnceLock::new(),
    is_public,
    calls: Calls::Types,
    has_docstrings: false,
    asserts_with_if: false,
    imports_files: true,
};

pub struct JavaLanguage;

impl Language for JavaLanguage {
    fn conventions(&self) -> &'static Conventions {
        &CONVENTIONS
    }

    /// Surefire's defaults.
    fn is_test_name(&self, name: &str) -> bool {
        let ends = ["Test.java", "Tests.java", "TestCase.java"];
        name.strip_prefix("Test").is_some_and(|rest| !rest.starts_with(char::is_lowercase))
            || ends.iter().any(|end| name.ends_with(end))
    }

    fn holds_tests(&self, path: &str, text: &str) -> bool {
        let marks = ["@Test", "@ParameterizedTest", "extends TestCase"];
        !path.contains("/resources/") && marks.iter().any(|mark| text.contains(mark))
    }

    fn runners(&self) -> &'static [(&'static str, &'static dyn Runner)] {
        &[("maven", &runner::JUnit)]
    }

    fn infer(&self, request: &Request) -> Result<Inferred> {
        resolve::infer(request)
    }

    fn tool(&self) -> Option<&'static Tool> {
        Some(&jdk::TOOL)
    }

    fn syntax(&self, _path: &str) -> &'static Syntax {
        &SYNTAX
    }
}

fn is_public(name: &Name) -> bool {
    let modifiers = name.node.child(0).filter(|first| first.kind() == "modifiers");
    let has = |word: &str| {
        modifiers.is_some_and(|all| all.children(&mut all.walk()).any(|one| one.kind() == word))
    };
    let shares_owners = name.node.parent().is_some_and(|outer| {
        let kinds = ["interface_body", "annotation_type_body", "enum_body", "formal_parameters"];
        kinds.contains(&outer.kind())
    });
    has("public") || has("protected") || shares_owners && !has("private")
}

#[cfg(test)]
mod tests {
    use crate::languages::layout::{self, Layout};
    use crate::languages::syntax::Source;

    #[test]
    fn members_are_public_by_their_modifiers_or_their_owner() {
        let text = "public class Box {\n  private int size;\n  /** Adds. */\n  public int put(int item) { int local; }\n  \
            void flush() {}\n  public enum Mode { FAST }\n  public interface Lid { void open(); }\n}\n";
        let found = Source::parse("Box.java", text).unwrap().definitions();
        let public = found.iter().filter(|one| one.is_public).map(|one| one.qualified_name());
        let expected = "Box Box.put Box.Mode Box.Mode.FAST Box.Lid Box.Lid.open";
        assert_eq!(public.collect::<Vec<_>>().join(" "), expected);
        assert_eq!((found.len(), &*found[2].signature), (8, "public int put(int item)"));
        assert_eq!(&text[found[2].documentation.clone().unwrap()], "/** Adds. */");
    }

    #[test]
    fn the_side_of_a_file_is_that_of_its_source_folder() {
        let source = ["src/main/java/a/TTest.java", "b/src/main/java/a/tests/Kit.java"];
        let tests = ["src/test/java/a/Helper.java", "b/src/test/resources/a.json"];
        let layout = Layout::of(source.into_iter().chain(tests).chain(["b/src/test/java/A.java"]));
        for (paths, expected) in [(source, false), (tests, true)] {
            assert_eq!(paths.map(|path| layout.is_test_side(path)), [expected; 2]);
            assert_eq!(paths.map(layout::is_test_side), [expected; 2]);
        }
    }
}
