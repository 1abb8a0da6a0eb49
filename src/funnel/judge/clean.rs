//! Turns a change's own title and body into a task statement, without a model.
//!
//! What goes is whatever would let an agent look the change up (numbers, commits, links, people)
//! and whatever was added with hindsight. Code is left as written, since it is often the task.

use std::collections::HashSet;
use std::sync::LazyLock;

use anyhow::Result;
use regex::{Captures, Regex};
use serde::Deserialize;
use serde_json::json;

use crate::engine::pipeline::operator::{Context, NoKeys, Operator, Outcome, Settings};
use crate::engine::table::column::{self, Field};
use crate::engine::table::{Row, from_row};

pub fn operator(settings: &Settings) -> Result<Box<dyn Operator>> {
    settings.parse::<NoKeys>()?;
    Ok(Box::new(CleanText))
}

struct CleanText;

#[derive(Default, Deserialize)]
struct Change {
    title: Option<String>,
    body: Option<String>,
    pr: Option<u64>,
    head_sha: String,
    /// The report that the change answers.
    issue_text: Option<String>,
    /// What it added to the changelog, and to the documentation.
    release_note: Option<String>,
    documentation: Option<String>,
}

impl Operator for CleanText {
    fn fingerprint(&self) -> String {
        "11".to_owned()
    }

    fn required(&self) -> Vec<String> {
        ["title", "body", "pr", "head_sha"].map(String::from).into()
    }

    fn output(&self) -> Vec<Field> {
        vec![column::text("text"), column::text("raw"), column::text("issue")]
    }

    fn run(&self, row: &Row, _context: &Context) -> Result<Outcome> {
        let change: Change = from_row(row)?;
        let text = Some(change.cleaned()).filter(|text| text.contains(char::is_alphanumeric));
        let raw = format!("{}\n\n{}", change.title(), change.body());
        let issue = change.issue_text.as_ref().map(|issue| change.clean(issue, true));
        Outcome::done(&json!({ "text": text, "raw": raw.trim(), "issue": issue }))
    }
}

macro_rules! pattern {
    ($name:ident, $($part:expr),+) => {
        static $name: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(&[$($part),+].concat()).expect("a valid pattern"));
    };
}

/// `#12`, `owner/name#12`, `GH-12`, `lp:12`, `issue 12`, `PR #12`, `(fixes 12)`.
const REFERENCE: &str = r"(?:\b(?:issues?|tickets?|pull requests?|PRs?|bug)(?: ?#| |-)?\d+\b|(?:\b[\w./-]{2,}|\B)#\d+\b|\b(?:(?:gh|bpo)[- ]?|lp: ?#?)\d+\b|\((?:fixes|closes) \d+\))";
const URL: &str = r#"(?:\bhttps?://|\b(?:www\.|github\.com/|gitlab\.com/))(?:[^\s<>()\[\]"'`]*[^\s<>()\[\]"'`.,;:!?])"#;
/// Stands where something was removed, until the words that led up to it have gone too.
const GAP: &str = "\u{1}";
/// Keeps a sentence of the body whole where a reference was one of its words.
const PLACEHOLDER: &str = "[link]";
/// A shorter paragraph, such as `Output:`, may be repeated on purpose.
const SHORTEST_REPEAT: usize = 25;
/// Stands for a piece of code while the prose around it is cleaned.
const CODE_MARK: char = '\u{2}';

