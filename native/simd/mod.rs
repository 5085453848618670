//! Portable SIMD. A kernel is written once, generic over the [`Simd`] trait, and marked
//! `#[inline(always)]`. It is called through [`with_simd`], which compiles it for each instruction
//! set and picks one at run time.
//!
//! By convention `s` is the `Simd` value, and `at` is the offset of a vector in a slice.

mod activation;
mod arrays;
#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod element;
mod extension;
mod indices;
mod isa;
pub(crate) mod lines;
pub mod math;
pub(crate) mod matvec;
#[cfg(target_arch = "aarch64")]
mod neon;
mod real;
mod transpose;

use std::array::from_fn;
use std::slice::{from_raw_parts, from_raw_parts_mut};

pub use activation::Activation;
pub(crate) use activation::specialise;
pub use element::{Element, as_words, as_words_mut, convert};
pub(crate) use extension::Extension;
pub(crate) use indices::{Indices, reuse_for_indices};
pub use isa::Isa;
pub(crate) use isa::{CAP_VARIABLE, Kind, with_simd};
pub use real::Real;
pub use transpose::transpose;
pub(crate) use transpose::transpose_strided;

use crate::memory::BFloat16;

/// The most lanes that any vector has.
pub const MAX_LANES: usize = 16;

/// Vector operations on one element type. Holding a value proves that the CPU has them.
pub trait Simd: Copy + Send + Sync {
    type Elem: Real;
    type Vector: Copy;
    const LANES: usize;
    /// Vector registers, which decide the shape of a GEMM tile.
    const REGISTERS: usize;
    /// Whether the bfloat16 kernels are compiled. The narrow plain arrays model no CPU that has them.
    const PAIRS: bool = size_of::<Self::Elem>() == 4 && Self::LANES >= 8;

    /// # Safety
    /// The CPU must have this instruction set.
    unsafe fn assume_supported() -> Self;

    /// Runs an `#[inline(always)]` closure in a function compiled for this instruction set.
    fn enable<R>(self, kernel: impl FnOnce() -> R) -> R;

    fn splat(self, value: Self::Elem) -> Self::Vector;

    /// # Safety
    /// `LANES` elements must be readable.
    unsafe fn load(self, from: *const Self::Elem) -> Self::Vector;

    /// # Safety
    /// `LANES` elements must be writable.
    unsafe fn store(self, to: *mut Self::Elem, vector: Self::Vector);

    /// Loads the first `count` lanes and zeroes the rest.
    ///
    /// # Safety
    /// `count` must be under `LANES`, and that many elements readable.
    #[inline(always)]
    unsafe fn load_first(self, from: *const Self::Elem, count: usize) -> Self::Vector {
        let mut lanes = [Self::Elem::ZERO; MAX_LANES];
        // SAFETY: the caller vouches for `from`, and `lanes` holds any vector.
        unsafe {
            from.copy_to_nonoverlapping(lanes.as_mut_ptr(), count);
            self.load(lanes.as_ptr())
        }
    }

    /// # Safety
    /// `count` must be under `LANES`, and that many elements writable.
    #[inline(always)]
    unsafe fn store_first(self, to: *mut Self::Elem, count: usize, vector: Self::Vector) {
        // SAFETY: the caller vouches for `to`.
        unsafe { to.copy_from_nonoverlapping(self.lanes(vector).as_ptr(), count) }
    }

    /// Widens `count` bfloat16 values, and zeroes any other lanes.
    ///
    /// # Safety
    /// `count` must be at most `LANES`, and that many values readable.
    #[inline(always)]
    unsafe fn load_bfloat16(self, from: *const BFloat16, count: usize) -> Self::Vector {
        let mut lanes = [Self::Elem::ZERO; MAX_LANES];
        // SAFETY: the caller vouches for the memory.
        for (lane, value) in lanes.iter_mut().zip(unsafe { from_raw_parts(from, count) }) {
            *lane = value.to_real();
        }
        self.read(&lanes, 0)
    }

