//! One direction of one layer of an LSTM or a GRU. Its weights are in PyTorch's order: `weight_ih`,
//! `weight_hh`, and then `bias_ih` and `bias_hh` if it has biases.
//!
//! The input's contribution to the gates does not depend on earlier steps, so it is one GEMM over
//! all steps of the batch. For the recurrence, each thread takes some rows from their first step to
//! their last, and never waits for another thread.
//!
//! A *row* is one sequence, and a *step* is one of its time steps.

mod cells;
mod gradient;
mod sweep;

use std::cmp::Reverse;
use std::marker::PhantomData;

use cells::Cell;
pub use cells::{Gru, Lstm};
use gradient::{NO_STEP, WeightGradient};
use sweep::Sweep;

use super::{Lengths, Steps, cutter, cutter_mut, strided};
use crate::cpu::{Cpu, SharedSlice};
use crate::error::{Result, element_count};
use crate::gemm::{Packed, Product, Start};
use crate::layers::{
    Backward, Declaration, Forward, Layer, Needs, Options, PerVersion, Sizes, Workspace, kept,
    matrix, matrix_mut,
};
use crate::memory::Buffer;
use crate::simd::{MAX_LANES, Real};

/// The layer's sizes and direction.
#[derive(Clone, Copy)]
struct Dimensions {
    /// The input size.
    inputs: usize,
    /// The hidden size.
    size: usize,
    /// The number of gate values in a step: the hidden size times the number of gates.
    gates: usize,
    /// The elements from the saved values of one step to those of the next.
    stride: usize,
    /// Whether it reads each sequence from its end, as the second half of a bidirectional layer
    /// does.
    reversed: bool,
}

/// A recurrent layer whose [`Cell`] is `C`. It outputs the hidden state of every step.
pub struct Recurrent<T: Real, C> {
    lengths: Lengths,
    dimensions: Dimensions,
    bias: bool,
    frozen: bool,
    /// `weight_ih` and `weight_hh`, packed for the forward pass, and for the backward pass.
    forward_weights: PerVersion<[Packed<T>; 2]>,
    backward_weights: PerVersion<[Packed<T>; 2]>,
    /// The saved values of every step: its gates, and one more vector. The backward pass overwrites
    /// them with their gradients.
    saved: Buffer<T>,
    /// For each gate value, the index within a step's saved values at which the backward pass
    /// leaves its gradient for `weight_hh`.
    recurrent_columns: Buffer<usize>,
    /// Scratch space. It holds the rows that each thread takes, and later the index of each step's
    /// previous step.
    indices: Buffer<usize>,
    /// The state before a row's first step.
    zeros: Buffer<T>,
    cell: PhantomData<C>,
}

impl<T: Real, C: Cell> Recurrent<T, C> {
    pub fn new(options: &Options) -> Result<Self> {
        let (inputs, size) = (options.size("inputs")?, options.size("size")?);
        let gates = element_count(&[C::GATES, size])?;
        // This only checks that the number of weights does not overflow.
        element_count(&[gates, inputs + size + 2])?;
        // With an odd number of cache lines, the steps do not all map to the same cache sets.
        let stride = ((gates + size).div_ceil(MAX_LANES) | 1) * MAX_LANES;
        let mut recurrent_columns = Buffer::zeroed(gates)?;
        for (at, column) in recurrent_columns.iter_mut().enumerate() {
            *column = C::RECURRENT[at / size] * size + at % size;
        }
        Ok(Self {
            lengths: Lengths::new(options, stride.max(inputs))?,
            dimensions: Dimensions {
                inputs,
                size,
                gates,
                stride,
                reversed: options.flag("reversed"),
            },
            bias: options.flag("bias"),
            frozen: options.flag("frozen"),
            forward_weights: PerVersion::default(),
            backward_weights: PerVersion::default(),
            saved: Buffer::default(),
            recurrent_columns,
            indices: Buffer::default(),
            zeros: Buffer::zeroed(size)?,
            cell: PhantomData,
        })
    }

    /// The lengths of `weight_ih`, `weight_hh`, `bias_ih` and `bias_hh`.
    fn parts(&self) -> [usize; 4] {
        let Dimensions { inputs, size, gates, .. } = self.dimensions;
        let bias = if self.bias { gates } else { 0 };
        [gates * inputs, gates * size, bias, bias]
    }

    fn split<'a>(&self, weights: &'a [T]) -> [&'a [T]; 4] {
        self.parts().map(cutter(weights))
    }

    /// Adds to the parameters' gradients, once the backward pass has left the gates' gradients in
    /// `saved`.
    fn add_weight_gradient(
        &mut self,
        workspace: &mut Workspace<T>,
        pass: &mut Backward<T>,
    ) -> Result<()> {
        let (steps, x) = (self.lengths.in_pass(pass.inputs)?, pass.inputs[0].dense()?);
        let dimensions = self.dimensions;
        let parameters = self.parts().map(cutter_mut(pass.weight_gradient));
        let count = x.len() / dimensions.inputs;
        let previous_step = &mut self.indices.reserve_with_slack(count)?[..count];
        previous_step.fill(NO_STEP);
        // `steps.of(row, 1)` is the range of a row's steps among those of the whole batch.
        for step in (0..pass.rows).flat_map(|row| steps.of(row, 1).skip(1)) {
            let (later, before) =
                if dimensions.reversed { (step - 1, step) } else { (step, step - 1) };
            previous_step[later] = before;
        }
        let (recurrent_columns, y) = (&*self.recurrent_columns, kept(pass.output)?);
        WeightGradient { dimensions, saved: &self.saved, recurrent_columns, x, y, previous_step }
            .add_to(&workspace.cpu, &mut workspace.scratch, parameters)
    }
}

