//! Sums down the columns of a tall matrix, as batch norm's statistics and bias gradients need. The
//! result has the same bits on any number of threads, because the rows are cut into parts by size
//! alone, and the parts' totals are added in a fixed order.

use std::ops::Range;

use crate::cpu::{Cpu, ELEMENT_WORK, Parts, pieces};
use crate::error::Result;
use crate::memory::Buffer;
use crate::simd::{Isa, MAX_LANES, Real, with_simd};

/// The fewest rows in a part: enough that clearing and adding its totals costs little beside
/// reading them.
const PART_LINES: usize = 256;
/// Memory bandwidth cannot feed more threads than this.
const MAX_PARTS: usize = 64;

/// A matrix of `len` elements in rows of `span`. The last row may be short.
#[derive(Clone, Copy)]
pub struct Columns {
    pub len: usize,
    pub span: usize,
    /// How many different sums each column has, such as of its values and of their squares.
    pub sums_per_column: usize,
}

/// The buffers for one part's sums. Each has `sums_per_column` rows of `span` values.
pub struct PartSums<'a, T> {
    /// Scratch space for partial sums in the layer's precision, before they are added to `totals`.
    /// It is not cleared.
    pub stretch: &'a mut [T],
    /// The part's result, which starts as zeros.
    pub totals: &'a mut [f64],
}

/// The buffers for computing column sums, which are kept from call to call.
#[derive(Default)]
pub struct ColumnSums<T: Real> {
    /// Each thread's [`PartSums::stretch`].
    stretches: Buffer<T>,
    /// Each part's [`PartSums::totals`].
    totals: Buffer<f64>,
}

impl<T: Real> ColumnSums<T> {
    /// Calls `add` with the elements of each part, and returns the sum of the parts' totals.
    pub fn compute(
        &mut self,
        cpu: &Cpu,
        Columns { len, span, sums_per_column }: Columns,
        add: impl Fn(Range<usize>, PartSums<T>) + Sync,
    ) -> Result<&[f64]> {
        let (lines, width) = (len.div_ceil(span), sums_per_column * span);
        let parts = Parts::at_most((lines / PART_LINES).clamp(2, MAX_PARTS), lines);
        let share = cpu.items_per_thread(parts.count(), len / parts.count() * ELEMENT_WORK);
        let shares = pieces(0..parts.count(), share);
        let within_share = |block: &Range<usize>| block.start / share == (block.end - 1) / share;
        // No two threads write to one cache line of these.
        let stride = width.next_multiple_of(MAX_LANES);
        let stretches = self.stretches.reserve(shares.len() * stride)?.chunks_mut(stride);
        let totals = self.totals.reserve(parts.count() * width)?;
        let buffers = stretches.zip(totals.chunks_mut(share * width));
        cpu.for_each(shares.zip(buffers), |(thread_parts, (stretch, totals))| {
            // The parts go in reverse, because the previous layer has left the end of the matrix in
            // the cache, and the next pass will begin at its start.
            for (part, totals) in thread_parts.clone().zip(totals.chunks_mut(width)).rev() {
                let lines = parts.items(part);
                totals.fill(0.0);
                let sums = PartSums { stretch: &mut stretch[..width], totals };
                add(lines.start * span..len.min(lines.end * span), sums);
            }
            // Each thread adds up its own parts, so that only the last few totals move between
            // cores.
            for block in blocks(parts)
                .filter(|block| within_share(block) && thread_parts.contains(&block.start))
            {
                add_halves(
                    cpu.isa,
                    &mut totals[(block.start - thread_parts.start) * width..],
                    block,
                    width,
                );
            }
        });
        for block in blocks(parts).filter(|block| !within_share(block)) {
            add_halves(cpu.isa, &mut totals[block.start * width..], block, width);
        }
        Ok(&totals[..width])
    }
}

/// The order in which parts are added: in pairs, then in pairs of pairs, and so on.
fn blocks(parts: Parts) -> impl Iterator<Item = Range<usize>> {
    (1..=parts.count().ilog2()).flat_map(move |level| pieces(0..parts.count(), 1 << level))
}

/// Adds the two halves of a block of parts, which `totals` starts with. The sum of each half is in
/// its first part, and the sum of the block ends up in the block's first part.
fn add_halves(isa: Isa, totals: &mut [f64], block: Range<usize>, width: usize) {
    let (first, second) = totals.split_at_mut(block.len() / 2 * width);
    with_simd!(isa, f64, |_s| for (total, term) in first[..width].iter_mut().zip(second) {
        *total += *term;
    });
}
