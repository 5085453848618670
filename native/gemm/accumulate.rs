//! Matrix products that are added to the output and use their right operand only once, as weight
//! gradients do. Each thread packs (rearranges) just the part of that operand that it is about to
//! read, so the packed copy never leaves its cache.

use super::{Axis, Matrix, Output, Packed, Product, Start, TILE_ROWS};
use crate::cpu::{Caches, Cpu, SharedSlice, even_piece, pieces};
use crate::error::Result;
use crate::simd::{MAX_LANES, Real};

/// The most rows of the right operand that are packed and summed at a time. This decides how the
/// sums are rounded, so it depends neither on the threads nor on the caches.
const DEPTH_AT_ONCE: usize = 160;

/// The rows that a thread needs to repay packing all columns for itself.
const ROWS_TO_PAY: usize = 128;

/// Adds `left * right` to `output`, which is row-major. `packs` has a buffer for each thread to
/// pack into.
pub fn add_product<'a, T: Real>(
    cpu: &Cpu,
    packs: impl ExactSizeIterator<Item = &'a mut Packed<T>> + Send,
    [left, right]: [Matrix<T>; 2],
    output: &mut [T],
) -> Result<()> {
    let (height, depth, width) = (left.rows.len(), right.rows.len(), right.columns.len());
    assert_eq!((left.columns.len(), output.len()), (depth, height * width));
    // Threads divide the rows, as the optimiser will. A wide product with too few rows for that is
    // divided by columns.
    let is_wide = width >= height.max(4 * MAX_LANES * cpu.threads());
    let (rows_each, columns_each) = match is_wide && height < ROWS_TO_PAY * cpu.threads() {
        true => (
            height,
            MAX_LANES * cpu.items_per_thread(width.div_ceil(MAX_LANES), MAX_LANES * depth * height),
        ),
        false => (
            TILE_ROWS * cpu.items_per_thread(height.div_ceil(TILE_ROWS), TILE_ROWS * depth * width),
            width,
        ),
    };
    let across = width.div_ceil(columns_each);
    let (slab_depth, output) = (even_piece(depth, DEPTH_AT_ONCE), SharedSlice::new(output));
    let cached_columns = Caches::of_this_cpu().l2_bytes / 2 / size_of::<T>() / slab_depth;
    let parts = across * height.div_ceil(rows_each);
    assert!(packs.len() >= parts);
    cpu.try_for_each(packs.take(parts).enumerate(), |(part, packed)| {
        let (top, first) = (part / across * rows_each, part % across * columns_each);
        let (rows, thread_columns) =
            (top..height.min(top + rows_each), first..width.min(first + columns_each));
        // A multiple of `3 * MAX_LANES` columns fills whole vectors on any CPU.
        let block =
            even_piece(thread_columns.len(), cached_columns).next_multiple_of(3 * MAX_LANES);
        for columns in pieces(thread_columns, block) {
            for slab in pieces(0..depth, slab_depth) {
                packed.pack(cpu.isa, right.part(slab.clone(), columns.clone()))?;
                let lines = Axis::Strided { len: rows.len(), stride: width };
                // SAFETY: no other part has these rows of these columns.
                let target = unsafe {
                    Output::within(output, top * width + columns.start, lines, columns.len())
                };
                let next = right.part(slab.end..depth.min(slab.end + slab_depth), columns.clone());
                Product::new(left.part(rows.clone(), slab), packed.right(), Start::Output)
                    .compute_before(target, next.contiguous().unwrap_or_default());
            }
        }
        Ok(())
    })
}
