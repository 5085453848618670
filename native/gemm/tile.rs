//! The innermost loop of GEMM on vector instructions: a few rows times one panel, summed in registers.
//!
//! Those sums are a *tile*. Its rows come from a *strip* of the left operand, and a *panel* is a
//! few vectors' worth of the right one's packed columns. Both are cut to one *slab*, a range of the
//! summed dimension. Each *step* of the loop takes a *word* from every row: one float, two bfloat16
//! values or four bytes.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::block::Panel;
use super::epilogue::Epilogue;
use super::microkernel::int8::Quantization;
use super::microkernel::{Format, VectorKernel};
use super::panels::MAX_SLAB_DEPTH;
use crate::cpu::{SpreadPrefetch, prefetch};
use crate::simd::{Element, Simd};

/// The rows of a strip: a multiple of every tile's height.
pub const STRIP_ROWS: usize = 12;

/// Room for a strip's columns, one after another. The two spare columns take the lanes that a
/// vector store writes past the last.
pub type StripCopy<T> = [MaybeUninit<[T; STRIP_ROWS]>; MAX_SLAB_DEPTH + 2];

/// Roughly how often the tile loop repeats while it multiplies a strip by a panel of `depth` words.
pub const fn iterations<S: Simd, K: VectorKernel<S>>(height: usize, depth: usize) -> usize {
    depth / 4 * height.div_ceil(K::SUM_REGISTERS / K::SHAPE.panel_vectors)
}

