//! A decoded image in memory, and the conversions of its pixels that resizing needs.

use image::metadata::Orientation;

use super::orientation::UprightOrder;
use crate::error::{Error, Result, element_count};
use crate::memory::Buffer;

/// Larger images are refused, because a small file can declare any size.
const MAX_PIXELS: usize = 1 << 26;

/// Each 8-bit sample divided by 255. Looking it up is faster than dividing.
static UNIT_VALUES: [f64; 256] = {
    let mut values = [0.0; 256];
    let mut sample = 0;
    while sample < 256 {
        values[sample] = sample as f64 / 255.0;
        sample += 1;
    }
    values
};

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

/// The size and the pixel format of an image, as it is stored.
#[derive(Clone, Copy)]
pub struct Header {
    pub height: usize,
    pub width: usize,
    pub colours: Colours,
    /// Whether a sample has two bytes, the high one first. Otherwise it has one.
    pub is_16_bit: bool,
}

impl Header {
    fn pixel_bytes(&self) -> usize {
        let samples = match self.colours {
            Colours::Grey => 1,
            Colours::GreyAlpha => 2,
            Colours::Rgb | Colours::Bgr => 3,
            Colours::Rgba | Colours::Bgra => 4,
        };
        if self.is_16_bit { 2 * samples } else { samples }
    }

    pub fn row_bytes(&self) -> usize {
        self.width * self.pixel_bytes()
    }

    /// Returns the number of pixels, or an error if there are none or too many to decode.
    pub(super) fn checked_pixel_count(&self) -> Result<usize> {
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

/// The stored pixels of an image, row by row, and the rotation or flip that makes it upright.
pub struct Picture {
    pub(super) header: Header,
    pub bytes: Buffer<u8>,
    pub orientation: Orientation,
}

impl Picture {
    /// A black picture, for a decoder to fill.
    pub fn blank(header: Header) -> Result<Self> {
        let count = element_count(&[header.height, header.row_bytes()])?;
        Ok(Self { header, bytes: Buffer::zeroed(count)?, orientation: Orientation::NoTransforms })
    }

    /// The height and the width, once the orientation is applied.
    pub fn upright_size(&self) -> [usize; 2] {
        UprightOrder::new(self.orientation, [self.header.height, self.header.width]).size
    }

    /// Does what Pillow's `exif_transpose(image).convert("RGB")` does, which drops any alpha and
    /// keeps the high byte of a 16-bit sample. It does that for 16-bit grey too, where Pillow clips
    /// at 255, and so turns most such pictures white.
    pub(super) fn into_upright_rgb8(self) -> Result<Self> {
        let stored = self.header;
        if let (Colours::Rgb, false, Orientation::NoTransforms) =
            (stored.colours, stored.is_16_bit, self.orientation)
        {
            return Ok(self);
        }
        let order = UprightOrder::new(self.orientation, [stored.height, stored.width]);
        let [height, width] = order.size;
        let mut rgb =
            Self::blank(Header { height, width, colours: Colours::Rgb, is_16_bit: false })?;
        let samples = match stored.colours {
            Colours::Grey | Colours::GreyAlpha => [0, 0, 0],
            Colours::Rgb | Colours::Rgba => [0, 1, 2],
            Colours::Bgr | Colours::Bgra => [2, 1, 0],
        };
        let offsets = samples.map(|sample| sample << usize::from(stored.is_16_bit));
        for (y, row) in rgb.bytes.as_chunks_mut::<3>().0.chunks_mut(width).enumerate() {
            for (x, pixel) in row.iter_mut().enumerate() {
                let start = order.stored_index(y, x) * stored.pixel_bytes();
                *pixel = offsets.map(|offset| self.bytes[start + offset]);
            }
        }
        Ok(rgb)
    }

    /// The stored bytes from the pixel at row `y` and column `x` to the end of the image.
    #[inline(always)]
    pub(super) fn bytes_from(&self, y: usize, x: usize) -> &[u8] {
        &self.bytes[y * self.header.row_bytes() + x * self.header.pixel_bytes()..]
    }

    /// Fills `pixels` from row `y`, starting at column `x`, with values from 0 to 1. One channel
    /// means grey, three mean RGB, and four mean RGB with alpha.
    pub(super) fn read_unit_values<const CHANNELS: usize>(
        &self,
        y: usize,
        x: usize,
        pixels: &mut [[f64; CHANNELS]],
    ) {
        let (colours, bytes) = (self.header.colours, self.bytes_from(y, x));
        if self.header.is_16_bit {
            let unit_value = |sample| f64::from(u16::from_be_bytes(sample)) / 65535.0;
            convert_pixels(colours, bytes.as_chunks::<2>().0, unit_value, pixels)
        } else {
            convert_pixels(colours, bytes, |sample| UNIT_VALUES[usize::from(sample)], pixels)
        }
    }
}

/// Turns stored samples into pixels of grey, RGB or RGBA. `unit_value` scales one sample.
fn convert_pixels<Sample: Copy, const CHANNELS: usize>(
    colours: Colours,
    samples: &[Sample],
    unit_value: impl Fn(Sample) -> f64,
    pixels: &mut [[f64; CHANNELS]],
) {
    macro_rules! convert {
        ([$($sample:ident),+] => $rgba:expr) => {
            for (pixel, &[$($sample),+]) in pixels.iter_mut().zip(samples.as_chunks().0) {
                $(let $sample = unit_value($sample);)+
                let rgba = $rgba;
                *pixel = std::array::from_fn(|at| if CHANNELS == 1 { luma(rgba) } else { rgba[at] });
            }
        };
    }
    match colours {
        Colours::Grey => convert!([grey] => [grey, grey, grey, 1.0]),
        Colours::GreyAlpha => convert!([grey, a] => [grey, grey, grey, a]),
        Colours::Rgb => convert!([r, g, b] => [r, g, b, 1.0]),
        Colours::Rgba => convert!([r, g, b, a] => [r, g, b, a]),
        Colours::Bgr => convert!([b, g, r] => [r, g, b, 1.0]),
        Colours::Bgra => convert!([b, g, r, a] => [r, g, b, a]),
    }
}

/// The brightness by ITU-R BT.601, written so that a grey pixel keeps its value exactly.
fn luma([red, green, blue, _]: [f64; 4]) -> f64 {
    green + 0.299 * (red - green) + 0.114 * (blue - green)
}
