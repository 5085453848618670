//! A layer's inputs, which are dense tensors, sparse rows or lists of ids. This has the JNI exports
//! that make the last two, and finds the values behind any input's handle for a forward or backward
//! pass.

use std::sync::{Arc, RwLock, RwLockReadGuard};

use jni::Env;
use jni::objects::JIntArray;
use jni::sys::jboolean;

use super::handles::{self, Id, SharedTensor};
use super::{exports, typed};
use crate::error::{Result, element_count, require};
use crate::layers::support::ids::IdRows;
use crate::layers::support::sparse::SparseRows;
use crate::layers::{Input, Needs, PerInput, Takes};
use crate::memory::Tensor;
use crate::simd::{Element, Real};

exports! {
    fn create_sparse(_, double: jboolean) -> Id {
        Ok(if double { new_sparse::<f64>() } else { new_sparse::<f32>() })
    }

    // Sparse rows are in CSR form: row `r` has the entries from `starts[r]` up to `starts[r + 1]`.
    // `values` is the handle of a tensor.
    fn write_sparse(
        env, sparse: Id, starts: JIntArray<'local>, columns: JIntArray<'local>, values: Id,
    ) -> () {
        typed!(sparse, fill_sparse(env, sparse, &starts, &columns, values))
    }

    // Ids have no floating-point type, so the `f32` in their handle means nothing.
    fn create_ids(_) -> Id {
        Ok(handles::insert::<f32>(RwLock::new(IdRows::default())))
    }

    fn write_ids(env, ids: Id, starts: JIntArray<'local>, values: JIntArray<'local>) -> () {
        let ids = handles::get::<RwLock<IdRows>>(ids, "list of ids")?;
        handles::write(&ids)?.write(starts.len(env)?, values.len(env)?, |native_starts, native_ids| {
            starts.get_region(env, 0, native_starts)?;
            Ok(values.get_region(env, 0, native_ids)?)
        })
    }
}

fn new_sparse<T: Real>() -> Id {
    handles::insert::<T>(RwLock::new(SparseRows::<T>::default()))
}

fn fill_sparse<T: Real>(
    env: &Env,
    sparse: Id,
    starts: &JIntArray,
    columns: &JIntArray,
    values: Id,
) -> Result<()> {
    let sparse = handles::get::<RwLock<SparseRows<T>>>(sparse, "set of sparse rows")?;
    let values = handles::tensor::<T>(values)?;
    let values = handles::read(&values)?;
    let values = values.slice(0, columns.len(env)?)?;
    handles::write(&sparse)?.write(starts.len(env)?, values, |native_starts, native_columns| {
        starts.get_region(env, 0, native_starts)?;
        Ok(columns.get_region(env, 0, native_columns)?)
    })
}

/// The object behind an input's handle, kept alive for a call.
enum Source<T: Real> {
    Absent,
    Dense(SharedTensor<T>),
    Sparse(Arc<RwLock<SparseRows<T>>>),
    Ids(Arc<RwLock<IdRows>>),
}

/// A [`Source`] that is locked for reading.
enum Locked<'a, T: Real> {
    Absent,
    Dense(RwLockReadGuard<'a, Tensor<T>>),
    Sparse(RwLockReadGuard<'a, SparseRows<T>>),
    Ids(RwLockReadGuard<'a, IdRows>),
}

impl<T: Real> Source<T> {
    /// Looks a handle up, and tries each kind of input in turn.
    fn of(id: Id) -> Result<Self> {
        if id == handles::NONE {
            return Ok(Self::Absent);
        }
        (handles::any(id, "tensor")?.downcast().map(Self::Dense))
            .or_else(|object| object.downcast().map(Self::Sparse))
            .or_else(|object| object.downcast().map(Self::Ids))
            .map_err(|_| handles::mismatch(id, "tensor"))
    }

    fn lock(&self) -> Result<Locked<'_, T>> {
        Ok(match self {
            Self::Absent => Locked::Absent,
            Self::Dense(tensor) => Locked::Dense(handles::read(tensor)?),
            Self::Sparse(sparse) => Locked::Sparse(handles::read(sparse)?),
            Self::Ids(ids) => Locked::Ids(handles::read(ids)?),
        })
    }
}

impl<T: Real> Locked<'_, T> {
    /// The input as a layer sees it. An absent one is an input that training did not keep, because
    /// the backward pass does not read it.
    fn input<V: Element<T>>(&self, rows: usize, row_size: usize) -> Result<Input<'_, T, V>> {
        Ok(match self {
            Self::Absent => Input::NotKept,
            Self::Dense(tensor) => {
                Input::Dense(tensor.slice_of(0, element_count(&[rows, row_size])?)?)
            }
            Self::Sparse(sparse) => Input::Sparse(sparse),
            Self::Ids(ids) => Input::Ids(ids),
        })
    }
}

/// The number of rows in a pass's input tensors, and in its output. A tensor of sequences has a row
/// for each time step, such as a token, and not for each sample.
#[derive(Clone, Copy)]
pub struct Extent {
    pub inputs: usize,
    pub output: usize,
}

impl Extent {
    /// The extent of a batch of `rows` samples. For a layer that takes sequences, the last input is
    /// a list of ids for each sample, and its length is that sample's number of time steps.
    pub fn of(needs: &Needs, rows: usize, inputs: &[Id]) -> Result<Self> {
        let (Takes::Steps, Some(&bounds)) = (needs.takes, inputs.last()) else {
            return Ok(Self { inputs: rows, output: rows });
        };
        require!(bounds != handles::NONE, "the layer needs the ids that bound its sequences");
        let bounds = handles::get::<RwLock<IdRows>>(bounds, "list of ids")?;
        let bounds = handles::read(&bounds)?;
        bounds.check(rows)?;
        let steps = bounds.span(0..rows).len();
        Ok(Self { inputs: steps, output: if needs.pools_steps { rows } else { steps } })
    }
}

/// Runs `pass` on the inputs behind these handles. A tensor is cut to its first `rows` rows.
pub fn with_inputs<T: Real, V: Element<T>>(
    ids: &[Id],
    row_sizes: &[usize],
    rows: usize,
    pass: impl FnOnce(&mut [Input<T, V>]) -> Result<()>,
) -> Result<()> {
    let expected = row_sizes.len();
    require!(ids.len() == expected, "the layer takes {expected} inputs, but got {}", ids.len());
    let sources: PerInput<_> = ids.iter().map(|&id| Source::of(id)).collect::<Result<_>>()?;
    let locked: PerInput<_> = sources.iter().map(Source::lock).collect::<Result<_>>()?;
    let mut inputs: PerInput<_> = std::iter::zip(&locked, row_sizes)
        .map(|(locked, &size)| locked.input(rows, size))
        .collect::<Result<_>>()?;
    pass(&mut inputs)
}
