//! The names in the source lines that a commit touched, to tell whether two are about one thing.

use serde::{Deserialize, Serialize};

/// Of more names than this, those with the lowest hashes stand for all.
const MOST: usize = 256;

/// Hashes, sorted and distinct.
#[derive(Default, Serialize, Deserialize)]
pub struct Names(Vec<u32>);

impl FromIterator<u32> for Names {
    fn from_iter<I: IntoIterator<Item = u32>>(hashes: I) -> Self {
        let mut hashes = Vec::from_iter(hashes);
        hashes.sort_unstable();
        hashes.dedup();
        hashes.truncate(MOST);
        hashes.shrink_to_fit();
        Self(hashes)
    }
}

impl Names {
    pub fn union<'a>(all: impl Iterator<Item = &'a Self>) -> Self {
        all.flat_map(|names| &names.0).copied().collect()
    }

    /// The cosine of the two sets: 0 if they share no name, 1 if they are the same.
    pub fn likeness(&self, other: &Self) -> f32 {
        // Above a sample's last hash, a name may be in the set and not in the sample.
        let limit = [self, other].map(|names| *names.0.get(MOST - 1).unwrap_or(&u32::MAX));
        let limit = limit[0].min(limit[1]);
        let [a, b] =
            [self, other].map(|names| &names.0[..names.0.partition_point(|&h| h <= limit)]);
        let (mut in_a, mut in_b, mut shared) = (0, 0, 0_usize);
        while let (Some(x), Some(y)) = (a.get(in_a), b.get(in_b)) {
            shared += usize::from(x == y);
            in_a += usize::from(x <= y);
            in_b += usize::from(y <= x);
        }
        shared as f32 / ((a.len() * b.len()).max(1) as f32).sqrt()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(numbers: std::ops::Range<u64>) -> Names {
        numbers.map(|number| fastrand::Rng::with_seed(number).u32(..)).collect()
    }

    #[test]
    fn likeness_is_exact_for_small_sets_and_close_for_sampled_ones() {
        assert_eq!(names(0..4).likeness(&names(2..18)), 0.25);
        assert_eq!(names(0..4).likeness(&names(0..0)), 0.0);
        // Half of each is shared; then all of the one, and a quarter of the other.
        for (a, b) in [(0..4000, 2000..6000), (0..1000, 0..4000)] {
            let likeness = names(a).likeness(&names(b));
            assert!((likeness - 0.5).abs() < 0.08, "{likeness}");
        }
    }

    #[test]
    fn a_union_of_samples_is_the_sample_of_the_union() {
        let parts = [names(0..1000), names(900..910), names(950..3000)];
        assert_eq!(Names::union(parts.iter()).0, names(0..3000).0);
    }
}
