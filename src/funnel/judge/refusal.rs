//! What a server means when it does not answer. Each provider has its own way to say so.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use serde_json::Value;

use crate::engine::http::Response;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    NoCredit,
    /// The prompt and the limit on the reply do not fit, together or alone.
    TooLong,
    RateLimit,
    ServerFault,
    OutputMode,
    Parameter,
    Key,
    Model,
    Other,
}

pub struct Refusal {
    /// That of the error itself, where one comes inside a 200.
    pub status: u16,
    pub cause: Cause,
    /// The pause that it asks for.
    pub wait: Option<Duration>,
}

impl Refusal {
    pub fn of(response: &Response) -> Option<Self> {
        let mut refusal = Self::read(response.status, &response.text())?;
        refusal.wait = refusal.wait.max(response.retry_after());
        Some(refusal)
    }

    fn read(status: u16, text: &str) -> Option<Self> {
        let body: Value = serde_json::from_str(text).unwrap_or_default();
        // Gemini puts its error in a list, and OpenRouter may put it beside half an answer.
        let places = ["/error", "/0/error", "/choices/0/error"];
        let error = places.into_iter().filter_map(|at| body.pointer(at)).find(|e| !e.is_null());
        let status = match (status, error) {
            (200..300, None) => return None,
            (200..300, Some(error)) => match error["code"].as_u64() {
                Some(code @ 400..600) => code as u16,
                _ => 502,
            },
            _ => status,
        };
        // A moderator quotes the prompt, whose words say nothing of the cause.
        let is_moderated = error.is_some_and(|error| error["metadata"]["reasons"].is_array());
        let cause = if is_moderated { Cause::Other } else { cause(status, text) };
        Some(Self { status, cause, wait: wait(text) })
    }

    /// Whether no prompt would fare better. The words of a 400 do not settle that: it may quote one.
    pub fn is_of_the_endpoint(&self) -> bool {
        matches!((self.status, self.cause), (401 | 402 | 404 | 405, _) | (429, Cause::NoCredit))
    }
}

fn cause(status: u16, text: &str) -> Cause {
    static SIGNS: LazyLock<[(Cause, Regex); 6]> = LazyLock::new(|| {
        [
            (Cause::NoCredit, r#"insufficient_quota|credit balance|"1113"|PerDay|per-day"#),
            (
                Cause::TooLong,
                r"context.(length|size|window|limit)|(prompt|input|request|tokens'?) (is )?too (long|large)|max_\w*tokens.*(range|maximum|must be (<|less|at most))",
            ),
            (Cause::OutputMode, "response_format|json_schema|response_schema"),
            (Cause::Parameter, "unsupported.(parameter|value)|unknown (name|parameter)"),
            (Cause::Key, "api.key"),
            (Cause::Model, "model.*not.(exist|found)|(unknown|invalid|valid) model|model name"),
        ]
        .map(|(cause, signs)| (cause, Regex::new(&format!("(?i){signs}")).expect("a valid pattern")))
    });
    let said = SIGNS.iter().find(|(_, signs)| signs.is_match(text)).map(|(cause, _)| *cause);
    match (status, said) {
        (401, _) => Cause::Key,
        (402, _) | (_, Some(Cause::NoCredit)) => Cause::NoCredit,
        (413, _) | (_, Some(Cause::TooLong)) => Cause::TooLong,
        (429, _) => Cause::RateLimit,
        (408 | 409 | 500.., _) => Cause::ServerFault,
        (404 | 405, _) => Cause::Model,
        (_, Some(cause)) => cause,
        (403, None) => Cause::Key,
        (_, None) => Cause::Other,
    }
}

/// The longest pause that the text names. Gemini gives it twice, and one of them is rounded down.
fn wait(text: &str) -> Option<Duration> {
    static PAUSE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"(?:retryDelay[\\":\s]+|(?:retry|try again) in )([\d.]+)(ms|s)"#;
        Regex::new(pattern).expect("a valid pattern")
    });
    let pause = |found: regex::Captures| {
        let scale = if &found[2] == "ms" { 0.001 } else { 1.0 };
        Duration::try_from_secs_f64(found[1].parse::<f64>().ok()? * scale).ok()
    };
    PAUSE.captures_iter(text).filter_map(pause).max()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(status: u16, message: &str) -> Refusal {
        Refusal::read(status, &json!({ "error": { "message": message } }).to_string()).unwrap()
    }

    #[test]
    fn a_limit_that_is_too_high_is_told_from_one_that_has_the_wrong_name() {
        for (status, message) in [
            (400, "This model's maximum context length is 4096 tokens."),
            (400, "the request exceeds the available context size, try increasing it"),
            (400, "prompt is too long: 103078 tokens > 102398 maximum"),
            (400, "max_tokens: 32000 > 8192, which is the maximum allowed"),
            (400, "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]"),
            (400, "max_tokens is too large: 32000."),
            (429, "Request too large for a-model on tokens per min (TPM)"),
        ] {
            assert_eq!(read(status, message).cause, Cause::TooLong, "{message}");
        }
        let renamed = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.";
        assert_eq!(read(400, renamed).cause, Cause::Parameter);
    }

    #[test]
    fn the_longest_pause_is_taken_and_an_absurd_one_is_not() {
        let wait = |message: &str| read(429, message).wait.map(|wait| wait.as_millis());
        assert_eq!(wait(r#"Please retry in 38.5s. {"retryDelay": "38s"}"#), Some(38_500));
        assert_eq!(wait("Please try again in 250ms."), Some(250));
        assert_eq!(wait(&format!("retry in {}s, or retry in 1.2.3s", "9".repeat(400))), None);
    }

    #[test]
    fn an_answer_that_speaks_of_errors_is_no_refusal() {
        let message = json!({ "content": "insufficient_quota: retry in 5s" });
        let reply = json!({ "error": null, "choices": [{ "message": message }] });
        assert!(Refusal::read(200, &reply.to_string()).is_none());
    }
}
