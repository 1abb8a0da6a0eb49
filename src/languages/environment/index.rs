//! The user's settings for reaching a package index: its address, proxies and certificates.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use url::Url;

use super::ini;

/// The variables that tell uv which index to use and how to reach it, without any password.
pub fn index_settings() -> BTreeMap<String, String> {
    let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    let first_of = |names: &[&str]| names.iter().find_map(|name| variable(name));
    let default = first_of(&["UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL"]);
    let extra = first_of(&["UV_INDEX", "UV_EXTRA_INDEX_URL", "PIP_EXTRA_INDEX_URL"]);
    let mut settings = vec![
        ("UV_DEFAULT_INDEX", default.or_else(|| pip_setting("index-url"))),
        ("UV_INDEX", extra.or_else(|| pip_setting("extra-index-url"))),
    ];
    for name in ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"] {
        settings.push((name, first_of(&[name, &name.to_lowercase()])));
    }
    let settings = settings.into_iter().filter_map(|(name, value)| Some((name, value?)));
    settings.map(|(name, value)| (name.to_owned(), without_credentials(&value))).collect()
}

/// The bundle of certificate authorities that the user has chosen, if any.
pub fn certificates() -> Option<PathBuf> {
    let names = ["SSL_CERT_FILE", "PIP_CERT", "REQUESTS_CA_BUNDLE"];
    let chosen = names.iter().find_map(|name| std::env::var(name).ok());
    Path::new(&chosen.or_else(|| pip_setting("cert"))?).canonicalize().ok()
}

fn pip_setting(key: &str) -> Option<String> {
    let home = dirs::home_dir().unwrap_or_default();
    let files =
        [home.join(".config/pip/pip.conf"), home.join(".pip/pip.conf"), "/etc/pip.conf".into()];
    files.iter().find_map(|path| {
        ini::section(&crate::engine::text::read(path).ok()?, "global")?.remove(key)
    })
}

pub fn without_credentials(urls: &str) -> String {
    let clean = |word: &str| match Url::parse(word) {
        Ok(mut url) if url.has_host() => {
            let _ = (url.set_username(""), url.set_password(None));
            url.to_string()
        }
        // Such as a proxy without a scheme, or uv's `name=URL`.
        _ => match word.rsplit_once('@') {
            Some((start, host)) => {
                format!("{}{host}", start.find("://").map_or("", |at| &start[..at + 3]))
            }
            None => word.to_owned(),
        },
    };
    urls.split_whitespace().map(clean).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    #[test]
    fn passwords_do_not_reach_a_build() {
        let urls = "https://me:secret@a.invalid/simple b=https://token@b.invalid me:secret@c:3128";
        let clean = "https://a.invalid/simple b=https://b.invalid c:3128";
        assert_eq!(super::without_credentials(urls), clean);
    }
}
