//! The part of an [`Arena`](super::Arena) that one tensor has been given. An arena is one
//! allocation that a network's activations and gradients share.

use std::ops::Range;
use std::sync::Arc;

use super::{Buffer, Zeroable};

/// Elements of an arena that belong to one tensor alone, until another is placed over them.
pub struct ArenaSlice<T: Zeroable> {
    pub(super) memory: Arc<Buffer<T>>,
    pub(super) range: Range<usize>,
}

impl<T: Zeroable> ArenaSlice<T> {
    pub fn values(&self) -> &[T] {
        // SAFETY: `Arena::place` checks the range, and first takes away every slice that overlaps it.
        unsafe {
            std::slice::from_raw_parts(self.memory.start().add(self.range.start), self.range.len())
        }
    }

    pub fn values_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `values`, and the borrow is exclusive.
        unsafe {
            std::slice::from_raw_parts_mut(
                self.memory.start().add(self.range.start),
                self.range.len(),
            )
        }
    }
}
