//! The user's settings for reaching a package index: its address, proxies and certificates.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use url::Url;

use super::ini;
use crate::engine::pipeline::operator::Context;
use crate::sandbox::{Command, Endpoint, Isolation, Reach};

pub const HOST_FLAG: &str = "--install-host";

/// Each language's public index, and where it keeps its files.
const PUBLIC_INDEXES: &[&str] = &[
    "pypi.org",
    "files.pythonhosted.org",
    "registry.npmjs.org",
    "registry.yarnpkg.com",
    "proxy.golang.org",
    "sum.golang.org",
    "index.crates.io",
    "static.crates.io",
    "repo.maven.apache.org",
];

/// The variables in which an installer is given the user's own indexes.
const INDEX_VARIABLES: [&str; 6] =
    ["UV_DEFAULT_INDEX", "UV_INDEX", "npm_config_registry", "GOPROXY", "GOSUMDB", "MVNW_REPOURL"];

/// `command` with a way to the package indexes, and to the hosts that the user has named.
pub fn connected(command: &Command, context: &Context) -> Result<Command> {
    let values = INDEX_VARIABLES.iter().filter_map(|name| command.env.get(*name));
    let words = values.flat_map(|value| value.split([' ', ',', '=']));
    let own = words.filter(|word| word.starts_with("http://") || word.starts_with("https://"));
    let named = Isolation::of(context).install_hosts;
    // Go's proxy sends large modules from there. Anyone can have a bucket, so no build code may reach it.
    let of_go = command.env.contains_key("GOMODCACHE").then_some("storage.googleapis.com");
    let hosts = PUBLIC_INDEXES
        .iter()
        .copied()
        .chain(of_go)
        .chain(own)
        .chain(named.iter().map(String::as_str));
    let endpoints = hosts.map(|host| Endpoint::parse("the package index", host));
    let mut command = command.clone();
    command.reach = Some(Reach {
        endpoints: endpoints.collect::<Result<_>>()?,
        who: "an install",
        flag: HOST_FLAG,
    });
    Ok(command)
}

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
            let _ = (url.set_username(""), url.set_password(None), url.set_query(None));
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
