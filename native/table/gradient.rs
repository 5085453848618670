//! The gradient of the rows that were read, packed in the order in which they were first read.

use super::{row_at, upcoming};
use crate::cpu::prefetch;
use crate::error::Result;
use crate::memory::Buffer;
use crate::simd::Real;

pub struct RowGradient<T: Real> {
    width: usize,
    /// The rows that the table holds.
    held: usize,
    /// How many of `slots`, and of the rows of `sums`, are in use.
    touched: usize,
    /// No slot is here twice.
    slots: Buffer<i32>,
    sums: Buffer<T>,
    /// By slot: its place in `slots` counted from 1, or 0 if it is untouched. A table that is only
    /// read never allocates this.
    places: Buffer<i32>,
}

/// The touched rows' slots, all different, and a row of `sums` for each.
pub(crate) struct Touched<'a, T> {
    pub slots: &'a [i32],
    pub sums: &'a mut [T],
}

impl<T: Real> RowGradient<T> {
    pub(super) fn new(width: usize) -> Self {
        let (slots, sums, places) = Default::default();
        Self { width, held: 0, touched: 0, slots, sums, places }
    }

    pub(super) fn restart(&mut self, held: usize) {
        self.clear();
        self.held = held;
    }

    pub fn clear(&mut self) {
        for &slot in &self.slots[..self.touched] {
            self.places[slot as usize] = 0;
        }
        self.touched = 0;
    }

    /// Makes room for touching up to `rows` more rows.
    pub(crate) fn reserve(&mut self, rows: usize) -> Result<()> {
        // It grows only for a new set of held rows, when nothing is touched.
        self.places.reserve(self.held)?;
        let needed = (self.touched + rows).min(self.held);
        if needed > self.slots.len() {
            // The slack serves batches of varying length, and gradients that accumulate.
            let room = (needed + needed / 2).min(self.held);
            let mut slots = Buffer::zeroed(room)?;
            let mut sums = Buffer::zeroed(room * self.width)?;
            let used = self.touched * self.width;
            slots[..self.touched].copy_from_slice(&self.slots[..self.touched]);
            sums[..used].copy_from_slice(&self.sums[..used]);
            self.slots = slots;
            self.sums = sums;
        }
        Ok(())
    }

    /// A row's gradient so far. There must be [room](Self::reserve) for it.
    #[inline(always)]
    pub(crate) fn touch(&mut self, slot: i32) -> &mut [T] {
        let place = &mut self.places[slot as usize];
        if *place == 0 {
            self.slots[self.touched] = slot;
            self.sums[self.touched * self.width..][..self.width].fill(T::ZERO);
            self.touched += 1;
            *place = self.touched as i32;
        }
        &mut self.sums[(*place as usize - 1) * self.width..][..self.width]
    }

    /// For a loop that touches `slots`, and is now at `at`.
    #[inline(always)]
    pub(crate) fn prefetch_ahead(&self, slots: &[i32], at: usize) {
        for slot in upcoming(slots, at) {
            prefetch(self.places.as_ptr().wrapping_add(slot));
        }
    }

    pub(crate) fn touched(&mut self) -> Touched<'_, T> {
        Touched {
            slots: &self.slots[..self.touched],
            sums: &mut self.sums[..self.touched * self.width],
        }
    }

    /// Writes the gradient of every held row, slot after slot.
    pub fn read(&self, target: &mut [T]) {
        target.fill(T::ZERO);
        for (place, &slot) in self.slots[..self.touched].iter().enumerate() {
            let sums = row_at(&self.sums, place as i32, self.width);
            target[slot as usize * self.width..][..self.width].copy_from_slice(sums);
        }
    }

    /// Replaces the gradient of every held row, which touches them all.
    pub fn set(&mut self, source: &[T]) -> Result<()> {
        self.clear();
        self.reserve(self.held)?;
        for (slot, row) in source.chunks(self.width).enumerate() {
            self.touch(slot as i32).copy_from_slice(row);
        }
        Ok(())
    }
}
