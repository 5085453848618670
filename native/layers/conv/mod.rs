//! Two-dimensional convolution by implicit GEMM.
//!
//! A *patch* is the inputs that one output pixel reads, and a *tap* is one element of a patch. The
//! three passes are GEMMs with the matrix of patches, which is read in place and never built:
//!
//! - output = patches x weights
//! - weight gradient = patchesᵀ x output gradient
//! - input gradient = output gradient x weightsᵀ, added back to where each patch came from
//!
//! Each thread takes whole images, a few at a time, unless there are fewer images than threads. For
//! the weight gradient they also divide the taps. Most 3x3 and 5x5 convolutions use [`winograd`]
//! instead, and those with one filter for each channel use [`depthwise`].

mod averaged;
mod depthwise;
pub mod geometry;
mod patches;
mod pooled;
mod winograd;

use std::ops::Range;

pub use averaged::AveragedConv;
use depthwise::Depthwise;
use geometry::Geometry;
use ndarray::s;
use patches::Patches;
pub use pooled::PooledConv;
use winograd::Winograd;

use super::residual::{residual, start};
use super::support::epilogue::{add_all_rows, add_rows, revert_activation};
use super::support::window::Window;
use super::{
    Backward, Declaration, Forward, Layer, Needs, Options, Packs, PerVersion, Scratch, Sizes,
    Workspace, matrix, matrix_mut, packs,
};
use crate::cpu::{Cpu, even_piece, pieces};
use crate::error::{Result, element_count};
use crate::gemm::{Axis, Matrix, Output, Packed, Product, Start, add_product};
use crate::simd::{Isa, Real, with_simd};

/// With at least this many weights, a 1x1 convolution's weight gradient is faster if the threads
/// divide the weights instead of the pixels.
const MANY_WEIGHTS: usize = 1 << 17;

/// This much of the output gradient stays in L2 while the next piece is fetched. It decides the
/// order of the sums, so it is a constant and not taken from this CPU's cache size.
const GRADIENT_ELEMENTS: usize = 1 << 14;
/// A piece may have this many pixels however many channels there are, so that its GEMM is not too
/// shallow.
const FEWEST_GRADIENT_PIXELS: usize = 256;

/// Creates the convolution kernel that is fastest for these options.
pub fn create<T: Real>(options: &Options) -> Result<Box<dyn Layer<T>>> {
    let geometry = Geometry::new(options)?;
    if Depthwise::<T>::supports(&geometry) {
        return Ok(Box::new(Depthwise::new(geometry)));
    }
    // Double precision is for reproducing other results, so it keeps the direct sums.
    if const { size_of::<T>() == 4 } {
        if Winograd::<T, 3, 6>::supports(&geometry) {
            return Ok(Box::new(Winograd::<T, 3, 6>::new(geometry)?));
        } else if Winograd::<T, 5, 8>::supports(&geometry) {
            return Ok(Box::new(Winograd::<T, 5, 8>::new(geometry)?));
        }
    }
    Ok(Box::new(Conv { geometry, inference_weights: PerVersion::default() }))
}

/// Whether the output is large and cheap to compute, as in the first layer on photos. Training then
/// computes it again instead of keeping it.
fn is_large_and_shallow(options: &Options) -> Result<bool> {
    /// The fewest values in one image's output.
    const LARGE: usize = 1 << 19;
    /// The most inputs under the kernel.
    const SHALLOW: usize = 160;
    let window = Window::new(options)?;
    Ok(window.channels * window.kernel[0] * window.kernel[1] <= SHALLOW
        && window.output_pixels().saturating_mul(options.size("outputs")?) >= LARGE)
}

/// The general convolution, for any stride, dilation and groups. Its weights are the filters in
/// PyTorch's order, and then the biases if it has any.
pub struct Conv<T: Real> {
    geometry: Geometry,
    /// The packed weights of each group. Training packs them again in each pass, which is cheap
    /// beside a batch of images.
    inference_weights: PerVersion<Packs<T>>,
}

impl<T: Real> Declaration for Conv<T> {
    fn needs(options: &Options) -> Needs {
        Needs {
            rereads_inputs: true,
            adds_gradient: true,
            absorbs_curves: true,
            replays: is_large_and_shallow(options).unwrap_or(false),
            ..Needs::activated(options)
        }
    }
}

impl<T: Real> Layer<T> for Conv<T> {
    fn sizes(&self) -> Sizes {
        self.geometry.sizes()
    }

