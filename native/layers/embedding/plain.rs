//! PyTorch's `Embedding`: the output is the table's row for each id, one after another. The row of
//! the padding id is read but never trained. An id's *slot* is the position of its row among the
//! rows that are in memory.

use super::{Lookup, SKIPPED, no_table};
use crate::cpu::{ELEMENT_WORK, FlushDenormals};
use crate::error::{Result, require};
use crate::layers::support::ids::IdRows;
use crate::layers::{
    Backward, Declaration, Forward, Layer, Needs, Options, Sizes, Takes, Workspace,
    forward_in_any_element,
};
use crate::simd::{Element, Real, convert, with_simd};
use crate::table::{TableShape, TrainedRows, prefetch_ahead, row_at};

pub struct Embedding {
    lookup: Lookup,
    /// The number of ids in each input row. It is `None` for sequences, which may have any number,
    /// and get one output vector for each.
    length: Option<usize>,
}

impl Embedding {
    pub fn new(options: &Options) -> Result<Self> {
        let length = (!options.flag("sequence")).then(|| options.size("length")).transpose()?;
        require!(
            length.is_some() || options.find("length").is_none_or(|length| length == 1.0),
            "each step of a sequence is one id, so the option 'length' must be 1"
        );
        Ok(Self { lookup: Lookup::new(options)?, length })
    }

    fn checked_ids<'a>(&self, ids: &'a IdRows, rows: usize) -> Result<&'a [i32]> {
        let Some(length) = self.length else { return Ok(ids.of(0..rows)) };
        for row in 0..rows {
            let found = ids.span(row..row + 1).len();
            require!(
                found == length,
                "row {row} has {found} ids, but the embedding takes {length}; pad the rows, or use \
                 an embedding bag"
            );
        }
        Ok(ids.of(0..rows))
    }

    fn run<T: Real, V: Element<T>>(
        &mut self,
        workspace: &mut Workspace<T>,
        pass: Forward<T, V>,
    ) -> Result<()> {
        let (cpu, width) = (&workspace.cpu, self.lookup.shape.width);
        let table = pass.table.ok_or_else(no_table)?;
        let ids = self.checked_ids(pass.inputs[0].ids()?, pass.rows)?;
        let slots = self.lookup.slots(table.index, ids, None)?;
        let share = cpu.items_per_thread(slots.len(), width * ELEMENT_WORK);
        let parts = slots.chunks(share).zip(pass.output.chunks_mut(share * width));
        cpu.for_each(parts, |(slots, output)| {
            let rows = slots.iter().zip(output.chunks_mut(width)).enumerate();
            with_simd!(cpu.isa, T, |s| for (at, (&slot, output)) in rows {
                prefetch_ahead(table.values, width, slots, at);
                convert(s, row_at(table.values, slot, width), output);
            });
        });
        Ok(())
    }
}

impl Declaration for Embedding {
    fn needs(options: &Options) -> Needs {
        match options.flag("sequence") {
            // The ids also say where each sequence ends, so even a frozen layer reads them again.
            true => Needs {
                takes: Takes::Steps,
                rereads_inputs: true,
                offers_bfloat16: true,
                ..Lookup::needs(options)
            },
            false => Lookup::needs(options),
        }
    }
}

impl<T: Real> Layer<T> for Embedding {
    fn sizes(&self) -> Sizes {
        let output = self.length.unwrap_or(1) * self.lookup.shape.width;
        // A sequence of ids has no fixed size, so the 0 only holds its place.
        Sizes { inputs: vec![self.length.unwrap_or(0)], output, ..Sizes::default() }
    }

    fn table_shape(&self) -> Option<TableShape> {
        Some(self.lookup.shape)
    }

    forward_in_any_element!(run);

    fn backward(&mut self, workspace: &mut Workspace<T>, pass: Backward<T>) -> Result<()> {
        if self.lookup.frozen {
            return Ok(());
        }
        let TrainedRows { rows: table, gradient } = pass.table.ok_or_else(no_table)?;
        let ids = self.checked_ids(pass.inputs[0].ids()?, pass.rows)?;
        let output_gradients = pass.output_gradient.chunks(self.lookup.shape.width);
        let slots = self.lookup.slots(table.index, ids, self.lookup.padding)?;
        gradient.reserve(slots.len())?;
        let _flush_denormals = FlushDenormals::new();
        with_simd!(workspace.cpu.isa, T, |_s| for (at, dy) in output_gradients.enumerate() {
            gradient.prefetch_ahead(slots, at);
            if slots[at] != SKIPPED {
                gradient.touch(slots[at]).iter_mut().zip(dy).for_each(|(sum, &dy)| *sum += dy);
            }
        });
        Ok(())
    }
}
