//! PyTorch's `Embedding` and `EmbeddingBag`, which look ids up in a [`crate::table`]. A task may
//! hold only some of the table's rows, and an id's *slot* is the position of its row among those.
//!
//! A thread writes whole output rows, and one thread adds up the gradient, so no result depends on
//! the thread count.

mod bag;
mod plain;

pub use bag::EmbeddingBag;
pub use plain::Embedding;

use super::{Needs, Options, Takes};
use crate::error::{Error, Result, require};
use crate::memory::Buffer;
use crate::table::{RowIndex, TableShape};

/// Stands for the slot of a padding id that is left out.
const SKIPPED: i32 = -1;

/// The options and the translation from ids to slots, which both layers share.
struct Lookup {
    shape: TableShape,
    padding: Option<i32>,
    frozen: bool,
    /// The slot of each id of the latest pass.
    slots: Buffer<i32>,
}

impl Lookup {
    fn new(options: &Options) -> Result<Self> {
        let shape = TableShape { count: options.size("count")?, width: options.size("width")? };
        let padding = options.optional_count("paddingIndex")?;
        require!(
            padding.is_none_or(|id| id < shape.count),
            "the option 'paddingIndex' must be below the count, {}",
            shape.count
        );
        Ok(Self {
            shape,
            padding: padding.map(|id| id as i32),
            frozen: options.flag("frozen"),
            slots: Buffer::default(),
        })
    }

    fn needs(options: &Options) -> Needs {
        Needs {
            takes: Takes::Ids,
            row_major: true,
            rereads_inputs: !options.flag("frozen"),
            ..Needs::default()
        }
    }

    /// Each id's slot, or [`SKIPPED`] for the id `skipped`. It checks every id before any is used.
    fn slots(&mut self, index: &RowIndex, ids: &[i32], skipped: Option<i32>) -> Result<&[i32]> {
        let slots = self.slots.reserve_with_slack(ids.len())?;
        for (slot, &id) in slots.iter_mut().zip(ids) {
            *slot = if Some(id) == skipped { SKIPPED } else { index.slot(id)? };
        }
        Ok(slots)
    }
}

fn no_table() -> Error {
    Error::Argument("an embedding layer needs a table; make it with one".into())
}
