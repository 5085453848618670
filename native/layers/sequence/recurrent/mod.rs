//! One direction of one layer of an LSTM or a GRU. Its weights are the input's, the recurrent ones,
//! and then any bias of each.
//!
//! All that does not wait for an earlier step is one product over every step. For the rest, a thread
//! takes rows of its own from their first step to their last, and meets no other on the way.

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
use crate::cpu::{Cpu, Shared};
use crate::error::{Result, element_count};
use crate::gemm::{Packed, Product, Start};
use crate::layers::{
    Backward, Declaration, Forward, Layer, Needs, Options, PerVersion, Sizes, Workspace, kept,
    matrix, matrix_mut,
};
use crate::memory::Buffer;
use crate::simd::{MAX_LANES, Real};

#[derive(Clone, Copy)]
struct Sizing {
    inputs: usize,
    size: usize,
    /// The values of all gates.
    gates: usize,
    /// From what one step keeps to the next.
    stride: usize,
    reversed: bool,
}

pub struct Recurrent<T: Real, C> {
    lengths: Lengths,
    sizing: Sizing,
    bias: bool,
    frozen: bool,
    /// The input's weights and the recurrent ones, for each kind of pass.
    forward_weights: PerVersion<[Packed<T>; 2]>,
    backward_weights: PerVersion<[Packed<T>; 2]>,
    /// Each step's gates, which the backward pass turns into their gradients.
    kept: Buffer<T>,
    /// Where in a step the recurrent product's gradient lies.
    recurrent_columns: Buffer<usize>,
    indices: Buffer<usize>,
    zeros: Buffer<T>,
    cell: PhantomData<C>,
}

impl<T: Real, C: Cell> Recurrent<T, C> {
    pub fn new(options: &Options) -> Result<Self> {
        let (inputs, size) = (options.size("inputs")?, options.size("size")?);
        let gates = element_count(&[C::GATES, size])?;
        element_count(&[gates, inputs + size + 2])?;
        // An odd number of cache lines spreads the steps over the sets.
        let stride = ((gates + size).div_ceil(MAX_LANES) | 1) * MAX_LANES;
        let mut recurrent_columns = Buffer::zeroed(gates)?;
        for (at, column) in recurrent_columns.iter_mut().enumerate() {
            *column = C::RECURRENT[at / size] * size + at % size;
        }
        Ok(Self {
            lengths: Lengths::new(options, stride.max(inputs))?,
            sizing: Sizing { inputs, size, gates, stride, reversed: options.flag("reversed") },
            bias: options.flag("bias"),
            frozen: options.flag("frozen"),
            forward_weights: PerVersion::default(),
            backward_weights: PerVersion::default(),
            kept: Buffer::default(),
            recurrent_columns,
            indices: Buffer::default(),
            zeros: Buffer::zeroed(size)?,
            cell: PhantomData,
        })
    }

    /// The lengths of the four parameters.
    fn parts(&self) -> [usize; 4] {
        let Sizing { inputs, size, gates, .. } = self.sizing;
        let bias = if self.bias { gates } else { 0 };
        [gates * inputs, gates * size, bias, bias]
    }

    fn split<'a>(&self, weights: &'a [T]) -> [&'a [T]; 4] {
        self.parts().map(cutter(weights))
    }

    fn add_weight_gradient(
        &mut self,
        workspace: &mut Workspace<T>,
        pass: &mut Backward<T>,
    ) -> Result<()> {
        let (steps, x) = (self.lengths.in_pass(pass.inputs)?, pass.inputs[0].dense()?);
        let sizing = self.sizing;
        let parameters = self.parts().map(cutter_mut(pass.weight_gradient));
        let count = x.len() / sizing.inputs;
        let earlier = &mut self.indices.reserve_with_slack(count)?[..count];
        earlier.fill(NO_STEP);
        for step in (0..pass.rows).flat_map(|row| steps.of(row, 1).skip(1)) {
            let (own, before) = if sizing.reversed { (step - 1, step) } else { (step, step - 1) };
            earlier[own] = before;
        }
        let (recurrent_columns, y) = (&*self.recurrent_columns, kept(pass.output)?);
        WeightGradient { sizing, kept: &self.kept, recurrent_columns, x, y, earlier }.add_to(
            &workspace.cpu,
            &mut workspace.scratch,
            parameters,
        )
    }
}

