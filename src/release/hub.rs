//! One dataset repository on the Hugging Face Hub, at `HF_ENDPOINT` and with `HF_TOKEN`.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use hf_hub::repository::{CommitOperation, RepoTreeEntry};
use hf_hub::{HFClient, HFClientSync, HFError, HFRepositorySync, RepoTypeDataset};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tracing::warn;

use crate::engine::error::{listed, problem, usage};
use crate::engine::http::{self, Client, Limits, Retry};

pub const README: &str = "README.md";
pub const TOKEN_VARIABLE: &str = "HF_TOKEN";
const CHECK_CONNECTION: &str =
    "check the connection and HF_ENDPOINT; it is safe to run the command again";

/// The git object id of each file.
pub type Files = BTreeMap<String, String>;

pub struct Head {
    /// None in a repository that has no commit yet.
    pub commit: Option<String>,
    pub private: bool,
}

pub struct Hub {
    id: String,
    endpoint: String,
    client: HFClientSync,
    repository: HFRepositorySync<RepoTypeDataset>,
}

impl Hub {
    pub fn open(id: &str) -> Result<Self> {
        let Some((owner, name)) =
            id.split_once('/').filter(|_| crate::git::address::is_owner_and_name(id))
        else {
            let hint = "write it as OWNER/NAME, in letters, digits, `.`, `_` and `-`";
            return Err(usage(format!("`{id}` is not the name of a dataset"), hint));
        };
        let client = client()?;
        let endpoint = client.endpoint().to_owned();
        let client = HFClientSync::from_inner(client)?;
        let repository = client.dataset(owner, name);
        Ok(Self { id: id.to_owned(), endpoint, client, repository })
    }

    pub fn url(&self) -> String {
        format!("{}/datasets/{}", self.endpoint, self.id)
    }

    /// The main branch; nothing if the repository does not exist, or this token cannot see it.
    pub fn head(&self) -> Result<Option<Head>> {
        match self.repository.info().send() {
            Ok(info) => Ok(Some(Head { commit: info.sha, private: info.private.unwrap_or(false) })),
            Err(HFError::RepoNotFound { .. }) => Ok(None),
            Err(error) if is_unseen(&error) => {
                warn!("{}: with no HF_TOKEN, a private dataset looks like a new one", self.url());
                Ok(None)
            }
            Err(error) => Err(self.explain(error)),
        }
    }

    pub fn commit_of(&self, revision: &str) -> Result<String> {
        let info = self.repository.info().revision(revision).send();
        let info = info.map_err(|error| self.explain_read(error))?;
        Ok(info.sha.unwrap_or_else(|| revision.to_owned()))
    }

    pub fn files(&self, revision: &str) -> Result<Files> {
        let entries = self.repository.list_tree().revision(revision).recursive(true).send();
        let file = |entry| match entry {
            RepoTreeEntry::File { path, oid, .. } => Some((path, oid)),
            RepoTreeEntry::Directory { .. } => None,
        };
        Ok(entries
            .map_err(|error| self.explain_read(error))?
            .into_iter()
            .filter_map(file)
            .collect())
    }

    pub fn download(&self, revision: &str, path: &str) -> Result<bytes::Bytes> {
        let request = self.repository.download_file_to_bytes().filename(path).revision(revision);
        request.send().map_err(|error| self.explain(error))
    }

    pub fn has_tag(&self, tag: &str) -> Result<bool> {
        let refs = self.repository.list_refs().send().map_err(|error| self.explain(error))?;
        Ok(refs.tags.iter().any(|known| known.name == tag))
    }

    /// The Hub refuses a commit whose card has bad metadata, but only once the files are up.
    pub fn check_card(&self, card: &[u8]) -> Result<()> {
        let body = json!({ "content": String::from_utf8_lossy(card), "repoType": "dataset" });
        let url = format!("{}/api/validate-yaml", self.endpoint);
        let client = Client::new(&self.endpoint, token().as_deref(), Limits::default())?;
        let response = client
            .send(&url, Some(&body), http::transient)
            .map_err(|error| problem(error.to_string(), CHECK_CONNECTION))?;
        // Any other refusal is not about the card; a mirror may not check cards at all.
        if response.status != 400 {
            return Ok(());
        }
        let verdict = response.json::<Value>().unwrap_or_default();
        let errors = verdict["errors"].as_array().map_or(&[][..], Vec::as_slice);
        let errors =
            errors.iter().map(|error| error["message"].as_str().unwrap_or_default().to_owned());
        Err(problem(
            format!("{}: the Hub would refuse the dataset's card:{}", self.url(), listed(errors)),
            "--license takes one of the Hub's ids, such as mit or cc-by-4.0; nothing was changed",
        ))
    }

