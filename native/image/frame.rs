//! Prepares a picture as a published model's own code does with Pillow: scaled to whole pixels, with
//! 8-bit results after each direction, and then cropped and normalised.

use super::Picture;
use super::taps::{Filter, Taps};
use crate::cpu::pieces;
use crate::error::{Error, Result, element_count, require};
use crate::memory::Buffer;
use crate::simd::lines::add_scaled;
use crate::simd::{Isa, MAX_LANES, Simd, transpose_lines, with_simd};

/// The values of a line that are turned at a time, while they are in L1.
const STRETCH: usize = 256;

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
        let mut values = Buffer::<f32>::zeroed(element_count(&[3, height, width])?)?;
        // No more lanes are stored than there are lines, since a picture of one may be very wide.
        let stored = with_simd!(isa, f32, |s| s.lane_count()).min(lines.span().len());
        let mut source = Buffer::<f32>::zeroed(element_count(&[3, span.len(), stored])?)?;
        let mut scratch = Buffer::<f32>::zeroed(2 * 3 * width * MAX_LANES)?;
        let (turned, scaled) = scratch.split_at_mut(3 * width * MAX_LANES);

        // Each lane has a line of its own, so that scaling across fills whole vectors.
        with_simd!(isa, f32, |s| {
            let lanes = s.lane_count();
            for band in pieces(lines.span(), lanes) {
                let bytes = &picture.bytes[3 * (band.start * sides[1] + span.start)..];
                turn_lines(s, (bytes, 3 * sides[1]), band.len(), (&mut source, stored));
                scale_across(s, &columns, (&source, stored), &mut turned[..3 * width * lanes]);
                transpose_lines(s, (turned, lanes), [3 * width, band.len()], (scaled, 3 * width));
                for (y, scaled) in band.zip(scaled.chunks(3 * width)) {
                    for (line, weight) in lines.of_source(y) {
                        for (channel, scaled) in scaled.chunks(width).enumerate() {
                            let sums = &mut values[(channel * height + line) * width..][..width];
                            add_scaled(s, scaled, weight as f32, sums);
                        }
                    }
                }
            }
            for (channel, plane) in values.chunks_mut(height * width).enumerate() {
                let (mean, inverse) =
                    (s.splat(self.means[channel]), s.splat(self.deviations[channel].recip()));
                for at in s.steps(plane.len()) {
                    let byte = nearest_byte(s, s.read(plane, at));
                    s.write(plane, at, s.mul(s.sub(byte, mean), inverse));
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

/// Fills `turned` with `stored` lanes for each value of a line. They are so many lines, `stride` apart.
#[inline(always)]
fn turn_lines<S: Simd<Elem = f32>>(
    s: S,
    (bytes, stride): (&[u8], usize),
    count: usize,
    (turned, stored): (&mut [f32], usize),
) {
    let mut floats = [[0.0; STRETCH]; MAX_LANES];
    for (stretch, turned) in turned.chunks_mut(STRETCH * stored).enumerate() {
        let len = turned.len() / stored;
        for (line, floats) in floats[..count].iter_mut().enumerate() {
            let bytes = &bytes[line * stride + stretch * STRETCH..][..len];
            floats.iter_mut().zip(bytes).for_each(|(value, &byte)| *value = f32::from(byte));
        }
        transpose_lines(s, (floats.as_flattened(), STRETCH), [count, len], (turned, stored));
    }
}

/// From a vector for each pixel and colour to one for each colour and scaled pixel.
#[inline(always)]
fn scale_across<S: Simd<Elem = f32>>(
    s: S,
    columns: &Taps,
    (source, stored): (&[f32], usize),
    scaled: &mut [f32],
) {
    for (pixel, (first, weights)) in columns.each().enumerate() {
        let mut totals = [s.constant(0.0); 3];
        for (&weight, colours) in
            weights.iter().zip(source[3 * first * stored..].chunks_exact(3 * stored))
        {
            for (colour, total) in totals.iter_mut().enumerate() {
                *total = s.mul_add(s.constant(weight), s.read(colours, colour * stored), *total);
            }
        }
        for (colour, total) in totals.into_iter().enumerate() {
            s.write(scaled, (colour * columns.pixels() + pixel) * S::LANES, nearest_byte(s, total));
        }
    }
}

#[inline(always)]
fn nearest_byte<S: Simd>(s: S, values: S::Vector) -> S::Vector {
    // Adding this leaves no bits for a fraction. As in Pillow, a half goes up.
    let (rounder, nudge) = (s.constant(f64::from(3 << 22)), s.constant(1e-3));
    let within = s.min(s.constant(255.0), s.max(s.constant(0.0), values));
    s.sub(s.add(s.add(within, nudge), rounder), rounder)
}