/// The rows for each thread, longest first. Dealing them in turn evens the steps out.
fn deal<'a>(
    cpu: &Cpu,
    sizing: Sizing,
    (steps, rows): (Steps, usize),
    indices: &'a mut Buffer<usize>,
) -> Result<impl ExactSizeIterator<Item = &'a [usize]> + use<'a>> {
    let (sorted, dealt) = indices.reserve(2 * rows)?.split_at_mut(rows);
    sorted.iter_mut().enumerate().for_each(|(row, own)| *own = row);
    sorted.sort_unstable_by_key(|&row| Reverse(steps.of(row, 1).len()));
    let work = steps.of(sorted[0], sizing.size).len().saturating_mul(sizing.gates);
    let hands = rows.div_ceil(cpu.share(rows, work));
    let hand = move |first: usize| (first..rows).step_by(hands);
    dealt.iter_mut().zip((0..hands).flat_map(hand)).for_each(|(own, at)| *own = sorted[at]);
    let mut rest = &*dealt;
    Ok((0..hands).map(move |first| rest.split_off(..hand(first).len()).expect("all are dealt")))
}

impl<T: Real, C> Declaration for Recurrent<T, C> {
    fn needs(options: &Options) -> Needs {
        Needs { rereads_output: true, ..Lengths::needs(options) }
    }
}

impl<T: Real, C: Cell> Layer<T> for Recurrent<T, C> {
    fn sizes(&self) -> Sizes {
        let Sizing { inputs, size, .. } = self.sizing;
        Sizes { weights: self.parts().iter().sum(), ..self.lengths.sizes(inputs, size) }
    }

    fn forward(&mut self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
        let (Workspace { cpu, scratch, shared, .. }, sizing) = (workspace, self.sizing);
        let Sizing { inputs, size, gates, stride, .. } = sizing;
        let (steps, x) = (self.lengths.in_pass(pass.inputs)?, pass.inputs[0].dense()?);
        if x.is_empty() {
            return Ok(());
        }
        let [of_input, recurrent, input_bias, recurrent_bias] = self.split(pass.weights.values);
        let start = |bias| if self.bias { Start::Bias(bias) } else { Start::Zero };
        let [of_input, recurrent] =
            self.forward_weights.shared(pass.weights, |[first, second]| {
                first.pack_on(cpu, matrix(of_input, inputs).t().into())?;
                second.pack_on(cpu, matrix(recurrent, size).t().into())
            })?;
        let room = if pass.training { &mut self.kept } else { shared };
        let kept = room.reserve_with_slack(element_count(&[x.len() / inputs, stride])?)?;
        Product::new(matrix(x, inputs).into(), of_input.right(), start(input_bias))
            .compute_on(cpu, matrix_mut(kept, stride).slice_move(ndarray::s![.., ..gates]));

        let (isa, kept, output) = (cpu.isa, Shared::new(kept), Shared::new(pass.output));
        let weights = (recurrent.right(), start(recurrent_bias));
        let hands = deal(cpu, sizing, (steps, pass.rows), &mut self.indices)?;
        cpu.try_for_each(hands.zip(scratch), |(rows, scratch)| {
            let sweep = Sweep { isa, sizing, steps, rows, kept };
            sweep.forward::<C>(weights, output, &mut scratch.values)
        })
    }

    fn backward(&mut self, workspace: &mut Workspace<T>, mut pass: Backward<T>) -> Result<()> {
        let (Workspace { cpu, scratch, .. }, sizing) = (&mut *workspace, self.sizing);
        let Sizing { inputs, size, gates, stride, .. } = sizing;
        let (steps, count) =
            (self.lengths.in_pass(pass.inputs)?, pass.output_gradient.len() / size);
        if count == 0 {
            return Ok(());
        }
        let [of_input, recurrent, ..] = self.split(pass.weights.values);
        let [of_input, recurrent] =
            self.backward_weights.get(pass.weights.version, |[first, second]| {
                first.pack_on(cpu, matrix(of_input, inputs).into())?;
                second.pack_on(cpu, matrix(recurrent, size).into())
            })?;
        let lines = [kept(pass.output)?, pass.output_gradient, &self.zeros];
        let (isa, gradients) = (cpu.isa, Shared::new(&mut self.kept));
        let hands = deal(cpu, sizing, (steps, pass.rows), &mut self.indices)?;
        cpu.try_for_each(hands.zip(scratch), |(rows, scratch)| {
            let sweep = Sweep { isa, sizing, steps, rows, kept: gradients };
            sweep.backward::<C>(recurrent.right(), lines, &mut scratch.values)
        })?;
        if let Some(dx) = &mut pass.input_gradients[0] {
            Product::new(
                strided(&self.kept, [count, gates], stride),
                of_input.right(),
                Start::Zero,
            )
            .compute_on(cpu, matrix_mut(dx, inputs));
        }
        if self.frozen { Ok(()) } else { self.add_weight_gradient(workspace, &mut pass) }
    }
}