/// How to step along a left row. The first two cost no instruction for each step.
#[derive(Clone, Copy)]
pub enum Walk<'a> {
    /// Ranges of consecutive offsets.
    Runs(&'a [Range<usize>]),
    /// Steps of [`STRIP_ROWS`], through a copy that holds the strip column by column. It has an
    /// offset from [`Strip::ahead`] to prefetch for each column of the operand.
    Copied(&'a [usize]),
    /// One offset for each step.
    Offsets(&'a [usize]),
}

/// Up to [`STRIP_ROWS`] rows of the left operand and of the output, within one slab.
pub struct Strip<'a, T, O> {
    pub height: usize,
    /// Entries past `height` repeat the last row, so that any tile can read them.
    pub left_rows: [*const T; STRIP_ROWS],
    /// Each row's scale and zero point, in int8.
    pub quantizations: [*const Quantization<T>; STRIP_ROWS],
    pub walk: Walk<'a>,
    /// Whether the operand was rounded to bfloat16, so that each step covers two of its columns.
    pub rounded: bool,
    /// A row of a transposed operand that a later strip will need.
    pub ahead: *const T,
    /// The next strip's rows in the operand, which a walk in runs prefetches.
    pub next_rows: [*const T; STRIP_ROWS],
    /// Whether `next_rows` are still to be prefetched.
    pub prefetches: bool,
    pub output_rows: [*mut O; STRIP_ROWS],
    pub epilogue: Epilogue<T, O>,
}

/// Multiplies a strip by a panel.
///
/// # Safety
/// Every step of the walk must be readable from every left row, and the panel must have a row for
/// each step. [`Epilogue::store`] has further conditions.
#[inline(always)]
pub unsafe fn multiply<S: Simd, K: VectorKernel<S>, O: Element<S::Elem>>(
    s: S,
    strip: &Strip<S::Elem, O>,
    panel: Panel<S::Elem>,
    upcoming: &mut SpreadPrefetch,
) {
    upcoming.start_loop();
    // Each shape and walk gets a function of its own, so that it has all the registers to itself.
    macro_rules! tiles {
        ($rows:literal x $vectors:literal) => {
            match strip.walk {
                Walk::Runs(runs) => tiles!($rows, $vectors, Walk::Runs(runs)),
                _ if const { O::IS_BFLOAT16 || matches!(K::FORMAT, Format::Int16 | Format::Int8) } => {
                    unreachable!("words are read in runs")
                }
                Walk::Copied(ahead) => tiles!($rows, $vectors, Walk::Copied(ahead)),
                Walk::Offsets(offsets) => tiles!($rows, $vectors, Walk::Offsets(offsets)),
            }
        };
        ($rows:literal, $vectors:literal, $walk:expr) => {
            K::enable(
                s,
                #[inline(always)]
                move || {
                    let mut row = 0;
                    while row < strip.height {
                        // SAFETY: the caller's promises are the tile's.
                        *upcoming = unsafe {
                            tile::<S, K, O, $rows, $vectors>(s, strip, $walk, row, panel, *upcoming)
                        };
                        row += $rows;
                    }
                },
            )
        };
    }
    // Six rows are faster, unless tiles of four cover the strip with fewer to spare.
    let tall = strip.height.next_multiple_of(6) <= strip.height.next_multiple_of(4);
    macro_rules! fits {
        ($rows:literal x $vectors:literal) => {
            const { $vectors <= K::SHAPE.panel_vectors && $rows * $vectors <= K::SUM_REGISTERS }
        };
    }
    match panel.width.div_ceil(S::LANES) {
        1 => tiles!(6 x 1),
        2 if fits!(6 x 2) && tall => tiles!(6 x 2),
        2 if fits!(4 x 2) => tiles!(4 x 2),
        2 => tiles!(3 x 2),
        3 if fits!(6 x 3) && tall => tiles!(6 x 3),
        3 if fits!(4 x 3) => tiles!(4 x 3),
        4 if fits!(6 x 4) && tall => tiles!(6 x 4),
        4 if fits!(4 x 4) => tiles!(4 x 4),
        vectors => unreachable!("no panel has {vectors} vectors"),
    }
}

/// # Safety
/// As for [`multiply`].
#[inline(always)]
unsafe fn tile<
    S: Simd,
    K: VectorKernel<S>,
    O: Element<S::Elem>,
    const ROWS: usize,
    const VECTORS: usize,
>(
    s: S,
    strip: &Strip<S::Elem, O>,
    walk: Walk,
    first_row: usize,
    panel: Panel<S::Elem>,
    mut upcoming: SpreadPrefetch,
) -> SpreadPrefetch {
    let left: [*const S::Elem; ROWS] =
        *strip.left_rows[first_row..].first_chunk().expect("tiles divide a strip");
    let outputs: &[*mut O; ROWS] =
        strip.output_rows[first_row..].first_chunk().expect("tiles divide a strip");
    strip.epilogue.prefetch(outputs, panel.column, VECTORS * S::LANES);
    let can_round = const { matches!(K::FORMAT, Format::BFloat16) };
    let zero = s.constant(0.0);
    let mut sums = [[zero; VECTORS]; ROWS];
    let mut right_row = panel.values;
    // SAFETY: the caller vouches for every address formed here.
    unsafe {
        // Takes `$steps` steps, of which number `$step` reads row `$row` at `$address`.
        macro_rules! sum {
            ($steps:expr, |$row:ident, $step:ident| $address:expr $(, |$first:ident| $each_turn:expr)?) => {{
                macro_rules! one {
                    ($at:expr) => {{
                        let mut right = [[zero; 2]; VECTORS];
                        for v in 0..VECTORS {
                            right[v][0] = s.load(right_row.add(v * S::LANES));
                            if const { K::TAKES_TWO_WORDS } {
                                right[v][1] = s.load(right_row.add((VECTORS + v) * S::LANES));
                            }
                        }
                        let words = 1 + usize::from(K::TAKES_TWO_WORDS);
                        right_row = right_row.add(words * VECTORS * S::LANES);
                        for $row in 0..ROWS {
                            let $step = $at;
                            let mut factor = [s.splat(*$address), zero];
                            if const { K::TAKES_TWO_WORDS } {
                                let $step = $at + 1;
                                factor[1] = s.splat(*$address);
                            }
                            for v in 0..VECTORS {
                                let sum = K::multiply_add(s, factor, right[v], sums[$row][v]);
                                sums[$row][v] = s.pin(sum);
                            }
                        }
                    }};
                }
                let Range { start: mut at, end } = $steps;
                while at + 4 <= end {
                    $(let $first = at; $each_turn;)?
                    upcoming.turn();
                    one!(at);
                    if const { !K::TAKES_TWO_WORDS } {
                        one!(at + 1);
                    }
                    one!(at + 2);
                    if const { !K::TAKES_TWO_WORDS } {
                        one!(at + 3);
                    }
                    at += 4;
                }
                while at < end {
                    one!(at);
                    at += 1 + usize::from(K::TAKES_TWO_WORDS);
                }
            }};
        }
        match walk {
            // A few lines at a time, because a burst of prefetches waits for memory.
            Walk::Runs(runs) => {
                let apart = 1 + usize::from(can_round && strip.rounded);
                for run in runs {
                    let mut due = if strip.prefetches { run.start } else { usize::MAX };
                    sum!(run.clone(), |row, step| left[row].add(step), |at| if at >= due {
                        due += 64 / size_of::<S::Elem>() / apart;
                        let next = &strip.next_rows[first_row..first_row + ROWS];
                        next.iter().for_each(|row| prefetch(row.wrapping_add(at * apart)));
                    });
                }
            }
            Walk::Copied(offsets) => {
                let two = can_round && strip.rounded;
                let (apart, first) = (1 + usize::from(two), usize::from(two && first_row > 0));
                let last = offsets.len() - 1;
                sum!(0..offsets.len().div_ceil(apart), |row, step| {
                    if row == 0 {
                        let column = if can_round { last.min(step * apart + first) } else { step };
                        prefetch(strip.ahead.wrapping_add(*offsets.get_unchecked(column)));
                    }
                    left[0].add(step * STRIP_ROWS + row)
                });
            }
            Walk::Offsets(offsets) => {
                sum!(0..offsets.len(), |row, step| {
                    let offset = *offsets.get_unchecked(step);
                    if row == 0 {
                        prefetch(strip.ahead.wrapping_add(offset));
                    }
                    left[row].add(offset)
                });
            }
        }

        // Written out row by row: a loop that stayed a loop would keep the sums in memory.
        macro_rules! each_row {
            ($($row:literal)+ |$r:ident| $body:block) => {$(
                let $r = $row;
                if $r < ROWS && first_row + $r < strip.height $body
            )+};
        }
        each_row!(0 1 2 3 4 5 |r| {
            let row = (outputs[r], strip.quantizations[first_row + r]);
            strip.epilogue.store::<S, K, VECTORS>(s, sums[r], row, (panel, right_row));
        });
    }
    upcoming
}
