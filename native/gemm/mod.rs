//! Matrix multiplication (GEMM) for the layers: `output = activation(start + left * right)`, in
//! floats, bfloat16 or int8. A caller packs the right operand, usually weights, into a [`Packed`],
//! and then computes a [`Product`].
//!
//! The operands are cut up to suit the caches:
//!
//! - The *depth* is the dimension that is summed over, and a *slab* is a range of it.
//! - A *panel* is a few vectors' worth of the right operand's columns, packed together.
//! - A *strip* is a few rows of the left operand, and a *band* is a run of strips.
//! - A *block* is the panels of one slab that stay in L2 while a band passes over them, one strip
//!   at a time in L1.
//! - A *tile* is a few rows of a strip times one panel, summed in registers.
//! - A *word* is one float, or the two 16-bit values or four bytes that take its place.
//!
//! An element's sum never depends on the other rows or on the thread count.

mod accumulate;
mod block;
mod epilogue;
#[cfg(target_arch = "x86_64")]
pub mod inner_product;
mod matrix;
mod matrix_unit;
mod microkernel;
mod packed;
mod panels;
mod selection;
mod strips;
mod tile;

use std::ops::Range;

use ndarray::ArrayViewMut2;

pub use accumulate::add_product;
use block::Block;
pub use matrix::{Axis, Matrix, Output};
pub use microkernel::Format;
pub use microkernel::int8::{Quantization, QuantizedRows};
pub use packed::{Packed, Right};
pub use panels::Panels;
pub use tile::STRIP_ROWS;

use crate::cpu::{Caches, Cpu, even_piece, pieces};
use crate::simd::{Activation, Element, Real};

/// The most rows that pass over each block before the next is loaded. More would push their partial
/// sums out of the cache.
pub const BAND_ROWS: usize = 22 * STRIP_ROWS;

/// A larger block gains little, and would be pushed out by the next one as that is fetched.
const MAX_BLOCK_BYTES: usize = 384 << 10;

/// Threads divide the rows in multiples of this, which is a common height of a tile.
pub const TILE_ROWS: usize = 4;

/// What the product is added to.
#[derive(Clone, Copy)]
pub enum Start<'a, T, O = T> {
    Zero,
    /// A bias, with one value for each column.
    Bias(&'a [T]),
    /// An optional bias, and a skip connection's values, which have the output's type and strides.
    Residual {
        bias: Option<&'a [T]>,
        values: &'a [O],
    },
    /// The output's present contents.
    Output,
}

/// A product whose output is stored as `O`. The right operand must have been packed for the left
/// one's format.
#[derive(Clone, Copy)]
pub struct Product<'a, T: Real, O = T> {
    pub left: Matrix<'a, T>,
    pub right: Right<'a, T>,
    pub start: Start<'a, T, O>,
    pub activation: Activation,
}

impl<'a, T: Real, O: Element<T>> Product<'a, T, O> {
    pub fn new(left: Matrix<'a, T>, right: Right<'a, T>, start: Start<'a, T, O>) -> Self {
        Self { left, right, start, activation: Activation::Identity }
    }

    /// Computes on the calling thread.
    pub fn compute(&self, output: Output<O>) {
        self.compute_before(output, &[]);
    }

    /// [`compute`](Self::compute), which meanwhile brings what the caller reads next into the cache.
    pub fn compute_before(&self, output: Output<O>, upcoming: &[T]) {
        let product = self.checked(&output);
        let fitting = upcoming.len().min(Caches::of_this_cpu().l2_bytes / 2 / size_of::<T>());
        let (rows, panels) = (0..output.rows.len(), 0..product.panels().count);
        product.compute_part(&output, rows, panels, &upcoming[..fitting]);
    }

    /// Computes on all of `cpu`'s threads.
    pub fn compute_on(&self, cpu: &Cpu, output: ArrayViewMut2<O>) {
        let output = Output::from(output);
        let product = self.checked(&output);
        let (panels, rows) = (product.panels(), output.rows.len());
        // Threads divide the larger operand, so that each reads only its own part of it. Weight
        // gradients are divided by rows, as the optimiser will divide them.
        let accumulates =
            matches!(self.start, Start::Output) && rows >= 2 * STRIP_ROWS * cpu.threads();
        if rows >= panels.width || accumulates || !panels.divides_among(cpu) {
            let share = cpu.items_per_thread(
                rows.div_ceil(TILE_ROWS),
                TILE_ROWS * panels.depth * panels.width,
            );
            cpu.for_each(pieces(0..rows, share * TILE_ROWS), |part| {
                product.compute_part(&output, part, 0..panels.count, &[]);
            });
        } else {
            cpu.for_each(panels.parts(cpu, rows), |part| {
                product.compute_part(&output, 0..rows, part, &[])
            });
        }
    }

    fn panels(&self) -> &Panels {
        &self.right.panels
    }

    /// Makes the checks on which the unsafe code rests. If the left operand is stored as words, the
    /// product that it returns counts the right one's depth in words too.
    #[inline]
    fn checked(mut self, output: &Output<O>) -> Self {
        let is_of_integers = matches!(self.panels().format, Format::Int16 | Format::Int8);
        if self.left.format != Format::Float || is_of_integers {
            assert_eq!(self.left.format, self.panels().format, "the operands' formats differ");
            self.right.panels = self.panels().counted_in_words();
        }
        let panels = self.panels();
        assert!(self.left.format != Format::Float || panels.slab_depth <= panels::MAX_SLAB_DEPTH);
        assert!(
            !O::IS_BFLOAT16
                || (matches!(self.left.format, Format::BFloat16 | Format::Int8)
                    && (self.left.format == Format::BFloat16 || panels.isa.pairs())
                    && panels.slab_depth == panels.depth
                    && !matches!(self.start, Start::Output)),
            "bfloat16 sums are written once, from a left operand in bfloat16 or int8"
        );
        assert_eq!(self.left.columns.len(), panels.depth, "the operands' depths differ");
        assert_eq!((output.rows.len(), output.width), (self.left.rows.len(), panels.width));
        if let Start::Residual { values, .. } = self.start {
            assert!(output.rows.extent(output.width) <= values.len(), "the residual is too short");
        }
        if let Start::Bias(bias) | Start::Residual { bias: Some(bias), .. } = self.start {
            assert_eq!(bias.len(), panels.width, "the bias has the wrong width");
        }
        self
    }

    /// Computes these rows of these panels. Parts that run side by side must not share output
    /// elements.
    fn compute_part(
        &self,
        output: &Output<O>,
        rows: Range<usize>,
        panels: Range<usize>,
        upcoming: &[T],
    ) {
        let layout = self.panels();
        let panel_bytes =
            layout.stored_rows(layout.slab_depth) * layout.panel_width * size_of::<T>();
        // The strips of a transposed operand are copied for each block.
        let limit = if self.left.is_transposed() { usize::MAX } else { MAX_BLOCK_BYTES };
        let block_bytes = limit.min(Caches::of_this_cpu().l2_bytes / 2);
        let block = even_piece(panels.len(), block_bytes / panel_bytes);
        let band_rows = even_piece(rows.len(), BAND_ROWS).next_multiple_of(layout.shape.strip_rows);
        for band in pieces(rows, band_rows) {
            for panels in pieces(panels.clone(), block) {
                for slab in pieces(0..layout.depth, layout.slab_depth) {
                    let block = Block {
                        product: self,
                        output,
                        rows: band.clone(),
                        slab,
                        upcoming,
                        panels: panels.clone(),
                    };
                    microkernel::dispatch(layout.isa, layout.format, &block);
                }
            }
        }
    }
}
