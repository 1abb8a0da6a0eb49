use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use super::hub_server::{Hub, ID, TOKEN, Trouble};
use super::{answer, client, files, holding, json_lines, row};
use crate::support::{Output, Workspace, assert_contains, output, succeed};

fn at(hub: &Hub, workspace: &Workspace, args: &[&str]) -> Command {
    let mut command = workspace.command();
    command
        .args(args)
        .env("HF_ENDPOINT", &hub.url)
        .env("HF_TOKEN", TOKEN)
        .env("HF_HOME", workspace.path("hf"));
    command
}

fn publish(hub: &Hub, workspace: &Workspace, flags: &[&str]) -> Output {
    output(at(hub, workspace, &["publish", ID]).args(flags))
}

/// Exports the store's rows, and gives the files.
fn export(workspace: &Workspace) -> BTreeMap<String, Vec<u8>> {
    workspace.ok(["export", "out"]);
    files(&workspace.path("out"))
}

fn change_rows(workspace: &Workspace) {
    workspace.write("rows.jsonl", json_lines(&[row(2, json!({}))]));
    workspace.ok(["import", "rows.jsonl", "--replace"]);
}

/// With the real `huggingface_hub`.
fn download(hub: &Hub, workspace: &Workspace, revision: &str) -> BTreeMap<String, Vec<u8>> {
    let mut python = client(workspace, "hub_download.py");
    python.env("HF_ENDPOINT", &hub.url).env("HF_TOKEN", TOKEN).env_remove("HF_HUB_OFFLINE");
    let folder = answer(python.args([ID, revision]));
    let folder = Path::new(folder.as_str().unwrap());
    let links =
        walkdir::WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.path().is_file());
    let name = |path: &Path| path.strip_prefix(folder).unwrap().display().to_string();
    let mut files: BTreeMap<_, _> =
        links.map(|link| (name(link.path()), std::fs::read(link.path()).unwrap())).collect();
    assert!(files.remove(".gitattributes").is_some());
    files
}

#[test]
#[ignore = "needs large Python clients"]
fn what_is_published_downloads_as_the_same_bytes() {
    let (hub, workspace) = (Hub::start(), holding(&[row(1, json!({}))]));
    workspace.ok(["import", "rows.jsonl", "--split", "verified"]);
    let planned = publish(&hub, &workspace, &["--dry-run", "--tag", "v1"]).stdout;
    assert_contains(
        &planned,
        &["would create the repository, private", "would write README.md", "would tag v1"],
    );
    assert_eq!(hub.state().writes, 0);

    assert_contains(&publish(&hub, &workspace, &["--tag", "v1"]).stdout, &["Published", ID]);
    let (first, writes) = (export(&workspace), hub.state().writes);
    assert_contains(&publish(&hub, &workspace, &["--tag", "v1"]).stdout, &["nothing to do"]);
    assert_eq!(hub.state().writes, writes);

    change_rows(&workspace);
    assert_contains(
        &publish(&hub, &workspace, &["--tag", "v1"]).stderr,
        &["`v1` already names other data"],
    );
    assert_eq!(hub.state().writes, writes);
    assert_contains(
        &publish(&hub, &workspace, &["--public"]).stderr,
        &["delete verified/", "make it public"],
    );
    assert!(download(&hub, &workspace, "main") == export(&workspace));
    assert!(download(&hub, &workspace, "v1") == first);
    let state = hub.state();
    assert_eq!((state.commits.len(), state.private), (3, false));
}

