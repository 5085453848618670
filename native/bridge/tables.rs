//! The JNI exports that make embedding tables, choose the rows that they hold, and copy their
//! gradients to and from tensors.
//!
//! A task may keep only some of a table's rows in memory. Those are its *held* rows, which
//! [`crate::table`] calls resident.

use std::sync::{Arc, RwLock};

use jni::Env;
use jni::objects::JIntArray;
use jni::sys::{jboolean, jint};

use super::handles::{self, Id, SharedTensor};
use super::{count, exports, typed};
use crate::error::Result;
use crate::memory::{Buffer, Tensor};
use crate::simd::Real;
use crate::table::{ResidentRows, Table, TableShape, TrainedRows};

exports! {
    fn create_table(_, double: jboolean, rows: jint, width: jint) -> Id {
        let shape = TableShape { count: count(rows)?, width: count(width)? };
        if double { create::<f64>(shape) } else { create::<f32>(shape) }
    }

    // This and `hold_rows` make the tensor `values` the storage of the held rows. It is shared, not
    // copied.
    fn hold_all(_, table: Id, values: Id) -> () {
        typed!(table, run_hold_all(table, values))
    }

    fn hold_rows(env, table: Id, ids: JIntArray<'local>, values: Id) -> () {
        typed!(table, run_hold_rows(env, table, &ids, values))
    }

    // This and `set_row_gradient` copy a dense gradient, with a row for each held row.
    fn read_row_gradient(_, table: Id, target: Id) -> () {
        typed!(table, read_gradient(table, target))
    }

    fn set_row_gradient(_, table: Id, source: Id) -> () {
        typed!(table, set_gradient(table, source))
    }

    fn zero_row_gradient(_, table: Id) -> () {
        typed!(table, zero_gradient(table))
    }
}

/// The object behind a table's handle: the table, and the tensor with its held rows' weights.
pub struct BoundTable<T: Real> {
    pub table: Table<T>,
    pub values: SharedTensor<T>,
    /// Room for the ids that `hold_rows` copies from the JVM, which each call reuses.
    ids: Buffer<i32>,
}

pub type SharedTable<T> = Arc<RwLock<BoundTable<T>>>;

/// The table behind a handle.
pub fn shared<T: Real>(table: Id) -> Result<SharedTable<T>> {
    handles::get(table, "table")
}

/// Locks the held rows of a layer's table, and runs the forward pass `pass` on them. A layer
/// without a table gets `None`.
pub fn with_held_rows<T: Real>(
    table: Option<&SharedTable<T>>,
    pass: impl FnOnce(Option<ResidentRows<T>>) -> Result<()>,
) -> Result<()> {
    let Some(table) = table else { return pass(None) };
    let BoundTable { table, values, .. } = &*handles::read(table)?;
    let values = handles::read(values)?;
    pass(Some(table.rows(values.slice(0, table.resident_len())?)))
}

/// [`with_held_rows`] for a backward pass, which also gets the rows' gradient to add to.
pub fn with_trained_rows<T: Real>(
    table: Option<&SharedTable<T>>,
    pass: impl FnOnce(Option<TrainedRows<T>>) -> Result<()>,
) -> Result<()> {
    let Some(table) = table else { return pass(None) };
    let BoundTable { table, values, .. } = &mut *handles::write(table)?;
    let values = handles::read(values)?;
    let values = values.slice(0, table.resident_len())?;
    pass(Some(table.trained_rows(values)))
}

fn create<T: Real>(shape: TableShape) -> Result<Id> {
    Ok(handles::insert::<T>(RwLock::new(BoundTable::<T> {
        table: Table::new(shape)?,
        values: Arc::new(RwLock::new(Tensor::zeroed(0)?)),
        ids: Buffer::default(),
    })))
}

/// The tensor behind `values`, once it is known to have room for these rows.
fn storage<T: Real>(values: Id, rows: usize, width: usize) -> Result<SharedTensor<T>> {
    let values = handles::tensor::<T>(values)?;
    handles::read(&values)?.slice(0, rows * width)?;
    Ok(values)
}

fn run_hold_all<T: Real>(table: Id, values: Id) -> Result<()> {
    let bound = shared::<T>(table)?;
    let bound = &mut *handles::write(&bound)?;
    let TableShape { count, width } = bound.table.shape();
    bound.values = storage(values, count, width)?;
    bound.table.hold_all();
    Ok(())
}

fn run_hold_rows<T: Real>(env: &Env, table: Id, ids: &JIntArray, values: Id) -> Result<()> {
    let bound = shared::<T>(table)?;
    let bound = &mut *handles::write(&bound)?;
    let values = storage(values, ids.len(env)?, bound.table.shape().width)?;
    let copied_ids = bound.ids.reserve_with_slack(ids.len(env)?)?;
    ids.get_region(env, 0, copied_ids)?;
    bound.values = values;
    bound.table.hold(copied_ids)
}

fn read_gradient<T: Real>(table: Id, target: Id) -> Result<()> {
    let (bound, target) = (shared::<T>(table)?, handles::tensor::<T>(target)?);
    let table = &handles::read(&bound)?.table;
    table.gradient().read(handles::write(&target)?.slice_mut(0, table.resident_len())?);
    Ok(())
}

fn set_gradient<T: Real>(table: Id, source: Id) -> Result<()> {
    let (bound, source) = (shared::<T>(table)?, handles::tensor::<T>(source)?);
    let table = &mut handles::write(&bound)?.table;
    let source = handles::read(&source)?;
    let source = source.slice(0, table.resident_len())?;
    table.gradient_mut().set(source)
}

fn zero_gradient<T: Real>(table: Id) -> Result<()> {
    let bound = shared::<T>(table)?;
    handles::write(&bound)?.table.gradient_mut().clear();
    Ok(())
}