    pub fn create(&self, private: bool) -> Result<()> {
        let request = self.client.create_repository().repo_id(&self.id).repo_type(RepoTypeDataset);
        request
            .private(private)
            .exist_ok(true)
            .send()
            .map(drop)
            .map_err(|error| self.explain(error))
    }

    pub fn set_private(&self, private: bool) -> Result<()> {
        self.repository
            .update_settings()
            .private(private)
            .send()
            .map_err(|error| self.explain(error))
    }

    /// The Hub takes all of it or nothing, and nothing if the branch has moved on from `parent`.
    pub fn commit(
        &self,
        parent: Option<&str>,
        operations: Vec<CommitOperation>,
        message: &str,
    ) -> Result<Option<String>> {
        let request =
            self.repository.create_commit().operations(operations).commit_message(message);
        let info =
            request.maybe_parent_commit(parent).send().map_err(|error| self.explain(error))?;
        Ok(info.commit_oid)
    }

    pub fn tag(&self, tag: &str, commit: &str) -> Result<()> {
        self.repository.create_tag().tag(tag).revision(commit).send().map_err(|e| self.explain(e))
    }

    fn explain_read(&self, error: HFError) -> anyhow::Error {
        let absent = HFError::RepoNotFound { repo_id: self.id.clone(), context: None };
        self.explain(if is_unseen(&error) { absent } else { error })
    }

    fn explain(&self, error: HFError) -> anyhow::Error {
        let hint = match &error {
            HFError::AuthRequired { .. } | HFError::Forbidden { .. } => {
                "set HF_TOKEN to a token with access to it; publishing needs write access"
            }
            HFError::RepoNotFound { .. } | HFError::RevisionNotFound { .. } => {
                "check the name and revision (there is no folder of that name either); a private dataset needs HF_TOKEN"
            }
            HFError::Http { context } if context.status == 412 => {
                "someone else has just changed it; running the command again builds on their commit"
            }
            _ => CHECK_CONNECTION,
        };
        problem(format!("{}: {error}", self.url()), hint)
    }
}

fn client() -> Result<HFClient> {
    // The crate's own client would wait for ever on a server that has gone silent.
    let http = reqwest::Client::builder()
        .user_agent(concat!("foresight/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(30))
        .read_timeout(Duration::from_secs(300))
        .build()?;
    HFClient::builder().client(http).build().map_err(|error| {
        problem(format!("HF_ENDPOINT: {error}"), "give a whole URL, or unset it for the public Hub")
    })
}

fn token() -> Option<String> {
    std::env::var(TOKEN_VARIABLE).ok()
}

/// Whose token `HF_TOKEN` is, and what it may do.
pub fn check_token() -> Result<String> {
    let endpoint = client()?.endpoint().to_owned();
    let client = Client::new(&endpoint, token().as_deref(), Limits::once())?;
    let response = client.send(&format!("{endpoint}/api/whoami-v2"), None, |_| Retry::No)?;
    if response.status == 401 {
        return Err(problem(response.error().to_string(), "renew it in your settings on the Hub"));
    }
    let account: Value = response.success()?.json()?;
    let rights = match account["auth"]["accessToken"]["role"].as_str() {
        Some("read") => "; it can only read, and `publish` needs to write",
        _ => "",
    };
    Ok(format!("belongs to {}{rights}", account["name"].as_str().unwrap_or("an account")))
}

/// Without a token, the Hub answers 401 for a dataset that does not exist, as for a private one.
fn is_unseen(error: &HFError) -> bool {
    let HFError::AuthRequired { context } = error else { return false };
    let is_bad_token = |message: &String| message.starts_with("Invalid credentials");
    context.error_code.as_deref() != Some("GatedRepo")
        && !context.server_message.iter().any(is_bad_token)
}

/// Whether the git object `oid` is `bytes`, or the pointer that stands for them in large-file storage.
pub fn is_same(oid: &str, bytes: &[u8]) -> bool {
    let pointer = format!(
        "version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize {}\n",
        hex::encode(Sha256::digest(bytes)),
        bytes.len()
    );
    let hash = |blob| git2::Oid::hash_object(git2::ObjectType::Blob, blob);
    [bytes, pointer.as_bytes()]
        .into_iter()
        .any(|blob| hash(blob).is_ok_and(|id| id.to_string() == oid))
}
