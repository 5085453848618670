//! The JNI exports that make an optimiser, such as Adam, and run one update step of it.
//!
//! A step updates *spans*, the trained ranges of the network's flat weight tensor, and embedding
//! *tables*, which are stored apart from it. An optimiser's *state*, such as Adam's moments, has
//! `slots()` values for each weight.

use std::sync::RwLockWriteGuard;

use jni::objects::{JDoubleArray, JIntArray, JLongArray, JObjectArray, JString};
use jni::sys::{jdouble, jint, jlong};
use smallvec::SmallVec;

use super::arrays::{read_all, read_handles, read_options};
use super::handles::{self, Id, SharedTensor};
use super::tables::{self, SharedTable};
use super::{count, exports, typed};
use crate::engines;
use crate::error::{Result, require};
use crate::layers::Options;
use crate::memory::Tensor;
use crate::optim::{Factors, Groups, Optimiser, Span, Trained, TrainedTable};
use crate::simd::Real;

/// One entry for each table. A model may have a table for each of many columns, and up to 64 need
/// no allocation.
type PerTable<V> = SmallVec<[V; 64]>;

exports! {
    fn create_optimiser(
        env,
        workspace: Id,
        engine: JString<'local>,
        solver: JString<'local>,
        option_names: JObjectArray<'local, JString<'local>>,
        option_values: JDoubleArray<'local>,
        bounds: JIntArray<'local>,
        tables: JLongArray<'local>,
        rate_factors: JDoubleArray<'local>,
        decay_factors: JDoubleArray<'local>,
    ) -> Id {
        let (engine, solver) = (engine.try_to_string(env)?, solver.try_to_string(env)?);
        let options = read_options(env, &option_names, &option_values)?;
        let tables = read_all(env, &tables)?;
        let (rates, decays) = (read_all(env, &rate_factors)?, read_all(env, &decay_factors)?);
        let groups = groups(&read_all(env, &bounds)?, tables.len(), &rates, &decays)?;
        typed!(workspace, create(workspace, &engine, &solver, &options, groups, &tables))
    }

    // `rate` is the learning rate, and `number` counts optimiser steps from 1. The result is the L2
    // penalty before the step.
    fn step(
        env,
        workspace: Id,
        optimiser: Id,
        weights: Id,
        gradient: Id,
        state: Id,
        table_states: JLongArray<'local>,
        rate: jdouble,
        number: jlong,
    ) -> jdouble {
        let table_states = read_handles(env, &table_states)?;
        let tensors = StepTensors { weights, gradient, state, table_states };
        typed!(workspace, run_step(workspace, optimiser, &tensors, rate, count(number)?))
    }
}

/// The object behind an optimiser's handle: the optimiser, and the tables that it trains.
struct BoundOptimiser<T: Real> {
    optimiser: Box<dyn Optimiser<T>>,
    tables: Vec<SharedTable<T>>,
}

/// The handles of the tensors that a step updates.
struct StepTensors {
    weights: Id,
    gradient: Id,
    state: Id,
    table_states: PerTable<Id>,
}

/// Builds the parameter groups. `bounds` has the start and the end of each span. `rates` and
/// `decays` have a factor for each span, and then one for each table.
fn groups(bounds: &[jint], tables: usize, rates: &[f64], decays: &[f64]) -> Result<Groups> {
    let (bounds, unpaired) = bounds.as_chunks::<2>();
    require!(unpaired.is_empty(), "each trained span needs a start and an end");
    let expected = bounds.len() + tables;
    require!(
        rates.len() == expected && decays.len() == expected,
        "the spans and tables need {expected} rate factors and as many decay factors, but got {} and {}",
        rates.len(),
        decays.len()
    );
    let mut factors = rates.iter().zip(decays).map(|(&rate, &decay)| Factors { rate, decay });
    let mut spans = Vec::new();
    for (&[start, end], factors) in bounds.iter().zip(&mut factors) {
        spans.push(Span { range: count(start)?..count(end)?, factors });
    }
    Groups::new(spans, factors.collect())
}

