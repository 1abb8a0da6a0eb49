//! Reads `[OWNER/NAME=]SOURCE`, and files that list those.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::engine::error::problem;

const CARD_LIST: &str = "data/repositories/card.txt";
const FORM: &str = "write [OWNER/NAME=]SOURCE, where SOURCE is a path, a git URL or owner/name";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    Path(PathBuf),
    Url(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    /// `owner/name`.
    pub repo: String,
    pub location: Location,
    /// Whether the user left the name out.
    pub is_inferred: bool,
}

/// Where a bare `owner/name` lives.
pub fn default_host() -> String {
    let named = std::env::var("GITHUB_SERVER_URL").ok().filter(|url| !url.is_empty());
    named.unwrap_or_else(|| "https://github.com".to_owned())
}

impl Location {
    /// Reads back what [`shown`](Self::shown) gave.
    pub fn stored(source: &str) -> Self {
        if is_url(source) { Self::Url(source.to_owned()) } else { Self::Path(source.into()) }
    }

    /// Safe to print and to store.
    pub fn shown(&self) -> String {
        match self {
            Self::Path(path) => path.display().to_string(),
            Self::Url(url) => without_credentials(url),
        }
    }

    /// The URL that this is, or was cloned from.
    pub fn url(&self) -> Option<String> {
        match self {
            Self::Path(path) => origin(path).filter(|url| is_url(url)),
            Self::Url(url) => Some(url.clone()),
        }
        .map(|url| without_credentials(&url))
    }
}

/// The repositories that one argument names: one, or those that a file lists.
/// `host` is where a bare `owner/name` lives.
pub fn expand(argument: &str, host: &str) -> Result<Vec<Address>> {
    let path = Path::new(argument);
    let listing = match path.is_file() {
        true => crate::engine::text::read(path)?,
        false if argument == CARD_LIST => {
            include_str!("../../data/repositories/card.txt").to_owned()
        }
        false => {
            let address = parse(argument, Path::new(""), host);
            return address
                .map(|one| vec![one])
                .map_err(|why| problem(format!("--repo: {why}"), FORM));
        }
    };
    let folder = path.parent().unwrap_or(Path::new(""));
    let mut addresses = Vec::new();
    for (number, line) in (1..).zip(listing.lines()) {
        let line = line.replace(['\t', '\u{a0}'], " ");
        let entry = line.split(" #").next().unwrap_or_default();
        let entry = entry.trim_matches(|c: char| c.is_whitespace() || "\"',;\u{1a}".contains(c));
        if !entry.is_empty() && !entry.starts_with('#') {
            let at_line = |why| problem(format!("{argument}:{number}: {why}"), FORM);
            addresses.push(parse(entry, folder, host).map_err(at_line)?);
        }
    }
    if addresses.is_empty() {
        return Err(problem(format!("{argument} lists no repository"), "put one on each line"));
    }
    Ok(addresses)
}

fn parse(entry: &str, folder: &Path, host: &str) -> Result<Address, String> {
    let (repo, source) = match entry.split_once('=') {
        Some((repo, source)) if !is_url(repo) && !folder.join(entry).exists() => {
            if !is_owner_and_name(repo.trim()) {
                return Err(format!("`{repo}` is not OWNER/NAME"));
            }
            (Some(repo.trim().to_owned()), source.trim())
        }
        _ => (None, entry),
    };
    let home = source.strip_prefix("~/").and_then(|rest| Some(dirs::home_dir()?.join(rest)));
    let path = home.unwrap_or_else(|| folder.join(source));
    let location = if source.is_empty() || source.contains(char::is_control) {
        return Err(format!("{source:?} names no repository"));
    } else if !path.exists() && is_url(source) {
        Location::Url(source.to_owned())
    } else if !path.exists() && is_owner_and_name(source) {
        Location::Url(format!("{}/{source}", host.trim_end_matches('/')))
    } else {
        Location::Path(path.canonicalize().or_else(|_| std::path::absolute(&path)).unwrap_or(path))
    };
    let is_inferred = repo.is_none();
    Ok(Address { repo: repo.unwrap_or_else(|| infer_name(&location)), location, is_inferred })
}

fn is_url(source: &str) -> bool {
    let before_path = source.split('/').next().unwrap_or(source);
    source.contains("://") || before_path.contains('@') && before_path.contains(':')
}

fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || "._-".contains(c)
}

pub fn is_owner_and_name(text: &str) -> bool {
    text.split_once('/').is_some_and(|(owner, name)| {
        let is_part =
            |part: &str| part.chars().all(is_name_character) && !part.trim_matches('.').is_empty();
        is_part(owner) && is_part(name) && !owner.starts_with(['.', '-'])
    })
}

fn origin(clone: &Path) -> Option<String> {
    git2::Repository::open(clone).ok()?.config().ok()?.get_string("remote.origin.url").ok()
}

/// Git has no use for a query, but to carry a token.
pub fn without_credentials(url: &str) -> String {
    crate::engine::text::without_credentials(url.split(['?', '#']).next().unwrap_or_default())
}

/// From the URL that it has or came from; else from a folder called `owner+name`; else from the
/// last two folders.
fn infer_name(location: &Location) -> String {
    fn parts(source: &str) -> Vec<&str> {
        let parts = source.split(['/', ':']).map(|part| part.trim_end_matches(".git"));
        parts.filter(|part| !part.is_empty()).rev().take(2).collect()
    }
    fn joined(source: &str) -> Option<(&str, &str)> {
        let parts = parts(source);
        let folder = parts.get(usize::from(parts.first() == Some(&"repo")))?;
        folder.split_once('+').or_else(|| folder.split_once("__"))
    }
    let own = location.url().unwrap_or_else(|| location.shown());
    let cloned_from = if let Location::Path(path) = location { origin(path) } else { None };
    let last_two = parts(&own);
    let (owner, name) = joined(&own)
        .or_else(|| joined(cloned_from.as_deref()?))
        .unwrap_or((last_two.get(1).unwrap_or(&""), last_two.first().unwrap_or(&"")));
    let clean = |part: &str, fallback: &str| {
        let part = part.replace(|c| !is_name_character(c), "-");
        Some(part.trim_matches(['.', '-'])).filter(|p| !p.is_empty()).unwrap_or(fallback).to_owned()
    };
    format!("{}/{}", clean(owner, "local"), clean(name, "repository"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn infers_names() {
        for (source, repo) in [
            ("acme/widget", "acme/widget"),
            ("https://user:secret@git.example/acme/widget.git/", "acme/widget"),
            ("git@git.example:acme/widget.git", "acme/widget"),
            ("/nowhere/acme+widget/repo", "acme/widget"),
            ("/nowhere/acme+widget/repo/.git", "acme/widget"),
            ("/nowhere/acme/widget.git", "acme/widget"),
            ("/nowhere/acme/my widget's", "acme/my-widget-s"),
            ("/nowhere-widget", "local/nowhere-widget"),
            ("other/name = https://git.example/a/b?c=d", "other/name"),
        ] {
            let address = &expand(source, "https://git.example").unwrap()[0];
            assert_eq!(address.repo, repo, "{source}");
            assert!(!address.location.shown().contains("secret"));
        }
    }

    #[test]
    fn the_card_s_list_is_built_in() {
        let first = &expand(CARD_LIST, "https://git.example/").unwrap()[0];
        assert_eq!(first.location, Location::Url("https://git.example/django/django".into()));
    }
}
