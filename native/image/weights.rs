//! Interpolation weights for resizing along one axis of an image.

use std::ops::Range;

use crate::error::Result;
use crate::memory::Buffer;

/// The function that weighs a source pixel by its distance from an output pixel.
#[derive(Clone, Copy)]
pub enum Filter {
    Bilinear,
    /// Keys's cubic with a = -1/2, which is the one that Pillow uses.
    Bicubic,
}

impl Filter {
    /// The distance in pixels beyond which the filter is zero.
    fn radius(self) -> f64 {
        match self {
            Self::Bilinear => 1.0,
            Self::Bicubic => 2.0,
        }
    }

    fn weight(self, distance: f64) -> f64 {
        match self {
            _ if distance >= self.radius() => 0.0,
            Self::Bilinear => 1.0 - distance,
            Self::Bicubic if distance < 1.0 => 1.0 + distance * distance * (1.5 * distance - 2.5),
            Self::Bicubic => -0.5 * (distance - 1.0) * (distance - 2.0) * (distance - 2.0),
        }
    }
}

/// For each output pixel along an axis, the source pixels that it averages and their weights.
pub struct AxisWeights {
    sources: Vec<Range<usize>>,
    /// Each output pixel has `stride` places here, and its sources use the first of them.
    weights: Buffer<f64>,
    stride: usize,
}

impl AxisWeights {
    /// `scale` is the number of source pixels per output pixel, and `centre` gives the position of
    /// an output pixel in the source. When the image shrinks, the filter widens so that no source
    /// pixel is skipped, which PyTorch calls antialiasing.
    pub fn new(
        filter: Filter,
        [source_len, output_len]: [usize; 2],
        scale: f64,
        centre: impl Fn(f64) -> f64,
    ) -> Result<Self> {
        let widening = scale.max(1.0);
        let radius = filter.radius() * widening;
        let stride = (2.0 * radius) as usize + 2;
        let mut weights = Buffer::<f64>::zeroed(output_len * stride)?;
        let mut sources = Vec::with_capacity(output_len);
        for (pixel, places) in weights.chunks_exact_mut(stride).enumerate() {
            let centre = centre(pixel as f64);
            let first = (centre - radius + 0.5) as usize;
            let end = ((centre + radius + 0.5) as usize).min(source_len);
            let used = &mut places[..end - first];
            for (weight, source) in used.iter_mut().zip(first..) {
                *weight = filter.weight((source as f64 + 0.5 - centre).abs() / widening);
            }
            let total: f64 = used.iter().sum();
            used.iter_mut().for_each(|weight| *weight /= total);
            sources.push(first..end);
        }
        Ok(Self { sources, weights, stride })
    }

    /// Weights that copy the pixels in `range` unchanged.
    pub fn identity(range: Range<usize>) -> Result<Self> {
        let mut weights = Buffer::zeroed(range.len())?;
        weights.fill(1.0);
        Ok(Self { sources: range.map(|pixel| pixel..pixel + 1).collect(), weights, stride: 1 })
    }

    pub fn output_len(&self) -> usize {
        self.sources.len()
    }

    /// The source pixels that any output pixel reads. A crop leaves the others unread.
    pub fn source_range(&self) -> Range<usize> {
        self.sources[0].start..self.sources[self.output_len() - 1].end
    }

    /// For each output pixel, its first source and its weights from there on. The source is counted
    /// from the start of [`source_range`](Self::source_range).
    pub fn by_output(&self) -> impl Iterator<Item = (usize, &[f64])> {
        let start = self.source_range().start;
        let outputs = self.sources.iter().zip(self.weights.chunks_exact(self.stride));
        outputs.map(move |(sources, weights)| (sources.start - start, &weights[..sources.len()]))
    }

    /// The output pixels that read one source pixel, each with the weight that it gives that pixel.
    pub fn readers_of(&self, source: usize) -> impl Iterator<Item = (usize, f64)> {
        let first = self.sources.partition_point(|sources| sources.end <= source);
        let end = self.sources.partition_point(|sources| sources.start <= source);
        (first..end).map(move |pixel| {
            (pixel, self.weights[pixel * self.stride + source - self.sources[pixel].start])
        })
    }
}
