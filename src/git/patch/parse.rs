//! Reads unified diffs, git's or plain, amid any other text.

use super::Conflict;
use super::allowance::MAX_FILES;
use super::hunks::{Hunk, Line};
use super::quote::unquote;
use crate::git::files::{EXECUTABLE, REGULAR, SUBMODULE, SYMLINK};

/// How many spaces of a `diff --git` line are tried as the one between its two names.
const MAX_SPACES: usize = 100;

#[derive(Debug, Default)]
pub struct FilePatch<'a> {
    /// `None` for a new file.
    pub old: Option<String>,
    /// `None` for a deleted one.
    pub new: Option<String>,
    pub is_copy: bool,
    pub mode: Option<u32>,
    /// The blob ids of the `index` line, which may be abbreviated or absent.
    pub old_id: String,
    pub new_id: String,
    pub body: Body<'a>,
}

#[derive(Debug)]
pub enum Body<'a> {
    Text(Vec<Hunk<'a>>),
    Literal(Vec<&'a str>),
    Delta(Vec<&'a str>),
    /// "Binary files differ".
    Withheld,
}

impl Default for Body<'_> {
    fn default() -> Self {
        Self::Text(Vec::new())
    }
}

impl Body<'_> {
    /// Whether it can make a file from nothing, as `diff -N` writes a new one.
    pub fn only_adds(&self) -> bool {
        matches!(self, Self::Text(hunks) if matches!(&hunks[..], [only] if only.old().next().is_none()))
    }
}

pub fn parse(text: &str) -> Result<Vec<FilePatch<'_>>, Conflict> {
    let text = text.trim_start_matches('\u{feff}');
    let mut lines: Vec<&str> = text.split_terminator('\n').collect();
    // A carriage return on a header means that the patch itself was saved with CRLF.
    let header = lines.iter().find(|line| line.starts_with("diff ") || line.starts_with("--- "));
    if header.is_some_and(|line| line.ends_with('\r')) {
        lines.iter_mut().for_each(|line| *line = line.strip_suffix('\r').unwrap_or(line));
    }
    let mut patches: Vec<FilePatch> = Vec::new();
    let mut rest = &lines[..];
    while let Some(line) = rest.first() {
        if let Some(names) = line.strip_prefix("diff --git ") {
            rest = &rest[1..];
            patches.push(git_header(names, &mut rest));
        } else if let Some((old, new)) = plain_header(rest) {
            rest = &rest[2..];
            let (old, new) = plain_paths(old, new);
            patches.push(FilePatch { old, new, ..FilePatch::default() });
        } else if line.starts_with("@@") {
            let Some(FilePatch { body: Body::Text(hunks), .. }) = patches.last_mut() else {
                return Err(Conflict("a hunk comes before the name of its file".into()));
            };
            hunks.push(hunk(&mut rest));
        } else {
            rest = &rest[1..];
        }
    }
    if patches.len() > MAX_FILES {
        return Err(Conflict(format!("the patch names over {MAX_FILES} files")));
    }
    if patches.is_empty() && !text.trim().is_empty() {
        return Err(Conflict("the text holds no unified diff".into()));
    }
    if patches.iter().any(|patch| patch.old.is_none() && patch.new.is_none()) {
        return Err(Conflict("a header names no file".into()));
    }
    Ok(patches)
}

fn git_header<'a>(names: &str, rest: &mut &[&'a str]) -> FilePatch<'a> {
    let path = names.match_indices(' ').take(MAX_SPACES).find_map(|(space, _)| {
        common_path(&unquote(&names[..space]), &unquote(names[space + 1..].trim_end()))
    });
    let mut patch = FilePatch { old: path.clone(), new: path, ..FilePatch::default() };
    while let Some(&line) = rest.first() {
        let after =
            |prefixes: &[&str]| prefixes.iter().find_map(|prefix| line.strip_prefix(prefix));
        if let Some(mode) = after(&["new file mode "]) {
            (patch.old, patch.mode) = (None, parse_mode(mode));
        } else if let Some(mode) = after(&["new mode "]) {
            patch.mode = parse_mode(mode);
        } else if after(&["deleted file mode "]).is_some() {
            patch.new = None;
        } else if let Some(path) = after(&["rename from ", "copy from "]) {
            (patch.old, patch.is_copy) = (Some(unquote(path)), line.starts_with("copy"));
        } else if let Some(path) = after(&["rename to ", "copy to "]) {
            patch.new = Some(unquote(path));
        } else if let Some(ids) = after(&["index "]) {
            let (old, new) =
                ids.split(' ').next().and_then(|ids| ids.split_once("..")).unwrap_or_default();
            (patch.old_id, patch.new_id) = (old.to_owned(), new.to_owned());
        } else if after(&["Binary files "]).is_some() {
            patch.body = Body::Withheld;
            break;
        } else if let Some((old, new)) = plain_header(rest) {
            let (old, new) = plain_paths(old, new);
            if patch.old.is_none() && patch.new.is_none() {
                (patch.old, patch.new) = (old, new);
            } else {
                (patch.old, patch.new) = (old.and(patch.old), new.and(patch.new));
            }
            *rest = &rest[2..];
            break;
        } else if let ["GIT binary patch", kind, data @ ..] = rest {
            let is_data = |line: &&&str| !line.is_empty() && !line.contains(' ');
            let data: Vec<&str> = data.iter().take_while(is_data).copied().collect();
            let length = data.len();
            patch.body =
                if kind.starts_with("delta") { Body::Delta(data) } else { Body::Literal(data) };
            *rest = &rest[2 + length..];
            break;
        } else if after(&["old mode ", "similarity ", "dissimilarity "]).is_none() {
            break;
        }
        *rest = &rest[1..];
    }
    patch
}

