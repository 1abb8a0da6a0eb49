//! Errors that a user can fix: what is wrong, where, and what to do about it.

use std::fmt;

/// A mistake in the user's input, printed as `error: …` and `hint: …`.
#[derive(Debug)]
pub struct Problem {
    message: String,
    hint: String,
    usage: bool,
}

/// An error whose `message` names the place and whose `hint` names the fix.
pub fn problem(message: impl Into<String>, hint: impl Into<String>) -> anyhow::Error {
    Problem { message: message.into(), hint: hint.into(), usage: false }.into()
}

/// Like [`problem`], for a mistake on the command line; the exit status is 2.
pub fn usage(message: impl Into<String>, hint: impl Into<String>) -> anyhow::Error {
    Problem { message: message.into(), hint: hint.into(), usage: true }.into()
}

impl Problem {
    pub fn of(error: &anyhow::Error) -> Option<&Self> {
        error.chain().find_map(|cause| cause.downcast_ref())
    }

    pub fn hint(&self) -> &str {
        &self.hint
    }

    pub fn is_usage(&self) -> bool {
        self.usage
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Problem {}

/// A hint for a name that is not among `known`: the nearest one, or else all of them.
pub fn suggest<S: AsRef<str>>(name: &str, known: impl IntoIterator<Item = S>) -> String {
    let mut known: Vec<String> = known.into_iter().map(|k| k.as_ref().to_owned()).collect();
    known.sort();
    known.dedup();
    let distance = |k: &str| strsim::damerau_levenshtein(&name.to_lowercase(), &k.to_lowercase());
    match known.iter().min_by_key(|k| distance(k)) {
        Some(nearest) if distance(nearest) <= (name.len() / 3).max(2) => {
            format!("did you mean `{nearest}`?")
        }
        Some(_) => format!("choose from: {}", known.join(", ")),
        None => "remove it".to_owned(),
    }
}

/// The first few of `lines`, each indented on a line of its own.
pub fn listed(lines: impl ExactSizeIterator<Item = String>) -> String {
    const MOST_SHOWN: usize = 10;
    let rest = lines.len().checked_sub(MOST_SHOWN).filter(|&rest| rest > 0);
    let lines = lines.take(MOST_SHOWN).chain(rest.map(|rest| format!("and {rest} more")));
    lines.map(|line| format!("\n  {line}")).collect()
}
