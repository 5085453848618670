//! For inference: a convolution with few input channels, its activation and max pooling, fused into
//! one layer.
//!
//! Such a convolution sums so few terms that storing its outputs and loading them again costs more
//! than computing them. Here only each window's maximum leaves the registers, and the bias and
//! activation are applied to it alone. The lanes of a vector are either output [`channels`] or
//! [`images`], and both give the same bits.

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

/// The prefix of the names of the pooling's options.
const POOLING: &str = "pool.";
/// The most inputs that one output may sum. With more, the weights of the channels that are
/// computed together would not fit in L1.
const MAX_DEPTH: usize = 160;

/// The fused layer. It has the convolution's weights.
pub struct PooledConv<T: Real> {
    geometry: Geometry,
    pooling: Window,
    /// The weights as [`Geometry::pack_by_tap`] lays them out.
    packed_weights: PerVersion<Buffer<T>>,
}

impl<T: Real> PooledConv<T> {
    pub fn new(options: &Options) -> Result<Self> {
        require!(Self::accepts(options), "this convolution cannot be fused with its pooling");
        let geometry = Geometry::new(options)?;
        let pooling = Window::pooling(&options.within(POOLING))?;
        require!(
            (pooling.channels, pooling.input) == (geometry.outputs, geometry.patches.window.output),
            "the pooling does not follow the convolution"
        );
        Ok(Self { geometry, pooling, packed_weights: PerVersion::default() })
    }
}

impl<T: Real> Declaration for PooledConv<T> {
    fn needs(_: &Options) -> Needs {
        Needs { absorbs_activation: true, ..Needs::default() }
    }

    /// Pooling windows must be whole, and must not overlap, or the pixels that they share would be
    /// computed twice. With many input channels, GEMM is faster than these kernels.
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
        let packed_weights = self
            .packed_weights
            .get(pass.weights.version, |packed| g.pack_by_tap(pass.weights.values, packed))?;
        let kernel = FusedKernel { geometry: g, pooling: &self.pooling, packed_weights };
        let (inputs, outputs) = (g.input_size(), self.pooling.pooling_sizes().output);
        let (share, _) = g.batching(cpu, pass.rows);
        let parts = pass.inputs[0]
            .dense()?
            .chunks(share * inputs)
            .zip(pass.output.chunks_mut(share * outputs));
        cpu.try_for_each(parts.zip(scratch), |((x, y), scratch)| {
            let images_done = with_simd!(cpu.isa, T, |s| kernel.compute_images_in_lanes(
                s,
                x,
                y,
                &mut scratch.spare
            ))?;
            for (x, y) in x.chunks(inputs).zip(y.chunks_mut(outputs)).skip(images_done) {
                let padded = g.patches.padded(x, &mut scratch.values)?;
                with_simd!(cpu.isa, T, |s| kernel.compute_channels_in_lanes(s, padded, y));
            }
            Ok(())
        })
    }

    fn backward(&mut self, _: &mut Workspace<T>, _: Backward<T>) -> Result<()> {
        Err(Error::State("a pooled convolution serves inference alone".into()))
    }
}

/// What both kernels need for one forward pass.
#[derive(Clone, Copy)]
struct FusedKernel<'a, T> {
    geometry: &'a Geometry,
    pooling: &'a Window,
    packed_weights: &'a [T],
}

/// The larger lane, or NaN if either is.
#[inline(always)]
fn max_or_nan<S: Simd>(s: S, sum: S::Vector, largest: S::Vector) -> S::Vector {
    // `max` would lose a NaN in `sum`. Clamping `sum` to zero gives a term that is zero unless it
    // is NaN.
    let zero = s.constant(0.0);
    s.add(s.max(sum, largest), s.min(zero, s.max(zero, sum)))
}
