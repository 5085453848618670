//! The JNI exports that run one layer's forward or backward pass. Each locks the tensors behind the
//! call's handles, and checks them against the layer's declared `Sizes` and `Needs`, so that
//! kernels can rely on both.

use jni::objects::JLongArray;
use jni::sys::{jboolean, jint, jlong};

use super::arrays::read_handles;
use super::handles::{self, Id};
use super::inputs::{Extent, with_inputs};
use super::layers::{Bound, bound};
use super::tables::{with_held_rows, with_trained_rows};
use super::{count, exports, typed};
use crate::error::{Error, Result, element_count, require};
use crate::layers::{Backward, Forward, Input, Layer, PerInput, Weights, Workspace};
use crate::memory::Tensor;
use crate::simd::{Element, Real};

exports! {
    fn forward(
        env,
        layer: Id,
        rows: jint,
        training: jboolean,
        seed: jlong,
        inputs: JLongArray<'local>,
        output: Id,
    ) -> () {
        let inputs: PerInput<Id> = read_handles(env, &inputs)?;
        let call = ForwardCall { rows: count(rows)?, training, seed: seed as u64, inputs, output };
        typed!(layer, run_forward(layer, &call))
    }

    fn backward(
        env,
        layer: Id,
        inputs: JLongArray<'local>,
        output: Id,
        output_gradient: Id,
        input_gradients: JLongArray<'local>,
        gradient_mode: jint,
        weight_gradient: Id,
    ) -> () {
        let call = BackwardCall {
            inputs: read_handles(env, &inputs)?,
            output,
            output_gradient,
            input_gradients: read_handles(env, &input_gradients)?,
            mode: GradientMode::numbered(gradient_mode)?,
            weight_gradient,
        };
        typed!(layer, run_backward(layer, &call))
    }

    // This computes the last training pass's output again, so that it need not be kept for the
    // backward pass.
    fn replay(_, layer: Id, input: Id, output: Id) -> () {
        typed!(layer, run_replay(layer, input, output))
    }

    // This frees the shared weights that a forward pass has packed. No other call may be using them.
    fn free_packed_weights(_, layer: Id) -> () {
        typed!(layer, run_free_packed(layer))
    }
}

/// The arguments of a forward pass over a batch of `rows` samples.
struct ForwardCall {
    rows: usize,
    training: bool,
    seed: u64,
    inputs: PerInput<Id>,
    output: Id,
}

/// The arguments of a backward pass. A handle is `NONE` for an input or output that was not kept,
/// and for an input's gradient that is not wanted.
struct BackwardCall {
    inputs: PerInput<Id>,
    output: Id,
    output_gradient: Id,
    input_gradients: PerInput<Id>,
    mode: GradientMode,
    weight_gradient: Id,
}

/// How the first input's gradient reaches its tensor.
#[derive(Clone, Copy, PartialEq)]
enum GradientMode {
    /// It replaces the tensor's contents.
    Write,
    /// It is added to the gradient that another reader of the input left there.
    Add,
    /// The tensor holds the input itself, which the gradient replaces to save memory.
    OverwriteInput,
}

impl GradientMode {
    fn numbered(number: jint) -> Result<Self> {
        match number {
            0 => Ok(Self::Write),
            1 => Ok(Self::Add),
            2 => Ok(Self::OverwriteInput),
            _ => Err(Error::Argument(format!("a gradient mode is 0, 1 or 2, but got {number}"))),
        }
    }
}

/// A layer's slice of the network's weights.
fn weights_of<'a, T: Real>(
    tensor: &'a Tensor<T>,
    offset: usize,
    count: usize,
) -> Result<Weights<'a, T>> {
    let values = tensor.slice(offset, count)?;
    Ok(Weights { values, version: tensor.version(), cache: tensor.cache() })
}

/// Runs a forward pass in the element type that the layer was made for.
fn run_forward<T: Real>(layer: Id, call: &ForwardCall) -> Result<()> {
    let bound = bound::<T>(layer)?;
    let bound = &mut *handles::lock(&bound)?;
    require!(!(bound.is_bfloat16 && call.training), "training stores its activations as floats");
    match bound.is_bfloat16 {
        true => forward_on(bound, call, |layer, workspace, pass| {
            layer.forward_bfloat16(workspace, pass)
        }),
        false => forward_on(bound, call, |layer, workspace, pass| layer.forward(workspace, pass)),
    }
}

/// Runs `forward` on the call's tensors, whose elements are `V`.
fn forward_on<T: Real, V: Element<T>>(
    bound: &mut Bound<T>,
    call: &ForwardCall,
    forward: impl FnOnce(&mut dyn Layer<T>, &mut Workspace<T>, Forward<T, V>) -> Result<()>,
) -> Result<()> {
    let ForwardCall { rows, training, seed, ref inputs, output } = *call;
    let output = handles::tensor::<T>(output)?;
    bound.trained_rows = None;
    let mut workspace = handles::lock(&bound.workspace)?;
    let weights = handles::read(&bound.weights)?;
    let left = bound.layer.unpacked_weights().filter(|_| weights.is_trimmed());
    let weights = weights_of(&weights, bound.weight_offset, left.unwrap_or(bound.sizes.weights))?;
    let mut state = handles::write(&bound.state)?;
    let state = state.slice_mut(bound.state_offset, bound.sizes.state)?;
    let mut output = handles::write(&output)?;
    let extent = Extent::of(&bound.needs, rows, inputs)?;
    let output = output.slice_mut_of(0, element_count(&[extent.output, bound.sizes.output])?)?;
    with_inputs(inputs, &bound.sizes.inputs, extent.inputs, |inputs| {
        bound.needs.check_forward(&bound.sizes, rows, inputs)?;
        with_held_rows(bound.table.as_ref(), |table| {
            let pass = Forward { rows, training, seed, weights, table, state, inputs, output };
            if rows == 0 { Ok(()) } else { forward(&mut *bound.layer, &mut workspace, pass) }
        })
    })?;
    bound.trained_rows = training.then_some(rows);
    Ok(())
}

