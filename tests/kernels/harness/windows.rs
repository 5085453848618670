//! Window geometries for the tests of convolution and pooling, and the pixels that each covers.

use fastrand::Rng;
use ndarray::indices;

#[derive(Clone, Copy, Debug)]
pub struct Side {
    pub input: usize,
    pub kernel: usize,
    pub stride: usize,
    pub padding: usize,
    pub dilation: usize,
    pub ceil: bool,
}

impl Side {
    pub fn plain(input: usize, kernel: usize, padding: usize) -> Self {
        Self { input, kernel, stride: 1, padding, dilation: 1, ceil: false }
    }

    pub fn strided(self, stride: usize) -> Self {
        Self { stride, ..self }
    }

    pub fn random(rng: &mut Rng, pooling: bool) -> Self {
        let (kernel, dilation) = (rng.usize(1..=4), if pooling { 1 } else { rng.usize(1..=2) });
        let padding = rng.usize(..=if pooling { kernel / 2 } else { 2 });
        let least = ((kernel - 1) * dilation + 1).saturating_sub(2 * padding).max(1);
        let (input, stride) = (least + rng.usize(..7), rng.usize(1..=3));
        Self { input, kernel, stride, padding, dilation, ceil: pooling && rng.bool() }
    }

    pub fn output(self) -> usize {
        let room = self.input + 2 * self.padding - (self.kernel - 1) * self.dilation - 1;
        let extra = self.ceil
            && !room.is_multiple_of(self.stride)
            && room.div_ceil(self.stride) * self.stride < self.input + self.padding;
        room / self.stride + 1 + usize::from(extra)
    }

    /// The input coordinate under a tap, unless that is padding.
    pub fn source(self, output: usize, tap: usize) -> Option<usize> {
        (output * self.stride + tap * self.dilation)
            .checked_sub(self.padding)
            .filter(|&at| at < self.input)
    }
}

pub fn options(channels: usize, [h, w]: [Side; 2]) -> Vec<(&'static str, f64)> {
    let sizes = [
        ("channels", channels),
        ("inputHeight", h.input),
        ("inputWidth", w.input),
        ("outputHeight", h.output()),
        ("outputWidth", w.output()),
        ("kernelHeight", h.kernel),
        ("kernelWidth", w.kernel),
        ("strideHeight", h.stride),
        ("strideWidth", w.stride),
        ("paddingHeight", h.padding),
        ("paddingWidth", w.padding),
        ("dilationHeight", h.dilation),
        ("dilationWidth", w.dilation),
    ];
    sizes.map(|(name, size)| (name, size as f64)).to_vec()
}

/// An output pixel's coordinates, and each `(tap, input pixel)` that is not padding.
pub type Patch = ([usize; 2], Vec<(usize, usize)>);

pub fn patches(rows: usize, [h, w]: [Side; 2]) -> Vec<Patch> {
    let patch = |(row, y, x): (usize, usize, usize)| {
        let taps = indices((h.kernel, w.kernel)).into_iter().filter_map(|(i, j)| {
            Some((i * w.kernel + j, (row * h.input + h.source(y, i)?) * w.input + w.source(x, j)?))
        });
        ([y, x], taps.collect())
    };
    indices((rows, h.output(), w.output())).into_iter().map(patch).collect()
}
