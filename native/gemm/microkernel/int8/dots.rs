//! GEMM's int8 [`Microkernel`] for each instruction set. Each 32-bit lane, or *word*, holds four
//! bytes: unsigned inputs on the left, and signed weights on the right. Their dot product is added
//! to an `i32`, which travels through the tile loop in the bits of a float vector.

#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::*;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;
use std::array::from_fn;

use super::weights::pack;
use crate::gemm::Matrix;
use crate::gemm::microkernel::{
    Format, Microkernel, PackedPart, Scales, TileShape, VectorKernel, WithMicrokernel,
    multiplies_on_vectors, run_if_compiled,
};
use crate::simd::{Isa, Kind, MAX_LANES, Real, Simd, with_simd};

/// Runs `work` with the int8 microkernel of `isa`. `T` must be `f32`.
#[inline(always)]
pub(in crate::gemm) fn dispatch<T: Real, W: WithMicrokernel<T>>(isa: Isa, work: W) -> W::Result {
    macro_rules! run {
        ($simd:ident, $kernel:ident) => {
            with_simd!(@on $simd, T, s, run_if_compiled::<_, $kernel, _>(s, work))
        };
    }
    match isa.kind() {
        #[cfg(target_arch = "x86_64")]
        Kind::Avx512 if is_x86_feature_detected!("avx512vnni") => run!(Avx512, Vnni),
        #[cfg(target_arch = "x86_64")]
        Kind::Avx512 => run!(Avx512, Avx512),
        #[cfg(target_arch = "x86_64")]
        Kind::Avx2 => run!(Avx2, Avx2),
        #[cfg(target_arch = "aarch64")]
        Kind::Neon if isa.extension() == Some(crate::simd::Extension::Dotprod) => {
            with_simd!(@on Neon, T, s, work.run::<_, Dotprod>(s))
        }
        #[cfg(target_arch = "aarch64")]
        Kind::Neon => run!(Neon, Neon),
        Kind::Portable => run!(Portable, Portable),
        #[cfg(debug_assertions)]
        Kind::PortableWide => run!(PortableWide, Portable),
    }
}

/// `isa`, or AVX2 on a CPU whose AVX-512 cannot multiply bytes.
pub(in crate::gemm) fn usable_for_int8(isa: Isa) -> Isa {
    match isa.kind() {
        #[cfg(target_arch = "x86_64")]
        Kind::Avx512 if !is_x86_feature_detected!("avx512bw") => {
            Isa::fastest_within("avx2").expect("that is the name of an instruction set")
        }
        _ => isa,
    }
}

/// Takes the row's zero point out of the sums, and applies the row's and the columns' scales.
/// `OFFSET` is what the microkernel's product has already subtracted from each unsigned byte.
///
/// # Safety
/// The scales must be readable.
#[inline(always)]
unsafe fn dequantize<S: Simd, const OFFSET: u8>(
    s: S,
    sum: S::Vector,
    Scales { of_row, of_columns }: Scales<S::Elem>,
) -> S::Vector {
    // SAFETY: the caller vouches for them.
    let (row, column_scales, column_totals) =
        unsafe { (*of_row, s.load(of_columns[0]), s.load(of_columns[1])) };
    let zero_point = s.splat(row.zero_point - Real::of(f64::from(OFFSET)));
    let centred = s.sub(sum, s.mul(zero_point, column_totals));
    s.mul(centred, s.mul(s.splat(row.scale), column_scales))
}

