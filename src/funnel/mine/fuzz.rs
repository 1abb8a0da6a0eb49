//! Mutated commit messages and lists of repositories.

use super::message::Message;
use super::references::Target;
use crate::engine::fuzz;
use crate::git::address;

#[test]
fn a_message_gives_well_formed_references() {
    let seeds = [
        "Fix crash (#12)\n\nRegression in 0a1b2c3d4e, introduced by acme/lib#7. Fixes #3, GH-4. <!-- see #9 -->",
        "Merge pull request #5 from a/b\n\nFollow-up to https://github.com/acme/lib/pull/2/files; supersedes PR 1",
        "[4.2.x] Fixed #31, Refs #30 -- Naïve İd.\n\nBackport of 0123456789abcdef0123456789abcdef01234567 from main",
        "Revert \"Add x\"\n\nThis reverts commit abcdef1234.\nSee merge request acme/lib!8\nPR-URL: a/pull/6",
    ];
    fuzz::run(&seeds, |text| {
        let mut message = Message::parse(text, "acme/lib");
        message.add_changelog(text, None, "acme/lib");
        for reference in message.references {
            assert!(!reference.quote.contains('\n'));
            if let Target::Sha(sha) = reference.target {
                assert!((7..=40).contains(&sha.len()), "{sha}");
                assert!(
                    sha.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f')),
                    "{sha}"
                );
            }
        }
    });
}

#[test]
fn a_listed_repository_gets_a_plain_name() {
    let seeds = [
        "acme/lib # note\n\"a/b=clones/acme+lib/repo.git\",\n",
        "https://user:word@example.invalid/acme/lib.git\ngit@example.invalid:acme/lib\n",
    ];
    fuzz::run_on_file("list.txt", &seeds, |path| {
        for one in
            address::expand(path.to_str().unwrap(), "https://example.invalid").unwrap_or_default()
        {
            assert!(address::is_owner_and_name(&one.repo), "{}", one.repo);
        }
    });
}
