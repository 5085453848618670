//! What GEMM's int8 and int16 microkernels share. Their sums are `i32` lanes, which travel through
//! the tile loop in the bits of float vectors.

use std::array::from_fn;

use crate::simd::{Isa, MAX_LANES, Real, Simd};

/// Declares a microkernel whose vectors of 32-bit integers are `$integers`, and which keeps `$rows`
/// by `$vectors` of them as sums. `$convert` makes floats of them, which `$scale` then scales.
macro_rules! integer_kernel {
    (
        $(#[$attribute:meta])*
        $name:ident: $format:ident on $features:literal, $integers:ty,
        $rows:literal x $vectors:literal, two_words: $two_words:literal,
        convert: $convert:ident, scale: $scale:expr,
        |$left:ident, $right:ident, $sum:ident| $body:expr
    ) => {
        $(#[$attribute])*
        pub struct $name;

        impl<S: Simd> Microkernel<S> for $name {
            const FORMAT: Format = Format::$format;
            const SHAPE: TileShape = TileShape::on_vectors::<S>($vectors);

            multiplies_on_vectors!();

            #[inline(always)]
            unsafe fn to_floats(s: S, sum: S::Vector, scales: Scales<S::Elem>) -> S::Vector {
                use std::mem::transmute_copy;
                // SAFETY: as in `multiply_add`, and the caller vouches for the scales.
                unsafe { $scale(s, transmute_copy(&$convert(transmute_copy(&sum))), scales) }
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
pub(super) use integer_kernel;

/// Runs `$work` with the microkernel for `$isa` among those that are in scope.
macro_rules! dispatch_integers {
    ($isa:expr, $real:ty, $work:expr) => {{
        use $crate::gemm::microkernel::run_if_compiled;
        use $crate::simd::{Kind, with_simd};
        macro_rules! run {
                    ($simd:ident, $kernel:ident) => {
                        with_simd!(@on $simd, $real, s, run_if_compiled::<_, $kernel, _>(s, $work))
                    };
                }
        match $isa.kind() {
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512 if is_x86_feature_detected!("avx512vnni") => run!(Avx512, Vnni),
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512 => run!(Avx512, Avx512),
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2 => run!(Avx2, Avx2),
            #[cfg(target_arch = "aarch64")]
            Kind::Neon => run!(Neon, Neon),
            Kind::Portable => run!(Portable, Portable),
            #[cfg(debug_assertions)]
            Kind::PortableWide => run!(PortableWide, Portable),
        }
    }};
}
pub(super) use dispatch_integers;

/// `isa`, or AVX2 on a CPU whose AVX-512 cannot multiply narrow integers.
pub(in crate::gemm) fn usable_for_integers(isa: Isa) -> Isa {
    match isa.kind() {
        #[cfg(target_arch = "x86_64")]
        crate::simd::Kind::Avx512 if !is_x86_feature_detected!("avx512bw") => {
            Isa::fastest_within("avx2").expect("that is the name of an instruction set")
        }
        _ => isa,
    }
}

/// Adds `dot` of the two operands' words to each lane's sum, in plain arrays.
#[inline(always)]
pub(super) fn add_dots<S: Simd>(
    s: S,
    [left, right, sum]: [S::Vector; 3],
    dot: impl Fn(u32, u32) -> i32,
) -> S::Vector {
    let (left, right, mut sums) = (s.lanes(left), s.lanes(right), s.lanes(sum));
    for lane in 0..S::LANES {
        let product = dot(left[lane].low_bits(), right[lane].low_bits());
        sums[lane] = Real::from_low_bits(sums[lane].low_bits().wrapping_add_signed(product));
    }
    s.read(&sums, 0)
}

/// Turns each lane's `i32` into a float, in plain arrays.
#[inline(always)]
pub(super) fn convert_lanes<S: Simd>(s: S, sum: S::Vector) -> S::Vector {
    let sums = s.lanes(sum);
    let floats: [S::Elem; MAX_LANES] =
        from_fn(|lane| Real::of(f64::from(sums[lane].low_bits() as i32)));
    s.read(&floats, 0)
}
