//! Reads commits, trees and blobs, and compares trees.

use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result};
use git2::{ErrorCode, Odb, Oid, Repository};
use rustc_hash::FxHashMap;

pub type Id = [u8; 20];

pub fn parse_id(sha: &str) -> Option<Id> {
    let mut id = Id::default();
    hex::decode_to_slice(sha, &mut id).ok().map(|()| id)
}

/// A repository's objects. libgit2 reads one object at a time from each, so a thread needs its own.
pub struct Objects(Odb<'static>);

pub struct RawCommit {
    pub tree: Id,
    pub parents: Vec<Id>,
    pub author: String,
    pub authored_at: i64,
    pub committed_at: i64,
    /// Committed by GitHub itself, as a squash or a merge is.
    pub by_forge: bool,
    pub message: String,
}

impl Objects {
    pub fn open(clone: &Path) -> Result<Self> {
        // Hashing every object again would take longer than all the diffs.
        git2::opts::strict_hash_verification(false);
        git2::opts::enable_caching(false);
        let folder = Repository::open(clone)?.commondir().join("objects");
        let odb = Odb::new()?;
        odb.add_disk_alternate(folder.to_str().context("the clone's path is not UTF-8")?)?;
        Ok(Self(odb))
    }

    pub fn contains(&self, id: Id) -> bool {
        Oid::from_bytes(&id).is_ok_and(|id| self.0.exists(id))
    }

    /// `None` if the clone lacks the object.
    pub fn read(&self, id: Id) -> Result<Option<Vec<u8>>> {
        match self.0.read(Oid::from_bytes(&id)?) {
            Ok(object) => Ok(Some(object.data().to_vec())),
            Err(error) if error.code() == ErrorCode::NotFound => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    fn require(&self, id: Id, kind: &str) -> Result<Vec<u8>> {
        self.read(id)?.with_context(|| format!("the clone lacks {kind} {}", hex::encode(id)))
    }

    pub fn commit(&self, id: Id) -> Result<RawCommit> {
        let bytes = self.require(id, "commit")?;
        let end = memchr::memmem::find(&bytes, b"\n\n").unwrap_or(bytes.len());
        let fields = |name: &'static str| {
            bytes[..end].split(|&b| b == b'\n').filter_map(|l| l.strip_prefix(name.as_bytes()))
        };
        let encoding = fields("encoding ").next().and_then(encoding_rs::Encoding::for_label);
        let decode = |bytes: &[u8]| match encoding {
            Some(encoding) => encoding.decode(bytes).0.into_owned(),
            None => crate::engine::text::decode(bytes),
        };
        let ids = |name| fields(name).filter_map(|sha| parse_id(str::from_utf8(sha).ok()?));
        let author = decode(fields("author ").next().unwrap_or_default());
        let committer = decode(fields("committer ").next().unwrap_or_default());
        Ok(RawCommit {
            tree: ids("tree ")
                .next()
                .with_context(|| format!("{} is not a commit", hex::encode(id)))?,
            parents: ids("parent ").collect(),
            author: author.split('<').next().unwrap_or_default().trim().to_owned(),
            authored_at: signed_at(&author),
            committed_at: signed_at(&committer),
            by_forge: committer.contains("<noreply@github.com>"),
            message: crate::engine::text::normalise(decode(&bytes[end..]).trim()).replace('\0', ""),
        })
    }
}

/// The time in a signature, kept within the years that a timestamp column can print.
fn signed_at(signature: &str) -> i64 {
    const YEAR_9999: i64 = 253_370_764_800;
    let seconds = signature.rsplit('>').next().and_then(|rest| rest.split_whitespace().next());
    seconds.and_then(|text| text.parse().ok()).unwrap_or(0).clamp(0, YEAR_9999)
}

/// A regular file that differs between two trees.
pub struct Difference {
    pub path: String,
    pub old: Option<Id>,
    pub new: Option<Id>,
}

/// Reads trees through a cache, since a commit's tree is read again as its child's parent.
pub struct Trees<'a> {
    objects: &'a Objects,
    cache: FxHashMap<Id, Rc<[u8]>>,
}

#[derive(Clone, Copy)]
struct Entry<'a> {
    bytes: &'a [u8],
    name: &'a [u8],
}

