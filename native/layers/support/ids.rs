//! A batch of rows of 32-bit ids, in which each row may have any length. Embeddings read them, and
//! sequence layers take the lengths of their rows from them.

use std::ops::Range;

use crate::error::{Result, require};
use crate::memory::Buffer;

/// Row `r` has the ids from `starts[r]` up to `starts[r + 1]`.
#[derive(Default)]
pub struct IdRows {
    starts: Buffer<i32>,
    ids: Buffer<i32>,
    /// The buffers may be longer than these rows need.
    rows: usize,
}

impl IdRows {
    /// Replaces the rows. `fill` writes the `starts` row offsets and the `ids` ids, which are then
    /// checked. After a failure there are no rows.
    pub fn write(
        &mut self,
        starts: usize,
        ids: usize,
        fill: impl FnOnce(&mut [i32], &mut [i32]) -> Result<()>,
    ) -> Result<()> {
        self.rows = 0;
        require!(starts > 0, "there are no row starts; pass one for each row, and the end");
        let offsets = self.starts.reserve(starts)?;
        fill(offsets, self.ids.reserve_with_slack(ids)?)?;
        require!(
            offsets[0] >= 0 && offsets.is_sorted() && offsets[starts - 1] as usize <= ids,
            "the row starts must be in order, from 0 to at most {ids}"
        );
        self.rows = starts - 1;
        Ok(())
    }

    /// Fails unless there are at least `rows` rows.
    pub fn check(&self, rows: usize) -> Result<()> {
        let written = self.rows;
        require!(
            rows <= written,
            "the pass has {rows} rows, but its input has {written}; write them all"
        );
        Ok(())
    }

    /// Where the ids of these rows lie.
    #[inline(always)]
    pub fn span(&self, rows: Range<usize>) -> Range<usize> {
        match rows.is_empty() {
            true => 0..0,
            false => self.starts[rows.start] as usize..self.starts[rows.end] as usize,
        }
    }

    /// The ids of these rows, end to end.
    #[inline(always)]
    pub fn of(&self, rows: Range<usize>) -> &[i32] {
        &self.ids[self.span(rows)]
    }
}
