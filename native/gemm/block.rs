//! The unit of GEMM's work that a microkernel is given: some rows of the left operand, times the
//! *panels* (groups of packed columns of the right one) that L2 holds, within one *slab* (a range
//! of the summed dimension). [`crate::gemm`] describes the whole scheme.

use std::ops::Range;

use super::matrix::Output;
use super::microkernel::{Microkernel, WithMicrokernel};
use super::tile::STRIP_ROWS;
use super::{Product, Start};
use crate::simd::{Element, Real, Simd};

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

/// `width` columns of the right operand within one slab, from `column` on.
#[derive(Clone, Copy)]
pub struct Panel<T> {
    pub values: *const T,
    pub column: usize,
    pub width: usize,
}

impl<T: Real, O: Element<T>> WithMicrokernel<T> for &Block<'_, T, O> {
    type Result = ();
    type Output = O;

    #[inline(always)]
    fn run<S: Simd<Elem = T>, K: Microkernel<S>>(self, s: S) {
        K::multiply(s, self);
    }
}

impl<'a, T: Real, O: Element<T>> Block<'a, T, O> {
    #[inline(always)]
    pub fn panel(&self, index: usize) -> Panel<T> {
        let (right, columns) = (&self.product.right, self.columns(index..index + 1));
        let values = right.values[right.panels.position(&self.slab, index)..].as_ptr();
        Panel { values, column: columns.start, width: columns.len() }
    }

    /// A skip connection's values, if the product has one and this slab finishes the sums.
    #[inline(always)]
    pub fn residual(&self) -> Option<&'a [O]> {
        match self.product.start {
            Start::Residual { values, .. } if self.slab.end == self.product.panels().depth => {
                Some(values)
            }
            _ => None,
        }
    }

    /// The output's columns that these panels cover.
    #[inline(always)]
    pub fn columns(&self, panels: Range<usize>) -> Range<usize> {
        let padded = self.product.panels().columns(panels);
        padded.start..padded.end.min(self.output.width)
    }

    /// The memory that will most likely be needed after this block's.
    pub fn next(&self) -> &[T] {
        let layout = self.product.panels();
        let is_whole = self.slab.len() == layout.depth && self.panels.len() == layout.count;
        if let (true, Some(values)) = (is_whole, self.residual()) {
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
