//! A blocking HTTP client that retries, bounds what it reads and keeps its token to one origin.

use std::io::Read;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use backon::{BackoffBuilder, ExponentialBuilder};
use chrono::{DateTime, Utc};
use reqwest::header::{HeaderMap, HeaderValue};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tracing::info;
use url::{Host, Url};

use super::error::problem;

const MAX_REDIRECTS: usize = 5;
/// Shorter tokens are placeholders such as `none`, which a good reply may hold as plain words.
const SHORTEST_REAL_TOKEN: usize = 16;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// For one request.
    pub timeout: Duration,
    /// How often one request is sent before its last reply or error stands.
    pub attempts: usize,
    pub max_bytes: u64,
    /// A server that asks for a longer pause is not waited for.
    pub max_wait: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(120),
            attempts: 5,
            max_bytes: 64 << 20,
            max_wait: Duration::from_secs(3700),
        }
    }
}

impl Limits {
    /// For a check that someone is waiting for.
    pub fn once() -> Self {
        Self { timeout: Duration::from_secs(30), attempts: 1, ..Self::default() }
    }
}

/// Whether to send a request again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Retry {
    No,
    Backoff,
    After(Duration),
}

/// The usual rule: time-outs, conflicts, rate limits and server faults pass.
pub fn transient(response: &Response) -> Retry {
    match response.status {
        408 | 409 | 429 | 500..=599 => response.retry_after().map_or(Retry::Backoff, Retry::After),
        _ => Retry::No,
    }
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub body: Vec<u8>,
    headers: HeaderMap,
    url: Url,
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok().map(str::trim)
    }

    pub fn text(&self) -> String {
        super::text::decode(&self.body)
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.body)
            .with_context(|| format!("{} did not answer with the expected JSON", shown(&self.url)))
    }

    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    pub fn success(self) -> Result<Self> {
        if self.is_success() { Ok(self) } else { Err(self.error()) }
    }

    /// Names the address, the status and the start of the body.
    pub fn error(&self) -> anyhow::Error {
        let words = self.text().split_whitespace().take(300).collect::<Vec<_>>().join(" ");
        let start: String = words.chars().filter(|c| !c.is_control()).take(300).collect();
        anyhow!("{} answered {}: {start}", shown(&self.url), self.status)
    }

    /// The pause that `retry-after-ms` or `retry-after` (seconds or a date) asks for.
    pub fn retry_after(&self) -> Option<Duration> {
        let seconds = |name: &str, scale: f64| {
            Duration::try_from_secs_f64(self.header(name)?.parse::<f64>().ok()? * scale).ok()
        };
        seconds("retry-after-ms", 0.001).or_else(|| seconds("retry-after", 1.0)).or_else(|| {
            Some(self.until(DateTime::parse_from_rfc2822(self.header("retry-after")?).ok()?.into()))
        })
    }

    /// How long until `moment` by the server's clock, which may differ from ours.
    pub fn until(&self, moment: DateTime<Utc>) -> Duration {
        let date = self.header("date").and_then(|date| DateTime::parse_from_rfc2822(date).ok());
        (moment - date.map_or_else(Utc::now, Into::into)).to_std().unwrap_or_default()
    }

    /// The next page, as the `Link` header gives it.
    pub fn next_page(&self) -> Option<String> {
        self.header("link")?.split('<').find_map(|link| {
            let (target, parameters) = link.split_once('>')?;
            let is_next =
                parameters.replace('"', "").split([';', ',']).any(|p| p.trim() == "rel=next");
            is_next.then(|| self.url.join(target).ok())?.map(String::from)
        })
    }
}

pub struct Client {
    inner: reqwest::blocking::Client,
    base: Url,
    token: Option<String>,
    headers: HeaderMap,
    limits: Limits,
}

