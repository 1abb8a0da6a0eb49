//! The right to write to a bucket: an object that its holder keeps renewing.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;
use chrono::Utc;
use tracing::warn;

use super::Remote;
use super::bucket::Condition;
use crate::engine::error::problem;
use crate::engine::store::files;

const NAME: &str = "lock";
const HEARTBEAT: Duration = Duration::from_secs(30);
/// Long enough for a heartbeat that is slow to arrive.
const LAPSES_AFTER: Duration = Duration::from_secs(600);

pub struct Lease {
    stop: Option<Sender<()>>,
    heartbeat: Option<JoinHandle<()>>,
}

impl Lease {
    /// The caller holds the copy's own lock, so a lease left by this copy is a dead process's.
    pub fn take(remote: &Arc<Remote>, holder: &str) -> Result<Self> {
        let bucket = &remote.bucket;
        bucket.require_conditional_writes()?;
        let copy = copy_id(remote)?;
        let found = bucket
            .get(NAME)?
            .map(|(bytes, meta)| (String::from_utf8_lossy(&bytes).into_owned(), meta));
        let held = |by: &str| {
            problem(
                format!("{}: the store is held by {by}", remote.url()),
                "wait for that writer to end; if it was killed, its hold lapses in ten minutes",
            )
        };
        let condition = match &found {
            None => Condition::Absent,
            Some((text, meta))
                if text.contains(&copy) || meta.last_modified + LAPSES_AFTER < Utc::now() =>
            {
                Condition::HasTag(meta.e_tag.as_deref().unwrap_or_default())
            }
            Some((text, _)) => return Err(held(text.lines().next().unwrap_or_default())),
        };
        let holder = holder.to_owned();
        let text = move || format!("{holder}\n{copy}\n{}\n", Utc::now()).into_bytes();
        let tag = bucket
            .put(NAME, text(), condition)?
            .ok_or_else(|| held("a writer that has just started"))?;
        let (pulled, tag) = renewing(remote, &text, tag, || remote.pull());
        pulled.inspect_err(|_| drop(bucket.delete(NAME)))?;

        let (stop, stopped) = mpsc::channel();
        let remote = remote.clone();
        let heartbeat = std::thread::spawn(move || {
            let mut tag = tag;
            loop {
                let is_last = stopped.recv_timeout(HEARTBEAT) != Err(RecvTimeoutError::Timeout);
                let sent =
                    match remote.bucket.put(NAME, text(), Condition::HasTag(&tag)) {
                        Ok(None) => {
                            return warn!("{}: another writer took the store", remote.url());
                        }
                        Ok(Some(renewed)) => {
                            let pushed;
                            (pushed, tag) = renewing(&remote, &text, renewed, || remote.push());
                            pushed.and_then(|()| {
                                if is_last { remote.bucket.delete(NAME) } else { Ok(()) }
                            })
                        }
                        Err(error) => Err(error),
                    };
                if let Err(error) = sent {
                    warn!("{error:#}; finished rows wait in {}", remote.copy.display());
                }
                if is_last {
                    return;
                }
            }
        });
        Ok(Self { stop: Some(stop), heartbeat: Some(heartbeat) })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        drop(self.stop.take());
        let _ = self.heartbeat.take().map(JoinHandle::join);
    }
}

/// Keeps the lease through a `transfer`, which can take longer than it lasts. Gives its newest tag.
fn renewing(
    remote: &Remote,
    text: &(impl Fn() -> Vec<u8> + Sync),
    mut tag: String,
    transfer: impl FnOnce() -> Result<()>,
) -> (Result<()>, String) {
    let (done, ended) = mpsc::channel::<()>();
    let result = std::thread::scope(|scope| {
        let tag = &mut tag;
        scope.spawn(move || {
            while ended.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
                if let Ok(Some(renewed)) = remote.bucket.put(NAME, text(), Condition::HasTag(tag)) {
                    *tag = renewed;
                }
            }
        });
        let _done = done;
        transfer()
    });
    (result, tag)
}

fn copy_id(remote: &Remote) -> Result<String> {
    let path = remote.copy.join(".id");
    if !path.exists() {
        files::create(&path, format!("copy {:032x}", fastrand::u128(..)).as_bytes())?;
    }
    Ok(std::fs::read_to_string(path)?)
}
