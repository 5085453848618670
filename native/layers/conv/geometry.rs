//! A convolution's sizes and index tables, and how its batch is divided. The `native` and `mkl`
//! engines share them.
//!
//! A *patch* is the inputs that one output pixel reads, and a *tap* is one element of a patch.

use std::ops::Range;

use super::patches::Patches;
use crate::cpu::{Cpu, ELEMENT_WORK, Parts, even_piece, pieces};
use crate::error::{Result, element_count, require};
use crate::layers::support::window::Window;
use crate::layers::{Options, Sizes};
use crate::memory::Buffer;
use crate::simd::{Activation, MAX_LANES, Real};

/// The output pixels that make one more partial weight gradient worth clearing and adding.
const PART_PIXELS: usize = 1 << 12;
/// The most elements in all partial weight gradients together, if there are more than two.
const PARTS_ELEMENTS: usize = 1 << 19;

/// A convolution's options, with the index tables that follow from them.
pub struct Geometry {
    pub patches: Patches,
    /// The number of output channels.
    pub outputs: usize,
    pub groups: usize,
    pub dilation: [usize; 2],
    pub bias: bool,
    pub frozen: bool,
    pub activation: Activation,
}

impl Geometry {
    pub fn new(options: &Options) -> Result<Self> {
        let window = Window::new(options)?;
        let (outputs, groups) = (options.size("outputs")?, options.size("groups")?);
        require!(
            window.channels % groups == 0 && outputs % groups == 0,
            "groups must divide the channels"
        );
        element_count(&[
            outputs,
            window.output_pixels(),
            window.channels,
            window.kernel[0],
            window.kernel[1],
        ])?;
        let dilation = options.pair("dilation", Options::size)?;
        let patches = Patches::new(window, dilation, window.channels / groups)?;
        let (bias, activation) = (options.flag("bias"), options.activation());
        Ok(Self {
            patches,
            outputs,
            groups,
            dilation,
            bias,
            frozen: options.flag("frozen"),
            activation,
        })
    }

    pub fn sizes(&self) -> Sizes {
        let (output, weights) = (self.output_size(), self.parameter_count());
        Sizes { inputs: vec![self.input_size()], output, weights, state: 0 }
    }

    /// The values in one input image.
    pub fn input_size(&self) -> usize {
        self.patches.window.input_size()
    }

    /// The values in one output image.
    pub fn output_size(&self) -> usize {
        self.patches.window.output_pixels() * self.outputs
    }

    /// The number of taps that one output value sums: the depth of the GEMM.
    pub fn depth(&self) -> usize {
        self.patches.taps.len()
    }

    /// The filters' weights, without the biases.
    pub fn weight_count(&self) -> usize {
        self.outputs * self.depth()
    }

    /// The weights and the biases.
    pub fn parameter_count(&self) -> usize {
        self.weight_count() + if self.bias { self.outputs } else { 0 }
    }

    /// A group's output channels.
    pub fn group_outputs(&self, group: usize) -> Range<usize> {
        let width = self.outputs / self.groups;
        group * width..(group + 1) * width
    }

    /// A group's first input channel.
    pub fn first_input(&self, group: usize) -> usize {
        group * self.patches.window.channels / self.groups
    }

    /// The output channels, rounded up to whole vectors.
    pub fn padded_outputs(&self) -> usize {
        self.outputs.next_multiple_of(MAX_LANES)
    }

    /// Packs the weights for a kernel that has output channels in its lanes: a row of
    /// [`padded_outputs`](Self::padded_outputs) values for each tap, and a last row for the biases.
    pub fn pack_by_tap<T: Real>(&self, weights: &[T], packed: &mut Buffer<T>) -> Result<()> {
        let (depth, width) = (self.depth(), self.padded_outputs());
        let (filters, biases) = weights.split_at(self.weight_count());
        let packed = packed.reserve(element_count(&[depth + 1, width])?)?;
        let (taps, bias_row) = packed.split_at_mut(depth * width);
        for (row, &at) in taps.chunks_mut(width).zip(self.patches.weights.iter()) {
            row.iter_mut().zip(filters.chunks(depth)).for_each(|(slot, filter)| *slot = filter[at]);
        }
        bias_row[..biases.len()].copy_from_slice(biases);
        Ok(())
    }

    /// The number of images that each thread takes, and how many of them it processes at a time.
    pub fn batching(&self, cpu: &Cpu, rows: usize) -> (usize, usize) {
        let share = cpu.items_per_thread(rows, self.output_size() * self.depth());
        (share, even_piece(share, self.patches.images))
    }

    /// Divides a batch into the parts that each get a partial weight gradient.
    pub fn weight_gradient_parts(&self, rows: usize) -> Parts {
        // A group's narrow GEMM takes longer for each weight, so fewer pixels make a part
        // worthwhile.
        let pixels = rows * self.patches.window.output_pixels();
        let worthwhile = pixels.saturating_mul(self.groups) / PART_PIXELS;
        let limit = worthwhile.min(PARTS_ELEMENTS / self.parameter_count()).max(2);
        Parts::at_most(limit.min(rows.div_ceil(self.patches.images)), rows)
    }

    /// Divides a batch into the chunks whose input gradient is computed together. Where patches
    /// overlap, the order of a pixel's terms depends on its image's position in the chunk, so the
    /// chunks must not depend on the thread count.
    pub fn input_gradient_chunks(&self, cpu: &Cpu, rows: usize) -> Parts {
        let Window { kernel, stride, .. } = self.patches.window;
        let overlaps = (0..2).any(|axis| (kernel[axis] - 1) * self.dilation[axis] >= stride[axis]);
        let fewest = rows.div_ceil(self.patches.images);
        let count = match overlaps {
            true => fewest.next_power_of_two().max(2),
            false => fewest.next_multiple_of(cpu.threads()),
        };
        Parts::exactly(count.min(rows), rows)
    }

    /// Adds the partial gradients, in order, to the gradient in PyTorch's layout. Each part is a
    /// matrix of taps by output channels, followed by the biases.
    pub fn collect_weight_gradient<T: Real>(&self, cpu: &Cpu, parts: &[T], gradient: &mut [T]) {
        /// Output channels taken together: a cache line of the sums.
        const CHANNELS: usize = 16;
        let (depth, (weight, bias)) = (self.depth(), gradient.split_at_mut(self.weight_count()));
        let parts = parts.chunks(self.parameter_count());
        let share = cpu.items_per_thread(self.outputs, 4 * ELEMENT_WORK * depth);
        cpu.for_each(weight.chunks_mut(share * depth).enumerate(), |(index, weight)| {
            for channels in pieces(0..weight.len() / depth, CHANNELS) {
                for (tap, &position) in self.patches.weights.iter().enumerate() {
                    let mut total = [T::ZERO; CHANNELS];
                    let start = tap * self.outputs + index * share + channels.start;
                    for part in parts.clone() {
                        let add = |(total, &sum): (&mut T, &T)| *total += sum;
                        // With a constant length this compiles to whole vectors. The extra channels
                        // are dropped.
                        match part[start..].first_chunk::<CHANNELS>() {
                            Some(sums) => total.iter_mut().zip(sums).for_each(add),
                            None => total.iter_mut().zip(&part[start..]).for_each(add),
                        }
                    }
                    for (channel, total) in channels.clone().zip(total) {
                        weight[channel * depth + position] += total;
                    }
                }
            }
        });
        for part in parts {
            let sums = &part[self.weight_count()..];
            bias.iter_mut().zip(sums).for_each(|(total, &sum)| *total += sum);
        }
    }
}
