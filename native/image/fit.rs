//! Gives a picture a network's channels and size.

use super::taps::Taps;
use super::{Colours, Picture, is_sideways, walk};
use crate::error::{Result, element_count, require};
use crate::memory::Buffer;

/// Each 8-bit sample's share of white. Looking it up is faster than dividing.
static SHARES: [f64; 256] = {
    let mut shares = [0.0; 256];
    let mut sample = 0;
    while sample < 256 {
        shares[sample] = sample as f64 / 255.0;
        sample += 1;
    }
    shares
};

#[derive(Clone, Copy)]
pub struct Fitting {
    /// One for grey, three for RGB, and four with alpha.
    pub channels: usize,
    pub height: usize,
    pub width: usize,
    /// Whether to scale evenly and keep the centre. Otherwise each side is scaled to fit.
    pub crops: bool,
}

impl Fitting {
    /// Values from 0 to 1, in channel, line, column order.
    pub fn apply(&self, picture: &Picture) -> Result<Buffer<f64>> {
        require!(
            [1, 3, 4].contains(&self.channels) && self.height > 0 && self.width > 0,
            "an image needs 1, 3 or 4 channels, a height and a width"
        );
        require!(!picture.bytes.is_empty(), "an image needs pixels");
        match self.channels {
            1 => self.apply_in_lanes(picture, |rgba| [luma(rgba)]),
            _ => self.apply_in_lanes(picture, |rgba| rgba),
        }
    }

    /// Scaling is symmetric, so it can come before the turn, which then moves far fewer pixels.
    fn apply_in_lanes<const LANES: usize>(
        &self,
        picture: &Picture,
        lanes: impl Fn([f64; 4]) -> [f64; LANES] + Copy,
    ) -> Result<Buffer<f64>> {
        let mut values = Buffer::zeroed(element_count(&[self.channels, self.height, self.width])?)?;
        let (height, width) = match is_sideways(picture.orientation) {
            true => (self.width, self.height),
            false => (self.height, self.width),
        };
        let mut down = picture.header.height as f64 / height as f64;
        let mut across = picture.header.width as f64 / width as f64;
        if self.crops {
            down = down.min(across);
            across = down;
        }
        let lines = Taps::bilinear(picture.header.height, height, down)?;
        let columns = Taps::bilinear(picture.header.width, width, across)?;
        let scaled = scale(picture, &lines, &columns, lanes)?;

        let (corner, line_step, column_step) = walk(picture.orientation, height, width);
        for (channel, plane) in values.chunks_exact_mut(height * width).enumerate() {
            for (y, line) in plane.chunks_exact_mut(self.width).enumerate() {
                for (x, value) in line.iter_mut().enumerate() {
                    let pixel = corner + y as isize * line_step + x as isize * column_step;
                    *value = scaled[pixel as usize * LANES + channel];
                }
            }
        }
        Ok(values)
    }
}

/// Each source line is read once, and added to the few lines that it bears on.
fn scale<const LANES: usize>(
    picture: &Picture,
    lines: &Taps,
    columns: &Taps,
    lanes: impl Fn([f64; 4]) -> [f64; LANES] + Copy,
) -> Result<Buffer<f64>> {
    let (read, width) = (columns.span().len(), columns.pixels());
    // Widening every line of a tall, thin picture would cost far more than its pixels do.
    let widens_last = read < width && lines.span().len() > 2 * lines.pixels();
    let summed = if widens_last { read } else { width };
    let mut sums = Buffer::<f64>::zeroed(lines.pixels() * summed * LANES)?;
    let mut scratch = Buffer::<f64>::zeroed((read + width) * LANES)?;
    let (source, scaled) = scratch.as_chunks_mut::<LANES>().0.split_at_mut(read);
    for y in lines.span() {
        read_line(picture, y, columns.span().start, source, lanes);
        if !widens_last {
            columns.scale(source, scaled);
        }
        let addends = if widens_last { source.as_flattened() } else { scaled.as_flattened() };
        for (line, weight) in lines.of_source(y) {
            for (sum, addend) in sums[line * addends.len()..].iter_mut().zip(addends) {
                *sum += weight * addend;
            }
        }
    }
    if !widens_last {
        return Ok(sums);
    }
    let mut widened = Buffer::<f64>::zeroed(lines.pixels() * width * LANES)?;
    let wide_lines = widened.as_chunks_mut::<LANES>().0.chunks_exact_mut(width);
    for (line, wide) in sums.as_chunks::<LANES>().0.chunks_exact(read).zip(wide_lines) {
        columns.scale(line, wide);
    }
    Ok(widened)
}

/// Fills `line` with the pixels from column `first` on.
fn read_line<const LANES: usize>(
    picture: &Picture,
    y: usize,
    first: usize,
    line: &mut [[f64; LANES]],
    lanes: impl Fn([f64; 4]) -> [f64; LANES],
) {
    let header = picture.header;
    let bytes = &picture.bytes[y * header.line_bytes() + first * header.pixel_bytes()..];
    if header.deep {
        let share = |sample| f64::from(u16::from_be_bytes(sample)) / 65535.0;
        read_pixels(header.colours, bytes.as_chunks::<2>().0, share, line, lanes)
    } else {
        read_pixels(header.colours, bytes, |sample| SHARES[usize::from(sample)], line, lanes)
    }
}

fn read_pixels<S: Copy, P>(
    colours: Colours,
    samples: &[S],
    share: impl Fn(S) -> f64,
    line: &mut [P],
    lanes: impl Fn([f64; 4]) -> P,
) {
    macro_rules! read {
        ([$($sample:ident),+] => $rgba:expr) => {
            for (pixel, &[$($sample),+]) in line.iter_mut().zip(samples.as_chunks().0) {
                $(let $sample = share($sample);)+
                *pixel = lanes($rgba);
            }
        };
    }
    match colours {
        Colours::Grey => read!([grey] => [grey, grey, grey, 1.0]),
        Colours::GreyAlpha => read!([grey, a] => [grey, grey, grey, a]),
        Colours::Rgb => read!([r, g, b] => [r, g, b, 1.0]),
        Colours::Rgba => read!([r, g, b, a] => [r, g, b, a]),
        Colours::Bgr => read!([b, g, r] => [r, g, b, 1.0]),
        Colours::Bgra => read!([b, g, r, a] => [r, g, b, a]),
    }
}

/// ITU-R BT.601, written so that a grey pixel keeps its value exactly.
fn luma([red, green, blue, _]: [f64; 4]) -> f64 {
    green + 0.299 * (red - green) + 0.114 * (blue - green)
}
