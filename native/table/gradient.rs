//! The sparse gradient of an embedding table. Only the rows that a batch has read, the *touched*
//! rows, have one. They are stored in the order in which they were first read.
//!
//! A task may keep only some of a table's rows in memory, the *resident* rows. A *slot* is a row's
//! position among those.

use super::{row_at, upcoming};
use crate::cpu::prefetch;
use crate::error::Result;
use crate::memory::Buffer;
use crate::simd::Real;

/// The sum of the gradients of each touched row, since it was last cleared.
pub struct RowGradient<T: Real> {
    width: usize,
    /// The number of resident rows.
    resident: usize,
    /// How many of `slots`, and of the rows of `sums`, are in use.
    touched: usize,
    /// The slots of the touched rows, each once.
    slots: Buffer<i32>,
    /// The gradient of each touched row, in the order of `slots`.
    sums: Buffer<T>,
    /// For each slot, its position in `slots` counted from 1, or 0 if it is untouched. A table that
    /// is not trained never allocates this.
    positions: Buffer<i32>,
}

/// The touched rows' slots, all different, and a row of `sums` for each.
pub(crate) struct Touched<'a, T> {
    pub slots: &'a [i32],
    pub sums: &'a mut [T],
}

impl<T: Real> RowGradient<T> {
    pub(super) fn new(width: usize) -> Self {
        let (slots, sums, positions) = Default::default();
        Self { width, resident: 0, touched: 0, slots, sums, positions }
    }

    /// Clears the gradient for a new set of `resident` rows.
    pub(super) fn restart(&mut self, resident: usize) {
        self.clear();
        self.resident = resident;
    }

    /// Makes every row untouched. It costs time only for the rows that were touched.
    pub fn clear(&mut self) {
        for &slot in &self.slots[..self.touched] {
            self.positions[slot as usize] = 0;
        }
        self.touched = 0;
    }

    /// Makes room for touching up to `rows` more rows.
    pub(crate) fn reserve(&mut self, rows: usize) -> Result<()> {
        // This grows only when the resident rows have changed, and then nothing is touched.
        self.positions.reserve(self.resident)?;
        let needed = (self.touched + rows).min(self.resident);
        if needed > self.slots.len() {
            // The slack serves batches of varying length, and gradients that accumulate.
            let capacity = (needed + needed / 2).min(self.resident);
            let mut slots = Buffer::zeroed(capacity)?;
            let mut sums = Buffer::zeroed(capacity * self.width)?;
            let used = self.touched * self.width;
            slots[..self.touched].copy_from_slice(&self.slots[..self.touched]);
            sums[..used].copy_from_slice(&self.sums[..used]);
            self.slots = slots;
            self.sums = sums;
        }
        Ok(())
    }

    /// A row's gradient so far, which starts at zero. [`reserve`](Self::reserve) must have made
    /// room for it.
    #[inline(always)]
    pub(crate) fn touch(&mut self, slot: i32) -> &mut [T] {
        let position = &mut self.positions[slot as usize];
        if *position == 0 {
            self.slots[self.touched] = slot;
            self.sums[self.touched * self.width..][..self.width].fill(T::ZERO);
            self.touched += 1;
            *position = self.touched as i32;
        }
        &mut self.sums[(*position as usize - 1) * self.width..][..self.width]
    }

    /// Prefetches the entries of `positions` that a loop over `slots` will soon need. The loop is
    /// now at index `at`.
    #[inline(always)]
    pub(crate) fn prefetch_ahead(&self, slots: &[i32], at: usize) {
        for slot in upcoming(slots, at) {
            prefetch(self.positions.as_ptr().wrapping_add(slot));
        }
    }

    pub(crate) fn touched(&mut self) -> Touched<'_, T> {
        Touched {
            slots: &self.slots[..self.touched],
            sums: &mut self.sums[..self.touched * self.width],
        }
    }

    /// Writes the gradient of every resident row, in slot order.
    pub fn read(&self, target: &mut [T]) {
        target.fill(T::ZERO);
        for (position, &slot) in self.slots[..self.touched].iter().enumerate() {
            let sums = row_at(&self.sums, position as i32, self.width);
            target[slot as usize * self.width..][..self.width].copy_from_slice(sums);
        }
    }

    /// Replaces the gradient of every resident row, which touches them all.
    pub fn set(&mut self, source: &[T]) -> Result<()> {
        self.clear();
        self.reserve(self.resident)?;
        for (slot, row) in source.chunks(self.width).enumerate() {
            self.touch(slot as i32).copy_from_slice(row);
        }
        Ok(())
    }
}
