//! The part of GEMM that differs between number types and instruction sets.
//!
//! Both operands reach a microkernel as words: one float, two bfloat16 values or four bytes, which
//! follow each other along the depth. Every microkernel multiplies a word of the left operand by a
//! vector of the right one's words, so the blocking, the tile loop and the epilogue serve them all.
//!
//! The *depth* is the dimension that is summed over. [`crate::gemm`] defines slabs, panels and
//! tiles.

pub(super) mod bfloat16;
pub(super) mod float;
mod int16;
pub(super) mod int8;
mod integer;

use std::ops::Range;

use bfloat16::BFloat16Dot;
use float::Fma;
pub(super) use integer::usable_for_integers;

use super::{Matrix, Panels};
use crate::cpu::{SharedSlice, pieces};
use crate::simd::{Element, Isa, Real, Simd, with_simd};

/// A source whose rows are contiguous is packed this many rows at a time, to stream through it.
pub(super) const STREAMED_ROWS: usize = 8;

/// The types of a product's left and right operands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    /// Both are `f32`, or both `f64`.
    Float,
    /// Both are bfloat16, and the sums are `f32`.
    BFloat16,
    /// Both are signed 16-bit integers. The `i32` sums are stored as floats, and the caller must keep
    /// them from overflowing.
    Int16,
    /// Unsigned bytes with a scale and a zero point for each row, times signed bytes with a scale
    /// for each column. The sums are `i32`.
    Int8,
}

impl Format {
    /// The format in which `isa` multiplies operands of type `T`.
    pub(super) fn for_floats<T: Real>(isa: Isa) -> Self {
        if size_of::<T>() == 4 && isa.pairs() { Self::BFloat16 } else { Self::Float }
    }

    pub(super) const fn values_per_word(self) -> usize {
        match self {
            Self::Float => 1,
            Self::BFloat16 | Self::Int16 => 2,
            Self::Int8 => 4,
        }
    }

    pub(super) const fn is_integer(self) -> bool {
        matches!(self, Self::Int16 | Self::Int8)
    }

    /// The words that follow each column of the right operand, with what turns int8 sums into floats.
    pub(super) const fn scale_words(self) -> usize {
        if matches!(self, Self::Int8) { 2 } else { 0 }
    }
}

/// Rows of some panels, which one thread packs.
pub(super) struct PackedPart<'a, T> {
    pub layout: &'a Panels,
    pub rows: Range<usize>,
    pub panels: Range<usize>,
    /// All of the packed matrix. No other thread touches this part of it.
    pub values: SharedSlice<'a, T>,
}

impl<T> PackedPart<'_, T> {
    /// Gives `write` the rows and columns of each block of the source, and the block's words with
    /// their stride. A block lies within one slab of one panel.
    #[inline(always)]
    fn for_each_block(
        &self,
        rows_at_once: usize,
        mut write: impl FnMut(Range<usize>, Range<usize>, &mut [T], usize),
    ) {
        let layout = self.layout;
        for slab in pieces(0..layout.depth, layout.slab_depth) {
            let within = slab.start.max(self.rows.start)..slab.end.min(self.rows.end);
            for rows in pieces(within, rows_at_once) {
                for panel in self.panels.clone() {
                    let padded = layout.columns_of(panel);
                    let (columns, stride) =
                        (padded.start..padded.end.min(layout.width), padded.len());
                    let start = layout.position(&slab, panel)
                        + layout.words(rows.start - slab.start) * stride;
                    let len = layout.stored_rows(rows.len()) * stride;
                    // SAFETY: these rows of this panel are this thread's alone.
                    let target = unsafe {
                        std::slice::from_raw_parts_mut(self.values.checked_ptr(start, len), len)
                    };
                    write(rows.clone(), columns, target, stride);
                }
            }
        }
    }
}

/// Where the scales lie that turn a vector of sums into floats, for a format that has any.
#[derive(Clone, Copy)]
pub(super) struct Scales<T> {
    pub of_row: *const int8::Quantization<T>,
    pub of_columns: [*const T; 2],
}

/// Multiplies words in the vector registers of `S`. Holding an `S` proves that the CPU can, since
/// only [`dispatch`] names a microkernel.
pub(super) trait Microkernel<S: Simd> {
    const FORMAT: Format;
    /// The vectors across a full panel, and the most registers that a tile fills with sums.
    /// Sixteen registers hold 4x3 or 6x2 sums, and the first needs one load less.
    const PANEL_VECTORS: usize = if S::REGISTERS >= 32 { 4 } else { 3 };
    const SUM_REGISTERS: usize = if S::REGISTERS >= 32 { 24 } else { 12 };
    /// Whether [`multiply_add`](Self::multiply_add) takes two words of depth, and not one.
    const TAKES_TWO_WORDS: bool = false;

    /// Runs an `#[inline(always)]` closure in a function that is compiled for its instructions.
    #[inline(always)]
    fn enable<R>(s: S, tiles: impl FnOnce() -> R) -> R {
        s.enable(tiles)
    }

    /// Adds the products of the words in each lane to `sum`, whose bits start as zeros.
    fn multiply_add(s: S, left: [S::Vector; 2], right: [S::Vector; 2], sum: S::Vector)
    -> S::Vector;

    /// Turns finished sums into floats, which only integer sums are not already.
    ///
    /// # Safety
    /// The format's scales must be readable.
    #[inline(always)]
    unsafe fn to_floats(_: S, sum: S::Vector, _: Scales<S::Elem>) -> S::Vector {
        sum
    }

    /// Turns part of a matrix of floats into the words of the right operand.
    fn pack(s: S, source: Matrix<S::Elem>, part: PackedPart<S::Elem>);
}

/// Work that is compiled for each microkernel. An implementation must mark `run` as
/// `#[inline(always)]`, so that it is compiled for that instruction set.
pub(super) trait WithMicrokernel<T: Real> {
    type Result;
    /// The type in which it stores sums.
    type Output: Element<T>;

    fn run<S: Simd<Elem = T>, K: Microkernel<S>>(self, s: S) -> Self::Result;
}

/// Runs `work` with this CPU's microkernel for `format`. The constant conditions keep the
/// combinations that cannot occur from being compiled.
#[inline(always)]
pub(super) fn dispatch<T: Real, W: WithMicrokernel<T>>(
    isa: Isa,
    format: Format,
    work: W,
) -> W::Result {
    match format {
        Format::Float if const { !W::Output::IS_BFLOAT16 } => {
            with_simd!(isa, T, |s| work.run::<_, Fma>(s))
        }
        Format::BFloat16 => with_simd!(isa, T, |s| run_if_compiled::<_, BFloat16Dot, _>(s, work)),
        Format::Int16 if const { size_of::<T>() == 4 && !W::Output::IS_BFLOAT16 } => {
            int16::dispatch(isa, work)
        }
        Format::Int8 if const { size_of::<T>() == 4 } => int8::dispatch(isa, work),
        _ => unreachable!("no microkernel multiplies {format:?} into this type"),
    }
}

/// Runs `work` with the microkernel `K`, unless that takes bfloat16 on vectors that lack it.
#[inline(always)]
fn run_if_compiled<S: Simd, K: Microkernel<S>, W: WithMicrokernel<S::Elem>>(
    s: S,
    work: W,
) -> W::Result {
    if const { S::PAIRS || !(matches!(K::FORMAT, Format::BFloat16) || W::Output::IS_BFLOAT16) } {
        work.run::<S, K>(s)
    } else {
        unreachable!("these vectors have no bfloat16")
    }
}