impl<'a> Entry<'a> {
    fn first(tree: &'a [u8]) -> Option<Self> {
        let end = memchr::memchr(0, tree)?;
        let start = tree[..end].iter().position(|&b| b == b' ')? + 1;
        Some(Self { bytes: tree.get(..end + 21)?, name: &tree[start..end] })
    }

    fn id(self) -> Id {
        self.bytes.last_chunk().copied().unwrap_or_default()
    }

    fn is_folder(self) -> bool {
        self.bytes.starts_with(b"40") || self.bytes.starts_with(b"040")
    }

    fn is_file(self) -> bool {
        self.bytes.starts_with(b"100")
    }

    /// Git sorts a folder as if its name ended in a slash.
    fn sort_key(self) -> impl Iterator<Item = u8> {
        self.name.iter().copied().chain(self.is_folder().then_some(b'/'))
    }
}

impl<'a> Trees<'a> {
    pub fn new(objects: &'a Objects) -> Self {
        Self { objects, cache: FxHashMap::default() }
    }

    fn read(&mut self, id: Option<Id>) -> Result<Rc<[u8]>> {
        let Some(id) = id else { return Ok(Rc::default()) };
        if let Some(tree) = self.cache.get(&id) {
            return Ok(tree.clone());
        }
        let tree: Rc<[u8]> = self.objects.require(id, "tree")?.into();
        self.cache.insert(id, tree.clone());
        Ok(tree)
    }

    /// The blob of the regular file at `path`.
    pub fn file(&mut self, root: Id, path: &str) -> Result<Option<Id>> {
        let (name, below) = path.split_once('/').unwrap_or((path, ""));
        let tree = self.read(Some(root))?;
        let mut rest = &tree[..];
        while let Some(entry) = Entry::first(rest) {
            if entry.name == name.as_bytes() {
                return match below {
                    "" => Ok(entry.is_file().then(|| entry.id())),
                    _ if entry.is_folder() => self.file(entry.id(), below),
                    _ => Ok(None),
                };
            }
            rest = &rest[entry.bytes.len()..];
        }
        Ok(None)
    }

    pub fn compare(&mut self, old: Option<Id>, new: Id) -> Result<Vec<Difference>> {
        let mut found = Vec::new();
        self.descend(old, Some(new), "", &mut found)?;
        Ok(found)
    }

    fn descend(
        &mut self,
        old: Option<Id>,
        new: Option<Id>,
        folder: &str,
        found: &mut Vec<Difference>,
    ) -> Result<()> {
        let (old, new) = (self.read(old)?, self.read(new)?);
        let (mut old, mut new) = (&old[..], &new[..]);
        loop {
            let (mut before, mut after) = (Entry::first(old), Entry::first(new));
            if let (Some(a), Some(b)) = (before, after) {
                if a.bytes == b.bytes {
                    (old, new) = (&old[a.bytes.len()..], &new[b.bytes.len()..]);
                    continue;
                }
                let order = a.sort_key().cmp(b.sort_key());
                (before, after) = (order.is_le().then_some(a), order.is_ge().then_some(b));
            }
            let Some(entry) = before.or(after) else { return Ok(()) };
            old = &old[before.map_or(0, |entry| entry.bytes.len())..];
            new = &new[after.map_or(0, |entry| entry.bytes.len())..];
            let path = format!("{folder}{}", path_text(entry.name));
            if entry.is_folder() {
                self.descend(before.map(Entry::id), after.map(Entry::id), &(path + "/"), found)?;
                continue;
            }
            let blob = |entry: Option<Entry>| entry.filter(|e| e.is_file()).map(Entry::id);
            if blob(before) != blob(after) {
                found.push(Difference { path, old: blob(before), new: blob(after) });
            }
        }
    }
}

/// Escapes a name that is not UTF-8, so that two such names stay apart.
fn path_text(name: &[u8]) -> String {
    str::from_utf8(name).map_or_else(|_| name.escape_ascii().to_string(), str::to_owned)
}
