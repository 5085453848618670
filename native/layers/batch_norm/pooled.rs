//! Batch norm, its activation and max pooling, fused into one layer.
//!
//! Batch norm and the activation are monotonic in each channel: increasing, or decreasing where the
//! weight is negative. So each window's maximum can be selected from the input, and only the
//! selected values need to be normalised.

use super::sums::MomentsGradient;
use super::{BatchNorm, Coefficient, OutputGradient, input_in_place};
use crate::error::{Result, require};
use crate::layers::support::argmax::{Argmax, MAX_IMAGE, find_argmax, scatter_add};
use crate::layers::support::window::Window;
use crate::layers::{Backward, Declaration, Forward, Layer, Needs, Options, Sizes, Workspace};
use crate::memory::Buffer;
use crate::simd::{Isa, MAX_LANES, Real, reuse_for_indices, with_simd};

/// If a batch has more outputs than this, its argmax is not saved, and the backward pass finds it
/// again.
const MAX_SAVED: usize = 1 << 20;

/// The fused layer. It has the batch norm's weights and state.
pub struct Pooled<T: Real> {
    norm: BatchNorm<T>,
    window: Window,
    /// The sign of each channel's weight.
    signs: Buffer<T>,
    saved: SavedArgmax<T>,
}

/// The input that each window selected, and its position, kept for the backward pass.
#[derive(Default)]
struct SavedArgmax<T: Real> {
    values: Buffer<T>,
    positions: Buffer<u32>,
}

impl<T: Real> SavedArgmax<T> {
    /// The space for a batch's argmax: these buffers, or the workspace's if it is too large to
    /// save.
    fn reserve<'a>(
        &'a mut self,
        shared: &'a mut Buffer<T>,
        outputs: usize,
    ) -> Result<Argmax<'a, T>> {
        if outputs <= MAX_SAVED {
            let values = self.values.reserve(outputs)?;
            return Ok(Argmax { values, positions: self.positions.reserve(outputs)? });
        }
        let (values, positions) = shared.reserve(2 * outputs)?.split_at_mut(outputs);
        Ok(Argmax { values, positions: reuse_for_indices(positions) })
    }
}

impl<T: Real> Pooled<T> {
    pub fn new(options: &Options) -> Result<Self> {
        let (norm, window) = (BatchNorm::new(options)?, Window::pooling(options)?);
        let size = window.input_size();
        require!(
            size <= MAX_IMAGE && size == norm.channels * norm.pixels,
            "the pooling's input must be the batch norm's output, and have at most {MAX_IMAGE} values"
        );
        let signs = Buffer::zeroed(norm.channels + MAX_LANES)?;
        Ok(Self { norm, window, signs, saved: SavedArgmax::default() })
    }
}

/// Replaces one input image by its gradient. It overwrites the values of `argmax`.
fn image_gradient<T: Real>(
    isa: Isa,
    norm: &BatchNorm<T>,
    argmax: Argmax<T>,
    dy: &[T],
    x: &mut [T],
) {
    let (affine, zeros) = (norm.affine(), norm.line(Coefficient::Zeros));
    // Each selected value is replaced by the gradient that reaches it directly from its output.
    let none = MomentsGradient { slope: zeros, offset: zeros };
    affine.input_gradient_on(isa, none, dy, argmax.values);
    with_simd!(isa, T, |s| affine.moments_gradient(s, norm.moments_gradient(), x));
    scatter_add(norm.channels, argmax.values, argmax.positions, x);
}

impl<T: Real> Declaration for Pooled<T> {
    fn needs(options: &Options) -> Needs {
        Needs { replays: false, ..BatchNorm::<T>::needs(options) }
    }

    fn accepts(options: &Options) -> bool {
        Window::new(options).is_ok_and(|window| window.input_size() <= MAX_IMAGE)
    }
}

impl<T: Real> Layer<T> for Pooled<T> {
    fn sizes(&self) -> Sizes {
        Sizes { output: self.window.pooling_sizes().output, ..self.norm.sizes() }
    }

    fn forward(&mut self, workspace: &mut Workspace<T>, mut pass: Forward<T>) -> Result<()> {
        self.norm.prepare(workspace, &mut pass)?;
        for (sign, &weight) in self.signs.iter_mut().zip(&pass.weights.values[..self.norm.channels])
        {
            *sign = if weight == T::ZERO { weight } else { weight.signum() };
        }
        let Workspace { cpu, shared, .. } = workspace;
        let mut argmax = self.saved.reserve(shared, pass.output.len())?;
        find_argmax(cpu, &self.window, Some(&self.signs), pass.inputs[0].dense()?, &mut argmax);
        self.norm.normalise(cpu, argmax.values, pass.output);
        Ok(())
    }

    fn backward(&mut self, workspace: &mut Workspace<T>, pass: Backward<T>) -> Result<()> {
        let Workspace { cpu, shared, column_sums, .. } = workspace;
        let Self { norm, window, signs, saved } = self;
        let dy = &*pass.output_gradient;
        let mut argmax = saved.reserve(shared, dy.len())?;
        let x = input_in_place(cpu, pass.inputs[0], &mut pass.input_gradients[0])?;
        if dy.len() > MAX_SAVED {
            find_argmax(cpu, window, Some(signs), x, &mut argmax);
        }
        let batch = OutputGradient { rows: pass.rows, x: argmax.values, dy };
        norm.add_weight_gradient(
            cpu,
            column_sums,
            batch,
            pass.weights.values,
            pass.weight_gradient,
        )?;
        let Some(dx) = &mut pass.input_gradients[0] else { return Ok(()) };
        let (inputs, outputs) = window.pooling_shares(cpu, pass.rows);
        let image_outputs = dy.len() / pass.rows;
        let shares = dx.chunks_mut(inputs).zip(dy.chunks(outputs));
        cpu.for_each(shares.zip(argmax.chunks(outputs)), |((dx, dy), mut argmax)| {
            let images = dx.chunks_mut(window.input_size()).zip(dy.chunks(image_outputs));
            for ((dx, dy), argmax) in images.zip(argmax.chunks(image_outputs)) {
                image_gradient(cpu.isa, norm, argmax, dy, dx);
            }
        });
        Ok(())
    }
}