pattern!(CODE, r"(?s)```.*?(?:```|\z)|~~~.*?~~~|``[^\n]+?``|`[^`\n]+`");
pattern!(HIDDEN, r"(?s)<!--.*?(?:-->|\z)|!\[[^\]\n]*\]\([^)\n]*\)|<img\b[^>]*>");
pattern!(
    BOOKKEEPING,
    r"(?im)^[ \t]*(?:[*-] +)?(?:",
    r"co-authored-by\b.*|(?:[a-z]+-)+(?:by|to|on|id|url|revision|commit):.*|(?:cc|reviewers?|differential revision):.*",
    r"|\(?cherry[- ]picked from .*|backport of .*|this reverts commit .*",
    r"|merged? (?:pull request|(?:remote-tracking |remote )?branch|in \S+ \(pull request) ?.*",
    r"|\[[ x]\] .*|-{5,}|for more information, see \S+|\[pre-commit\.ci\] .*",
    r"|--HG--(?:\n\w+ ?: .*|\nrename .*)*|#? ?conflicts:(?:\n#?[ \t]+\S+)+",
    r")$"
);
pattern!(
    HINDSIGHT,
    r"(?i)^[\s>*_#\[(]*(?:edit(?:ed)?|updated?|upd|later)(?: ?\d+| \([^)\n]*\))?[*_]*[:\]]"
);
pattern!(SENTENCE, r"(?s).+?(?:[.!?](?:\s+|\z)|\n[ \t]*[*-] |\z)");
pattern!(NUMBERED, r"(?i)(?:#|\bgh-|\bPR |/(?:pull|issues)/)(\d+)\b");
pattern!(LINK, r"\[([^\]]*)\]\((?:https?:|#|/)[^)\n]*\)");
pattern!(POINTER, "(?i)(", URL, ")|", REFERENCE, r"|\b([0-9a-f]{7,40})\b|<\S+@\S+>");
pattern!(POINTER_IN_CODE, "(", URL, r")|#(\d+)\b|\b([0-9a-f]{7,40})\b");
pattern!(
    EXAMPLE_HOST,
    r"(?i)^https?://(?:[^/@]*@)?(?:(?:[\w-]+\.)*example(?:\.\w+)?|localhost|testserver|127\.0\.0\.1)(?:[:/?#]|$)"
);
pattern!(FORGE, r"(?i)github|gitlab|bitbucket|/(?:pull|issues?|commit|ticket)/");
pattern!(
    LEAD_IN,
    r"(?i)(?:\b(?:this |which |that |also |partially )*",
    r"(?:fix(?:e[sd])?|close[sd]?|resolve[sd]?|refs?|references?|see(?: also)?|addresses|supersedes",
    r"|relate[sd](?: to)?|follow[- ]?up(?: to| of| on| for)?|part of|(?:as )?(?:reported|discussed) (?:in|at)",
    r"|re|cf|for|in|from|of|by|via)\b[ :.]*)*(?:commit )?",
    r"\x01(?:(?:[ ,&/]|\band\b)*\x01)*"
);
pattern!(
    LABELLED_GAPS,
    r"(?m)^[ \t]*(?:[*-] +)?\w+(?: \w+)?:(?:[ \t,]*(?:\n[ \t*-]*)?\x01)+[ \t.]*$"
);
// How changelogs point to issues and thank people.
pattern!(
    CREDIT,
    r"(?im)[ \t]*(?:https?://github\.com/\S+$|[(\[]*(?::(?:issue|pr|pull|ticket|gh\w*|bug):`[^`]*`|`#\d+\s*<[^>]*>`_+|\[#?\d+\]\([^)]*\))[)\],]*",
    r"|(?:-- |\()?(?:(?:thanks|contributed|patch|reported|by|to)\s+)*(?::user:`[^`]*`|`@?[^`<]+ <https://github.com/[\w-]+>`_+)\)?\.?",
    r"|\(?\bthanks(?: to)? \[?@[\w-]+\]?(?:\([^)]*\))?[^.\n]*\.?",
    r"|\(?\bby \[?@[\w-]+\]?(?:\([^)]*\))?\)?(?: in (?:#\d+|http\S+))?[ \t]*$)"
);
// A line of these words alone is about the work on a change, and not about what the change does.
pattern!(
    CHORE,
    r"(?i)^(?:[*-] +)?(?:(?:",
    r"fix(?:e[sd]|ing|up)?|add(?:e[sd]|ing)?|updat(?:e[sd]?|ing)|run|appl(?:y|ied)|address(?:ed|ing)?|missed|more|some",
    r"|last|another|attempt|try|at|an?|the|to|for|from|of|and|in|on|per|after|minor|small|unit|broken|failing|unused",
    r"|remov(?:e[sd]?|ing)|revert(?:ed|ing)?|improve[sd]?|make|pass|happy|again|entry|notes?|changes?|code|oops|wip|nits?",
    r"|typos?|lint(?:ing|er)?|typing|types?|hints?|format(?:ting)?|style|whitespace|black|ruff|mypy|flake8|pep ?8|ci",
    r"|clean ?up|tests?|docs?|docstrings?|documentation|coverage|checks?|errors?|comments?|imports?|build|pre-commit",
    r"|changelog|changeset|readme|authors|release|merge|conflicts?|review|feedback|suggestions?|pr|chore|tweaks?|refactor|mnt|tst|fmt|relint",
    r"|\[?link\]?|[\w/-]+\.(?:md|rst|txt|py|js|ts|go|rs))(?:[ :,.!?]+|$))+$"
);
// So are these, whatever stands in their middle.
pattern!(
    CHORE_TOPIC,
    r"(?i)^(?:[*-] +)?(?:(?:chore|tests?|tst|docs?): )?(?:",
    r"address(?:ed|ing)? [\w ]{0,30}(?:comments|feedback)",
    r"|(?:last attempt|fix(?:e[sd]|ing)?|improved?|increased?|skip) [\w ]{0,30}coverage",
    r"|(?:add(?:ed|s)?|updated?) (?:an? |the |more |some )?(?:unit |regression )?tests?(?: cases?)? for .{0,50}",
    r"|(?:add(?:ed)? )?(?:change ?log|change entry|changeset)(?: entry)?(?: for \S+)?|add(?:ed)? \S+ to (?:contributors|authors)",
    r")[.?]?$"
);
pattern!(UNFINISHED, r"\b(?:an?|the|to|of|and|or|in|on|for|with|when|that|is|are|if|by|from|not)$");
pattern!(EMPTY_BRACKETS, r"[ \t]*[(\[<][\x01 ,;.]*\x01[\x01 ,;.]*[)\]>]");
pattern!(LEADING_GAP, r"(?m)(^[ \t]*(?:[*-] +)?|[.!?] +)\x01[\x01 .,;:-]*");
pattern!(INNER_GAP, r"[ \t,;]*\x01");
pattern!(LEFTOVER_LINE, r"(?m)^[ \t]*[*-]?[ \t]*$|[ \t]+$");
pattern!(BLANK_LINES, r"\n{3,}");
pattern!(CODE_SLOT, r"\x02(\d+)\x02");

