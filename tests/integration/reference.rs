//! The reference pages are made from the program. `UPDATE_DOCS=1` writes them anew.

mod pipeline_keys;

use std::fs;

use crate::support::{Workspace, project_root, succeed};

fn assert_current(page: &str, text: &str) {
    let path = project_root().join("docs/reference").join(page);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, text).unwrap();
    }
    assert!(
        fs::read_to_string(&path).unwrap() == text,
        "{page} is out of date: test with UPDATE_DOCS=1"
    );
}

fn describe(workspace: &Workspace, command: &[&str], page: &mut String) {
    let mut asked = workspace.command();
    asked.args(command).arg("--help").env("COLUMNS", "100");
    let help =
        succeed(asked.env_remove("FORESIGHT_CACHE").env_remove("FORESIGHT_CACHE_LIMIT")).stdout;
    let own =
        if command.is_empty() { &help } else { help.split("Global options:").next().unwrap() };
    let title = [&["foresight"], command].concat().join(" ");
    page.push_str(&format!("\n## {title}\n\n```text\n{}\n```\n", own.trim_end()));
    let listed = help
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    let names = listed
        .filter(|line| !line.starts_with("   "))
        .filter_map(|line| line.split_whitespace().next());
    for name in names.filter(|name| *name != "help") {
        describe(workspace, &[command, &[name]].concat(), page);
    }
}

#[test]
fn commands() {
    let mut page =
        "# Commands\n\nGenerated from `--help`. The exit status is 0 on success, 2 on a usage \
        error and 1 otherwise.\n"
            .to_owned();
    describe(&Workspace::new(), &[], &mut page);
    assert_current("commands.md", &page);
}

#[test]
fn tables() {
    let workspace = Workspace::with_demo();
    workspace.ok(["release", "v1"]);
    let mut page = "# Tables\n\nGenerated from `SHOW TABLES` and `DESCRIBE`. The store's other tables are the \
        working stages in `pipelines/`.\n"
        .to_owned();
    for table in workspace.sql("SHOW TABLES") {
        let (Some(name), Some(about)) =
            (table["table_name"].as_str(), table["description"].as_str())
        else {
            continue;
        };
        page.push_str(&format!("\n## {name}\n\n{about}.\n"));
        // The splits have the columns of `instances`.
        if !table["rows"].is_null() && !["test", "verified"].contains(&name) {
            let columns =
                workspace.ok(["sql", "--format", "markdown", &format!("DESCRIBE {name}")]).stdout;
            assert!(
                !columns.contains("|  |"),
                "a column of `{name}` has no description:\n{columns}"
            );
            page.push_str(&format!("\n{columns}"));
        }
    }
    assert_current("tables.md", &page);
}

#[test]
fn pipeline() {
    assert_current("pipeline.md", &pipeline_keys::page());
}

#[test]
fn completions_offer_only_the_commands_in_the_help() {
    let script = Workspace::new().ok(["completions", "bash"]).stdout;
    crate::support::assert_contains(&script, &["selfcheck", "--store", "--limit"]);
    assert!(!script.contains("run-state") && !script.contains("worker"));
}
