//! The `repositories` source: those named now, and those the store already holds.

use std::path::Path;

use anyhow::Result;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use tracing::{info, warn};

use crate::engine::error::{problem, suggest};
use crate::engine::pipeline::operator::{Context, Settings, Source, SourceInput};
use crate::engine::store::Snapshot;
use crate::engine::table::Table;
use crate::engine::table::column::{Field, boolean, text};
use crate::git::address::{self, Address, Location};
use crate::git::clone;

/// Fetches wait on the network, so more of them than of cores run at once.
const FETCHES: usize = 8;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    /// Where `owner/name` is cloned from. Default: `GITHUB_SERVER_URL`, else `https://github.com`.
    host: Option<String>,
    /// One `owner/name`, or a list of them, to take out of the store.
    #[serde(default)]
    forget: Names,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Names {
    One(String),
    Many(Vec<String>),
}

impl Default for Names {
    fn default() -> Self {
        Self::Many(Vec::new())
    }
}

struct Repositories {
    named: Vec<Address>,
    forget: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct Repository {
    repo: String,
    /// Null until it has been usable, so that a mistyped one takes no name and is not remembered.
    name: Option<String>,
    source: String,
    url: Option<String>,
    clone_path: Option<String>,
    tip: Option<String>,
    synthetic: bool,
    license: Option<String>,
    status: String,
    reason: Option<String>,
}

pub fn build(settings: &Settings) -> Result<Box<dyn Source>> {
    let Keys { host, forget } = settings.parse()?;
    let host = host.unwrap_or_else(address::default_host);
    let mut named: Vec<Address> = Vec::new();
    for argument in settings.param::<Vec<String>>("repos")? {
        for address in address::expand(&argument, &host)? {
            match named.iter().find(|other| other.repo.eq_ignore_ascii_case(&address.repo)) {
                None => named.push(address),
                Some(other) if other.location == address.location => {}
                Some(other) => {
                    let [first, second] = [other, &address].map(|one| one.location.shown());
                    return Err(problem(
                        format!("{first} and {second} are both called {}", address.repo),
                        "name one of them yourself, as OWNER/NAME=SOURCE",
                    ));
                }
            }
        }
    }
    let forget = match forget {
        Names::One(name) => vec![name],
        Names::Many(names) => names,
    };
    Ok(Box::new(Repositories { named, forget }))
}

fn fields() -> Vec<Field> {
    let mut fields = Vec::from(["repo", "name", "source", "url", "clone_path", "tip"].map(text));
    fields.extend([boolean("synthetic"), text("license"), text("status"), text("reason")]);
    fields
}

/// A repository to read in this run.
struct Wanted {
    repo: String,
    location: Location,
    name: Option<String>,
    is_named_now: bool,
    /// Where it was cloned from, for when its folder is gone.
    origin: Option<String>,
}

impl Repositories {
    fn wanted(&self, mut earlier: Vec<Repository>) -> Vec<Wanted> {
        earlier.retain(|row| !row.synthetic && row.name.is_some());
        for repo in self.forget.iter().filter(|&repo| earlier.iter().all(|row| row.repo != *repo)) {
            let hint = suggest(repo, earlier.iter().map(|row| &row.repo));
            warn!("the store holds no {repo} to forget; {hint}");
        }
        let mut wanted: Vec<Wanted> = (earlier.into_iter())
            .filter(|row| !self.forget.contains(&row.repo))
            .map(|row| Wanted {
                repo: row.repo,
                location: Location::stored(&row.source),
                name: row.name,
                is_named_now: false,
                origin: row.url,
            })
            .collect();
        for Address { repo, location, is_inferred } in self.named.iter().cloned() {
            let is_same = |other: &&mut Wanted| {
                other.repo.eq_ignore_ascii_case(&repo)
                    || is_inferred && !other.is_named_now && other.location == location
            };
            match wanted.iter_mut().find(is_same) {
                Some(known) => {
                    (known.location, known.is_named_now, known.origin) = (location, true, None)
                }
                None => wanted.push(Wanted {
                    repo,
                    location,
                    name: None,
                    is_named_now: true,
                    origin: None,
                }),
            }
        }
        wanted
    }
}

impl Source for Repositories {
    fn tables(&self) -> Vec<(&'static str, Vec<Field>)> {
        vec![("", fields())]
    }

