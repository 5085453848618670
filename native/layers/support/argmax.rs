//! Finds the maximum of each pooling window and its position, for max pooling in training. Of equal
//! values, the first in row-major order is taken.

use super::window::Window;
use crate::cpu::{Cpu, read_ahead};
use crate::simd::{Indices, Real, Simd, with_simd};

/// The most elements in an image, since positions within one are `u32`.
pub const MAX_IMAGE: usize = u32::MAX as usize;

/// For each output, the selected input value, and the offset of that input's pixel in its image.
pub struct Argmax<'a, T> {
    pub values: &'a mut [T],
    pub positions: &'a mut [u32],
}

impl<T> Argmax<'_, T> {
    pub fn chunks(&mut self, outputs: usize) -> impl ExactSizeIterator<Item = Argmax<'_, T>> {
        let chunks = self.values.chunks_mut(outputs).zip(self.positions.chunks_mut(outputs));
        chunks.map(|(values, positions)| Argmax { values, positions })
    }
}

/// Selects from every window of a batch. With `signs`, values are compared after multiplying each
/// by its channel's sign, so a negative sign selects the minimum.
pub fn find_argmax<T: Real>(
    cpu: &Cpu,
    window: &Window,
    signs: Option<&[T]>,
    x: &[T],
    argmax: &mut Argmax<T>,
) {
    let (inputs, outputs) = window.pooling_shares(cpu, x.len() / window.input_size());
    let image_outputs = window.output_pixels() * window.channels;
    cpu.for_each(x.chunks(inputs).zip(argmax.chunks(outputs)), |(x, mut argmax)| {
        for (x, argmax) in x.chunks(window.input_size()).zip(argmax.chunks(image_outputs)) {
            // These are two calls so that neither compiled loop tests for `signs`.
            match signs {
                Some(signs) => {
                    with_simd!(cpu.isa, T, |s| find_in_image(s, window, Some(signs), x, argmax))
                }
                None => with_simd!(cpu.isa, T, |s| find_in_image(s, window, None, x, argmax)),
            }
        }
    });
}

/// Selects from the windows of one image. Lanes past the last channel spill into the next pixel,
/// which is written afterwards.
#[inline(always)]
fn find_in_image<S: Simd>(
    s: S,
    window: &Window,
    signs: Option<&[S::Elem]>,
    x: &[S::Elem],
    Argmax { values, positions }: Argmax<S::Elem>,
) {
    window.for_each_patch(
        0..window.output[0],
        #[inline(always)]
        |patch| {
            for at in s.offsets(window.channels) {
                let sign = match signs {
                    Some(signs) => s.read(signs, at),
                    None => s.constant(1.0),
                };
                let mut selected = s.read(x, patch.start + at);
                let mut position = Indices::splat(s, patch.start as u32);
                let mut best = if signs.is_some() { s.mul(selected, sign) } else { selected };
                let mut nans = NanTracker::new(s);
                patch.for_each_pixel(
                    #[inline(always)]
                    |pixel| {
                        read_ahead(x, pixel + at);
                        let value = s.read(x, pixel + at);
                        let key = if signs.is_some() { s.mul(value, sign) } else { value };
                        selected = s.if_greater(key, best, value, selected);
                        let here = Indices::splat(s, pixel as u32);
                        position = Indices::if_greater(s, key, best, here, position);
                        best = s.max(key, best);
                        nans.watch(s, value);
                    },
                );
                let selected = if signs.is_some() { selected } else { best };
                s.write(values, patch.output + at, nans.propagate(s, selected));
                position.write(s, positions, patch.output + at);
            }
        },
    );
}

/// Adds each of one image's gradients to the input that was selected from its window.
pub fn scatter_add<T: Real>(channels: usize, terms: &[T], positions: &[u32], image: &mut [T]) {
    for (terms, positions) in terms.chunks(channels).zip(positions.chunks(channels)) {
        for (channel, (&term, &position)) in terms.iter().zip(positions).enumerate() {
            image[position as usize + channel] += term;
        }
    }
}

/// Propagates NaN to a window's result, which comparisons would never select. It sums the squares
/// of the values, and that sum is NaN only if one of them is.
pub struct NanTracker<S: Simd>(S::Vector);

impl<S: Simd> NanTracker<S> {
    #[inline(always)]
    pub fn new(s: S) -> Self {
        Self(s.constant(0.0))
    }

    #[inline(always)]
    pub fn watch(&mut self, s: S, value: S::Vector) {
        self.0 = s.mul_add(value, value, self.0);
    }

    /// `selected`, or NaN in the lanes that have seen one.
    #[inline(always)]
    pub fn propagate(self, s: S, selected: S::Vector) -> S::Vector {
        s.add(selected, s.min(s.constant(0.0), self.0))
    }
}
