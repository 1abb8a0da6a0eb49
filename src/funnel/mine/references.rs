//! Finds what a text says about other changes: by number, URL or sha, and in what sense.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

/// How many bytes of its sentence, on either side of a reference, can give it a meaning.
const REACH: usize = 120;
const MAX_REFERENCES: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Target {
    /// A pull request, an issue or a ticket.
    Number(u32),
    /// Seven to forty hex digits, in lower case.
    Sha(String),
}

/// From the strongest claim that the target is at fault to the weakest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Category {
    Regression,
    Introduced,
    Partial,
    Followup,
    Supersedes,
    Revert,
    Mention,
    Closes,
    Backport,
}

impl Category {
    pub fn name(self) -> &'static str {
        match self {
            Self::Regression => "regression",
            Self::Introduced => "introduced",
            Self::Partial => "partial",
            Self::Followup => "followup",
            Self::Supersedes => "supersedes",
            Self::Revert => "revert",
            Self::Mention => "mention",
            Self::Closes => "closes",
            Self::Backport => "backport",
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reference {
    pub target: Target,
    pub category: Category,
    /// The words around it, on one line.
    pub quote: String,
}

/// Compiles a pattern whose classes and word boundaries are ASCII, which keeps matching fast.
pub(super) fn pattern(source: &str) -> Regex {
    let ascii = source
        .replace(r"\b", r"(?-u:\b)")
        .replace(r"\w", "[0-9A-Za-z_]")
        .replace(r"\d", "[0-9]")
        .replace(r"\s", r"[ \t\n]");
    Regex::new(&ascii).expect("a valid pattern")
}

static TARGET: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"https?://[\w.:-]+/(?<site>[\w./-]+?)/(?:-/)?",
        r"(?:(?:pull|pulls|issues|merge_requests)/(?<page>\d+)|commits?/(?<commit>[0-9a-f]{7,40}))[\w/#=-]*",
        r"|https?://[\w.:-]+/ticket/(?<ticket>\d+)",
        r"|https?://[!-'*-~]+",
        r"|(?<repo>[\w.-]+/[\w.-]+)(?:#(?<its_number>\d+)|@(?<its_sha>[0-9a-f]{7,40}))\b",
        r"|(?:#|\b(?:GH|gh)-?|\b(?:PR|pr|[Pp]ull [Rr]equest|[Pp]ull) ?#?|:(?:pull|pr|issue|ticket|gh):`#?)",
        r"(?<number>\d+)\b",
        r"|\b(?<sha>[0-9a-f]{7,40})\b",
    ))
});

/// Words that lead up to a reference, the first match deciding.
static BEFORE: LazyLock<Vec<(Regex, Category)>> = LazyLock::new(|| {
    let noun = r"(?:(?:the|a|my|this|pr|pull request|commit|change|changes|fix|issue|ticket|of|for|in|from)\W+)*";
    [
        (r"\b(?:back-?port(?:s|ed|ing)?|cherry[ -]picked|forward-?port(?:s|ed)?)\W+", Category::Backport),
        (r"\b(?:revert(?:s|ed|ing)?|undo(?:es)?|roll(?:s|ed)? ?back)\W+", Category::Revert),
        (r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?)\W+(?:(?:issue|bug|ticket)\W+)?$", Category::Closes),
        (r"\bregress(?:ed|ions?)\b(?:.*\b(?:in|from|by|of|since|after|with|to))?\W+", Category::Regression),
        (r"\b(?:broke|broken|breakage|fallout|stopped working)\b.*\b(?:in|by|since|with|after|from)\W+", Category::Regression),
        (r"\b(?:(?:introduced|caused|added|created|originated|surfaced|bisected)\b.*\b(?:in|by|with|via|from|to)|due to|because of|as a result of|side[ -]effect of|since|(?:bug|mistake|error|typo|issue|problem|bad merge) (?:in|from))\W+", Category::Introduced),
        (r"\b(?:(?:missed|missing|overlooked|forgot(?:ten)?|left out|omitted|oversight|leftover)\b.*\b(?:in|by|from)|(?:incomplete|partial|insufficient) fix|completes?)\W+", Category::Partial),
        (r"\b(?:follow(?:s|ing)?[ -]?ups?(?:\W+(?:to|on|fix))*|amends?|continuation|continues|fixup|after|builds on|improves(?: on)?)\W+", Category::Followup),
        (r"\b(?:super[sc]ed(?:es?|ing)|replaces|redo|reworks?|alternative to)\W+", Category::Supersedes),
    ]
    .into_iter()
    .map(|(words, category)| (pattern(&format!("(?:{words}){noun}$").replace(r"\W", "[^0-9a-z]")), category))
    .collect()
});

/// Words that follow a reference: "#12 broke …".
static AFTER: LazyLock<Vec<(Regex, Category)>> = LazyLock::new(|| {
    [
        (
            r"broke|regressed|(?:caused|introduced) (?:a|an|the|this) (?:\w+ )?regression",
            Category::Regression,
        ),
        (r"introduced|caused|added|changed|removed|made|refactored", Category::Introduced),
        (
            r"missed|forgot|overlooked|was incomplete|did ?n[o']t|only (?:fixed|handled)",
            Category::Partial,
        ),
        (r"follow[ -]?up", Category::Followup),
    ]
    .into_iter()
    .map(|(words, category)| {
        (
            pattern(&format!(r"^[`), ]*(?:(?:which|that|has|had|we|i|\w+ly) )*(?:{words})\b")),
            category,
        )
    })
    .collect()
});