fn create<T: Real>(
    workspace: Id,
    engine: &str,
    solver: &str,
    options: &Options,
    groups: Groups,
    tables: &[Id],
) -> Result<Id> {
    // The workspace only gives the element type, but a closed or wrong handle is still refused.
    handles::workspace::<T>(workspace)?;
    for (at, table) in tables.iter().enumerate() {
        require!(!tables[..at].contains(table), "the table {table} is listed twice; pass it once");
    }
    Ok(handles::insert::<T>(BoundOptimiser::<T> {
        optimiser: engines::create_optimiser(engine, solver, options, groups)?,
        tables: tables.iter().map(|&table| tables::shared(table)).collect::<Result<_>>()?,
    }))
}

/// A tensor that is locked for writing. It may be absent if no values are needed, as for the state
/// of plain SGD.
struct Writable<'a, T: Real>(Option<RwLockWriteGuard<'a, Tensor<T>>>);

impl<'a, T: Real> Writable<'a, T> {
    fn lock(tensor: &'a Option<SharedTensor<T>>) -> Result<Self> {
        tensor.as_deref().map(handles::write).transpose().map(Self)
    }

    /// The tensor's first `len` values.
    fn first(&mut self, len: usize) -> Result<&mut [T]> {
        require!(self.0.is_some() || len == 0, "the step needs a tensor of {len} values; pass one");
        self.0.as_mut().map_or(Ok(&mut []), |tensor| tensor.slice_mut(0, len))
    }
}

/// Locks every tensor and table that the optimiser updates, and runs one step on them.
fn run_step<T: Real>(
    workspace: Id,
    optimiser: Id,
    tensors: &StepTensors,
    rate: f64,
    number: usize,
) -> Result<f64> {
    let workspace = handles::workspace::<T>(workspace)?;
    let bound = handles::get::<BoundOptimiser<T>>(optimiser, "optimiser")?;
    let BoundOptimiser { optimiser, tables } = &*bound;
    require!(
        tensors.table_states.len() == tables.len(),
        "the optimiser has {} tables; pass a state for each",
        tables.len()
    );

    // A lock's guard borrows the object that it locks, so the objects are collected in one list and
    // their guards in the next.
    let mut tables: PerTable<_> =
        tables.iter().map(|table| handles::write(table)).collect::<Result<_>>()?;
    let table_values: PerTable<_> = tables.iter().map(|bound| bound.values.clone()).collect();
    let mut table_values: PerTable<_> =
        table_values.iter().map(|values| handles::write(values)).collect::<Result<_>>()?;
    let table_states: PerTable<_> = tensors
        .table_states
        .iter()
        .map(|&id| handles::optional_tensor(id))
        .collect::<Result<_>>()?;
    let mut table_states: PerTable<_> =
        table_states.iter().map(Writable::lock).collect::<Result<_>>()?;
    let mut trained_tables = PerTable::new();
    for ((bound, values), state) in tables.iter_mut().zip(&mut table_values).zip(&mut table_states)
    {
        let len = bound.table.resident_len();
        trained_tables.push(TrainedTable {
            table: &mut bound.table,
            weights: values.slice_mut(0, len)?,
            state: state.first(optimiser.slots() * len)?,
        });
    }

    let weights = handles::optional_tensor(tensors.weights)?;
    let gradient = handles::optional_tensor(tensors.gradient)?;
    let state = handles::optional_tensor(tensors.state)?;
    let mut weights = Writable::lock(&weights)?;
    let mut gradient = Writable::lock(&gradient)?;
    let mut state = Writable::lock(&state)?;
    let groups = optimiser.groups();
    let trained = Trained {
        weights: weights.first(groups.weights_len())?,
        gradient: gradient.first(groups.weights_len())?,
        state: state.first(optimiser.slots() * groups.trained_len())?,
        tables: &mut trained_tables,
    };
    optimiser.step(&handles::lock(&workspace)?.cpu, rate, number as u64, trained)
}
