//! A mutable slice that several threads write at once, where their parts interleave and
//! `chunks_mut` cannot separate them.

use std::marker::PhantomData;

/// An exclusive borrow of a slice, which can be copied to each thread of a parallel loop. It gives
/// out raw pointers, and its user must make sure that no two threads touch the same element.
#[derive(Clone, Copy)]
pub struct SharedSlice<'a, T> {
    start: *mut T,
    len: usize,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: it gives out only raw pointers, and the code that uses them is responsible for avoiding
// races.
unsafe impl<T: Send> Sync for SharedSlice<'_, T> {}

impl<'a, T> SharedSlice<'a, T> {
    pub fn new(values: &'a mut [T]) -> Self {
        Self { start: values.as_mut_ptr(), len: values.len(), borrow: PhantomData }
    }

    /// A pointer to element `at`. It panics unless `len` elements exist from there.
    #[inline(always)]
    pub fn checked_ptr(&self, at: usize, len: usize) -> *mut T {
        assert!(at.saturating_add(len) <= self.len, "a part reaches past its slice");
        self.start.wrapping_add(at)
    }
}
