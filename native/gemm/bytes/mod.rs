//! Products in 8-bit integers, for inference. Weights have a scale for each output, and each row
//! of inputs gets its own scale and zero as it comes, so no calibration is needed.
//!
//! Sums are exact, and every instruction set rounds the operands alike.

mod dots;
mod rows;
mod tile;

pub use rows::QuantisedRows;
use tile::{Band, Kernel};

use crate::error::{Result, element_count, require};
use crate::memory::Buffer;
use crate::simd::{Activation, Isa, Real, with_simd};

/// The inputs that one step of a tile takes.
const OCTET: usize = 8;

/// The weights of an octet whose products meet in one 16-bit sum.
const GROUPS: [[usize; 4]; 2] = [[0, 1, 4, 5], [2, 3, 6, 7]];

/// What a group's weights of one sign may add up to before rounding. After it they reach at most
/// 128, so with inputs up to 255 no 16-bit sum overflows.
const GROUP_LIMIT: f64 = 126.0;

/// Beyond this, a 32-bit sum might overflow.
const MAX_DEPTH: usize = 1 << 17;

/// Rows that pass over each panel of weights while it is in L1: a multiple of every tile's.
const BAND_ROWS: usize = 48;

/// A linear layer's weights. A panel of outputs has, for each four inputs, four bytes an output.
#[derive(Default)]
pub struct Quantised<T: Real> {
    kernel: Option<(Isa, Kernel)>,
    inputs: usize,
    outputs: usize,
    panels: Buffer<i8>,
    /// These three have an element for each output of whole panels.
    scales: Buffer<T>,
    totals: Buffer<T>,
    biases: Buffer<T>,
}

impl<T: Real> Quantised<T> {
    /// `weights` has a row of `inputs` for each output, and `biases` may be empty.
    pub fn pack(&mut self, isa: Isa, weights: &[T], biases: &[T], inputs: usize) -> Result<()> {
        require!(inputs <= MAX_DEPTH, "int8 takes up to {MAX_DEPTH} inputs; use float");
        let (kernel, outputs) = (Kernel::of(isa), weights.len() / inputs);
        let (width, depth) = (kernel.panel_width(), inputs.next_multiple_of(OCTET));
        let padded = outputs.next_multiple_of(width);
        *self = Self {
            kernel: Some((isa, kernel)),
            inputs,
            outputs,
            panels: Buffer::zeroed(element_count(&[padded, depth])?)?,
            scales: Buffer::zeroed(padded)?,
            totals: Buffer::zeroed(padded)?,
            biases: Buffer::zeroed(padded)?,
        };
        self.biases[..biases.len()].copy_from_slice(biases);
        with_simd!(isa, T, |_s| for (output, row) in weights.chunks(inputs).enumerate() {
            let scale = largest_group(row) / GROUP_LIMIT;
            let column = &mut self.panels[output / width * width * depth + output % width * 4..];
            let (inverse, mut total) = (if scale > 0.0 { 1.0 / scale } else { 0.0 }, 0);
            for (at, weight) in row.iter().enumerate() {
                let byte = (weight.widen() * inverse).round_ties_even() as i8;
                column[at / 4 * 4 * width + at % 4] = byte;
                total += i32::from(byte);
            }
            (self.scales[output], self.totals[output]) = (T::of(scale), T::of(f64::from(total)));
        });
        Ok(())
    }

    /// `y = activation(x Wᵀ + b)`, on the calling thread.
    pub fn multiply(
        &self,
        x: &[T],
        activation: Activation,
        y: &mut [T],
        rows: &mut QuantisedRows<T>,
    ) -> Result<()> {
        let (isa, kernel) = self.kernel.expect("the weights were never packed");
        assert_eq!(x.len() / self.inputs, y.len() / self.outputs);
        let mut bands = x.chunks(BAND_ROWS * self.inputs).peekable();
        for y in y.chunks_mut(BAND_ROWS * self.outputs) {
            rows.fill(isa, bands.next().expect("both have these rows"), self.inputs)?;
            let upcoming = bands.peek().copied().unwrap_or_default();
            kernel.multiply(Band { weights: self, rows, output: y, upcoming });
            with_simd!(isa, T, |s| activation.apply(s, y));
        }
        Ok(())
    }
}

/// NaN if any weight is.
#[inline(always)]
fn largest_group<T: Real>(row: &[T]) -> f64 {
    let mut largest = 0.0;
    for octet in row.chunks(OCTET) {
        for group in GROUPS {
            let weights = group.map(|at| octet.get(at).map_or(0.0, |weight| weight.widen()));
            let (sum, magnitudes) = (weights.iter().sum::<f64>(), weights.map(f64::abs));
            let of_one_sign = (magnitudes.iter().sum::<f64>() + sum.abs()) / 2.0;
            if of_one_sign > largest || of_one_sign.is_nan() {
                largest = of_one_sign;
            }
        }
    }
    largest
}