#[test]
#[ignore = "needs large Python clients"]
fn a_cut_connection_leaves_the_earlier_revision_whole() {
    let (hub, workspace) = (Hub::start(), holding(&[row(1, json!({}))]));
    assert_eq!(publish(&hub, &workspace, &["--public"]).code, Some(0));
    let first = export(&workspace);
    change_rows(&workspace);

    hub.state().trouble = Trouble::CutUploads;
    let cut = publish(&hub, &workspace, &["--tag", "v2"]);
    assert_eq!(cut.code, Some(1));
    assert_contains(&cut.stderr, &["safe to run the command again"]);
    assert!(download(&hub, &workspace, "main") == first);

    hub.state().trouble = Trouble::Race;
    assert_contains(
        &publish(&hub, &workspace, &["--tag", "v2"]).stderr,
        &["someone else has just changed it"],
    );
    assert!(hub.state().tags.is_empty());

    hub.state().trouble = Trouble::LoseAnswer;
    assert_eq!(publish(&hub, &workspace, &["--tag", "v2", "--private"]).code, Some(0));
    let state = hub.state();
    assert_eq!((state.commits.len(), state.tags["v2"]), (4, 3));
    assert_eq!(state.private_at_commits, [false, true]);
    assert!(state.commits[3].contains_key("theirs.txt"));
    assert!(export(&workspace).iter().all(|(path, bytes)| state.commits[3][path] == *bytes));
}

#[test]
fn a_dataset_is_imported_from_the_hub_at_a_revision() {
    let (hub, workspace, copy) = (Hub::start(), holding(&[row(1, json!({}))]), Workspace::new());
    publish(&hub, &workspace, &["--tag", "v1"]);
    change_rows(&workspace);
    publish(&hub, &workspace, &[]);
    let rows =
        "SELECT concat(instance_id, ' from ', imported_from) FROM instances ORDER BY instance_id";
    succeed(&mut at(&hub, &copy, &["import", &format!("{ID}@v1")]));
    assert_eq!(copy.column(rows), ["made-up__1-91 from someone/chains"]);
    succeed(&mut at(&hub, &copy, &["import", &format!("hf://datasets/{ID}"), "--replace"]));
    assert_eq!(copy.column(rows), ["made-up__2-92 from someone/chains"]);

    let absent = output(&mut at(&hub, &copy, &["import", "someone/else"]));
    assert_contains(&absent.stderr, &["not found", "no folder of that name"]);
}

#[test]
fn mistakes_get_a_hint_and_the_token_is_never_shown() {
    let (hub, workspace) = (Hub::start(), holding(&[row(1, json!({}))]));
    let refused = output(at(&hub, &workspace, &["publish", ID]).env("HF_TOKEN", "hf_wrong"));
    assert_contains(&refused.stderr, &["hint: set HF_TOKEN"]);
    assert!(refused.code == Some(1) && !refused.stderr.contains("hf_wrong"));
    assert_eq!(output(&mut at(&hub, &workspace, &["publish", "no-owner"])).code, Some(2));
    assert_eq!(publish(&hub, &workspace, &["--tag", "a b"]).code, Some(2));
    assert_eq!(hub.state().writes, 0);
}

#[test]
fn without_a_token_an_unknown_name_is_not_found_or_new() {
    let (hub, workspace) = (Hub::start(), holding(&[row(1, json!({}))]));
    let anonymous = |args: &[&str]| output(at(&hub, &workspace, args).env_remove("HF_TOKEN"));
    let mistyped = anonymous(&["import", "someone/chians"]).stderr;
    assert_contains(&mistyped, &["not found", "hint: check the name"]);
    let planned = anonymous(&["publish", ID, "--dry-run"]);
    assert_contains(&planned.stdout, &["would create the repository"]);
    assert_contains(&planned.stderr, &["a private dataset looks like a new one"]);
    assert_contains(&anonymous(&["publish", ID]).stderr, &["hint: set HF_TOKEN"]);
}

#[test]
fn the_card_is_checked_before_anything_is_written() {
    let (hub, workspace) = (Hub::start(), holding(&[row(1, json!({}))]));
    let refused = publish(&hub, &workspace, &["--license", "GPL-2.0-or-later"]);
    assert_contains(&refused.stderr, &["must be one of", "hint: --license"]);
    assert_eq!((refused.code, hub.state().writes), (Some(1), 0));
    assert_eq!(publish(&hub, &workspace, &["--license", "MIT"]).code, Some(0));
    assert_contains(
        &String::from_utf8_lossy(&hub.state().commits[1]["README.md"]),
        &["license: \"mit\""],
    );
}