    /// Rounds the first `count` lanes to bfloat16, and stores them.
    ///
    /// # Safety
    /// `count` must be at most `LANES`, and that many values writable.
    #[inline(always)]
    unsafe fn store_bfloat16(self, to: *mut BFloat16, count: usize, vector: Self::Vector) {
        let pairs = self.pair_along(vector, vector);
        // SAFETY: the first half of `pairs` is the rounded lanes. The caller vouches for `to`.
        unsafe {
            let rounded = from_raw_parts((&raw const pairs).cast::<BFloat16>(), count);
            from_raw_parts_mut(to, count).copy_from_slice(rounded);
        }
    }

    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn sub(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn mul(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn div(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;

    /// `a * b + c`.
    fn mul_add(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;

    /// `if a > b { then } else { otherwise }` in each lane.
    fn if_greater(
        self,
        a: Self::Vector,
        b: Self::Vector,
        then: Self::Vector,
        otherwise: Self::Vector,
    ) -> Self::Vector;

    /// Shifts each lane's bits left by the width of the mantissa.
    fn shift_into_exponent(self, vector: Self::Vector) -> Self::Vector;

    /// An optimisation barrier. It returns `vector`, but keeps the compiler from hoisting loads
    /// above the instruction that computed it. In a loop that uses every register, hoisted loads
    /// cause spills.
    #[inline(always)]
    fn pin(self, vector: Self::Vector) -> Self::Vector {
        vector
    }

    /// The [`Real::pair`] of each lane of `low` and `high`.
    #[inline(always)]
    fn pair_across(self, low: Self::Vector, high: Self::Vector) -> Self::Vector {
        let (low, high) = (self.lanes(low), self.lanes(high));
        self.read(&from_fn::<_, MAX_LANES, _>(|at| Real::pair(low[at], high[at])), 0)
    }

    /// The [`Real::pair`]s of neighbouring lanes: those of `first`, and then those of `second`.
    #[inline(always)]
    fn pair_along(self, first: Self::Vector, second: Self::Vector) -> Self::Vector {
        let mut line = [Self::Elem::ZERO; 2 * MAX_LANES];
        self.write(&mut line, 0, first);
        self.write(&mut line, Self::LANES, second);
        self.read(&from_fn::<_, MAX_LANES, _>(|at| Real::pair(line[2 * at], line[2 * at + 1])), 0)
    }

    /// Adds the products of [`Real::pair`]s to `sum`, as `vdpbf16ps` does: the high halves first.
    #[inline(always)]
    fn dot_pairs(self, a: Self::Vector, b: Self::Vector, sum: Self::Vector) -> Self::Vector {
        let sum = self.mul_add(self.half(a, 1), self.half(b, 1), sum);
        self.mul_add(self.half(a, 0), self.half(b, 0), sum)
    }

    /// The low (0) or high (1) bfloat16 value of each lane's pair, as a float.
    #[inline(always)]
    fn half(self, pairs: Self::Vector, which: usize) -> Self::Vector {
        let mut lanes = self.lanes(pairs);
        for lane in &mut lanes[..Self::LANES] {
            *lane = lane.unpair()[which];
        }
        self.read(&lanes, 0)
    }

    /// Rounds each lane of `low` and `high` to a 16-bit integer, and stores the two in one lane. They
    /// must be in range.
    #[inline(always)]
    fn pair_integers(self, low: Self::Vector, high: Self::Vector) -> Self::Vector {
        let bits = |value: Self::Elem| u32::from(value.widen().round_ties_even() as i16 as u16);
        let (low, high) = (self.lanes(low), self.lanes(high));
        let pair = |at: usize| Real::from_low_bits(bits(low[at]) | bits(high[at]) << 16);
        self.read(&from_fn::<_, MAX_LANES, _>(pair), 0)
    }

    /// Adds the products of [`pair_integers`](Self::pair_integers) to the `i32` in the bits of each
    /// lane of `sum`, as `vpdpwssd` does.
    #[inline(always)]
    fn dot_integers(self, a: Self::Vector, b: Self::Vector, sum: Self::Vector) -> Self::Vector {
        let (a, b, mut sums) = (self.lanes(a), self.lanes(b), self.lanes(sum));
        for (sum, (a, b)) in sums[..Self::LANES].iter_mut().zip(a.into_iter().zip(b)) {
            let half = |pair: Self::Elem, shift: u32| i32::from((pair.low_bits() >> shift) as i16);
            let products = (half(a, 0) * half(b, 0)).wrapping_add(half(a, 16) * half(b, 16));
            *sum = Real::from_low_bits(sum.low_bits().wrapping_add_signed(products));
        }
        self.read(&sums, 0)
    }

    /// Converts the `i32` in the bits of each lane.
    #[inline(always)]
    fn integers_to_floats(self, integers: Self::Vector) -> Self::Vector {
        self.read(&self.lanes(integers).map(|bits| Real::of(f64::from(bits.low_bits() as i32))), 0)
    }

    /// Transposes a square of eight by eight. Output row `i` starts at `to + i * stride`, and gets
    /// element `i` of each source.
    ///
    /// # Safety
    /// Eight elements must be readable from each source, and writable in each output row.
    #[inline(always)]
    unsafe fn transpose_eight(
        self,
        sources: [*const Self::Elem; 8],
        to: *mut Self::Elem,
        stride: usize,
    ) {
        for line in 0..8 {
            for (column, source) in sources.into_iter().enumerate() {
                // SAFETY: the caller vouches for both.
                unsafe { *to.add(line * stride + column) = *source.add(line) };
            }
        }
    }

    /// The larger lane, or `b` if either is NaN.
    #[inline(always)]
    fn max(self, a: Self::Vector, b: Self::Vector) -> Self::Vector {
        self.if_greater(a, b, a, b)
    }

    /// The smaller lane, or `b` if either is NaN.
    #[inline(always)]
    fn min(self, a: Self::Vector, b: Self::Vector) -> Self::Vector {
        self.if_greater(b, a, a, b)
    }

    #[inline(always)]
    fn constant(self, value: f64) -> Self::Vector {
        self.splat(Self::Elem::of(value))
    }

    /// A count below 2³¹ in every lane.
    #[inline(always)]
    fn count(self, count: usize) -> Self::Vector {
        self.constant(f64::from(count as i32))
    }

    /// `LANES`, for a closure, which cannot name the type of its `Simd`.
    #[inline(always)]
    fn lane_count(self) -> usize {
        Self::LANES
    }

    #[inline(always)]
    fn pairs(self) -> bool {
        Self::PAIRS
    }

    /// The vector's lanes, followed by zeros.
    #[inline(always)]
    fn lanes(self, vector: Self::Vector) -> [Self::Elem; MAX_LANES] {
        let mut lanes = [Self::Elem::ZERO; MAX_LANES];
        // SAFETY: `lanes` holds any vector.
        unsafe { self.store(lanes.as_mut_ptr(), vector) };
        lanes
    }

    /// Combines the lanes into one value, in halves.
    #[inline(always)]
    fn reduce(
        self,
        vector: Self::Vector,
        combine: impl Fn(Self::Elem, Self::Elem) -> Self::Elem,
    ) -> Self::Elem {
        let (mut lanes, mut half) = (self.lanes(vector), Self::LANES / 2);
        while half > 0 {
            for lane in 0..half {
                lanes[lane] = combine(lanes[lane], lanes[lane + half]);
            }
            half /= 2;
        }
        lanes[0]
    }

    /// The sum of the lanes.
    #[inline(always)]
    fn total(self, vector: Self::Vector) -> Self::Elem {
        self.reduce(
            vector,
            #[inline(always)]
            |a, b| a + b,
        )
    }

    /// The vector that starts at `values[at]`, with zeros for lanes past the end.
    #[inline(always)]
    fn read(self, values: &[Self::Elem], at: usize) -> Self::Vector {
        Element::read(self, values, at)
    }

    /// Stores a vector at `values[at]`, dropping lanes past the end.
    #[inline(always)]
    fn write(self, values: &mut [Self::Elem], at: usize, vector: Self::Vector) {
        Element::write(self, values, at, vector);
    }

    /// The offsets at which the vectors of a slice of `len` elements start. The last vector may be
    /// partial.
    #[inline(always)]
    fn offsets(self, len: usize) -> impl Iterator<Item = usize> {
        (0..len.div_ceil(Self::LANES)).map(|vector| vector * Self::LANES)
    }
}

/// Implements trait methods that are one intrinsic each.
macro_rules! intrinsics {
    ($($method:ident($($operand:ident),+) = $body:expr;)+) => {$(
        #[inline(always)]
        fn $method(self, $($operand: Self::Vector),+) -> Self::Vector {
            // SAFETY: `self` proves that the CPU has the instruction.
            unsafe { $body }
        }
    )+};
}
use intrinsics;

/// Implements the methods that differ between instruction sets in their names alone.
macro_rules! basics {
    ($features:literal, $splat:ident, $load:ident, $store:ident) => {
        unsafe fn assume_supported() -> Self {
            Self(std::marker::PhantomData)
        }

        #[inline(always)]
        fn enable<R>(self, kernel: impl FnOnce() -> R) -> R {
            #[target_feature(enable = $features)]
            #[inline(never)]
            fn enabled<R>(kernel: impl FnOnce() -> R) -> R {
                kernel()
            }
            // SAFETY: `self` proves that the CPU has the features.
            unsafe { enabled(kernel) }
        }

        #[inline(always)]
        fn splat(self, value: Self::Elem) -> Self::Vector {
            // SAFETY: `self` proves that the CPU has the instruction.
            unsafe { $splat(value) }
        }

        #[inline(always)]
        unsafe fn load(self, from: *const Self::Elem) -> Self::Vector {
            // SAFETY: the caller vouches for the memory.
            unsafe { $load(from) }
        }

        #[inline(always)]
        unsafe fn store(self, to: *mut Self::Elem, vector: Self::Vector) {
            // SAFETY: the caller vouches for the memory.
            unsafe { $store(to, vector) }
        }
    };
}
use basics;

/// Implements [`Simd::pin`] for a register class.
macro_rules! pin_in {
    ($features:literal, $class:ident, $vector:ty) => {
        #[inline(always)]
        fn pin(self, vector: $vector) -> $vector {
            #[target_feature(enable = $features)]
            #[inline]
            #[allow(asm_sub_register, reason = "the register is never printed as an operand")]
            fn pinned(mut vector: $vector) -> $vector {
                // SAFETY: the assembly is a comment.
                unsafe { std::arch::asm!("/* {} */", inout($class) vector, options(nostack, preserves_flags)) };
                vector
            }
            // SAFETY: `self` proves that the CPU has the features.
            unsafe { pinned(vector) }
        }
    };
}
use pin_in;
