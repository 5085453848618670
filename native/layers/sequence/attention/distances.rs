//! The buckets of attention's relative position bias, as in T5 and MPNet. The distance from a query
//! to a key selects a bucket, and each bucket has a learned bias.
//!
//! Half of the buckets are for keys after the query. Within each half, the first half have one
//! distance each, and the rest cover ranges that are even on a logarithmic scale.

use crate::error::{Result, require};

/// All distances from here on share a bucket.
const FAR: usize = 128;

/// Maps the positions of a query and a key to their bucket.
pub struct Buckets {
    /// The number of buckets for each direction.
    half: usize,
    by_distance: [usize; FAR + 1],
}

impl Buckets {
    pub fn new(count: usize) -> Result<Self> {
        require!(
            (4..=2 * FAR).contains(&count) && count.is_multiple_of(2),
            "attention takes an even number of buckets from 4 to {}, not {count}",
            2 * FAR
        );
        let (half, exact) = (count / 2, count / 4);
        let by_distance = std::array::from_fn(|distance| {
            let share =
                (distance as f64 / exact as f64).log2() / (FAR as f64 / exact as f64).log2();
            let beyond = (share * (half - exact) as f64) as usize;
            if distance < exact { distance } else { (exact + beyond).min(half - 1) }
        });
        Ok(Self { half, by_distance })
    }

    pub fn count(&self) -> usize {
        2 * self.half
    }

    #[inline(always)]
    pub fn of(&self, query: usize, key: usize) -> usize {
        self.by_distance[query.abs_diff(key).min(FAR)] + if key > query { self.half } else { 0 }
    }
}