    fn forward(&mut self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
        let (Workspace { cpu, scratch, packs, .. }, g) = (workspace, &self.geometry);
        let (weight, bias) = pass.weights.values.split_at(g.weight_count());
        let pack = |packs: &mut Packs<T>| {
            packs.first(g.groups)?.iter_mut().enumerate().try_for_each(|(group, packed)| {
                packed.pack_on(cpu, g.weight_matrix(weight, group, 0..g.depth()).transposed())
            })
        };
        let packed = match pass.training {
            true => pack(packs).map(|()| &packs.all()[..g.groups])?,
            false => self.inference_weights.shared(pass.weights, pack)?.all(),
        };
        let (x, shortcut) = (pass.inputs[0].dense()?, residual(pass.inputs)?);
        let from = |image: usize| (bias, shortcut.map(|values| &values[image * g.output_size()..]));
        if pass.rows < cpu.threads() {
            let images = x.chunks(g.input_size()).zip(pass.output.chunks_mut(g.output_size()));
            for (image, (x, y)) in images.enumerate() {
                let padded = g.patches.padded(x, &mut scratch[0].values)?;
                g.convolve(Some(cpu), padded, packed, from(image), y);
            }
            return Ok(());
        }
        let (share, at_once) = g.batching(cpu, pass.rows);
        let parts =
            x.chunks(share * g.input_size()).zip(pass.output.chunks_mut(share * g.output_size()));
        cpu.try_for_each(parts.zip(scratch).enumerate(), |(part, ((x, y), scratch))| {
            let chunks =
                x.chunks(at_once * g.input_size()).zip(y.chunks_mut(at_once * g.output_size()));
            for (chunk, (x, y)) in chunks.enumerate() {
                let padded = g.patches.padded(x, &mut scratch.values)?;
                g.convolve(None, padded, packed, from(part * share + chunk * at_once), y);
            }
            Ok(())
        })
    }

    fn backward(&mut self, workspace: &mut Workspace<T>, mut pass: Backward<T>) -> Result<()> {
        let g = &self.geometry;
        revert_activation(&workspace.cpu, g.activation, pass.output, pass.output_gradient)?;
        if !g.frozen
            && g.patches.window.is_pointwise()
            && g.groups == 1
            && g.weight_count() >= MANY_WEIGHTS
        {
            g.add_pointwise_gradient(workspace, &mut pass)?;
        } else if !g.frozen {
            g.add_weight_gradient(workspace, &mut pass)?;
        }

        let Workspace { cpu, scratch, packs, .. } = workspace;
        let Some(input_gradient) = &mut pass.input_gradients[0] else { return Ok(()) };
        let runs = &g.patches.runs;
        // There is a packed matrix for each group and each run of taps.
        let packed = packs.first(g.groups * runs.len())?;
        let matrix = |index: usize| {
            g.weight_matrix(
                pass.weights.values,
                index / runs.len(),
                runs[index % runs.len()].clone(),
            )
        };
        match packed {
            [only] => only.pack_on(cpu, matrix(0)),
            _ => cpu.try_for_each(packed.iter_mut().enumerate(), |(index, packed)| {
                packed.pack(cpu.isa, matrix(index))
            }),
        }?;
        let (inputs, outputs) = (g.input_size(), g.output_size());
        let chunks = g.input_gradient_chunks(cpu, pass.rows);
        let chunk_work = chunks.items(0).len().saturating_mul(outputs * g.depth());
        let mut rest = &mut **input_gradient;
        let shares = pieces(0..chunks.count(), cpu.items_per_thread(chunks.count(), chunk_work))
            .map(|thread_chunks| {
                let dx =
                    rest.split_off_mut(..chunks.items_of(thread_chunks.clone()).len() * inputs);
                (thread_chunks, dx.expect("the chunks cover the batch"))
            });
        cpu.try_for_each(shares.zip(scratch), |((thread_chunks, mut rest), scratch)| {
            for images in thread_chunks.map(|chunk| chunks.items(chunk)) {
                let dx = rest.split_off_mut(..images.len() * inputs).expect("as above");
                let dy = &pass.output_gradient[images.start * outputs..images.end * outputs];
                if g.patches.window.is_pointwise() && !pass.adds {
                    g.add_input_gradient(dy, packed, Start::Zero, dx);
                } else {
                    g.patches.sum_padded(dx, pass.adds, &mut scratch.values, |dx| {
                        g.add_input_gradient(dy, packed, Start::Output, dx)
                    })?;
                }
            }
            Ok(())
        })
    }
}

