//! [`Simd`] for NEON, Arm's 128-bit vectors.

use std::arch::aarch64::*;
use std::marker::PhantomData;

use super::{Simd, basics, intrinsics, pin_in};

#[derive(Clone, Copy)]
pub struct Neon<T>(PhantomData<T>);

impl Simd for Neon<f32> {
    type Elem = f32;
    type Vector = float32x4_t;
    const LANES: usize = 4;
    const REGISTERS: usize = 32;

    basics!("neon", vdupq_n_f32, vld1q_f32, vst1q_f32);
    pin_in!("neon", vreg, float32x4_t);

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
