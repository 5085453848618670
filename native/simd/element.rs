//! The types in which activations are stored. Arithmetic is always in `f32` or `f64`, so a kernel
//! that is generic over [`Element`] widens what it reads and rounds what it writes.

use super::{Real, Simd};
use crate::memory::{BFloat16, Zeroable};

/// A stored type whose values are computed with as `T`.
pub trait Element<T: Real>: Zeroable {
    const IS_BFLOAT16: bool = size_of::<Self>() == 2;

    fn to_real(self) -> T;

    /// # Safety
    /// A vector's worth of elements must be readable.
    unsafe fn load<S: Simd<Elem = T>>(s: S, from: *const Self) -> S::Vector;

    /// # Safety
    /// A vector's worth of elements must be writable.
    unsafe fn store<S: Simd<Elem = T>>(s: S, to: *mut Self, vector: S::Vector);

    /// # Safety
    /// As for [`Simd::load_first`].
    unsafe fn load_first<S: Simd<Elem = T>>(s: S, from: *const Self, count: usize) -> S::Vector;

    /// # Safety
    /// As for [`Simd::store_first`].
    unsafe fn store_first<S: Simd<Elem = T>>(s: S, to: *mut Self, count: usize, vector: S::Vector);

    /// The vector that starts at `values[at]`, with zeros for lanes past the end.
    #[inline(always)]
    fn read<S: Simd<Elem = T>>(s: S, values: &[Self], at: usize) -> S::Vector {
        let rest = &values[at..];
        // SAFETY: each branch reads at most `rest.len()` elements.
        unsafe {
            match rest.len() >= S::LANES {
                true => Self::load(s, rest.as_ptr()),
                false => Self::load_first(s, rest.as_ptr(), rest.len()),
            }
        }
    }

    /// Stores a vector at `values[at]`, dropping lanes past the end.
    #[inline(always)]
    fn write<S: Simd<Elem = T>>(s: S, values: &mut [Self], at: usize, vector: S::Vector) {
        let rest = &mut values[at..];
        // SAFETY: each branch writes at most `rest.len()` elements.
        unsafe {
            match rest.len() >= S::LANES {
                true => Self::store(s, rest.as_mut_ptr(), vector),
                false => Self::store_first(s, rest.as_mut_ptr(), rest.len(), vector),
            }
        }
    }
}

impl<T: Real> Element<T> for T {
    #[inline(always)]
    fn to_real(self) -> T {
        self
    }

    #[inline(always)]
    unsafe fn load<S: Simd<Elem = T>>(s: S, from: *const T) -> S::Vector {
        // SAFETY: the caller's promise is the same.
        unsafe { s.load(from) }
    }

    #[inline(always)]
    unsafe fn store<S: Simd<Elem = T>>(s: S, to: *mut T, vector: S::Vector) {
        // SAFETY: the caller's promise is the same.
        unsafe { s.store(to, vector) }
    }

    #[inline(always)]
    unsafe fn load_first<S: Simd<Elem = T>>(s: S, from: *const T, count: usize) -> S::Vector {
        // SAFETY: the caller's promise is the same.
        unsafe { s.load_first(from, count) }
    }

    #[inline(always)]
    unsafe fn store_first<S: Simd<Elem = T>>(s: S, to: *mut T, count: usize, vector: S::Vector) {
        // SAFETY: the caller's promise is the same.
        unsafe { s.store_first(to, count, vector) }
    }
}

/// `T` must be `f32`, of which a bfloat16 is the high half.
impl<T: Real> Element<T> for BFloat16 {
    #[inline(always)]
    fn to_real(self) -> T {
        T::from_low_bits(u32::from(self.0) << 16)
    }

    #[inline(always)]
    unsafe fn load<S: Simd<Elem = T>>(s: S, from: *const Self) -> S::Vector {
        // SAFETY: the caller vouches for the memory.
        unsafe { s.load_bfloat16(from, S::LANES) }
    }

    #[inline(always)]
    unsafe fn store<S: Simd<Elem = T>>(s: S, to: *mut Self, vector: S::Vector) {
        // SAFETY: the caller vouches for the memory.
        unsafe { s.store_bfloat16(to, S::LANES, vector) }
    }

    #[inline(always)]
    unsafe fn load_first<S: Simd<Elem = T>>(s: S, from: *const Self, count: usize) -> S::Vector {
        // SAFETY: the caller vouches for the memory.
        unsafe { s.load_bfloat16(from, count) }
    }

    #[inline(always)]
    unsafe fn store_first<S: Simd<Elem = T>>(s: S, to: *mut Self, count: usize, vector: S::Vector) {
        // SAFETY: the caller vouches for the memory.
        unsafe { s.store_bfloat16(to, count, vector) }
    }
}

/// Views narrow values as the floats, or *words*, whose bits they fill. They must be aligned as
/// floats are, and any part of a word at the end is left out.
pub fn as_words<T: Zeroable, V: Zeroable>(values: &[V]) -> &[T] {
    // SAFETY: any bytes are a valid `T`.
    let (unaligned, words, _) = unsafe { values.align_to::<T>() };
    assert!(unaligned.is_empty(), "narrow values must start on a word");
    words
}

/// [`as_words`] for writing.
pub fn as_words_mut<T: Zeroable, V: Zeroable>(values: &mut [V]) -> &mut [T] {
    // SAFETY: any bytes are a valid value of either type.
    let (unaligned, words, _) = unsafe { values.align_to_mut::<T>() };
    assert!(unaligned.is_empty(), "narrow values must start on a word");
    words
}

/// Copies a line of values into another type. The target decides the length.
#[inline(always)]
pub fn convert<S: Simd, A: Element<S::Elem>, B: Element<S::Elem>>(
    s: S,
    source: &[A],
    target: &mut [B],
) {
    for at in s.offsets(target.len()) {
        B::write(s, target, at, A::read(s, source, at));
    }
}
