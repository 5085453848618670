//! The middle loops of GEMM. They pass *strips* (a few rows of the left operand) over the *panels*
//! (groups of packed columns of the right one) that L2 holds, within one *slab* (a range of the
//! summed dimension). [`crate::gemm`] describes the whole scheme.

use std::mem::MaybeUninit;
use std::ops::Range;

use smallvec::SmallVec;

use super::matrix::{Axis, Output};
use super::microkernel::bfloat16::{round_columns, round_rows};
use super::microkernel::{Format, Microkernel, WithMicrokernel};
use super::panels::MAX_SLAB_DEPTH;
use super::tile::{self, Addend, Panel, STRIP_ROWS, Strip, StripCopy, Walk};
use super::{Product, Start};
use crate::cpu::{SpreadPrefetch, pieces};
use crate::simd::{Activation, Element, Real, Simd};

/// A run is a range of columns that lie side by side in memory. Runs that are shorter than this on
/// average cost more to start than they save.
const SHORTEST_RUN: usize = 16;

/// Prefetch offsets that fetch nothing new. They serve a strip's panels after the first, which has
/// prefetched all that a later strip needs.
static NOWHERE: [usize; MAX_SLAB_DEPTH] = [0; MAX_SLAB_DEPTH];

/// Some rows of a product times some of its panels, within one slab. The product's sizes have been
/// checked.
pub struct Block<'a, T: Real, O> {
    pub product: &'a Product<'a, T, O>,
    pub output: &'a Output<'a, O>,
    pub rows: Range<usize>,
    pub slab: Range<usize>,
    pub panels: Range<usize>,
    /// What the caller reads after the product.
    pub upcoming: &'a [T],
}

