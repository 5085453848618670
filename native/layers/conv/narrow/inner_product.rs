//! Convolution by [`crate::gemm::inner_product`], which is faster than the plain GEMM for wide
//! layers on AMD's cores.
//!
//! That product quantizes a row for each output pixel: its *patch*, the inputs that it reads. For
//! a 1x1 filter the image already is those rows. Otherwise they are copied, a few at a time.

use crate::cpu::{Cpu, even_piece};
use crate::error::Result;
use crate::gemm::Format;
use crate::gemm::inner_product::{InnerProductWeights, Numbers};
use crate::layers::conv::geometry::Geometry;
use crate::layers::residual::residual;
use crate::layers::{Forward, Workspace};
use crate::memory::{BFloat16, Buffer};
use crate::simd::{Isa, Real};

/// The most patches that are copied at a time. That many pay for reading the weights.
const PATCHES_AT_ONCE: usize = 256;

/// Up to this many output pixels, this product in int8 beats Winograd's convolution in bfloat16,
/// which reads eight times the bytes of weights for so few tiles.
pub const SMALL_IMAGE: usize = 64;

fn numbers_for(format: Format) -> Numbers {
    if format == Format::Int8 { Numbers::Bytes } else { Numbers::Halves }
}

/// Whether it beats the direct convolution in this format.
pub fn is_faster(isa: Isa, g: &Geometry, format: Format) -> bool {
    g.groups == 1 && numbers_for(format).are_faster(isa, [g.depth(), g.outputs])
}

/// Packs weights that are in PyTorch's order, and a bias that may be empty.
pub fn pack<T: Real>(
    cpu: &Cpu,
    (g, format): (&Geometry, Format),
    (weight, bias): (&[T], &[T]),
    packed: &mut InnerProductWeights,
) -> Result<()> {
    let mut by_patch = Buffer::zeroed(weight.len())?;
    for (row, filter) in by_patch.chunks_mut(g.depth()).zip(weight.chunks(g.depth())) {
        row.iter_mut().zip(g.patches.weights.iter()).for_each(|(slot, &at)| *slot = filter[at]);
    }
    packed.pack(cpu, numbers_for(format), (&by_patch, bias), g.depth())
}

/// The forward pass. Each thread takes a range of the batch's output pixels.
pub fn convolve<T: Real>(
    Workspace { cpu, scratch, .. }: &mut Workspace<T>,
    g: &Geometry,
    weights: &InnerProductWeights,
    pass: Forward<T, BFloat16>,
) -> Result<()> {
    let (x, shortcut) = (pass.inputs[0].dense()?, residual(pass.inputs)?);
    let (depth, is_pointwise) = (g.depth(), g.patches.window.is_pointwise());
    let share = cpu.items_per_thread(pass.output.len() / g.outputs, depth * g.outputs);
    let at_once = if is_pointwise { share } else { even_piece(share, PATCHES_AT_ONCE) };
    let parts = pass.output.chunks_mut(share * g.outputs).enumerate();
    cpu.try_for_each_with(scratch, parts, |scratch, (part, y)| {
        for (index, y) in y.chunks_mut(at_once * g.outputs).enumerate() {
            let (first, len) = (part * share + index * at_once, y.len() / g.outputs * depth);
            let patches = if is_pointwise {
                &x[first * depth..][..len]
            } else {
                let patches = &mut scratch.halves.reserve(PATCHES_AT_ONCE * depth)?[..len];
                copy_patches(g, x, first, patches);
                &*patches
            };
            let shortcut = shortcut.map(|values| &values[first * g.outputs..][..y.len()]);
            weights.multiply::<T, BFloat16>(
                cpu.isa,
                (patches, shortcut),
                g.activation,
                &mut scratch.values,
                y,
            )?;
        }
        Ok(())
    })
}

/// Fills `patches` for the output pixels from number `first` on, counted through all images.
fn copy_patches(g: &Geometry, images: &[BFloat16], first: usize, patches: &mut [BFloat16]) {
    let window = g.patches.window;
    for (pixel, patch) in (first..).zip(patches.chunks_mut(g.depth())) {
        let image = &images[pixel / window.output_pixels() * window.input_size()..];
        let place = [pixel / window.output[1] % window.output[0], pixel % window.output[1]];
        for (position, channels) in patch.chunks_mut(window.channels).enumerate() {
            let offset = [position / window.kernel[1], position % window.kernel[1]];
            // Before the image this wraps around, so one comparison finds the padding on both sides.
            let [y, x] = [0, 1].map(|axis| {
                let padded = place[axis] * window.stride[axis] + offset[axis] * g.dilation[axis];
                padded.wrapping_sub(window.padding[axis])
            });
            if y < window.input[0] && x < window.input[1] {
                let start = (y * window.input[1] + x) * window.channels;
                channels.copy_from_slice(&image[start..][..window.channels]);
            } else {
                channels.fill(BFloat16(0));
            }
        }
    }
}