fn run_free_packed<T: Real>(layer: Id) -> Result<()> {
    let bound = bound::<T>(layer)?;
    let bound = handles::lock(&bound)?;
    let Some(count) = bound.layer.unpacked_weights() else { return Ok(()) };
    handles::write(&bound.weights)?.keep_last(count, bound.sizes.weights)
}

fn untrained() -> Error {
    Error::State("a backward pass needs a forward pass in training mode before it".into())
}

fn run_replay<T: Real>(layer: Id, input: Id, output: Id) -> Result<()> {
    let (bound, output) = (bound::<T>(layer)?, handles::tensor::<T>(output)?);
    let bound = &mut *handles::lock(&bound)?;
    require!(bound.needs.replays, "the layer cannot write its output again; keep it");
    let rows = bound.trained_rows.ok_or_else(untrained)?;
    let (mut workspace, mut output) = (handles::lock(&bound.workspace)?, handles::write(&output)?);
    let weights = handles::read(&bound.weights)?;
    let weights = weights_of(&weights, bound.weight_offset, bound.sizes.weights)?;
    let output = output.slice_mut(0, element_count(&[rows, bound.sizes.output])?)?;
    with_inputs(&[input], &bound.sizes.inputs, rows, |inputs| {
        bound.needs.check_forward(&bound.sizes, rows, inputs)?;
        let pass = Forward {
            rows,
            training: true,
            seed: 0,
            weights,
            table: None,
            state: &mut [],
            inputs,
            output,
        };
        if rows == 0 { Ok(()) } else { bound.layer.replay(&mut workspace, pass) }
    })
}

fn run_backward<T: Real>(layer: Id, call: &BackwardCall) -> Result<()> {
    let bound = bound::<T>(layer)?;
    let bound = &mut *handles::lock(&bound)?;
    let rows = bound.trained_rows.take().ok_or_else(untrained)?;
    require!(
        call.input_gradients.len() == call.inputs.len(),
        "each input needs a gradient, or none"
    );
    let sizes = &bound.sizes;
    let mut workspace = handles::lock(&bound.workspace)?;
    let weights = handles::read(&bound.weights)?;
    let weights = weights_of(&weights, bound.weight_offset, sizes.weights)?;

    let extent = Extent::of(&bound.needs, rows, &call.inputs)?;
    let output_len = element_count(&[extent.output, sizes.output])?;
    let output = handles::optional_tensor::<T>(call.output)?;
    let output = output.as_deref().map(handles::read).transpose()?;
    let output = output.as_ref().map(|tensor| tensor.slice(0, output_len)).transpose()?;
    let output_gradient = handles::tensor::<T>(call.output_gradient)?;
    let mut output_gradient = handles::write(&output_gradient)?;
    let output_gradient = output_gradient.slice_mut(0, output_len)?;
    let weight_gradient = handles::tensor::<T>(call.weight_gradient)?;
    let mut weight_gradient = handles::write(&weight_gradient)?;
    let weight_gradient = weight_gradient.slice_mut(bound.weight_offset, sizes.weights)?;

    let tensors: PerInput<_> = call
        .input_gradients
        .iter()
        .map(|&id| handles::optional_tensor::<T>(id))
        .collect::<Result<_>>()?;
    let mut guards: PerInput<_> = (tensors.iter())
        .map(|tensor| tensor.as_deref().map(handles::write).transpose())
        .collect::<Result<_>>()?;
    let mut input_gradients: PerInput<_> = std::iter::zip(&mut guards, &sizes.inputs)
        .map(|(tensor, &size)| {
            let len = element_count(&[extent.inputs, size])?;
            tensor.as_mut().map(|tensor| tensor.slice_mut(0, len)).transpose()
        })
        .collect::<Result<_>>()?;

    with_inputs(&call.inputs, &sizes.inputs, extent.inputs, |inputs| {
        if call.mode == GradientMode::OverwriteInput {
            require!(
                matches!(inputs[0], Input::NotKept),
                "an input that lies in its gradient's tensor has no handle of its own; pass none"
            );
            inputs[0] = Input::InGradient;
        }
        with_trained_rows(bound.table.as_ref(), |table| {
            let pass = Backward {
                rows,
                weights,
                inputs,
                output,
                output_gradient,
                input_gradients: &mut input_gradients,
                adds: call.mode == GradientMode::Add,
                weight_gradient,
                table,
            };
            bound.needs.check_backward(sizes, &pass)?;
            if rows == 0 { Ok(()) } else { bound.layer.backward(&mut workspace, pass) }
        })
    })
}
