//! Where each element of GEMM's packed right operand is stored.
//!
//! The operand's rows, its *depth*, are cut into *slabs*, and its columns into *panels* a few
//! vectors wide. It is stored in *words*: one float, or the two bfloat16 values or four bytes of a
//! column's neighbouring rows. A *strip* is the few rows of the left operand that are multiplied at
//! a time.

use std::marker::PhantomData;
use std::ops::Range;

use super::microkernel::{Format, Microkernel, TileShape, WithMicrokernel, dispatch, int8};
use crate::cpu::{Caches, Cpu, even_piece};
use crate::simd::{Isa, MAX_LANES, Real, Simd};

/// The most rows of a slab that is cut to fit L1, on any CPU.
pub(super) const MAX_SLAB_DEPTH: usize = 512;

/// The most columns of a panel, for any microkernel.
pub(super) const MAX_PANEL_WIDTH: usize = 4 * MAX_LANES;

/// How the depth is cut into slabs.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Slabs {
    /// A strip of the left operand and an AVX2 panel about fill L1.
    #[default]
    FillingL1,
    /// Slabs are half as deep, which suits a transposed left operand. L2 then holds more panels,
    /// over which the cost of copying each strip is spread.
    HalfOfL1,
    /// There is one slab, because partial sums cannot wait in an output of another type than
    /// theirs.
    WholeDepth,
}

/// How a `depth` by `width` matrix is cut: into slabs of rows, and each slab into panels of
/// columns. A panel is stored as one row of words after another, padded with zeros to whole vectors.
#[derive(Clone, Copy)]
pub struct Panels {
    pub(super) isa: Isa,
    pub(super) format: Format,
    pub(super) shape: TileShape,
    pub(super) depth: usize,
    pub(super) width: usize,
    pub(super) padded_width: usize,
    pub(super) slab_depth: usize,
    pub(super) panel_width: usize,
    /// The number of panels in a slab.
    pub(super) count: usize,
    /// The rows that share a word, a power of two. It is 1 once the depths count words.
    pub(super) rows_per_word: usize,
    /// The first column of the last panel.
    last_start: usize,
}

/// Asks a microkernel for the shape of its tiles.
struct ShapeQuery<T>(PhantomData<T>);

impl<T: Real> WithMicrokernel<T> for ShapeQuery<T> {
    type Result = TileShape;
    type Output = T;

    #[inline(always)]
    fn run<S: Simd<Elem = T>, K: Microkernel<S>>(self, _: S) -> TileShape {
        K::SHAPE
    }
}

impl Panels {
    /// The layout for a left operand of floats.
    pub fn of<T: Real>(isa: Isa, depth: usize, width: usize) -> Self {
        Self::new::<T>(isa, Format::for_floats::<T>(isa), [depth, width], Slabs::FillingL1)
    }

    #[inline]
    pub(super) fn new<T: Real>(
        isa: Isa,
        format: Format,
        [depth, width]: [usize; 2],
        slabs: Slabs,
    ) -> Self {
        assert!(depth > 0 && width > 0, "an empty matrix cannot be packed");
        assert!(format != Format::BFloat16 || isa.pairs(), "this CPU has no bfloat16 product");
        let isa = if format == Format::Int8 { int8::usable_for_int8(isa) } else { isa };
        let depth = if format == Format::Int8 {
            depth.next_multiple_of(int8::DEPTH_MULTIPLE)
        } else {
            depth
        };
        let shape @ TileShape { lanes, panel_vectors, .. } =
            dispatch(isa, format, ShapeQuery::<T>(PhantomData));
        let (vectors, rows_per_word) = (width.div_ceil(lanes), format.values_per_word());
        let count = vectors.div_ceil(panel_vectors);
        // A strip and an AVX2 panel together take roughly 128 bytes for each row of a slab.
        let filling_l1 = (Caches::of_this_cpu().l1_bytes / 128).min(MAX_SLAB_DEPTH);
        let most_words = match slabs {
            Slabs::FillingL1 => filling_l1.min(MAX_SLAB_DEPTH / rows_per_word),
            Slabs::HalfOfL1 => (filling_l1 / 2).min(MAX_SLAB_DEPTH / rows_per_word),
            Slabs::WholeDepth => depth,
        };
        let words = depth.div_ceil(rows_per_word);
        let slab_words = even_piece(words, most_words).next_multiple_of(shape.depth_multiple);
        Self {
            isa,
            format,
            shape,
            depth,
            width,
            padded_width: vectors * lanes,
            slab_depth: rows_per_word * slab_words.min(words),
            panel_width: panel_vectors * lanes,
            count,
            rows_per_word,
            // One vector across is too few sums to hide the FMA latency, so the last panel
            // borrows another from its neighbour.
            last_start: ((count - 1) * panel_vectors).min(vectors.saturating_sub(2)) * lanes,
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
        self.words(slab.start) * self.padded_width
            + self.stored_rows(slab.len()) * self.start(panel)
    }

    /// The words that hold this many rows of one column.
    #[inline(always)]
    pub(super) fn words(&self, rows: usize) -> usize {
        (rows + self.rows_per_word - 1) >> self.rows_per_word.trailing_zeros()
    }

    /// [`words`](Self::words), plus the two with which int8 turns a column's sums into floats,
    /// plus the microkernel's padding.
    #[inline(always)]
    pub(super) fn stored_rows(&self, rows: usize) -> usize {
        let spare = self.shape.depth_multiple - 1;
        (self.words(rows) + self.format.scale_words() + spare) & !spare
    }

    /// The same layout, for a left operand that already is in words.
    pub(super) fn counted_in_words(self) -> Self {
        let (depth, slab_depth) = (self.words(self.depth), self.words(self.slab_depth));
        Self { depth, slab_depth, rows_per_word: 1, ..self }
    }

    /// Whether there are enough panels to give each thread an even share.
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
        let parts = self.count.div_ceil(cpu.items_per_thread(self.count, panel_work));
        let nearest = move |part: usize| match part == parts {
            true => self.count,
            false => (self.padded_width * part / parts + self.panel_width / 2) / self.panel_width,
        };
        (0..parts).map(move |part| nearest(part)..nearest(part + 1))
    }

    pub fn depth(&self) -> usize {
        self.depth
    }

    /// The rows of a slab. Their products are summed apart from the others', so this decides the
    /// rounding.
    pub fn slab_depth(&self) -> usize {
        self.slab_depth
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// A panel's columns, padding included.
    #[inline(always)]
    pub fn columns_of(&self, panel: usize) -> Range<usize> {
        self.columns(panel..panel + 1)
    }

    /// Where a row of the panel with these columns is stored, for a caller that packs floats itself.
    #[inline(always)]
    pub fn offset(&self, row: usize, columns: Range<usize>) -> usize {
        let first = row - row % self.slab_depth;
        let slab_rows = self.slab_depth.min(self.depth - first);
        first * self.padded_width + slab_rows * columns.start + (row - first) * columns.len()
    }
}
