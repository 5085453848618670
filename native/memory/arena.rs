//! One allocation for the activations and gradients of a network's passes. The planner, in Scala,
//! gives each tensor its place, and reuses the places of tensors that are no longer needed.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, RwLock, Weak};

use super::arena_slice::ArenaSlice;
use super::{Buffer, Tensor, Zeroable};
use crate::error::{Error, Result, require};

/// The end of a range that was given out, and the tensor that got it.
struct Placement<T: Zeroable> {
    end: usize,
    /// The tensor may have been freed or placed elsewhere since.
    tensor: Weak<RwLock<Tensor<T>>>,
}

/// Memory that tensors take turns to use. Placing a tensor empties those that it overlaps, so no
/// two ever share an element.
#[derive(Default)]
pub struct Arena<T: Zeroable> {
    memory: Arc<Buffer<T>>,
    len: usize,
    /// The ranges that were given out, keyed by where they start.
    placements: BTreeMap<usize, Placement<T>>,
}

impl<T: Zeroable> Arena<T> {
    /// Makes room for `len` elements. Growing empties every tensor in the arena.
    pub fn reserve(&mut self, len: usize) -> Result<()> {
        if len > self.len {
            self.clear(0..self.len)?;
            // Freed first, so that the old and new memory are never held together.
            *self = Self::default();
            *self = Self { memory: Arc::new(Buffer::zeroed(len)?), len, ..Self::default() };
        }
        Ok(())
    }

    /// Makes `range` the tensor's storage. The tensor gets whatever values lie there.
    pub fn place(&mut self, tensor: &Arc<RwLock<Tensor<T>>>, range: Range<usize>) -> Result<()> {
        require!(
            range.end <= self.len,
            "the values up to {} do not fit an arena of {}",
            range.end,
            self.len
        );
        if !range.is_empty() {
            self.clear(range.clone())?;
            self.placements
                .insert(range.start, Placement { end: range.end, tensor: Arc::downgrade(tensor) });
        }
        let placed = ArenaSlice { memory: Arc::clone(&self.memory), range };
        tensor.try_write().map_err(in_use)?.move_to(placed)
    }

    /// Empties every tensor that overlaps `range`.
    fn clear(&mut self, range: Range<usize>) -> Result<()> {
        // Placements never overlap each other, so it is enough to walk back from the last one that
        // starts before the range ends.
        while let Some((&start, placement)) = self.placements.range(..range.end).next_back()
            && placement.end > range.start
        {
            if let Some(tensor) = placement.tensor.upgrade() {
                // A tensor that has since been placed elsewhere must keep its new place.
                let is_here = |placed: &ArenaSlice<T>| {
                    Arc::ptr_eq(&placed.memory, &self.memory) && placed.range.start == start
                };
                tensor.try_write().map_err(in_use)?.leave_if(is_here);
            }
            self.placements.remove(&start);
        }
        Ok(())
    }
}

/// The error for a tensor whose lock another call holds.
fn in_use(_: impl Sized) -> Error {
    Error::State("a tensor in that place is in use; give each thread a network of its own".into())
}
