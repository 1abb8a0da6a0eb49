//! A user's own rubric, in a pipeline of one stage.

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

use super::server::{Call, Scripted, answer, completion};
use crate::support::{Workspace, assert_contains, output, project_root, shared_dir, succeed};

const KEY: &str = "sk-synthetic-0123456789abcdef";
const PIPELINE: &str = r#"
key = "id"
[params]
batch = ""
budget = {}
endpoint_defaults = {}
endpoints = {}

[stage.tone]
op = "judge"
rubric = "tone.md"
input = "SELECT column1 AS id, column2 AS title FROM (VALUES (1, 'Thanks!'), (2, 'Hurry up'), (3, 'Please'))"
"#;
const RUN: [&str; 4] = ["run", "tone.toml", "--model", "small"];

pub fn workspace() -> Workspace {
    let workspace = Workspace::new();
    workspace.write("tone.toml", PIPELINE);
    workspace.write("tone.md", "+++\n[answer]\ntone = [\"kind\", \"rude\"]\n+++\nIs this kind or rude? Be brief.\n{{ title }}\n");
    workspace
}

pub fn with<'a>(settings: &[&'a str]) -> Vec<&'a str> {
    RUN.into_iter().chain(settings.iter().flat_map(|setting| ["--set", setting])).collect()
}

pub fn tone(prompt: &str) -> Value {
    json!({ "rationale": "It reads so.", "tone": if prompt.contains("Hurry") { "rude" } else { "kind" } })
}

pub fn well(call: &Call) -> (u16, String) {
    answer(&tone(call.prompt()))
}

pub fn outcomes(workspace: &Workspace) -> Vec<Value> {
    workspace.column("SELECT coalesce(tone, status) FROM tone ORDER BY id")
}

#[test]
fn an_unusable_reply_is_retried_then_fails_and_is_never_a_verdict() {
    let server = Scripted::start(|call| match (call.prompt().contains("Hurry"), call.repeat) {
        (true, 0) => (200, completion(&tone("Hurry").to_string(), "length").to_string()),
        (true, 1) => answer(&json!({ "rationale": "?", "tone": "curt" })),
        (true, 2) => (200, json!({ "choices": [{ "message": { "refusal": "No." } }] }).to_string()),
        _ => well(call),
    });
    let (workspace, setting) = (workspace(), server.setting());
    workspace.ok(with(&[&setting]));
    assert_eq!(outcomes(&workspace), ["kind", "failed", "kind"]);
    assert_contains(
        workspace.value("SELECT reason FROM tone WHERE id = 2").as_str().unwrap(),
        &["3 tries", "refused"],
    );

    let calls = server.take_calls();
    assert_eq!(calls.len(), 5);
    assert!(
        calls
            .iter()
            .any(|call| call.body.to_string().contains("could not be used: it was cut short"))
    );
    workspace.ok(with(&[&setting]));
    assert_eq!(server.take_calls().len(), 0);

    let mended = Scripted::start(well);
    workspace.ok(with(&[&mended.setting()]).into_iter().chain(["--retry-failed"]));
    assert_eq!(outcomes(&workspace), ["kind", "rude", "kind"]);
    assert_eq!(workspace.column("SELECT prompt_tokens FROM tone ORDER BY id"), [100, 300, 100]);
}

#[test]
fn a_plan_spends_nothing_and_a_budget_stops_where_the_next_run_goes_on() {
    let (server, workspace) = (Scripted::start(well), workspace());
    let setting = server.setting();
    let plan = workspace.ok(["plan"].into_iter().chain(with(&[&setting]).into_iter().skip(1)));
    assert_contains(&plan.stdout, &["3 calls to small", "tokens"]);
    workspace.ok(with(&[&setting, "params.budget.tokens=500"]));
    assert_eq!(server.take_calls().len(), 0);

    let capped = with(&[&setting, "params.budget={calls=2}"]);
    assert_contains(&workspace.ok(&capped).stderr, &["the budget is spent"]);
    assert_eq!(server.take_calls().len(), 2);
    assert_eq!(
        workspace.column("SELECT reason FROM tone WHERE status = 'pending'"),
        ["budget_spent"]
    );
    workspace.ok(&capped);
    assert_eq!(server.take_calls().len(), 1);
    assert_eq!(outcomes(&workspace), ["kind", "rude", "kind"]);
}

