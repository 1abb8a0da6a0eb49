//! Progress on standard error: a bar on a terminal, a line now and then in a log.

use std::cell::Cell;
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressDrawTarget, ProgressStyle};
use tracing::{Level, info, warn};

const BETWEEN_LINES: Duration = Duration::from_secs(30);
const SLOW: Duration = Duration::from_secs(20);
const MOST_NAMED: usize = 3;

pub struct Progress {
    bar: ProgressBar,
    /// Where the whole run stands.
    standing: Option<String>,
    last_line: Cell<Instant>,
}

impl Progress {
    pub fn rows(stage: &str, total: usize, standing: Option<&str>) -> Self {
        let template = "{prefix:>22} [{bar:20}] {pos}/{len} rows, {elapsed} {wide_msg}";
        let mut progress = Self::start(ProgressBar::new(total as u64), stage, template);
        progress.standing = standing.map(|standing| format!("the run has {standing}"));
        if progress.bar.is_hidden() {
            info!("{stage}: {total} row(s) to compute");
        }
        progress
    }

    pub fn waiting(stage: &str) -> Self {
        Self::start(ProgressBar::new_spinner(), stage, "{prefix:>22} {spinner} {elapsed}")
    }

    fn start(bar: ProgressBar, stage: &str, template: &str) -> Self {
        let style = ProgressStyle::with_template(template).expect("a valid template");
        bar.set_style(style.progress_chars("=> "));
        bar.set_prefix(stage.to_owned());
        if !tracing::enabled!(Level::INFO) {
            bar.set_draw_target(ProgressDrawTarget::hidden());
        }
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(250));
        }
        Self { bar, standing: None, last_line: Cell::new(Instant::now()) }
    }

    pub fn advance(&self) {
        self.bar.inc(1);
    }

    /// `running` has the name and age of each row that is being worked on.
    pub fn report(&self, running: &[(&str, Duration)]) {
        let (done, total) = (self.bar.position(), self.bar.length().unwrap_or(0));
        let stage_left = (done > 0).then(|| {
            let left = self.bar.elapsed().mul_f64(total.saturating_sub(done) as f64 / done as f64);
            format!("about {} left", HumanDuration(left))
        });
        let notes = [self.standing.clone().or(stage_left), slowest(running)];
        let notes: String = notes.into_iter().flatten().map(|note| format!("; {note}")).collect();
        if self.bar.is_hidden() && self.last_line.get().elapsed() > BETWEEN_LINES {
            self.last_line.set(Instant::now());
            info!("{}: {done}/{total} rows{notes}", self.bar.prefix());
        }
        self.bar.set_message(crate::engine::text::printable(notes.trim_start_matches("; ")));
    }

    pub fn warn(&self, message: &str) {
        // The bar is locked while it is suspended, so its prefix is read first.
        let stage = self.bar.prefix();
        self.bar.suspend(|| warn!("{stage}: {message}"));
    }
}

fn slowest(running: &[(&str, Duration)]) -> Option<String> {
    let mut slow = Vec::from_iter(running.iter().filter(|(_, age)| *age >= SLOW));
    slow.sort_by_key(|(_, age)| std::cmp::Reverse(*age));
    let named =
        slow.iter().take(MOST_NAMED).map(|(name, age)| format!("{name} {} s", age.as_secs()));
    (!slow.is_empty()).then(|| format!("slow: {}", Vec::from_iter(named).join(", ")))
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slow_rows_are_named_with_the_slowest_first() {
        let running = [("a", 25), ("b", 3), ("c", 90)].map(|(id, s)| (id, Duration::from_secs(s)));
        assert_eq!(slowest(&running).unwrap(), "slow: c 90 s, a 25 s");
        assert_eq!(slowest(&running[1..2]), None);
    }
}
