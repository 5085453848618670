//! Direct convolution in bfloat16 or int8. GEMM reads the image in place, as *words* of two
//! bfloat16 values or four bytes.
//!
//! The input is taken in *units*, which are whole images or, for a 1x1 filter, their rows. In int8,
//! each unit is quantized by its own range just before it is multiplied. So no calibration data is
//! needed, and an image's result does not depend on the others in its batch.

use super::Prepared;
use crate::cpu::{Cpu, even_piece};
use crate::error::Result;
use crate::gemm::{Axis, BAND_ROWS, Format, Matrix, Quantization};
use crate::layers::conv::geometry::Geometry;
use crate::layers::conv::matrices::Threads;
use crate::layers::residual::residual;
use crate::layers::{Forward, Packs, Scratch, Workspace, matrix};
use crate::memory::{BFloat16, Buffer};
use crate::simd::{Element, Real, as_words, with_simd};

pub struct Direct {
    pub geometry: Geometry,
    pub format: Format,
    /// The values in a word.
    per_word: usize,
    /// In words: where each output pixel's inputs start, and the offsets of those inputs from there.
    pixels: Buffer<usize>,
    taps: Buffer<usize>,
    unit: Unit,
}

/// The sizes of a unit.
struct Unit {
    inputs: usize,
    /// Its inputs with their padding.
    padded: usize,
    /// Its output pixels.
    pixels: usize,
    /// The most units that are copied and multiplied at a time.
    at_once: usize,
}

impl Direct {
    pub fn new(geometry: Geometry, format: Format) -> Result<Self> {
        let (patches, window) = (&geometry.patches, geometry.patches.window);
        let per_word = if format == Format::Int8 { 4 } else { 2 };
        let [pixels, taps] = patches.in_words(per_word)?;
        let unit = if window.is_pointwise() {
            let (pixels, inputs) = (window.input[1], window.input[1] * window.channels);
            // Nothing is copied in bfloat16, so GEMM may take all rows at once.
            let rows = if format == Format::Int8 { BAND_ROWS } else { usize::MAX };
            Unit { inputs, padded: inputs, pixels, at_once: (rows / pixels).max(1) }
        } else {
            let (inputs, pixels) = (window.input_size(), window.output_pixels());
            Unit { inputs, padded: patches.padded_size(), pixels, at_once: patches.images }
        };
        Ok(Self { geometry, format, per_word, pixels, taps, unit })
    }

    /// Packs each group's weights, which are in PyTorch's order.
    pub fn pack<T: Real>(&self, cpu: &Cpu, weight: &[T], packs: &mut Packs<T>) -> Result<()> {
        let (g, depth) = (&self.geometry, self.taps.len() * self.per_word);
        let packs = packs.first(g.groups)?;
        if depth == g.depth() {
            return packs.iter_mut().enumerate().try_for_each(|(group, packed)| {
                let source = g.weight_matrix(weight, group, 0..depth).transposed();
                packed.pack_for(cpu, source, self.format)
            });
        }
        // With an odd number of channels, each row of the filter may end in half a word. The other
        // half is the next pixel's first value, which gets a weight of zero.
        let mut padded = Buffer::zeroed(g.outputs * depth)?;
        for (row, filter) in padded.chunks_mut(depth).zip(weight.chunks(g.depth())) {
            for (slots, run) in row.chunks_mut(depth / g.patches.runs.len()).zip(&g.patches.runs) {
                let positions = &g.patches.weights[run.clone()];
                slots.iter_mut().zip(positions).for_each(|(slot, &at)| *slot = filter[at]);
            }
        }
        packs[0].pack_for(cpu, matrix(&padded, depth).reversed_axes().into(), self.format)
    }

    /// The forward pass with products in bfloat16. Images are copied only to be padded.
    pub(super) fn convolve_bfloat16<T: Real>(
        &self,
        workspace: &mut Workspace<T>,
        prepared: &Prepared<T>,
        pass: Forward<T, BFloat16>,
    ) -> Result<()> {
        let g = &self.geometry;
        self.for_each_chunk(workspace, pass, |chunk, scratch| {
            let Chunk { threads, mut x, shortcut, y } = chunk;
            if self.unit.padded != self.unit.inputs {
                let padded = scratch.halves.reserve(self.unit.at_once * self.unit.padded)?;
                let padded = &mut padded[..x.len() / self.unit.inputs * self.unit.padded];
                g.patches.pad(x, (padded, BFloat16(0)), |line, to| to.copy_from_slice(line));
                x = padded;
            }
            let pixels = y.len() / g.outputs;
            let patches = |group| self.patches(as_words(x), group, pixels).of_pairs();
            g.convolve(threads, (patches, prepared.packs.all()), (&prepared.bias, shortcut), y);
            Ok(())
        })
    }

