//! Providers' names and prices, and each one's way of refusing, as its documentation or its users report it.

use std::time::Duration;

use serde_json::{Value, json};

use super::operator::{outcomes, tone, well, with, workspace};
use super::server::{Call, Scripted, completion};
use crate::support::{Workspace, assert_contains, output, succeed};

const ONE_AT_A_TIME: &str = "params.endpoint_defaults.concurrency=1";
const ANSWERS: [&str; 3] = ["kind", "rude", "kind"];

fn error(status: u16, error: Value) -> (u16, String) {
    (status, json!({ "error": error }).to_string())
}

/// Gemini's errors come in a list.
fn gemini(status: u16, message: &str, details: Value) -> (u16, String) {
    (
        status,
        json!([{ "error": { "code": status, "message": message, "details": details } }])
            .to_string(),
    )
}

fn limits(calls: &[Call]) -> Vec<u64> {
    calls.iter().map(|call| call.body["max_tokens"].as_u64().unwrap()).collect()
}

fn reason(workspace: &Workspace) -> String {
    workspace.value("SELECT reason FROM tone WHERE id = 2").as_str().unwrap().to_owned()
}

/// Points every built-in provider at `server`, and adds a stage for the second model.
fn two_judges(server: &Scripted) -> Workspace {
    let workspace = workspace();
    let tables = ["openai", "anthropic", "gemini", "deepseek", "zai", "openrouter", "lab"]
        .map(|name| format!("[{name}]\nurl = '{}'\n", server.url));
    workspace.write("pipelines/providers.toml", tables.concat());
    let second = "[stage.again]\nop = 'judge'\nmodel = 2\nrubric = 'tone.md'\n\
        input = \"SELECT id, 'Cheers' AS title FROM tone WHERE id = 1\"\n";
    workspace.write("tone.toml", workspace.read("tone.toml") + second);
    workspace
}

#[test]
fn an_endpoint_that_stops_serving_stops_the_run_and_marks_no_row() {
    let said = |status, message: &str| error(status, json!({ "message": message }));
    let daily =
        json!([{ "violations": [{ "quotaId": "GenerateRequestsPerDayPerProjectPerModel" }] }]);
    // Each with its hint, and the calls that it takes: where the prompt may be the cause, a check follows.
    let refusals = [
        (error(429, json!({ "code": "insufficient_quota" })), "add credit", 1),
        (error(429, json!({ "code": "1113", "message": "Insufficient balance" })), "add credit", 1),
        (said(400, "Your credit balance is too low to access the Anthropic API."), "add credit", 2),
        (error(200, json!({ "code": 402, "message": "Insufficient credits" })), "add credit", 1),
        (gemini(429, "You exceeded your current quota", daily), "wait for the quota", 1),
        (gemini(400, "API key not valid. Please pass a valid API key.", json!([])), "its key", 2),
        (said(400, "Model Not Exist"), "the model's name, and", 2),
        (said(400, "Unsupported value: 'temperature' does not support 0"), "and extra", 2),
        (said(400, "This response_format type is unavailable now"), "json_object", 2),
        (said(400, "In words that nobody has seen yet"), "refuses any prompt", 2),
        (said(529, "Overloaded"), "when the server is up", 10),
        (said(429, "Too many requests"), "lower concurrency", 10),
        ((200, "<html>".to_owned()), "ends in /v1", 4),
    ];
    let workspace = workspace();
    for (index, (refusal, hint, calls)) in refusals.into_iter().enumerate() {
        let server = Scripted::with_checks(move |call| match call.prompt().contains("Thanks") {
            true => well(call),
            false => refusal.clone(),
        });
        assert_contains(&workspace.fails(with(&[&server.setting(), ONE_AT_A_TIME])), &[hint]);
        assert_eq!(server.take_calls().len(), calls + usize::from(index == 0), "{hint}");
    }
    let mended = Scripted::start(well);
    workspace.ok(with(&[&mended.setting()]));
    assert_eq!(outcomes(&workspace), ANSWERS);
    let calls = mended.take_calls();
    assert!(
        calls.len() == 2 && calls.iter().all(|call| !call.body.to_string().contains("An earlier"))
    );
}

