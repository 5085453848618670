//! A linear layer's GEMM for inference on AMD's cores, by Winograd's inner product (1968):
//!
//! ```text
//! x₀w₀ + x₁w₁ = (x₀ + w₁)(x₁ + w₀) - x₀x₁ - w₀w₁
//! ```
//!
//! The last two terms each depend on one operand alone, so they are summed beforehand, as a row's
//! or a column's *correction*. What is left has two additions in place of one multiplication. Each
//! cycle, these cores can add two vectors while they multiply two others. So with two of every three
//! terms taken this way, they do half as much again as their peak rate of multiply-adds.
//!
//! The identity is exact in integers. So for activations in bfloat16, each row of inputs, and each
//! output's weights, is scaled and rounded to integers that leave one bit free for the additions.
//! In floats, an addition would lose the smaller term if the two differed much in size, so both
//! operands are scaled to the same length.
//!
//! A *word* is one float, or two or four integers. A *line* is a row of inputs or one output's
//! weights. A *panel* is the packed weights of a few outputs, and a *strip* is a few rows.

mod quantize;
mod tile;

use quantize::{GROUP_WORDS, Line, Operand, Quantizer};
use tile::{PANEL_HEADER, PANEL_WIDTH, STRIP_ROWS, Strip};

use crate::cpu::{Caches, Cpu, ELEMENT_WORK, FlushDenormals, SpreadPrefetch, even_piece, pieces};
use crate::error::{Result, element_count};
use crate::memory::Buffer;
use crate::simd::{
    Activation, Element, Isa, Real, as_words, as_words_mut, transpose_strided, with_simd,
};

/// With fewer inputs or outputs, quantizing the rows would cost more than the product gains.
const MIN_WIDTH: usize = 192;

/// Up to this many inputs, the limits in [`quantize`] keep every sum within 32 bits.
const MAX_INPUTS: usize = 1 << 15;

/// The most rows that are quantized at a time, and pass over all weights together.
const BAND_ROWS: usize = 36 * STRIP_ROWS;

/// The numbers that are multiplied.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Numbers {
    Floats,
    /// Integers of 15 bits, which serve the precision bfloat16.
    #[default]
    Halves,
    /// Integers of 7 bits, which serve the precision int8.
    Bytes,
}

impl Numbers {
    fn per_word(self) -> usize {
        match self {
            Self::Floats => 1,
            Self::Halves => 2,
            Self::Bytes => 4,
        }
    }

    /// The words of a line of `inputs` values, with its padding.
    fn words(self, inputs: usize) -> usize {
        let mixed = if self == Self::Bytes { quantize::CHUNK } else { 1 };
        inputs.next_multiple_of(mixed).div_ceil(self.per_word()).next_multiple_of(GROUP_WORDS)
    }

    /// Whether this product is faster than the plain one, for a layer of this size on `isa`.
    pub fn are_faster(self, isa: Isa, [inputs, outputs]: [usize; 2]) -> bool {
        let padded = self.words(inputs) * self.per_word();
        isa.has_spare_adders()
            && is_supported()
            && (MIN_WIDTH..=MAX_INPUTS).contains(&inputs)
            && outputs >= MIN_WIDTH
            && 3 * padded <= 4 * inputs
    }

    /// Whether this product may serve these weights. Its error follows a row's largest term, so a
    /// huge input would drown the outputs that ignore it, as in a pruned or masked layer. One zero
    /// among an input's weights is taken for chance. Bytes have that error in any product.
    pub fn suit<T: Real>(self, isa: Isa, weights: &[T], inputs: usize) -> Result<bool> {
        let mut zeros = Buffer::<f32>::zeroed(inputs)?;
        with_simd!(isa, f32, |_s| for row in as_words::<f32, T>(weights).chunks(inputs) {
            for (count, weight) in zeros.iter_mut().zip(row) {
                *count += f32::from(weight.abs() < f32::MIN_POSITIVE);
            }
        });
        let outputs = (weights.len() / inputs) as f32;
        Ok(self == Self::Bytes || zeros.iter().all(|&count| count < 2.0 || count == outputs))
    }
}

