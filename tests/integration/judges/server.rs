//! A chat server on loopback whose replies a test scripts.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde_json::{Value, json};
use tiny_http::{Header, Response, Server};

#[derive(Clone)]
pub struct Call {
    pub body: Value,
    pub authorization: Option<String>,
    /// How many calls came before with the same model and prompt.
    pub repeat: usize,
    pub at: Instant,
}

impl Call {
    pub fn model(&self) -> &str {
        self.body["model"].as_str().unwrap()
    }

    /// Without the reminder that a retry adds.
    pub fn prompt(&self) -> &str {
        let prompt = self.body["messages"][1]["content"].as_str().unwrap();
        prompt.split("\n\nAn earlier reply").next().unwrap()
    }

    /// Whether this is the cheap call that tests an endpoint.
    pub fn is_check(&self) -> bool {
        self.prompt().starts_with("This only tests the connection")
    }

    pub fn asks_for(&self, key: &str) -> bool {
        self.body["messages"][0]["content"].as_str().unwrap().contains(&format!("- \"{key}\":"))
    }
}

pub fn completion(content: &str, finish_reason: &str) -> Value {
    json!({
        "choices": [{ "message": { "role": "assistant", "content": content }, "finish_reason": finish_reason }],
        "usage": { "prompt_tokens": 100, "completion_tokens": 10 },
    })
}

pub fn answer(answer: &Value) -> (u16, String) {
    (200, completion(&answer.to_string(), "stop").to_string())
}

pub struct Scripted {
    pub url: String,
    calls: Arc<Mutex<Vec<Call>>>,
    server: Arc<Server>,
}

impl Scripted {
    /// The endpoint passes its checks, which `script` does not see and no call records.
    pub fn start(script: impl Fn(&Call) -> (u16, String) + Send + 'static) -> Self {
        Self::serve(false, script)
    }

    pub fn with_checks(script: impl Fn(&Call) -> (u16, String) + Send + 'static) -> Self {
        Self::serve(true, script)
    }

    fn serve(sees_checks: bool, script: impl Fn(&Call) -> (u16, String) + Send + 'static) -> Self {
        let server = Arc::new(Server::http("127.0.0.1:0").unwrap());
        let calls = Arc::new(Mutex::new(Vec::<Call>::new()));
        let scripted = Self {
            url: format!("http://{}/v1", server.server_addr()),
            calls: calls.clone(),
            server: server.clone(),
        };
        std::thread::spawn(move || {
            for mut request in server.incoming_requests() {
                assert_eq!(request.url(), "/v1/chat/completions");
                let header =
                    request.headers().iter().find(|header| header.field.equiv("authorization"));
                let authorization = header.map(|header| header.value.to_string());
                let body = serde_json::from_reader(request.as_reader()).unwrap();
                let mut call = Call { body, authorization, repeat: 0, at: Instant::now() };
                let mut calls = calls.lock().unwrap();
                call.repeat = calls
                    .iter()
                    .filter(|c| c.model() == call.model() && c.prompt() == call.prompt())
                    .count();
                let is_seen = sees_checks || !call.is_check();
                let (status, text) = if is_seen { script(&call) } else { answer(&json!({})) };
                calls.extend(is_seen.then_some(call));
                // Each connection takes a thread of a small pool, so none is kept open.
                let reply = ["retry-after-ms: 1", "connection: close"]
                    .into_iter()
                    .fold(Response::from_string(text), |reply, h| {
                        reply.with_header(h.parse::<Header>().unwrap())
                    });
                request.respond(reply.with_status_code(status)).ok();
            }
        });
        scripted
    }

    /// The calls since this was last asked.
    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.calls.lock().unwrap())
    }

    /// The `--set` value that points every model here.
    pub fn setting(&self) -> String {
        format!("params.endpoint_defaults.url={}", self.url)
    }
}

impl Drop for Scripted {
    fn drop(&mut self) {
        self.server.unblock();
    }
}
