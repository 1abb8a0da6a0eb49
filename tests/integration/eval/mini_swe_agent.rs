//! The real mini-swe-agent, started as docs/agents.md says, against a scripted model.

use std::sync::mpsc;
use std::thread;

use serde_json::{Value, json};
use tiny_http::{Header, Response, Server};

use super::{BASE, RIGHT, SLUGS, scored};
use crate::support::{Workspace, assert_contains, python_clients, succeed};

/// Answers each chat request with the next of `commands`, and passes on what it was sent.
fn scripted_model(commands: Vec<String>) -> (String, mpsc::Receiver<String>) {
    let server = Server::http("127.0.0.1:0").unwrap();
    let url = format!("http://{}/v1", server.server_addr());
    let (sender, requests) = mpsc::channel();
    thread::spawn(move || {
        for (step, (command, mut request)) in
            commands.into_iter().zip(server.incoming_requests()).enumerate()
        {
            let body: Value = serde_json::from_reader(request.as_reader()).unwrap();
            let key = request.headers().iter().find(|header| header.field.equiv("authorization"));
            sender.send(format!("{} {}", key.unwrap().value, body["messages"])).unwrap();
            let function =
                json!({"name": "bash", "arguments": json!({"command": command}).to_string()});
            let call =
                json!({"id": format!("call_{step}"), "type": "function", "function": function});
            let message = json!({"role": "assistant", "content": "Next.", "tool_calls": [call]});
            let reply = json!({
                "id": "chatcmpl-1", "object": "chat.completion", "created": 0, "model": body["model"],
                "choices": [{"index": 0, "finish_reason": "tool_calls", "message": message}],
                "usage": {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100},
            });
            let is_json: Header = "Content-Type: application/json".parse().unwrap();
            request.respond(Response::from_string(reply.to_string()).with_header(is_json)).unwrap();
        }
    });
    (url, requests)
}

#[test]
#[ignore = "needs large Python clients"]
fn mini_swe_agent_solves_a_demo_instance() {
    let (url, requests) = scripted_model(vec![
        format!("sed -i \"s/{BASE}/{RIGHT}/\" tidbits/slugs.py"),
        "python -m pytest -q tests/test_slugs.py".to_owned(),
        "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT".to_owned(),
    ]);
    let agent = format!(
        "OPENAI_BASE_URL={url} MSWEA_CONFIGURED=true MSWEA_COST_TRACKING=ignore_errors \
         LITELLM_LOCAL_MODEL_COST_MAP=True mini --yolo --exit-immediately --model openai/gpt-4o \
         --cost-limit 10 --config mini.yaml --config environment.timeout=600 \
         --task \"$FORESIGHT_STATEMENT\" --output \"$FORESIGHT_OUTPUT/trajectory.json\""
    );
    let path =
        format!("{}:{}", std::env::var("PATH").unwrap(), python_clients("readers").display());
    let workspace = Workspace::with_demo();
    let mut command = workspace.command();
    command.args(["eval", "--run", "mini", "--only", SLUGS, "--agent", &agent, "--timeout", "600"]);
    command.args(["--endpoint", &url, "--secret", "OPENAI_API_KEY"]);
    let output = succeed(command.env("OPENAI_API_KEY", "made-up-key").env("PATH", path));

    assert_eq!(scored(&workspace, "mini"), ["graded 100 100"], "{}", output.stderr);
    assert_contains(
        &requests.try_iter().last().unwrap(),
        &["Bearer made-up-key", "Hello, World!", "1 passed"],
    );
    let result = workspace.sql("SELECT * FROM results WHERE run = 'mini'").remove(0);
    let log = result["agent_log"].as_str().unwrap();
    let trajectory = workspace.read(&format!("data/store/{log}/turn-1/files/trajectory.json"));
    let info = &serde_json::from_str::<Value>(&trajectory).unwrap()["info"];
    assert_eq!([&result["exit_code"], &info["exit_status"]], [&json!(0), &json!("Submitted")]);
    let limits =
        [&info["config"]["agent"]["cost_limit"], &info["config"]["environment"]["timeout"]];
    assert_eq!(limits, [&json!(10.0), &json!(600)]);
    assert_eq!([&result["input_tokens"], &result["output_tokens"]], [3000.0, 300.0]);
    assert!(result["detail"].is_null());
    // It writes 0 where it has no price for the model, which is no cost.
    let reported = info["model_stats"]["instance_cost"].as_f64().unwrap();
    assert_eq!(result["cost_usd"].as_f64(), (reported > 0.0).then_some(reported));
}

#[test]
fn a_turn_that_ends_at_the_agents_own_cap_says_so() {
    let workspace = Workspace::with_demo();
    let trajectory = json!({
        "trajectory_format": "mini-swe-agent-1.1",
        "info": {"exit_status": "LimitsExceeded", "model_stats": {"instance_cost": 3.1}},
        "messages": [{"role": "exit", "content": "LimitsExceeded"}],
    });
    workspace
        .write("agent.sh", format!("echo '{trajectory}' > \"$FORESIGHT_OUTPUT/trajectory.json\""));
    let output = workspace.ok(["eval", "--run=capped", "--only", SLUGS, "--agent=sh agent.sh"]);
    assert_contains(&output.stderr, &["a limit of its own ended the agent's turn 1 time(s)"]);
    assert_eq!(
        workspace.value("SELECT detail FROM results WHERE run = 'capped'"),
        "stopped at a limit of its own (LimitsExceeded)"
    );
}
