//! Batch norm, its activation and max pooling as one layer.
//!
//! The first two keep each channel's order, or reverse it where the weight is negative. So each
//! window's winner can be picked from the input, and only the winners need normalising.

use super::sums::ThroughMoments;
use super::{BatchNorm, Line, OutputGradient, input_in_place};
use crate::error::{Result, require};
use crate::layers::support::argmax::{MAX_IMAGE, Picks, add_at_places, pick_all};
use crate::layers::support::window::Window;
use crate::layers::{Backward, Declaration, Forward, Layer, Needs, Options, Sizes, Workspace};
use crate::memory::Buffer;
use crate::simd::{Isa, MAX_LANES, Real, reuse_for_indices, with_simd};

/// The picks of a batch with more outputs are not kept, but made again by the backward pass.
const MAX_KEPT: usize = 1 << 20;

pub struct Pooled<T: Real> {
    norm: BatchNorm<T>,
    window: Window,
    /// Each channel's sign of the weight.
    signs: Buffer<T>,
    kept: KeptPicks<T>,
}

#[derive(Default)]
struct KeptPicks<T: Real> {
    winners: Buffer<T>,
    places: Buffer<u32>,
}

impl<T: Real> KeptPicks<T> {
    /// Where a batch's picks go: here, or in the workspace if they are too many to keep.
    fn room<'a>(&'a mut self, shared: &'a mut Buffer<T>, outputs: usize) -> Result<Picks<'a, T>> {
        if outputs <= MAX_KEPT {
            let winners = self.winners.reserve(outputs)?;
            return Ok(Picks { winners, places: self.places.reserve(outputs)? });
        }
        let (winners, places) = shared.reserve(2 * outputs)?.split_at_mut(outputs);
        Ok(Picks { winners, places: reuse_for_indices(places) })
    }
}

impl<T: Real> Pooled<T> {
    pub fn new(options: &Options) -> Result<Self> {
        let (norm, window) = (BatchNorm::new(options)?, Window::pooling(options)?);
        let size = window.input_size();
        require!(
            size <= MAX_IMAGE && size == norm.channels * norm.pixels,
            "the image does not suit"
        );
        let signs = Buffer::zeroed(norm.channels + MAX_LANES)?;
        Ok(Self { norm, window, signs, kept: KeptPicks::default() })
    }
}

/// Replaces one image by its gradient. The winners are used up.
fn image_gradient<T: Real>(isa: Isa, norm: &BatchNorm<T>, picks: Picks<T>, dy: &[T], x: &mut [T]) {
    let (affine, zeros) = (norm.affine(), norm.line(Line::Zeros));
    // Each winner becomes the term that reaches it directly from its output.
    let directly = ThroughMoments { slope: zeros, offset: zeros };
    affine.input_gradient_on(isa, directly, dy, picks.winners);
    with_simd!(isa, T, |s| affine.through_moments(s, norm.through_moments(), x));
    add_at_places(norm.channels, picks.winners, picks.places, x);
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
        let mut picks = self.kept.room(shared, pass.output.len())?;
        pick_all(cpu, &self.window, Some(&self.signs), pass.inputs[0].dense()?, &mut picks);
        self.norm.normalise(cpu, picks.winners, pass.output);
        Ok(())
    }

    fn backward(&mut self, workspace: &mut Workspace<T>, pass: Backward<T>) -> Result<()> {
        let Workspace { cpu, shared, column_sums, .. } = workspace;
        let Self { norm, window, signs, kept } = self;
        let dy = &*pass.output_gradient;
        let mut picks = kept.room(shared, dy.len())?;
        let x = input_in_place(cpu, pass.inputs[0], &mut pass.input_gradients[0])?;
        if dy.len() > MAX_KEPT {
            pick_all(cpu, window, Some(signs), x, &mut picks);
        }
        let known = OutputGradient { rows: pass.rows, x: picks.winners, dy };
        norm.add_weight_gradient(
            cpu,
            column_sums,
            known,
            pass.weights.values,
            pass.weight_gradient,
        )?;
        let Some(dx) = &mut pass.input_gradients[0] else { return Ok(()) };
        let (inputs, outputs) = window.pooling_shares(cpu, pass.rows);
        let image_outputs = dy.len() / pass.rows;
        let shares = dx.chunks_mut(inputs).zip(dy.chunks(outputs));
        cpu.for_each(shares.zip(picks.chunks(outputs)), |((dx, dy), mut picks)| {
            let images = dx.chunks_mut(window.input_size()).zip(dy.chunks(image_outputs));
            for ((dx, dy), picks) in images.zip(picks.chunks(image_outputs)) {
                image_gradient(cpu.isa, norm, picks, dy, dx);
            }
        });
        Ok(())
    }
}
