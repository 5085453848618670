//! Batch normalisation: `y = activation((x - mean) / sqrt(variance + eps) * weight + bias)` for
//! each channel.
//!
//! A batch is channels-last, so it is treated as a matrix whose rows, here called *lines*, are a
//! whole number of pixels. Each per-channel coefficient is repeated along a line, so that a few
//! channels still fill whole vectors.

mod folded;
pub mod moments;
mod pooled;
mod residual;
mod sums;

pub use folded::{Folded, Folding};
use moments::Moments;
pub use pooled::Pooled;
pub use residual::Residual;
use sums::{Affine, MomentsGradient};

use super::support::column_sums::{ColumnSums, Columns};
use super::{Backward, Declaration, Forward, Input, Layer, Needs, Options, Sizes, Workspace};
use crate::cpu::{Cpu, ELEMENT_WORK, copy_into};
use crate::error::Result;
use crate::memory::Buffer;
use crate::simd::{Activation, MAX_LANES, Real, with_simd};

/// The fewest elements in a line.
const SHORTEST_LINE: usize = 256;

/// Its weights are `weight` and then `bias`, and its state is the running [`Moments`]: each
/// channel's mean and variance.
pub struct BatchNorm<T: Real> {
    channels: usize,
    pixels: usize,
    eps: f64,
    activation: Activation,
    /// A frozen layer trains with its running moments, and leaves them as they are.
    frozen: bool,
    /// The elements in a line of the batch: a whole number of pixels.
    span: usize,
    moments: Moments,
    /// A line of each [`Coefficient`], one after another.
    lines: Buffer<T>,
}

/// The per-channel coefficients of [`Affine`] and of [`MomentsGradient`], and a line of zeros.
#[derive(Clone, Copy)]
enum Coefficient {
    Mean,
    Scale,
    Shift,
    Slope,
    Offset,
    Zeros,
}

const COEFFICIENT_COUNT: usize = Coefficient::Zeros as usize + 1;

/// The statistics that normalise one channel.
struct Normaliser {
    mean: f64,
    /// The error of rounding the mean to the layer's precision.
    remainder: f64,
    inverse_deviation: f64,
}

/// One channel's sum of some terms, and its sum of the same terms each multiplied by the deviation
/// of its input.
struct ChannelSums {
    plain: f64,
    weighted: f64,
}

/// The output's gradient for a batch, with the inputs that it belongs to.
#[derive(Clone, Copy)]
struct OutputGradient<'a, T> {
    rows: usize,
    x: &'a [T],
    dy: &'a [T],
}

impl<T: Real> BatchNorm<T> {
    pub fn new(options: &Options) -> Result<Self> {
        let channels = options.size("channels")?;
        let fills_vectors =
            |&span: &usize| span >= SHORTEST_LINE && (span % MAX_LANES == 0 || span == channels);
        let span =
            (1..).map(|pixels| pixels * channels).find(fills_vectors).expect("a multiple fits");
        Ok(Self {
            channels,
            pixels: options.size("pixels")?,
            eps: options.real("eps")?,
            activation: options.activation(),
            frozen: options.flag("frozen"),
            span,
            moments: Moments::new(options)?,
            lines: Buffer::zeroed(COEFFICIENT_COUNT * span)?,
        })
    }

    /// One coefficient for each element of a line.
    fn line(&self, line: Coefficient) -> &[T] {
        &self.lines[line as usize * self.span..][..self.span]
    }

    /// Sets a channel's coefficient for every pixel of the line.
    fn set_line(&mut self, line: Coefficient, channel: usize, value: f64) {
        let line = &mut self.lines[line as usize * self.span..][..self.span];
        line[channel..].iter_mut().step_by(self.channels).for_each(|slot| *slot = T::of(value));
    }

