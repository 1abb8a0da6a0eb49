//! One image on top of another: its files and its Dockerfile, under a name made from its content.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::WalkDir;

use crate::funnel::validate::baked::Part;
use crate::sandbox::files::remove;

#[derive(Clone)]
pub struct Image {
    pub name: String,
    /// Changes with any of its files, and with the base.
    pub digest: String,
}

pub struct Layer<'a> {
    /// The start of its tag.
    pub label: &'a str,
    pub parent: &'a Image,
    pub parts: &'a [Part],
    /// Folders among the parts that are left empty.
    pub hidden: &'a [PathBuf],
    /// The lines of the Dockerfile that follow the copy.
    pub instructions: &'a str,
}

impl Layer<'_> {
    /// Writes its build context in a folder of `dir`, unless it is there. Gives the folder, whose
    /// name is the tag, and the digest.
    pub fn write(&self, repository: &str, dir: &Path) -> Result<(Image, PathBuf)> {
        let entries = self.entries()?;
        let digest = self.digest(&entries)?;
        let is_kept = |c: char| c.is_ascii_alphanumeric() || "._".contains(c);
        let label: String =
            self.label.chars().take(100).map(|c| if is_kept(c) { c } else { '-' }).collect();
        let tag = format!("{}-{}", label.trim_start_matches(['.', '-']), &digest[..12]);
        let folder = dir.join(&tag);
        if !folder.exists() {
            let partial = dir.join(format!(".{tag}"));
            remove(&partial);
            fs::create_dir_all(partial.join("root"))?;
            for (guest, host) in &entries {
                let place = partial.join("root").join(guest.strip_prefix("/")?);
                stage(host.as_deref(), &place)
                    .with_context(|| format!("writing {}", place.display()))?;
            }
            fs::rename(partial, &folder)?;
        }
        // The parent's name is no part of the digest, and may have changed.
        let dockerfile = format!("FROM {}\nCOPY root/ /\n{}", self.parent.name, self.instructions);
        fs::write(folder.join("Dockerfile"), dockerfile)?;
        Ok((Image { name: format!("{repository}:{tag}"), digest }, folder))
    }

    /// Each path in the image, with the file or link of this machine that goes there; none for a folder.
    fn entries(&self) -> Result<BTreeMap<PathBuf, Option<PathBuf>>> {
        let hidden: Vec<PathBuf> =
            self.hidden.iter().flat_map(|folder| folder.canonicalize()).collect();
        let mut entries = BTreeMap::new();
        for (host, guest) in self.parts {
            let host =
                host.canonicalize().with_context(|| format!("reading {}", host.display()))?;
            entries.retain(|earlier: &PathBuf, _| !earlier.starts_with(guest));
            entries.extend(guest.ancestors().skip(1).map(|folder| (folder.to_owned(), None)));
            let is_shown = |path: &Path| !hidden.iter().any(|folder| path.parent() == Some(folder));
            for entry in
                WalkDir::new(&host).into_iter().filter_entry(|entry| is_shown(entry.path()))
            {
                let entry = entry?;
                let place = guest
                    .components()
                    .chain(entry.path().strip_prefix(&host)?.components())
                    .collect();
                match entry.file_type() {
                    kind if kind.is_dir() => entries.insert(place, None),
                    kind if kind.is_file() || kind.is_symlink() => {
                        entries.insert(place, Some(entry.into_path()))
                    }
                    _ => None,
                };
            }
        }
        Ok(entries)
    }

    fn digest(&self, entries: &BTreeMap<PathBuf, Option<PathBuf>>) -> Result<String> {
        let mut hasher = blake3::Hasher::new();
        hasher.update(self.parent.digest.as_bytes()).update(self.instructions.as_bytes());
        for (guest, host) in entries {
            hasher.update(b"\0").update(guest.as_os_str().as_bytes()).update(b"\0");
            let Some(host) = host else { continue };
            let content = match fs::read_link(host) {
                Ok(target) => blake3::hash(target.as_os_str().as_bytes()),
                Err(_) => blake3::Hasher::new().update_reader(File::open(host)?)?.finalize(),
            };
            hasher.update(&(host.symlink_metadata()?.mode() & 0o170100).to_le_bytes());
            hasher.update(content.as_bytes());
        }
        Ok(hasher.finalize().to_string())
    }
}

/// Whoever runs the image must be able to read all of it, whatever the builder's umask.
fn stage(host: Option<&Path>, place: &Path) -> std::io::Result<()> {
    let Some(host) = host else {
        fs::create_dir_all(place)?;
        return fs::set_permissions(place, fs::Permissions::from_mode(0o755));
    };
    let found = host.symlink_metadata()?;
    if found.is_symlink() {
        return symlink(fs::read_link(host)?, place);
    }
    let mode = if found.mode() & 0o100 == 0 { 0o644 } else { 0o755 };
    if found.mode() & 0o7777 == mode && fs::hard_link(host, place).is_ok() {
        return Ok(());
    }
    fs::copy(host, place)?;
    fs::set_permissions(place, fs::Permissions::from_mode(mode))?;
    // Bytecode is valid for one modification time of its source.
    File::open(place)?.set_modified(found.modified()?)
}

/// The `ENV` lines of a Dockerfile. One cannot hold a line break, so such a variable has none.
pub fn env_lines(variables: &BTreeMap<String, String>) -> String {
    let line = |(name, value): (&String, &String)| {
        let escaped = value.replace('\\', r"\\").replace('"', "\\\"").replace('$', r"\$");
        format!("ENV {name}=\"{escaped}\"\n")
    };
    variables.iter().filter(|(_, value)| !value.contains(['\n', '\r'])).map(line).collect()
}
