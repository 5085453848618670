//! Buckets of the distance from a query to a key, as T5 and MPNet have them. Half are for later keys.
//! Of each half, the first half has one distance each, and the rest grow evenly in the logarithm.

use crate::error::{Result, require};

/// All distances from here on share a bucket.
const FAR: usize = 128;

pub struct Buckets {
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
