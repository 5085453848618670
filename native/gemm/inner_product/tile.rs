//! The innermost loop of [Winograd's inner product](super), and its epilogue: a *strip* of a few
//! rows times a *panel* of a few outputs' weights, summed in registers.
//!
//! A *word* is a float, or the bits of `PER_WORD` integers. Each *step* of the loop takes the next three
//! words of every row.

#![expect(clippy::needless_range_loop, reason = "constant bounds unroll into registers")]

use std::arch::asm;
use std::arch::x86_64::*;
use std::array::from_fn;

use super::quantize::Line;
use crate::cpu::{SpreadPrefetch, prefetch};
use crate::simd::{Element, Real, Simd, math};

pub type Avx512 = <f32 as Real>::Avx512;

pub const LANES: usize = 16;
/// The words that one step takes from each row.
pub const TERMS: usize = 3;

/// A tile's 16 vectors of sums leave registers for a step's operands, and for their sums.
pub const STRIP_ROWS: usize = 8;
/// A tile of fewer rows would be no faster, since each sum waits for its last multiply-add.
const SHORT_STRIP_ROWS: usize = 4;
const VECTORS: usize = 2;
pub const PANEL_WIDTH: usize = VECTORS * LANES;

/// The steps in one iteration of the loop.
const UNROLLED_STEPS: usize = 4;

/// How often the loop repeats for rows of this many words.
pub fn iterations(words: usize) -> usize {
    words / (TERMS * UNROLLED_STEPS)
}

/// A panel is a matrix with a column for each output. It starts with this many values: a row of the
/// outputs' corrections, one of their scales and one of their biases. Then each word has a row.
pub const PANEL_HEADER: usize = 3 * PANEL_WIDTH;

/// The length of a panel whose outputs each have this many words.
pub fn panel_len(words: usize) -> usize {
    PANEL_HEADER + words * PANEL_WIDTH
}

/// From one to [`STRIP_ROWS`] rows of a product.
pub struct Strip<'a, V> {
    /// The quantized inputs, row after row.
    pub words: &'a [f32],
    pub lines: &'a [Line],
    /// The rows of the residual and of the output each have `width` values.
    pub residual: Option<&'a [V]>,
    pub output: &'a mut [V],
    pub width: usize,
    pub applies_gelu: bool,
}

/// Returns `sum + (x₀ + w₁)·(x₁ + w₀) + x₂·w₂`, with a dot product of words in each lane. Integers
/// wrap around on overflow, which the corrections undo. The first factor of each product of bytes
/// is unsigned.
#[inline]
#[target_feature(enable = "avx512bw,avx512vnni")]
pub fn step<const PER_WORD: usize>(
    mut sum: __m512i,
    x: [__m512i; TERMS],
    w: [__m512i; TERMS],
) -> __m512i {
    // With `_` for these, the compiler may choose registers that are no vectors.
    let (_first, _second): (__m512i, __m512i);
    // It is assembly, because the compiler would split the dot products and hoist the loads.
    macro_rules! instructions {
        ($add:literal, $dot:literal) => {
            // SAFETY: it only computes in registers, with the enabled features.
            unsafe {
                asm!(
                    concat!($add, " {first}, {x0}, {w1}"),
                    concat!($add, " {second}, {x1}, {w0}"),
                    concat!($dot, " {sum}, {x2}, {w2}"),
                    concat!($dot, " {sum}, {first}, {second}"),
                    sum = inout(zmm_reg) sum, first = out(zmm_reg) _first, second = out(zmm_reg) _second,
                    x0 = in(zmm_reg) x[0], x1 = in(zmm_reg) x[1], x2 = in(zmm_reg) x[2],
                    w0 = in(zmm_reg) w[0], w1 = in(zmm_reg) w[1], w2 = in(zmm_reg) w[2],
                    options(nostack, preserves_flags),
                )
            }
        };
    }
    match PER_WORD {
        1 => instructions!("vaddps", "vfmadd231ps"),
        2 => instructions!("vpaddw", "vpdpwssd"),
        _ => instructions!("vpaddb", "vpdpbusd"),
    }
    sum
}

