//! The Hub's API for one dataset, on loopback, as the documentation of the Hub and of its clients
//! describes it. It speaks HTTP by hand so that it can cut a connection.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub const ID: &str = "someone/chains";
pub const TOKEN: &str = "hf_made_up";

type Files = BTreeMap<String, Vec<u8>>;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Trouble {
    #[default]
    None,
    /// Every commit's connection is cut halfway through its body.
    CutUploads,
    /// The next commit lands, and its answer never arrives.
    LoseAnswer,
    /// Someone else's commit lands just before the next one.
    Race,
}

#[derive(Default)]
pub struct State {
    /// Empty until the repository is created.
    pub commits: Vec<Files>,
    pub tags: BTreeMap<String, usize>,
    pub private: bool,
    /// Whether it was private when each commit arrived.
    pub private_at_commits: Vec<bool>,
    /// Requests that could change something.
    pub writes: usize,
    pub trouble: Trouble,
}

pub struct Hub {
    pub url: String,
    state: Arc<Mutex<State>>,
}

struct Response {
    status: u16,
    headers: Vec<(&'static str, String)>,
    body: Vec<u8>,
}

impl Hub {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let hub = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            state: Arc::default(),
        };
        let state = hub.state.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = state.clone();
                std::thread::spawn(move || serve(&stream, &state));
            }
        });
        hub
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

/// Gives nothing where it cuts the connection.
fn serve(mut stream: &TcpStream, state: &Mutex<State>) -> Option<()> {
    let mut reader = BufReader::new(stream);
    let lines: Vec<String> =
        (&mut reader).lines().map_while(Result::ok).take_while(|l| !l.is_empty()).collect();
    let header = |name: &str| {
        let found = lines
            .iter()
            .filter_map(|l| l.split_once(": "))
            .find(|(key, _)| key.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value)
    };
    let mut words = lines.first()?.split([' ', '?']);
    let (method, path) = (words.next()?, words.next()?);
    let mut body = vec![0; header("content-length").map_or(0, |length| length.parse().unwrap())];
    let mut state = state.lock().unwrap();
    let is_commit = path.contains("/commit/");
    if is_commit && state.trouble == Trouble::CutUploads {
        let half = body.len() / 2;
        return reader.read_exact(&mut body[..half]).ok().and(None);
    }
    reader.read_exact(&mut body).ok()?;

    let is_card = path == "/api/validate-yaml";
    let is_write = !["GET", "HEAD"].contains(&method) && !is_card;
    state.writes += usize::from(is_write);
    let is_public = !state.private && !state.commits.is_empty() && path.contains(ID);
    let response = match header("authorization") {
        Some(given) if given != format!("Bearer {TOKEN}") => {
            refusal(401, "", "Invalid credentials in Authorization header")
        }
        _ if is_card => check_card(&body),
        None if is_write || !is_public => refusal(401, "", "Invalid username or password."),
        _ => state.answer(method, path, &body),
    };
    if is_commit && state.trouble == Trouble::LoseAnswer {
        state.trouble = Trouble::None;
        return None;
    }
    let headers: String =
        response.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let (status, length) = (response.status, response.body.len());
    write!(
        stream,
        "HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {length}\r\n{headers}\r\n"
    )
    .ok()?;
    stream.write_all(if method == "HEAD" { &[] } else { &response.body }).ok()
}

