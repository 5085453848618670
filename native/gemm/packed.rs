//! The right-hand operand, rearranged into the order in which the tiles read it.

use std::ops::Range;

use super::matrix::Matrix;
use super::tile;
use crate::cpu::{Caches, Cpu, ELEMENT_WORK, Shared, even_piece, pieces, read_ahead};
use crate::error::{Result, element_count};
use crate::memory::Buffer;
use crate::simd::{Isa, MAX_LANES, Real, Simd, with_simd};

/// The most rows of a slab on any CPU.
pub(super) const MAX_SLAB_DEPTH: usize = 512;

/// A source with consecutive columns is read this many rows at a time, to stream through it.
const BAND: usize = 8;

/// How a `depth` by `width` matrix is cut: into slabs of rows, and each slab into panels of
/// columns. A panel is stored row after row, padded with zeros to whole vectors. In bfloat16,
/// a stored row holds two of the matrix.
#[derive(Clone, Copy)]
pub struct Panels {
    pub(super) isa: Isa,
    pub(super) depth: usize,
    pub(super) width: usize,
    pub(super) padded_width: usize,
    pub(super) slab_depth: usize,
    pub(super) panel_width: usize,
    pub(super) count: usize,
    pub(super) pairs: bool,
    /// Whether both operands came as [`Real::pair`]s, so that nothing is left to round.
    pub(super) came_paired: bool,
    last_start: usize,
}

impl Panels {
    pub fn of<T: Real>(isa: Isa, depth: usize, width: usize) -> Self {
        Self::cut::<T>(isa, depth, width, false)
    }

    /// The most columns of one panel. A matrix of one panel is stored row after row.
    #[inline(always)]
    pub fn full_width<S: Simd>(_: S) -> usize {
        tile::panel_vectors::<S>() * S::LANES
    }

    fn cut<T: Real>(isa: Isa, depth: usize, width: usize, shallow: bool) -> Self {
        assert!(depth > 0 && width > 0, "an empty matrix cannot be packed");
        // A strip and an AVX2 panel of this depth about fill L1.
        let deepest = (Caches::of_this_cpu().l1_bytes / 128).min(MAX_SLAB_DEPTH);
        let slab_limit = if shallow { deepest / 2 } else { deepest };
        with_simd!(isa, T, |s| Self::new(s, isa, depth, width, slab_limit))
    }

    #[inline(always)]
    fn new<S: Simd>(_: S, isa: Isa, depth: usize, width: usize, slab_limit: usize) -> Self {
        let vectors = width.div_ceil(S::LANES);
        let full = tile::panel_vectors::<S>();
        let count = vectors.div_ceil(full);
        let pairs = S::PAIRS && isa.pairs();
        Self {
            isa,
            pairs,
            came_paired: false,
            depth,
            width,
            padded_width: vectors * S::LANES,
            slab_depth: match pairs {
                true => 2 * even_piece(depth.div_ceil(2), slab_limit.min(MAX_SLAB_DEPTH / 2)),
                false => even_piece(depth, slab_limit),
            },
            panel_width: full * S::LANES,
            count,
            // One vector across is too few sums to hide the FMA latency, so the last panel
            // borrows another from its neighbour.
            last_start: ((count - 1) * full).min(vectors.saturating_sub(2)) * S::LANES,
        }
    }

    #[inline(always)]
    fn start(&self, panel: usize) -> usize {
        match panel == self.count {
            true => self.padded_width,
            false => self.last_start.min(panel * self.panel_width),
        }
    }

    /// The columns that these panels cover, padding included.
    #[inline(always)]
    pub(super) fn columns(&self, panels: Range<usize>) -> Range<usize> {
        self.start(panels.start)..self.start(panels.end)
    }

    /// Where a panel of a slab is stored.
    #[inline(always)]
    pub(super) fn position(&self, slab: &Range<usize>, panel: usize) -> usize {
        self.stored(slab.start) * self.padded_width + self.stored(slab.len()) * self.start(panel)
    }

    /// The stored rows that hold so many of the matrix.
    #[inline(always)]
    pub(super) fn stored(&self, rows: usize) -> usize {
        if self.pairs { rows.div_ceil(2) } else { rows }
    }

    pub(super) fn divides_among(&self, cpu: &Cpu) -> bool {
        self.count >= 4 * cpu.threads()
    }