impl Client {
    /// `token` is sent as a bearer token, and only to the scheme, host and port of `base_url`.
    pub fn new(base_url: &str, token: Option<&str>, limits: Limits) -> Result<Self> {
        let base = parse_url(base_url)?;
        let token = token.map(str::trim).filter(|token| !token.is_empty());
        if token.is_some_and(|token| !token.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(problem(
                format!(
                    "the token for {} holds a space or a character that is not ASCII",
                    shown(&base)
                ),
                "copy the token again, with nothing around it",
            ));
        }
        let mut builder = reqwest::blocking::Client::builder()
            .user_agent(concat!("foresight/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(limits.timeout.min(Duration::from_secs(20)))
            .timeout(limits.timeout);
        if is_loopback(&base) {
            builder = builder.no_proxy();
        }
        let token = token.map(str::to_owned);
        Ok(Self { inner: builder.build()?, base, token, headers: HeaderMap::new(), limits })
    }

    /// Adds a header to every request.
    pub fn with_header(mut self, name: &'static str, value: &'static str) -> Self {
        self.headers.insert(name, HeaderValue::from_static(value));
        self
    }

    /// Posts `body`, or gets if there is none, until `retry` accepts the reply or the attempts run
    /// out. The last reply is returned whatever its status; an error means that there was none.
    pub fn send(
        &self,
        url: &str,
        body: Option<&Value>,
        retry: impl Fn(&Response) -> Retry,
    ) -> Result<Response> {
        let url = parse_url(url)?;
        let mut pauses = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(250))
            .with_factor(3.0)
            .with_jitter()
            .with_max_times(self.limits.attempts.saturating_sub(1))
            .build();
        loop {
            let (result, verdict) = match self.follow_redirects(url.clone(), body) {
                Ok(response) => {
                    let verdict = retry(&response);
                    (Ok(response), verdict)
                }
                Err(Fault::Passing(error)) => (Err(error), Retry::Backoff),
                Err(Fault::Lasting(error)) => (Err(error), Retry::No),
            };
            let pause = match (verdict, pauses.next()) {
                (Retry::Backoff, Some(pause)) => pause.min(self.limits.max_wait),
                (Retry::After(pause), Some(_)) if pause <= self.limits.max_wait => pause,
                _ => {
                    return result.map_err(|error| {
                        anyhow!("{}: {}", shown(&url), self.redact(&format!("{error:#}")))
                    });
                }
            };
            if pause >= Duration::from_secs(10) {
                info!("waiting {} s for {}", pause.as_secs(), shown(&url));
            }
            std::thread::sleep(pause);
        }
    }

    fn follow_redirects(&self, mut url: Url, mut body: Option<&Value>) -> Result<Response, Fault> {
        for _ in 0..=MAX_REDIRECTS {
            let response = self.exchange(&url, body)?;
            let (301..=303 | 307 | 308, Some(location)) =
                (response.status, response.header("location"))
            else {
                return Ok(response);
            };
            url = redirect_target(&url, location).map_err(Fault::Lasting)?;
            body = body.filter(|_| response.status != 303);
        }
        Err(Fault::Lasting(anyhow!("more than {MAX_REDIRECTS} redirects")))
    }

    fn exchange(&self, url: &Url, body: Option<&Value>) -> Result<Response, Fault> {
        let mut request = match body {
            Some(body) => self.inner.post(url.clone()).json(body),
            None => self.inner.get(url.clone()),
        };
        request = request.headers(self.headers.clone());
        if let Some(token) = self.token.as_ref().filter(|_| url.origin() == self.base.origin()) {
            request = request.bearer_auth(token);
        }
        let reply = request.send().map_err(|error| Fault::Passing(error.without_url().into()))?;
        let (status, headers) = (reply.status().as_u16(), reply.headers().clone());

        let limit = self.limits.max_bytes;
        let too_large = || Fault::Lasting(anyhow!("the reply is larger than {limit} bytes"));
        if reply.content_length().is_some_and(|length| length > limit) {
            return Err(too_large());
        }
        let mut body = Vec::new();
        reply
            .take(limit + 1)
            .read_to_end(&mut body)
            .map_err(|error| Fault::Passing(error.into()))?;
        if body.len() as u64 > limit {
            return Err(too_large());
        }

        let mut response = Response { status, body, headers, url: url.clone() };
        if let Some(token) = &self.token
            && (token.len() >= SHORTEST_REAL_TOKEN || !response.is_success())
            && memchr::memmem::find(&response.body, token.as_bytes()).is_some()
        {
            response.body = self.redact(&response.text()).into_bytes();
        }
        Ok(response)
    }

    fn redact(&self, text: &str) -> String {
        match &self.token {
            // One or two letters would be found in every word.
            Some(token) if token.len() > 3 => text.replace(token, "[token]"),
            _ => text.to_owned(),
        }
    }
}

/// Why a request brought no reply.
enum Fault {
    Passing(anyhow::Error),
    Lasting(anyhow::Error),
}

/// An `http` or `https` address, or an error that does not repeat a password in it.
pub fn parse_url(text: &str) -> Result<Url> {
    match Url::parse(text.trim()) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        _ => Err(problem(
            format!("`{}` is not a web address", text.rsplit('@').next().unwrap_or_default()),
            "write it in full, starting with https:// or http://",
        )),
    }
}

fn redirect_target(from: &Url, location: &str) -> Result<Url> {
    let target = from.join(location).context("a redirect to an invalid address")?;
    if target.scheme() != "https" && target.scheme() != from.scheme() {
        bail!("refused a redirect to {}, which is not encrypted", shown(&target));
    }
    Ok(target)
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// The address without the parts that can hold a secret: the user, the password and the query.
pub fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_past_the_limit_is_refused_whether_or_not_it_gives_its_length() {
        let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
        let url = format!("http://{}", server.server_addr());
        std::thread::spawn(move || {
            for (request, length) in server.incoming_requests().zip([Some(101), None]) {
                let body =
                    std::io::repeat(b'x').take(length.map_or(u64::MAX, |length| length as u64));
                let _ = request.respond(tiny_http::Response::new(
                    200.into(),
                    Vec::new(),
                    body,
                    length,
                    None,
                ));
            }
        });
        let client =
            Client::new(&url, None, Limits { max_bytes: 100, ..Limits::default() }).unwrap();
        for _ in 0..2 {
            let refusal = client.exchange(&client.base, None);
            assert!(
                matches!(refusal, Err(Fault::Lasting(why)) if why.to_string().contains("larger than 100 bytes"))
            );
        }
    }
}