impl<T: Real, O: Element<T>> WithMicrokernel<T> for &Block<'_, T, O> {
    type Result = ();
    type Output = O;

    #[inline(always)]
    fn run<S: Simd<Elem = T>, K: Microkernel<S>>(self, s: S) {
        let Product { left, right, start, activation } = *self.product;
        let (layout, slab) = (self.product.panels(), &self.slab);
        // A left operand of floats is rounded strip by strip for a bfloat16 microkernel.
        let rounds = const { matches!(K::FORMAT, Format::BFloat16) && !O::IS_BFLOAT16 }
            && layout.rows_per_word > 1;

        // A transposed operand spends a cache line on each column, and some strides put them all
        // in one cache set. Copying its strips pays as soon as two panels read them.
        let copies = self.panels.len() > 1 && left.is_transposed();
        let mut copy: StripCopy<T> = [MaybeUninit::uninit(); _];
        let (mut runs, mut offsets) = (SmallVec::new(), SmallVec::new());
        // Words are always read in runs, so that their other tile loops need not be compiled.
        let most_runs = match left.format {
            Format::Float if copies => 0,
            Format::Float => slab.len() / SHORTEST_RUN,
            _ => usize::MAX,
        };
        let in_order = !copies && matches!(left.columns, Axis::Strided { stride: 1, .. });
        let mut walk = if in_order {
            Walk::Runs(std::slice::from_ref(slab))
        } else {
            walk_along(left.columns.listed(slab.clone(), &mut offsets), most_runs, &mut runs)
        };
        let copied = match walk {
            Walk::Offsets(offsets) if copies || rounds => Some(offsets),
            _ => None,
        };
        walk = copied.map_or(walk, Walk::Copied);
        let paired_steps = 0..slab.len().div_ceil(2);
        // The first slab adds any bias, and later ones add to the output. Only the last applies the
        // residual and the activation.
        let addend = match start {
            Start::Zero | Start::Residual { bias: None, .. } if slab.start == 0 => Addend::Nothing,
            Start::Bias(bias) | Start::Residual { bias: Some(bias), .. } if slab.start == 0 => {
                Addend::Row(bias.as_ptr())
            }
            _ => Addend::Output,
        };
        let residual = match start {
            Start::Residual { values, .. } if slab.end == layout.depth => Some(values),
            _ => None,
        };
        let activation = if slab.end == layout.depth { activation } else { Activation::Identity };
        // Tiles apply ReLU in registers. A separate pass over a narrow strip would have to wait for
        // the stores before it.
        let applies_relu = activation == Activation::Relu;
        let calls = self.rows.len().div_ceil(STRIP_ROWS) * self.panels.len();
        let depth = layout.words(slab.len());
        let iterations = tile::iterations::<S, K>(self.rows.len().min(STRIP_ROWS), depth);
        let mut next_block = SpreadPrefetch::over(self.next(residual), calls, iterations);

        let mut strip = Strip {
            height: 0,
            left_rows: [left.start; STRIP_ROWS],
            quantizations: [std::ptr::null(); STRIP_ROWS],
            walk,
            rounded: rounds,
            ahead: left.start,
            next_rows: [left.start; STRIP_ROWS],
            prefetches: true,
            output_rows: [self.output.start; STRIP_ROWS],
            addend,
            residual: residual.map(|values| (values.as_ptr(), self.output.start.cast_const())),
            applies_relu,
        };

        for rows in pieces(self.rows.clone(), STRIP_ROWS) {
            let ahead = left.rows.offset((rows.end + 2 * STRIP_ROWS).min(self.rows.end) - 1);
            (strip.height, strip.walk) = (rows.len(), walk);
            strip.ahead = left.start.wrapping_add(ahead);
            strip.left_rows = left.rows.offsets(rows.clone()).map(|at| left.start.wrapping_add(at));
            strip.output_rows =
                self.output.rows.offsets(rows.clone()).map(|at| self.output.start.wrapping_add(at));
            if const { matches!(K::FORMAT, Format::Int8) } {
                for (quantization, row) in strip.quantizations.iter_mut().zip(rows.clone()) {
                    *quantization = left.quantization(row);
                }
            }
            if let Walk::Runs(runs) = walk {
                let first = if rounds { runs[0].start } else { 0 };
                let next = self.distance_to_next(&rows).wrapping_add(first);
                strip.next_rows = strip.left_rows.map(|row| row.wrapping_add(next));
                strip.prefetches = true;
            }
            if let Some(offsets) = copied {
                let first = strip.left_rows[0];
                let in_place = rounds && rows.len() == STRIP_ROWS && left.rows.is_run(rows.clone());
                if !in_place {
                    // SAFETY: these are the slab's columns of the operand.
                    unsafe { copy_strip(s, &strip.left_rows, offsets, &mut copy) };
                }
                let start = copy.as_mut_ptr().cast::<T>();
                // SAFETY: these are the slab's columns, in the operand or just copied.
                unsafe {
                    if in_place {
                        round_columns(
                            s,
                            offsets.len(),
                            |at| first.wrapping_add(offsets[at]),
                            start,
                        );
                    } else if rounds {
                        round_columns(s, offsets.len(), |at| start.add(at * STRIP_ROWS), start);
                    }
                }
                strip.left_rows = std::array::from_fn(|row| start.wrapping_add(row).cast_const());
            } else if rounds && let Walk::Runs(runs) = walk {
                // SAFETY: the runs are the slab's columns of the operand.
                strip.left_rows = unsafe { round_rows(s, &strip, runs, &mut copy) };
                strip.walk = Walk::Runs(std::slice::from_ref(&paired_steps));
            }

            for panel in self.panels.clone() {
                let columns = self.columns(panel..panel + 1);
                let values = right.values[layout.position(slab, panel)..].as_ptr();
                let panel = Panel { values, column: columns.start, width: columns.len() };
                // SAFETY: the operands and output are valid by construction, their sizes match,
                // and a copy holds every step of its walk.
                unsafe { tile::multiply::<S, K, O>(s, &strip, panel, &mut next_block) };
                strip.prefetches = false;
                if let Some(offsets) = copied {
                    strip.walk = Walk::Copied(&NOWHERE[..offsets.len()]);
                }
            }

            if !applies_relu && activation != Activation::Identity {
                let columns = self.columns(self.panels.clone());
                // Narrow rows that follow each other fill vectors better as one.
                let joined = matches!(self.output.rows, Axis::Strided { stride, .. } if stride == columns.len());
                let (lines, len) = if joined {
                    (1, strip.height * columns.len())
                } else {
                    (strip.height, columns.len())
                };
                for row in &strip.output_rows[..lines] {
                    // SAFETY: these output elements belong to this block alone.
                    let sums =
                        unsafe { std::slice::from_raw_parts_mut(row.add(columns.start), len) };
                    activation.apply(s, sums);
                }
            }
        }
    }
}

