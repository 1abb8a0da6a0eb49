//! Naming, fetching and forgetting repositories.

use serde_json::json;

use crate::support::{Repo, Workspace, assert_contains};

fn repository(workspace: &Workspace, folder: &str) -> Repo {
    let repo = Repo::init(workspace.path(folder));
    repo.commit("Start", &[("LICENSE", include_str!("../../LICENSE")), ("a.py", "x = 1\n")]);
    repo
}

fn read(workspace: &Workspace, args: &[&str]) -> String {
    workspace.ok([&["run", "--until", "repositories"], args].concat()).stderr
}

#[test]
fn the_store_remembers_repositories_and_their_names() {
    let workspace = Workspace::new();
    let names = || workspace.column("SELECT repo || ' ' || name FROM repositories ORDER BY repo");
    read(&workspace, &[]);
    assert_eq!(workspace.value("SELECT synthetic FROM repositories"), json!(true));

    repository(&workspace, "zeta/widget");
    let second = repository(&workspace, "checkout");
    second.commit("Offer another licence", &[("LICENSE-APACHE", "Apache License, Version 2.0")]);
    second.git(&["remote", "add", "origin", "https://user:secret@git.example/acme/widget.git"]);
    read(&workspace, &["--repo", "zeta/widget"]);
    read(&workspace, &["--repo", "checkout"]);
    assert_eq!(names(), ["acme/widget acme-widget", "zeta/widget widget"]);

    read(&workspace, &["--set", "repositories.forget=zeta/widget"]);
    assert_eq!(
        workspace.sql("SELECT name, url, license FROM repositories"),
        [
            json!({"name": "acme-widget", "url": "https://git.example/acme/widget.git", "license": "Apache-2.0 AND MIT"})
        ]
    );
}

#[test]
fn a_list_is_fetched_and_updated_and_one_failure_stops_nothing() {
    let workspace = Workspace::new();
    let remote = repository(&workspace, "host/acme/widget");
    workspace.write("list.txt", "\u{feff}# Ours\r\nacme/widget  # kept\r\n\r\nacme/absent\r\n");
    let host = format!("repositories.host=file://{}", workspace.path("host").display());
    let said = read(&workspace, &["--repo", "list.txt", "--set", &host]);
    assert_contains(&said, &["acme/absent is left out", "cannot fetch"]);
    assert_eq!(
        workspace.column("SELECT status FROM repositories ORDER BY repo"),
        ["failed", "done"]
    );

    remote.git(&["commit", "--quiet", "--amend", "--message", "Start again"]);
    read(&workspace, &[]);
    let tip = remote.git(&["rev-parse", "HEAD"]);
    assert_eq!(workspace.value("SELECT tip FROM repositories"), tip);

    std::fs::remove_dir_all(remote.path()).unwrap();
    assert_contains(&read(&workspace, &[]), &["the copy fetched earlier"]);
    assert_eq!(workspace.value("SELECT tip FROM repositories"), tip);
}

#[test]
fn an_unusable_repository_is_an_error_with_its_place_and_a_hint() {
    let workspace = Workspace::new();
    let full = repository(&workspace, "full");
    full.commit("More", &[]);
    let url = format!("file://{}", full.path().display());
    full.git(&["clone", "--quiet", "--depth=1", &url, "../shallow"]);
    Repo::init(workspace.path("empty"));
    workspace.write("full/inner/file", "");
    workspace.write("list.txt", "full\nnameless=full\n");
    for (source, expected) in [
        ("full/inner", ["inner: not a git repository", "top folder"]),
        ("./absent", ["absent: no such folder", "git URL"]),
        ("empty", ["empty: the repository is empty", "commits"]),
        ("shallow", ["shallow: a shallow clone", "--unshallow"]),
        ("list.txt", ["list.txt:2: `nameless`", "OWNER/NAME"]),
    ] {
        assert_contains(&workspace.fails(["run", "--repo", source]), &expected);
    }
}

#[test]
fn a_token_in_an_origin_or_a_setting_is_not_stored() {
    let workspace = Workspace::new();
    let origin = "https://git.example/acme/widget.git?private_token=made-up";
    repository(&workspace, "clone").git(&["remote", "add", "origin", origin]);
    read(&workspace, &["--repo=clone", "--set=repositories.host=https://made-up@git.example"]);
    assert_eq!(
        workspace.value("SELECT url FROM repositories"),
        "https://git.example/acme/widget.git"
    );
    for table in ["repositories", "settings"] {
        assert!(
            !json!(workspace.sql(&format!("SELECT * FROM {table}")))
                .to_string()
                .contains("made-up")
        );
    }
}