fn parse_mode(text: &str) -> Option<u32> {
    Some(match u32::from_str_radix(text.trim(), 8).ok()? {
        mode @ (SYMLINK | SUBMODULE) => mode,
        mode if mode & 0o100 != 0 => EXECUTABLE,
        _ => REGULAR,
    })
}

fn plain_header<'a>(lines: &[&'a str]) -> Option<(&'a str, &'a str)> {
    lines.first()?.strip_prefix("--- ").zip(lines.get(1)?.strip_prefix("+++ "))
}

fn plain_paths(old: &str, new: &str) -> (Option<String>, Option<String>) {
    let name = |text: &str| {
        Some(unquote(text.split('\t').next().unwrap_or(text).trim_end()))
            .filter(|name| name != "/dev/null")
    };
    let without =
        |prefix: &str, name: String| name.strip_prefix(prefix).unwrap_or(&name).to_owned();
    match (name(old), name(new)) {
        // Two unlike names are a file and its backup, as in `diff -u x.orig x`.
        (Some(old), Some(new)) => {
            let path = common_path(&old, &new).unwrap_or_else(|| without("b/", new));
            (Some(path.clone()), Some(path))
        }
        (old, new) => (old.map(|name| without("a/", name)), new.map(|name| without("b/", name))),
    }
}

/// The one path that both names give, after any prefixes such as `a/` and `b/`.
fn common_path(old: &str, new: &str) -> Option<String> {
    if old == new {
        return Some(old.trim_start_matches("./").to_owned());
    }
    let (old, new) = (old.split_once('/')?.1, new.split_once('/')?.1);
    (old == new).then(|| old.to_owned())
}

fn hunk<'a>(rest: &mut &[&'a str]) -> Hunk<'a> {
    let range = |sign: char| -> Option<(usize, usize)> {
        let range = rest[0].split(' ').take(3).find_map(|word| word.strip_prefix(sign))?;
        let (start, count) = range.split_once(',').unwrap_or((range, "1"));
        Some((start.parse().ok()?, count.parse().ok()?))
    };
    let (old, new) = (range('-'), range('+'));
    let body = &rest[1..];
    let counted = old.zip(new).and_then(|((_, old), (_, new))| counted_length(body, old, new));
    let length = counted.unwrap_or_else(|| apparent_length(body));
    *rest = &body[length..];
    let mut lines: Vec<Line> = Vec::new();
    for line in &body[..length] {
        match (line.bytes().next().unwrap_or(b' '), lines.last_mut()) {
            (b'\\', Some(last)) => last.ends_line = false,
            (b'\\', None) => {}
            (sign, _) => {
                lines.push(Line { sign, text: line.get(1..).unwrap_or(""), ends_line: true })
            }
        }
    }
    // An empty range names the line before it.
    let start =
        old.map_or(0, |(start, count)| if count == 0 { start } else { start.saturating_sub(1) });
    Hunk { start, lines }
}

/// The hunk's length if its header counts it rightly. Editors strip the space off blank context.
fn counted_length(body: &[&str], mut old: usize, mut new: usize) -> Option<usize> {
    let mut length = 0;
    while old > 0 || new > 0 || body.get(length).is_some_and(|line| line.starts_with('\\')) {
        match body.get(length)?.bytes().next().unwrap_or(b' ') {
            b' ' => (old, new) = (old.checked_sub(1)?, new.checked_sub(1)?),
            b'-' => old = old.checked_sub(1)?,
            b'+' => new = new.checked_sub(1)?,
            b'\\' => {}
            _ => return None,
        }
        length += 1;
    }
    let is_signature = body.get(length) == Some(&"-- ");
    (is_signature || apparent_length(&body[length..]) == 0).then_some(length)
}

fn apparent_length(body: &[&str]) -> usize {
    let is_body = |&at: &usize| {
        (body[at].is_empty() || body[at].starts_with([' ', '-', '+', '\\']))
            && plain_header(&body[at..]).is_none()
    };
    (0..body.len())
        .take_while(is_body)
        .filter(|&at| !body[at].is_empty())
        .last()
        .map_or(0, |last| last + 1)
}