/// Adds two vectors of sums, which are floats or 32-bit integers.
#[inline]
#[target_feature(enable = "avx512f")]
pub fn add<const PER_WORD: usize>(a: __m512i, b: __m512i) -> __m512i {
    match PER_WORD {
        1 => _mm512_castps_si512(_mm512_add_ps(_mm512_castsi512_ps(a), _mm512_castsi512_ps(b))),
        _ => _mm512_add_epi32(a, b),
    }
}

/// Repeats `$body` for each of a tile's `ROWS`. A loop that stayed a loop would keep the sums in
/// memory.
macro_rules! each_row {
    (|$row:ident| $body:block) => { each_row!($row $body 0 1 2 3 4 5 6 7) };
    ($row:ident $body:block $($index:literal)+) => {$({
        let $row: usize = $index;
        if $row < ROWS $body
    })+};
}

/// A tile's sums, or the values that they become.
type Tile<V, const ROWS: usize> = [[V; VECTORS]; ROWS];

/// Multiplies a strip by some `panels`, and writes their columns of its output, from `first_column`
/// on.
#[target_feature(enable = "avx512bw,avx512vl,avx512vnni,avx512bf16")]
pub fn multiply<V: Element<f32>, const PER_WORD: usize>(
    strip: &mut Strip<V>,
    panels: &[f32],
    first_column: usize,
    prefetcher: &mut SpreadPrefetch,
) {
    if strip.lines.len() <= SHORT_STRIP_ROWS {
        multiply_in_tiles::<V, PER_WORD, SHORT_STRIP_ROWS>(strip, panels, first_column, prefetcher)
    } else {
        multiply_in_tiles::<V, PER_WORD, STRIP_ROWS>(strip, panels, first_column, prefetcher)
    }
}

#[target_feature(enable = "avx512bw,avx512vl,avx512vnni,avx512bf16")]
fn multiply_in_tiles<V: Element<f32>, const PER_WORD: usize, const ROWS: usize>(
    strip: &mut Strip<V>,
    panels: &[f32],
    first_column: usize,
    prefetcher: &mut SpreadPrefetch,
) {
    let (height, width) = (strip.lines.len(), strip.width);
    let words = strip.words.len() / height;
    assert!(words.is_multiple_of(TERMS * UNROLLED_STEPS) && strip.output.len() == height * width);
    assert!(strip.residual.is_none_or(|residual| residual.len() == height * width));
    // SAFETY: this function's features include those of `Avx512`.
    let s = unsafe { Avx512::assume_supported() };
    // Rows past the strip's height repeat the last, and are not stored.
    let lines: [_; ROWS] = from_fn(|row| strip.lines[row.min(height - 1)]);
    let left = from_fn(|row| strip.words.as_ptr().wrapping_add(row.min(height - 1) * words));

    let (columns, mut upcoming) = ((first_column..width).step_by(PANEL_WIDTH), *prefetcher);
    for (column, panel) in columns.zip(panels.chunks_exact(panel_len(words))) {
        let (header, right) = panel.split_at(PANEL_HEADER);
        let of_columns =
            |row: usize, vector: usize| s.read(header, row * PANEL_WIDTH + vector * LANES);
        let mut sums = [[_mm512_setzero_si512(); VECTORS]; ROWS];
        each_row!(|row| {
            for vector in 0..VECTORS {
                let corrections = [s.splat(lines[row].correction), of_columns(0, vector)];
                let [of_row, of_column] = corrections.map(|bits| _mm512_castps_si512(bits));
                sums[row][vector] = add::<PER_WORD>(of_row, of_column);
            }
            let per_line = 64 / size_of::<V>();
            for line in 1..=PANEL_WIDTH / per_line {
                let last = row * width + column + line * per_line - 1;
                prefetch(strip.output.as_ptr().wrapping_add(last));
                if let Some(residual) = strip.residual {
                    prefetch(residual.as_ptr().wrapping_add(last));
                }
            }
        });
        // SAFETY: each row has `words` words, as the panel's columns do.
        unsafe { add_products::<PER_WORD, ROWS>(left, right, &mut sums, &mut upcoming) };

        let mut values = [[s.constant(0.0); VECTORS]; ROWS];
        each_row!(|row| {
            for vector in 0..VECTORS {
                let sum = match PER_WORD {
                    1 => _mm512_castsi512_ps(sums[row][vector]),
                    _ => _mm512_cvtepi32_ps(sums[row][vector]),
                };
                let sum = s.mul(sum, s.splat(lines[row].scale));
                values[row][vector] = s.mul_add(sum, of_columns(1, vector), of_columns(2, vector));
            }
        });
        // SAFETY: the column is within the width, and the assertions have checked the rows.
        unsafe { finish(s, strip, column, values) };
    }
    *prefetcher = upcoming;
}