impl State {
    fn answer(&mut self, method: &str, path: &str, body: &[u8]) -> Response {
        let given: Value = serde_json::from_slice(body).unwrap_or_default();
        if path == "/api/repos/create" {
            assert_eq!(given["type"], "dataset");
            if !self.commits.is_empty() {
                return refusal(409, "", "You already created this dataset repo");
            }
            self.private = given["private"] == true;
            self.commits
                .push(Files::from([(".gitattributes".into(), b"*.parquet filter=lfs\n".into())]));
            return reply(json!({"url": format!("/datasets/{ID}")}));
        }
        let rest = path.trim_start_matches("/api").strip_prefix(&format!("/datasets/{ID}"));
        let Some(rest) = rest.filter(|_| !self.commits.is_empty()) else {
            return refusal(404, "RepoNotFound", "Repository not found");
        };
        let mut parts = rest.splitn(4, '/').skip(1);
        let (action, revision, file) = (parts.next(), parts.next().unwrap_or("main"), parts.next());
        if rest == ".git/info/lfs/objects/batch" {
            return reply(json!({"transfer": "basic", "objects": given["objects"]}));
        }
        let by_sha = (0..self.commits.len()).find(|&at| sha(at) == revision);
        let main = (revision == "main").then(|| self.commits.len() - 1);
        let Some(at) = main.or(self.tags.get(revision).copied()).or(by_sha) else {
            return refusal(404, "RevisionNotFound", "Invalid rev id");
        };
        let files = &self.commits[at];
        match (method, action) {
            ("GET", None | Some("revision")) => {
                let siblings: Vec<_> =
                    files.keys().map(|path| json!({"rfilename": path})).collect();
                reply(
                    json!({"id": ID, "sha": sha(at), "private": self.private, "siblings": siblings}),
                )
            }
            ("GET", Some("tree")) => {
                reply(files.iter().map(|(path, bytes)| tree_entry(path, bytes)).collect())
            }
            ("GET", Some("refs")) => {
                let tag = |(name, at): (_, &usize)| json!({"name": name, "ref": format!("refs/tags/{name}"), "targetCommit": sha(*at)});
                reply(
                    json!({"branches": [], "tags": self.tags.iter().map(tag).collect::<Vec<_>>()}),
                )
            }
            ("GET" | "HEAD", Some("resolve")) => match file.and_then(|file| files.get(file)) {
                Some(bytes) => {
                    let headers = vec![
                        ("X-Repo-Commit", sha(at)),
                        ("ETag", format!("\"{}\"", git_oid(bytes))),
                    ];
                    Response { status: 200, headers, body: bytes.clone() }
                }
                None => refusal(404, "EntryNotFound", "Entry not found"),
            },
            ("PUT", Some("settings")) => {
                self.private = given["private"] == true;
                reply(given)
            }
            ("POST", Some("preupload")) => {
                let mode = |file: &Value| {
                    let mode =
                        if is_large(file["path"].as_str().unwrap()) { "lfs" } else { "regular" };
                    json!({"path": file["path"], "uploadMode": mode, "shouldIgnore": false})
                };
                reply(
                    json!({"files": given["files"].as_array().unwrap().iter().map(mode).collect::<Vec<_>>()}),
                )
            }
            ("POST", Some("commit")) => self.commit(body),
            ("POST", Some("tag")) => {
                match given["tag"].as_str().filter(|tag| !self.tags.contains_key(*tag)) {
                    Some(tag) => {
                        self.tags.insert(tag.to_owned(), at);
                        reply(json!({}))
                    }
                    None => refusal(409, "", "Tag reference exists already"),
                }
            }
            _ => refusal(404, "", "No such endpoint"),
        }
    }

    fn commit(&mut self, body: &[u8]) -> Response {
        let mut files = self.commits.last().unwrap().clone();
        if self.trouble == Trouble::Race {
            self.trouble = Trouble::None;
            files.insert("theirs.txt".into(), b"theirs".into());
            self.commits.push(files.clone());
        }
        for line in
            serde_json::Deserializer::from_slice(body).into_iter::<Value>().map(Result::unwrap)
        {
            let text = |field: &str| line["value"][field].as_str();
            match line["key"].as_str().unwrap() {
                "header"
                    if text("parentCommit")
                        .is_some_and(|parent| parent != sha(self.commits.len() - 1)) =>
                {
                    return refusal(
                        412,
                        "",
                        "A commit has happened since. Please refresh and try again.",
                    );
                }
                "header" => {}
                "file" => {
                    let content = BASE64_STANDARD.decode(text("content").unwrap()).unwrap();
                    files.insert(text("path").unwrap().to_owned(), content);
                }
                "deletedFile" if files.remove(text("path").unwrap()).is_some() => {}
                _ => return refusal(400, "", "Bad operation"),
            }
        }
        self.commits.push(files);
        self.private_at_commits.push(self.private);
        reply(json!({"success": true, "commitOid": sha(self.commits.len() - 1)}))
    }
}

fn check_card(body: &[u8]) -> Response {
    let given: Value = serde_json::from_slice(body).unwrap();
    assert_eq!(given["repoType"], "dataset");
    let has =
        |id: &&str| given["content"].as_str().unwrap().contains(&format!("\nlicense: \"{id}\"\n"));
    if ["mit", "apache-2.0"].iter().any(has) {
        return reply(json!({"errors": [], "warnings": []}));
    }
    let errors = json!([{"message": "\"license\" must be one of [apache-2.0, mit]"}]);
    Response { status: 400, ..reply(json!({"errors": errors, "warnings": []})) }
}

fn sha(commit: usize) -> String {
    git_oid(&commit.to_le_bytes())
}

fn git_oid(blob: &[u8]) -> String {
    git2::Oid::hash_object(git2::ObjectType::Blob, blob).unwrap().to_string()
}

fn is_large(path: &str) -> bool {
    path.ends_with(".parquet")
}

/// In git, a large file is a pointer, and the listing gives that pointer's id.
fn tree_entry(path: &str, bytes: &[u8]) -> Value {
    let (hash, size) = (hex::encode(Sha256::digest(bytes)), bytes.len());
    let mut entry = json!({"type": "file", "path": path, "size": size, "oid": git_oid(bytes)});
    if is_large(path) {
        let pointer =
            format!("version https://git-lfs.github.com/spec/v1\noid sha256:{hash}\nsize {size}\n");
        entry["oid"] = git_oid(pointer.as_bytes()).into();
        entry["lfs"] = json!({"oid": hash, "size": size, "pointerSize": pointer.len()});
    }
    entry
}

fn reply(body: Value) -> Response {
    Response {
        status: 200,
        headers: vec![("Content-Type", "application/json".into())],
        body: body.to_string().into(),
    }
}

fn refusal(status: u16, code: &str, message: &str) -> Response {
    Response {
        status,
        headers: vec![("X-Error-Code", code.into())],
        ..reply(json!({"error": message}))
    }
}
