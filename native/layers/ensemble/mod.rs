//! An ensemble of multilayer perceptrons for tabular data. All *members* read the same row, and
//! each has its own embedding of the numeric columns.
//!
//! One thread takes a member through all of its layers. So a pass hands out work only once, and a
//! member's values stay in that core's cache. The only sum across members is their mean, which is
//! always added in the same order.

mod architecture;
mod hidden;
mod member;
mod numbers;

use architecture::Architecture;
use hidden::DropoutMasks;
use member::{Member, MemberContext};

use super::{Backward, Declaration, Forward, Layer, Needs, Options, Sizes, Workspace};
use crate::error::{Result, element_count};
use crate::memory::Buffer;
use crate::simd::Real;

/// An input row has three parts: the *places* (numeric columns mapped to between 0 and 1, which
/// each member embeds), the *plain* values (used as they are), and for each embedding table one
/// vector for each member. The first two parts are data, so their gradient is written as zero.
pub struct Ensemble<T: Real> {
    architecture: Architecture,
    members: Vec<Member<T>>,
    /// The dropout masks of the current training pass, which all members draw from.
    masks: DropoutMasks<T>,
    /// The members' outputs or, in a backward pass, the gradients of their table embeddings. All
    /// rows of one member come before those of the next.
    results: Buffer<T>,
}

impl<T: Real> Ensemble<T> {
    /// Reads the sizes from the layer's `options`. Buffers are allocated by the first pass.
    pub fn new(options: &Options) -> Result<Self> {
        let architecture = Architecture::new(options)?;
        let members =
            (0..architecture.members).map(|index| Member::new(&architecture, index)).collect();
        Ok(Self {
            architecture,
            members,
            masks: DropoutMasks::default(),
            results: Buffer::default(),
        })
    }
}

impl<T: Real> Declaration for Ensemble<T> {
    fn needs(_: &Options) -> Needs {
        // The backward pass needs the places again, to find the knots that they lie between.
        Needs { rereads_inputs: true, ..Needs::default() }
    }
}

impl<T: Real> Layer<T> for Ensemble<T> {
    fn sizes(&self) -> Sizes {
        self.architecture.sizes()
    }

    fn forward(&mut self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
        let (Workspace { cpu, scratch, .. }, architecture) = (workspace, &self.architecture);
        let (input, weights) = (pass.inputs[0].dense()?, pass.weights);
        if pass.training {
            self.masks.draw(pass.seed, architecture.dropout, architecture.width)?;
        }
        // Each member writes its own part of `results`, and the parts are joined afterwards.
        let (masks, member_len) = (&self.masks, element_count(&[pass.rows, architecture.outputs])?);
        let results = self.results.reserve(element_count(&[architecture.members, member_len])?)?;
        let parts = self.members.iter_mut().zip(results.chunks_mut(member_len));
        cpu.try_for_each_with(scratch, parts, |scratch, (member, output)| {
            let context = MemberContext {
                architecture,
                cpu: &cpu.team(architecture.members),
                weights,
                input,
            };
            match pass.training {
                true => member.train(&context, masks, output),
                false => member.score(&context, scratch, output),
            }
        })?;
        architecture.join_outputs(results, pass.output);
        Ok(())
    }

    fn backward(&mut self, workspace: &mut Workspace<T>, pass: Backward<T>) -> Result<()> {
        let (Workspace { cpu, scratch, .. }, architecture) = (workspace, &self.architecture);
        let (input, weights) = (pass.inputs[0].dense()?, pass.weights);
        // The size is at least one, so that `chunks_mut` gives a part to every member.
        let member_len = element_count(&[pass.rows, architecture.looked_up().max(1)])?;
        let results = self.results.reserve(element_count(&[architecture.members, member_len])?)?;
        let gradients = architecture.by_member(pass.weight_gradient);
        let parts = self.members.iter_mut().zip(gradients).zip(results.chunks_mut(member_len));
        let output_gradient = &*pass.output_gradient;
        cpu.try_for_each_with(scratch, parts, |scratch, ((member, gradients), looked_up)| {
            let context = MemberContext {
                architecture,
                cpu: &cpu.team(architecture.members),
                weights,
                input,
            };
            member.backward(&context, scratch, output_gradient, gradients, looked_up)
        })?;
        if let Some(input_gradient) = &mut pass.input_gradients[0] {
            architecture.join_gradients(results.chunks(member_len), input_gradient);
        }
        Ok(())
    }
}
