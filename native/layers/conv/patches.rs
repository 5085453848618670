//! Index tables with which a GEMM reads a few padded images as the im2col matrix, without building
//! it. That matrix has a row for each output pixel, and a column for each tap.
//!
//! A *patch* is the inputs that one output pixel reads, and a *tap* is one element of it. Images
//! are channels-last, and the matrix's entry (p, t) is at `pixels[p] + taps[t]` in the padded ones.

use std::ops::Range;

use crate::error::{Result, element_count, require};
use crate::layers::support::window::Window;
use crate::memory::Buffer;
use crate::simd::Real;

/// Images are taken together until they have this many output pixels, which pays for reading the
/// weights.
const PIXELS_AT_ONCE: usize = 256;
/// The limit on the padded input of those images.
const ELEMENTS_AT_ONCE: usize = 1 << 20;

/// The index tables of one convolution.
pub struct Patches {
    pub window: Window,
    /// How many images the tables cover. A batch is processed in *chunks* of up to this many.
    pub images: usize,
    /// Where each output pixel's patch starts.
    pub pixels: Buffer<usize>,
    /// Each tap's offset from the start of a patch, in order of kernel row, kernel column and
    /// channel within a group.
    pub taps: Buffer<usize>,
    /// Each tap's offset within one output channel's weights, which are in PyTorch's order.
    pub weights: Buffer<usize>,
    /// The ranges of `taps` that are contiguous in the image.
    pub runs: Vec<Range<usize>>,
}

impl Patches {
    pub fn new(window: Window, dilation: [usize; 2], group_channels: usize) -> Result<Self> {
        let Window { channels, output, kernel, stride, .. } = window;
        let padded = window.padded();
        for axis in 0..2 {
            let last = (output[axis] - 1) * stride[axis] + (kernel[axis] - 1) * dilation[axis];
            require!(last < padded[axis], "the kernel reaches past the padded image");
        }
        let offset = |y: usize, x: usize| (y * padded[1] + x) * channels;
        let image_size = offset(padded[0], 0);
        let images = PIXELS_AT_ONCE
            .div_ceil(window.output_pixels())
            .min(ELEMENTS_AT_ONCE.div_ceil(image_size));

        let pixels = table(element_count(&[images, output[0], output[1]])?, |index| {
            let (image, pixel) = (index / window.output_pixels(), index % window.output_pixels());
            image * image_size
                + offset(pixel / output[1] * stride[0], pixel % output[1] * stride[1])
        })?;
        let area = kernel[0] * kernel[1];
        let taps = table(area * group_channels, |index| {
            let (tap, channel) = (index / group_channels, index % group_channels);
            offset(tap / kernel[1] * dilation[0], tap % kernel[1] * dilation[1]) + channel
        })?;
        let weights =
            table(taps.len(), |index| index % group_channels * area + index / group_channels)?;
        let lengths = taps.chunk_by(|a, b| a + 1 == *b).map(<[usize]>::len);
        let runs =
            lengths.scan(0, |end, len| Some(std::mem::replace(end, *end + len)..*end)).collect();
        Ok(Self { window, images, pixels, taps, weights, runs })
    }

    /// The images with their padding, copied into `scratch` if they have any.
    pub fn padded<'a, T: Real>(
        &self,
        images: &'a [T],
        scratch: &'a mut Buffer<T>,
    ) -> Result<&'a [T]> {
        if self.window.padding == [0, 0] {
            return Ok(images);
        }
        let padded = self.reserve_padded(images.len(), scratch)?;
        self.pad(images, (padded, T::ZERO), |line, inside| inside.copy_from_slice(line));
        Ok(padded)
    }

    /// Fills `padded` with the images, and their padding with `zero`. `copy` writes one row of an
    /// image, and may change its type.
    #[inline(always)]
    pub fn pad<A, B: Copy>(
        &self,
        images: &[A],
        (padded, zero): (&mut [B], B),
        copy: impl Fn(&[A], &mut [B]),
    ) {
        let mut filled = 0;
        for (line, inside) in images.chunks(self.line_len()).zip(self.lines()) {
            padded[filled..inside.start].fill(zero);
            filled = inside.end;
            copy(line, &mut padded[inside]);
        }
        padded[filled..].fill(zero);
    }

    /// The elements of one image with its padding.
    pub fn padded_size(&self) -> usize {
        let [height, width] = self.window.padded();
        height * width * self.window.channels
    }

    /// `pixels` and `taps`, for images of a narrow type that GEMM reads `per_word` values at a
    /// time. Each run must start on a word. If it ends within one, it takes that word whole.
    pub fn in_words(&self, per_word: usize) -> Result<[Buffer<usize>; 2]> {
        let pixels = table(self.pixels.len(), |pixel| self.pixels[pixel] / per_word)?;
        let starts = self.runs.iter().flat_map(|run| run.clone().step_by(per_word));
        let mut taps = Buffer::zeroed(starts.clone().count())?;
        taps.iter_mut().zip(starts).for_each(|(word, tap)| *word = self.taps[tap] / per_word);
        Ok([pixels, taps])
    }

    /// Calls `add` with zeroed, padded images to accumulate into, and then writes them to `images`
    /// without the padding. If `adds` is set, they are added to `images` instead.
    pub fn sum_padded<T: Real>(
        &self,
        images: &mut [T],
        adds: bool,
        scratch: &mut Buffer<T>,
        add: impl FnOnce(&mut [T]),
    ) -> Result<()> {
        if self.window.padding == [0, 0] {
            if !adds {
                images.fill(T::ZERO);
            }
            add(images);
            return Ok(());
        }
        let padded = self.reserve_padded(images.len(), scratch)?;
        padded.fill(T::ZERO);
        add(padded);
        for (line, inside) in images.chunks_mut(self.line_len()).zip(self.lines()) {
            match adds {
                true => line.iter_mut().zip(&padded[inside]).for_each(|(sum, &term)| *sum += term),
                false => line.copy_from_slice(&padded[inside]),
            }
        }
        Ok(())
    }

    /// The space for the padded form of images of `len` elements in all. It reserves for a full
    /// chunk, because a smaller batch may be cut into larger chunks.
    fn reserve_padded<'a, T: Real>(
        &self,
        len: usize,
        scratch: &'a mut Buffer<T>,
    ) -> Result<&'a mut [T]> {
        let buffer = scratch.reserve(self.images * self.padded_size())?;
        Ok(&mut buffer[..len / self.window.input_size() * self.padded_size()])
    }

    /// The elements in one row of an image.
    fn line_len(&self) -> usize {
        self.window.input[1] * self.window.channels
    }

    /// The range that each row of each image has among the padded images.
    fn lines(&self) -> impl Iterator<Item = Range<usize>> {
        let Window { channels, input, padding, .. } = self.window;
        let ([height, width], len) = (self.window.padded(), self.line_len());
        (0..).map(move |line| {
            let y = line / input[0] * height + padding[0] + line % input[0];
            let start = (y * width + padding[1]) * channels;
            start..start + len
        })
    }
}

/// A table whose entries are a function of their index.
fn table(len: usize, entry: impl Fn(usize) -> usize) -> Result<Buffer<usize>> {
    let mut table = Buffer::zeroed(len)?;
    table.iter_mut().enumerate().for_each(|(index, slot)| *slot = entry(index));
    Ok(table)
}
