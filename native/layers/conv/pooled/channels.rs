//! The kernel of [`PooledConv`](super::PooledConv) that takes one image at a time, with output
//! channels in the SIMD lanes. A *tap* is one of the inputs that a pixel of the convolution sums.

use std::array::from_fn;

use super::{FusedKernel, max_or_nan};
use crate::simd::{Real, Simd};

/// The number of pooling windows that are computed together. With two vectors of channels each,
/// their sums take 12 registers.
const WINDOWS: usize = 6;

impl<T: Real> FusedKernel<'_, T> {
    /// Convolves and pools one padded image.
    #[inline(always)]
    pub(super) fn compute_channels_in_lanes<S: Simd<Elem = T>>(
        self,
        s: S,
        padded: &[T],
        output: &mut [T],
    ) {
        let (channels, pool) = (self.geometry.outputs, self.pooling);
        let (mut y, mut x) = (0, 0);
        for windows in output.chunks_mut(WINDOWS * channels) {
            // Unused entries point at the first window, and their results are dropped.
            let mut corners = [0; WINDOWS];
            for corner in &mut corners[..windows.len() / channels] {
                *corner = y * pool.stride[0] * pool.input[1] + x * pool.stride[1];
                (y, x) = if x + 1 == pool.output[1] { (y + 1, 0) } else { (y, x + 1) };
            }
            for channel in (0..channels).step_by(2 * S::LANES) {
                match channels - channel > S::LANES {
                    true => self.tile::<S, 2>(s, padded, corners, channel, windows),
                    false => self.tile::<S, 1>(s, padded, corners, channel, windows),
                }
            }
        }
        self.geometry.activation.apply(s, output);
    }

    /// Computes `VECTORS` vectors of channels for some pooling windows. `corners` has the top-left
    /// pixel of each window, among the outputs of the convolution.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "constant bounds unroll into registers")]
    fn tile<S: Simd<Elem = T>, const VECTORS: usize>(
        self,
        s: S,
        padded: &[T],
        corners: [usize; WINDOWS],
        channel: usize,
        windows: &mut [T],
    ) {
        let (g, pool) = (self.geometry, self.pooling);
        let (stride, reach) = (g.padded_outputs(), g.patches.taps[g.depth() - 1] + 1);
        let (zero, packed_weights) = (s.constant(0.0), &self.packed_weights[channel..]);
        assert!(g.depth() * stride + VECTORS * S::LANES <= packed_weights.len());
        let mut largest = [[s.constant(f64::NEG_INFINITY); VECTORS]; WINDOWS];
        for y in 0..pool.kernel[0] {
            for x in 0..pool.kernel[1] {
                let patches: [*const T; WINDOWS] = from_fn(|window| {
                    let pixel = corners[window] + y * pool.input[1] + x;
                    padded[g.patches.pixels[pixel]..][..reach].as_ptr()
                });
                let (mut sums, mut line) = ([[zero; VECTORS]; WINDOWS], packed_weights.as_ptr());
                for &tap in g.patches.taps.iter() {
                    // SAFETY: the taps rise, so all are within `reach`, and the lines are checked.
                    unsafe {
                        let mut weights = [zero; VECTORS];
                        for v in 0..VECTORS {
                            weights[v] = s.load(line.add(v * S::LANES));
                        }
                        line = line.add(stride);
                        for window in 0..WINDOWS {
                            let value = s.splat(*patches[window].add(tap));
                            for v in 0..VECTORS {
                                sums[window][v] =
                                    s.pin(s.mul_add(value, weights[v], sums[window][v]));
                            }
                        }
                    }
                }
                for window in 0..WINDOWS {
                    for v in 0..VECTORS {
                        largest[window][v] = max_or_nan(s, sums[window][v], largest[window][v]);
                    }
                }
            }
        }
        for (pixel, largest) in windows.chunks_mut(g.outputs).zip(largest) {
            for v in 0..VECTORS {
                let bias = s.read(packed_weights, g.depth() * stride + v * S::LANES);
                s.write(pixel, channel + v * S::LANES, s.add(largest[v], bias));
            }
        }
    }
}
