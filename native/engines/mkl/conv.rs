//! Convolution on MKL's GEMM, by im2col: each output pixel's patch of inputs is copied into one row
//! of a matrix. That matrix is built one band of rows at a time, to keep it in the cache.
//!
//! A *tap* is one value of a patch: one input channel at one position of the kernel. `g` is the
//! layer's [`Geometry`], and `dx` and `dy` are the gradients of its input `x` and output `y`.

use std::ops::Range;

use ndarray::{ArrayView2, s};

use super::Mkl;
use crate::cpu::{even_piece, pieces};
use crate::error::{Result, element_count};
use crate::layers::conv::geometry::Geometry;
use crate::layers::support::epilogue::{add_rows, finish, revert_activation};
use crate::layers::{
    Backward, Declaration, Forward, Layer, Needs, Options, PerVersion, Scratch, Sizes, Workspace,
    matrix, matrix_mut,
};
use crate::memory::Buffer;
use crate::simd::{Real, with_simd};

/// The most patches, or output pixels, in one band.
const BAND_PIXELS: usize = 384;

/// A convolution on channels-last images. Each thread takes a share of the batch.
pub struct Conv<T: Real> {
    mkl: Mkl,
    geometry: Geometry,
    /// The weights as a matrix of output channels by taps, with the taps in the order of a patch.
    weights: PerVersion<Buffer<T>>,
}

impl<T: Real> Conv<T> {
    pub fn new(mkl: Mkl, options: &Options) -> Result<Self> {
        Ok(Self { mkl, geometry: Geometry::new(options)?, weights: PerVersion::default() })
    }
}

/// Copies the weights from PyTorch's order into that of a patch's taps.
fn reorder<T: Real>(g: &Geometry, weight: &[T], ordered: &mut Buffer<T>) -> Result<()> {
    let rows = ordered.reserve(g.weight_count())?.chunks_mut(g.depth());
    for (target, source) in rows.zip(weight.chunks(g.depth())) {
        target.iter_mut().zip(&*g.patches.weights).for_each(|(slot, &at)| *slot = source[at]);
    }
    Ok(())
}

/// Every pair of a channel group and a band of output pixels.
fn bands(g: &Geometry, pixels: usize) -> impl Iterator<Item = (usize, Range<usize>)> + use<> {
    let bands = pieces(0..pixels, even_piece(pixels, BAND_PIXELS));
    (0..g.groups).flat_map(move |group| bands.clone().map(move |band| (group, band)))
}

/// Calls `visit` for each run of taps that are contiguous in the input, with its range in the
/// band's patches and its range in the padded images.
fn for_each_run(
    g: &Geometry,
    group: usize,
    band: Range<usize>,
    mut visit: impl FnMut(Range<usize>, Range<usize>),
) {
    for (row, pixel) in g.patches.pixels[band].iter().enumerate() {
        for run in &g.patches.runs {
            let (patch, image) =
                (row * g.depth(), pixel + g.first_input(group) + g.patches.taps[run.start]);
            visit(patch + run.start..patch + run.end, image..image + run.len());
        }
    }
}

/// Copies a band's patches, one in each row, out of the padded images.
fn im2col<'a, T: Real>(
    g: &Geometry,
    padded: &[T],
    (group, band): (usize, Range<usize>),
    patches: &'a mut Buffer<T>,
) -> Result<ArrayView2<'a, T>> {
    let patches = patches.reserve(band.len() * g.depth())?;
    for_each_run(g, group, band, |patch, image| patches[patch].copy_from_slice(&padded[image]));
    Ok(matrix(patches, g.depth()))
}

impl<T: Real> Declaration for Conv<T> {
    fn needs(options: &Options) -> Needs {
        Needs { rereads_inputs: true, ..Needs::activated(options) }
    }
}

impl<T: Real> Layer<T> for Conv<T> {
    fn sizes(&self) -> Sizes {
        self.geometry.sizes()
    }

