//! Carries a change to another version of its file, where a merge of lines conflicts.
//!
//! Each hunk is looked for token by token in the function of the same name, and added statements go
//! beside their siblings in the syntax tree. So edits on neighbouring lines or on the same one,
//! formatting, comments and renamed variables do not stand in its way.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::ops::Range;

use imara_diff::{Algorithm, Diff, Hunk, InternedInput};

use super::{
    Definition, Edit, Kind, Source, ancestors, edited, is_block, is_comment, is_word_character,
};

/// How far from added lines a statement to put them beside is looked for.
const REACH: usize = 40;
/// How many imports and helpers a change may be given.
const MAX_SUPPLIED: usize = 12;

/// One hunk of the change, as edits of the other version.
#[derive(Clone, Debug)]
pub struct Placed {
    pub edits: Vec<Edit>,
    /// Whether it leaves alone all in which the two versions differ.
    pub is_exact: bool,
}

/// The hunks between two sequences, by position.
pub fn differences<T: Eq + Hash + Default>(
    before: impl Iterator<Item = T>,
    after: impl Iterator<Item = T>,
) -> Vec<(Range<usize>, Range<usize>)> {
    let mut input = InternedInput::default();
    input.update_before(before);
    input.update_after(after);
    let mut diff = Diff::compute(Algorithm::Histogram, &input);
    diff.postprocess_no_heuristic(&input);
    let wide = |range: Range<u32>| range.start as usize..range.end as usize;
    diff.hunks().map(|Hunk { before, after }| (wide(before), wide(after))).collect()
}

struct Token<'a> {
    text: &'a str,
    start: usize,
    line: usize,
}

impl Token<'_> {
    fn end(&self) -> usize {
        self.start + self.text.len()
    }
}

/// A file as lines, and as the words and marks of its code.
pub struct Version<'a> {
    source: &'a Source,
    definitions: Vec<Definition>,
    /// Where each line starts, and then where the file ends.
    starts: Vec<usize>,
    tokens: Vec<Token<'a>>,
}

impl<'a> Version<'a> {
    pub fn of(source: &'a Source) -> Self {
        let text = &source.text;
        let mut starts = vec![0];
        starts.extend(text.split_inclusive('\n').scan(0, |end, line| {
            *end += line.len();
            Some(*end)
        }));
        let mut comments = source.nodes().filter(|node| is_comment(*node)).peekable();
        let (mut tokens, mut start) = (Vec::new(), 0);
        while let Some(first) = text[start..].chars().next() {
            while comments.next_if(|comment| comment.end_byte() <= start).is_some() {}
            let word = text[start..].find(|c| !is_word_character(c)).unwrap_or(text.len() - start);
            let length = word.max(first.len_utf8());
            if !first.is_whitespace()
                && comments.peek().is_none_or(|next| next.start_byte() > start)
            {
                let line = starts.partition_point(|&at| at <= start) - 1;
                let text = if first == '\'' { "\"" } else { &text[start..start + length] };
                tokens.push(Token { text, start, line });
            }
            start += length;
        }
        Self { source, definitions: source.definitions(), starts, tokens }
    }

    fn lines(&self) -> impl Iterator<Item = &str> {
        self.source.text.split_inclusive('\n')
    }

    fn bytes_of(&self, lines: &Range<usize>) -> Range<usize> {
        self.starts[lines.start]..self.starts[lines.end]
    }

    fn tokens_in(&self, bytes: &Range<usize>) -> Range<usize> {
        let at = |byte: usize| self.tokens.partition_point(|token| token.start < byte);
        at(bytes.start)..at(bytes.end)
    }

    fn tokens_on(&self, lines: &Range<usize>) -> Range<usize> {
        self.tokens_in(&self.bytes_of(lines))
    }

    fn texts(&self, tokens: Range<usize>) -> impl Iterator<Item = &'a str> {
        self.tokens[tokens].iter().map(|token| token.text)
    }

    fn indent(&self, line: usize) -> &str {
        let text = &self.source.text[self.bytes_of(&(line..line + 1))];
        &text[..text.len() - text.trim_start_matches([' ', '\t']).len()]
    }

    /// The innermost function or type around `bytes`.
    fn scope(&self, bytes: &Range<usize>) -> Option<&Definition> {
        let tokens = &self.tokens[self.tokens_in(bytes)];
        let code =
            tokens.first().zip(tokens.last()).map(|(first, last)| first.start + 1..last.end());
        let code = code.unwrap_or(bytes.clone());
        let is_around = |one: &&Definition| {
            is_scope(one) && one.bytes.start < code.start && code.end <= one.bytes.end
        };
        self.definitions.iter().rfind(is_around)
    }

    /// The definition of the same name and owner, or else the only one of that name.
    fn counterpart(&self, other: &Definition) -> Option<&Definition> {
        let named =
            || self.definitions.iter().filter(|one| is_scope(one) && one.name == other.name);
        let owned = named().filter(|one| one.owner == other.owner);
        // Overloads come before the function that has the body.
        let sole = || named().next().filter(|_| named().count() == 1);
        owned.max_by_key(|one| one.bytes.len()).or_else(sole)
    }
}

