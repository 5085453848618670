//! The winner of each pooling window, and where it came from. Of equal values, the first in row
//! order wins.

use super::window::Window;
use crate::cpu::{Cpu, read_ahead};
use crate::simd::{Indices, Real, Simd, with_simd};

/// A place within an image is a `u32`.
pub const MAX_IMAGE: usize = u32::MAX as usize;

/// For each output, the input that won, and where its pixel starts in its image.
pub struct Picks<'a, T> {
    pub winners: &'a mut [T],
    pub places: &'a mut [u32],
}

impl<T> Picks<'_, T> {
    pub fn chunks(&mut self, outputs: usize) -> impl ExactSizeIterator<Item = Picks<'_, T>> {
        let chunks = self.winners.chunks_mut(outputs).zip(self.places.chunks_mut(outputs));
        chunks.map(|(winners, places)| Picks { winners, places })
    }
}

/// With `signs`, values compete after multiplying by their channel's.
pub fn pick_all<T: Real>(
    cpu: &Cpu,
    window: &Window,
    signs: Option<&[T]>,
    x: &[T],
    picks: &mut Picks<T>,
) {
    let (inputs, outputs) = window.pooling_shares(cpu, x.len() / window.input_size());
    let image_outputs = window.output_pixels() * window.channels;
    cpu.for_each(x.chunks(inputs).zip(picks.chunks(outputs)), |(x, mut picks)| {
        for (x, picks) in x.chunks(window.input_size()).zip(picks.chunks(image_outputs)) {
            // Apart, so that neither loop tests for signs.
            match signs {
                Some(signs) => with_simd!(cpu.isa, T, |s| pick(s, window, Some(signs), x, picks)),
                None => with_simd!(cpu.isa, T, |s| pick(s, window, None, x, picks)),
            }
        }
    });
}

/// For one image. Lanes past the last channel spill into the next pixel, which is written later.
#[inline(always)]
fn pick<S: Simd>(
    s: S,
    window: &Window,
    signs: Option<&[S::Elem]>,
    x: &[S::Elem],
    Picks { winners, places }: Picks<S::Elem>,
) {
    window.for_each_patch(
        0..window.output[0],
        #[inline(always)]
        |patch| {
            for at in s.steps(window.channels) {
                let sign = match signs {
                    Some(signs) => s.read(signs, at),
                    None => s.constant(1.0),
                };
                let mut winner = s.read(x, patch.start + at);
                let mut place = Indices::splat(s, patch.start as u32);
                let mut best = if signs.is_some() { s.mul(winner, sign) } else { winner };
                let mut nans = Nans::new(s);
                patch.for_each_pixel(
                    #[inline(always)]
                    |pixel| {
                        read_ahead(x, pixel + at);
                        let value = s.read(x, pixel + at);
                        let key = if signs.is_some() { s.mul(value, sign) } else { value };
                        winner = s.if_greater(key, best, value, winner);
                        let here = Indices::splat(s, pixel as u32);
                        place = Indices::if_greater(s, key, best, here, place);
                        best = s.max(key, best);
                        nans.watch(s, value);
                    },
                );
                let winner = if signs.is_some() { winner } else { best };
                s.write(winners, patch.output + at, nans.spoil(s, winner));
                place.write(s, places, patch.output + at);
            }
        },
    );
}

/// Adds each of one image's terms to the input that won its window.
pub fn add_at_places<T: Real>(channels: usize, terms: &[T], places: &[u32], image: &mut [T]) {
    for (terms, places) in terms.chunks(channels).zip(places.chunks(channels)) {
        for (channel, (&term, &place)) in terms.iter().zip(places).enumerate() {
            image[place as usize + channel] += term;
        }
    }
}

/// Remembers a NaN, which would never win. A sum of squares is NaN in no other case.
pub struct Nans<S: Simd>(S::Vector);

impl<S: Simd> Nans<S> {
    #[inline(always)]
    pub fn new(s: S) -> Self {
        Self(s.constant(0.0))
    }

    #[inline(always)]
    pub fn watch(&mut self, s: S, value: S::Vector) {
        self.0 = s.mul_add(value, value, self.0);
    }

    #[inline(always)]
    pub fn spoil(self, s: S, winner: S::Vector) -> S::Vector {
        s.add(winner, s.min(s.constant(0.0), self.0))
    }
}
