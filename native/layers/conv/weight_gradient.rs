//! The weight gradient of the general convolution: patchesᵀ x output gradient.
//!
//! A *patch* is the inputs that one output pixel reads, and a *tap* is one element of a patch.

use std::ops::Range;

use super::geometry::Geometry;
use crate::cpu::{even_piece, pieces};
use crate::error::{Result, element_count};
use crate::gemm::{Product, Start, add_product};
use crate::layers::support::epilogue::{add_all_rows, add_rows};
use crate::layers::{Backward, Scratch, Workspace, matrix, packs};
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

/// A range of rows of one partial weight gradient. That has a row of output channels for each tap,
/// and a last row for the biases.
struct GradientLines<'a, T> {
    lines: Range<usize>,
    sums: &'a mut [T],
}

impl Geometry {
    /// Adds the gradients of the weights and of the biases.
    pub(super) fn add_weight_gradient<T: Real>(
        &self,
        workspace: &mut Workspace<T>,
        pass: &mut Backward<T>,
    ) -> Result<()> {
        let is_linear = self.patches.window.is_pointwise() && self.groups == 1;
        match is_linear && self.weight_count() >= MANY_WEIGHTS {
            true => self.add_pointwise_gradient(workspace, pass),
            false => self.add_gradient_in_parts(workspace, pass),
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
    fn add_gradient_in_parts<T: Real>(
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
}
