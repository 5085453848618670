//! Multi-head scaled dot-product self-attention, without the linear layers before and after it. A
//! *row* is one sequence, and a *step* is one of its tokens. An input step has its query, its key
//! and its value end to end, each divided evenly among the heads.
//!
//! A thread takes whole rows. Nothing is kept for the backward pass, which computes the scores
//! again.

mod distances;
mod first;
mod head;
mod softmax;

use distances::Buckets;
pub use first::FirstAttention;
use head::{Head, Room};

use super::{Lengths, Steps};
use crate::error::{Result, element_count, require};
use crate::layers::{Backward, Declaration, Forward, Layer, Needs, Options, Sizes, Workspace};
use crate::memory::BFloat16;
use crate::simd::{Isa, Real, convert, with_simd};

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
    fn start<T: Real>(&mut self, pass: &Forward<T>) {
        self.seed = (pass.training && self.dropout > 0.0).then_some(pass.seed);
    }

    fn seed_of(&self, row: usize, head: usize) -> Option<u64> {
        self.seed.map(|seed| seed.wrapping_add(((row * self.heads + head) as u64) << 32))
    }

    /// The heads of the row whose steps are `input`. A row without steps has none.
    fn heads_of<'a, T: Real>(
        &'a self,
        isa: Isa,
        (input, steps, row): (&'a [T], Steps, usize),
        weights: &'a [T],
    ) -> Result<impl Iterator<Item = Head<'a, T>>> {
        let len = steps.of(row, 1).len();
        require!(len <= MAX_STEPS, "a row has {len} steps, and attention takes up to {MAX_STEPS}");
        Ok((0..if len > 0 { self.heads } else { 0 }).map(move |index| Head {
            layer: self,
            isa: isa.exact(),
            input,
            width: self.width,
            first: index * self.head_size(),
            weights,
            index,
            len,
            size: self.head_size(),
            seed: self.seed_of(row, index),
        }))
    }
}

impl Declaration for Attention {
    fn needs(options: &Options) -> Needs {
        Needs { offers_bfloat16: true, ..Lengths::needs(options) }
    }
}

impl<T: Real> Layer<T> for Attention {
    fn sizes(&self) -> Sizes {
        Sizes { weights: self.weight_count(), ..self.lengths.sizes(3 * self.width, self.width) }
    }

    fn forward(&mut self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
        let Workspace { cpu, scratch, .. } = workspace;
        self.start(&pass);
        let (steps, x) = (self.lengths.in_pass(pass.inputs)?, pass.inputs[0].dense()?);
        let rows = steps.split(pass.rows, self.width, pass.output);
        cpu.try_for_each_with(scratch, rows, |scratch, (row, y)| {
            // The heads prefetch the row that this thread most likely takes next.
            let next = Some(row + cpu.threads()).filter(|&next| next < pass.rows);
            let next = next.map_or(&[][..], |next| &x[steps.of(next, 3 * self.width)]);
            let mut parts = next.chunks((next.len() / self.heads).max(1));
            let input = &x[steps.of(row, 3 * self.width)];
            for head in self.heads_of(cpu.isa, (input, steps, row), pass.weights.values)? {
                head.forward(
                    Room::of(&head, &mut scratch.values)?,
                    y,
                    parts.next().unwrap_or_default(),
                );
            }
            Ok(())
        })
    }

    /// Each head converts its own queries, keys and values to floats, and then works on them in the
    /// cache.
    fn forward_bfloat16(
        &mut self,
        workspace: &mut Workspace<T>,
        pass: Forward<T, BFloat16>,
    ) -> Result<()> {
        let Workspace { cpu, scratch, .. } = workspace;
        self.seed = None;
        let (steps, x) = (self.lengths.in_pass(pass.inputs)?, pass.inputs[0].dense()?);
        let (width, size) = (self.width, self.head_size());
        let rows = steps.split(pass.rows, width, pass.output);
        cpu.try_for_each_with(scratch, rows, |scratch, (row, y)| {
            let x = &x[steps.of(row, 3 * width)];
            for head in self.heads_of(cpu.isa, (&[], steps, row), pass.weights.values)? {
                let floats = scratch.spare.reserve_with_slack(4 * head.len * size)?;
                let (output, input) = floats.split_at_mut(head.len * size);
                with_simd!(cpu.isa, T, |s| for (from, to) in
                    x.chunks(width).zip(input.chunks_mut(size))
                {
                    convert(s, &from[head.first..][..size], to);
                });
                let alone = Head { input, width: size, first: 0, ..head };
                alone.forward(Room::of(&alone, &mut scratch.values)?, output, &[]);
                with_simd!(cpu.isa, T, |s| for (from, to) in
                    output.chunks(size).zip(y.chunks_mut(width))
                {
                    convert(s, from, &mut to[head.first..][..size]);
                });
            }
            Ok(())
        })
    }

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
                let room = Room::of(&head, &mut scratch.values)?;
                head.backward(room, &mut scratch.packed, dy, dx, part)?;
            }
            Ok(())
        })?;
        for part in parts.chunks(each).filter(|_| !self.frozen) {
            pass.weight_gradient.iter_mut().zip(part).for_each(|(sum, &term)| *sum += term);
        }
        Ok(())
    }
}