fn is_scope(definition: &Definition) -> bool {
    matches!(definition.kind, Kind::Function | Kind::Type)
}

/// A change to one file.
pub struct Change<'a> {
    base: Version<'a>,
    head: Version<'a>,
    /// The lines of each hunk before and after, less those of comments and blank lines alone.
    hunks: Vec<(Range<usize>, Range<usize>)>,
}

impl<'a> Change<'a> {
    pub fn new(base: &'a Source, head: &'a Source) -> Self {
        let (base, head) = (Version::of(base), Version::of(head));
        let mut hunks = differences(base.lines(), head.lines());
        hunks.retain(|(old, new)| {
            !(base.tokens_on(old).is_empty() && head.tokens_on(new).is_empty())
        });
        Self { base, head, hunks }
    }

    pub fn hunks(&self) -> Range<usize> {
        0..self.hunks.len()
    }

    /// The function or type that a hunk is in.
    pub fn scope_name(&self, hunk: usize) -> Option<&str> {
        Some(&self.base.scope(&self.base.bytes_of(&self.hunks[hunk].0))?.name)
    }

    pub fn has_scope(&self, hunk: usize, ours: &Version) -> bool {
        let scope = self.base.scope(&self.base.bytes_of(&self.hunks[hunk].0));
        scope.is_some_and(|scope| ours.counterpart(scope).is_some())
    }

    /// `None` if `ours` has no place for the hunk.
    pub fn place(&self, hunk: usize, ours: &Version) -> Option<Placed> {
        let (old, new) = &self.hunks[hunk];
        let scope = self.base.scope(&self.base.bytes_of(old));
        let scopes = scope.and_then(|scope| Some((scope, ours.counterpart(scope)?)));
        let (from, to) = match scopes {
            Some((from, to)) => {
                // From the start of the line, which may hold `export` or `const`.
                let whole = |version: &Version, scope: &Definition| {
                    let line = version.starts.partition_point(|&at| at <= scope.bytes.start) - 1;
                    version.tokens_in(&(version.starts[line]..scope.bytes.end))
                };
                (whole(&self.base, from), whole(ours, to))
            }
            None => (0..self.base.tokens.len(), 0..ours.tokens.len()),
        };
        let placer = Placer::new(self, ours, from, to);
        let placed = match self.base.tokens_on(old).is_empty() {
            true => placer.insertion(old.start, new),
            false => placer.replacement(old, new),
        }?;
        // What the placed code needs is imported by `complete`.
        let first = self.head.tokens.get(self.head.tokens_on(new).start);
        let is_import = first.is_some_and(|token| self.head.source.is_in_import(token.start));
        (placed.is_exact || !is_import).then_some(placed)
    }

    /// `ours` with `edits`, and with the imports and helpers that they use and it lacks. `None` if
    /// that is no valid code.
    pub fn complete(&self, ours: &Source, edits: &[Edit]) -> Option<String> {
        let mut merged = Source::parse_as(ours.syntax, edited(&ours.text, edits))?;
        let names = |source: &Source| -> HashSet<String> {
            source.identifiers().map(|name| source.text_of(name).to_owned()).collect()
        };
        let mut known = names(ours);
        for _ in 0..MAX_SUPPLIED {
            let defined = merged.definitions().into_iter().filter(|one| one.kind != Kind::Option);
            known.extend(defined.map(|one| one.name));
            let imported =
                merged.identifiers().filter(|name| merged.is_in_import(name.start_byte()));
            known.extend(imported.map(|name| merged.text_of(name).to_owned()));
            let supplied = merged.identifiers().find_map(|name| {
                let (text, at) = (merged.text_of(name), name.start_byte());
                let edit = known
                    .insert(text.to_owned())
                    .then(|| merged.supply(text, self.head.source, at));
                edit.flatten().filter(|edit| !merged.text.contains(edit.text.trim()))
            });
            let Some(edit) = supplied else { break };
            merged = Source::parse_as(ours.syntax, edited(&merged.text, [&edit]))?;
        }
        (merged.faults() <= ours.faults()).then_some(merged.text)
    }
}

