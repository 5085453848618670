//! The JNI exports for what training needs beside layers and optimisers: losses and gradient sums.
//! A *workspace* handle gives a call its network's threads and precision.

use jni::objects::{JDoubleArray, JObjectArray, JString};
use jni::sys::{jdouble, jint};

use super::arrays::{read_all, read_options};
use super::handles::{self, Id};
use super::{count, exports, typed};
use crate::cpu::drain_into;
use crate::engines;
use crate::error::{Result, element_count, require};
use crate::layers::Options;
use crate::loss::{Loss, LossInputs};
use crate::simd::Real;

exports! {
    fn create_loss(
        env,
        workspace: Id,
        engine: JString<'local>,
        kind: JString<'local>,
        option_names: JObjectArray<'local, JString<'local>>,
        option_values: JDoubleArray<'local>,
        class_weights: JDoubleArray<'local>,
    ) -> Id {
        let (engine, kind) = (engine.try_to_string(env)?, kind.try_to_string(env)?);
        let options = read_options(env, &option_names, &option_values)?;
        let class_weights = read_all(env, &class_weights)?;
        typed!(workspace, new_loss(workspace, &engine, &kind, &options, class_weights))
    }

    // This returns the weighted sum of the rows' losses, and writes its gradient. `width` is the
    // number of outputs in a row. `target` and `row_weights` are tensors of doubles in any network.
    fn loss(
        _,
        workspace: Id,
        loss: Id,
        rows: jint,
        width: jint,
        output: Id,
        target: Id,
        row_weights: Id,
        gradient: Id,
    ) -> jdouble {
        let shape = [count(rows)?, count(width)?];
        typed!(workspace, run_loss(workspace, loss, shape, [output, target, row_weights, gradient]))
    }

    // This adds `source` to `totals`, which are doubles, and zeroes it. A float gradient is summed
    // over many batches this way without losing accuracy.
    fn drain(_, workspace: Id, source: Id, totals: Id, len: jint) -> () {
        typed!(workspace, run_drain(workspace, source, totals, count(len)?))
    }
}

fn new_loss<T: Real>(
    workspace: Id,
    engine: &str,
    kind: &str,
    options: &Options,
    class_weights: Vec<f64>,
) -> Result<Id> {
    // The workspace only gives the element type, but a closed or wrong handle is still refused.
    handles::workspace::<T>(workspace)?;
    let loss = engines::create_loss::<T>(engine, kind, options, class_weights)?;
    Ok(handles::insert::<T>(loss))
}

fn run_loss<T: Real>(
    workspace: Id,
    loss: Id,
    [rows, width]: [usize; 2],
    [output, target, row_weights, gradient]: [Id; 4],
) -> Result<f64> {
    require!(width > 0, "a loss needs at least one output");
    let loss = handles::get::<Box<dyn Loss<T>>>(loss, "loss")?;
    let workspace = handles::workspace::<T>(workspace)?;
    let (output, gradient) = (handles::tensor::<T>(output)?, handles::tensor::<T>(gradient)?);
    let (target, row_weights) = (handles::tensor(target)?, handles::tensor(row_weights)?);
    let (output, mut gradient) = (handles::read(&output)?, handles::write(&gradient)?);
    let (target, row_weights) = (handles::read(&target)?, handles::read(&row_weights)?);
    let len = element_count(&[rows, width])?;
    let batch = LossInputs {
        width,
        output: output.slice(0, len)?,
        target: target.slice(0, rows * loss.target_width(width))?,
        row_weights: row_weights.slice(0, rows)?,
    };
    loss.evaluate(&handles::lock(&workspace)?.cpu, batch, gradient.slice_mut(0, len)?)
}

fn run_drain<T: Real>(workspace: Id, source: Id, totals: Id, len: usize) -> Result<()> {
    let workspace = handles::workspace::<T>(workspace)?;
    let (source, totals) = (handles::tensor::<T>(source)?, handles::tensor::<f64>(totals)?);
    drain_into(
        &handles::lock(&workspace)?.cpu,
        handles::write(&source)?.slice_mut(0, len)?,
        handles::write(&totals)?.slice_mut(0, len)?,
    );
    Ok(())
}
