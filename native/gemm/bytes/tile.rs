//! A band of rows times all panels, a tile of sums at a time.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{__m256i, __m512i};

use super::dots::Dots;
use super::{OCTET, Quantised, QuantisedRows};
use crate::cpu::prefetch;
use crate::simd::{Isa, Kind, Real};

#[derive(Clone, Copy)]
pub enum Kernel {
    #[cfg(target_arch = "x86_64")]
    Vnni,
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "aarch64")]
    Neon,
    Portable,
    #[cfg(debug_assertions)]
    PortableWide,
}

pub struct Band<'a, T: Real> {
    pub weights: &'a Quantised<T>,
    pub rows: &'a QuantisedRows<T>,
    pub output: &'a mut [T],
}

impl Kernel {
    pub fn of(isa: Isa) -> Self {
        match isa.kind() {
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512 if is_x86_feature_detected!("avx512vnni") => Self::Vnni,
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512 if is_x86_feature_detected!("avx512bw") => Self::Avx512,
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512 | Kind::Avx2 => Self::Avx2,
            #[cfg(target_arch = "aarch64")]
            Kind::Neon => Self::Neon,
            Kind::Portable => Self::Portable,
            #[cfg(debug_assertions)]
            Kind::PortableWide => Self::PortableWide,
        }
    }

    pub fn panel_width(self) -> usize {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Vnni | Self::Avx512 => 64,
            #[cfg(debug_assertions)]
            Self::PortableWide => 64,
            _ => 16,
        }
    }

    pub fn multiply<T: Real>(self, band: Band<T>) {
        macro_rules! run {
            ($dots:ty, $rows:literal x $vectors:literal $(, $features:literal)?) => {{
                $(#[target_feature(enable = $features)])?
                unsafe fn run<T: Real>(band: Band<T>) {
                    // SAFETY: the caller vouches for the CPU.
                    unsafe { band.multiply::<$dots, $rows, $vectors>() }
                }
                // SAFETY: a kernel is chosen only on a CPU that has its instructions.
                unsafe { run(band) }
            }};
        }
        // A fourth row would leave AVX2 a register short.
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Vnni => run!(super::dots::Vnni, 4 x 4, "avx512f,avx512vnni"),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => run!(__m512i, 4 x 4, "avx512f,avx512bw"),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => run!(__m256i, 3 x 2, "avx2"),
            #[cfg(target_arch = "aarch64")]
            Self::Neon => run!(std::arch::aarch64::int32x4_t, 4 x 4),
            Self::Portable => run!([i32; 4], 3 x 4),
            #[cfg(debug_assertions)]
            Self::PortableWide => run!([i32; 16], 4 x 4),
        }
    }
}

impl<T: Real> Band<'_, T> {
    /// # Safety
    /// The CPU must have `D`'s instructions.
    #[inline(always)]
    unsafe fn multiply<D: Dots, const ROWS: usize, const VECTORS: usize>(self) {
        let Self { weights, rows, output } = self;
        let (width, depth) = (VECTORS * D::LANES, weights.inputs.next_multiple_of(OCTET));
        let tiles = rows.scales_and_zeros.len().div_ceil(ROWS);
        for (index, panel) in weights.panels.chunks_exact(width * depth).enumerate() {
            let first = index * width;
            let (scales, totals) =
                (&weights.scales[first..][..width], &weights.totals[first..][..width]);
            let biases = &weights.biases[first..][..width];
            let mut next_panel = (panel.len()..2 * panel.len()).step_by(64);
            let next_share = next_panel.len().div_ceil(tiles);
            for (tile, own) in rows.scales_and_zeros.chunks(ROWS).enumerate() {
                for line in next_panel.by_ref().take(next_share) {
                    prefetch(panel.as_ptr().wrapping_add(line));
                }
                let bytes = &rows.bytes[tile * ROWS * depth..][..ROWS * depth];
                // SAFETY: the caller vouches for the CPU, and both operands have this depth.
                let sums =
                    unsafe { sum::<D, ROWS, VECTORS>(bytes.as_ptr(), panel.as_ptr(), depth) };
                for (row, &[scale, zero]) in own.iter().enumerate() {
                    // SAFETY: a vector of sums is its lanes.
                    let sums = unsafe {
                        std::slice::from_raw_parts(sums[row].as_ptr().cast::<i32>(), width)
                    };
                    let zero = zero - T::of(f64::from(D::SHIFT));
                    let value = |at: usize| {
                        let sum = T::from(sums[at]).unwrap_or_default() - zero * totals[at];
                        sum * (scale * scales[at]) + biases[at]
                    };
                    let target = &mut output[(tile * ROWS + row) * weights.outputs + first..];
                    if weights.outputs - first < width {
                        (0..weights.outputs - first).for_each(|at| target[at] = value(at));
                    } else {
                        // Made apart from the target, so that they fill whole vectors.
                        let mut values = [T::ZERO; 64];
                        (0..width).for_each(|at| values[at] = value(at));
                        target[..width].copy_from_slice(&values[..width]);
                    }
                }
            }
        }
    }
}

/// # Safety
/// The CPU must have `D`'s instructions. `rows` must hold a tile's rows and `panel` a panel, both of
/// this `depth`, which is whole octets.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant bounds unroll into registers")]
unsafe fn sum<D: Dots, const ROWS: usize, const VECTORS: usize>(
    rows: *const u8,
    panel: *const i8,
    depth: usize,
) -> [[D; VECTORS]; ROWS] {
    // SAFETY: the caller vouches for every address formed here.
    unsafe {
        let mut sums = [[D::splat(0); VECTORS]; ROWS];
        let (mut weights, mut at) = (panel.cast::<[[D; VECTORS]; 2]>(), 0);
        while at < depth {
            let [early, late] = weights.read_unaligned();
            for row in 0..ROWS {
                // Read as one word, they would pass through a general register.
                let quads = rows.add(row * depth + at).cast::<i32>();
                let inputs =
                    [D::splat(quads.read_unaligned()), D::splat(quads.add(1).read_unaligned())];
                for v in 0..VECTORS {
                    sums[row][v] = sums[row][v].add_octet(inputs, [early[v], late[v]]);
                }
            }
            (weights, at) = (weights.add(1), at + OCTET);
        }
        sums
    }
}
