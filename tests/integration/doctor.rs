//! `doctor` on programs that are there and do not work, and on tokens and models.

use std::process::Command;

use serde_json::json;
use tiny_http::{Response, Server};

use crate::judges::server::{Scripted, answer};
use crate::support::{Workspace, assert_contains, output, succeed};

/// With no program but the stand-ins, so that it is quick.
fn doctor(workspace: &Workspace) -> Command {
    let mut command = workspace.command();
    command.arg("doctor").env("PATH", workspace.path("bin")).env("HOME", workspace.path("home"));
    command
}

#[test]
fn a_program_that_only_gives_its_version_is_not_ok() {
    let workspace = Workspace::new();
    let only_version = |complaint: &str| {
        format!("test \"$1\" = --version && echo 1.0 && exit; echo '{complaint}' >&2; exit 1")
    };
    workspace.stand_in("docker", &only_version("Cannot connect to the Docker daemon"));
    workspace.stand_in("podman", &only_version("cannot clone: Operation not permitted"));
    workspace.stand_in("apptainer", &only_version("Failed to create user namespace"));
    workspace.stand_in("cc", &only_version("stdio.h: No such file"));
    assert_contains(
        &succeed(&mut doctor(&workspace)).stdout,
        &[
            "failed   docker      Cannot connect",
            "start Docker's daemon",
            "failed   podman      cannot clone",
            "failed   apptainer   Failed to create",
            "failed   cc          stdio.h",
            "missing  github ",
            "missing  hub ",
            "missing  model ",
        ],
    );
    workspace.stand_in("docker", "echo 28.2");
    assert_contains(&succeed(&mut doctor(&workspace)).stdout, &["ok       docker      28.2"]);
}

#[test]
fn each_token_is_tried_and_never_shown() {
    let server = Server::http("127.0.0.1:0").unwrap();
    let url = format!("http://{}", server.server_addr());
    std::thread::spawn(move || {
        for request in server.incoming_requests() {
            let is_known = request.headers().iter().any(|header| header.value == "Bearer known");
            let (status, body) = match request.url() {
                "/rate_limit" if is_known => (
                    200,
                    json!({ "resources": { "graphql": { "limit": 5000, "remaining": 4990 } } }),
                ),
                "/api/whoami-v2" if is_known => (
                    200,
                    json!({ "name": "someone", "auth": { "accessToken": { "role": "read" } } }),
                ),
                _ => (401, json!({ "message": "Bad credentials: lapsed" })),
            };
            request
                .respond(Response::from_string(body.to_string()).with_status_code(status))
                .unwrap();
        }
    });
    let workspace = Workspace::new();
    let with = |token: &str| {
        let mut command = doctor(&workspace);
        command.envs([("GITHUB_API_URL", &url), ("HF_ENDPOINT", &url)]);
        output(command.envs([("GITHUB_TOKEN", token), ("HF_TOKEN", token)]))
    };
    let (good, bad) = (with("known"), with("lapsed"));
    assert_eq!((good.code, bad.code), (Some(0), Some(1)), "{}", good.stdout);
    assert_contains(&good.stdout, &["4990 of 5000", "belongs to someone; it can only read"]);
    assert_contains(&bad.stdout, &["failed   github ", "failed   hub ", "renew"]);
    assert!(!bad.stdout.contains("lapsed"));

    let bucket = output(doctor(&workspace).args(["--store", "s3://stores/one"]));
    assert_contains(&bucket.stdout, &["failed   store ", "no credentials"]);
}

#[test]
fn each_model_gets_one_cheap_call() {
    let server = Scripted::with_checks(|call| match call.model() {
        "served" => answer(&json!({ "ok": true })),
        _ => (400, json!({ "error": { "message": "Model Not Exist" } }).to_string()),
    });
    let workspace = Workspace::new();
    workspace.write("pipelines/providers.toml", format!("[lab]\nurl = '{}'", server.url));
    let named = output(doctor(&workspace).args(["--model=lab/retired", "--model=lab/served"]));
    assert_eq!(named.code, Some(1));
    assert_contains(
        &named.stdout,
        &[
            "failed   model       model `lab/retired`",
            "model's name",
            "ok       model       lab/served answers",
        ],
    );
    let calls = server.take_calls();
    assert!(calls.len() == 2 && calls.iter().all(|call| call.body.to_string().len() < 600));
    assert!(!workspace.path("data").exists());

    workspace.write("pipelines/default.toml", "[stage.one]\nsql = 'SELECT 1 AS n'");
    workspace.ok(["run", "--model=lab/served"]);
    assert_contains(&succeed(&mut doctor(&workspace)).stdout, &["lab/served answers"]);
}