impl Change {
    fn title(&self) -> &str {
        self.title.as_deref().unwrap_or_default()
    }

    fn body(&self) -> &str {
        self.body.as_deref().unwrap_or_default()
    }

    fn cleaned(&self) -> String {
        let (title, body) = whole_title(self.title(), self.body());
        let (title, body) = (self.clean(&title, false), without_chores(&self.clean(body, true)));
        // A squash of one commit repeats the title, or its start.
        let repeated = |first: &str| {
            let first = first.trim_start_matches("* ").trim_end_matches('.');
            title.to_lowercase().starts_with(&first.to_lowercase())
        };
        let body = match body.split_once("\n\n") {
            Some((first, rest)) if repeated(first) => rest,
            None if repeated(&body) => "",
            _ => &body,
        };
        let mut text = format!("{title}\n\n{body}").trim().to_owned();
        let notes = [("Release note", &self.release_note), ("Documentation", &self.documentation)];
        for (heading, note) in notes {
            let note =
                self.clean(&CREDIT.replace_all(note.as_deref().unwrap_or_default(), ""), true);
            let gist = note.trim_matches(['-', '*', ' ', '.']).to_lowercase();
            if note.contains(char::is_alphabetic) && !text.to_lowercase().contains(&gist) {
                text += &format!("\n\n## {heading}\n\n{note}");
            }
        }
        text.trim().to_owned()
    }

