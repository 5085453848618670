//! Dropout. In training it zeroes each element with probability `p`, and scales the rest by
//! `1 / (1 - p)`.
//!
//! Whether an element is dropped is a hash of the pass's seed and its position. So the backward
//! pass needs no stored mask, and the thread count does not change the result.

use super::support::random::hash;
use super::{Backward, Declaration, Forward, Layer, Needs, Options, Sizes, Workspace};
use crate::cpu::{Cpu, ELEMENT_WORK};
use crate::error::{Result, require};
use crate::simd::{Real, with_simd};

pub struct Dropout {
    /// The number of elements in one example, or in one time step of a sequence.
    size: usize,
    p: f64,
    /// The seed of the last forward pass, from which the backward pass draws the same mask.
    seed: u64,
}

impl Dropout {
    pub fn new(options: &Options) -> Result<Self> {
        let p = options.real("p")?;
        require!((0.0..=1.0).contains(&p), "dropout needs p from 0 to 1, but got {p}");
        Ok(Self { size: options.size("size")?, p, seed: 0 })
    }

    /// Writes `source` to `target` with the mask applied. The forward pass uses it on the input,
    /// and the backward pass on the gradient.
    fn mask<T: Real>(&self, cpu: &Cpu, source: &[T], target: &mut [T]) {
        // A hash is uniform over `u32`, so it falls below this with probability `p`.
        let threshold = (self.p * f64::from(u32::MAX)) as u32;
        let scale = if self.p < 1.0 { T::of(1.0 / (1.0 - self.p)) } else { T::ZERO };
        let seed = self.seed;
        let per_thread = cpu.items_per_thread(source.len(), ELEMENT_WORK);
        cpu.for_each(
            source.chunks(per_thread).zip(target.chunks_mut(per_thread)).enumerate(),
            |(part, (x, y))| {
                with_simd!(cpu.isa, T, |_s| apply_mask(
                    x,
                    y,
                    (seed, part * per_thread),
                    threshold,
                    scale
                ));
            },
        );
    }
}

/// Masks one thread's elements, of which the first has the position `first` in the batch. This is
/// not a method, so that the compiler sees that the stores cannot change its arguments, and
/// vectorises the loop.
#[inline(always)]
fn apply_mask<T: Real>(
    x: &[T],
    y: &mut [T],
    (seed, first): (u64, usize),
    threshold: u32,
    scale: T,
) {
    for (at, (&x, y)) in x.iter().zip(y).enumerate() {
        let is_kept = hash(seed, (first as u32).wrapping_add(at as u32)) >= threshold;
        *y = x * if is_kept { scale } else { T::ZERO };
    }
}

impl Declaration for Dropout {
    fn needs(_: &Options) -> Needs {
        Needs::default()
    }
}

impl<T: Real> Layer<T> for Dropout {
    fn sizes(&self) -> Sizes {
        Sizes::same(self.size)
    }

    fn forward(&mut self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
        self.seed = pass.seed;
        match pass.training {
            true => self.mask(&workspace.cpu, pass.inputs[0].dense()?, pass.output),
            false => pass.output.copy_from_slice(pass.inputs[0].dense()?),
        }
        Ok(())
    }

    fn backward(&mut self, workspace: &mut Workspace<T>, pass: Backward<T>) -> Result<()> {
        if let Some(input_gradient) = &mut pass.input_gradients[0] {
            self.mask(&workspace.cpu, pass.output_gradient, input_gradient);
        }
        Ok(())
    }
}
