//! Native storage for weights, activations and gradients. Shapes and layouts are the planner's
//! business; a tensor knows only its length.

use std::ops::Range;

use super::arena_slice::ArenaSlice;
use super::{Buffer, WeightCache, Zeroable};
use crate::error::{Error, Result, require};

pub struct Tensor<T: Zeroable> {
    values: Buffer<T>,
    /// In place of values of its own.
    placed: Option<ArenaSlice<T>>,
    version: u64,
    cache: Option<WeightCache>,
}

impl<T: Zeroable> Tensor<T> {
    pub fn zeroed(len: usize) -> Result<Self> {
        Ok(Self { values: Buffer::zeroed(len)?, placed: None, version: 0, cache: None })
    }

    pub(crate) fn move_to(&mut self, placed: ArenaSlice<T>) -> Result<()> {
        require!(
            self.values.is_empty() && self.cache.is_none(),
            "only an empty tensor can be placed; make one"
        );
        self.placed = Some(placed);
        self.version += 1;
        Ok(())
    }

    pub(crate) fn leave_if(&mut self, is_taken: impl FnOnce(&ArenaSlice<T>) -> bool) {
        self.placed.take_if(|slice| is_taken(slice));
    }

    fn all(&self) -> &[T] {
        self.placed.as_ref().map_or(&self.values, ArenaSlice::values)
    }

    /// From here on it is only read, so that networks can share it and what they derive from it.
    pub fn seal(&mut self) {
        self.cache.get_or_insert_default();
    }

    pub fn cache(&self) -> Option<&WeightCache> {
        self.cache.as_ref()
    }

    /// Changes whenever the values may have, which tells a layer to pack its weights again.
    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn slice(&self, offset: usize, len: usize) -> Result<&[T]> {
        Ok(&self.all()[self.checked(offset, len)?])
    }

    pub fn slice_mut(&mut self, offset: usize, len: usize) -> Result<&mut [T]> {
        require!(self.cache.is_none(), "the tensor is shared, so it cannot change; make another");
        let range = self.checked(offset, len)?;
        self.version += 1;
        Ok(&mut self.placed.as_mut().map_or(&mut *self.values, ArenaSlice::values_mut)[range])
    }

    fn checked(&self, offset: usize, len: usize) -> Result<Range<usize>> {
        let held = self.all().len();
        offset.checked_add(len).filter(|&end| end <= held).map(|end| offset..end).ok_or_else(|| {
            Error::Argument(format!("{len} values from {offset} do not fit a tensor of {held}"))
        })
    }
}