#[test]
fn a_key_goes_only_to_its_own_endpoint_and_is_never_written() {
    let echo = |call: &Call| {
        (401, format!("bad key: {}", call.authorization.as_deref().unwrap_or_default()))
    };
    let (general, own, workspace) = (Scripted::start(echo), Scripted::start(well), workspace());
    let run = |settings: &[&str]| {
        let variables = [
            ("OPENAI_BASE_URL", general.url.as_str()),
            ("OPENAI_API_KEY", KEY),
            ("OTHER_KEY", "other"),
        ];
        output(workspace.command().envs(variables).args(with(settings)))
    };

    let refused = run(&["params.endpoint_defaults.concurrency=1"]);
    assert_eq!(refused.code, Some(1));
    assert_contains(&refused.stderr, &["401", "hint: check the key"]);
    assert!(!refused.stderr.contains(KEY));
    let calls = general.take_calls();
    assert_eq!(calls.len(), 1, "a refused key stops the stage");
    assert_eq!(calls[0].authorization, Some(format!("Bearer {KEY}")));
    assert_eq!(calls[0].body["response_format"]["type"], "json_schema");

    let url = format!("params.endpoints.small.url={}", own.url);
    run(&[&url, "params.budget.calls=1", "params.endpoints.small.output=json_object"]);
    run(&[
        &url,
        "params.budget.calls=2",
        "params.endpoints.small.key_env=OTHER_KEY",
        "params.endpoints.small.output=prompt",
    ]);
    let calls = own.take_calls();
    assert_eq!(
        (&calls[0].authorization, &calls[0].body["response_format"]),
        (&None, &json!({ "type": "json_object" }))
    );
    assert_eq!(
        (calls[1].authorization.as_deref(), calls[1].body.get("response_format")),
        (Some("Bearer other"), None)
    );
    assert_eq!(outcomes(&workspace), ["kind", "rude", "kind"], "no row was marked as failed");
    let found = output(Command::new("grep").args(["-rlF", KEY]).arg(workspace.path("")));
    assert_eq!((found.code, found.stdout.as_str()), (Some(1), ""));
}

#[test]
fn a_model_needs_an_endpoint_and_the_second_must_be_another() {
    assert_contains(&workspace().fails(RUN), &["no endpoint is set", "OPENAI_BASE_URL"]);
    assert_contains(
        &workspace().fails(RUN.into_iter().chain(["--model", "small"])),
        &["the same model"],
    );
}

#[test]
fn batch_files_go_out_and_come_back() {
    let workspace = workspace();
    let round = |name: &str, reply: &dyn Fn(&str) -> Value, run: &[&str]| {
        let requests = workspace.read("batch/tone.requests.jsonl");
        let lines = requests.lines().rev().map(|line| {
            let request: Value = serde_json::from_str(line).unwrap();
            assert_eq!(
                (&request["method"], &request["url"]),
                (&json!("POST"), &json!("/v1/chat/completions"))
            );
            let body = completion(&reply(line).to_string(), "stop");
            let response = json!({ "status_code": 200, "body": body });
            format!(
                "{}\r\n",
                json!({ "custom_id": request["custom_id"], "response": response, "error": null })
            )
        });
        workspace.write(
            &format!("batch/{name}.jsonl"),
            format!("\u{feff}{}{{\"cut", lines.collect::<String>()),
        );
        assert_contains(&workspace.ok(run).stderr, &["skipped 1 such lines"]);
        requests.lines().count()
    };
    let spoilt = |line: &str| if line.contains("Hurry") { json!({}) } else { tone(line) };

    let run = with(&["params.batch=batch"]);
    workspace.ok(&run);
    assert_eq!(outcomes(&workspace), ["pending"; 3]);
    assert_eq!(round("first", &spoilt, &run), 3);
    assert_eq!(outcomes(&workspace), ["kind", "pending", "kind"]);
    assert_eq!([round("second", &spoilt, &run), round("third", &spoilt, &run)], [1, 1]);
    assert_eq!(outcomes(&workspace), ["kind", "failed", "kind"]);

    let retry = [run, vec!["--retry-failed"]].concat();
    workspace.ok(&retry);
    assert_eq!(round("fourth", &tone, &retry), 1);
    assert_eq!(outcomes(&workspace), ["kind", "rude", "kind"]);
    assert!(!workspace.path("batch/tone.requests.jsonl").exists());
}

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

#[test]
#[ignore = "needs llama.cpp"]
fn a_real_llama_cpp_server_answers_a_rubric() {
    let dir = shared_dir("model-server");
    succeed(Command::new(project_root().join(".ci/model-server")).arg(&dir));
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let mut command = Command::new(dir.join("llama/bin/llama-server"));
    command.arg("--model").arg(dir.join("model.gguf")).args([
        "--host",
        "127.0.0.1",
        "--port",
        &port,
    ]);
    command.args(["--threads", "1", "--parallel", "1", "--ctx-size", "2048", "--api-key", KEY]);
    let mut server = Running(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    let client = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
    while !client
        .get(format!("http://127.0.0.1:{port}/health"))
        .send()
        .is_ok_and(|reply| reply.status().is_success())
    {
        assert!(server.0.try_wait().unwrap().is_none(), "llama-server stopped");
        std::thread::sleep(Duration::from_millis(100));
    }

    let workspace = workspace();
    let variables = [
        ("OPENAI_BASE_URL", format!("http://127.0.0.1:{port}/v1")),
        ("OPENAI_API_KEY", KEY.to_owned()),
    ];
    let settings = [
        "params.endpoint_defaults.reply_tokens=150",
        "params.endpoint_defaults.extra={temperature=0}",
    ];
    succeed(workspace.command().envs(variables).args(with(&settings)));
    let answered = "SELECT count(*) FROM tone WHERE tone IN ('kind', 'rude') AND rationale <> '' AND completion_tokens > 5";
    assert_eq!(workspace.value(answered), 3, "{:?}", workspace.sql("SELECT * FROM tone"));
}
