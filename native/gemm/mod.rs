//! Matrix products: `output = activation(start + left * right)`.
//!
//! A block of the packed right operand stays in L2 while strips of the left operand pass over it,
//! each staying in L1. An element's sum never depends on the other rows or on the thread count.

mod block;
mod bytes;
mod matrix;
mod packed;
mod pairs;
mod tile;
mod unpacked;

use std::ops::Range;

use ndarray::ArrayViewMut2;

use block::Block;
pub use bytes::{Quantised, QuantisedRows};
pub use matrix::{Axis, Matrix, Output};
pub use packed::{Packed, Panels, Right};
use tile::STRIP_ROWS;
pub use unpacked::add_product;

use crate::cpu::{Caches, Cpu, even_piece, pieces};
use crate::simd::{Activation, Real, with_simd};

/// Rows that pass over each block before the next is loaded. More would push their partial sums
/// out of the cache.
const BAND_ROWS: usize = 22 * STRIP_ROWS;

/// A larger block gains little, and would be pushed out by the next one as that is fetched.
const MAX_BLOCK_BYTES: usize = 384 << 10;

/// The lowest tile.
pub const TILE_ROWS: usize = 4;

/// What the product is added to.
#[derive(Clone, Copy)]
pub enum Start<'a, T> {
    Zero,
    /// One value a column.
    Bias(&'a [T]),
    /// Any bias, and values that lie as the output's do.
    Shortcut {
        bias: Option<&'a [T]>,
        values: &'a [T],
    },
    /// The output's present contents.
    Output,
}

#[derive(Clone, Copy)]
pub struct Product<'a, T: Real> {
    pub left: Matrix<'a, T>,
    pub right: Right<'a, T>,
    pub start: Start<'a, T>,
    pub activation: Activation,
}

impl<'a, T: Real> Product<'a, T> {
    pub fn new(left: Matrix<'a, T>, right: Right<'a, T>, start: Start<'a, T>) -> Self {
        Self { left, right, start, activation: Activation::Identity }
    }

    /// Computes on the calling thread.
    pub fn compute(&self, output: Output<T>) {
        self.compute_before(output, &[]);
    }

    /// [`compute`](Self::compute), which meanwhile brings what the caller reads next into the cache.
    pub fn compute_before(&self, output: Output<T>, upcoming: &[T]) {
        let panels = self.checked_panels(&output);
        let fitting = upcoming.len().min(Caches::of_this_cpu().l2_bytes / 2 / size_of::<T>());
        self.compute_part(&output, 0..output.rows.len(), 0..panels.count, &upcoming[..fitting]);
    }

    pub fn compute_on(&self, cpu: &Cpu, output: ArrayViewMut2<T>) {
        let output = Output::from(output);
        let panels = self.checked_panels(&output);
        let rows = output.rows.len();
        // Threads divide the larger operand, so that each reads only its own part of it. Sums of
        // gradients go by rows, as the update will take them.
        let accumulates =
            matches!(self.start, Start::Output) && rows >= 2 * STRIP_ROWS * cpu.threads();
        if rows >= panels.width || accumulates || !panels.divides_among(cpu) {
            let share =
                cpu.share(rows.div_ceil(TILE_ROWS), TILE_ROWS * panels.depth * panels.width);
            cpu.for_each(pieces(0..rows, share * TILE_ROWS), |part| {
                self.compute_part(&output, part, 0..panels.count, &[]);
            });
        } else {
            cpu.for_each(panels.parts(cpu, rows), |part| {
                self.compute_part(&output, 0..rows, part, &[])
            });
        }
    }

    fn panels(&self) -> &Panels {
        &self.right.panels
    }

    /// The checks on which the unsafe code below rests.
    fn checked_panels(&self, output: &Output<T>) -> &Panels {
        let panels = self.panels();
        assert_eq!(self.left.columns.len(), panels.depth, "the operands' depths differ");
        assert_eq!((output.rows.len(), output.width), (self.left.rows.len(), panels.width));
        if let Start::Shortcut { values, .. } = self.start {
            assert!(output.rows.reach(output.width) <= values.len(), "the shortcut is too short");
        }
        if let Start::Bias(bias) | Start::Shortcut { bias: Some(bias), .. } = self.start {
            assert_eq!(bias.len(), panels.width, "the bias has the wrong width");
        }
        panels
    }

    /// Parts that run side by side must not share output elements.
    fn compute_part(
        &self,
        output: &Output<T>,
        rows: Range<usize>,
        panels: Range<usize>,
        upcoming: &[T],
    ) {
        let layout = self.panels();
        let panel_bytes = layout.stored(layout.slab_depth) * layout.panel_width * size_of::<T>();
        // The strips of a transposed operand are copied for each block.
        let limit = if self.left.is_transposed() { usize::MAX } else { MAX_BLOCK_BYTES };
        let block_bytes = limit.min(Caches::of_this_cpu().l2_bytes / 2);
        let block = even_piece(panels.len(), block_bytes / panel_bytes);
        let band_rows = even_piece(rows.len(), BAND_ROWS).next_multiple_of(STRIP_ROWS);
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
                    match layout.pairs || layout.came_paired {
                        true => with_simd!(layout.isa, T, |s| block.compute_in_pairs(s)),
                        false => with_simd!(layout.isa, T, |s| block.compute::<_, false>(s)),
                    }
                }
            }
        }
    }
}
