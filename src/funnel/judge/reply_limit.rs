//! The search for a limit on a reply's tokens that the model can finish in and the server accepts.

/// A narrower gap between too little and too much is not worth a call.
const SMALLEST_STEP: usize = 200;
/// How far a limit may grow past the configured one.
const MOST_GROWTH: usize = 4;

pub struct ReplyLimit {
    pub tokens: usize,
    most: usize,
    /// The highest at which a reply was cut short.
    too_low: usize,
    /// The lowest that the server refused.
    too_high: Option<usize>,
}

impl ReplyLimit {
    /// Doubled for each reply that was `cut_short` in earlier runs, and at least what others `needed`.
    pub fn new(configured: usize, cut_short: usize, needed: usize) -> Self {
        let most = configured.saturating_mul(MOST_GROWTH);
        let doubled = (0..cut_short).fold(configured, |tokens, _| tokens.saturating_mul(2));
        Self { tokens: doubled.max(needed).min(most), most, too_low: 0, too_high: None }
    }

    /// After a reply that was cut short. False if there is no more room.
    pub fn grow(&mut self) -> bool {
        self.too_low = self.tokens;
        if let Some(too_high) = self.too_high {
            return self.bisect(too_high);
        }
        self.tokens = self.tokens.saturating_mul(2).min(self.most);
        self.tokens > self.too_low
    }

    /// After a request that was too long. False if no lower limit is of use.
    pub fn shrink(&mut self) -> bool {
        self.too_high = Some(self.tokens);
        self.bisect(self.tokens)
    }

    fn bisect(&mut self, too_high: usize) -> bool {
        self.tokens = self.too_low.midpoint(too_high);
        self.tokens - self.too_low >= SMALLEST_STEP
    }
}
