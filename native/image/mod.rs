//! Decodes images, and gives them a network's channels and size.

mod decode;
mod fit;
mod frame;
mod jpeg;
mod orientation;
mod png;
mod taps;
mod unended;
mod webp;

use image::metadata::Orientation;

use crate::error::{Error, Result};
use crate::memory::{Buffer, Claim};

pub use decode::Decoder;
pub use fit::Fitting;
pub use frame::Framing;

const MAX_PIXELS: usize = 1 << 26;

/// The samples of a pixel, in their stored order.
#[derive(Clone, Copy)]
pub enum Colours {
    Grey,
    GreyAlpha,
    Rgb,
    Rgba,
    Bgr,
    Bgra,
}

#[derive(Clone, Copy)]
pub struct Header {
    pub height: usize,
    pub width: usize,
    pub colours: Colours,
    /// Whether a sample has two bytes, the high one first.
    pub deep: bool,
}

impl Header {
    fn pixel_bytes(&self) -> usize {
        let samples = match self.colours {
            Colours::Grey => 1,
            Colours::GreyAlpha => 2,
            Colours::Rgb | Colours::Bgr => 3,
            Colours::Rgba | Colours::Bgra => 4,
        };
        if self.deep { 2 * samples } else { samples }
    }

    pub fn line_bytes(&self) -> usize {
        self.width * self.pixel_bytes()
    }

    /// The number of pixels, if a decoder may take that many on.
    fn admitted_pixels(&self) -> Result<usize> {
        let Self { height, width, .. } = *self;
        match height.saturating_mul(width) {
            0 => Err(Error::Image("it has no pixels".into())),
            pixels @ ..=MAX_PIXELS => Ok(pixels),
            _ => Err(Error::Image(format!(
                "it has {height}x{width} pixels, and the limit is {MAX_PIXELS}; scale it down first"
            ))),
        }
    }
}

/// An image's stored values, line by line.
pub struct Picture {
    header: Header,
    pub bytes: Buffer<u8>,
    pub orientation: Orientation,
}

impl Picture {
    pub fn blank(header: Header) -> Result<Self> {
        let count = crate::error::element_count(&[header.height, header.line_bytes()])?;
        Ok(Self { header, bytes: Buffer::zeroed(count)?, orientation: Orientation::NoTransforms })
    }

    /// The height and the width, once the orientation is applied.
    pub fn upright_size(&self) -> [usize; 2] {
        let Header { height, width, .. } = self.header;
        if is_sideways(self.orientation) { [width, height] } else { [height, width] }
    }

    /// Upright, in 8-bit RGB. As in Pillow, alpha is dropped.
    fn into_plain(self) -> Result<Self> {
        let stored = self.header;
        if let (Colours::Rgb, false, Orientation::NoTransforms) =
            (stored.colours, stored.deep, self.orientation)
        {
            return Ok(self);
        }
        let [height, width] = self.upright_size();
        let mut plain = Self::blank(Header { height, width, colours: Colours::Rgb, deep: false })?;
        let samples = match stored.colours {
            Colours::Grey | Colours::GreyAlpha => [0, 0, 0],
            Colours::Rgb | Colours::Rgba => [0, 1, 2],
            Colours::Bgr | Colours::Bgra => [2, 1, 0],
        };
        let offsets = samples.map(|sample| sample << usize::from(stored.deep));
        let (corner, line_step, column_step) = walk(self.orientation, stored.height, stored.width);
        for (y, line) in plain.bytes.as_chunks_mut::<3>().0.chunks_mut(width).enumerate() {
            for (x, pixel) in line.iter_mut().enumerate() {
                let source = corner + y as isize * line_step + x as isize * column_step;
                *pixel = offsets.map(|at| self.bytes[source as usize * stored.pixel_bytes() + at]);
            }
        }
        Ok(plain)
    }
}

fn is_sideways(orientation: Orientation) -> bool {
    use Orientation::*;
    matches!(orientation, Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH)
}

/// Where the upright image's first pixel is stored, and the steps to its next line and column.
fn walk(orientation: Orientation, height: usize, width: usize) -> (isize, isize, isize) {
    let line = width as isize;
    let (right, bottom) = (line - 1, (height as isize - 1) * line);
    match orientation {
        Orientation::NoTransforms => (0, line, 1),
        Orientation::FlipHorizontal => (right, line, -1),
        Orientation::FlipVertical => (bottom, -line, 1),
        Orientation::Rotate180 => (bottom + right, -line, -1),
        Orientation::Rotate90FlipH => (0, 1, line),
        Orientation::Rotate270 => (right, -1, line),
        Orientation::Rotate90 => (bottom, 1, -line),
        Orientation::Rotate270FlipH => (bottom + right, -1, -line),
    }
}

/// Counts what a decoder will allocate for itself. Its own failure to do so would abort the
/// process, so the system is asked for that much first.
fn decoder_memory(bytes: usize) -> Result<Claim> {
    drop(std::hint::black_box(Buffer::<u8>::zeroed(bytes)?));
    Claim::of(bytes as u128)
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::Image(format!("it cannot be decoded ({})", cause.to_string().trim_end()))
}

fn cut_short() -> Error {
    Error::Image("it cannot be decoded, because it is cut short; copy it again".into())
}
