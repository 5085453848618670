//! Packs GEMM's right operand, which is usually a layer's weights: copies it into the order in
//! which the innermost loop reads it. [`Panels`] describes that order.

use super::matrix::Matrix;
use super::microkernel::{
    Format, Microkernel, PackedPart, STREAMED_ROWS, WithMicrokernel, dispatch, int8,
};
use super::panels::{Panels, Slabs};
use crate::cpu::{Cpu, ELEMENT_WORK, SharedSlice, pieces};
use crate::error::{Result, element_count, require};
use crate::memory::Buffer;
use crate::simd::{Isa, Real, Simd};

/// A view of a product's packed right operand.
#[derive(Clone, Copy)]
pub struct Right<'a, T> {
    pub(super) values: &'a [T],
    pub(super) panels: Panels,
}

impl<'a, T> Right<'a, T> {
    pub fn new(values: &'a [T], panels: Panels) -> Self {
        assert!(values.len() / panels.padded_width >= panels.stored_rows(panels.depth));
        Self { values, panels }
    }

    /// Views this operand as bfloat16, for a left operand whose floats each hold a [`Real::pair`]
    /// of bfloat16 values. Its own values must be such pairs too: either their source's were, or
    /// packing made them.
    pub fn of_pairs(self, isa: Isa) -> Self {
        assert!(isa.pairs() && isa.exact() == self.panels.isa.exact());
        let mut panels = self.panels.counted_in_words();
        // Floats are packed for vector instructions, and a matrix unit needs another layout.
        if panels.format == Format::Float {
            panels.isa = panels.isa.on_vectors();
        }
        panels.format = Format::BFloat16;
        Self { panels, ..self }
    }

    /// Views this operand's floats as words of two 16-bit integers, for a left operand
    /// [of such words](Matrix::of_integer_pairs).
    pub fn of_integer_pairs(self, isa: Isa) -> Self {
        assert!(isa.pairs_integers() && isa.exact() == self.panels.isa);
        assert_eq!(self.panels.format, Format::Float);
        let mut panels = self.panels;
        panels.format = Format::Int16;
        Self { panels, ..self }
    }
}

/// A packed matrix. Packing again reuses its memory.
#[derive(Default)]
pub struct Packed<T: Real> {
    values: Buffer<T>,
    panels: Option<Panels>,
    /// How many of its rows a product sums at a time.
    slabs: Slabs,
}

impl<T: Real> Packed<T> {
    /// An empty one whose products sum half as many rows at a time. That is faster with a
    /// transposed left operand.
    pub fn shallow() -> Self {
        Self { slabs: Slabs::HalfOfL1, ..Self::default() }
    }

    pub fn right(&self) -> Right<'_, T> {
        Right::new(&self.values, self.panels.expect("the right operand was never packed"))
    }

    /// Makes room, so that packing a matrix of up to this size allocates nothing.
    pub fn reserve(&mut self, isa: Isa, depth: usize, width: usize) -> Result<()> {
        self.allocate(self.layout(isa, Format::Float, [depth, width]))?;
        self.panels = None;
        Ok(())
    }

    /// Packs for a left operand of floats, on the calling thread.
    pub fn pack(&mut self, isa: Isa, source: Matrix<T>) -> Result<()> {
        let layout = &self.layout(isa, Format::Float, source.shape());
        let values = self.allocate(*layout)?;
        pack(source, PackedPart { layout, rows: 0..layout.depth, panels: 0..layout.count, values });
        Ok(())
    }

    /// Packs for a left operand of floats, on all threads.
    pub fn pack_on(&mut self, cpu: &Cpu, source: Matrix<T>) -> Result<()> {
        self.pack_for(cpu, source, Format::Float)
    }

    /// Packs for a left operand in the format `left`, on all threads.
    pub fn pack_for(&mut self, cpu: &Cpu, source: Matrix<T>, left: Format) -> Result<()> {
        require!(
            left != Format::Int8 || source.rows.len() <= int8::MAX_DEPTH,
            "int8 takes up to {} inputs; use float",
            int8::MAX_DEPTH
        );
        let layout = &self.layout(cpu.isa, left, source.shape());
        let values = self.allocate(*layout)?;
        // Transposed weights are divided by columns, so that a thread packs those that it has
        // updated and will multiply by.
        let is_transposed = !source.columns.is_run(0..layout.width);
        if left == Format::Int8 || (is_transposed && layout.divides_among(cpu)) {
            cpu.for_each(layout.parts(cpu, ELEMENT_WORK), |panels| {
                pack(source, PackedPart { layout, rows: 0..layout.depth, panels, values })
            });
        } else {
            let work = STREAMED_ROWS * layout.width * ELEMENT_WORK;
            let share =
                STREAMED_ROWS * cpu.items_per_thread(layout.depth.div_ceil(STREAMED_ROWS), work);
            cpu.for_each(pieces(0..layout.depth, share), |rows| {
                pack(source, PackedPart { layout, rows, panels: 0..layout.count, values })
            });
        }
        Ok(())
    }

    fn layout(&self, isa: Isa, left: Format, shape: [usize; 2]) -> Panels {
        match left {
            Format::Float => Panels::new::<T>(isa, Format::for_floats::<T>(isa), shape, self.slabs),
            _ => Panels::new::<T>(isa, left, shape, Slabs::WholeDepth),
        }
    }

    fn allocate(&mut self, panels: Panels) -> Result<SharedSlice<'_, T>> {
        self.panels = None;
        let len = element_count(&[panels.stored_rows(panels.depth), panels.padded_width])?;
        let values = self.values.reserve(len)?;
        self.panels = Some(panels);
        Ok(SharedSlice::new(values))
    }
}

fn pack<T: Real>(source: Matrix<T>, part: PackedPart<T>) {
    dispatch(part.layout.isa, part.layout.format, Packing(source, part));
}

/// The job of packing a part of a source, which `dispatch` gives its microkernel.
struct Packing<'a, 'b, T>(Matrix<'a, T>, PackedPart<'b, T>);

impl<T: Real> WithMicrokernel<T> for Packing<'_, '_, T> {
    type Result = ();
    type Output = T;

    #[inline(always)]
    fn run<S: Simd<Elem = T>, K: Microkernel<S>>(self, s: S) {
        K::pack(s, self.0, self.1);
    }
}