/// The references in `text` to the repository `repo` (`owner/name`), in order.
pub fn find(text: &str, repo: &str) -> Vec<Reference> {
    let text = &without_comments(text);
    let mut found: Vec<Reference> = Vec::new();
    let mut previous_end = 0;
    for captures in TARGET.captures_iter(text).take(MAX_REFERENCES) {
        let whole = captures.get_match();
        let Some(target) = target(&captures, text, repo) else { continue };
        let start = text.ceil_char_boundary(whole.start().saturating_sub(REACH));
        let end = text.floor_char_boundary(whole.end() + REACH);
        let before = &text[start..whole.start()];
        let before = &before[sentence_breaks(before).last().unwrap_or(0)..];
        let after = &text[whole.end()..end];
        let after = &after[..sentence_breaks(after).next().unwrap_or(after.len())];

        let between = &text[previous_end..whole.start()];
        let joiner = between.trim_matches(|c: char| c.is_whitespace() || "`,()[]/&".contains(c));
        let in_a_list = matches!(joiner, "" | "and") && !between.contains('\n');
        // A cue belongs to the first reference after it, and to those listed with that one.
        let own_words = &before[before.len().saturating_sub(between.len())..];
        let category = match (cue(&BEFORE, own_words), found.last()) {
            (Some(category), _) => category,
            (None, Some(last)) if in_a_list => last.category,
            _ => cue(&AFTER, after).unwrap_or(Category::Mention),
        };
        let quote = one_line(&format!("{before}{}{after}", whole.as_str()));
        found.push(Reference { target, category, quote });
        previous_end = whole.end();
    }
    found
}

/// A template's instructions, such as `<!-- e.g. follow-up to #12 -->`, are not the author's words.
fn without_comments(text: &str) -> String {
    let mut parts = text.split("<!--");
    let first = parts.next().unwrap_or_default();
    let rest = parts.map(|part| part.split_once("-->").map_or(part, |(_, after)| after));
    crate::engine::text::normalise(&std::iter::once(first).chain(rest).collect::<String>())
}

fn target(captures: &regex::Captures, text: &str, repo: &str) -> Option<Target> {
    let group = |names: &[&str]| names.iter().find_map(|name| captures.name(name));
    // A repository keeps its name when it changes owner, and old links keep the old owner.
    let name = |path: &str| path.rsplit('/').next().unwrap_or(path).to_ascii_lowercase();
    let elsewhere =
        group(&["site", "repo"]).is_some_and(|other| name(other.as_str()) != name(repo));
    if elsewhere || text[..captures.get_match().start()].ends_with('&') {
        return None;
    }
    if let Some(number) = group(&["page", "ticket", "its_number", "number"]) {
        return number.as_str().parse().ok().map(Target::Number);
    }
    Some(Target::Sha(group(&["commit", "its_sha", "sha"])?.as_str().to_owned()))
}

fn cue(cues: &[(Regex, Category)], words: &str) -> Option<Category> {
    let words = one_line(words).to_ascii_lowercase() + " ";
    cues.iter().find(|(cue, _)| cue.is_match(&words)).map(|&(_, category)| category)
}

/// The positions where a new sentence, paragraph or list item starts.
fn sentence_breaks(text: &str) -> impl Iterator<Item = usize> {
    let bytes = text.as_bytes();
    (1..bytes.len()).filter(move |&at| match (bytes[at - 1], bytes[at]) {
        (b'.' | b'!' | b'?' | b';', b' ' | b'\n') => true,
        (b'\n', next) => matches!(next, b'\n' | b'*' | b'-'),
        _ => false,
    })
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> String {
        let show = |Reference { target, category, .. }| match target {
            Target::Number(number) => format!("{} {number}", category.name()),
            Target::Sha(sha) => format!("{} {sha}", category.name()),
        };
        find(text, "acme/widget").into_iter().map(show).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn gives_each_reference_its_own_category() {
        for (text, expected) in [
            ("Fixes #12. Regression in abc1234.", "closes 12, regression abc1234"),
            ("Fix #12, broken by #7", "closes 12, regression 7"),
            ("This was introduced\nin PR 7 and #8", "introduced 7, introduced 8"),
            ("Regressed in abc1234 (#7)", "regression abc1234, regression 7"),
            ("#7 broke nested lists", "regression 7"),
            ("A case that was missed in GH-7", "partial 7"),
            ("Follow-up to https://github.com/old-owner/widget/pull/7/files", "followup 7"),
            ("Caused by https://git.example/acme/widget/commit/abc1234", "introduced abc1234"),
            ("Supersedes acme/widget#7", "supersedes 7"),
            ("Fix a regression from :pull:`7` (:issue:`9`)", "regression 7, regression 9"),
            ("This reverts commit abc1234.", "revert abc1234"),
            ("(cherry picked from commit abc1234)", "backport abc1234"),
            ("Fix a regression. See #7", "mention 7"),
            ("Fix a regression\n\n* from #7", "mention 7"),
            ("Regression in other/thing#7, https://github.com/other/thing/pull/8", ""),
            ("Escape &#39; as https://example.org/page#7 says", ""),
            ("<!-- e.g. follow-up to #12 -->", ""),
            ("#99999999999999999999", ""),
        ] {
            assert_eq!(read(text), expected, "{text}");
        }
    }

    #[test]
    fn quotes_any_text_without_splitting_a_character() {
        let pieces =
            ["#1", " ", "é", "漢", "\n", ". ", "abcdef0", "regression in ", "http://a/", "`"];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let text: String = (0..150).map(|_| random.choice(pieces).unwrap()).collect();
            for reference in find(&text, "acme/widget") {
                assert!(one_line(&text).contains(&reference.quote), "{text:?}");
            }
        }
    }
}
