//! Progress on standard error: a bar on a terminal, a line now and then in a log.

use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressDrawTarget, ProgressStyle};
use tracing::{Level, info, warn};

const BETWEEN_LINES: Duration = Duration::from_secs(30);

pub struct Progress {
    bar: ProgressBar,
    last_line: Instant,
}

impl Progress {
    pub fn rows(stage: &str, total: usize) -> Self {
        let template = "{prefix:>22} [{bar:30}] {pos}/{len} rows, {elapsed} gone, about {eta} left";
        let progress = Self::start(ProgressBar::new(total as u64), stage, template);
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
        Self { bar, last_line: Instant::now() }
    }

    pub fn advance(&mut self) {
        self.bar.inc(1);
        if self.bar.is_hidden() && self.last_line.elapsed() > BETWEEN_LINES {
            self.last_line = Instant::now();
            let (done, total) = (self.bar.position(), self.bar.length().unwrap_or(0));
            let left = self.bar.elapsed().mul_f64(total.saturating_sub(done) as f64 / done as f64);
            info!("{}: {done}/{total} rows, about {} left", self.bar.prefix(), HumanDuration(left));
        }
    }

    pub fn warn(&self, message: &str) {
        // The bar is locked while it is suspended, so its prefix is read first.
        let stage = self.bar.prefix();
        self.bar.suspend(|| warn!("{stage}: {message}"));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
