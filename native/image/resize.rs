//! Resizes and crops a picture to the input size of a network.

use image::metadata::Orientation;

use super::Picture;
use super::orientation::{UprightOrder, rotated_size};
use super::resample::resample;
use super::weights::{AxisWeights, Filter};
use crate::error::{Error, Result, require};
use crate::memory::Buffer;
use crate::simd::Isa;

/// How large the image is made before the output is cropped from its centre.
#[derive(Clone, Copy)]
pub enum Scaling {
    /// Each side is scaled to the output's, so nothing is cropped.
    Stretch,
    /// Both sides are scaled by one factor, until the image just covers the output. The scaled size
    /// and the crop's position need not be whole pixels.
    Cover,
    /// The image is scaled to this height and width.
    ToSize([usize; 2]),
    /// The shorter side is scaled to this length, and the longer one in proportion, rounded down.
    ToShorterSide(usize),
}

/// The mean and the standard deviation of red, green and blue, on a scale of 0 to 255.
pub struct Normalisation {
    pub means: [f32; 3],
    pub deviations: [f32; 3],
}

/// The settings for scaling a picture and cropping its centre.
#[derive(Clone, Copy)]
pub struct Resizer {
    /// The height and the width of the output.
    pub size: [usize; 2],
    pub scaling: Scaling,
    pub filter: Filter,
    /// Where a crop would start at half a pixel, torchvision rounds that to the even pixel, while
    /// `transformers` rounds it down.
    pub rounds_crop_to_even: bool,
}

impl Resizer {
    /// Gives unrounded values from 0 to 1, in channel, row, column order. This is the input of a
    /// network that the user has defined. One channel means grey, three RGB, and four RGB with alpha.
    pub fn resize(&self, isa: Isa, picture: &Picture, channels: usize) -> Result<Buffer<f64>> {
        self.check(picture)?;
        // Rotating afterwards gives the same result, and moves far fewer pixels.
        let stored = Self { size: rotated_size(picture.orientation, self.size), ..*self };
        let values = match channels {
            1 => stored.resize_as_stored::<1>(isa, picture),
            3 => stored.resize_as_stored::<3>(isa, picture),
            4 => stored.resize_as_stored::<4>(isa, picture),
            _ => Err(Error::Argument("an image needs 1, 3 or 4 channels".into())),
        }?;
        rotate_upright(values, picture.orientation, stored.size)
    }

    /// Gives normalised RGB values in channel, row, column order, as a published model's own code
    /// does with Pillow. That rotates the image first, and rounds to 8 bits after each pass.
    pub fn resize_like_pillow(
        &self,
        isa: Isa,
        picture: Picture,
        Normalisation { means, deviations }: &Normalisation,
    ) -> Result<Buffer<f32>> {
        self.check(&picture)?;
        let picture = picture.into_upright_rgb8()?;
        let [rows, columns] = self.weights(&picture)?;
        resample::<f32, 3>(
            isa,
            [&rows, &columns],
            #[inline(always)]
            |y, x, pixels| {
                let values = pixels.as_flattened_mut().iter_mut();
                values.zip(picture.bytes_from(y, x)).for_each(|(value, &byte)| *value = byte.into())
            },
            Some(std::array::from_fn(|channel| (means[channel], deviations[channel].recip()))),
        )
    }

    /// Fails unless the crop lies within the scaled image.
    fn check(&self, picture: &Picture) -> Result<()> {
        let [height, width] = self.size;
        let scaled = match self.scaling {
            Scaling::Stretch | Scaling::Cover => self.size,
            Scaling::ToSize(size) => size,
            Scaling::ToShorterSide(side) => [side, side],
        };
        require!(
            (1..=scaled[0]).contains(&height) && (1..=scaled[1]).contains(&width),
            "a crop must have pixels, and lie within the scaled image"
        );
        require!(!picture.bytes.is_empty(), "an image needs pixels");
        Ok(())
    }

    /// Resizes a picture without applying its orientation.
    fn resize_as_stored<const CHANNELS: usize>(
        &self,
        isa: Isa,
        picture: &Picture,
    ) -> Result<Buffer<f64>> {
        // Passing a trait object compiles the kernel once for the three readers below.
        type Read<'a, const CHANNELS: usize> = &'a dyn Fn(usize, usize, &mut [[f64; CHANNELS]]);
        let run = |weights: [&_; 2], read: Read<CHANNELS>| resample(isa, weights, read, None);
        let read_picture: Read<CHANNELS> = &|y, x, pixels| picture.read_unit_values(y, x, pixels);

        let [rows, columns] = self.weights(picture)?;
        let ([height, width], source_columns) = (self.size, columns.source_range());
        if source_columns.len() >= width || rows.source_range().len() <= 2 * height {
            return run([&rows, &columns], read_picture);
        }
        // Widening every row of a tall, thin picture would cost far more than reading its pixels,
        // so such a picture is shortened first.
        let short = run([&rows, &AxisWeights::identity(source_columns.clone())?], read_picture)?;
        run([&AxisWeights::identity(0..height)?, &columns], &|y, x, pixels| {
            for (column, pixel) in (x - source_columns.start..).zip(pixels) {
                let value = |channel| short[(channel * height + y) * source_columns.len() + column];
                *pixel = std::array::from_fn(value);
            }
        })
    }

    /// The weights of the rows and of the columns.
    fn weights(&self, picture: &Picture) -> Result<[AxisWeights; 2]> {
        let source = [picture.header.height, picture.header.width];
        let stretch = [0, 1].map(|axis| source[axis] as f64 / self.size[axis] as f64);
        let along = |axis: usize| {
            let lens @ [source_len, len] = [source[axis], self.size[axis]];
            let centred = |scale: f64| {
                AxisWeights::new(self.filter, lens, scale, |pixel| {
                    source_len as f64 / 2.0 + (pixel + 0.5 - len as f64 / 2.0) * scale
                })
            };
            let cropped_from = |scaled_len: usize| {
                let half = (scaled_len - len) as f64 / 2.0;
                let start =
                    if self.rounds_crop_to_even { half.round_ties_even() } else { half.floor() };
                let scale = source_len as f64 / scaled_len as f64;
                AxisWeights::new(self.filter, lens, scale, |pixel| (start + pixel + 0.5) * scale)
            };
            match self.scaling {
                Scaling::Stretch => centred(stretch[axis]),
                Scaling::Cover => centred(stretch[0].min(stretch[1])),
                Scaling::ToSize(size) => cropped_from(size[axis]),
                Scaling::ToShorterSide(side) => {
                    cropped_from(side * source_len / source[0].min(source[1]))
                }
            }
        };
        Ok([along(0)?, along(1)?])
    }
}

/// Applies the orientation to each channel of `values`.
fn rotate_upright(
    values: Buffer<f64>,
    orientation: Orientation,
    stored_size: [usize; 2],
) -> Result<Buffer<f64>> {
    if orientation == Orientation::NoTransforms {
        return Ok(values);
    }
    let order = UprightOrder::new(orientation, stored_size);
    let [height, width] = order.size;
    let mut upright = Buffer::zeroed(values.len())?;
    for (plane, stored) in upright.chunks_mut(height * width).zip(values.chunks(height * width)) {
        for (y, row) in plane.chunks_mut(width).enumerate() {
            for (x, value) in row.iter_mut().enumerate() {
                *value = stored[order.stored_index(y, x)];
            }
        }
    }
    Ok(upright)
}