/// Assigns the rows to threads, and returns the rows of each, longest first. They are sorted by
/// length and assigned in turn, so that all threads get about as many steps.
fn assign_rows<'a>(
    cpu: &Cpu,
    dimensions: Dimensions,
    (steps, rows): (Steps, usize),
    indices: &'a mut Buffer<usize>,
) -> Result<impl ExactSizeIterator<Item = &'a [usize]> + use<'a>> {
    let (sorted, assigned) = indices.reserve(2 * rows)?.split_at_mut(rows);
    sorted.iter_mut().enumerate().for_each(|(row, slot)| *slot = row);
    sorted.sort_unstable_by_key(|&row| Reverse(steps.of(row, 1).len()));
    let work = steps.of(sorted[0], dimensions.size).len().saturating_mul(dimensions.gates);
    let threads = rows.div_ceil(cpu.items_per_thread(rows, work));
    // Thread `first` takes every `threads`th of the sorted rows, starting at that position.
    let positions_of = move |first: usize| (first..rows).step_by(threads);
    assigned
        .iter_mut()
        .zip((0..threads).flat_map(positions_of))
        .for_each(|(slot, at)| *slot = sorted[at]);
    let mut rest = &*assigned;
    Ok((0..threads).map(move |first| {
        rest.split_off(..positions_of(first).len()).expect("every row is assigned")
    }))
}

impl<T: Real, C> Declaration for Recurrent<T, C> {
    fn needs(options: &Options) -> Needs {
        Needs { rereads_output: true, ..Lengths::needs(options) }
    }
}

impl<T: Real, C: Cell> Layer<T> for Recurrent<T, C> {
    fn sizes(&self) -> Sizes {
        let Dimensions { inputs, size, .. } = self.dimensions;
        Sizes { weights: self.parts().iter().sum(), ..self.lengths.sizes(inputs, size) }
    }

    fn forward(&mut self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
        let (Workspace { cpu, scratch, shared, .. }, dimensions) = (workspace, self.dimensions);
        let Dimensions { inputs, size, gates, stride, .. } = dimensions;
        let (steps, x) = (self.lengths.in_pass(pass.inputs)?, pass.inputs[0].dense()?);
        if x.is_empty() {
            return Ok(());
        }
        let [input_weights, recurrent, input_bias, recurrent_bias] =
            self.split(pass.weights.values);
        let start = |bias| if self.bias { Start::Bias(bias) } else { Start::Zero };
        let [input_weights, recurrent] =
            self.forward_weights.shared(pass.weights, |[first, second]| {
                first.pack_on(cpu, matrix(input_weights, inputs).t().into())?;
                second.pack_on(cpu, matrix(recurrent, size).t().into())
            })?;
        // Inference has no backward pass, so it uses scratch memory that all layers share.
        let buffer = if pass.training { &mut self.saved } else { shared };
        let saved = buffer.reserve_with_slack(element_count(&[x.len() / inputs, stride])?)?;
        Product::new(matrix(x, inputs).into(), input_weights.right(), start(input_bias))
            .compute_on(cpu, matrix_mut(saved, stride).slice_move(ndarray::s![.., ..gates]));

        let (isa, saved, output) =
            (cpu.isa, SharedSlice::new(saved), SharedSlice::new(pass.output));
        let weights = (recurrent.right(), start(recurrent_bias));
        let thread_rows = assign_rows(cpu, dimensions, (steps, pass.rows), &mut self.indices)?;
        cpu.try_for_each(thread_rows.zip(scratch), |(rows, scratch)| {
            let sweep = Sweep { isa, dimensions, steps, rows, saved };
            sweep.forward::<C>(weights, output, &mut scratch.values)
        })
    }

    fn backward(&mut self, workspace: &mut Workspace<T>, mut pass: Backward<T>) -> Result<()> {
        let (Workspace { cpu, scratch, .. }, dimensions) = (&mut *workspace, self.dimensions);
        let Dimensions { inputs, size, gates, stride, .. } = dimensions;
        let (steps, count) =
            (self.lengths.in_pass(pass.inputs)?, pass.output_gradient.len() / size);
        if count == 0 {
            return Ok(());
        }
        let [input_weights, recurrent, ..] = self.split(pass.weights.values);
        let [input_weights, recurrent] =
            self.backward_weights.get(pass.weights.version, |[first, second]| {
                first.pack_on(cpu, matrix(input_weights, inputs).into())?;
                second.pack_on(cpu, matrix(recurrent, size).into())
            })?;
        let lines = [kept(pass.output)?, pass.output_gradient, &self.zeros];
        let (isa, gradients) = (cpu.isa, SharedSlice::new(&mut self.saved));
        let thread_rows = assign_rows(cpu, dimensions, (steps, pass.rows), &mut self.indices)?;
        cpu.try_for_each(thread_rows.zip(scratch), |(rows, scratch)| {
            let sweep = Sweep { isa, dimensions, steps, rows, saved: gradients };
            sweep.backward::<C>(recurrent.right(), lines, &mut scratch.values)
        })?;
        if let Some(dx) = &mut pass.input_gradients[0] {
            Product::new(
                strided(&self.saved, [count, gates], stride),
                input_weights.right(),
                Start::Zero,
            )
            .compute_on(cpu, matrix_mut(dx, inputs));
        }
        if self.frozen { Ok(()) } else { self.add_weight_gradient(workspace, &mut pass) }
    }
}