/// Declares a microkernel whose vectors of 32-bit integers are `$integers`, and which keeps `$rows`
/// by `$vectors` of them as sums. `$convert` makes floats of them, and [`dequantize`] takes `$offset`.
macro_rules! int8_kernel {
    (
        $(#[$attribute:meta])*
        $name:ident on $features:literal, $integers:ty,
        $rows:literal x $vectors:literal, two_words: $two_words:literal,
        convert: $convert:ident, offset: $offset:literal,
        |$left:ident, $right:ident, $sum:ident| $body:expr
    ) => {
        $(#[$attribute])*
        pub struct $name;

        impl<S: Simd> Microkernel<S> for $name {
            const FORMAT: Format = Format::Int8;
            const SHAPE: TileShape = TileShape::on_vectors::<S>($vectors);

            multiplies_on_vectors!();

            #[inline(always)]
            unsafe fn to_floats(s: S, sum: S::Vector, scales: Scales<S::Elem>) -> S::Vector {
                use std::mem::transmute_copy;
                // SAFETY: as in `multiply_add`, and the caller vouches for the scales.
                unsafe {
                    let sum = transmute_copy(&$convert(transmute_copy(&sum)));
                    dequantize::<S, $offset>(s, sum, scales)
                }
            }

            #[inline(always)]
            fn pack(_: S, source: Matrix<S::Elem>, part: PackedPart<S::Elem>) {
                pack(source, part);
            }
        }

        impl<S: Simd> VectorKernel<S> for $name {
            const SUM_REGISTERS: usize = $rows * $vectors;
            const TAKES_TWO_WORDS: bool = $two_words;

            #[inline(always)]
            fn enable<R>(_: S, tiles: impl FnOnce() -> R) -> R {
                #[target_feature(enable = $features)]
                #[inline(never)]
                fn enabled<R>(tiles: impl FnOnce() -> R) -> R {
                    tiles()
                }
                // SAFETY: `dispatch` names this microkernel only on a CPU with these features.
                unsafe { enabled(tiles) }
            }

            #[inline(always)]
            fn multiply_add(
                _: S,
                left: [S::Vector; 2],
                right: [S::Vector; 2],
                sum: S::Vector,
            ) -> S::Vector {
                use std::mem::transmute_copy;
                assert_eq!(size_of::<S::Vector>(), size_of::<$integers>());
                // SAFETY: as in `enable`, and any bits are a valid vector of either type.
                unsafe {
                    let [$left, $right]: [[$integers; 2]; 2] = transmute_copy(&[left, right]);
                    let $sum: $integers = transmute_copy(&sum);
                    transmute_copy(&$body)
                }
            }
        }
    };
}

#[cfg(target_arch = "x86_64")]
int8_kernel! {
    /// One instruction multiplies, widens and adds.
    Vnni on "avx512f,avx512vnni", __m512i, 6 x 4, two_words: false,
    convert: _mm512_cvtepi32_ps, offset: 0,
    |left, right, sum| _mm512_dpbusd_epi32(sum, left[0], right[0])
}

#[cfg(target_arch = "x86_64")]
int8_kernel! {
    /// Two words share one widening from 16 bits, which costs as much as a word's products.
    Avx512 on "avx512f,avx512bw", __m512i, 4 x 4, two_words: true,
    convert: _mm512_cvtepi32_ps, offset: 0,
    |left, right, sum| {
        let first = _mm512_maddubs_epi16(left[0], right[0]);
        let both = _mm512_add_epi16(first, _mm512_maddubs_epi16(left[1], right[1]));
        _mm512_add_epi32(sum, _mm512_madd_epi16(both, _mm512_set1_epi16(1)))
    }
}

#[cfg(target_arch = "x86_64")]
int8_kernel! {
    /// It multiplies as [`Avx512`] does. A fourth row of sums would leave it a register short.
    Avx2 on "avx2,fma", __m256i, 3 x 2, two_words: true,
    convert: _mm256_cvtepi32_ps, offset: 0,
    |left, right, sum| {
        let first = _mm256_maddubs_epi16(left[0], right[0]);
        let both = _mm256_add_epi16(first, _mm256_maddubs_epi16(left[1], right[1]));
        _mm256_add_epi32(sum, _mm256_madd_epi16(both, _mm256_set1_epi16(1)))
    }
}

#[cfg(target_arch = "aarch64")]
int8_kernel! {
    /// NEON multiplies only bytes of one kind, so the left operand's become signed.
    Neon on "neon", int32x4_t, 4 x 4, two_words: true,
    convert: vcvtq_f32_s32, offset: 128,
    |left, right, sum| {
        let first = veorq_s8(vreinterpretq_s8_s32(left[0]), vdupq_n_s8(i8::MIN));
        let second = veorq_s8(vreinterpretq_s8_s32(left[1]), vdupq_n_s8(i8::MIN));
        let (early, late) = (vreinterpretq_s8_s32(right[0]), vreinterpretq_s8_s32(right[1]));
        let low = vmull_s8(vget_low_s8(first), vget_low_s8(early));
        let low = vmlal_s8(low, vget_low_s8(second), vget_low_s8(late));
        let high = vmlal_high_s8(vmull_high_s8(first, early), second, late);
        vpadalq_s16(sum, vpaddq_s16(low, high))
    }
}

#[cfg(target_arch = "aarch64")]
int8_kernel! {
    /// `sdot` multiplies, widens and adds, but only signed bytes, as [`Neon`] does.
    Dotprod on "neon,dotprod", int32x4_t, 6 x 4, two_words: false,
    convert: vcvtq_f32_s32, offset: 128,
    |left, right, sum| {
        let (signed, mut sum) = (veorq_s32(left[0], vdupq_n_s32(0x8080_8080_u32 as i32)), sum);
        // Its intrinsic is not in stable Rust.
        std::arch::asm!(".arch_extension dotprod", "sdot {:v}.4s, {:v}.16b, {:v}.16b",
            inout(vreg) sum, in(vreg) signed, in(vreg) right[0],
            options(pure, nomem, nostack, preserves_flags));
        sum
    }
}

/// The microkernel on plain arrays, which runs on any CPU.
pub struct Portable;

impl<S: Simd> Microkernel<S> for Portable {
    const FORMAT: Format = Format::Int8;

    multiplies_on_vectors!();

    #[inline(always)]
    unsafe fn to_floats(s: S, sum: S::Vector, scales: Scales<S::Elem>) -> S::Vector {
        let sums = s.lanes(sum);
        let floats: [S::Elem; MAX_LANES] =
            from_fn(|lane| Real::of(f64::from(sums[lane].low_bits() as i32)));
        // SAFETY: the caller vouches for the scales.
        unsafe { dequantize::<S, 0>(s, s.read(&floats, 0), scales) }
    }

    #[inline(always)]
    fn pack(_: S, source: Matrix<S::Elem>, part: PackedPart<S::Elem>) {
        pack(source, part);
    }
}

impl<S: Simd> VectorKernel<S> for Portable {
    #[inline(always)]
    fn multiply_add(
        s: S,
        left: [S::Vector; 2],
        right: [S::Vector; 2],
        sum: S::Vector,
    ) -> S::Vector {
        let (left, right, mut sums) = (s.lanes(left[0]), s.lanes(right[0]), s.lanes(sum));
        for lane in 0..S::LANES {
            let dot = dot_of_bytes(left[lane].low_bits(), right[lane].low_bits());
            sums[lane] = Real::from_low_bits(sums[lane].low_bits().wrapping_add_signed(dot));
        }
        s.read(&sums, 0)
    }
}

/// The dot product of a word of unsigned inputs and one of signed weights.
#[inline(always)]
pub(in crate::gemm) fn dot_of_bytes(inputs: u32, weights: u32) -> i32 {
    let pairs = inputs.to_ne_bytes().into_iter().zip(weights.to_ne_bytes());
    pairs.map(|(input, weight)| i32::from(input) * i32::from(weight as i8)).sum()
}
