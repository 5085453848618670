//! Multi-head scaled dot-product self-attention, without the linear layers before and after it. A
//! *row* is one sequence, and a *step* is one of its tokens. An input step has its query, its key
//! and its value end to end, each divided evenly among the heads.
//!
//! A thread takes whole rows. Nothing is kept for the backward pass, which computes the scores
//! again.

mod backward;
mod distances;
mod first;
mod head;
mod panel;
mod softmax;

use distances::Buckets;
pub use first::FirstAttention;
use head::{Head, HeadBuffers};

use super::{Lengths, Steps};
use crate::error::{Result, element_count, require};
use crate::layers::{
    Backward, Declaration, Forward, Layer, Needs, Options, Sizes, Workspace, forward_in_any_element,
};
use crate::simd::{Element, Isa, Real};

/// The limit on a row's length, because the time grows with its square.
const MAX_STEPS: usize = 1 << 15;

/// The attention layer. It has weights only with a relative position bias: one value for each of
/// the [`Buckets`] and each head, which is added to the scores.
pub struct Attention {
    lengths: Lengths,
    /// The length of a query, a key or a value, over all heads.
    width: usize,
    heads: usize,
    dropout: f64,
    buckets: Option<Buckets>,
    frozen: bool,
    /// The dropout seed of the last forward pass, or `None` if that applied no dropout.
    seed: Option<u64>,
}

impl Attention {
    pub fn new(options: &Options) -> Result<Self> {
        let (width, heads) = (options.size("width")?, options.size("heads")?);
        require!(width % heads == 0, "the {heads} heads must divide the width, {width}");
        let dropout = options.real("dropout")?;
        require!((0.0..1.0).contains(&dropout), "dropout must be from 0 to under 1, not {dropout}");
        let buckets = options.optional_count("buckets")?.map(Buckets::new).transpose()?;
        let (lengths, frozen) = (Lengths::new(options, 3 * width)?, options.flag("frozen"));
        Ok(Self { lengths, width, heads, dropout, buckets, frozen, seed: None })
    }

    fn weight_count(&self) -> usize {
        self.buckets.as_ref().map_or(0, |buckets| buckets.count() * self.heads)
    }

    fn head_size(&self) -> usize {
        self.width / self.heads
    }

    /// The factor that scales the scores before the softmax.
    fn scale<T: Real>(&self) -> T {
        T::of(1.0 / (self.head_size() as f64).sqrt())
    }

    /// Records the dropout seed at the start of a forward pass.
    fn start<T: Real, V>(&mut self, pass: &Forward<T, V>) {
        self.seed = (pass.training && self.dropout > 0.0).then_some(pass.seed);
    }

    fn seed_of(&self, row: usize, head: usize) -> Option<u64> {
        self.seed.map(|seed| seed.wrapping_add(((row * self.heads + head) as u64) << 32))
    }

    /// The heads of the row whose steps are `input`. A row without steps has none.
    fn heads_of<'a, T: Real, V>(
        &'a self,
        isa: Isa,
        (input, steps, row): (&'a [V], Steps, usize),
        weights: &'a [T],
    ) -> Result<impl Iterator<Item = Head<'a, T, V>>> {
        let len = steps.of(row, 1).len();
        require!(len <= MAX_STEPS, "a row has {len} steps, and attention takes up to {MAX_STEPS}");
        Ok((0..if len > 0 { self.heads } else { 0 }).map(move |index| Head {
            layer: self,
            isa: isa.exact(),
            input,
            weights,
            index,
            len,
            size: self.head_size(),
            seed: self.seed_of(row, index),
        }))
    }

    fn run<T: Real, V: Element<T>>(
        &mut self,
        workspace: &mut Workspace<T>,
        pass: Forward<T, V>,
    ) -> Result<()> {
        let Workspace { cpu, scratch, .. } = workspace;
        self.start(&pass);
        let (steps, x) = (self.lengths.in_pass(pass.inputs)?, pass.inputs[0].dense()?);
        let rows = steps.split(pass.rows, self.width, pass.output);
        cpu.try_for_each_with(scratch, rows, |scratch, (row, y)| {
            let input = &x[steps.of(row, 3 * self.width)];
            for head in self.heads_of(cpu.isa, (input, steps, row), pass.weights.values)? {
                head.forward(HeadBuffers::of(&head, &mut scratch.values)?, y);
            }
            Ok(())
        })
    }
}

impl Declaration for Attention {
    fn needs(options: &Options) -> Needs {
        // A head's part of a step in bfloat16 must be whole 32-bit words.
        let sizes = options.find("width").zip(options.find("heads"));
        let offers_bfloat16 = sizes.is_some_and(|(width, heads)| width % (2.0 * heads) == 0.0);
        Needs { offers_bfloat16, ..Lengths::needs(options) }
    }
}

impl<T: Real> Layer<T> for Attention {
    fn sizes(&self) -> Sizes {
        Sizes { weights: self.weight_count(), ..self.lengths.sizes(3 * self.width, self.width) }
    }

    forward_in_any_element!(run);

    fn backward(&mut self, workspace: &mut Workspace<T>, pass: Backward<T>) -> Result<()> {
        let Workspace { cpu, scratch, shared, .. } = workspace;
        let (steps, x) = (self.lengths.in_pass(pass.inputs)?, pass.inputs[0].dense()?);
        // Each row gets a partial weight gradient. It has at least one value, so that `chunks_mut`
        // gives a part to every row.
        let each = self.weight_count().max(1);
        let spare_len = if pass.input_gradients[0].is_some() { 0 } else { x.len() };
        let room = shared.reserve(element_count(&[pass.rows, each])? + spare_len)?;
        let (spare, parts) = room.split_at_mut(spare_len);
        parts.fill(T::ZERO);
        let input_gradient = pass.input_gradients[0].as_deref_mut().unwrap_or(spare);
        let rows =
            steps.split(pass.rows, 3 * self.width, input_gradient).zip(parts.chunks_mut(each));
        let output_gradient = &*pass.output_gradient;
        cpu.try_for_each_with(scratch, rows, |scratch, ((row, dx), part)| {
            let dy = &output_gradient[steps.of(row, self.width)];
            let input = &x[steps.of(row, 3 * self.width)];
            for head in self.heads_of(cpu.isa, (input, steps, row), pass.weights.values)? {
                let buffers = HeadBuffers::of(&head, &mut scratch.values)?;
                head.backward(buffers, &mut scratch.packed, dy, dx, part)?;
            }
            Ok(())
        })?;
        for part in parts.chunks(each).filter(|_| !self.frozen) {
            pass.weight_gradient.iter_mut().zip(part).for_each(|(sum, &term)| *sum += term);
        }
        Ok(())
    }
}
