//! Reads lines of code closely enough to tell what they do from how they are laid out.

use std::cell::OnceCell;
use std::hash::BuildHasher;
use std::ops::Range;

use memchr::memmem;
use rustc_hash::FxBuildHasher;

use crate::languages::inline;

const MAX_BYTES: usize = 2 << 20;
/// A file whose lines are longer than this on average is minified.
const MAX_MEAN_LINE: usize = 400;
const SHORTEST_NAME: usize = 5;

const IMPORTS: &[&str] = &["import ", "from ", "use ", "#include", "package ", "using "];
const DEFINITIONS: &[&str] = &[
    "def ",
    "async def ",
    "class ",
    "func ",
    "function ",
    "async function ",
    "export ",
    "fn ",
    "pub fn ",
    "impl ",
    "interface ",
    "public ",
    "private ",
    "protected ",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    Python,
    Hash,
    Slash,
    Dash,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Kind {
    /// Blank, a comment or a docstring.
    Inert,
    /// Brackets and the like, with no word.
    Punctuation,
    Import,
    Definition,
    Code,
}

impl Kind {
    pub fn is_logic(self) -> bool {
        matches!(self, Self::Definition | Self::Code)
    }
}

#[derive(Clone, Copy)]
pub struct Token {
    pub hash: u32,
    pub is_word: bool,
    /// A word long enough to say what its line is about.
    pub is_name: bool,
    /// A formatter may add or drop it: a comma, a semicolon, a parenthesis that wraps a line.
    pub is_layout: bool,
}

pub struct Line {
    /// From zero.
    pub number: u32,
    pub kind: Kind,
    pub indent: u32,
    /// Equal for lines that differ only in spacing, quotes, a closing comma or a comment.
    pub hash: u64,
    /// How many letters and digits it has: how unlikely it is to recur by chance.
    pub letters: u32,
    pub tokens: Vec<Token>,
    /// It is of a test within a source file.
    pub is_test: bool,
}

/// One version of a file.
pub struct Text {
    bytes: Vec<u8>,
    /// Where each line starts, and last where the text ends.
    starts: Vec<u32>,
    syntax: Syntax,
    docstrings: OnceCell<Vec<Range<usize>>>,
    inline_tests: OnceCell<Vec<Range<u32>>>,
}

impl Text {
    /// `None` for a file that no person writes: binary, huge, minified or generated.
    pub fn new(bytes: Vec<u8>, syntax: Syntax) -> Option<Self> {
        let head = &bytes[..bytes.len().min(512)];
        let generated = [&b"DO NOT EDIT"[..], b"@generated"].map(|m| memmem::find(head, m));
        if bytes.len() > MAX_BYTES || head.contains(&0) || generated != [None, None] {
            return None;
        }
        let mut starts = Vec::with_capacity(bytes.len() / 24 + 2);
        starts.push(0);
        starts.extend(memchr::memchr_iter(b'\n', &bytes).map(|at| at as u32 + 1));
        if bytes.last().is_some_and(|&last| last != b'\n') {
            starts.push(bytes.len() as u32);
        }
        let minified = bytes.len() > starts.len() * MAX_MEAN_LINE;
        (!minified).then(|| Self {
            bytes,
            starts,
            syntax,
            docstrings: OnceCell::new(),
            inline_tests: OnceCell::new(),
        })
    }

    pub fn empty() -> Self {
        Self {
            bytes: vec![],
            starts: vec![0],
            syntax: Syntax::Hash,
            docstrings: OnceCell::new(),
            inline_tests: OnceCell::new(),
        }
    }

    pub fn len(&self) -> u32 {
        self.starts.len() as u32 - 1
    }

    /// The line with its line end.
    pub fn raw(&self, number: u32) -> &[u8] {
        &self.bytes[self.span(number)]
    }

    fn span(&self, number: u32) -> Range<usize> {
        self.starts[number as usize] as usize..self.starts[number as usize + 1] as usize
    }

    /// How many lines the two texts share at their start, and how many more at their end.
    pub fn shared_ends(&self, other: &Self) -> (u32, u32) {
        const BLOCK: usize = 128;
        let (a, b) = (&self.bytes, &other.bytes);
        let most = self.len().min(other.len());
        // Whole blocks are compared first, which is far quicker than line by line.
        let same = |(x, y): &(&[u8], &[u8])| x == y;
        let front = a.chunks_exact(BLOCK).zip(b.chunks_exact(BLOCK)).take_while(same).count();
        let back = a.rchunks_exact(BLOCK).zip(b.rchunks_exact(BLOCK)).take_while(same).count();
        let lines_up_to = |at: usize| self.starts.partition_point(|&s| s as usize <= at) as u32;
        let mut head = lines_up_to(front * BLOCK).saturating_sub(2).min(most);
        while head < most && self.raw(head) == other.raw(head) {
            head += 1;
        }
        let mut tail =
            self.len().saturating_sub(lines_up_to(a.len() - back * BLOCK)).min(most - head);
        while head + tail < most
            && self.raw(self.len() - tail - 1) == other.raw(other.len() - tail - 1)
        {
            tail += 1;
        }
        (head, tail)
    }

    pub fn kind(&self, number: u32) -> Kind {
        let text = self.raw(number).trim_ascii();
        let starts = |prefixes: &[&str]| prefixes.iter().any(|p| text.starts_with(p.as_bytes()));
        let is_comment = match self.syntax {
            Syntax::Python => starts(&["#"]) || self.is_docstring(number),
            Syntax::Hash => starts(&["#"]),
            Syntax::Slash => text == b"*" || starts(&["//", "/*", "* ", "*/", "<!--"]),
            Syntax::Dash => starts(&["--"]),
        };
        if text.is_empty() || is_comment {
            Kind::Inert
        } else if !text.iter().any(|&byte| is_word(byte)) {
            Kind::Punctuation
        } else if starts(IMPORTS) {
            Kind::Import
        } else if starts(DEFINITIONS) {
            Kind::Definition
        } else {
            Kind::Code
        }
    }

    fn is_docstring(&self, number: u32) -> bool {
        let (docstrings, line) = (self.docstrings.get_or_init(|| self.scan()), self.span(number));
        let next = docstrings.partition_point(|range| range.end <= line.start);
        docstrings.get(next).is_some_and(|range| range.start < line.end)
    }

    /// Triple-quoted strings that stand alone as a statement.
    fn scan(&self) -> Vec<Range<usize>> {
        let mut quotes = memmem::find_iter(&self.bytes, b"\"\"\"");
        let mut found = Vec::new();
        while let Some(open) = quotes.next() {
            let before = &self.bytes[..open];
            if before.ends_with(b"'") {
                continue;
            }
            let Some(close) = quotes.next() else { break };
            let before = before.strip_suffix(b"r").unwrap_or(before);
            let code = before.trim_ascii_end();
            let opens_line = code.is_empty() || before[code.len()..].contains(&b'\n');
            if opens_line && !code.last().is_some_and(|last| b"(,=[\\+".contains(last)) {
                found.push(open..close + 3);
            }
        }
        found
    }

    /// The lines of its inline tests. It is not parsed for them if none can be as early as `last`.
    pub fn inline_tests(&self, path: &str, last: Option<u32>) -> &[Range<u32>] {
        let line = |at: usize| self.starts.partition_point(|&start| (start as usize) < at) as u32;
        let Some((sign, last)) = last.and_then(|_| inline::first_sign(&self.bytes)).zip(last)
        else {
            return &[];
        };
        let Ok(text) = str::from_utf8(&self.bytes) else { return &[] };
        let is_all_tests = inline::looks_all_tests(path, text);
        if !is_all_tests && line(sign) > last + 1 {
            return &[];
        }
        self.inline_tests.get_or_init(|| {
            let whole = std::iter::once(0..text.len());
            let all = if is_all_tests { whole.collect() } else { inline::test_bytes(text) };
            all.into_iter().map(|bytes| line(bytes.start)..line(bytes.end)).collect()
        })
    }

    pub fn indent(&self, number: u32) -> u32 {
        self.raw(number).iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count() as u32
    }

    /// `None` for an inert line.
    pub fn line(&self, number: u32) -> Option<Line> {
        let kind = Some(self.kind(number)).filter(|&kind| kind != Kind::Inert)?;
        let (mut tokens, letters) = tokenise(self.raw(number).trim_ascii(), self.syntax);
        while tokens.pop_if(|last| last.is_layout).is_some() {}
        let hash = tokens.iter().fold(0, |hash, token| FxBuildHasher.hash_one((hash, token.hash)));
        if let Some(last) = tokens.last_mut() {
            last.is_layout = last.hash == u32::from(b'(');
        }
        if let Some(first) = tokens.first_mut() {
            first.is_layout |= first.hash == u32::from(b')');
        }
        Some(Line {
            number,
            kind,
            indent: self.indent(number),
            hash,
            letters,
            tokens,
            is_test: false,
        })
    }
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte >= 0x80
}

fn tokenise(mut text: &[u8], syntax: Syntax) -> (Vec<Token>, u32) {
    let comment: &[u8] = match syntax {
        Syntax::Python | Syntax::Hash => b"#",
        Syntax::Slash => b"//",
        Syntax::Dash => b"--",
    };
    let (mut tokens, mut letters, mut quote) = (Vec::with_capacity(text.len() / 3), 0, None);
    let mut previous = b' ';
    while let Some(&byte) = text.first() {
        let length = text.iter().take_while(|&&byte| is_word(byte)).count();
        if length > 0 {
            let hash = FxBuildHasher.hash_one(&text[..length]) as u32;
            let is_name = length >= SHORTEST_NAME;
            tokens.push(Token { hash, is_word: true, is_name, is_layout: false });
            letters += length as u32;
        } else if quote.is_none() && previous.is_ascii_whitespace() && text.starts_with(comment) {
            break;
        } else if !byte.is_ascii_whitespace() {
            if matches!(byte, b'"' | b'\'' | b'`') && previous != b'\\' {
                quote = quote.map_or(Some(byte), |open| (open != byte).then_some(open));
            }
            let hash = if byte == b'\'' { b'"' } else { byte }.into();
            let is_layout = quote.is_none() && matches!(byte, b',' | b';' | b'\\');
            tokens.push(Token { hash, is_word: false, is_name: false, is_layout });
        }
        previous = byte;
        text = &text[length.max(1)..];
    }
    (tokens, letters)
}
