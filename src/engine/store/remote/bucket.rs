//! A prefix of an S3 bucket, behind blocking calls.

use std::fs::File;
use std::io::{Read, Write};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::TryStreamExt;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{
    ClientConfigKey, Error, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, RetryConfig,
    UpdateVersion, WriteMultipart,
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

/// A larger file goes up in parts of this size, or in as many as S3 allows.
const PART_BYTES: u64 = 8 << 20;
const MOST_PARTS: u64 = 10_000;
const PARTS_AT_ONCE: usize = 2;

/// The client's own limit is 30 seconds for a whole request. With these a part has ten minutes to
/// go up, and a download goes on for as long as bytes arrive. Each has a variable that overrides it.
const TIMEOUTS: [(&str, ClientConfigKey, &str); 2] = [
    ("AWS_TIMEOUT", ClientConfigKey::Timeout, "24h"),
    ("AWS_READ_TIMEOUT", ClientConfigKey::ReadTimeout, "10m"),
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
        for (variable, key, value) in TIMEOUTS {
            if std::env::var_os(variable).is_none() {
                builder = builder.with_config(AmazonS3ConfigKey::Client(key), value);
            }
        }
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
        let mut bytes = Vec::new();
        Ok(self.download(name, &mut bytes)?.map(|meta| (bytes, meta)))
    }

    /// Gives nothing if there is no such object.
    pub fn download(&self, name: &str, to: &mut impl Write) -> Result<Option<ObjectMeta>> {
        block_on(async {
            let found = match self.client.get(&Path::parse(name)?).await {
                Err(Error::NotFound { .. }) => return Ok(None),
                other => self.checked(other)?,
            };
            let (meta, mut chunks) = (found.meta.clone(), found.into_stream());
            while let Some(chunk) = self.checked(chunks.try_next().await)? {
                to.write_all(&chunk)?;
            }
            Ok(Some(meta))
        })
    }

    /// Sends what `file` holds now, and gives the new entity tag.
    pub fn upload(&self, name: &str, file: File) -> Result<String> {
        let size = file.metadata()?.len();
        let (part_bytes, mut file) = (PART_BYTES.max(size.div_ceil(MOST_PARTS)), file.take(size));
        let mut next_part = || {
            let mut part = Vec::new();
            (&mut file).take(part_bytes).read_to_end(&mut part).map(|_| part)
        };
        if size <= part_bytes {
            return Ok(self.put(name, next_part()?, Condition::None)?.unwrap_or_default());
        }
        block_on(async {
            let upload = self.checked(self.client.put_multipart(&Path::parse(name)?).await)?;
            let mut parts = WriteMultipart::new_with_chunk_size(upload, part_bytes as usize);
            for _ in 0..size.div_ceil(part_bytes) {
                let room = self.checked(parts.wait_for_capacity(PARTS_AT_ONCE).await);
                match room.and_then(|()| Ok(next_part()?)) {
                    Ok(part) => parts.put(part.into()),
                    Err(error) => {
                        // Parts that are left behind are billed.
                        let _ = parts.abort().await;
                        return Err(error);
                    }
                }
            }
            Ok(self.checked(parts.finish().await)?.e_tag.unwrap_or_default())
        })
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
