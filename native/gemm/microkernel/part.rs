//! The loop that every microkernel's packing of a right operand goes through. It finds where each
//! block of the source is stored, and pads and orders the words as the microkernel's tile needs.

use std::ops::Range;

use crate::cpu::{SharedSlice, pieces};
use crate::gemm::Panels;
use crate::gemm::panels::MAX_PANEL_WIDTH;
use crate::simd::Real;

/// A source whose rows are contiguous is packed this many rows at a time, to stream through it.
pub(in crate::gemm) const STREAMED_ROWS: usize = 8;

/// Rows of some panels, which one thread packs.
pub(in crate::gemm) struct PackedPart<'a, T> {
    pub layout: &'a Panels,
    pub rows: Range<usize>,
    pub panels: Range<usize>,
    /// All of the packed matrix. No other thread touches this part of it.
    pub values: SharedSlice<'a, T>,
}

impl<T: Real> PackedPart<'_, T> {
    /// Gives `write` the rows and columns of each block of the source, and the block's words with
    /// their stride. A block lies within one slab of one panel.
    #[inline(always)]
    pub(super) fn for_each_block(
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
                    let words = layout.words(rows.len());
                    let len = stride
                        * match rows.end == slab.end {
                            true => {
                                layout.stored_rows(slab.len())
                                    - layout.words(rows.start - slab.start)
                            }
                            false => words,
                        };
                    // SAFETY: these rows of this panel are this thread's alone.
                    let target = unsafe {
                        std::slice::from_raw_parts_mut(self.values.checked_ptr(start, len), len)
                    };
                    let used = (words + layout.format.scale_words()) * stride;
                    write(rows.clone(), columns, &mut target[..used], stride);
                    target[used..].fill(T::ZERO);
                    if layout.shape.interleaves {
                        interleave(&mut target[..words.next_multiple_of(2) * stride], stride);
                    }
                }
            }
        }
    }
}

/// Rewrites each two rows of `stride` words so that a column's two words are neighbours.
fn interleave<T: Real>(words: &mut [T], stride: usize) {
    let mut copy = [T::ZERO; 2 * MAX_PANEL_WIDTH];
    for two_rows in words.chunks_exact_mut(2 * stride) {
        copy[..2 * stride].copy_from_slice(two_rows);
        for (column, pair) in two_rows.chunks_exact_mut(2).enumerate() {
            (pair[0], pair[1]) = (copy[column], copy[stride + column]);
        }
    }
}
