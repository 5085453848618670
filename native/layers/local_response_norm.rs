//! Local response normalisation: `y = x (k + alpha / size * Σ x²)^-beta`, where the sum is over
//! `size` neighbouring channels.
//!
//! Images are channels-last, so a pixel's channels are consecutive. Their squares are copied into a
//! buffer with zeros on both sides, so that a window needs no test for the edges. `s` gives the
//! CPU's SIMD operations, and `at` is the first channel of one vector.

use super::{Backward, Declaration, Forward, Layer, Needs, Options, Sizes, Workspace};
use crate::cpu::{Cpu, ELEMENT_WORK};
use crate::error::{Result, require};
use crate::simd::{MAX_LANES, Real, Simd, math, with_simd};

pub struct LocalResponseNorm {
    channels: usize,
    pixels: usize,
    /// How many channels the window covers before its own, and after it.
    reach: [usize; 2],
    /// `alpha / size`.
    scale: f64,
    beta: f64,
    k: f64,
}

impl LocalResponseNorm {
    pub fn new(options: &Options) -> Result<Self> {
        let (channels, size) = (options.size("channels")?, options.size("size")?);
        let (alpha, k) = (options.real("alpha")?, options.real("k")?);
        require!(
            k > 0.0 && alpha >= 0.0,
            "local response norm needs k above 0 and alpha of 0 or more"
        );
        Ok(Self {
            channels,
            pixels: options.size("pixels")?,
            reach: [size / 2, (size - 1) / 2].map(|reach| reach.min(channels)),
            scale: alpha / size as f64,
            beta: options.real("beta")?,
            k,
        })
    }

    /// The number of elements that each thread takes, which is a whole number of pixels. An element
    /// counts as eight plain ones, because it needs a logarithm and an exponential.
    fn share(&self, cpu: &Cpu, rows: usize) -> usize {
        cpu.items_per_thread(rows * self.pixels, 8 * ELEMENT_WORK * self.channels) * self.channels
    }

    /// The length of a pixel's channels with enough zeros on both sides for the window of every
    /// vector.
    fn padded_len(&self) -> usize {
        self.reach[0] + self.channels + self.reach[1] + MAX_LANES
    }

    /// For each lane's channel, the sum of the padded values in its window.
    #[inline(always)]
    fn window_sum<S: Simd>(&self, s: S, padded: &[S::Elem], at: usize) -> S::Vector {
        let mut sum = s.read(padded, at);
        for offset in 1..=self.reach[0] + self.reach[1] {
            sum = s.add(sum, s.read(padded, at + offset));
        }
        sum
    }

    /// Writes one pixel's squares into the padded buffer, after its leading zeros.
    #[inline(always)]
    fn square<T: Real>(&self, x: &[T], squares: &mut [T]) {
        squares[self.reach[0]..].iter_mut().zip(x).for_each(|(square, &x)| *square = x * x);
    }

    /// The base `k + alpha / size * Σ x²`, and that base to the power of `-beta`.
    #[inline(always)]
    fn factor<S: Simd>(&self, s: S, squares: &[S::Elem], at: usize) -> (S::Vector, S::Vector) {
        let base =
            s.mul_add(self.window_sum(s, squares, at), s.constant(self.scale), s.constant(self.k));
        (base, math::exp(s, s.mul(math::ln(s, base), s.constant(-self.beta))))
    }

    /// Writes one pixel's input gradient: `dx = dy base^-beta - 2 beta scale x Σ dy y / base`,
    /// where the sum is over the windows that contain `x`.
    #[inline(always)]
    fn pixel_gradient<T: Real, S: Simd<Elem = T>>(
        &self,
        s: S,
        x: &[T],
        dy: &[T],
        dx: &mut [T],
        scratch: &mut [T],
    ) {
        let (squares, terms) = scratch.split_at_mut(self.padded_len());
        self.square(x, squares);
        for at in s.offsets(x.len()) {
            let (base, factor) = self.factor(s, squares, at);
            let direct = s.mul(s.read(dy, at), factor);
            s.write(dx, at, direct);
            // The channels whose windows contain this one lie in the mirror image of its own
            // window, so these terms are padded with the two reaches swapped.
            s.write(
                &mut terms[self.reach[1]..][..x.len()],
                at,
                s.div(s.mul(direct, s.read(x, at)), base),
            );
        }
        for at in s.offsets(x.len()) {
            let weight = s.mul(s.read(x, at), s.constant(-2.0 * self.beta * self.scale));
            s.write(dx, at, s.mul_add(weight, self.window_sum(s, terms, at), s.read(dx, at)));
        }
    }
}

impl Declaration for LocalResponseNorm {
    fn needs(_: &Options) -> Needs {
        Needs { rereads_inputs: true, ..Needs::default() }
    }
}

impl<T: Real> Layer<T> for LocalResponseNorm {
    fn sizes(&self) -> Sizes {
        Sizes::same(self.channels * self.pixels)
    }

    fn forward(&mut self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
        let Workspace { cpu, scratch, .. } = workspace;
        let share = self.share(cpu, pass.rows);
        let parts = pass.inputs[0].dense()?.chunks(share).zip(pass.output.chunks_mut(share));
        cpu.try_for_each(parts.zip(scratch), |((x, y), scratch)| {
            let squares = scratch.values.reserve(self.padded_len())?;
            squares.fill(T::ZERO);
            with_simd!(cpu.isa, T, |s| for (x, y) in
                x.chunks(self.channels).zip(y.chunks_mut(self.channels))
            {
                self.square(x, squares);
                for at in s.offsets(x.len()) {
                    s.write(y, at, s.mul(s.read(x, at), self.factor(s, squares, at).1));
                }
            });
            Ok(())
        })
    }

    fn backward(&mut self, workspace: &mut Workspace<T>, pass: Backward<T>) -> Result<()> {
        let Some(input_gradient) = &mut pass.input_gradients[0] else { return Ok(()) };
        let Workspace { cpu, scratch, .. } = workspace;
        let share = self.share(cpu, pass.rows);
        let chunks = pass.inputs[0].dense()?.chunks(share).zip(pass.output_gradient.chunks(share));
        cpu.try_for_each(
            chunks.zip(input_gradient.chunks_mut(share)).zip(scratch),
            |(((x, dy), dx), scratch)| {
                let scratch = scratch.values.reserve(2 * self.padded_len())?;
                scratch.fill(T::ZERO);
                let pixels = x.chunks(self.channels).zip(dy.chunks(self.channels));
                with_simd!(cpu.isa, T, |s| for ((x, dy), dx) in
                    pixels.zip(dx.chunks_mut(self.channels))
                {
                    self.pixel_gradient(s, x, dy, dx, scratch);
                });
                Ok(())
            },
        )
    }
}
