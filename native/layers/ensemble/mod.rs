//! Perceptrons that read one table row side by side, each with its own embedding of the numbers.
//!
//! A thread takes a member through all of its layers, so a pass hands work out once, and a member's
//! values stay in that core's cache. No sum crosses members but their mean, which has one order.

mod design;
mod hidden;
mod member;
mod numbers;

use design::Design;
use hidden::Noise;
use member::{Job, Member};

use super::{Backward, Declaration, Forward, Layer, Needs, Options, Sizes, Workspace};
use crate::error::{Result, element_count};
use crate::memory::Buffer;
use crate::simd::Real;

/// An input row has the places, the plain values, and for each table a stretch for each member. The
/// first two are data, and their gradient is given as zero.
pub struct Ensemble<T: Real> {
    design: Design,
    members: Vec<Member<T>>,
    noise: Noise<T>,
    /// The members' outputs, or the gradients of their stretches: all rows of one, then of the next.
    results: Buffer<T>,
}

impl<T: Real> Ensemble<T> {
    pub fn new(options: &Options) -> Result<Self> {
        let design = Design::new(options)?;
        let members = (0..design.members).map(|index| Member::new(&design, index)).collect();
        Ok(Self { design, members, noise: Noise::default(), results: Buffer::default() })
    }
}

impl<T: Real> Declaration for Ensemble<T> {
    fn needs(_: &Options) -> Needs {
        Needs { rereads_inputs: true, ..Needs::default() }
    }
}

impl<T: Real> Layer<T> for Ensemble<T> {
    fn sizes(&self) -> Sizes {
        self.design.sizes()
    }

    fn forward(&mut self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
        let (Workspace { cpu, scratch, .. }, design) = (workspace, &self.design);
        let (input, weights) = (pass.inputs[0].dense()?, pass.weights);
        if pass.training {
            self.noise.draw(pass.seed, design.dropout, design.width)?;
        }
        let (noise, each) = (&self.noise, element_count(&[pass.rows, design.outputs])?);
        let results = self.results.reserve(element_count(&[design.members, each])?)?;
        let parts = self.members.iter_mut().zip(results.chunks_mut(each));
        cpu.try_for_each_with(scratch, parts, |scratch, (member, output)| {
            let job = Job { design, cpu: &cpu.team(design.members), weights, input };
            match pass.training {
                true => member.train(&job, noise, output),
                false => member.score(&job, scratch, output),
            }
        })?;
        design.join_outputs(results, pass.output);
        Ok(())
    }

    fn backward(&mut self, workspace: &mut Workspace<T>, pass: Backward<T>) -> Result<()> {
        let (Workspace { cpu, scratch, .. }, design) = (workspace, &self.design);
        let (input, weights) = (pass.inputs[0].dense()?, pass.weights);
        // A member's part is never empty, so that there is one for each.
        let each = element_count(&[pass.rows, design.looked_up().max(1)])?;
        let results = self.results.reserve(element_count(&[design.members, each])?)?;
        let gradients = design.by_member(pass.weight_gradient);
        let parts = self.members.iter_mut().zip(gradients).zip(results.chunks_mut(each));
        let output_gradient = &*pass.output_gradient;
        cpu.try_for_each_with(scratch, parts, |scratch, ((member, gradients), looked_up)| {
            let job = Job { design, cpu: &cpu.team(design.members), weights, input };
            member.revert(&job, scratch, output_gradient, gradients, looked_up)
        })?;
        if let Some(input_gradient) = &mut pass.input_gradients[0] {
            design.join_gradients(results.chunks(each), input_gradient);
        }
        Ok(())
    }
}
