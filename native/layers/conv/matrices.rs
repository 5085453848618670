//! A convolution's weights, inputs and outputs as the operands of GEMM, which reads them in place.
//!
//! A *patch* is the inputs that one output pixel reads, and a *tap* is one element of a patch. Each
//! group of channels has a product of its own.

use std::ops::Range;

use ndarray::s;

use super::geometry::Geometry;
use crate::cpu::Cpu;
use crate::gemm::{Axis, Matrix, Output, Packed, Product};
use crate::layers::matrix_mut;
use crate::layers::residual::start;
use crate::simd::{Element, Real};

/// Where the products of some images run.
#[derive(Clone, Copy)]
pub enum Threads<'a, T> {
    /// On the calling thread, which meanwhile prefetches what it will read next.
    Calling { upcoming: &'a [T] },
    /// On all threads, for a batch that has too few images to give each its own.
    All(&'a Cpu),
}

impl Geometry {
    /// A group's weights, as output channels by some of its taps.
    pub(super) fn weight_matrix<'a, T>(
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
    pub(super) fn patch_matrix<'a, T>(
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
    pub(super) fn gradient_matrix<'a, T>(&self, gradient: &'a [T], group: usize) -> Matrix<'a, T> {
        let outputs = self.group_outputs(group);
        let rows = Axis::Strided { len: gradient.len() / self.outputs, stride: self.outputs };
        Matrix::new(
            &gradient[outputs.start..],
            rows,
            Axis::Strided { len: outputs.len(), stride: 1 },
        )
    }

    /// A group's columns of a matrix that has one for each output channel.
    pub(super) fn group_columns<'a, T>(&self, values: &'a mut [T], group: usize) -> Output<'a, T> {
        let outputs = self.group_outputs(group);
        let rows = Axis::Strided { len: values.len() / self.outputs, stride: self.outputs };
        Output::new(&mut values[outputs.start..], rows, outputs.len())
    }

    /// Multiplies each group's `patches` by its packed weights. The bias may be empty, and
    /// `shortcut` is the other term of a fused residual sum.
    pub(super) fn convolve<'a, T: Real, V: Element<T>>(
        &self,
        threads: Threads<T>,
        (patches, packed): (impl Fn(usize) -> Matrix<'a, T>, &[Packed<T>]),
        (bias, shortcut): (&[T], Option<&[V]>),
        output: &mut [V],
    ) {
        for (group, right) in packed.iter().enumerate() {
            let (left, channels) = (patches(group), self.group_outputs(group));
            let start = start(bias.get(channels.clone()).unwrap_or_default(), shortcut);
            let product =
                Product { left, right: right.right(), start, activation: self.activation };
            match threads {
                Threads::All(cpu) => product
                    .compute_on(cpu, matrix_mut(output, self.outputs).slice_move(s![.., channels])),
                Threads::Calling { upcoming } => {
                    product.compute_before(self.group_columns(output, group), upcoming)
                }
            }
        }
    }
}
