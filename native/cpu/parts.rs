//! Divides a long sum into parts in a way that depends only on its size, never on the thread count.
//! Each part is summed from zero and the parts are added in a fixed order, so the result has the
//! same bits on any number of threads.

use std::ops::Range;

/// A division of `0..items` into parts whose lengths differ by one at most.
#[derive(Clone, Copy)]
pub struct Parts {
    items: usize,
    count: usize,
}

impl Parts {
    /// Between one and `limit` parts. Their number is a power of two, so that the usual thread
    /// counts divide it.
    pub fn at_most(limit: usize, items: usize) -> Self {
        Self::exactly(1 << limit.min(items).max(1).ilog2(), items)
    }

    pub fn exactly(count: usize, items: usize) -> Self {
        Self { items, count }
    }

    pub fn count(self) -> usize {
        self.count
    }

    /// The items of one part.
    pub fn items(self, part: usize) -> Range<usize> {
        self.items_of(part..part + 1)
    }

    /// The items of a range of consecutive parts.
    pub fn items_of(self, parts: Range<usize>) -> Range<usize> {
        self.items * parts.start / self.count..self.items * parts.end / self.count
    }
}