/// Knows which token of the other version each of the base's is.
struct Placer<'a> {
    base: &'a Version<'a>,
    head: &'a Version<'a>,
    ours: &'a Version<'a>,
    twins: HashMap<usize, usize>,
    /// What the other version calls a name of the base's.
    renamed: HashMap<&'a str, &'a str>,
}

impl<'a> Placer<'a> {
    fn new(
        change: &'a Change<'a>,
        ours: &'a Version<'a>,
        from: Range<usize>,
        to: Range<usize>,
    ) -> Self {
        let base = &change.base;
        let (before, after): (HashSet<&str>, HashSet<&str>) =
            (base.texts(from.clone()).collect(), ours.texts(to.clone()).collect());
        let (mut twins, mut renamed) = (HashMap::new(), HashMap::new());
        let (mut here, mut there) = (from.start, to.start);
        let hunks = differences(base.texts(from.clone()), ours.texts(to.clone()));
        for (old, new) in hunks.into_iter().chain([(from.len()..from.len(), 0..0)]) {
            twins.extend((here..from.start + old.start).zip(there..));
            (here, there) = (from.start + old.end, to.start + new.end);
            if old.len() == 1 && new.len() == 1 {
                let (name, other) = (base.tokens[here - 1].text, ours.tokens[there - 1].text);
                let is_name =
                    |text: &str| text.starts_with(|c: char| c.is_alphabetic() || c == '_');
                if is_name(name)
                    && is_name(other)
                    && !after.contains(name)
                    && !before.contains(other)
                {
                    twins.insert(here - 1, there - 1);
                    renamed.insert(name, other);
                }
            }
        }
        Self { base, head: &change.head, ours, twins, renamed }
    }

    /// The twins of `tokens`, if all have one and nothing stands between them.
    fn run_of(&self, tokens: Range<usize>) -> Option<Range<usize>> {
        let start = *self.twins.get(&tokens.start)?;
        let is_whole =
            tokens.clone().zip(start..).all(|(at, twin)| self.twins.get(&at) == Some(&twin));
        is_whole.then_some(start..start + tokens.len())
    }

    /// The line of the other version that holds most of a line of the base, if it is much the same.
    fn line_of(&self, line: usize) -> Option<usize> {
        let tokens = self.base.tokens_on(&(line..line + 1));
        let twins = tokens.clone().filter_map(|at| self.twins.get(&at));
        let lines: Vec<usize> = twins.map(|&twin| self.ours.tokens[twin].line).collect();
        let most = lines.chunk_by(|a, b| a == b).rev().max_by_key(|run| run.len())?;
        (2 * lines.len() > tokens.len()).then_some(most[0])
    }

    fn in_our_words(&self, text: &str) -> String {
        let parts = text.split_inclusive(|c| !is_word_character(c)).map(|part| {
            let word = part.trim_end_matches(|c| !is_word_character(c));
            let name = self.renamed.get(word).unwrap_or(&word);
            format!("{name}{}", &part[word.len()..])
        });
        parts.collect()
    }

    /// The head's `lines`, indented as the other version's line `there` is in place of the base's `here`.
    fn lines_for(&self, lines: &Range<usize>, here: usize, there: usize) -> String {
        let (from, to) = (self.base.indent(here), self.ours.indent(there));
        let text = self.in_our_words(&self.head.source.text[self.head.bytes_of(lines)]);
        let shifted = text.split_inclusive('\n').map(|line| match line.strip_prefix(from) {
            Some(rest) if !line.trim().is_empty() => format!("{to}{rest}"),
            _ => line.to_owned(),
        });
        shifted.collect()
    }

    fn replacement(&self, old: &Range<usize>, new: &Range<usize>) -> Option<Placed> {
        let tokens = self.base.tokens_on(old);
        let first = self.base.tokens[tokens.start].line;
        let whole = |lines: Range<usize>, is_exact| {
            let text = self.lines_for(new, first, lines.start);
            Placed { edits: vec![Edit { bytes: self.ours.bytes_of(&lines), text }], is_exact }
        };
        if let Some(run) = self.run_of(tokens.clone()) {
            let lines = self.ours.tokens[run.start].line..self.ours.tokens[run.end - 1].line + 1;
            if self.ours.tokens_on(&lines) == run {
                return Some(whole(lines, true));
            }
        }
        self.within_lines(tokens.clone(), new).or_else(|| {
            let lines: Vec<usize> = old.clone().filter_map(|line| self.line_of(line)).collect();
            Some(whole(*lines.first()?..lines.last()? + 1, false))
        })
    }

