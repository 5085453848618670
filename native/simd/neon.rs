//! [`Simd`] for NEON, Arm's 128-bit vectors. The instructions for bfloat16 are assembly, because
//! stable Rust has no intrinsics for them. A *pair* is two bfloat16 values in one 32-bit lane.

use std::arch::aarch64::*;
use std::arch::asm;
use std::marker::PhantomData;

use super::{Simd, basics, intrinsics, pin_in};

#[derive(Clone, Copy)]
pub struct Neon<T>(PhantomData<T>);

impl Simd for Neon<f32> {
    type Elem = f32;
    type Vector = float32x4_t;
    const LANES: usize = 4;
    const REGISTERS: usize = 32;
    const PAIRS: bool = true;

    basics!("neon", vdupq_n_f32, vld1q_f32, vst1q_f32);
    pin_in!("neon", vreg, float32x4_t);

    #[inline(always)]
    fn pair_across(self, low: float32x4_t, high: float32x4_t) -> float32x4_t {
        // SAFETY: `self` proves that the CPU has these instructions.
        unsafe { self.pair_along(vzip1q_f32(low, high), vzip2q_f32(low, high)) }
    }

    #[inline(always)]
    fn pair_along(self, first: float32x4_t, second: float32x4_t) -> float32x4_t {
        let pairs;
        // SAFETY: an `Isa` asks for pairs only where the CPU has these instructions.
        unsafe {
            asm!(".arch_extension bf16", "bfcvtn {0:v}.4h, {1:v}.4s", "bfcvtn2 {0:v}.8h, {2:v}.4s",
                out(vreg) pairs, in(vreg) first, in(vreg) second,
                options(pure, nomem, nostack, preserves_flags));
        }
        pairs
    }

    #[inline(always)]
    fn dot_pairs(self, a: float32x4_t, b: float32x4_t, mut sum: float32x4_t) -> float32x4_t {
        // SAFETY: as in `pair_along`.
        unsafe {
            asm!(".arch_extension bf16", "bfdot {:v}.4s, {:v}.8h, {:v}.8h", inout(vreg) sum,
                in(vreg) a, in(vreg) b, options(pure, nomem, nostack, preserves_flags));
        }
        sum
    }

    intrinsics! {
        add(a, b) = vaddq_f32(a, b);
        sub(a, b) = vsubq_f32(a, b);
        mul(a, b) = vmulq_f32(a, b);
        div(a, b) = vdivq_f32(a, b);
        mul_add(a, b, c) = vfmaq_f32(c, a, b);
        if_greater(a, b, then, otherwise) = vbslq_f32(vcgtq_f32(a, b), then, otherwise);
        shift_into_exponent(vector) =
            vreinterpretq_f32_u32(vshlq_n_u32::<23>(vreinterpretq_u32_f32(vector)));
    }
}

impl Simd for Neon<f64> {
    type Elem = f64;
    type Vector = float64x2_t;
    const LANES: usize = 2;
    const REGISTERS: usize = 32;

    basics!("neon", vdupq_n_f64, vld1q_f64, vst1q_f64);
    pin_in!("neon", vreg, float64x2_t);

    intrinsics! {
        add(a, b) = vaddq_f64(a, b);
        sub(a, b) = vsubq_f64(a, b);
        mul(a, b) = vmulq_f64(a, b);
        div(a, b) = vdivq_f64(a, b);
        mul_add(a, b, c) = vfmaq_f64(c, a, b);
        if_greater(a, b, then, otherwise) = vbslq_f64(vcgtq_f64(a, b), then, otherwise);
        shift_into_exponent(vector) =
            vreinterpretq_f64_u64(vshlq_n_u64::<52>(vreinterpretq_u64_f64(vector)));
    }
}
