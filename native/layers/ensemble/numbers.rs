//! How an ensemble embeds a numeric column: by a learned piecewise-linear function of the number's
//! *place*, which is its value mapped to between 0 and 1. The *knots* are the evenly spaced places
//! at which the pieces meet.
//!
//! The function is the sum of one for each *level* of resolution. Coarse levels learn from many
//! rows and keep it smooth, and fine ones add detail where there is enough data. Each level's knots
//! include those of the coarser ones, so the sum is one table on the finest knots, and embedding a
//! number interpolates between two rows of that table, whatever the number of levels.

use super::architecture::{Architecture, intervals};
use crate::simd::Real;

/// Compiles `$body` apart for the two default widths, so that an embedding is one short vector.
macro_rules! with_width {
    ($actual:expr, |$width:ident| $body:expr) => {
        match $actual {
            4 => {
                let $width = 4;
                $body
            }
            8 => {
                let $width = 8;
                $body
            }
            $width => $body,
        }
    };
}

/// The knots of one level. Its table has a row for each knot, with the embeddings of all places
/// side by side.
#[derive(Clone, Copy)]
pub struct Knots {
    /// The number of pieces, which is one less than that of the knots.
    intervals: usize,
    /// The length of one place's embedding.
    width: usize,
    /// The length of a row of the table.
    row_len: usize,
}

impl Knots {
    /// The knots of the finest level, on which the levels are summed.
    pub fn finest(architecture: &Architecture) -> Self {
        Self::of(architecture, architecture.levels.max(1) - 1)
    }

    /// The knots of one level. Level 0 is the coarsest.
    fn of(architecture: &Architecture, level: usize) -> Self {
        Self {
            intervals: intervals(level),
            width: architecture.place_width,
            row_len: architecture.embedded(),
        }
    }

    /// The number of values in this level's table.
    pub fn table_len(self) -> usize {
        (self.intervals + 1) * self.row_len
    }

    /// The offset of the row for the knot below a place, and the fraction of the way to the next
    /// knot. A NaN place gives a NaN fraction.
    #[inline(always)]
    fn locate<T: Real>(self, place: T) -> (usize, T) {
        let position = place.widen().clamp(0.0, 1.0) * f64::from(self.intervals as i32);
        // A place of exactly 1 belongs to the last piece.
        let below = (position as i32).min(self.intervals as i32 - 1);
        (below as usize * self.row_len, T::of(position - f64::from(below)))
    }

    /// Writes one row's embeddings.
    #[inline(always)]
    pub fn embed<T: Real>(self, table: &[T], places: &[T], row: &mut [T]) {
        with_width!(self.width, |width| for (at, &place) in places.iter().enumerate() {
            let ((below, fraction), first) = (self.locate(place), at * width);
            let embedding = &mut row[first..][..width];
            self.interpolate::<T, false>(&table[below + first..], fraction, embedding);
        });
    }

    /// Adds one row's gradient to the table's.
    #[inline(always)]
    pub fn backward<T: Real>(self, row: &[T], places: &[T], table: &mut [T]) {
        with_width!(self.width, |width| for (at, &place) in places.iter().enumerate() {
            let ((below, fraction), first) = (self.locate(place), at * width);
            let gradient = &row[first..][..width];
            self.interpolate_backward(gradient, fraction, &mut table[below + first..]);
        });
    }

    /// Interpolates between the row at the start of `rows` and the next one. With `ADDS`, the
    /// result is added to `values`.
    #[inline(always)]
    fn interpolate<T: Real, const ADDS: bool>(self, rows: &[T], fraction: T, values: &mut [T]) {
        update(values, rows, |current, low| {
            low * (T::one() - fraction) + if ADDS { current } else { T::ZERO }
        });
        update(values, &rows[self.row_len..], |current, high| current + high * fraction);
    }

    /// The gradient of [`interpolate`](Self::interpolate): it adds `values` to the two rows.
    #[inline(always)]
    fn interpolate_backward<T: Real>(self, values: &[T], fraction: T, rows: &mut [T]) {
        let low = &mut rows[..values.len()];
        update(low, values, |current, value| current + value * (T::one() - fraction));
        let high = &mut rows[self.row_len..][..values.len()];
        update(high, values, |current, value| current + value * fraction);
    }

    /// The place, from 0 to 1, at which a knot lies.
    #[inline(always)]
    fn place_of<T: Real>(self, knot: usize) -> T {
        T::of(knot as f64 / self.intervals as f64)
    }
}

/// Replaces each of `values` by `rule(value, other)`. An embedding is narrower than the widest
/// vectors, whose masked stores would stall the loads after them. So this takes steps of fixed
/// lengths, which the compiler vectorises.
#[inline(always)]
fn update<T: Real>(values: &mut [T], others: &[T], rule: impl Fn(T, T) -> T) {
    let (values, others) = update_steps::<T, 8>(values, &others[..values.len()], &rule);
    let (values, others) = update_steps::<T, 4>(values, others, &rule);
    update_steps::<T, 1>(values, others, &rule);
}

/// Does [`update`] in whole steps of `STEP` values, and returns what is left of both slices.
#[inline(always)]
fn update_steps<'a, 'b, T: Real, const STEP: usize>(
    values: &'a mut [T],
    others: &'b [T],
    rule: &impl Fn(T, T) -> T,
) -> (&'a mut [T], &'b [T]) {
    let (others, last_others) = others.as_chunks::<STEP>();
    let (values, last) = values.as_chunks_mut::<STEP>();
    for (values, &others) in values.iter_mut().zip(others) {
        let mut next = *values;
        for lane in 0..STEP {
            next[lane] = rule(next[lane], others[lane]);
        }
        *values = next;
        // Otherwise the compiler vectorises across steps, with gathers.
        std::hint::black_box(());
    }
    (last, last_others)
}

/// Writes the sum of the `levels` on the finest knots.
#[inline(always)]
pub fn sum_levels<T: Real>(architecture: &Architecture, levels: &[&[T]], sum: &mut [T]) {
    let Some((last, coarser)) = levels.split_last() else { return };
    let finest = Knots::finest(architecture);
    sum.copy_from_slice(last);
    for (knot, row) in sum.chunks_mut(finest.row_len).enumerate() {
        for (level, table) in coarser.iter().enumerate() {
            let knots = Knots::of(architecture, level);
            let (below, fraction) = knots.locate(finest.place_of(knot));
            knots.interpolate::<T, true>(&table[below..], fraction, row);
        }
    }
}

/// The backward pass of [`sum_levels`]. It adds the gradient `sum` to each level's gradient.
#[inline(always)]
pub fn sum_levels_backward<T: Real>(
    architecture: &Architecture,
    sum: &[T],
    levels: &mut [&mut [T]],
) {
    let Some((last, coarser)) = levels.split_last_mut() else { return };
    let finest = Knots::finest(architecture);
    update(last, sum, |current, term| current + term);
    for (knot, row) in sum.chunks(finest.row_len).enumerate() {
        for (level, table) in coarser.iter_mut().enumerate() {
            let knots = Knots::of(architecture, level);
            let (below, fraction) = knots.locate(finest.place_of(knot));
            knots.interpolate_backward(row, fraction, &mut table[below..]);
        }
    }
}