    /// For a hunk whose every edit stays on its line.
    fn within_lines(&self, old: Range<usize>, new: &Range<usize>) -> Option<Placed> {
        let new = self.head.tokens_on(new);
        let mut edits = Vec::new();
        for (removed, added) in
            differences(self.base.texts(old.clone()), self.head.texts(new.clone()))
        {
            let removed = old.start + removed.start..old.start + removed.end;
            let added = new.start + added.start..new.start + added.end;
            let (tokens, ours) = (&self.head.tokens, &self.ours.tokens);
            let twin = |at: Option<usize>| self.twins.get(&at.filter(|at| old.contains(at))?);
            let mut text = match added.is_empty() {
                true => 0..0,
                false => tokens[added.start].start..tokens[added.end - 1].end(),
            };
            let bytes = if !removed.is_empty() {
                let run = self.run_of(removed)?;
                ours[run.start].start..ours[run.end - 1].end()
            } else if let Some(&before) = twin(removed.start.checked_sub(1)) {
                text.start = tokens[added.start - 1].end();
                ours[before].end()..ours[before].end()
            } else {
                let after = *twin(Some(removed.start))?;
                text.end = tokens.get(added.end)?.start;
                ours[after].start..ours[after].start
            };
            let text = self.in_our_words(&self.head.source.text[text]);
            if text.contains('\n') || self.ours.source.text[bytes.clone()].contains('\n') {
                return None;
            }
            edits.push(Edit { bytes, text });
        }
        (!edits.is_empty()).then_some(Placed { edits, is_exact: true })
    }

    /// Puts added lines beside the nearest statement of their block that the other version has too.
    fn insertion(&self, line: usize, new: &Range<usize>) -> Option<Placed> {
        let depth = self.head.indent(self.head.tokens[self.head.tokens_on(new).start].line).len();
        let has_code = |line: &usize| !self.base.tokens_on(&(*line..line + 1)).is_empty();
        let indent = |line: usize| self.base.indent(line).len();
        let at = |byte: usize, here: usize, there: usize| {
            let edit = Edit { bytes: byte..byte, text: self.lines_for(new, here, there) };
            Some(Placed { edits: vec![edit], is_exact: true })
        };
        let lines = self.base.starts.len() - 1;
        let mut above = (0..line).rev().filter(has_code).peekable();
        let below = (line..lines).filter(has_code).take_while(|&l| indent(l) >= depth);

        // Between two lines that are neighbours there too, whatever statement they are part of.
        let next = (line..lines).find(has_code);
        if let Some(&here) = above.peek()
            && let Some(there) = self.line_of(here)
            && let Some(run) = self.run_of(self.base.tokens_on(&(here..next.unwrap_or(here) + 1)))
            && self.ours.tokens_on(&(there..there + 1)).end
                == run.start + self.base.tokens_on(&(here..here + 1)).len()
        {
            return at(self.ours.starts[there + 1], here, there);
        }

        let mut siblings: Vec<usize> = below.filter(|&l| indent(l) == depth).take(REACH).collect();
        let header = above.clone().find(|&l| indent(l) < depth);
        let above = above.take_while(|&l| indent(l) >= depth);
        siblings.extend(above.filter(|&l| indent(l) == depth).take(REACH));
        siblings.sort_by_key(|&here| if here < line { line - here - 1 } else { here - line });
        let beside_sibling = siblings.into_iter().find_map(|here| {
            let there = self.line_of(here)?;
            let statement = self.statement_on(there)?;
            at(
                self.ours.starts[if here < line { statement.end } else { statement.start }],
                here,
                there,
            )
        });
        beside_sibling.or_else(|| {
            let here = header?;
            let there = self.line_of(here)?;
            at(self.ours.starts[there + 1], here, there)
        })
    }