/// Whether this CPU has the instructions that the product needs.
pub fn is_supported() -> bool {
    is_x86_feature_detected!("avx512bw")
        && is_x86_feature_detected!("avx512vl")
        && is_x86_feature_detected!("avx512vnni")
        && is_x86_feature_detected!("avx512bf16")
}

/// A linear layer's weights and bias, quantized and packed.
#[derive(Default)]
pub struct InnerProductWeights {
    numbers: Numbers,
    inputs: usize,
    outputs: usize,
    /// What each input is multiplied by before it is quantized. Its weights were divided by that.
    input_factors: Buffer<f32>,
    /// One panel after another.
    panels: Buffer<f32>,
}

impl InnerProductWeights {
    /// Packs `weights`, which has a row of `inputs` values for each output. `bias` may be empty.
    pub fn pack<T: Real>(
        &mut self,
        cpu: &Cpu,
        numbers: Numbers,
        (weights, bias): (&[T], &[T]),
        inputs: usize,
    ) -> Result<()> {
        assert!(is_supported() && size_of::<T>() == 4 && inputs <= MAX_INPUTS);
        // The threads read a denormal weight as 0, and so must its factor.
        let _mode = FlushDenormals::new();
        let (weights, bias): (&[f32], &[f32]) = (as_words(weights), as_words(bias));
        (self.numbers, self.inputs, self.outputs) = (numbers, inputs, weights.len() / inputs);
        let (words, panel_len) = (numbers.words(inputs), self.panel_len());
        self.input_factors = quantize::balancing_factors(cpu.isa, numbers, weights, inputs)?;
        let inverses = quantize::weight_factors(numbers, &self.input_factors)?;
        let quantizer = Quantizer { numbers, operand: Operand::Weights, factors: &inverses };

        let count = self.outputs.div_ceil(PANEL_WIDTH);
        self.panels = Buffer::default();
        self.panels = Buffer::zeroed(element_count(&[count, panel_len])?)?;
        let share = cpu.items_per_thread(count, PANEL_WIDTH * inputs * ELEMENT_WORK);
        cpu.try_for_each(self.panels.chunks_mut(share * panel_len).enumerate(), |(part, panels)| {
            let mut room = Buffer::zeroed(PANEL_WIDTH * words + quantizer.room(inputs))?;
            let (quantized, room) = room.split_at_mut(PANEL_WIDTH * words);
            for (index, panel) in (part * share..).zip(panels.chunks_mut(panel_len)) {
                let (first, mut lines) = (index * PANEL_WIDTH, [Line::default(); PANEL_WIDTH]);
                let rows = &weights[first * inputs..];
                let rows = &rows[..rows.len().min(PANEL_WIDTH * inputs)];
                quantizer.quantize(rows, inputs, room, quantized, &mut lines);
                fill_panel(
                    cpu.isa,
                    quantized,
                    &lines,
                    bias.get(first..).unwrap_or_default(),
                    panel,
                );
            }
            Ok(())
        })
    }

    pub fn is_packed(&self) -> bool {
        !self.panels.is_empty()
    }

    /// Computes `output = activation(rows · Wᵀ + bias + residual)` on the calling thread. `room` is
    /// scratch space.
    pub fn multiply<T: Real, V: Element<f32>>(
        &self,
        isa: Isa,
        (rows, residual): (&[V], Option<&[V]>),
        activation: Activation,
        room: &mut Buffer<T>,
        output: &mut [V],
    ) -> Result<()> {
        let Self { numbers, inputs, outputs, .. } = *self;
        let (count, words) = (rows.len() / inputs, numbers.words(inputs));
        assert_eq!(output.len(), count * outputs);
        let quantizer =
            Quantizer { numbers, operand: Operand::Inputs, factors: &self.input_factors };
        let band_rows = even_piece(count, BAND_ROWS).next_multiple_of(STRIP_ROWS);
        let room = room.reserve_with_slack(band_rows * words + quantizer.room(inputs))?;
        let (quantized, room) = as_words_mut::<f32, T>(room).split_at_mut(band_rows * words);
        let mut lines = [Line::default(); BAND_ROWS];
        for band in pieces(0..count, band_rows) {
            let lines = &mut lines[..band.len()];
            let rows = &rows[band.start * inputs..band.end * inputs];
            quantizer.quantize(rows, inputs, room, quantized, lines);
            let in_output = band.start * outputs..band.end * outputs;
            let (residual, output) =
                (residual.map(|all| &all[in_output.clone()]), &mut output[in_output]);
            self.multiply_band(isa, (quantized, lines), residual, activation, output);
        }
        Ok(())
    }

