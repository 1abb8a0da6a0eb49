//! Seeded mutation fuzzing for the parsers' tests, which all have `fuzz` in their path.
//!
//! `FORESIGHT_FUZZ_CASES` makes a run longer, and `FORESIGHT_FUZZ_SEED` makes it another.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use fastrand::Rng;
use serde_json::{Value, json};

/// Pieces that sit at the edges of number types, encodings and syntax.
const PIECES: &str = "0 -1 255 4294967296 9223372036854775807 18446744073709551615 1e999 NaN \
    é İ 日 😀 \u{feff} \u{a0} \u{2028} \u{10fe80} \0 \u{1} \u{2} \t \r \n \r\n \n\n \
    \" ' ` ``` \\ / .. # @ , ; : = - + % & < > ( ) [ ] { } <!-- -->";

/// Gives `check` each of `seeds`, and then mutations of them. A panic names its input.
pub fn run(seeds: &[&str], mut check: impl FnMut(&str)) {
    let setting = |name, usual| std::env::var(name).map_or(usual, |text| text.parse().unwrap());
    let mut random = Rng::with_seed(setting("FORESIGHT_FUZZ_SEED", 1));
    let mutations = (0..setting("FORESIGHT_FUZZ_CASES", 1000)).map(|_| {
        let seed = seeds[random.usize(..seeds.len())];
        (0..random.usize(1..6)).fold(seed.to_owned(), |text, _| mutate(&text, seeds, &mut random))
    });
    for text in seeds.iter().map(ToString::to_string).chain(mutations) {
        assert!(catch_unwind(AssertUnwindSafe(|| check(&text))).is_ok(), "on the input {text:?}");
    }
}

/// Like [`run`], with each input in a file called `name`.
pub fn run_on_file(name: &str, seeds: &[&str], mut check: impl FnMut(&Path)) {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join(name);
    run(seeds, |text| {
        // Truncating a file makes some file systems sync it.
        let _ = std::fs::remove_file(&path);
        std::fs::write(&path, text).unwrap();
        check(&path);
    });
}

/// Most edits of JSON's text only break its syntax, so two in three edit a value in it.
fn mutate(text: &str, seeds: &[&str], random: &mut Rng) -> String {
    match serde_json::from_str(text) {
        Ok(mut value) if random.u8(..3) > 0 => {
            mutate_value(&mut value, seeds, random);
            value.to_string()
        }
        _ => mutate_text(text, seeds, random),
    }
}

fn mutate_value(value: &mut Value, seeds: &[&str], random: &mut Rng) {
    let goes_deeper = random.u8(..8) > 0;
    match value {
        Value::String(text) if goes_deeper => *text = mutate(text, seeds, random),
        Value::Array(items) if goes_deeper && !items.is_empty() => {
            mutate_value(random.choice(items).unwrap(), seeds, random);
        }
        Value::Object(fields) if goes_deeper && !fields.is_empty() => {
            mutate_value(random.choice(fields.values_mut()).unwrap(), seeds, random);
        }
        _ => {
            let odd = json!([null, true, 0, -1, u64::MAX, 1e300, "", [], {}, [value, value]]);
            *value = random.choice(odd.as_array().unwrap()).unwrap().clone();
        }
    }
}

fn mutate_text(text: &str, seeds: &[&str], random: &mut Rng) -> String {
    let other = seeds[random.usize(..seeds.len())];
    let (cut, borrowed) = (span(text, random), &other[span(other, random)]);
    let piece = random.choice(Vec::from_iter(PIECES.split(' '))).unwrap();
    let (before, within, after) = (&text[..cut.start], &text[cut.clone()], &text[cut.end..]);
    match random.u8(..12) {
        0 => before.to_owned(),
        1 | 2 => [before, after].concat(),
        3 => [before, &within.repeat(random.usize(2..9)), after].concat(),
        4 => [before, &piece.repeat(random.usize(2..150)), within, after].concat(),
        5 | 6 => [before, piece, after].concat(),
        7 | 8 => [before, piece, within, after].concat(),
        9 => [before, borrowed, after].concat(),
        _ => [before, borrowed, within, after].concat(),
    }
}

/// A line, a word or a few characters of `text`.
fn span(text: &str, random: &mut Rng) -> std::ops::Range<usize> {
    let at = text.floor_char_boundary(random.usize(..=text.len()));
    let ends_it: fn(char) -> bool = match random.u8(..3) {
        0 => |c| c == '\n',
        1 => |c| !c.is_alphanumeric(),
        _ => return at..text.floor_char_boundary(at + random.usize(..5)),
    };
    let end = text.len() - text[at..].trim_start_matches(|c| !ends_it(c)).len();
    text[..at].trim_end_matches(|c| !ends_it(c)).len()
        ..end + usize::from(text[end..].starts_with('\n'))
}