    fn fingerprint(&self) -> Option<String> {
        None
    }

    fn is_cheap(&self) -> bool {
        true
    }

    fn read(&self, input: &SourceInput, context: &Context) -> Result<Vec<Table>> {
        let mut wanted = self.wanted(input.snapshot.rows("repositories")?);
        let synthetic = wanted.is_empty();
        if synthetic {
            let location = Location::Path(super::demo::materialise(&context.cache_dir)?);
            let repo = crate::model::instance::DEMO_REPO.to_owned();
            wanted.push(Wanted { repo, location, name: None, is_named_now: true, origin: None });
        }
        let pool =
            rayon::ThreadPoolBuilder::new().num_threads(FETCHES.min(wanted.len())).build()?;
        let get = |one: &Wanted| obtain(&one.location, one.origin.as_deref(), &context.cache_dir);
        let clones: Vec<_> = pool.install(|| wanted.par_iter().with_max_len(1).map(get).collect());

        let counts = |one: &Wanted| one.is_named_now || self.named.is_empty();
        let any_usable =
            wanted.iter().zip(&clones).any(|(one, clone)| counts(one) && clone.is_ok());
        let mut taken: Vec<String> = wanted.iter().filter_map(|one| one.name.clone()).collect();
        let mut rows = Vec::new();
        for (one, clone) in wanted.into_iter().zip(clones) {
            let is_fatal = !any_usable && counts(&one);
            let Wanted { repo, location, name, origin, .. } = one;
            let (source, url) = (location.shown(), location.url().or(origin));
            let mut row = Repository { repo, name, source, url, synthetic, ..Default::default() };
            match clone {
                Ok(clone) => {
                    row.name.get_or_insert_with(|| free_name(&row.repo, &mut taken));
                    row.clone_path = Some(clone.path.display().to_string());
                    row.tip = Some(clone.tip);
                    row.license = clone.license.clone();
                    row.status = "done".to_owned();
                }
                // Left out, it would take its chains with it.
                Err(error) if has_chains(input.snapshot, &row.repo)? => {
                    let repo = &row.repo;
                    return Err(problem(
                        format!("{repo} has validated chains, and cannot be read: {error:#}"),
                        format!(
                            "name a clone with --repo {repo}=PATH, or drop its chains with --set repositories.forget={repo}"
                        ),
                    ));
                }
                Err(error) if is_fatal => return Err(error),
                Err(error) => {
                    warn!("{} is left out: {error:#}", row.repo);
                    row.status = "failed".to_owned();
                    row.reason = Some(format!("{error:#}"));
                }
            }
            rows.push(row);
        }
        Ok(vec![Table::from_rows(fields(), &rows)?])
    }
}

/// The clone at `location` or, if that is a folder that is gone, a new one from its `origin`.
pub fn obtain(location: &Location, origin: Option<&str>, cache_dir: &Path) -> Result<clone::Clone> {
    match (location, origin) {
        (Location::Path(path), Some(url)) if !path.exists() => {
            info!("{} is gone, so {url} is cloned.", path.display());
            clone::obtain(&Location::Url(url.to_owned()), cache_dir)
        }
        _ => clone::obtain(location, cache_dir),
    }
}

fn has_chains(snapshot: &Snapshot, repo: &str) -> Result<bool> {
    Ok(super::earlier::validated(snapshot)?.iter().any(|[of, ..]| of == repo))
}

/// The prefix of a repository's instance ids: its name, or `owner-name` if that is taken.
fn free_name(repo: &str, taken: &mut Vec<String>) -> String {
    let (owner, name) = repo.split_once('/').unwrap_or(("", repo));
    let numbered = (2..).map(|n| format!("{owner}-{name}-{n}"));
    let mut choices = [name.to_owned(), format!("{owner}-{name}")].into_iter().chain(numbered);
    let free = choices.find(|choice| !taken.iter().any(|other| other.eq_ignore_ascii_case(choice)));
    taken.extend(free.clone());
    free.unwrap_or_default()
}