    fn affine(&self) -> Affine<'_, T> {
        Affine {
            mean: self.line(Coefficient::Mean),
            scale: self.line(Coefficient::Scale),
            shift: self.line(Coefficient::Shift),
            activation: self.activation,
        }
    }

    fn moments_gradient(&self) -> MomentsGradient<'_, T> {
        MomentsGradient {
            slope: self.line(Coefficient::Slope),
            offset: self.line(Coefficient::Offset),
        }
    }

    /// A channel's statistics, from the moments that are in use.
    fn normaliser(&self, channel: usize) -> Normaliser {
        let mean = self.moments.values[channel];
        let variance = self.moments.values[self.channels + channel];
        Normaliser {
            mean,
            remainder: mean - T::of(mean).widen(),
            inverse_deviation: 1.0 / (variance + self.eps).sqrt(),
        }
    }

    /// The number of elements for each thread: whole lines.
    fn share(&self, cpu: &Cpu, len: usize) -> usize {
        cpu.items_per_thread(len.div_ceil(self.span), self.span * ELEMENT_WORK) * self.span
    }

    /// A batch of `len` elements as a matrix, each column of which has the two sums of
    /// [`ChannelSums`].
    fn columns(&self, len: usize) -> Columns {
        Columns { len, span: self.span, sums_per_column: 2 }
    }

    /// Adds up the totals of the columns that belong to a channel.
    fn channel_sums(&self, column_totals: &[f64], channel: usize) -> ChannelSums {
        let (plain, weighted) = column_totals.split_at(self.span);
        let sum = |line: &[f64]| line[channel..].iter().step_by(self.channels).sum();
        ChannelSums { plain: sum(plain), weighted: sum(weighted) }
    }

    /// Sets `moments` to the batch's means and biased variances.
    fn compute_batch_moments(&mut self, workspace: &mut Workspace<T>, x: &[T]) -> Result<()> {
        let Workspace { cpu, column_sums, .. } = workspace;
        for (channel, origin) in x[..self.channels].iter().enumerate() {
            self.set_line(Coefficient::Mean, channel, origin.widen());
        }
        let origin = self.line(Coefficient::Mean);
        let totals = column_sums.compute(cpu, self.columns(x.len()), |part, sums| {
            with_simd!(cpu.isa, T, |s| sums::add_deviations(s, &x[part], origin, sums));
        })?;
        let count = (x.len() / self.channels) as f64;
        for (channel, origin) in x[..self.channels].iter().enumerate() {
            let sums = self.channel_sums(totals, channel);
            let mean = sums.plain / count;
            self.moments.values[channel] = origin.widen() + mean;
            self.moments.values[self.channels + channel] =
                (sums.weighted / count - mean * mean).clamp(0.0, f64::INFINITY);
        }
        Ok(())
    }

    /// Computes or loads the moments for a forward pass, and sets the coefficients of [`Affine`].
    fn prepare(&mut self, workspace: &mut Workspace<T>, pass: &mut Forward<T>) -> Result<()> {
        let (x, count) = (pass.inputs[0].dense()?, pass.rows * self.pixels);
        if pass.training && !self.frozen {
            self.compute_batch_moments(workspace, x)?;
            self.moments.update_running(count as f64, pass.state);
        } else {
            self.moments.use_running(pass.state);
        }
        let (weight, bias) = pass.weights.values.split_at(self.channels);
        for channel in 0..self.channels {
            let Normaliser { mean, remainder, inverse_deviation } = self.normaliser(channel);
            let scale = weight[channel].widen() * inverse_deviation;
            self.set_line(Coefficient::Mean, channel, mean);
            self.set_line(Coefficient::Scale, channel, scale);
            self.set_line(Coefficient::Shift, channel, bias[channel].widen() - remainder * scale);
        }
        Ok(())
    }

    /// Writes the output, with the coefficients that [`prepare`](Self::prepare) has set.
    fn normalise(&self, cpu: &Cpu, input: &[T], output: &mut [T]) {
        let (affine, share) = (self.affine(), self.share(cpu, input.len()));
        cpu.for_each(input.chunks(share).zip(output.chunks_mut(share)), |(x, y)| {
            affine.apply_on(cpu.isa, x, y)
        });
    }

    /// Sums over the batch what the gradients of the weights and of the input both need, and
    /// applies those sums.
    fn add_weight_gradient(
        &mut self,
        cpu: &Cpu,
        column_sums: &mut ColumnSums<T>,
        OutputGradient { rows, x, dy }: OutputGradient<T>,
        weights: &[T],
        gradient: &mut [T],
    ) -> Result<()> {
        if self.frozen {
            return Ok(());
        }
        let affine = self.affine();
        let totals = column_sums.compute(cpu, self.columns(x.len()), |part, sums| {
            with_simd!(cpu.isa, T, |s| affine.add_gradients(s, &x[part.clone()], &dy[part], sums));
        })?;
        self.apply_gradient_sums(totals, rows, weights, gradient);
        Ok(())
    }

    /// Adds the weight gradient from the columns' totals, and sets the coefficients of
    /// [`MomentsGradient`].
    fn apply_gradient_sums(
        &mut self,
        totals: &[f64],
        rows: usize,
        weights: &[T],
        gradient: &mut [T],
    ) {
        let count = rows * self.pixels;
        // A single value was normalised with the running moments, which do not depend on the input.
        let inverse_count = if count == 1 { 0.0 } else { 1.0 / count as f64 };
        for channel in 0..self.channels {
            let Normaliser { remainder, inverse_deviation, .. } = self.normaliser(channel);
            let ChannelSums { plain, weighted } = self.channel_sums(totals, channel);
            let weight_gradient = (weighted - remainder * plain) * inverse_deviation;
            gradient[channel] += T::of(weight_gradient);
            gradient[self.channels + channel] += T::of(plain);
            let factor = -weights[channel].widen() * inverse_deviation * inverse_count;
            let slope = factor * weight_gradient * inverse_deviation;
            self.set_line(Coefficient::Slope, channel, slope);
            self.set_line(Coefficient::Offset, channel, factor * plain - remainder * slope);
        }
    }

    /// Overwrites the input `x` with its gradient.
    fn replace_by_gradient(&self, cpu: &Cpu, dy: &[T], x: &mut [T]) {
        let (affine, moments_gradient) = (self.affine(), self.moments_gradient());
        let share = self.share(cpu, dy.len());
        cpu.for_each(dy.chunks(share).zip(x.chunks_mut(share)), |(dy, x)| {
            affine.input_gradient_on(cpu.isa, moments_gradient, dy, x);
        });
    }
}

