//! Prepares a picture as a published model's own code does with Pillow: scaled to whole pixels, with
//! 8-bit results after each direction, and then cropped and normalised.

use super::Picture;
use super::taps::{Filter, Taps};
use crate::buffer::Buffer;
use crate::error::{Error, Result, element_count, require};
use crate::simd::{Isa, Simd, with_simd};

/// A scaled pixel's RGB, and one more value to fill a short vector.
const LANES: usize = 4;

pub struct Framing {
    /// The height and width of the result, which is the centre of the scaled picture.
    frame: [usize; 2],
    /// The scaled picture's. If it keeps its proportions, both are its shorter side.
    scaled: [usize; 2],
    keeps_proportions: bool,
    filter: Filter,
    /// Whether an odd margin is halved to the even side, as torchvision does, and not downwards.
    rounds_margins: bool,
    /// For each channel, in units of a byte.
    means: [f32; 3],
    deviations: [f32; 3],
}

impl Framing {
    /// Both lists are in the order of the fields, with 1 for a flag that is on and for a cubic filter.
    pub fn new(sizes: &[usize], moments: &[f64]) -> Result<Self> {
        let (&[height, width, scaled_height, scaled_width, even, cubic, rounds], 6) =
            (sizes, moments.len())
        else {
            return Err(Error::Argument("a framing has seven sizes and six moments".into()));
        };
        require!(
            (1..=scaled_height).contains(&height)
                && (1..=scaled_width).contains(&width)
                && (even == 0 || scaled_height == scaled_width),
            "a frame must lie within the scaled picture"
        );
        Ok(Self {
            frame: [height, width],
            scaled: [scaled_height, scaled_width],
            keeps_proportions: even != 0,
            filter: if cubic != 0 { Filter::Cubic } else { Filter::Triangle },
            rounds_margins: rounds != 0,
            means: std::array::from_fn(|channel| moments[channel] as f32),
            deviations: std::array::from_fn(|channel| moments[3 + channel] as f32),
        })
    }

    /// Values in channel, line, column order.
    pub fn apply(&self, isa: Isa, picture: Picture) -> Result<Buffer<f32>> {
        require!(!picture.bytes.is_empty(), "an image needs pixels");
        let picture = picture.into_plain()?;
        let sides = picture.upright_size();
        let (lines, columns) = (self.taps(sides, 0)?, self.taps(sides, 1)?);
        let ([height, width], span) = (self.frame, columns.span());
        let mut sums = Buffer::<f32>::zeroed(element_count(&[height, width, LANES])?)?;
        let mut values = Buffer::zeroed(3 * height * width)?;

        // Every pixel gets as many weights, so that the loop over them is predictable.
        let count = columns.each().map(|(_, weights)| weights.len()).max().unwrap_or(1);
        let mut weights = Buffer::<f32>::zeroed(element_count(&[width, count])?)?;
        for ((_, own), padded) in columns.each().zip(weights.chunks_mut(count)) {
            padded.iter_mut().zip(own).for_each(|(padded, &own)| *padded = own as f32);
        }
        let starts = Vec::from_iter(columns.each().map(|(first, _)| 3 * first));
        let mut scratch = Buffer::<f32>::zeroed(LANES * width + 3 * (span.len() + count + 1))?;
        let (scaled, source) = scratch.split_at_mut(LANES * width);

        with_simd!(isa, f32, |s| {
            for y in lines.span() {
                let bytes = &picture.bytes[3 * (y * sides[1] + span.start)..][..3 * span.len()];
                source.iter_mut().zip(bytes).for_each(|(value, &byte)| *value = f32::from(byte));
                scale_line(source, &starts, &weights, scaled);
                round_to_bytes(s, scaled);
                for (line, weight) in lines.of_source(y) {
                    let sums = &mut sums[line * scaled.len()..][..scaled.len()];
                    crate::simd::lines::add_scaled(s, scaled, weight as f32, sums);
                }
            }
            round_to_bytes(s, &mut sums);
            for (channel, plane) in values.chunks_mut(height * width).enumerate() {
                let (mean, inverse) = (self.means[channel], self.deviations[channel].recip());
                for (value, pixel) in plane.iter_mut().zip(sums.as_chunks::<LANES>().0) {
                    *value = (pixel[channel] - mean) * inverse;
                }
            }
        });
        Ok(values)
    }

    fn taps(&self, sides: [usize; 2], axis: usize) -> Result<Taps> {
        let scaled = match self.keeps_proportions {
            true => self.scaled[axis] * sides[axis] / sides[0].min(sides[1]),
            false => self.scaled[axis],
        };
        let half = (scaled - self.frame[axis]) as f64 / 2.0;
        let margin = if self.rounds_margins { half.round_ties_even() } else { half.floor() };
        let scale = sides[axis] as f64 / scaled as f64;
        Taps::new(self.filter, sides[axis], self.frame[axis], scale, |pixel| {
            (margin + pixel + 0.5) * scale
        })
    }
}

/// `source` has RGB values, and room past its last pixel for every weight.
#[inline(always)]
fn scale_line(source: &[f32], starts: &[usize], weights: &[f32], scaled: &mut [f32]) {
    let count = weights.len() / starts.len();
    let pixels = starts.iter().zip(weights.chunks_exact(count));
    for ((&start, weights), result) in pixels.zip(scaled.as_chunks_mut::<LANES>().0) {
        let (source, mut total) = (&source[start..][..3 * count + 1], [0.0; LANES]);
        for (tap, weight) in weights.iter().enumerate() {
            // SAFETY: the last tap's four values end the slice.
            let pixel = unsafe { *source.as_ptr().add(3 * tap).cast::<[f32; LANES]>() };
            total = std::array::from_fn(|lane| total[lane] + weight * pixel[lane]);
        }
        *result = total;
    }
}

#[inline(always)]
fn round_to_bytes<S: Simd>(s: S, values: &mut [S::Elem]) {
    // Adding this leaves no bits for a fraction. As in Pillow, a half goes up.
    let (rounder, nudge) = (s.constant(f64::from(3 << 22)), s.constant(1e-3));
    for at in s.steps(values.len()) {
        let within = s.min(s.constant(255.0), s.max(s.constant(0.0), s.read(values, at)));
        s.write(values, at, s.sub(s.add(s.add(within, nudge), rounder), rounder));
    }
}
