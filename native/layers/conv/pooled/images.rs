//! The kernel of [`PooledConv`](super::PooledConv) that has one image in each SIMD lane. It is
//! faster when the output channels would leave many lanes empty. A *group* is as many images as a
//! vector has lanes, and a *tap* is one of the inputs that a pixel of the convolution sums.

use std::array::from_fn;

use super::{FusedKernel, max_or_nan};
use crate::cpu::{even_piece, pieces};
use crate::error::Result;
use crate::memory::Buffer;
use crate::simd::{Real, Simd, transpose_strided};

/// The pixels of one pooling window that are computed together.
const PIXELS: usize = 4;
/// If an image's input and output have more elements than this, a vector of images would not fit in
/// L2.
const MAX_ELEMENTS: usize = 1 << 13;

impl<T: Real> FusedKernel<'_, T> {
    /// Computes as many whole vectors of images as there are, if that is faster than taking them
    /// one by one. It returns the number of images done.
    #[inline(always)]
    pub(super) fn compute_images_in_lanes<S: Simd<Elem = T>>(
        self,
        s: S,
        input: &[T],
        output: &mut [T],
        buffer: &mut Buffer<T>,
    ) -> Result<usize> {
        let (g, window) = (self.geometry, self.geometry.patches.window);
        let (inputs, outputs) = (g.input_size(), self.pooling.pooling_sizes().output);
        let [height, width] = window.padded();
        let padded_len = height * width * window.channels;
        let area = self.pooling.kernel[0] * self.pooling.kernel[1];
        let (cost_by_image, cost_by_channel) = (
            g.outputs * area.next_multiple_of(PIXELS),
            g.outputs.next_multiple_of(S::LANES) * area,
        );
        // Transposing the images adds up to a quarter to the cost.
        if 5 * cost_by_image > 4 * cost_by_channel || padded_len + outputs > MAX_ELEMENTS {
            return Ok(0);
        }
        let buffer = buffer.reserve((padded_len + outputs) * S::LANES)?;
        let (padded, pooled) = buffer.split_at_mut(padded_len * S::LANES);
        padded.fill(T::ZERO);
        let line = window.input[1] * window.channels;
        let groups =
            input.chunks_exact(S::LANES * inputs).zip(output.chunks_mut(S::LANES * outputs));
        let done = groups.len() * S::LANES;
        for (input, output) in groups {
            for y in 0..window.input[0] {
                let start = ((y + window.padding[0]) * width + window.padding[1]) * window.channels;
                let target = (&mut padded[start * S::LANES..], S::LANES);
                transpose_strided(s, (&input[y * line..], inputs), [S::LANES, line], target);
            }
            self.pool_group(s, padded, pooled);
            transpose_strided(s, (pooled, S::LANES), [outputs, S::LANES], (output, outputs));
        }
        Ok(done)
    }

    /// Convolves and pools one group. Each element of `padded` and `pooled` is a vector of images.
    #[inline(always)]
    fn pool_group<S: Simd<Elem = T>>(self, s: S, padded: &[T], pooled: &mut [T]) {
        let (channels, pool) = (self.geometry.outputs, self.pooling);
        // Each channel needs `PIXELS` registers for its sums, and one for its weight.
        let most = if S::REGISTERS >= 32 { 6 } else { 3 };
        for tile_channels in pieces(0..channels, even_piece(channels, most)) {
            macro_rules! tiles {
                ($($count:literal)+) => {
                    match tile_channels.len() {
                        $($count if $count <= most => s.enable(
                            #[inline(always)]
                            || self.windows::<S, $count>(s, padded, tile_channels.start, pooled),
                        ),)+
                        count => unreachable!("no tile has {count} channels"),
                    }
                };
            }
            tiles!(1 2 3 4 5 6);
        }
        self.geometry
            .activation
            .apply(s, &mut pooled[..pool.output_pixels() * channels * S::LANES]);
    }

    /// Computes every pooling window for `CHANNELS` output channels from `first` on.
    #[inline(always)]
    fn windows<S: Simd<Elem = T>, const CHANNELS: usize>(
        self,
        s: S,
        padded: &[T],
        first: usize,
        pooled: &mut [T],
    ) {
        let (g, pool) = (self.geometry, self.pooling);
        // The packed weights have a row of outputs for each tap, and then the biases.
        let biases = &self.packed_weights[g.depth() * g.padded_outputs() + first..][..CHANNELS];
        let area = pool.kernel[0] * pool.kernel[1];
        let mut pixels = pooled.chunks_mut(g.outputs * S::LANES);
        for corner in (0..pool.output[0]).flat_map(|y| {
            (0..pool.output[1])
                .map(move |x| y * pool.stride[0] * pool.input[1] + x * pool.stride[1])
        }) {
            let mut largest = [s.constant(f64::NEG_INFINITY); CHANNELS];
            let (mut y, mut x) = (0, 0);
            for _ in 0..area.div_ceil(PIXELS) {
                // Unused entries repeat the start of the window, which does not change its maximum.
                let starts = from_fn(|_| {
                    let pixel = corner + y * pool.input[1] + x;
                    (y, x) = if x + 1 < pool.kernel[1] { (y, x + 1) } else { (y + 1, 0) };
                    y = if y < pool.kernel[0] { y } else { 0 };
                    g.patches.pixels[pixel]
                });
                for sums in self.sums::<S, CHANNELS>(s, padded, starts, first) {
                    for channel in 0..CHANNELS {
                        largest[channel] = max_or_nan(s, sums[channel], largest[channel]);
                    }
                }
            }
            let pixel = pixels.next().expect("the output has each window");
            for channel in 0..CHANNELS {
                let value = s.add(largest[channel], s.splat(biases[channel]));
                s.write(pixel, (first + channel) * S::LANES, value);
            }
        }
    }

    /// Computes those channels of the convolution for the pixels whose inputs begin at `starts`.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "constant bounds unroll into registers")]
    fn sums<S: Simd<Elem = T>, const CHANNELS: usize>(
        self,
        s: S,
        padded: &[T],
        starts: [usize; PIXELS],
        first: usize,
    ) -> [[S::Vector; CHANNELS]; PIXELS] {
        let (g, zero) = (self.geometry, s.constant(0.0));
        let (stride, reach) = (g.padded_outputs(), g.patches.taps[g.depth() - 1] + 1);
        let patches = starts.map(|start| padded[start * S::LANES..][..reach * S::LANES].as_ptr());
        let mut line = self.packed_weights[first..][..g.depth() * stride + CHANNELS].as_ptr();
        let mut sums = [[zero; CHANNELS]; PIXELS];
        for &tap in g.patches.taps.iter() {
            // SAFETY: the taps are ascending offsets, so each is below `reach`, to which the
            // patches were sliced. Each tap takes one row of the weights that were sliced above.
            unsafe {
                let mut weights = [zero; CHANNELS];
                for channel in 0..CHANNELS {
                    weights[channel] = s.splat(*line.add(channel));
                }
                line = line.add(stride);
                for pixel in 0..PIXELS {
                    let values = s.load(patches[pixel].add(tap * S::LANES));
                    for channel in 0..CHANNELS {
                        let sum = s.mul_add(values, weights[channel], sums[pixel][channel]);
                        sums[pixel][channel] = s.pin(sum);
                    }
                }
            }
        }
        sums
    }
}
