//! Which JDK a commit gets, and what a command needs to use it.

use std::path::PathBuf;

use chrono::{Datelike, NaiveDate};

use crate::languages::environment::toolchain::{Tool, Toolchain};
use crate::sandbox::Command;

pub static TOOL: Tool = Tool {
    program: "javac",
    advice: ("Java, unless micromamba can download it", "sudo apt install default-jdk-headless"),
    conda_package: "openjdk",
    version_prefix: "",
    managed: ("HOME", "", "/usr/lib/jvm"),
    version_args: &["-version"],
    root_args: &[],
    parts: &[],
    // macOS has a stand-in in /usr/bin, and a version manager has shims.
    is_usable: |_, root| root.join("include/jni.h").exists() || root.join("lib/jvm/bin").exists(),
};

/// The releases with long-term support, and the year in whose September each became the usual one.
const RELEASES: [(u32, i32); 5] = [(8, 0), (11, 2019), (17, 2022), (21, 2024), (25, 2026)];

/// Best first: that of the day, or the one before if that saves a download; then the later, for
/// a project that is ahead of its time; then any that is installed.
pub fn candidates(day: NaiveDate, installed: &[u32]) -> Vec<u32> {
    let now = (day.year(), day.month());
    let at = RELEASES.iter().rposition(|(_, year)| (*year, 9) <= now).unwrap_or_default();
    let series = |at: usize| Some(RELEASES.get(at)?.0);
    let usual = RELEASES[at].0;
    let before = at.checked_sub(1).and_then(series);
    let before = before.filter(|one| installed.contains(one) && !installed.contains(&usual));
    let mut others = installed.to_vec();
    others.sort_by_key(|series| series.abs_diff(usual));
    let mut candidates = Vec::new();
    for series in before.into_iter().chain([usual]).chain(series(at + 1)).chain(others) {
        if series >= RELEASES[0].0 && !candidates.contains(&series) {
            candidates.push(series);
        }
    }
    candidates
}

/// A distribution's JDK keeps its settings in /etc, and does not start without them.
pub fn show_settings(jdk: &Toolchain, command: &mut Command) {
    let places = ["conf/security/java.security", "jre/lib/security/java.security"];
    let real = places.iter().find_map(|place| jdk.root().join(place).canonicalize().ok());
    if let Some(real) = real.filter(|real| real.starts_with("/etc")) {
        let folder: PathBuf = real.components().take(3).collect();
        command.read_only(&folder, &folder);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_jdk_of_the_day_comes_first_unless_the_one_before_is_installed() {
        let on = |day: &str, installed| candidates(day.parse().unwrap(), installed);
        assert_eq!(on("2012-05-01", &[25, 17]), [8, 11, 17, 25]);
        assert_eq!(on("2022-08-31", &[]), [11, 17]);
        assert_eq!(on("2025-01-01", &[17]), [17, 21, 25]);
        assert_eq!(on("2025-01-01", &[17, 21]), [21, 25, 17]);
        let versions = ["javac 1.8.0_412", "javac 17.0.15", "21"];
        assert_eq!(versions.map(|text| TOOL.series_in(text).unwrap()), [8, 17, 21]);
    }
}
