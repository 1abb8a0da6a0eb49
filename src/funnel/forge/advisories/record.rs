//! What an OSV or GHSA record says about commits, and which records are one advisory.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use chrono::{DateTime, Utc};
use regex::Regex;
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    /// In lower case, and perhaps abbreviated.
    Commit(String),
    Pull(i64),
}

/// How a record names a commit or a pull request, surest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Claim {
    Introduced,
    Fixed,
    /// A plain link, which is all that many GHSA records give for their fix.
    Linked,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pointer {
    pub claim: Claim,
    pub target: Target,
    /// `owner/name` in lower case.
    pub repo: Option<String>,
}

/// One record, or all that are aliases of each other.
#[derive(Debug, Default)]
pub struct Advisory {
    pub id: String,
    /// With `id`.
    pub aliases: BTreeSet<String>,
    pub summary: Option<String>,
    pub published_at: Option<DateTime<Utc>>,
    pub pointers: BTreeSet<Pointer>,
    /// The repositories that it is about, and its packages, in lower case.
    pub subjects: BTreeSet<String>,
    modified_at: Option<DateTime<Utc>>,
    is_withdrawn: bool,
}

impl Advisory {
    /// Reads the OSV schema, or that of GitHub's REST API. `None` for any other document.
    pub fn parse(record: &Value) -> Option<Self> {
        let text = |keys: &[&str]| keys.iter().find_map(|key| word(&record[*key]));
        let time = |keys: &[&str]| DateTime::parse_from_rfc3339(text(keys)?).ok().map(Into::into);
        let telltales = ["modified", "affected", "references", "aliases", "ghsa_id"];
        let id = text(&["ghsa_id", "id"])
            .filter(|_| telltales.iter().any(|key| !record[key].is_null()))?;
        let identifiers = items(&record["identifiers"]).map(|identifier| &identifier["value"]);
        let aliases = items(&record["aliases"]).chain(identifiers).chain([&record["cve_id"]]);
        let summary =
            text(&["summary", "details", "description"]).and_then(|text| text.lines().next());
        let mut advisory = Self {
            id: id.to_owned(),
            aliases: aliases.filter_map(word).chain([id]).map(String::from).collect(),
            summary: summary.map(|line| line.chars().take(200).collect()),
            published_at: time(&["published", "published_at"]),
            modified_at: time(&["modified", "updated_at"]),
            is_withdrawn: text(&["withdrawn", "withdrawn_at"]).is_some(),
            ..Self::default()
        };
        advisory.subjects.extend(text(&["source_code_location"]).and_then(repository));
        for affected in items(&record["affected"]).chain(items(&record["vulnerabilities"])) {
            advisory.subjects.extend(word(&affected["package"]["name"]).map(package_key));
            for range in items(&affected["ranges"]).filter(|range| kind(range) == "GIT") {
                advisory.add_range(range);
            }
        }
        for reference in items(&record["references"]) {
            if let Some(url) = word(&reference["url"]).or(word(reference)) {
                advisory.add_reference(&kind(reference), url);
            }
        }
        Some(advisory)
    }

    fn add_range(&mut self, range: &Value) {
        let repo = word(&range["repo"]).and_then(repository);
        for event in items(&range["events"]) {
            for (key, claim) in [("introduced", Claim::Introduced), ("fixed", Claim::Fixed)] {
                // This also passes over `introduced: "0"`, which means "from the start".
                let is_sha =
                    |sha: &&str| sha.len() >= 7 && sha.bytes().all(|b| b.is_ascii_hexdigit());
                if let Some(sha) = word(&event[key]).filter(is_sha) {
                    let target = Target::Commit(sha.to_lowercase());
                    self.pointers.insert(Pointer { claim, target, repo: repo.clone() });
                }
            }
        }
        self.subjects.extend(repo);
    }

    fn add_reference(&mut self, kind: &str, url: &str) {
        static COMMIT: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(
                r"(?:/commits?/|/commit/?\?id=|;a=commit(?:diff)?;h=|/\+/)([0-9a-fA-F]{7,40})\b",
            )
            .unwrap()
        });
        static PULL: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"/(?:pull|merge_requests)/([0-9]{1,9})\b").unwrap());
        let repo = repository(url);
        if kind == "PACKAGE" || url.contains("/security/advisories/") {
            self.subjects.extend(repo.clone());
        }
        let claim = match kind {
            "INTRODUCED" => Claim::Introduced,
            "FIX" => Claim::Fixed,
            "WEB" => Claim::Linked,
            _ => return,
        };
        let commit = COMMIT.captures(url).map(|found| Target::Commit(found[1].to_lowercase()));
        let pull = PULL.captures(url).and_then(|found| found[1].parse().ok()).map(Target::Pull);
        for target in commit.into_iter().chain(pull) {
            self.pointers.insert(Pointer { claim, target, repo: repo.clone() });
        }
    }

    pub fn ids(&self, prefix: &str) -> Vec<&str> {
        self.aliases.iter().map(String::as_str).filter(|id| id.starts_with(prefix)).collect()
    }
}