    /// The forward pass with products in int8, on activations of either type.
    pub(super) fn convolve_int8<T: Real, V: Element<T>>(
        &self,
        workspace: &mut Workspace<T>,
        prepared: &Prepared<T>,
        pass: Forward<T, V>,
    ) -> Result<()> {
        let (g, unit, isa) = (&self.geometry, &self.unit, workspace.cpu.isa);
        self.for_each_chunk(workspace, pass, |chunk, scratch| {
            let Chunk { threads, x, shortcut, y } = chunk;
            let bytes = scratch.bytes.reserve(unit.at_once * unit.padded)?;
            let quantizations = scratch.quantizations.reserve(unit.at_once)?;
            let targets = bytes.chunks_mut(unit.padded).zip(quantizations.iter_mut());
            with_simd!(isa, T, |s| for (x, (bytes, found)) in x.chunks(unit.inputs).zip(targets) {
                let quantization = Quantization::of(s, x);
                *found = quantization;
                // The zero point is not a number if the image has an infinity.
                let zero = quantization.zero_point.to_u8().unwrap_or(0);
                g.patches.pad(
                    x,
                    (bytes, zero),
                    #[inline(always)]
                    |line, bytes| quantization.apply(line, bytes),
                );
            });
            let (words, pixels) = (as_words(bytes), y.len() / g.outputs);
            let patches =
                |group| self.patches(words, group, pixels).of_bytes(quantizations, unit.pixels);
            g.convolve(threads, (patches, prepared.packs.all()), (&prepared.bias, shortcut), y);
            Ok(())
        })
    }

    /// A group's inputs, as a matrix of words with a row for each of the first `pixels` outputs.
    fn patches<'a, T>(&'a self, words: &'a [T], group: usize, pixels: usize) -> Matrix<'a, T> {
        let window = self.geometry.patches.window;
        let words = &words[self.geometry.first_input(group) / self.per_word..];
        if window.is_pointwise() {
            let rows = Axis::Strided { len: pixels, stride: window.channels / self.per_word };
            Matrix::new(words, rows, Axis::Strided { len: self.taps.len(), stride: 1 })
        } else {
            Matrix::new(words, Axis::Listed(&self.pixels[..pixels]), Axis::Listed(&self.taps))
        }
    }

    /// Divides the units among the threads, which take them a few at a time.
    fn for_each_chunk<T: Real, V: Element<T>>(
        &self,
        Workspace { cpu, scratch, .. }: &mut Workspace<T>,
        pass: Forward<T, V>,
        convolve: impl Fn(Chunk<T, V>, &mut Scratch<T>) -> Result<()> + Sync,
    ) -> Result<()> {
        let (x, shortcut) = (pass.inputs[0].dense()?, residual(pass.inputs)?);
        let (inputs, outputs) = (self.unit.inputs, self.unit.pixels * self.geometry.outputs);
        let units = x.len() / inputs;
        // With too few units to go round, one thread takes all, and the others help in its products.
        let shares_products = units < cpu.threads();
        let work = outputs.saturating_mul(self.geometry.depth());
        let share = if shares_products { units } else { cpu.items_per_thread(units, work) };
        let at_once = even_piece(share, self.unit.at_once);
        let parts = pass.output.chunks_mut(share * outputs).enumerate();
        cpu.try_for_each(parts.zip(scratch), |((part, y), scratch)| {
            for (index, y) in y.chunks_mut(at_once * outputs).enumerate() {
                let first = part * share + index * at_once;
                let (x, later) = x[first * inputs..].split_at(y.len() / outputs * inputs);
                let threads = match shares_products {
                    true => Threads::All(cpu),
                    false => {
                        Threads::Calling { upcoming: as_words(&later[..x.len().min(later.len())]) }
                    }
                };
                let shortcut = shortcut.map(|values| &values[first * outputs..]);
                convolve(Chunk { threads, x, shortcut, y }, scratch)?;
            }
            Ok(())
        })
    }
}

/// A few consecutive units, with their part of a fused residual sum's other term.
struct Chunk<'a, T, V> {
    threads: Threads<'a, T>,
    x: &'a [V],
    shortcut: Option<&'a [V]>,
    y: &'a mut [V],
}
