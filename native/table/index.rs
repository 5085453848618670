//! Finds a row of an embedding table by its id. A task may keep only some rows in memory, the
//! *resident* or held rows, and a row's *slot* is its position among those.

use hashbrown::HashMap;

use super::TableShape;
use crate::error::{Error, Result, require};
use crate::memory::Claim;

/// An upper bound on a hash map's bytes for each entry. A bucket takes 9 bytes: a key, a value and
/// a control byte. The buckets are at most 7/8 full, and their number is rounded up to a power of
/// two, which gives `9 * 8/7 * 2`.
const ENTRY_BYTES: u128 = 21;

/// The map from the ids of the resident rows to their slots.
pub struct RowIndex {
    shape: TableShape,
    /// If every row is resident, an id is its own slot, and `slots` is not used.
    all_resident: bool,
    /// It keeps its memory from one set of rows to the next.
    slots: HashMap<i32, i32>,
    /// Counts the map's memory towards the native limit.
    claim: Claim,
}

impl RowIndex {
    pub(super) fn new(shape: TableShape) -> Self {
        Self { shape, all_resident: false, slots: HashMap::new(), claim: Claim::default() }
    }

    pub fn shape(&self) -> TableShape {
        self.shape
    }

    /// The number of resident rows.
    pub fn resident_count(&self) -> usize {
        if self.all_resident { self.shape.count } else { self.slots.len() }
    }

    /// The slot of the row with this id. It fails if the id is out of range or the row is not
    /// resident.
    #[inline]
    pub fn slot(&self, id: i32) -> Result<i32> {
        self.check_range(id)?;
        if self.all_resident {
            return Ok(id);
        }
        self.slots.get(&id).copied().ok_or_else(|| {
            Error::Argument(format!(
                "the row of the id {id} is not held; hold it before reading it"
            ))
        })
    }

    pub(super) fn hold_all(&mut self) {
        self.all_resident = true;
    }

    /// Makes just these rows resident, in this order. After a failure no row is.
    pub(super) fn hold(&mut self, ids: &[i32]) -> Result<()> {
        self.all_resident = false;
        self.slots.clear();
        self.reserve(ids.len())?;
        self.insert(ids).inspect_err(|_| self.slots.clear())
    }

    fn insert(&mut self, ids: &[i32]) -> Result<()> {
        for (slot, &id) in ids.iter().enumerate() {
            self.check_range(id)?;
            let is_new = self.slots.insert(id, slot as i32).is_none();
            require!(is_new, "the id {id} is among the held rows twice; pass each once");
        }
        Ok(())
    }

    /// Makes room for `entries` ids, within the limit on native memory. Growing empties the map.
    fn reserve(&mut self, entries: usize) -> Result<()> {
        if entries > self.slots.capacity() {
            // The old map is freed first, so that both never exist together.
            self.slots = HashMap::new();
            self.claim = Claim::default();
            let bytes = entries as u128 * ENTRY_BYTES;
            let claim = Claim::of(bytes)?;
            self.slots.try_reserve(entries).map_err(|_| Error::Memory { bytes })?;
            self.claim = claim;
        }
        Ok(())
    }

    #[inline]
    fn check_range(&self, id: i32) -> Result<()> {
        // A negative id becomes a huge `usize` below, so it is refused too.
        let count = self.shape.count;
        require!(
            (id as usize) < count,
            "the id {id} is outside a table of {count} rows; use ids from 0 to {}, or a larger table",
            count - 1
        );
        Ok(())
    }
}