impl<T: Real, O: Element<T>> Block<'_, T, O> {
    /// The distance in elements from a strip to the one that most likely follows it, for
    /// prefetching. It wraps around if that one lies earlier.
    #[inline(always)]
    fn distance_to_next(&self, strip: &Range<usize>) -> usize {
        let left = self.product.left;
        let (row, column) = match (strip.end < self.rows.end, self.slab.end < left.columns.len()) {
            (true, _) => (strip.end, self.slab.start),
            (false, true) => (self.rows.start, self.slab.end),
            (false, false) => (strip.end.min(left.rows.len() - 1), 0),
        };
        let at = |row: usize, column: usize| left.rows.offset(row) + left.columns.offset(column);
        at(row, column).wrapping_sub(at(strip.start, self.slab.start))
    }

    /// The output's columns that these panels cover.
    #[inline(always)]
    fn columns(&self, panels: Range<usize>) -> Range<usize> {
        let padded = self.product.panels().columns(panels);
        padded.start..padded.end.min(self.output.width)
    }

    /// The memory that will most likely be needed after this block's.
    fn next<'b>(&'b self, residual: Option<&'b [O]>) -> &'b [T] {
        let layout = self.product.panels();
        let is_whole = self.slab.len() == layout.depth && self.panels.len() == layout.count;
        if let (true, Some(values)) = (is_whole, residual) {
            // The weights stay in the cache, so the residual can be fetched a strip ahead.
            let first = self.output.rows.offset(self.rows.start) + STRIP_ROWS * layout.width;
            let rest = values.get(first..).unwrap_or_default();
            // SAFETY: any bytes are a valid float.
            return unsafe { rest[..rest.len().min(self.rows.len() * layout.width)].align_to() }.1;
        }
        let (row, panel) = if self.slab.end < layout.depth {
            (self.slab.end, self.panels.start)
        } else if self.panels.end < layout.count {
            (0, self.panels.end)
        } else if self.rows.end == self.output.rows.len() {
            return self.upcoming;
        } else if is_whole {
            return &[];
        } else {
            // The next band of rows starts again.
            (0, 0)
        };
        let slab = row..layout.depth.min(row + layout.slab_depth);
        let columns = layout.columns(panel..layout.count.min(panel + self.panels.len()));
        &self.product.right.values[layout.position(&slab, panel)..]
            [..layout.stored_rows(slab.len()) * columns.len()]
    }
}

/// Copies a strip's columns at these offsets, one after another.
///
/// # Safety
/// Each must be readable from each row.
#[inline(always)]
unsafe fn copy_strip<T: Real, S: Simd<Elem = T>>(
    s: S,
    rows: &[*const T; STRIP_ROWS],
    offsets: &[usize],
    copy: &mut StripCopy<T>,
) {
    let mut cuts = (1..STRIP_ROWS).filter(|&row| rows[row] != rows[row - 1].wrapping_add(1));
    let (copy, columns) = (copy.as_mut_ptr(), offsets[..offsets.len().min(MAX_SLAB_DEPTH)].iter());
    let columns = columns.enumerate().map(|(at, &offset)| (copy.wrapping_add(at).cast(), offset));
    // SAFETY: the caller vouches for the rows, and the copy has room for a vector's spill.
    unsafe {
        match [cuts.next(), cuts.next()] {
            [None, _] => columns.for_each(|(target, offset): (*mut T, _)| {
                target.copy_from_nonoverlapping(rows[0].add(offset), STRIP_ROWS)
            }),
            [Some(cut), None] if S::LANES > STRIP_ROWS => {
                for (target, offset) in columns {
                    s.store(target, s.load_first(rows[0].add(offset), cut));
                    s.store(target.add(cut), s.load_first(rows[cut].add(offset), STRIP_ROWS - cut));
                }
            }
            _ => columns.for_each(|(target, offset)| {
                target.cast::<[T; STRIP_ROWS]>().write(rows.map(|row| *row.add(offset)))
            }),
        }
    }
}

/// Steps along these offsets in runs if they make at most `most_runs`, and otherwise one by one.
fn walk_along<'a>(
    offsets: &'a [usize],
    most_runs: usize,
    runs: &'a mut SmallVec<[Range<usize>; MAX_SLAB_DEPTH / SHORTEST_RUN]>,
) -> Walk<'a> {
    for run in offsets.chunk_by(|a, b| a + 1 == *b) {
        if runs.len() == most_runs {
            return Walk::Offsets(offsets);
        }
        runs.push(run[0]..run[0] + run.len());
    }
    Walk::Runs(runs)
}
