//! For inference: a convolution of few channels, its activation and max pooling as one layer.
//!
//! Such a product is so shallow that storing its sums and reading them again costs more than making
//! them. Here only each window's winner leaves the registers, and then gets its bias and activation.
//! Both ways of filling the lanes give the same bits.

mod channels;
mod images;

use super::geometry::Geometry;
use crate::error::{Error, Result, require};
use crate::layers::support::window::Window;
use crate::layers::{
    Backward, Declaration, Forward, Layer, Needs, Options, PerVersion, Sizes, Workspace,
};
use crate::memory::Buffer;
use crate::simd::{MAX_LANES, Real, Simd, with_simd};

/// The pooling's options have this before their names.
const POOLING: &str = "pool.";
/// With more taps, the weights of a tile would leave L1.
const MAX_DEPTH: usize = 160;

pub struct PooledConv<T: Real> {
    geometry: Geometry,
    pooling: Window,
    /// For each tap and then for the biases, a line of output channels in whole vectors.
    lines: PerVersion<Buffer<T>>,
}

impl<T: Real> PooledConv<T> {
    pub fn new(options: &Options) -> Result<Self> {
        require!(Self::accepts(options), "this convolution cannot take in its pooling");
        let geometry = Geometry::new(options)?;
        let pooling = Window::pooling(&options.within(POOLING))?;
        require!(
            (pooling.channels, pooling.input) == (geometry.outputs, geometry.patches.window.output),
            "the pooling does not follow the convolution"
        );
        Ok(Self { geometry, pooling, lines: PerVersion::default() })
    }
}

impl<T: Real> Declaration for PooledConv<T> {
    fn needs(_: &Options) -> Needs {
        Needs { absorbs_activation: true, ..Needs::default() }
    }

    /// Windows must be whole, and must not overlap, or their pixels would be summed twice.
    fn accepts(options: &Options) -> bool {
        let (Ok(conv), Ok(pool)) = (Window::new(options), Window::new(&options.within(POOLING)))
        else {
            return false;
        };
        let is_whole = |axis: usize| pool.output[axis] * pool.stride[axis] <= pool.input[axis];
        options.find("groups") == Some(1.0)
            && conv.channels < MAX_LANES
            && conv.channels * conv.kernel[0] * conv.kernel[1] <= MAX_DEPTH
            && (pool.kernel, pool.padding) == (pool.stride, [0, 0])
            && (0..2).all(is_whole)
    }
}

impl<T: Real> Layer<T> for PooledConv<T> {
    fn sizes(&self) -> Sizes {
        Sizes { output: self.pooling.pooling_sizes().output, ..self.geometry.sizes() }
    }

    fn forward(&mut self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
        let (Workspace { cpu, scratch, .. }, g) = (workspace, &self.geometry);
        let lines = self
            .lines
            .get(pass.weights.version, |packed| g.pack_by_tap(pass.weights.values, packed))?;
        let image = Image { geometry: g, pooling: &self.pooling, lines };
        let (inputs, outputs) = (g.input_size(), self.pooling.pooling_sizes().output);
        let (share, _) = g.batching(cpu, pass.rows);
        let parts = pass.inputs[0]
            .dense()?
            .chunks(share * inputs)
            .zip(pass.output.chunks_mut(share * outputs));
        cpu.try_for_each(parts.zip(scratch), |((x, y), scratch)| {
            let done =
                with_simd!(cpu.isa, T, |s| image.compute_groups(s, x, y, &mut scratch.spare))?;
            for (x, y) in x.chunks(inputs).zip(y.chunks_mut(outputs)).skip(done) {
                let padded = g.patches.padded(x, &mut scratch.values)?;
                with_simd!(cpu.isa, T, |s| image.compute(s, padded, y));
            }
            Ok(())
        })
    }

    fn backward(&mut self, _: &mut Workspace<T>, _: Backward<T>) -> Result<()> {
        Err(Error::State("a pooled convolution serves inference alone".into()))
    }
}

#[derive(Clone, Copy)]
struct Image<'a, T> {
    geometry: &'a Geometry,
    pooling: &'a Window,
    lines: &'a [T],
}

/// The larger lane, or NaN if either is.
#[inline(always)]
fn winner<S: Simd>(s: S, sum: S::Vector, largest: S::Vector) -> S::Vector {
    // Clamping to zero leaves only a NaN, which `max` would lose.
    let zero = s.constant(0.0);
    s.add(s.max(sum, largest), s.min(zero, s.max(zero, sum)))
}