    /// The lines of the statement, member or list item that starts a line of the other version.
    fn statement_on(&self, line: usize) -> Option<Range<usize>> {
        let start = self.ours.tokens[self.ours.tokens_on(&(line..line + 1)).start].start;
        let leaf = self.ours.source.tree.root_node().descendant_for_byte_range(start, start + 1)?;
        let starts_here = |node: &tree_sitter::Node| {
            !is_block(*node)
                && (node.start_byte() == start || node.kind() == "decorated_definition")
        };
        let node = ancestors(leaf).take_while(starts_here).last()?;
        let end = self.ours.starts.partition_point(|&at| at < node.end_byte());
        (!node.kind().ends_with("_clause")).then_some(node.start_position().row..end)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// `ours` with the change from `base` to `head`, and whether every hunk was exact.
    fn merged(path: &str, base: &str, head: &str, ours: &str) -> Option<(String, bool)> {
        let [base, head, ours] = [base, head, ours].map(|text| Source::parse(path, text).unwrap());
        let (change, version) = (Change::new(&base, &head), Version::of(&ours));
        let placed: Vec<Placed> =
            change.hunks().filter_map(|at| change.place(at, &version)).collect();
        let edits: Vec<Edit> = placed.iter().flat_map(|hunk| hunk.edits.clone()).collect();
        Some((change.complete(&ours, &edits)?, placed.iter().all(|hunk| hunk.is_exact)))
    }

    #[test]
    fn an_edit_on_the_same_line_is_no_conflict() {
        let base = "def f(n, log):\n    if n <= 10 and log.on:\n        return 1\n";
        let ours = "def f(count):\n    if count <= 10:\n        return 'one'\n";
        let expected = ours.replace("<=", "<");
        assert_eq!(merged("a.py", base, &base.replace("<=", "<"), ours), Some((expected, true)));
    }

    #[test]
    fn added_lines_take_the_indentation_names_and_imports_of_their_place() {
        let base = "from m import other, isnan\n\nclass A:\n    def mean(self, values):\n        \
            check(values)\n        total = sum(values)\n        return total / len(values)\n";
        let guard = "        if isnan(total):\n            return values\n        return total";
        let ours = "import os\n\ndef mean(xs):\n    total = sum(xs)  # all\n    log(total)\n    return total / len(xs)\n";
        let expected = "import os\nfrom m import isnan\n\ndef mean(xs):\n    total = sum(xs)  # all\n    log(total)\n    \
            if isnan(total):\n        return xs\n    return total / len(xs)\n";
        let head = base.replace("        return total", guard);
        assert_eq!(merged("a.py", base, &head, ours), Some((expected.to_owned(), true)));
    }

    #[test]
    fn a_helper_or_package_that_came_in_between_is_brought_along() {
        let base = "function blank(s) { return !s }\nexport function f(s) {\n  trace(s)\n  return s.trim()\n}\n";
        let head = base.replace("  return s.trim", "  if (blank(s)) return ''\n  return s.trim");
        let (text, _) =
            merged("a.js", base, &head, "export function f(s) {\n  return s.trim()\n}\n").unwrap();
        assert_eq!(
            text,
            "function blank(s) { return !s }\n\nexport function f(s) {\n  if (blank(s)) return ''\n  return s.trim()\n}\n"
        );
        let base = "package a\nimport (\n\t\"log\"\n\t\"net/url\"\n)\nfunc F(s string) string {\n\tlog.Print(s)\n\treturn s\n}\n";
        let head = base.replace("return s", "return url.PathEscape(s)");
        let (text, _) =
            merged("a.go", base, &head, "package a\nfunc F(s string) string {\n\treturn s\n}\n")
                .unwrap();
        assert!(text.contains("\"net/url\"") && !text.contains("log"), "{text}");
    }

    #[test]
    fn lines_that_both_sides_rewrote_are_taken_whole_and_said_to_be() {
        let base = "def f(a):\n    return g(a, 1, strict=True)\n";
        let head = "def f(a):\n    b = h(a)\n    return g(b, 2, strict=True)\n";
        let found = merged("a.py", base, head, "def f(a):\n    return g(a, 0, strict=True)\n");
        assert_eq!(found, Some((head.to_owned(), false)));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 96, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn any_text_merges_without_a_panic(
            texts in prop::array::uniform3("(def f\\(a\\):\n|    |if a:\n|a = é\\(1\\)\n|import b\n|'|#|\\(|\r\n|b){0,14}"),
            path in "a\\.(py|js|go|rs)",
        ) {
            let unchanged = merged(&path, &texts[0], &texts[0], &texts[2]);
            prop_assert_eq!(unchanged, Some((texts[2].clone(), true)));
            merged(&path, &texts[0], &texts[1], &texts[2]);
        }
    }
}
