//! The weights with which source pixels make each pixel of a scaled line or column.

use std::ops::Range;

use crate::error::Result;
use crate::memory::Buffer;

#[derive(Clone, Copy)]
pub enum Filter {
    Triangle,
    /// Keys's, with a slope of -1/2 at one pixel's distance.
    Cubic,
}

impl Filter {
    fn reach(self) -> f64 {
        match self {
            Self::Triangle => 1.0,
            Self::Cubic => 2.0,
        }
    }

    fn at(self, distance: f64) -> f64 {
        match self {
            _ if distance >= self.reach() => 0.0,
            Self::Triangle => 1.0 - distance,
            Self::Cubic if distance < 1.0 => 1.0 + distance * distance * (1.5 * distance - 2.5),
            Self::Cubic => -0.5 * (distance - 1.0) * (distance - 2.0) * (distance - 2.0),
        }
    }
}

pub struct Taps {
    sources: Vec<Range<usize>>,
    /// `stride` for each pixel, of which its sources use the first.
    weights: Buffer<f64>,
    stride: usize,
}

impl Taps {
    /// Bilinear, about the centre, with `scale` source pixels to each.
    pub fn bilinear(source: usize, target: usize, scale: f64) -> Result<Self> {
        let centre = |pixel: f64| source as f64 / 2.0 + (pixel + 0.5 - target as f64 / 2.0) * scale;
        Self::new(Filter::Triangle, source, target, scale, centre)
    }

    /// `centre` gives a pixel's place in the source. The filter widens when it shrinks an image, so
    /// that no pixel is passed over.
    pub fn new(
        filter: Filter,
        source: usize,
        target: usize,
        scale: f64,
        centre: impl Fn(f64) -> f64,
    ) -> Result<Self> {
        let widening = scale.max(1.0);
        let reach = filter.reach() * widening;
        let stride = (2.0 * reach) as usize + 2;
        let mut weights = Buffer::<f64>::zeroed(target * stride)?;
        let mut sources = Vec::with_capacity(target);
        for (pixel, own) in weights.chunks_exact_mut(stride).enumerate() {
            let centre = centre(pixel as f64);
            let first = (centre - reach + 0.5) as usize;
            let end = ((centre + reach + 0.5) as usize).min(source);
            let own = &mut own[..end - first];
            for (weight, at) in own.iter_mut().zip(first..) {
                *weight = filter.at((at as f64 + 0.5 - centre).abs() / widening);
            }
            let total: f64 = own.iter().sum();
            own.iter_mut().for_each(|weight| *weight /= total);
            sources.push(first..end);
        }
        Ok(Self { sources, weights, stride })
    }

    pub fn pixels(&self) -> usize {
        self.sources.len()
    }

    /// The source pixels that bear on any pixel.
    pub fn span(&self) -> Range<usize> {
        self.sources[0].start..self.sources[self.pixels() - 1].end
    }

    /// Each pixel's first source within the [`span`](Self::span), and its weights from there.
    pub fn each(&self) -> impl Iterator<Item = (usize, &[f64])> {
        let start = self.span().start;
        let taps = self.sources.iter().zip(self.weights.chunks_exact(self.stride));
        taps.map(move |(sources, weights)| (sources.start - start, &weights[..sources.len()]))
    }

    /// Scales a line, which holds the pixels of the [`span`](Self::span).
    pub fn scale<const LANES: usize>(&self, line: &[[f64; LANES]], scaled: &mut [[f64; LANES]]) {
        for (result, (first, weights)) in scaled.iter_mut().zip(self.each()) {
            let mut total = [0.0; LANES];
            for (pixel, weight) in line[first..][..weights.len()].iter().zip(weights) {
                for lane in 0..LANES {
                    total[lane] += weight * pixel[lane];
                }
            }
            *result = total;
        }
    }

    /// The pixels on which one source pixel bears, each with its weight there.
    pub fn of_source(&self, source: usize) -> impl Iterator<Item = (usize, f64)> {
        let first = self.sources.partition_point(|own| own.end <= source);
        let end = self.sources.partition_point(|own| own.start <= source);
        (first..end).map(move |pixel| {
            (pixel, self.weights[pixel * self.stride + source - self.sources[pixel].start])
        })
    }
}