    fn forward(&mut self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
        let (Workspace { cpu, scratch, .. }, g, mkl) = (workspace, &self.geometry, self.mkl);
        let (weight, bias) = pass.weights.values.split_at(g.weight_count());
        let weight = self.weights.get(pass.weights.version, |packed| reorder(g, weight, packed))?;
        let weight = matrix(weight, g.depth());
        // Each thread takes `share` images, and pads `at_once` of them at a time into the scratch
        // buffer `values`. The buffer `spare` holds a band's patches.
        let (share, at_once) = g.batching(cpu, pass.rows);
        let (inputs, outputs) = (g.input_size(), g.output_size());
        let parts = pass.inputs[0]
            .dense()?
            .chunks(share * inputs)
            .zip(pass.output.chunks_mut(share * outputs));
        cpu.try_for_each(parts.zip(scratch), |((x, y), Scratch { values, spare, .. })| {
            for (x, y) in x.chunks(at_once * inputs).zip(y.chunks_mut(at_once * outputs)) {
                let padded = g.patches.padded(x, values)?;
                for (group, band) in bands(g, y.len() / g.outputs) {
                    let (patches, channels) =
                        (im2col(g, padded, (group, band.clone()), spare)?, g.group_outputs(group));
                    let output = matrix_mut(y, g.outputs).slice_move(s![band, channels.clone()]);
                    mkl.multiply(patches, weight.slice(s![channels, ..]).t(), 0.0, output);
                }
                finish(cpu.isa, bias, g.activation, y);
            }
            Ok(())
        })
    }

    fn backward(&mut self, workspace: &mut Workspace<T>, pass: Backward<T>) -> Result<()> {
        let (Workspace { cpu, scratch, shared, .. }, g, mkl) =
            (workspace, &self.geometry, self.mkl);
        let (share, at_once) = g.batching(cpu, pass.rows);
        let (inputs, outputs) = (g.input_size(), g.output_size());
        // From here on, the output's gradient is the one before the activation.
        revert_activation(cpu, g.activation, pass.output, pass.output_gradient)?;
        let gradients = pass.output_gradient.chunks(share * outputs);

        if !g.frozen {
            // Each thread sums `patchesᵀ · dy` over its own images, and those sums are then added.
            let parts = pass.inputs[0].dense()?.chunks(share * inputs).zip(gradients.clone());
            let sums = shared.reserve(element_count(&[parts.len(), g.parameter_count()])?)?;
            let buffers = sums.chunks_mut(g.parameter_count()).zip(&mut *scratch);
            cpu.try_for_each(parts.zip(buffers), |((x, dy), (sums, scratch))| {
                let Scratch { values, spare, .. } = scratch;
                sums.fill(T::ZERO);
                let (sums, bias_sums) = sums.split_at_mut(g.weight_count());
                with_simd!(cpu.isa, T, |s| add_rows(s, dy, bias_sums));
                for (x, dy) in x.chunks(at_once * inputs).zip(dy.chunks(at_once * outputs)) {
                    let padded = g.patches.padded(x, values)?;
                    for (group, band) in bands(g, dy.len() / g.outputs) {
                        let (patches, channels) = (
                            im2col(g, padded, (group, band.clone()), spare)?,
                            g.group_outputs(group),
                        );
                        let dy = matrix(dy, g.outputs).slice_move(s![band, channels.clone()]);
                        let sums = matrix_mut(sums, g.outputs).slice_move(s![.., channels]);
                        mkl.multiply(patches.t(), dy, 1.0, sums);
                    }
                }
                Ok(())
            })?;
            g.collect_weight_gradient(cpu, sums, pass.weight_gradient);
        }

        // The input's gradient is col2im: `dy · W` gives each patch's gradient, which is added back
        // to the pixels that the patch came from.
        let Some(dx) = &mut pass.input_gradients[0] else { return Ok(()) };
        let weight = self
            .weights
            .get(pass.weights.version, |packed| reorder(g, pass.weights.values, packed))?;
        let weight = matrix(weight, g.depth());
        let parts = dx.chunks_mut(share * inputs).zip(gradients);
        cpu.try_for_each(parts.zip(scratch), |((dx, dy), Scratch { values, spare, .. })| {
            let spare = spare.reserve(BAND_PIXELS * g.depth())?;
            for (dx, dy) in dx.chunks_mut(at_once * inputs).zip(dy.chunks(at_once * outputs)) {
                g.patches.sum_padded(dx, false, values, |padded| {
                    for (group, band) in bands(g, dy.len() / g.outputs) {
                        let (patches, channels) =
                            (&mut spare[..band.len() * g.depth()], g.group_outputs(group));
                        let dy =
                            matrix(dy, g.outputs).slice_move(s![band.clone(), channels.clone()]);
                        mkl.multiply(
                            dy,
                            weight.slice(s![channels, ..]),
                            0.0,
                            matrix_mut(patches, g.depth()),
                        );
                        for_each_run(g, group, band, |patch, image| {
                            let sums = padded[image].iter_mut().zip(&patches[patch]);
                            sums.for_each(|(sum, &term)| *sum += term);
                        });
                    }
                })?;
            }
            Ok(())
        })
    }
}
