//! The geometry of a window that slides over an image, for convolution and pooling. Each pair of
//! sizes is a height and then a width.

use std::ops::Range;

use crate::cpu::{Cpu, ELEMENT_WORK};
use crate::error::{Result, element_count, require};
use crate::layers::{Options, Sizes};

/// A sliding window. `input` and `output` are the sizes of the images, in pixels, and `channels` is
/// that of the input.
#[derive(Clone, Copy)]
pub struct Window {
    pub channels: usize,
    pub input: [usize; 2],
    pub output: [usize; 2],
    pub kernel: [usize; 2],
    pub stride: [usize; 2],
    pub padding: [usize; 2],
}

impl Window {
    pub fn new(options: &Options) -> Result<Self> {
        let window = Self {
            channels: options.size("channels")?,
            input: options.pair("input", Options::size)?,
            output: options.pair("output", Options::size)?,
            kernel: options.pair("kernel", Options::size)?,
            stride: options.pair("stride", Options::size)?,
            padding: options.pair("padding", Options::count)?,
        };
        // With these checked, smaller products of the same sizes cannot overflow either.
        for [height, width] in [window.padded(), window.output, window.kernel] {
            element_count(&[window.channels, height, width])?;
        }
        Ok(window)
    }

    /// A pooling window, every position of which must touch the image.
    pub fn pooling(options: &Options) -> Result<Self> {
        let window = Self::new(options)?;
        let dilation = options.pair("dilation", Options::optional_count)?;
        require!(
            dilation.iter().flatten().all(|&dilation| dilation == 1),
            "pooling has no dilated windows; set the dilation to 1"
        );
        for axis in 0..2 {
            let ends = [0, window.output[axis] - 1];
            require!(
                ends.iter().all(|&at| !window.inside(axis, at).is_empty()),
                "a window lies in the padding"
            );
        }
        Ok(window)
    }

    /// Whether it is a 1x1 window with no stride or padding.
    pub fn is_pointwise(&self) -> bool {
        (self.kernel, self.stride, self.padding) == ([1, 1], [1, 1], [0, 0])
    }

    /// The input's height and width with its padding.
    pub fn padded(&self) -> [usize; 2] {
        [0, 1].map(|axis| self.input[axis] + 2 * self.padding[axis])
    }

    pub fn input_size(&self) -> usize {
        self.input[0] * self.input[1] * self.channels
    }

    pub fn output_pixels(&self) -> usize {
        self.output[0] * self.output[1]
    }

    /// The input coordinates that the window at output coordinate `at` covers, padding left out.
    #[inline(always)]
    pub fn inside(&self, axis: usize, at: usize) -> Range<usize> {
        let start = at * self.stride[axis];
        let end = (start + self.kernel[axis]).saturating_sub(self.padding[axis]);
        start.saturating_sub(self.padding[axis])..end.min(self.input[axis])
    }

    /// The sizes of a pooling layer with this window.
    pub fn pooling_sizes(&self) -> Sizes {
        let output = self.output_pixels() * self.channels;
        Sizes { inputs: vec![self.input_size()], output, ..Sizes::default() }
    }

    /// The numbers of input and output elements that each thread should pool. Both are whole
    /// images.
    pub fn pooling_shares(&self, cpu: &Cpu, rows: usize) -> (usize, usize) {
        let images = cpu.items_per_thread(rows, self.input_size().saturating_mul(ELEMENT_WORK));
        (images * self.input_size(), images * self.output_pixels() * self.channels)
    }

    /// Calls `visit` for each output pixel in the rows `lines`, which are counted through all
    /// images of the batch.
    #[inline(always)]
    pub fn for_each_patch(&self, lines: Range<usize>, mut visit: impl FnMut(&Patch)) {
        let strides = [self.input[1] * self.channels, self.channels];
        let mut output = 0;
        for line in lines {
            let rows = self.inside(0, line % self.output[0]);
            let first = line / self.output[0] * self.input_size() + rows.start * strides[0];
            for x in 0..self.output[1] {
                let columns = self.inside(1, x);
                let (start, size) =
                    (first + columns.start * self.channels, [rows.len(), columns.len()]);
                visit(&Patch { output, start, size, strides });
                output += self.channels;
            }
        }
    }
}

/// The input pixels under one position of a window.
pub struct Patch {
    /// The output pixel's offset from the first that is visited.
    pub output: usize,
    size: [usize; 2],
    /// The first input pixel's offset.
    pub start: usize,
    strides: [usize; 2],
}

impl Patch {
    /// Calls `visit` with each input pixel's offset, row by row.
    #[inline(always)]
    pub fn for_each_pixel(&self, visit: impl FnMut(usize)) {
        // For such small windows the loops would cost more than the arithmetic, so they get
        // constant bounds and are unrolled.
        match self.size {
            [2, 2] => self.walk([2, 2], visit),
            [3, 3] => self.walk([3, 3], visit),
            size => self.walk(size, visit),
        }
    }

    #[inline(always)]
    fn walk(&self, [rows, columns]: [usize; 2], mut visit: impl FnMut(usize)) {
        for y in 0..rows {
            for x in 0..columns {
                visit(self.start + y * self.strides[0] + x * self.strides[1]);
            }
        }
    }
}
