//! A prefix of an S3 bucket, behind blocking calls.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::TryStreamExt;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{
    ClientConfigKey, Error, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, RetryConfig,
    UpdateVersion,
};

use crate::engine::block_on;
use crate::engine::error::{problem, usage};

/// Variables that each name a source of credentials. With none, the client would wait for an
/// instance's metadata service, which most machines lack.
const CREDENTIALS: [&str; 5] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_METADATA_ENDPOINT",
];

#[derive(Clone, Debug)]
pub struct Bucket {
    pub url: String,
    client: Arc<dyn ObjectStore>,
    /// For requests that are not retried. A server may close a connection just as it is used
    /// again, as MinIO does after a failed condition.
    unpooled: Arc<dyn ObjectStore>,
}

/// What must hold for a write to happen.
pub enum Condition<'a> {
    None,
    Absent,
    HasTag(&'a str),
}

impl Bucket {
    pub fn connect(url: &str) -> Result<Self> {
        let unusable = || {
            usage(
                format!("--store {url}: not a usable URL"),
                "give a directory or s3://BUCKET/PREFIX",
            )
        };
        let rest = url.strip_prefix("s3://").ok_or_else(unusable)?.trim_end_matches('/');
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let prefix =
            Path::parse(prefix).ok().filter(|_| !bucket.is_empty()).ok_or_else(unusable)?;
        if CREDENTIALS.iter().all(|name| std::env::var_os(name).is_none()) {
            return Err(problem(
                format!("{url}: no credentials"),
                "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; docs/store.md has the other ways",
            ));
        }
        let retry = RetryConfig {
            max_retries: 6,
            retry_timeout: Duration::from_secs(60),
            ..Default::default()
        };
        let mut builder = AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(retry);
        if endpoint().starts_with("http://") {
            builder = builder.with_allow_http(true);
        }
        let build = |builder: AmazonS3Builder| -> Result<Arc<dyn ObjectStore>> {
            let client = builder.build().map_err(|error| unreachable(url, &error))?;
            Ok(Arc::new(PrefixStore::new(client, prefix.clone())))
        };
        let no_pool = AmazonS3ConfigKey::Client(ClientConfigKey::PoolMaxIdlePerHost);
        let unpooled = build(builder.clone().with_config(no_pool, "0"))?;
        Ok(Self { url: format!("s3://{rest}"), client: build(builder)?, unpooled })
    }

    /// Tells this store from one of the same name on another server.
    pub fn identity(&self) -> String {
        blake3::hash(format!("{} {}", endpoint(), self.url).as_bytes()).to_hex()[..16].to_owned()
    }

    pub fn list(&self, folder: Option<&str>) -> Result<Vec<ObjectMeta>> {
        self.checked(block_on(self.client.list(folder.map(Path::from).as_ref()).try_collect()))
    }

    pub fn get(&self, name: &str) -> Result<Option<(Vec<u8>, ObjectMeta)>> {
        let path = Path::parse(name)?;
        let fetched = block_on(async {
            let found = self.client.get(&path).await?;
            let meta = found.meta.clone();
            Ok((found.bytes().await?.into(), meta))
        });
        match fetched {
            Err(Error::NotFound { .. }) => Ok(None),
            other => self.checked(other).map(Some),
        }
    }

    /// Gives the new entity tag, or none if `condition` did not hold.
    pub fn put(&self, name: &str, bytes: Vec<u8>, condition: Condition) -> Result<Option<String>> {
        let mode = match condition {
            Condition::None => PutMode::Overwrite,
            Condition::Absent => PutMode::Create,
            Condition::HasTag(tag) => {
                PutMode::Update(UpdateVersion { e_tag: Some(tag.into()), version: None })
            }
        };
        let client = if mode == PutMode::Overwrite { &self.client } else { &self.unpooled };
        match block_on(client.put_opts(&Path::parse(name)?, bytes.into(), mode.into())) {
            Err(Error::AlreadyExists { .. } | Error::Precondition { .. }) => Ok(None),
            other => Ok(Some(self.checked(other)?.e_tag.unwrap_or_default())),
        }
    }

    pub fn copy(&self, from: &str, to: &str) -> Result<()> {
        self.checked(block_on(self.client.copy(&Path::parse(from)?, &Path::parse(to)?)))
    }

    pub fn delete(&self, name: &str) -> Result<()> {
        self.checked(block_on(self.unpooled.delete(&Path::parse(name)?)))
    }

    /// Some servers accept the conditions and ignore them. Two writers would then overwrite each
    /// other's snapshots without either knowing.
    pub fn require_conditional_writes(&self) -> Result<()> {
        let name = format!(".probe-{:016x}", fastrand::u64(..));
        self.put(&name, b"first".to_vec(), Condition::None)?;
        let overwrote = self.put(&name, b"second".to_vec(), Condition::Absent)?.is_some()
            || self.put(&name, b"third".to_vec(), Condition::HasTag("\"0\""))?.is_some();
        self.delete(&name)?;
        if overwrote {
            return Err(problem(
                format!("{}: the server ignores If-None-Match or If-Match on writes", self.url),
                "use one that honours them, such as Amazon S3 or MinIO, or a directory",
            ));
        }
        Ok(())
    }

    fn checked<T>(&self, result: Result<T, Error>) -> Result<T> {
        result.map_err(|error| unreachable(&self.url, &error))
    }
}

fn endpoint() -> String {
    let names = ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"];
    names.iter().find_map(|name| std::env::var(name).ok()).unwrap_or_default()
}

fn unreachable(url: &str, error: &Error) -> anyhow::Error {
    problem(
        format!("{url}: {error}"),
        "check the bucket's name, AWS_ENDPOINT_URL, AWS_REGION and the credentials",
    )
}