    fn clean(&self, text: &str, is_body: bool) -> String {
        let text = crate::engine::text::normalise(text).replace(GAP, "").replace(CODE_MARK, "");
        let mut code: Vec<String> = Vec::new();
        let text = CODE.replace_all(&text, |found: &Captures| {
            let piece = self.clean_code(&found[0]);
            let slot = code.iter().position(|known| *known == piece).unwrap_or_else(|| {
                code.push(piece);
                code.len() - 1
            });
            format!("{CODE_MARK}{slot}{CODE_MARK}")
        });
        let text = HIDDEN.replace_all(&text, "");
        let text = BOOKKEEPING.replace_all(&text, "");
        let text = if is_body { self.without_hindsight(&text) } else { text.into_owned() };
        let text = LINK.replace_all(&text, "$1");
        let text = POINTER.replace_all(&text, |found: &Captures| {
            let is_example = found.get(1).is_some_and(|url| EXAMPLE_HOST.is_match(url.as_str()));
            let is_word = found.get(2).is_some_and(|hex| !self.is_commit(hex.as_str()));
            if is_example || is_word { found[0].to_owned() } else { GAP.to_owned() }
        });
        let text = if is_body { LABELLED_GAPS.replace_all(&text, "") } else { text.clone() };
        let text = LEAD_IN.replace_all(&text, |found: &Captures| {
            let before = text[..found.get_match().start()].trim_end_matches(' ');
            let is_mid_sentence = before.ends_with(|c: char| c.is_alphanumeric() || c == CODE_MARK);
            if is_body && is_mid_sentence {
                found[0].replace(GAP, PLACEHOLDER)
            } else {
                GAP.to_owned()
            }
        });
        let text = EMPTY_BRACKETS.replace_all(&text, "");
        let text = LEADING_GAP.replace_all(&text, "$1");
        let text = INNER_GAP.replace_all(&text, "");
        let text = LEFTOVER_LINE.replace_all(&text, "");
        let text = BLANK_LINES.replace_all(&text, "\n\n");
        // A merge and the commit that it brings often say the same.
        let mut seen = HashSet::new();
        let is_new = |part: &&str| part.len() < SHORTEST_REPEAT || seen.insert(part.to_string());
        let text = text.trim().split("\n\n").filter(is_new).collect::<Vec<_>>().join("\n\n");
        let restore = |slot: &Captures| {
            slot[1].parse().ok().and_then(|at: usize| code.get(at)).cloned().unwrap_or_default()
        };
        CODE_SLOT.replace_all(text.trim(), restore).into_owned()
    }

    /// In code, `#123` may be a colour and a URL an input: only what names the change goes.
    fn clean_code(&self, code: &str) -> String {
        let cleaned = POINTER_IN_CODE.replace_all(code, |found: &Captures| {
            let names_it = found.get(1).is_some_and(|url| FORGE.is_match(url.as_str()))
                || found
                    .get(2)
                    .is_some_and(|n| self.pr.is_some() && n.as_str().parse().ok() == self.pr)
                || found.get(3).is_some_and(|hex| self.head_sha.starts_with(hex.as_str()));
            if names_it { String::new() } else { found[0].to_owned() }
        });
        if cleaned.trim_matches('`').is_empty() { String::new() } else { cleaned.into_owned() }
    }

    /// Drops paragraphs marked as later edits, and sentences about anything opened later.
    fn without_hindsight(&self, body: &str) -> String {
        let is_later = |found: Captures| {
            self.pr.is_some_and(|own| found[1].parse().is_ok_and(|n: u64| n > own))
        };
        let paragraphs = body.split("\n\n").map(|paragraph| {
            let lines: Vec<_> =
                paragraph.lines().take_while(|line| !HINDSIGHT.is_match(line)).collect();
            let paragraph = lines.join("\n");
            let sentences = SENTENCE.find_iter(&paragraph).map(|sentence| sentence.as_str());
            sentences.filter(|s| !NUMBERED.captures_iter(s).any(is_later)).collect::<String>()
        });
        paragraphs.collect::<Vec<_>>().join("\n\n")
    }

    /// Tells `3fa9c1e` from `defaced` and `1000000`.
    fn is_commit(&self, hex: &str) -> bool {
        self.head_sha.starts_with(hex)
            || hex.contains(|c: char| c.is_ascii_digit()) && hex.contains(char::is_alphabetic)
    }
}

