//! The im2col of a one-dimensional convolution. It replaces each step (position) of a sequence by
//! the steps around it, so that a linear layer after it is a convolution along the sequence. Beyond
//! a sequence's ends there are zeros.

use super::Lengths;
use crate::error::{Result, element_count, require};
use crate::layers::{Backward, Declaration, Forward, Layer, Needs, Options, Sizes, Workspace};
use crate::simd::Real;

/// An output step has all taps of the first channel, then all of the second, and so on, which is
/// the order of the weights of PyTorch's `Conv1d`.
pub struct Neighbours {
    lengths: Lengths,
    channels: usize,
    /// The kernel size. A *tap* is one of the input steps that an output step reads.
    taps: usize,
    dilation: usize,
    /// How many steps the first tap lies before the output step: the padding on the left.
    before: usize,
}

impl Neighbours {
    pub fn new(options: &Options) -> Result<Self> {
        let (channels, taps) = (options.size("channels")?, options.size("taps")?);
        let (dilation, before) = (options.size("dilation")?, options.count("before")?);
        require!(before <= (taps - 1) * dilation, "the taps must reach the step itself");
        let lengths = Lengths::new(options, element_count(&[channels, taps])?)?;
        Ok(Self { lengths, channels, taps, dilation, before })
    }

    /// For each tap inside a row of `len` steps, the offsets of its first channel in the output and
    /// in the input.
    fn links(&self, len: usize) -> impl Iterator<Item = (usize, usize)> {
        (0..len).flat_map(move |step| {
            (0..self.taps).filter_map(move |tap| {
                let source = (step + tap * self.dilation).checked_sub(self.before)?;
                let target = step * self.channels * self.taps + tap;
                (source < len).then_some((target, source * self.channels))
            })
        })
    }
}

impl Declaration for Neighbours {
    fn needs(options: &Options) -> Needs {
        Lengths::needs(options)
    }
}

impl<T: Real> Layer<T> for Neighbours {
    fn sizes(&self) -> Sizes {
        self.lengths.sizes(self.channels, self.channels * self.taps)
    }

    fn forward(&mut self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
        let (steps, x) = (self.lengths.in_pass(pass.inputs)?, pass.inputs[0].dense()?);
        let rows = steps.split(pass.rows, self.channels * self.taps, pass.output);
        workspace.cpu.for_each(rows, |(row, y)| {
            let x = &x[steps.of(row, self.channels)];
            y.fill(T::ZERO);
            for (target, source) in self.links(x.len() / self.channels) {
                let taps = y[target..].iter_mut().step_by(self.taps);
                taps.zip(&x[source..][..self.channels]).for_each(|(y, &x)| *y = x);
            }
        });
        Ok(())
    }

    fn backward(&mut self, workspace: &mut Workspace<T>, pass: Backward<T>) -> Result<()> {
        let Some(dx) = &mut pass.input_gradients[0] else { return Ok(()) };
        let (steps, dy) = (self.lengths.in_pass(pass.inputs)?, &*pass.output_gradient);
        workspace.cpu.for_each(steps.split(pass.rows, self.channels, dx), |(row, dx)| {
            let dy = &dy[steps.of(row, self.channels * self.taps)];
            dx.fill(T::ZERO);
            for (target, source) in self.links(dx.len() / self.channels) {
                let taps = dy[target..].iter().step_by(self.taps);
                dx[source..][..self.channels].iter_mut().zip(taps).for_each(|(dx, &dy)| *dx += dy);
            }
        });
        Ok(())
    }
}