    /// The panels of each thread, when an element costs `work` multiply-adds.
    pub(super) fn parts(
        &self,
        cpu: &Cpu,
        work: usize,
    ) -> impl ExactSizeIterator<Item = Range<usize>> {
        let panel_work = work.saturating_mul(self.depth * self.panel_width);
        let parts = self.count.div_ceil(cpu.share(self.count, panel_work));
        let nearest = move |part: usize| match part == parts {
            true => self.count,
            false => (self.padded_width * part / parts + self.panel_width / 2) / self.panel_width,
        };
        (0..parts).map(move |part| nearest(part)..nearest(part + 1))
    }

    /// The rows whose products are summed apart from the others'.
    pub fn slab_depth(&self) -> usize {
        self.slab_depth
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// A panel's columns, for a caller that packs by itself.
    pub fn columns_of(&self, panel: usize) -> Range<usize> {
        self.columns(panel..panel + 1)
    }

    /// Where a row of the panel with these columns is stored, when there are no pairs.
    #[inline(always)]
    pub fn offset(&self, row: usize, columns: Range<usize>) -> usize {
        let first = row - row % self.slab_depth;
        let slab_rows = self.slab_depth.min(self.depth - first);
        first * self.padded_width + slab_rows * columns.start + (row - first) * columns.len()
    }
}

/// A product's right operand.
#[derive(Clone, Copy)]
pub struct Right<'a, T> {
    pub(super) values: &'a [T],
    pub(super) panels: Panels,
}

impl<'a, T> Right<'a, T> {
    pub fn new(values: &'a [T], panels: Panels) -> Self {
        assert!(values.len() / panels.padded_width >= panels.stored(panels.depth));
        Self { values, panels }
    }

    /// For a left operand of [`Real::pair`]s. These values are pairs too: either their source's
    /// were, or packing made them.
    pub fn of_pairs(self, isa: Isa) -> Self {
        assert!(isa.pairs() && isa.exact() == self.panels.isa.exact());
        let [depth, slab_depth] =
            [self.panels.depth, self.panels.slab_depth].map(|rows| self.panels.stored(rows));
        let panels = Panels { depth, slab_depth, pairs: false, came_paired: true, ..self.panels };
        Self { panels, ..self }
    }
}

/// A packed matrix. Packing again reuses its memory.
#[derive(Default)]
pub struct Packed<T: Real> {
    values: Buffer<T>,
    panels: Option<Panels>,
    shallow: bool,
}

impl<T: Real> Packed<T> {
    /// For a transposed left operand. Shallower slabs let L2 hold more panels, over which the
    /// cost of copying each strip is spread.
    pub fn shallow() -> Self {
        Self { shallow: true, ..Self::default() }
    }

    pub fn right(&self) -> Right<'_, T> {
        Right::new(&self.values, self.panels.expect("the right operand was never packed"))
    }

    /// Makes room, so that packing a matrix of up to this size allocates nothing.
    pub fn reserve(&mut self, isa: Isa, depth: usize, width: usize) -> Result<()> {
        self.prepare(isa, depth, width)?;
        self.panels = None;
        Ok(())
    }

    /// Packs on the calling thread.
    pub fn pack(&mut self, isa: Isa, source: Matrix<T>) -> Result<()> {
        let (panels, values) = self.prepare(isa, source.rows.len(), source.columns.len())?;
        pack_part(&panels, source, (0..panels.depth, 0..panels.count), Shared::new(values));
        Ok(())
    }

    pub fn pack_on(&mut self, cpu: &Cpu, source: Matrix<T>) -> Result<()> {
        let (panels, values) = self.prepare(cpu.isa, source.rows.len(), source.columns.len())?;
        let values = Shared::new(values);
        // Transposed weights are packed by the thread that updated them, and will use them.
        if panels.divides_among(cpu) && !source.columns.is_run(0..panels.width) {
            cpu.for_each(panels.parts(cpu, ELEMENT_WORK), |own| {
                pack_part(&panels, source, (0..panels.depth, own), values)
            });
        } else {
            let bands = cpu.share(panels.depth.div_ceil(BAND), BAND * panels.width * ELEMENT_WORK);
            cpu.for_each(pieces(0..panels.depth, bands * BAND), |rows| {
                pack_part(&panels, source, (rows, 0..panels.count), values)
            });
        }
        Ok(())
    }

    fn prepare(&mut self, isa: Isa, depth: usize, width: usize) -> Result<(Panels, &mut [T])> {
        let panels = Panels::cut::<T>(isa, depth, width, self.shallow);
        self.panels = None;
        let len = element_count(&[panels.stored(panels.depth), panels.padded_width])?;
        let values = self.values.reserve(len)?;
        self.panels = Some(panels);
        Ok((panels, values))
    }
}

