//! Embedding tables. A table's weights are stored apart from the network's other weights, and the
//! cost of a training step depends on the rows that it reads, not on the table's size.
//!
//! A task may keep only some rows in memory: the *resident* rows. An *id* names a row of the whole
//! table, and its *slot* is that row's position among the resident ones.

mod gradient;
mod index;

pub use gradient::RowGradient;
pub use index::RowIndex;

use crate::cpu::prefetch;
use crate::error::{Result, require};
use crate::simd::Real;

/// A large table's rows miss the TLB as well as the caches. If they are prefetched one at a time
/// between other work, their page walks hardly overlap, so loops prefetch this many at once.
const ROWS_AT_ONCE: usize = 32;

/// The slots to prefetch in a loop over `slots` that is now at index `at`: the next
/// [`ROWS_AT_ONCE`] at the start of each such group, and otherwise none. A negative slot, which
/// marks an id that the layer skips, is left out.
#[inline(always)]
pub(crate) fn upcoming(slots: &[i32], at: usize) -> impl Iterator<Item = usize> {
    let count = if at.is_multiple_of(ROWS_AT_ONCE) { ROWS_AT_ONCE } else { 0 };
    slots.iter().skip(at).take(count).filter_map(|&slot| usize::try_from(slot).ok())
}

/// The number of rows in the whole table, and of weights in each.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TableShape {
    pub count: usize,
    pub width: usize,
}

/// Which rows are resident, and their gradient. The caller owns their weights, in slot order.
pub struct Table<T: Real> {
    index: RowIndex,
    gradient: RowGradient<T>,
}

/// The resident rows, in which a forward pass looks ids up.
#[derive(Clone, Copy)]
pub struct ResidentRows<'a, T> {
    pub index: &'a RowIndex,
    pub values: &'a [T],
}

/// The resident rows, with the gradient that a backward pass adds to.
pub struct TrainedRows<'a, T: Real> {
    pub rows: ResidentRows<'a, T>,
    pub gradient: &'a mut RowGradient<T>,
}

impl<T: Real> Table<T> {
    /// A table with no resident rows yet.
    pub fn new(shape: TableShape) -> Result<Self> {
        let TableShape { count, width } = shape;
        let sizes = 1..=i32::MAX as usize;
        require!(
            sizes.contains(&count) && sizes.contains(&width),
            "a table needs a count and a width above 0, but got {count} and {width}"
        );
        Ok(Self { index: RowIndex::new(shape), gradient: RowGradient::new(width) })
    }

    pub fn shape(&self) -> TableShape {
        self.index.shape()
    }

    /// The number of weights in the resident rows.
    pub fn resident_len(&self) -> usize {
        self.index.resident_count() * self.shape().width
    }

    /// Makes every row resident, in the order of their ids, and clears the gradient.
    pub fn hold_all(&mut self) {
        self.index.hold_all();
        self.gradient.restart(self.index.resident_count());
    }

    /// Makes these rows resident, in this order, and clears the gradient. After a failure no row is
    /// resident.
    pub fn hold(&mut self, ids: &[i32]) -> Result<()> {
        let outcome = self.index.hold(ids);
        self.gradient.restart(self.index.resident_count());
        outcome
    }

    pub fn gradient(&self) -> &RowGradient<T> {
        &self.gradient
    }

    pub fn gradient_mut(&mut self) -> &mut RowGradient<T> {
        &mut self.gradient
    }

    /// `values` must have [`resident_len`](Self::resident_len) weights.
    pub fn rows<'a>(&'a self, values: &'a [T]) -> ResidentRows<'a, T> {
        ResidentRows { index: &self.index, values }
    }

    pub fn trained_rows<'a>(&'a mut self, values: &'a [T]) -> TrainedRows<'a, T> {
        TrainedRows {
            rows: ResidentRows { index: &self.index, values },
            gradient: &mut self.gradient,
        }
    }
}

/// The row in `slot`, among rows of `width` values.
#[inline(always)]
pub(crate) fn row_at<T>(values: &[T], slot: i32, width: usize) -> &[T] {
    &values[slot as usize * width..][..width]
}

/// Prefetches up to eight cache lines at the start of a row. The hardware's prefetcher follows a
/// longer row by itself.
#[inline(always)]
pub(crate) fn prefetch_row<T>(row: *const T, width: usize) {
    const LINE: usize = 64;
    // A row need not start on a line.
    let before = row.addr() % LINE;
    let lines = (before + width * size_of::<T>()).div_ceil(LINE).min(8);
    for line in 0..lines {
        prefetch(row.wrapping_byte_sub(before).wrapping_byte_add(line * LINE));
    }
}

/// Prefetches rows for a loop that reads those in `slots`, and is now at `at`.
#[inline(always)]
pub(crate) fn prefetch_ahead<T>(values: &[T], width: usize, slots: &[i32], at: usize) {
    for slot in upcoming(slots, at) {
        prefetch_row(values.as_ptr().wrapping_add(slot * width), width);
    }
}
