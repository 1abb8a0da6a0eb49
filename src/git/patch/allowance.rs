//! What one patch may cost. A short patch can ask for any amount of searching or of output.

use std::cell::Cell;

use super::Conflict;

const MAX_BYTES: usize = 64 << 20;
const MAX_LINES: usize = 5_000_000;
pub const MAX_FILES: usize = 100_000;
const MAX_MADE_BYTES: usize = 256 << 20;
const MAX_STEPS: usize = 500_000_000;

pub struct Allowance {
    pub made_bytes: Cell<usize>,
    /// A step compares one line of a file, or moves sixteen.
    pub steps: Cell<usize>,
}

impl Allowance {
    pub fn for_patch(text: &str) -> Result<Self, Conflict> {
        if text.len() > MAX_BYTES || memchr::memchr_iter(b'\n', text.as_bytes()).count() > MAX_LINES
        {
            let limit = MAX_BYTES >> 20;
            return Err(Conflict(format!("the patch is over {limit} MiB or {MAX_LINES} lines")));
        }
        Ok(Self { made_bytes: MAX_MADE_BYTES.into(), steps: MAX_STEPS.into() })
    }

    pub fn make(&self, bytes: usize) -> Result<(), Conflict> {
        let over =
            || Conflict(format!("the patch makes over {} MiB of files", MAX_MADE_BYTES >> 20));
        self.made_bytes.set(self.made_bytes.get().checked_sub(bytes).ok_or_else(over)?);
        Ok(())
    }

    /// Whether any steps are left after these.
    pub fn step(&self, count: usize) -> bool {
        self.steps.set(self.steps.get().saturating_sub(count));
        self.steps.get() > 0
    }
}
