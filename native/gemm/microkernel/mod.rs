//! The part of GEMM that differs between number types and instruction sets.
//!
//! Both operands reach a microkernel as words: one float, two 16-bit values or four bytes, which
//! follow each other along the depth. So one blocking loop and one epilogue serve them all.
//!
//! The *depth* is the dimension that is summed over. [`crate::gemm`] defines slabs, panels and
//! tiles.

pub(super) mod bfloat16;
pub(super) mod float;
mod int16;
pub(super) mod int8;
mod part;

use bfloat16::BFloat16Dot;
use float::Fma;
use int16::Int16Dot;
pub(super) use part::{PackedPart, STREAMED_ROWS};

use super::block::Block;
use super::{Matrix, STRIP_ROWS, matrix_unit};
use crate::simd::{Element, Isa, Real, Simd, with_simd};

/// The types of a product's left and right operands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    /// Both are `f32`, or both `f64`.
    Float,
    /// Both are bfloat16, and the sums are `f32`.
    BFloat16,
    /// Both are 16-bit integers, which the caller has scaled. The sums are `i32`.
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

    /// The words that follow each column of the right operand, with what turns int8 sums into floats.
    pub(super) const fn scale_words(self) -> usize {
        if matches!(self, Self::Int8) { 2 } else { 0 }
    }
}

/// Where the scales lie that turn a vector of sums into floats, for a format that has any.
#[derive(Clone, Copy)]
pub(super) struct Scales<T> {
    pub of_row: *const int8::Quantization<T>,
    pub of_columns: [*const T; 2],
}

/// The pieces in which a microkernel takes its operands.
#[derive(Clone, Copy)]
pub(super) struct TileShape {
    /// The columns of a vector, and the vectors across a full panel.
    pub lanes: usize,
    pub panel_vectors: usize,
    pub strip_rows: usize,
    /// A panel is padded with zeros to a multiple of this many rows of words, a power of two.
    pub depth_multiple: usize,
    /// Whether each column's words lie side by side in twos, and not one in each row of the panel.
    pub interleaves: bool,
}

impl TileShape {
    pub const fn on_vectors<S: Simd>(panel_vectors: usize) -> Self {
        let (lanes, strip_rows) = (S::LANES, STRIP_ROWS);
        Self { lanes, panel_vectors, strip_rows, depth_multiple: 1, interleaves: false }
    }

    /// Sixteen registers hold 4x3 or 6x2 sums, and the first needs one load less.
    pub const fn of_floats<S: Simd>() -> Self {
        Self::on_vectors::<S>(if S::REGISTERS >= 32 { 4 } else { 3 })
    }
}

/// Packs and multiplies one format. Holding an `S` proves that the CPU can, since only [`dispatch`]
/// names a microkernel.
pub(super) trait Microkernel<S: Simd> {
    const FORMAT: Format;
    const SHAPE: TileShape = TileShape::of_floats::<S>();

    /// Turns part of a matrix of floats into the words of the right operand.
    fn pack(s: S, source: Matrix<S::Elem>, part: PackedPart<S::Elem>);

    /// Computes a block, with the loops of [`super::strips`] or of [`super::matrix_unit`].
    fn multiply<O: Element<S::Elem>>(s: S, block: &Block<S::Elem, O>);

    /// Turns finished sums into floats, which only integer sums are not already.
    ///
    /// # Safety
    /// The format's scales must be readable.
    #[inline(always)]
    unsafe fn to_floats(_: S, sum: S::Vector, _: Scales<S::Elem>) -> S::Vector {
        sum
    }
}

/// A microkernel that keeps its sums in vector registers, and multiplies one word of a left row by a
/// vector of the right operand's words.
pub(super) trait VectorKernel<S: Simd>: Microkernel<S> {
    /// The most registers that a tile fills with sums.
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
}

/// Implements [`Microkernel::multiply`] for a [`VectorKernel`].
macro_rules! multiplies_on_vectors {
    () => {
        #[inline(always)]
        fn multiply<O: $crate::simd::Element<S::Elem>>(
            s: S,
            block: &$crate::gemm::block::Block<S::Elem, O>,
        ) {
            $crate::gemm::strips::multiply::<S, Self, O>(s, block);
        }
    };
}
use multiplies_on_vectors;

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
        Format::BFloat16 | Format::Int8
            if const { size_of::<T>() == 4 } && isa.has_matrix_unit() =>
        {
            matrix_unit::dispatch(isa, format, work)
        }
        Format::Float if const { !W::Output::IS_BFLOAT16 } => {
            with_simd!(isa, T, |s| work.run::<_, Fma>(s))
        }
        Format::BFloat16 => with_simd!(isa, T, |s| run_if_compiled::<_, BFloat16Dot, _>(s, work)),
        Format::Int16 if const { !W::Output::IS_BFLOAT16 } => {
            with_simd!(isa, T, |s| run_if_compiled::<_, Int16Dot, _>(s, work))
        }
        Format::Int8 if const { size_of::<T>() == 4 } => int8::dispatch(isa, work),
        _ => unreachable!("no microkernel multiplies {format:?} into this type"),
    }
}

/// Runs `work` with the microkernel `K`, unless that takes 16-bit values on vectors that lack them.
#[inline(always)]
pub(super) fn run_if_compiled<S: Simd, K: Microkernel<S>, W: WithMicrokernel<S::Elem>>(
    s: S,
    work: W,
) -> W::Result {
    if const { S::PAIRS || !(K::FORMAT.values_per_word() == 2 || W::Output::IS_BFLOAT16) } {
        work.run::<S, K>(s)
    } else {
        unreachable!("these vectors have no bfloat16")
    }
}