/// Takes all steps of the rows at `left` and of a panel's words, `right`.
///
/// # Safety
/// The CPU must have the features of [`step`], and each row as many words as a column of `right`.
#[inline(always)]
unsafe fn add_products<const PER_WORD: usize, const ROWS: usize>(
    left: [*const f32; ROWS],
    right: &[f32],
    sums: &mut Tile<__m512i, ROWS>,
    upcoming: &mut SpreadPrefetch,
) {
    const WORDS: usize = TERMS * UNROLLED_STEPS;
    upcoming.start_loop();
    for (iteration, right) in right.chunks_exact(WORDS * PANEL_WIDTH).enumerate() {
        upcoming.turn();
        macro_rules! steps {
            ($($step:literal)+) => {$(
                // SAFETY: the caller vouches for the features and the rows, and `right` has this step.
                unsafe {
                    let mut weights = [[_mm512_setzero_si512(); TERMS]; VECTORS];
                    for at in 0..TERMS * VECTORS {
                        let from = right.as_ptr().add($step * PANEL_WIDTH + at * LANES);
                        weights[at % VECTORS][at / VECTORS] = _mm512_loadu_si512(from.cast());
                    }
                    each_row!(|row| {
                        let from = left[row].add(iteration * WORDS + $step).cast::<i32>();
                        let x = [
                            _mm512_set1_epi32(*from),
                            _mm512_set1_epi32(*from.add(1)),
                            _mm512_set1_epi32(*from.add(2)),
                        ];
                        sums[row][0] = step::<PER_WORD>(sums[row][0], x, weights[0]);
                        sums[row][1] = step::<PER_WORD>(sums[row][1], x, weights[1]);
                    });
                }
            )+};
        }
        // Each step is named by its first word.
        steps!(0 3 6 9);
    }
}

/// Adds any residual to a tile's values, applies any GELU, and stores them from `column` on.
///
/// # Safety
/// The CPU must have the features of [`multiply`], and the strip must pass its checks. The column
/// must be within the strip's width.
#[inline(always)]
unsafe fn finish<V: Element<f32>, const ROWS: usize>(
    s: Avx512,
    strip: &mut Strip<V>,
    column: usize,
    mut values: Tile<__m512, ROWS>,
) {
    let (height, width) = (strip.lines.len(), strip.width);
    let mask = u32::MAX >> (column + PANEL_WIDTH).saturating_sub(width);
    if let Some(residual) = strip.residual {
        each_row!(|row| {
            for vector in 0..VECTORS {
                let at = row.min(height - 1) * width + column + vector * LANES;
                let (from, mask) = (residual.as_ptr().wrapping_add(at), mask >> (vector * LANES));
                // SAFETY: the mask keeps the load within this row.
                let term = unsafe {
                    if V::IS_BFLOAT16 {
                        let halves = _mm256_maskz_loadu_epi16(mask as u16, from.cast());
                        _mm512_castsi512_ps(_mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(halves)))
                    } else {
                        _mm512_maskz_loadu_ps(mask as u16, from.cast())
                    }
                };
                values[row][vector] = s.add(values[row][vector], term);
            }
        });
    }
    if strip.applies_gelu {
        each_row!(|row| {
            for value in &mut values[row] {
                *value = math::gelu::<_, V>(s, *value);
            }
        });
    }
    each_row!(|row| {
        if row < height {
            let to = strip.output.as_mut_ptr().wrapping_add(row * width + column);
            let [first, second] = values[row];
            // SAFETY: the mask keeps the stores within this row.
            unsafe {
                if V::IS_BFLOAT16 {
                    let rounded = _mm512_castps_si512(s.pair_along(first, second));
                    _mm512_mask_storeu_epi16(to.cast(), mask, rounded);
                } else {
                    let further = to.wrapping_add(LANES);
                    _mm512_mask_storeu_ps(to.cast(), mask as u16, first);
                    _mm512_mask_storeu_ps(further.cast(), (mask >> LANES) as u16, second);
                }
            }
        }
    });
}
