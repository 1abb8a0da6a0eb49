//! Mutated requirements and INI files.

use super::ini;
use super::requirement::Requirement;
use crate::engine::fuzz;

#[test]
fn a_requirement_is_written_as_one_line_that_is_no_option() {
    let seeds = [
        "Foo_bar[test, docs] (>=1.0,<2) ; python_version < \"3.9\" and extra == 'test'",
        "git+https://example.invalid/x.git#egg=name[a]&subdirectory=b",
        "name @ https://example.invalid/name.zip ; extra == \"dev\"",
        "name ; os_name == 'posix'\r--index-url x",
        "name[a\r--index-url x]",
    ];
    fuzz::run(&seeds, |text| {
        let Some(mut requirement) = Requirement::parse(text) else { return };
        requirement.take_extra();
        let line = requirement.to_string();
        assert!(line.starts_with(|c: char| c.is_ascii_alphanumeric()), "{line:?}");
        assert!(!line.contains(['\n', '\r']), "{line:?}");
    });
}

#[test]
fn an_ini_section_has_only_what_the_file_has() {
    let seed = "[tox]\nenvlist = py\n[pytest] # c\naddopts = -q\n\t--strict\n; note\nmarkers:\n  slow: é\n[x]\na=b";
    fuzz::run(&[seed], |text| {
        for (key, value) in ini::section(text, "pytest").unwrap_or_default() {
            assert!(!key.contains('\n') && text.contains(&key));
            assert!(value.lines().all(|line| text.contains(line)));
        }
    });
}
