//! A cap on what one run may spend, over all of its judges.

use std::sync::Mutex;

use serde::Deserialize;

/// `[params.budget]`.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Budget {
    /// The most model calls that one run may make.
    calls: Option<u64>,
    /// The most tokens that one run may spend.
    tokens: Option<u64>,
}

struct Spent {
    calls: u64,
    tokens: u64,
}

/// A process is one run, and its stages are built apart from each other.
static SPENT: Mutex<Spent> = Mutex::new(Spent { calls: 0, tokens: 0 });

impl Budget {
    /// Sets aside the most that one call can cost, unless that would pass the cap.
    pub fn reserve(&self, tokens: u64) -> bool {
        let mut spent = SPENT.lock().expect("no holder panics");
        let after = Spent { calls: spent.calls + 1, tokens: spent.tokens.saturating_add(tokens) };
        let fits = self.calls.is_none_or(|cap| after.calls <= cap)
            && self.tokens.is_none_or(|cap| after.tokens <= cap);
        if fits {
            *spent = after;
        }
        fits
    }

    /// Takes back the reservation of a request that was refused for its length, and is sent again.
    pub fn release(&self, reserved: u64) {
        self.settle(reserved, 0);
        SPENT.lock().expect("no holder panics").calls -= 1;
    }

    /// Replaces a reservation with what the call did cost.
    pub fn settle(&self, reserved: u64, used: u64) {
        let mut spent = SPENT.lock().expect("no holder panics");
        spent.tokens = spent.tokens.saturating_sub(reserved).saturating_add(used);
    }
}