    /// Passes the quantized rows, one strip at a time, over each block of panels that L2 holds.
    fn multiply_band<V: Element<f32>>(
        &self,
        isa: Isa,
        (quantized, lines): (&[f32], &[Line]),
        residual: Option<&[V]>,
        activation: Activation,
        output: &mut [V],
    ) {
        let (words, panel_len, width) =
            (self.numbers.words(self.inputs), self.panel_len(), self.outputs);
        let count = self.panels.len() / panel_len;
        // The rest of L2 holds the next block as it is prefetched, and the rows.
        let fitting = Caches::of_this_cpu().l2_bytes * 2 / 5 / (panel_len * size_of::<f32>());
        let block_len = even_piece(count, fitting);
        let applies_gelu = activation == Activation::Gelu;
        let multiply_strip = match self.numbers {
            Numbers::Floats if const { !V::IS_BFLOAT16 } => tile::multiply::<V, 1>,
            Numbers::Halves if const { V::IS_BFLOAT16 } => tile::multiply::<V, 2>,
            Numbers::Bytes if const { V::IS_BFLOAT16 } => tile::multiply::<V, 4>,
            numbers => unreachable!("{numbers:?} do not serve activations of this type"),
        };
        for block in pieces(0..count, block_len) {
            let panels = &self.panels[block.start * panel_len..block.end * panel_len];
            let columns = block.start * PANEL_WIDTH..width.min(block.end * PANEL_WIDTH);
            let next = &self.panels[block.end % count * panel_len..];
            let tiles = lines.len().div_ceil(STRIP_ROWS) * block.len();
            // A few rows cannot prefetch all of it, and a burst for the rest would only stall them.
            let reach = tiles * tile::iterations(words) * tile::LANES;
            let next = &next[..next.len().min(block_len * panel_len).min(reach)];
            let mut upcoming = SpreadPrefetch::over(next, tiles, tile::iterations(words));
            for rows in pieces(0..lines.len(), STRIP_ROWS) {
                let mut strip = Strip {
                    words: &quantized[rows.start * words..rows.end * words],
                    lines: &lines[rows.clone()],
                    residual: residual.map(|all| &all[rows.start * width..rows.end * width]),
                    output: &mut output[rows.start * width..rows.end * width],
                    width,
                    applies_gelu,
                };
                // SAFETY: the weights were packed, which only a supported CPU does.
                unsafe { multiply_strip(&mut strip, panels, columns.start, &mut upcoming) };
                if !applies_gelu && activation != Activation::Identity {
                    with_simd!(isa, f32, |s| for row in strip.output.chunks_mut(width) {
                        activation.apply(s, &mut row[columns.clone()]);
                    });
                }
            }
        }
    }

    fn panel_len(&self) -> usize {
        tile::panel_len(self.numbers.words(self.inputs))
    }
}

/// Lays the `quantized` lines of some outputs out as a panel. `bias` starts at the first of them.
fn fill_panel(isa: Isa, quantized: &[f32], lines: &[Line], bias: &[f32], panel: &mut [f32]) {
    let (header, steps) = panel.split_at_mut(PANEL_HEADER);
    for (column, line) in lines.iter().enumerate() {
        let bias = bias.get(column).copied().unwrap_or(0.0);
        for (row, value) in [line.correction, line.scale, bias].into_iter().enumerate() {
            header[row * PANEL_WIDTH + column] = value;
        }
    }
    let words = quantized.len() / PANEL_WIDTH;
    with_simd!(isa, f32, |s| transpose_strided(
        s,
        (quantized, words),
        [PANEL_WIDTH, words],
        (steps, PANEL_WIDTH)
    ));
}
