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
//! instead, and those with one filter for each channel use [`depthwise`]. Inference on bfloat16
//! activations or in int8 is in [`narrow`].

mod averaged;
mod depthwise;
pub mod geometry;
mod matrices;
mod narrow;
mod patches;
mod pooled;
mod weight_gradient;
mod winograd;

pub use averaged::AveragedConv;
use depthwise::Depthwise;
use geometry::Geometry;
use matrices::Threads;
use narrow::NarrowConv;
use patches::Patches;
pub use pooled::PooledConv;
use winograd::Winograd;

use super::batch_norm::Folded;
use super::residual::residual;
use super::support::epilogue::revert_activation;
use super::support::window::Window;
use super::{
    Backward, Declaration, Forward, Layer, Needs, Options, Packs, PerVersion, Scratch, Sizes,
    Workspace,
};
use crate::cpu::pieces;
use crate::error::Result;
use crate::gemm::{Axis, Output, Packed, Product, Start};
use crate::simd::Real;

/// A convolution is *shallow* if each output sums at most this many inputs, as the first ones of a
/// network do.
const SHALLOW: usize = 160;

/// Creates the convolution kernel that is fastest for these options.
pub fn create<T: Real>(options: &Options) -> Result<Box<dyn Layer<T>>> {
    if narrow::is_asked_for(options) {
        return Ok(Box::new(NarrowConv::new(options)?));
    }
    let geometry = Geometry::new(options)?;
    if is_depthwise(options) {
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

/// Creates the same with the batch norm after it folded in, for inference.
pub fn create_folded<T: Real>(options: &Options) -> Result<Box<dyn Layer<T>>> {
    Ok(match narrow::is_asked_for(options) {
        true => Box::new(NarrowConv::folded(options)?),
        false => Box::new(Folded::<T, Conv<T>>::new("conv", options)?),
    })
}

/// Whether each channel has a filter of its own.
fn is_depthwise(options: &Options) -> bool {
    let groups = options.find("groups");
    groups > Some(1.0) && groups == options.find("outputs") && groups == options.find("channels")
}

/// Whether the output is large and cheap to compute, as in the first layer on photos. Training then
/// computes it again instead of keeping it.
fn is_large_and_shallow(options: &Options) -> Result<bool> {
    /// The fewest values in one image's output.
    const LARGE: usize = 1 << 19;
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
            // The bridge sets this flag for products in bfloat16, which users choose for speed.
            replays: !options.flag("roundsProducts")
                && is_large_and_shallow(options).unwrap_or(false),
            offers_bfloat16: is_depthwise(options) || narrow::offers_bfloat16(options),
            offers_int8: size_of::<T>() == 4 && narrow::offers_int8(options),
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
        // Rounding the operands of the first layers would cause most of a network's error.
        let stays_exact = !pass.training && g.depth() <= SHALLOW;
        let pack = |packs: &mut Packs<T>| {
            packs.first(g.groups)?.iter_mut().enumerate().try_for_each(|(group, packed)| {
                let source = g.weight_matrix(weight, group, 0..g.depth()).transposed();
                match stays_exact {
                    true => packed.pack(cpu.isa.exact(), source),
                    false => packed.pack_on(cpu, source),
                }
            })
        };
        let packed = match pass.training {
            true => pack(packs).map(|()| &packs.all()[..g.groups])?,
            false => self.inference_weights.shared(pass.weights, pack)?.all(),
        };
        let (x, shortcut) = (pass.inputs[0].dense()?, residual(pass.inputs)?);
        // Convolves the images from number `first` on, as many as `y` has room for.
        let convolve =
            |threads: Threads<T>, first: usize, y: &mut [T], scratch: &mut Scratch<T>| {
                let x = &x[first * g.input_size()..][..y.len() / g.output_size() * g.input_size()];
                let (padded, pixels) =
                    (g.patches.padded(x, &mut scratch.values)?, y.len() / g.outputs);
                let patches = |group| g.patch_matrix(padded, group, 0..pixels, 0..g.depth());
                let shortcut = shortcut.map(|values| &values[first * g.output_size()..]);
                g.convolve(threads, (patches, packed), (bias, shortcut), y);
                Ok(())
            };
        if pass.rows < cpu.threads() {
            let mut images = pass.output.chunks_mut(g.output_size()).enumerate();
            return images
                .try_for_each(|(at, y)| convolve(Threads::All(cpu), at, y, &mut scratch[0]));
        }
        let (share, at_once) = g.batching(cpu, pass.rows);
        let parts = pass.output.chunks_mut(share * g.output_size()).enumerate();
        cpu.try_for_each(parts.zip(scratch), |((part, y), scratch)| {
            y.chunks_mut(at_once * g.output_size()).enumerate().try_for_each(|(chunk, y)| {
                let first = part * share + chunk * at_once;
                convolve(Threads::Calling { upcoming: &[] }, first, y, scratch)
            })
        })
    }

    fn backward(&mut self, workspace: &mut Workspace<T>, mut pass: Backward<T>) -> Result<()> {
        let g = &self.geometry;
        revert_activation(&workspace.cpu, g.activation, pass.output, pass.output_gradient)?;
        if !g.frozen {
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

impl Geometry {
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
