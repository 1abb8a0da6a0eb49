//! Paths within a repository, which have `/` between their parts on any system.

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The folder that holds `path`; empty at the top.
pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// The folders above `path`, outermost first: `a` and `a/b` for `a/b/c`.
pub fn folders(path: &str) -> impl DoubleEndedIterator<Item = &str> + Clone {
    path.match_indices('/').map(|(end, _)| &path[..end])
}

/// `path` within `folder`, either of which may be empty.
pub fn join(folder: &str, path: &str) -> String {
    if folder.is_empty() || path.is_empty() {
        [folder, path].concat()
    } else {
        format!("{folder}/{path}")
    }
}

/// `path` without empty parts, `.` and `..`, unless it leads out of the repository.
pub fn normal(path: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in path.split('/').filter(|part| !matches!(*part, "" | ".")) {
        match part {
            ".." => _ = parts.pop()?,
            _ => parts.push(part),
        }
    }
    Some(parts.join("/"))
}
