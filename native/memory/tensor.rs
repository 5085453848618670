//! Native storage for weights, activations and gradients. A tensor knows only its length and its
//! element type. The planner, in Scala, keeps track of shapes and of the order of the elements.

use std::any::{TypeId, type_name};
use std::ops::Range;

use super::arena_slice::ArenaSlice;
use super::{Buffer, WeightCache, Zeroable};
use crate::error::{Error, Result, require};

/// Memory for values of type `T`, either its own or a part of an [`Arena`](super::Arena). It may
/// hold a narrower type instead, as a tensor of `f32` does with bfloat16 activations.
pub struct Tensor<T: Zeroable> {
    /// The type of the values that were written last.
    element: TypeId,
    values: Buffer<T>,
    /// The part of an arena that it uses instead of `values`.
    placed: Option<ArenaSlice<T>>,
    version: u64,
    /// The packed copies that layers make of these weights. It is present once [`seal`](Self::seal)
    /// has made the tensor read-only.
    cache: Option<WeightCache>,
    /// Whether [`keep_last`](Self::keep_last) has freed its first values.
    is_trimmed: bool,
}

impl<T: Zeroable> Tensor<T> {
    pub fn zeroed(len: usize) -> Result<Self> {
        Ok(Self {
            element: TypeId::of::<T>(),
            values: Buffer::zeroed(len)?,
            placed: None,
            version: 0,
            cache: None,
            is_trimmed: false,
        })
    }

    /// Makes a part of an arena the tensor's storage. The tensor must have no memory of its own.
    pub(crate) fn move_to(&mut self, placed: ArenaSlice<T>) -> Result<()> {
        require!(
            self.values.is_empty() && self.cache.is_none(),
            "only an empty tensor can be placed; make one"
        );
        (self.placed, self.element) = (Some(placed), TypeId::of::<T>());
        self.version += 1;
        Ok(())
    }

    /// Gives up its part of an arena, and so becomes empty, if `is_taken` holds for that part.
    pub(crate) fn leave_if(&mut self, is_taken: impl FnOnce(&ArenaSlice<T>) -> bool) {
        self.placed.take_if(|slice| is_taken(slice));
    }

    /// All of its storage, reinterpreted as values of type `V`.
    fn all<V: Zeroable>(&self) -> &[V] {
        let values = self.placed.as_ref().map_or(&*self.values, ArenaSlice::values);
        const { assert!(align_of::<V>() <= align_of::<T>()) };
        // SAFETY: any bytes are a valid `V`.
        unsafe { values.align_to() }.1
    }

    /// Makes the tensor read-only, so that networks can share it and the packed weights that they
    /// derive from it.
    pub fn seal(&mut self) {
        self.cache.get_or_insert_default();
    }

    pub fn cache(&self) -> Option<&WeightCache> {
        self.cache.as_ref()
    }

    /// Frees all but the last `count` values of a sealed tensor that holds one layer's `len`
    /// weights. The forms that were made from the whole are then found under what is left.
    pub fn keep_last(&mut self, count: usize, len: usize) -> Result<()> {
        let Some(cache) = self.cache.as_mut().filter(|_| self.values.len() == len) else {
            return Err(Error::Argument("only one layer's sealed weights can be freed".into()));
        };
        let mut kept = Buffer::zeroed(count)?;
        kept.copy_from_slice(&self.values[len - count..]);
        cache.move_source(&self.values, &kept);
        (self.values, self.is_trimmed) = (kept, true);
        Ok(())
    }

    pub fn is_trimmed(&self) -> bool {
        self.is_trimmed
    }

    /// A number that changes whenever the values may have. It tells a layer to pack its weights for
    /// GEMM again.
    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn slice(&self, offset: usize, len: usize) -> Result<&[T]> {
        self.slice_of(offset, len)
    }

    pub fn slice_mut(&mut self, offset: usize, len: usize) -> Result<&mut [T]> {
        self.slice_mut_of(offset, len)
    }

    /// Borrows values as `V`. It fails unless they were last written as that type.
    pub fn slice_of<V: Zeroable>(&self, offset: usize, len: usize) -> Result<&[V]> {
        require!(
            self.element == TypeId::of::<V>(),
            "the tensor holds no values of the type {}; convert it",
            type_name::<V>()
        );
        Ok(&self.all()[self.checked::<V>(offset, len)?])
    }

    /// Borrows values to write them as `V`, which becomes the tensor's element type.
    pub fn slice_mut_of<V: Zeroable>(&mut self, offset: usize, len: usize) -> Result<&mut [V]> {
        require!(self.cache.is_none(), "the tensor is shared, so it cannot change; make another");
        let range = self.checked::<V>(offset, len)?;
        (self.version, self.element) = (self.version + 1, TypeId::of::<V>());
        let values = self.placed.as_mut().map_or(&mut *self.values, ArenaSlice::values_mut);
        // SAFETY: any bytes are a valid `V`, and a valid `T`.
        Ok(&mut unsafe { values.align_to_mut() }.1[range])
    }

    /// The range of `len` values from `offset`, or an error if the storage has too few of type `V`.
    fn checked<V: Zeroable>(&self, offset: usize, len: usize) -> Result<Range<usize>> {
        let held = self.all::<V>().len();
        offset.checked_add(len).filter(|&end| end <= held).map(|end| offset..end).ok_or_else(|| {
            Error::Argument(format!("{len} values from {offset} do not fit a tensor of {held}"))
        })
    }
}