/// Drops what was withdrawn, and joins the records that share an alias, directly or not.
pub fn merge(mut records: Vec<Advisory>) -> Vec<Advisory> {
    // Two places can hold one record: the later copy says whether it stands.
    records.sort_by(|a, b| {
        (&a.id, a.modified_at, a.is_withdrawn).cmp(&(&b.id, b.modified_at, b.is_withdrawn))
    });
    let withdrawn: BTreeMap<_, _> =
        records.iter().map(|r| (r.id.clone(), r.is_withdrawn)).collect();
    let stands = |id: &String| withdrawn.get(id) != Some(&true);
    records.retain(|record| stands(&record.id) && !record.is_withdrawn);

    let mut groups: Vec<Option<Advisory>> = Vec::new();
    let mut group_of: BTreeMap<String, usize> = BTreeMap::new();
    for mut record in records {
        record.aliases.retain(stands);
        let joined: BTreeSet<_> = record.aliases.iter().filter_map(|id| group_of.get(id)).collect();
        for other in joined.into_iter().filter_map(|&index| groups[index].take()) {
            record.aliases.extend(other.aliases);
            record.pointers.extend(other.pointers);
            record.subjects.extend(other.subjects);
            record.summary = other.summary.or(record.summary);
            record.published_at = record.published_at.into_iter().chain(other.published_at).min();
        }
        group_of.extend(record.aliases.iter().map(|id| (id.clone(), groups.len())));
        groups.push(Some(record));
    }
    let named = groups.into_iter().flatten().map(|mut group| {
        let best =
            ["CVE-", "GHSA-", ""].iter().find_map(|prefix| group.ids(prefix).first().copied());
        group.id = best.unwrap_or_default().to_owned();
        group
    });
    named.collect()
}

/// A package's name as PyPI compares it, which does no harm to other ecosystems.
pub fn package_key(name: &str) -> String {
    format!("package {}", name.to_lowercase().replace(['_', '.'], "-"))
}

/// `owner/name` in lower case, from the address of a repository or of a page in it.
pub fn repository(url: &str) -> Option<String> {
    let after_host = url.split_once("://").map_or(url, |(_, rest)| rest).split_once([':', '/'])?.1;
    let mut parts = after_host.split(['/', '?', '#']).filter(|part| part.parse::<u16>().is_err());
    let (owner, name) = (parts.next()?, parts.next()?);
    Some(format!("{owner}/{}", name.trim_end_matches(".git")).to_lowercase())
}

/// The `type` of a range or a reference, however it was typed. A bare address is a `WEB` reference.
fn kind(value: &Value) -> String {
    let narrow = |c: char| match c {
        'Ａ'..='ｚ' => char::from((c as u32 - 0xfee0) as u8),
        _ => c,
    };
    let letters = word(&value["type"]).unwrap_or("WEB").chars().map(narrow);
    letters.filter(char::is_ascii_alphabetic).collect::<String>().to_uppercase()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn word(value: &Value) -> Option<&str> {
    value.as_str().map(str::trim).filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    #[test]
    fn only_git_ranges_and_links_to_changes_name_commits() {
        let advisory = Advisory::parse(&json!({
            "id": "X-1",
            "affected": [{"ranges": [
                {"type": "GIT", "repo": "git@github.com:O/N.git", "events": [
                    {"introduced": "0"}, {"fixed": "AAAAAAA1"}, {"last_affected": "bbbbbbb"}]},
                {"type": "ECOSYSTEM", "events": [{"introduced": 0}, {"fixed": "20240101"}]},
            ]}],
            "references": [
                {"type": "WEB", "url": "https://github.com/o/n/commit/ccccccc.patch#diff-ddddddd"},
                {"type": "WEB", "url": "https://github.com/o/n/blob/eeeeeee/a.py"},
                {"type": "EVIDENCE", "url": "https://github.com/o/n/commit/fffffff"},
                {"type": "Ｆix.", "url": "https://github.com/o/n/pull/7/files"},
                null,
            ],
        }));
        let pointer = |claim, target| Pointer { claim, target, repo: Some("o/n".into()) };
        assert_eq!(
            Vec::from_iter(advisory.unwrap().pointers),
            [
                pointer(Claim::Fixed, Target::Commit("aaaaaaa1".into())),
                pointer(Claim::Fixed, Target::Pull(7)),
                pointer(Claim::Linked, Target::Commit("ccccccc".into())),
            ]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..ProptestConfig::default() })]

        #[test]
        fn groups_are_the_components_of_aliases(pairs in prop::collection::vec((0..12usize, 0..12usize), 0..14)) {
            let records = pairs.iter().map(|(id, alias)| {
                let record = json!({"id": format!("X-{id}"), "aliases": [format!("X-{alias}")], "related": ["X-0"]});
                Advisory::parse(&record).unwrap()
            });
            let groups = merge(records.collect());
            let mut component: Vec<usize> = (0..12).collect();
            for &(a, b) in &pairs {
                let (from, to) = (component[a], component[b]);
                component.iter_mut().filter(|c| **c == from).for_each(|c| *c = to);
            }
            let group = |id: usize| groups.iter().position(|g| g.aliases.contains(&format!("X-{id}")));
            for &(a, _) in &pairs {
                for &(_, b) in &pairs {
                    prop_assert_eq!(group(a).unwrap() == group(b).unwrap(), component[a] == component[b]);
                }
            }
        }
    }
}