/// The commits of a review, such as "Fix typo", are no part of the task.
fn without_chores(body: &str) -> String {
    let is_chore = |line: &str| CHORE.is_match(line) || CHORE_TOPIC.is_match(line);
    let mut is_in_code = false;
    let parts = body.split("\n\n").filter(|part| {
        let is_kept = is_in_code || !part.lines().all(is_chore);
        is_in_code ^= part.matches("```").count() % 2 == 1;
        is_kept
    });
    parts.collect::<Vec<_>>().join("\n\n")
}

/// Takes back the end of a title that GitHub cut at an ellipsis, or that its author wrapped.
fn whole_title<'a>(title: &str, body: &'a str) -> (String, &'a str) {
    let (line, rest) = body.split_once('\n').unwrap_or((body, ""));
    let line = line.trim_end();
    if let (Some((start, _)), Some(end)) = (title.rsplit_once('…'), line.strip_prefix('…')) {
        (format!("{start}{end}"), rest)
    } else if UNFINISHED.is_match(title) && line.starts_with(char::is_lowercase) {
        (format!("{title} {line}"), rest)
    } else {
        (title.to_owned(), body)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const SHA: &str = "1234567abcdef0123456789abcdef0123456789a";

    fn cleaned(title: &str, body: &str) -> String {
        let (title, body) = (Some(title.to_owned()), Some(body.to_owned()));
        Change { title, body, pr: Some(120), head_sha: SHA.to_owned(), ..Change::default() }
            .cleaned()
    }

    #[test]
    fn a_title_loses_what_names_the_change() {
        for title in [
            "Parse sizes (#120)",
            "Parse sizes, fixes #99 (#120)",
            "Fixed #120 -- Parse sizes",
            "Parse sizes (closes GH-99, owner/name#7)",
            "Parse sizes [issue 99]",
            "Parse sizes, follow-up to 3fa9c1e",
            "Parse sizes (1234567)",
            "Fix #130: Parse sizes",
        ] {
            assert_eq!(cleaned(title, ""), "Parse sizes", "{title}");
        }
    }

    #[test]
    fn a_body_loses_trailers_links_and_templates() {
        let body = "* Parse sizes\r\n\r\n<!-- Thanks! -->\r\nAccept [units](https://a.org/u). \
            See https://github.com/o/n/pull/120.\r\n\r\n- [x] Tests added\r\n\r\nCloses #99\r\n\r\n\
            ---------\r\n\r\nCo-authored-by: A <a@b.c>\r\n(cherry picked from commit 3fa9c1e)";
        assert_eq!(cleaned("Parse sizes (#120)", body), "Parse sizes\n\nAccept units.");
    }

    #[test]
    fn a_reference_inside_a_sentence_leaves_a_placeholder() {
        let body = "It worked until #99, which moved it (typeshed#7).\n\nCo-authored-by Tool";
        assert_eq!(cleaned("T", body), "T\n\nIt worked until [link], which moved it.");
    }

    #[test]
    fn a_repeated_paragraph_stands_once() {
        let long = "`size` prints every size in bytes, which is hard to read.";
        let body = format!("{long}\n\nOutput:\n\n{long}\n\nOutput:");
        assert_eq!(cleaned("T", &body), format!("T\n\n{long}\n\nOutput:\n\nOutput:"));
    }

    #[test]
    fn a_series_of_commits_loses_its_chores_and_empty_labels() {
        let body = "parse sizes.\n\nAccept units\n\nAddress: https://a.org/1\n\n* Fix typo\n\nLint\nUpdate README.md\n\n\
            Review link:\nhttps://a.org/2\nhttps://a.org/3\n\nFix formatting of bytes\n\nUnits:\n- kB";
        let kept = "Accept units\n\nFix formatting of bytes\n\nUnits:\n- kB";
        assert_eq!(cleaned("Parse sizes too", body), format!("Parse sizes too\n\n{kept}"));
        assert_eq!(cleaned("Fix typo", ""), "Fix typo");
    }

    #[test]
    fn a_squash_loses_the_commits_of_its_review() {
        let body = "Last attempt at fixing widget coverage\n\nCoverage fix?\n\nFixing CI errors\n\n\
            Addressing time calculation comments\n\nUnit test fix\n\nMissed black format check\n\n\
            Keep the frame when the text changes\n\nFixing coverage";
        assert_eq!(
            cleaned("Keep it turning", body),
            "Keep it turning\n\nKeep the frame when the text changes"
        );
    }

    #[test]
    fn a_release_note_joins_the_text_without_its_references() {
        let with = |note: &str| {
            let (title, release_note) = (Some("Parse sizes".to_owned()), Some(note.to_owned()));
            Change { title, release_note, head_sha: SHA.to_owned(), ..Change::default() }.cleaned()
        };
        for note in [
            "- Sizes take ``kB``. :issue:`99`, :pr:`120`",
            "- Sizes take ``kB``. -- by :user:`someone`.",
            "- Sizes take ``kB``. ([#120](https://github.com/o/n/pull/120)) Thanks @someone!",
        ] {
            assert_eq!(
                with(note),
                "Parse sizes\n\n## Release note\n\n- Sizes take ``kB``.",
                "{note}"
            );
        }
        assert_eq!(with("- Parse sizes (#120)."), "Parse sizes");
        for note in ["- Fix imports.", "Functions wrapped by @cached keep their signature."] {
            assert!(with(note).ends_with(note), "{note}");
        }
        let task = "Fix parsing of inline comments.\n\nAdd a --coverage flag to the report.";
        assert_eq!(cleaned("T", task), format!("T\n\n{task}"));
    }

    #[test]
    fn numbers_without_a_hash_go_only_where_they_are_references() {
        assert_eq!(cleaned("Parse names (fixes 291).", ""), "Parse names.");
        assert_eq!(cleaned("Parse names; fixes lp:1205", ""), "Parse names");
        assert_eq!(cleaned("Parse names (fixes 2 crashes)", ""), "Parse names (fixes 2 crashes)");
    }

    #[test]
    fn a_title_that_runs_on_into_the_body_is_whole() {
        assert_eq!(
            cleaned("Wrap the cells of a", "table\n\nAll."),
            "Wrap the cells of a table\n\nAll."
        );
        assert_eq!(cleaned("Wrap long ce… (#120)", "…lls\r\n\r\nAll."), "Wrap long cells\n\nAll.");
        assert_eq!(cleaned("Wrap cells", "wrap() is new."), "Wrap cells\n\nwrap() is new.");
        assert_eq!(cleaned("Allow to opt in", "It is off."), "Allow to opt in\n\nIt is off.");
    }

    #[test]
    fn hindsight_goes_with_its_whole_sentence() {
        let body = "Accept units. Empty input crashes, which\n#131 repairs. Keep bytes.\n\n\
            **EDIT:** negative sizes break\nthis too.\n\nUpdate the parser.";
        assert_eq!(cleaned("T", body), "T\n\nAccept units. Keep bytes.\n\nUpdate the parser.");
    }

    #[test]
    fn code_and_look_alikes_stay() {
        let body = "A defaced 1000000 at http://example.com/a, in C#.\n\n\
            ```\ncolour(\"#123456\", 'http://a.b/c')\n\n\n# - [x] 3fa9c1e\n```\n\nUse `<!-- x -->`.";
        assert_eq!(cleaned("T", body), format!("T\n\n{body}"));
        assert_eq!(cleaned("T", "`f()  # see #120`"), "T\n\n`f()  # see `");
    }

    #[test]
    fn a_bare_merge_leaves_nothing() {
        assert_eq!(cleaned("Merge pull request #120 from someone/branch", "Fixes #99"), "");
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn the_number_never_survives(before in "[a-z `\n(.é\u{1}\u{2}]{0,20}", after in "[a-z `\n).]{0,20}") {
            let text = cleaned("T", &format!("{before} #120 {after}"));
            prop_assert!(!text.contains("#120"), "{text}");
        }
    }
}
