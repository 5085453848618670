//! PyTorch's `EmbeddingBag`: the sum, mean or maximum of the table's rows for a *bag* of any number
//! of ids. Padding ids are left out, also from the mean's count, and a bag with no other ids gives
//! zeros.

use std::ops::Range;

use super::{Lookup, SKIPPED, no_table};
use crate::cpu::{ELEMENT_WORK, FlushDenormals};
use crate::error::{Result, require};
use crate::layers::support::ids::IdRows;
use crate::layers::{Backward, Declaration, Forward, Layer, Needs, Options, Sizes, Workspace};
use crate::simd::{Real, with_simd};
use crate::table::{RowGradient, TableShape, TrainedRows, prefetch_ahead, row_at};

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Sum,
    Mean,
    Max,
}

pub struct EmbeddingBag {
    lookup: Lookup,
    mode: Mode,
}

impl EmbeddingBag {
    pub fn new(options: &Options) -> Result<Self> {
        let (mean, max) = (options.flag("mean"), options.flag("max"));
        require!(!(mean && max), "an embedding bag has one mode; set 'mean' or 'max', not both");
        let mode = match (mean, max) {
            (true, _) => Mode::Mean,
            (_, true) => Mode::Max,
            _ => Mode::Sum,
        };
        Ok(Self { lookup: Lookup::new(options)?, mode })
    }
}

/// A batch's bags, with their ids looked up.
struct Bags<'a, T> {
    mode: Mode,
    ids: &'a IdRows,
    /// For each id of the batch, the position of its row in `values`, or [`SKIPPED`] for padding.
    slots: &'a [i32],
    /// The table's rows that are in memory.
    values: &'a [T],
}

impl<T: Real> Bags<'_, T> {
    /// Where a bag's ids lie in `slots`.
    #[inline(always)]
    fn span(&self, bag: usize) -> Range<usize> {
        let (first, span) = (self.ids.span(0..1).start, self.ids.span(bag..bag + 1));
        span.start - first..span.end - first
    }

    /// The places in `slots` of a bag's ids, without the padding.
    #[inline(always)]
    fn members(&self, bag: usize) -> impl Iterator<Item = usize> {
        self.span(bag).filter(|&at| self.slots[at] != SKIPPED)
    }

    #[inline(always)]
    fn reduce(&self, bag: usize, output: &mut [T]) {
        let (width, mut count) = (output.len(), 0);
        output.fill(T::ZERO);
        for at in self.members(bag) {
            prefetch_ahead(self.values, width, self.slots, at);
            let pairs = output.iter_mut().zip(row_at(self.values, self.slots[at], width));
            match self.mode {
                Mode::Max if count == 0 => pairs.for_each(|(y, &x)| *y = x),
                Mode::Max => pairs.for_each(|(y, &x)| *y = if x > *y { x } else { *y }),
                Mode::Sum | Mode::Mean => pairs.for_each(|(y, &x)| *y += x),
            }
            count += 1;
        }
        if self.mode == Mode::Mean && count > 1 {
            output.iter_mut().for_each(|y| *y /= T::of(f64::from(count)));
        }
    }

    /// The backward pass of a sum or a mean. It adds `dy` to the gradient of each of the bag's
    /// rows.
    #[inline(always)]
    fn spread(&self, bag: usize, dy: &[T], gradient: &mut RowGradient<T>) {
        let count = if self.mode == Mode::Mean { self.members(bag).count() } else { 1 };
        let scale = T::of(1.0 / count as f64);
        for at in self.members(bag) {
            gradient.prefetch_ahead(self.slots, at);
            let sums = gradient.touch(self.slots[at]);
            sums.iter_mut().zip(dy).for_each(|(sum, &dy)| *sum += dy * scale);
        }
    }

    /// The backward pass of a maximum. Each element of the output gradient, `unclaimed`, goes to
    /// the first row that has the maximum there, which is computed again into `largest`. The other
    /// rows were read too, so they get a gradient of zero and count as used in this batch.
    #[inline(always)]
    fn route(
        &self,
        bag: usize,
        unclaimed: &mut [T],
        largest: &mut [T],
        gradient: &mut RowGradient<T>,
    ) {
        self.reduce(bag, largest);
        for at in self.members(bag) {
            gradient.prefetch_ahead(self.slots, at);
            let compared = row_at(self.values, self.slots[at], largest.len()).iter().zip(&*largest);
            let sums = gradient.touch(self.slots[at]).iter_mut().zip(&mut *unclaimed);
            for ((sum, dy), (value, largest)) in sums.zip(compared) {
                // A maximum is NaN only if the first row is.
                if value == largest || largest.is_nan() {
                    *sum += std::mem::take(dy);
                }
            }
        }
    }
}

impl Declaration for EmbeddingBag {
    fn needs(options: &Options) -> Needs {
        Lookup::needs(options)
    }
}

impl<T: Real> Layer<T> for EmbeddingBag {
    fn sizes(&self) -> Sizes {
        Sizes { inputs: vec![0], output: self.lookup.shape.width, ..Sizes::default() }
    }

    fn table_shape(&self) -> Option<TableShape> {
        Some(self.lookup.shape)
    }

    fn forward(&mut self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
        let (cpu, width) = (&workspace.cpu, self.lookup.shape.width);
        let (table, ids) = (pass.table.ok_or_else(no_table)?, pass.inputs[0].ids()?);
        let slots = self.lookup.slots(table.index, ids.of(0..pass.rows), self.lookup.padding)?;
        let bags = Bags { mode: self.mode, ids, slots, values: table.values };
        let work = (slots.len().div_ceil(pass.rows) * width).saturating_mul(ELEMENT_WORK);
        let share = cpu.items_per_thread(pass.rows, work);
        cpu.for_each(pass.output.chunks_mut(share * width).enumerate(), |(part, output)| {
            let outputs = (part * share..).zip(output.chunks_mut(width));
            with_simd!(cpu.isa, T, |_s| for (bag, output) in outputs {
                bags.reduce(bag, output);
            });
        });
        Ok(())
    }

    fn backward(&mut self, workspace: &mut Workspace<T>, pass: Backward<T>) -> Result<()> {
        if self.lookup.frozen {
            return Ok(());
        }
        let TrainedRows { rows: table, gradient } = pass.table.ok_or_else(no_table)?;
        let (ids, width) = (pass.inputs[0].ids()?, self.lookup.shape.width);
        let slots = self.lookup.slots(table.index, ids.of(0..pass.rows), self.lookup.padding)?;
        let bags = Bags { mode: self.mode, ids, slots, values: table.values };
        let largest = workspace.scratch[0].values.reserve(width)?;
        gradient.reserve(slots.len())?;
        let _mode = FlushDenormals::new();
        let output_gradients = pass.output_gradient.chunks_mut(width).enumerate();
        with_simd!(workspace.cpu.isa, T, |_s| for (bag, dy) in output_gradients {
            match bags.mode {
                Mode::Max => bags.route(bag, dy, largest, gradient),
                Mode::Sum | Mode::Mean => bags.spread(bag, dy, gradient),
            }
        });
        Ok(())
    }
}