impl<T: Real> Declaration for BatchNorm<T> {
    fn needs(_: &Options) -> Needs {
        Needs {
            rereads_inputs: true,
            overwrites_input: true,
            replays: true,
            absorbs_activation: true,
            ..Needs::default()
        }
    }
}

impl<T: Real> Layer<T> for BatchNorm<T> {
    fn sizes(&self) -> Sizes {
        let (size, pair) = (self.channels * self.pixels, 2 * self.channels);
        Sizes { inputs: vec![size], output: size, weights: pair, state: self.moments.state_len() }
    }

    fn forward(&mut self, workspace: &mut Workspace<T>, mut pass: Forward<T>) -> Result<()> {
        self.prepare(workspace, &mut pass)?;
        self.replay(workspace, pass)
    }

    fn replay(&mut self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
        self.normalise(&workspace.cpu, pass.inputs[0].dense()?, pass.output);
        Ok(())
    }

    fn backward(&mut self, workspace: &mut Workspace<T>, pass: Backward<T>) -> Result<()> {
        let Workspace { cpu, column_sums, .. } = workspace;
        let dy = &*pass.output_gradient;
        let x = input_in_place(cpu, pass.inputs[0], &mut pass.input_gradients[0])?;
        let batch = OutputGradient { rows: pass.rows, x, dy };
        self.add_weight_gradient(
            cpu,
            column_sums,
            batch,
            pass.weights.values,
            pass.weight_gradient,
        )?;
        if let Some(dx) = &mut pass.input_gradients[0] {
            self.replace_by_gradient(cpu, dy, dx);
        }
        Ok(())
    }
}

/// The input of a backward pass. If its gradient is needed, that is computed in place, so the input
/// is first copied into the gradient's tensor unless it is already there.
fn input_in_place<'a, T: Real>(
    cpu: &Cpu,
    input: Input<'a, T>,
    gradient: &'a mut Option<&mut [T]>,
) -> Result<&'a [T]> {
    let Some(gradient) = gradient else { return input.dense() };
    if !matches!(input, Input::InGradient) {
        copy_into(cpu, input.dense()?, gradient);
    }
    Ok(gradient)
}
