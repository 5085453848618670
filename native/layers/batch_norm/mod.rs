//! `y = activation((x - mean) / sqrt(variance + eps) * weight + bias)` for each channel.

mod folded;
pub mod moments;
mod pooled;
mod residual;
mod sums;

pub use folded::Folded;
use moments::Moments;
pub use pooled::Pooled;
pub use residual::Residual;
use sums::{Affine, ThroughMoments};

use super::support::column_sums::{ColumnSums, Columns};
use super::{Backward, Declaration, Forward, Input, Layer, Needs, Options, Sizes, Workspace};
use crate::cpu::{Cpu, ELEMENT_WORK, copy_into};
use crate::error::Result;
use crate::memory::Buffer;
use crate::simd::{Activation, MAX_LANES, Real, with_simd};

/// Fewer channels than this are repeated along a line, so that they still fill whole vectors.
const SHORTEST_LINE: usize = 256;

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
    /// Each [`Line`], one after another.
    lines: Buffer<T>,
}

/// A value for each channel, repeated along a line of the batch.
#[derive(Clone, Copy)]
enum Line {
    Mean,
    Scale,
    Shift,
    Slope,
    Offset,
    Zeros,
}

const LINE_COUNT: usize = Line::Zeros as usize + 1;

/// What normalises one channel.
struct Normaliser {
    mean: f64,
    /// What rounding the mean to the layer's precision loses.
    remainder: f64,
    inverse_deviation: f64,
}

/// One channel's sum of some terms, and of the same terms, each times its input's deviation.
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
            lines: Buffer::zeroed(LINE_COUNT * span)?,
        })
    }

    fn line(&self, line: Line) -> &[T] {
        &self.lines[line as usize * self.span..][..self.span]
    }

    fn set_line(&mut self, line: Line, channel: usize, value: f64) {
        let line = &mut self.lines[line as usize * self.span..][..self.span];
        line[channel..].iter_mut().step_by(self.channels).for_each(|slot| *slot = T::of(value));
    }

    fn affine(&self) -> Affine<'_, T> {
        Affine {
            mean: self.line(Line::Mean),
            scale: self.line(Line::Scale),
            shift: self.line(Line::Shift),
            activation: self.activation,
        }
    }

    fn through_moments(&self) -> ThroughMoments<'_, T> {
        ThroughMoments { slope: self.line(Line::Slope), offset: self.line(Line::Offset) }
    }

    fn normaliser(&self, channel: usize) -> Normaliser {
        let mean = self.moments.values[channel];
        let variance = self.moments.values[self.channels + channel];
        Normaliser {
            mean,
            remainder: mean - T::of(mean).widen(),
            inverse_deviation: 1.0 / (variance + self.eps).sqrt(),
        }
    }

    /// The elements for each thread: whole lines.
    fn share(&self, cpu: &Cpu, len: usize) -> usize {
        cpu.share(len.div_ceil(self.span), self.span * ELEMENT_WORK) * self.span
    }

    /// A batch of `len` elements, whose columns each have the two [`ChannelSums`].
    fn columns(&self, len: usize) -> Columns {
        Columns { len, span: self.span, sums_per_column: 2 }
    }

    fn channel_sums(&self, column_totals: &[f64], channel: usize) -> ChannelSums {
        let (plain, weighted) = column_totals.split_at(self.span);
        let sum = |line: &[f64]| line[channel..].iter().step_by(self.channels).sum();
        ChannelSums { plain: sum(plain), weighted: sum(weighted) }
    }

    /// Sets `moments` to the batch's means and biased variances.
    fn measure(&mut self, workspace: &mut Workspace<T>, x: &[T]) -> Result<()> {
        let Workspace { cpu, column_sums, .. } = workspace;
        for (channel, origin) in x[..self.channels].iter().enumerate() {
            self.set_line(Line::Mean, channel, origin.widen());
        }
        let origin = self.line(Line::Mean);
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

    /// Finds the moments of a forward pass, and sets the lines of [`Affine`].
    fn prepare(&mut self, workspace: &mut Workspace<T>, pass: &mut Forward<T>) -> Result<()> {
        let (x, count) = (pass.inputs[0].dense()?, pass.rows * self.pixels);
        if pass.training && !self.frozen {
            self.measure(workspace, x)?;
            self.moments.remember(count as f64, pass.state);
        } else {
            self.moments.recall(pass.state);
        }
        let (weight, bias) = pass.weights.values.split_at(self.channels);
        for channel in 0..self.channels {
            let Normaliser { mean, remainder, inverse_deviation } = self.normaliser(channel);
            let scale = weight[channel].widen() * inverse_deviation;
            self.set_line(Line::Mean, channel, mean);
            self.set_line(Line::Scale, channel, scale);
            self.set_line(Line::Shift, channel, bias[channel].widen() - remainder * scale);
        }
        Ok(())
    }

    fn normalise(&self, cpu: &Cpu, input: &[T], output: &mut [T]) {
        let (affine, share) = (self.affine(), self.share(cpu, input.len()));
        cpu.for_each(input.chunks(share).zip(output.chunks_mut(share)), |(x, y)| {
            affine.apply_on(cpu.isa, x, y)
        });
    }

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
        self.take_sums(totals, rows, weights, gradient);
        Ok(())
    }

    /// Adds the weights' gradient, and sets the lines of [`ThroughMoments`].
    fn take_sums(&mut self, totals: &[f64], rows: usize, weights: &[T], gradient: &mut [T]) {
        let count = rows * self.pixels;
        // Running moments do not depend on the input.
        let share_of_moments = if count == 1 { 0.0 } else { 1.0 / count as f64 };
        for channel in 0..self.channels {
            let Normaliser { remainder, inverse_deviation, .. } = self.normaliser(channel);
            let ChannelSums { plain, weighted } = self.channel_sums(totals, channel);
            let weight_gradient = (weighted - remainder * plain) * inverse_deviation;
            gradient[channel] += T::of(weight_gradient);
            gradient[self.channels + channel] += T::of(plain);
            let factor = -weights[channel].widen() * inverse_deviation * share_of_moments;
            let slope = factor * weight_gradient * inverse_deviation;
            self.set_line(Line::Slope, channel, slope);
            self.set_line(Line::Offset, channel, factor * plain - remainder * slope);
        }
    }

    fn replace_by_gradient(&self, cpu: &Cpu, dy: &[T], x: &mut [T]) {
        let (affine, through_moments) = (self.affine(), self.through_moments());
        let share = self.share(cpu, dy.len());
        cpu.for_each(dy.chunks(share).zip(x.chunks_mut(share)), |(dy, x)| {
            affine.input_gradient_on(cpu.isa, through_moments, dy, x);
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
        let known = OutputGradient { rows: pass.rows, x, dy };
        self.add_weight_gradient(
            cpu,
            column_sums,
            known,
            pass.weights.values,
            pass.weight_gradient,
        )?;
        if let Some(dx) = &mut pass.input_gradients[0] {
            self.replace_by_gradient(cpu, dy, dx);
        }
        Ok(())
    }
}

/// The input of a backward pass. A wanted gradient is computed in its place, so the input is
/// copied there, unless it lies there already.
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