#[test]
fn a_second_model_that_is_not_served_is_found_before_the_first_is_paid() {
    let server = Scripted::with_checks(|call| match call.model() {
        "typo" => error(400, json!({ "code": "1211", "message": "Unknown Model" })),
        _ => well(call),
    });
    let workspace = two_judges(&server);
    let run = |second| ["run", "tone.toml", "--model=lab/first", second];
    assert_contains(&workspace.fails(run("--model=lab/typo")), &["`lab/typo`", "model's name"]);
    assert_eq!(Vec::from_iter(server.take_calls().iter().map(Call::is_check)), [true]);

    workspace.ok(run("--model=lab/second"));
    let checks = Vec::from_iter(server.take_calls().iter().map(Call::is_check));
    assert_eq!(checks, [true, false, false, false, false]);
    workspace.ok(run("--model=lab/second"));
    assert!(server.take_calls().is_empty());
}

#[test]
fn a_rate_limit_in_the_body_is_waited_for_and_the_prompt_stays() {
    let server = Scripted::start(|call| match (call.prompt().contains("Hurry"), call.repeat) {
        (true, 0) => {
            let wait = json!([{ "@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "1s" }]);
            gemini(429, "You exceeded your current quota, please check your billing details.", wait)
        }
        (true, 1) => error(200, json!({ "code": 429, "message": "Provider returned error" })),
        (true, 2) => {
            let mut half = completion("{", "error");
            half["choices"][0]["error"] = json!({ "code": 502, "message": "Provider went away" });
            (200, half.to_string())
        }
        _ => well(call),
    });
    let workspace = workspace();
    workspace.ok(with(&[&server.setting()]));
    assert_eq!(outcomes(&workspace), ANSWERS);
    let mut calls = server.take_calls();
    calls.retain(|call| call.prompt().contains("Hurry"));
    assert!(calls.len() == 4 && calls.iter().all(|call| call.body == calls[0].body));
    assert!(calls[1].at - calls[0].at >= Duration::from_secs(1));
}

#[test]
fn a_row_that_stays_rate_limited_waits_for_the_next_run() {
    let server = Scripted::start(|call| match call.prompt().contains("Hurry") && call.repeat < 5 {
        true => error(429, json!({ "message": "Rate limit reached" })),
        false => well(call),
    });
    let workspace = workspace();
    workspace.ok(with(&[&server.setting()]));
    assert_eq!(reason(&workspace), "rate_limited");
    workspace.ok(with(&[&server.setting()]));
    assert_eq!(outcomes(&workspace), ANSWERS);
}

#[test]
fn a_moderated_prompt_fails_alone() {
    let server = Scripted::start(|call| match call.prompt().contains("Hurry") {
        true => {
            let metadata =
                json!({ "reasons": ["harassment"], "flagged_input": "my credit balance" });
            error(
                403,
                json!({ "code": 403, "message": "Your input was flagged", "metadata": metadata }),
            )
        }
        false => well(call),
    });
    let workspace = workspace();
    workspace.ok(with(&[&server.setting()]));
    assert_eq!(outcomes(&workspace), ["kind", "failed", "kind"]);
    assert_contains(&reason(&workspace), &["403", "flagged"]);
}

/// A model that needs `thoughts` tokens for the second row, on a server with `room` for a reply.
fn thinker(thoughts: u64, room: u64) -> Scripted {
    Scripted::start(move |call| match call.body["max_tokens"].as_u64().unwrap() {
        limit if limit > room => {
            let message = format!("This model's maximum context length is {room} tokens.");
            (400, json!({ "object": "error", "message": message, "code": 400 }).to_string())
        }
        limit if limit < thoughts && call.prompt().contains("Hurry") => {
            (200, completion("", "length").to_string())
        }
        _ => well(call),
    })
}

#[test]
fn the_limit_on_a_reply_grows_for_thoughts_and_shrinks_to_fit() {
    for (thoughts, room, expected) in [
        (20_000, 100_000, &[8000, 8000, 16_000, 32_000, 32_000][..]),
        (5000, 7000, &[8000, 4000, 8000, 4000, 6000, 8000, 4000]),
    ] {
        let (server, workspace) = (thinker(thoughts, room), workspace());
        workspace.ok(with(&[&server.setting(), ONE_AT_A_TIME]));
        assert_eq!(outcomes(&workspace), ANSWERS);
        assert_eq!(limits(&server.take_calls()), expected);
    }
    for (room, hint) in [(100_000, "raise reply_tokens"), (10, "lower prompt_tokens")] {
        let (server, workspace) = (thinker(50_000, room), workspace());
        workspace.ok(with(&[&server.setting()]));
        assert_contains(&reason(&workspace), &[hint]);
    }
}

#[test]
fn each_provider_gets_its_own_key_and_output_mode() {
    let server = Scripted::start(well);
    let workspace = two_judges(&server);
    let providers = [
        ("openai", "OPENAI_API_KEY", json!("json_schema"), "max_completion_tokens"),
        ("anthropic", "ANTHROPIC_API_KEY", Value::Null, "max_tokens"),
        ("gemini", "GEMINI_API_KEY", json!("json_object"), "max_tokens"),
        ("deepseek", "DEEPSEEK_API_KEY", json!("json_object"), "max_tokens"),
        ("zai", "ZAI_API_KEY", json!("json_object"), "max_tokens"),
        ("openrouter", "OPENROUTER_API_KEY", json!("json_schema"), "max_tokens"),
    ];
    for pair in providers.chunks(2) {
        let mut run = workspace.command();
        run.args(["run", "tone.toml", "--set=params.endpoint_defaults.key_env=FOR_ANOTHER"]);
        for (name, variable, ..) in pair {
            run.arg(format!("--model={name}/maker/of-{name}")).env(variable, format!("for-{name}"));
        }
        succeed(&mut run);
        let calls = server.take_calls();
        for (name, _, mode, limit) in pair {
            let call =
                calls.iter().find(|call| call.model() == format!("maker/of-{name}")).unwrap();
            assert_eq!(call.authorization, Some(format!("Bearer for-{name}")));
            assert_eq!(
                (&call.body["response_format"]["type"], &call.body[limit]),
                (mode, &json!(8000))
            );
        }
    }

    let refusal = |model: &str| workspace.fails(["run", "tone.toml", "--model", model]);
    assert_contains(&refusal("anthropic/new"), &["ANTHROPIC_API_KEY is not set"]);
    assert_contains(&refusal("antropic/new"), &["no known provider", "did you mean `anthropic`"]);
    workspace.write("pipelines/providers.toml", "[lab]\nadress = 'here'");
    assert_contains(&refusal("lab/new"), &["providers.toml: [lab]", "unknown field `adress`"]);
}

#[test]
fn an_address_that_the_user_sets_gets_a_name_with_a_slash_whole() {
    let (own, provider) = (Scripted::start(well), Scripted::start(well));
    let workspace = two_judges(&provider);
    let run = |model: &str| {
        let mut run = workspace.command();
        run.args(["run", "tone.toml", "--model", model]).env("DEEPSEEK_API_KEY", "for-deepseek");
        run
    };
    succeed(run("deepseek/one").env("OPENAI_BASE_URL", &own.url));
    succeed(&mut run("deepseek/one"));
    succeed(run("deepseek/two").args(["--set", &own.setting()]));
    let calls = own.take_calls();
    assert_eq!([calls[0].model(), calls[3].model()], ["deepseek/one", "deepseek/two"]);
    assert!(calls.iter().all(|call| call.authorization.is_none()));
    assert!(provider.take_calls().is_empty(), "an answer was paid for twice");

    succeed(
        run("deepseek/three")
            .args(["--unset=params.endpoint_defaults.url", "--set=params.batch=out"]),
    );
    assert_contains(&workspace.read("out/tone.requests.jsonl"), &[r#""model":"deepseek/three""#]);

    let unserved = Scripted::start(|_| error(404, json!({ "message": "No such model" })));
    let refused = output(
        run("deepseek/four").arg("--unset=params.batch").env("OPENAI_BASE_URL", &unserved.url),
    );
    assert_contains(&refused.stderr, &["unset OPENAI_BASE_URL"]);
}

#[test]
fn spend_is_shown_at_the_prices_given_with_thoughts_counted() {
    let server = Scripted::start(|call| {
        let mut reply = completion(&tone(call.prompt()).to_string(), "stop");
        reply["usage"]["total_tokens"] = 1100.into();
        (200, reply.to_string())
    });
    let (workspace, setting) = (workspace(), server.setting());
    let run = with(&[&setting, "params.endpoints.small.prices={input=1000, output=100}"]);
    let plan = workspace.ok(["plan"].into_iter().chain(run.iter().copied().skip(1)));
    assert_contains(&plan.stdout, &["$0.", " to $2."]);
    assert_contains(
        &workspace.ok(&run).stderr,
        &["small: 3 call(s), 300 tokens in and 3,000 out, $0.60"],
    );
    assert!(!workspace.ok(&run).stderr.contains("call(s)"));
    let unpriced = workspace.ok(["run", "tone.toml", "--model=other"]).stderr;
    assert_contains(&unpriced, &["other: 3 call(s), 300 tokens in and 3,000 out\n", "`prices`"]);
    assert_contains(&workspace.fails(with(&["params.endpoints.small.prices=3"])), &["prices"]);
}
