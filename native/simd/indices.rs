//! A vector of integers, for a kernel that must remember where each lane's value came from, as max
//! pooling does for its backward pass.

use std::slice::from_raw_parts_mut;

use super::{Real, Simd};

/// An index in each lane. It is kept in a floating-point register, but its bits are only moved,
/// never computed with.
#[derive(Clone, Copy)]
pub struct Indices<S: Simd>(S::Vector);

impl<S: Simd> Indices<S> {
    #[inline(always)]
    pub fn splat(s: S, index: u32) -> Self {
        Self(s.splat(S::Elem::from_low_bits(index)))
    }

    /// `if a > b { then } else { otherwise }` in each lane.
    #[inline(always)]
    pub fn if_greater(s: S, a: S::Vector, b: S::Vector, then: Self, otherwise: Self) -> Self {
        Self(s.if_greater(a, b, then.0, otherwise.0))
    }

    /// Stores the lanes' indices from `indices[at]` on, dropping lanes past the end.
    #[inline(always)]
    pub fn write(self, s: S, indices: &mut [u32], at: usize) {
        if const { size_of::<S::Elem>() == size_of::<u32>() } {
            // SAFETY: such an element is an `f32`, which has a `u32`'s layout and takes any bits.
            let same = unsafe { from_raw_parts_mut(indices.as_mut_ptr().cast(), indices.len()) };
            s.write(same, at, self.0);
        } else {
            // A lane of `f64` is wider than an index, so each is narrowed separately.
            let lanes = &s.lanes(self.0)[..S::LANES];
            indices[at..].iter_mut().zip(lanes).for_each(|(index, lane)| *index = lane.low_bits());
        }
    }
}

/// Reinterprets the memory of `values` as the same number of indices.
pub fn reuse_for_indices<T: Real>(values: &mut [T]) -> &mut [u32] {
    const { assert!(size_of::<T>() >= size_of::<u32>() && align_of::<T>() >= align_of::<u32>()) };
    // SAFETY: the memory is large and aligned enough, and any bits are a valid `u32` or float.
    unsafe { from_raw_parts_mut(values.as_mut_ptr().cast(), values.len()) }
}