/// A range of rows of one partial weight gradient. That has a row of output channels for each tap,
/// and a last row for the biases.
struct GradientLines<'a, T> {
    lines: Range<usize>,
    sums: &'a mut [T],
}

impl Geometry {
    /// A group's weights, as output channels by some of its taps.
    fn weight_matrix<'a, T>(
        &'a self,
        weight: &'a [T],
        group: usize,
        taps: Range<usize>,
    ) -> Matrix<'a, T> {
        let outputs = self.group_outputs(group);
        let rows = Axis::Strided { len: outputs.len(), stride: self.depth() };
        Matrix::new(
            &weight[outputs.start * self.depth()..],
            rows,
            Axis::Listed(&self.patches.weights[taps]),
        )
    }

    /// A group's inputs, as some output pixels by some of its taps.
    fn patch_matrix<'a, T>(
        &'a self,
        padded: &'a [T],
        group: usize,
        pixels: Range<usize>,
        taps: Range<usize>,
    ) -> Matrix<'a, T> {
        let rows = Axis::Listed(&self.patches.pixels[pixels]);
        Matrix::new(
            &padded[self.first_input(group)..],
            rows,
            Axis::Listed(&self.patches.taps[taps]),
        )
    }

    /// A group's channels of the output's gradient, as pixels by channels.
    fn gradient_matrix<'a, T>(&self, gradient: &'a [T], group: usize) -> Matrix<'a, T> {
        let outputs = self.group_outputs(group);
        let rows = Axis::Strided { len: gradient.len() / self.outputs, stride: self.outputs };
        Matrix::new(
            &gradient[outputs.start..],
            rows,
            Axis::Strided { len: outputs.len(), stride: 1 },
        )
    }

    /// A group's columns of a matrix that has one for each output channel.
    fn group_columns<'a, T>(&self, values: &'a mut [T], group: usize) -> Output<'a, T> {
        let outputs = self.group_outputs(group);
        let rows = Axis::Strided { len: values.len() / self.outputs, stride: self.outputs };
        Output::new(&mut values[outputs.start..], rows, outputs.len())
    }

    /// Convolves padded images, on the calling thread or, if `threads` is given, on all of them.
    fn convolve<T: Real>(
        &self,
        threads: Option<&Cpu>,
        padded: &[T],
        packed: &[Packed<T>],
        (bias, shortcut): (&[T], Option<&[T]>),
        output: &mut [T],
    ) {
        for (group, right) in packed.iter().enumerate() {
            let left =
                self.patch_matrix(padded, group, 0..output.len() / self.outputs, 0..self.depth());
            let start = start(bias.get(self.group_outputs(group)).unwrap_or_default(), shortcut);
            let product =
                Product { left, right: right.right(), start, activation: self.activation };
            match threads {
                Some(cpu) => product.compute_on(
                    cpu,
                    matrix_mut(output, self.outputs).slice_move(s![.., self.group_outputs(group)]),
                ),
                None => product.compute(self.group_columns(output, group)),
            }
        }
    }

    /// Adds the weight gradient of a 1x1 convolution, which is that of a linear layer with a row
    /// for each pixel.
    fn add_pointwise_gradient<T: Real>(
        &self,
        workspace: &mut Workspace<T>,
        pass: &mut Backward<T>,
    ) -> Result<()> {
        let Workspace { cpu, scratch, column_sums, .. } = workspace;
        let (weight, bias) = pass.weight_gradient.split_at_mut(self.weight_count());
        let (x, dy) = (
            matrix(pass.inputs[0].dense()?, self.depth()),
            matrix(pass.output_gradient, self.outputs),
        );
        add_product(cpu, packs(scratch), [dy.reversed_axes().into(), x.into()], weight)?;
        add_all_rows(cpu, column_sums, pass.output_gradient, bias)
    }

    /// Adds the weight gradient. The batch is cut into parts by its size alone, and each part gets
    /// a partial gradient. The rows of all partial gradients lie end to end, and each thread takes
    /// a range of them. No row's sums depend on another row, so any division gives the same bits.
    fn add_weight_gradient<T: Real>(
        &self,
        workspace: &mut Workspace<T>,
        pass: &mut Backward<T>,
    ) -> Result<()> {
        let Workspace { cpu, scratch, shared, .. } = workspace;
        let (inputs, outputs) = (self.input_size(), self.output_size());
        let x = pass.inputs[0].dense()?;
        let parts = self.weight_gradient_parts(pass.rows);
        let part_lines = self.parameter_count() / self.outputs;
        let sums = shared.reserve(element_count(&[parts.count(), self.parameter_count()])?)?;
        let all_lines = parts.count() * part_lines;
        let share = cpu.items_per_thread(all_lines, parts.items(0).len() * outputs);
        let shares = pieces(0..all_lines, share).zip(sums.chunks_mut(share * self.outputs));
        cpu.try_for_each(shares.zip(scratch), |((thread_lines, mut rest), scratch)| {
            // This reserves for a full piece, because a smaller batch may be cut into larger
            // pieces.
            scratch.packed.reserve(cpu.isa, self.gradient_pixels(), self.outputs / self.groups)?;
            for part in thread_lines.start / part_lines..thread_lines.end.div_ceil(part_lines) {
                let first = part * part_lines;
                let lines = thread_lines.start.saturating_sub(first)
                    ..part_lines.min(thread_lines.end - first);
                let sums = rest.split_off_mut(..lines.len() * self.outputs).expect("whole lines");
                sums.fill(T::ZERO);
                let mut target = GradientLines { lines, sums };
                let at_once = even_piece(parts.items(part).len(), self.patches.images);
                for images in pieces(parts.items(part), at_once) {
                    let x = &x[images.start * inputs..images.end * inputs];
                    let dy = &pass.output_gradient[images.start * outputs..];
                    self.add_to_lines(cpu.isa, x, dy, &mut target, scratch)?;
                }
            }
            Ok(())
        })?;
        self.collect_weight_gradient(cpu, sums, pass.weight_gradient);
        Ok(())
    }

    /// The most pixels whose gradient is packed at a time.
    fn gradient_pixels(&self) -> usize {
        self.patches
            .pixels
            .len()
            .min((GRADIENT_ELEMENTS / self.outputs).max(FEWEST_GRADIENT_PIXELS))
    }

    /// Adds the gradient of the images `x` to `target`. `dy` starts with their output gradient.
    fn add_to_lines<T: Real>(
        &self,
        isa: Isa,
        x: &[T],
        mut dy: &[T],
        target: &mut GradientLines<T>,
        scratch: &mut Scratch<T>,
    ) -> Result<()> {
        let taps = target.lines.start..target.lines.end.min(self.depth());
        let (sums, bias_sums) = target.sums.split_at_mut(taps.len() * self.outputs);
        let padded =
            if taps.is_empty() { x } else { self.patches.padded(x, &mut scratch.values)? };
        let count = x.len() / self.input_size() * self.patches.window.output_pixels();
        for pixels in pieces(0..count, even_piece(count, self.gradient_pixels())) {
            let piece = dy.split_off(..pixels.len() * self.outputs).expect("it has these images");
            with_simd!(isa, T, |s| add_rows(s, piece, bias_sums));
            for group in 0..if taps.is_empty() { 0 } else { self.groups } {
                scratch.packed.pack(isa, self.gradient_matrix(piece, group))?;
                let patches = self.patch_matrix(padded, group, pixels.clone(), taps.clone());
                let next = dy.get(..piece.len()).filter(|_| group == 0).unwrap_or_default();
                Product::new(patches.transposed(), scratch.packed.right(), Start::Output)
                    .compute_before(self.group_columns(sums, group), next);
            }
        }
        Ok(())
    }

    /// Adds the input gradient with one GEMM for each run of contiguous taps, whose output rows are
    /// the overlapping patches. That spends no arithmetic on strides or borders, and an input with
    /// few channels still fills the vectors.
    fn add_input_gradient<T: Real>(
        &self,
        dy: &[T],
        packed: &[Packed<T>],
        start: Start<T>,
        padded: &mut [T],
    ) {
        let Patches { pixels, taps, runs, .. } = &self.patches;
        let rows = Axis::Listed(&pixels[..dy.len() / self.outputs]);
        for (group, packed) in packed.chunks(runs.len()).enumerate() {
            for (run, right) in runs.iter().zip(packed) {
                let output = Output::new(
                    &mut padded[self.first_input(group) + taps[run.start]..],
                    rows,
                    run.len(),
                );
                Product::new(self.gradient_matrix(dy, group), right.right(), start).compute(output);
            }
        }
    }
}
