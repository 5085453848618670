//! The portable implementation of [`Simd`]: vectors are plain arrays, so it runs on any CPU.

use std::marker::PhantomData;

use super::{Real, Simd};

/// Vectors of `LANES` elements. `REGISTERS` is the number of vector registers that GEMM assumes
/// when it chooses its tile size.
#[derive(Clone, Copy)]
pub struct Arrays<T, const LANES: usize, const REGISTERS: usize>(PhantomData<T>);

/// Defines methods of [`Simd`] from a scalar expression, which is applied to each lane.
macro_rules! lanewise {
    ($($method:ident($first:ident $(, $operand:ident)*) = $body:expr;)+) => {$(
        #[inline(always)]
        fn $method(self, $first: [T; LANES] $(, $operand: [T; LANES])*) -> [T; LANES] {
            let mut result = $first;
            for lane in 0..LANES {
                let $first = $first[lane];
                $(let $operand = $operand[lane];)*
                result[lane] = $body;
            }
            result
        }
    )+};
}

impl<T: Real, const LANES: usize, const REGISTERS: usize> Simd for Arrays<T, LANES, REGISTERS> {
    type Elem = T;
    type Vector = [T; LANES];
    const LANES: usize = LANES;
    const REGISTERS: usize = REGISTERS;

    unsafe fn assume_supported() -> Self {
        Self(PhantomData)
    }

    #[inline(never)]
    fn enable<R>(self, kernel: impl FnOnce() -> R) -> R {
        kernel()
    }

    #[inline(always)]
    fn splat(self, value: T) -> [T; LANES] {
        [value; LANES]
    }

    #[inline(always)]
    unsafe fn load(self, from: *const T) -> [T; LANES] {
        // SAFETY: the caller vouches for the memory, and an array is aligned as its elements are.
        unsafe { from.cast::<[T; LANES]>().read() }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut T, vector: [T; LANES]) {
        // SAFETY: as in `load`.
        unsafe { to.cast::<[T; LANES]>().write(vector) }
    }

    lanewise! {
        add(a, b) = a + b;
        sub(a, b) = a - b;
        mul(a, b) = a * b;
        div(a, b) = a / b;
        // This is not fused, because on a CPU without FMA each fused operation would be a library
        // call.
        mul_add(a, b, c) = a * b + c;
        if_greater(a, b, then, otherwise) = if a > b { then } else { otherwise };
        shift_into_exponent(vector) = vector.shift_into_exponent();
    }
}