/// Packs these rows, from an even one on, of these panels. No other thread has any of them.
fn pack_part<T: Real>(
    panels: &Panels,
    source: Matrix<T>,
    (rows, own): (Range<usize>, Range<usize>),
    packed: Shared<T>,
) {
    let streams = panels.pairs || (own.len() > 1 && source.columns.is_run(0..panels.width));
    let mut unpaired = [T::ZERO; BAND * tile::MAX_VECTORS * MAX_LANES];
    with_simd!(panels.isa, T, |s| for slab in pieces(0..panels.depth, panels.slab_depth) {
        let within = slab.start.max(rows.start)..slab.end.min(rows.end);
        for rows in pieces(within, if streams { BAND } else { slab.len() }) {
            for panel in own.clone() {
                let padded = panels.columns(panel..panel + 1);
                let (columns, stride) = (padded.start..padded.end.min(panels.width), padded.len());
                let start =
                    panels.position(&slab, panel) + panels.stored(rows.start - slab.start) * stride;
                let len = panels.stored(rows.len()) * stride;
                // SAFETY: these rows of this panel are this thread's alone.
                let target =
                    unsafe { std::slice::from_raw_parts_mut(packed.reach(start, len), len) };
                let copy = if panels.pairs { &mut unpaired[..] } else { &mut *target };
                copy_block(s, source, rows.clone(), columns, copy, stride);
                if s.pairs() && panels.pairs {
                    unpaired[rows.len() * stride..BAND * stride].fill(T::ZERO);
                    for (line, two) in target.chunks_mut(stride).zip(unpaired.chunks(2 * stride)) {
                        for at in s.steps(stride) {
                            s.write(
                                line,
                                at,
                                s.pair_across(s.read(two, at), s.read(two, stride + at)),
                            );
                        }
                    }
                }
            }
        }
    });
}

/// Copies a block of `source` into rows of `stride` elements, a whole number of vectors.
#[inline(always)]
fn copy_block<S: Simd>(
    s: S,
    source: Matrix<S::Elem>,
    rows: Range<usize>,
    columns: Range<usize>,
    target: &mut [S::Elem],
    stride: usize,
) {
    assert!(rows.end <= source.rows.len() && columns.end <= source.columns.len());
    let target = &mut target[..rows.len() * stride];
    if source.columns.is_run(columns.clone()) {
        let first = source.columns.offset(columns.start);
        let (whole, edge) = (columns.len() / S::LANES * S::LANES, columns.len() % S::LANES);
        assert!(columns.len().next_multiple_of(S::LANES) <= stride);
        for (row, line) in rows.zip(target.chunks_exact_mut(stride)) {
            // SAFETY: these are consecutive elements of the matrix, and the line has whole vectors.
            unsafe {
                let (from, to) =
                    (source.start.add(source.rows.offset(row) + first), line.as_mut_ptr());
                for at in s.steps(whole) {
                    read_ahead(std::slice::from_raw_parts(from, whole), at);
                    s.store(to.add(at), s.load(from.add(at)));
                }
                if edge > 0 {
                    s.store(to.add(whole), s.load_first(from.add(whole), edge));
                }
            }
        }
    } else {
        let mut offsets = [0; tile::MAX_VECTORS * MAX_LANES];
        let offsets = &mut offsets[..columns.len()];
        for (offset, column) in offsets.iter_mut().zip(columns) {
            *offset = source.columns.offset(column);
        }
        // A transposed source moves in squares, as far as they go.
        let in_squares = if source.rows.is_run(rows.clone()) { rows.len() / 8 * 8 } else { 0 };
        let (squares, rest) = offsets.as_chunks::<8>();
        for (index, (row, line)) in rows.clone().zip(target.chunks_exact_mut(stride)).enumerate() {
            let done = if index < in_squares { offsets.len() - rest.len() } else { 0 };
            if done < stride {
                s.write(line, stride - S::LANES, s.constant(0.0));
                let row = source.rows.offset(row);
                for (value, offset) in line[done..].iter_mut().zip(&offsets[done..]) {
                    // SAFETY: this is an element of the matrix.
                    *value = unsafe { *source.start.add(row + offset) };
                }
            }
        }
        for (square, offsets) in squares.iter().enumerate() {
            for index in (0..in_squares).step_by(8) {
                let row = source.rows.offset(rows.start + index);
                let sources = offsets.map(|offset| source.start.wrapping_add(row + offset));
                // SAFETY: these are eight rows of eight columns, in the matrix and in the target.
                unsafe {
                    s.transpose_eight(
                        sources,
                        target.as_mut_ptr().add(index * stride + 8 * square),
                        stride,
                    )
                };
            }
        }
    }
}
