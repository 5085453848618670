//! The middle loops of GEMM on vector instructions. They pass *strips* (a few rows of the left
//! operand) over a [`Block`]'s panels, and choose how the tile loop steps along those rows.

use std::mem::MaybeUninit;
use std::ops::Range;

use smallvec::SmallVec;

use super::block::Block;
use super::epilogue::Epilogue;
use super::matrix::Axis;
use super::microkernel::bfloat16::{round_columns, round_rows};
use super::microkernel::{Format, VectorKernel};
use super::panels::MAX_SLAB_DEPTH;
use super::tile::{self, STRIP_ROWS, Strip, StripCopy, Walk};
use crate::cpu::{SpreadPrefetch, pieces};
use crate::simd::{Element, Real, Simd};

/// A run is a range of columns that lie side by side in memory. Runs that are shorter than this on
/// average cost more to start than they save.
const SHORTEST_RUN: usize = 16;

/// Prefetch offsets that fetch nothing new. They serve a strip's panels after the first, which has
/// prefetched all that a later strip needs.
static NOWHERE: [usize; MAX_SLAB_DEPTH] = [0; MAX_SLAB_DEPTH];

/// Computes a block, one strip at a time.
#[inline(always)]
pub fn multiply<S: Simd, K: VectorKernel<S>, O: Element<S::Elem>>(s: S, block: &Block<S::Elem, O>) {
    let (left, epilogue) = (block.product.left, Epilogue::of(block));
    let (layout, slab) = (block.product.panels(), &block.slab);
    // A left operand of floats is rounded strip by strip for a bfloat16 microkernel.
    let rounds = const { matches!(K::FORMAT, Format::BFloat16) && !O::IS_BFLOAT16 }
        && layout.rows_per_word > 1;

    // A transposed operand spends a cache line on each column, and some strides put them all
    // in one cache set. Copying its strips pays as soon as two panels read them.
    let copies = block.panels.len() > 1 && left.is_transposed();
    let mut copy: StripCopy<S::Elem> = [MaybeUninit::uninit(); _];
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
    let calls = block.rows.len().div_ceil(STRIP_ROWS) * block.panels.len();
    let depth = layout.words(slab.len());
    let iterations = tile::iterations::<S, K>(block.rows.len().min(STRIP_ROWS), depth);
    let mut next_block = SpreadPrefetch::over(block.next(), calls, iterations);

    let mut strip = Strip {
        height: 0,
        left_rows: [left.start; STRIP_ROWS],
        quantizations: [std::ptr::null(); STRIP_ROWS],
        walk,
        rounded: rounds,
        ahead: left.start,
        next_rows: [left.start; STRIP_ROWS],
        prefetches: true,
        output_rows: [block.output.start; STRIP_ROWS],
        epilogue,
    };

    for rows in pieces(block.rows.clone(), STRIP_ROWS) {
        let ahead = left.rows.offset((rows.end + 2 * STRIP_ROWS).min(block.rows.end) - 1);
        (strip.height, strip.walk) = (rows.len(), walk);
        strip.ahead = left.start.wrapping_add(ahead);
        strip.left_rows = left.rows.offsets(rows.clone()).map(|at| left.start.wrapping_add(at));
        strip.output_rows =
            block.output.rows.offsets(rows.clone()).map(|at| block.output.start.wrapping_add(at));
        if const { matches!(K::FORMAT, Format::Int8) } {
            for (quantization, row) in strip.quantizations.iter_mut().zip(rows.clone()) {
                *quantization = left.quantization(row);
            }
        }
        if let Walk::Runs(runs) = walk {
            let first = if rounds { runs[0].start } else { 0 };
            let next = distance_to_next(block, &rows).wrapping_add(first);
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
            let start = copy.as_mut_ptr().cast::<S::Elem>();
            // SAFETY: these are the slab's columns, in the operand or just copied.
            unsafe {
                if in_place {
                    round_columns(s, offsets.len(), |at| first.wrapping_add(offsets[at]), start);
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

        for panel in block.panels.clone() {
            let panel = block.panel(panel);
            // SAFETY: the operands and output are valid by construction, their sizes match,
            // and a copy holds every step of its walk.
            unsafe { tile::multiply::<S, K, O>(s, &strip, panel, &mut next_block) };
            strip.prefetches = false;
            if let Some(offsets) = copied {
                strip.walk = Walk::Copied(&NOWHERE[..offsets.len()]);
            }
        }

        // SAFETY: these output rows belong to this block alone.
        unsafe { epilogue.activate(s, block, &strip.output_rows[..strip.height]) };
    }
}

/// The distance in elements from a strip to the one that most likely follows it, for
/// prefetching. It wraps around if that one lies earlier.
#[inline(always)]
fn distance_to_next<T: Real, O>(block: &Block<T, O>, strip: &Range<usize>) -> usize {
    let left = block.product.left;
    let (row, column) = match (strip.end < block.rows.end, block.slab.end < left.columns.len()) {
        (true, _) => (strip.end, block.slab.start),
        (false, true) => (block.rows.start, block.slab.end),
        (false, false) => (strip.end.min(left.rows.len() - 1), 0),
    };
    let at = |row: usize, column: usize| left.rows.offset(row) + left.columns.offset(column);
    at(row, column).wrapping_sub(at(strip.start, block.slab.start))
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
