//! Mutated advisories.

use super::files;
use super::record::{Target, merge};
use crate::engine::fuzz;

const OSV: &str = r#"{"id": "PYSEC-1", "modified": "2024-01-01T00:00:00Z", "aliases": ["CVE-2024-1"], "details": "é",
    "affected": [{"package": {"name": "A_b"}, "ranges": [{"type": "GIT", "repo": "https://github.com/acme/lib.git",
    "events": [{"introduced": "0"}, {"fixed": "0123456789abcdef0123456789abcdef01234567"}]}]}],
    "references": [{"type": "FIX", "url": "https://github.com/acme/lib/pull/12/commits/abcdef1234"}]}"#;
const GHSA: &str = r#"[{"ghsa_id": "GHSA-a", "cve_id": "CVE-2024-1", "identifiers": [{"value": "GHSA-b"}],
    "references": ["https://github.com/acme/lib/commit/abcdef1234"]}, {"id": "GHSA-b", "aliases": ["CVE-2"]}]"#;
const YAML: &str = "id: PYSEC-2\naliases: &a [CVE-2024-1]\nrelated: *a\ndetails: |\n  Two\n  lines\n\
    references:\n- type: WEB\n  url: https://github.com/acme/lib/pull/3\n---\nid: PYSEC-3\naliases: [PYSEC-2]\n";

#[test]
fn merged_advisories_share_no_id_and_point_only_at_hex_commits() {
    for (name, seeds) in [("a.json", &[OSV, GHSA][..]), ("a.yaml", &[YAML])] {
        fuzz::run_on_file(name, seeds, |path| {
            let mut seen = std::collections::BTreeSet::new();
            for advisory in merge(files::read(path).unwrap_or_default()) {
                assert!(advisory.aliases.iter().all(|id| seen.insert(id.clone())));
                for pointer in &advisory.pointers {
                    if let Target::Commit(sha) = &pointer.target {
                        assert!(
                            sha.len() >= 7 && sha.bytes().all(|digit| digit.is_ascii_hexdigit())
                        );
                    }
                }
            }
        });
    }
}
