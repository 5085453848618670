//! The innermost loop of GEMM and its epilogue: a few rows times one panel, summed in registers.
//!
//! Those sums are a *tile*. Its rows come from a *strip* of the left operand, and a *panel* is a
//! few vectors' worth of the right one's packed columns. Both are cut to one *slab*, a range of the
//! summed dimension. Each *step* of the loop takes a *word* from every row: one float, two bfloat16
//! values or four bytes.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::microkernel::int8::Quantization;
use super::microkernel::{Format, Microkernel, Scales};
use super::panels::MAX_SLAB_DEPTH;
use crate::cpu::{SpreadPrefetch, prefetch};
use crate::simd::{Element, Simd};

/// The rows of a strip: a multiple of every tile's height.
pub const STRIP_ROWS: usize = 12;

/// Room for a strip's columns, one after another. The two spare columns take the lanes that a
/// vector store writes past the last.
pub type StripCopy<T> = [MaybeUninit<[T; STRIP_ROWS]>; MAX_SLAB_DEPTH + 2];

/// Roughly how often the tile loop repeats while it multiplies a strip by a panel of `depth` words.
pub const fn iterations<S: Simd, K: Microkernel<S>>(height: usize, depth: usize) -> usize {
    depth / 4 * height.div_ceil(K::SUM_REGISTERS / K::PANEL_VECTORS)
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

/// What the sums are added to.
#[derive(Clone, Copy)]
pub enum Addend<T> {
    Nothing,
    /// A bias, with one value for each column of the whole product.
    Row(*const T),
    Output,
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
    pub addend: Addend<T>,
    /// Where a skip connection's values start, and where the output does. Both have the same
    /// strides.
    pub residual: Option<(*const O, *const O)>,
    /// Whether the sums pass through ReLU on their way out.
    pub applies_relu: bool,
}

/// `width` columns of the right operand within one slab, from `column` on.
#[derive(Clone, Copy)]
pub struct Panel<T> {
    pub values: *const T,
    pub column: usize,
    pub width: usize,
}

/// Multiplies a strip by a panel.
///
/// # Safety
/// Every step of the walk must be readable from every left row, and the panel must have a row for
/// each step. The output rows, and the addends', must hold the panel's columns. Any scales must
/// follow the panel's words. [`Addend::Output`] needs an output of the sums' own type.
#[inline(always)]
pub unsafe fn multiply<S: Simd, K: Microkernel<S>, O: Element<S::Elem>>(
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
                _ if const { O::IS_BFLOAT16 || K::FORMAT.is_integer() } => {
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
            const { $vectors <= K::PANEL_VECTORS && $rows * $vectors <= K::SUM_REGISTERS }
        };
    }
    match panel.width.div_ceil(S::LANES) {
        1 => tiles!(6 x 1),
        2 if fits!(6 x 2) && tall => tiles!(6 x 2),
        2 if fits!(4 x 2) => tiles!(4 x 2),
        2 => tiles!(3 x 2),
        3 if fits!(6 x 3) && tall => tiles!(6 x 3),
        3 if fits!(4 x 3) => tiles!(4 x 3),
        3 if fits!(3 x 3) => tiles!(3 x 3),
        4 if fits!(6 x 4) && tall => tiles!(6 x 4),
        4 if fits!(4 x 4) => tiles!(4 x 4),
        vectors => unreachable!("no panel has {vectors} vectors"),
    }
}

/// # Safety
/// As for [`multiply`].
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant bounds unroll into registers")]
unsafe fn tile<
    S: Simd,
    K: Microkernel<S>,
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
    let fetch = |row: *const O| {
        let (width, line) = (VECTORS * S::LANES, 64 / size_of::<O>());
        (0..width.div_ceil(line)).for_each(|at| prefetch(row.wrapping_add(at * line)));
        prefetch(row.wrapping_add(width - 1));
    };
    for output in outputs {
        fetch(output.wrapping_add(panel.column));
    }
    let in_residual = |(start, origin): (*const O, *const O), row: usize| {
        start.wrapping_byte_add(outputs[row].addr() - origin.addr()).wrapping_add(panel.column)
    };
    if let Some(residual) = strip.residual {
        for row in 0..ROWS {
            fetch(in_residual(residual, row));
        }
    }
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

        let edge = panel.width % S::LANES;
        // `max` returns its second operand for a NaN, so without ReLU this floor changes no sum.
        let floor = s.constant(if strip.applies_relu { 0.0 } else { f64::NEG_INFINITY });
        // Written out row by row: a loop that stayed a loop would keep the sums in memory.
        macro_rules! each_row {
            ($($row:literal)+ |$r:ident| $body:block) => {$(
                let $r = $row;
                if $r < ROWS && first_row + $r < strip.height $body
            )+};
        }
        each_row!(0 1 2 3 4 5 |r| {
            let output = outputs[r].add(panel.column);
            let addend = match strip.addend {
                Addend::Nothing => None,
                Addend::Row(values) => Some(values.add(panel.column)),
                Addend::Output => Some(output.cast_const().cast::<S::Elem>()),
            };
            let residual = strip.residual.map(|starts| in_residual(starts, r));
            let is_whole = |v: usize| v + 1 < VECTORS || edge == 0;
            for v in 0..VECTORS {
                let scales = right_row.wrapping_add(v * S::LANES);
                let of_columns = [scales, scales.wrapping_add(VECTORS * S::LANES)];
                let of_row = strip.quantizations[first_row + r];
                sums[r][v] = K::to_floats(s, sums[r][v], Scales { of_row, of_columns });
            }
            // The terms are added in the order that a separate layer would add them, so that the
            // bits are the same.
            macro_rules! add {
                ($terms:expr, $element:ty) => {
                    if let Some(terms) = $terms {
                        for v in 0..VECTORS {
                            let from = terms.add(v * S::LANES);
                            let term = match is_whole(v) {
                                true => <$element>::load(s, from),
                                false => <$element>::load_first(s, from, edge),
                            };
                            sums[r][v] = s.add(sums[r][v], term);
                        }
                    }
                };
            }
            add!(addend, S::Elem);
            add!(residual, O);
            for v in 0..VECTORS {
                let (to, sum) = (output.add(v * S::LANES), s.max(floor, sums[r][v]));
                if is_whole(v) { O::store(s, to, sum) } else { O::store_first(s, to, edge, sum) }
            }
        });
    }
    upcoming
}
