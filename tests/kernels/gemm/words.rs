//! Products whose left operand is stored in a narrow type: bfloat16 or int8.

use fastrand::Rng;
use firesteel::cpu::Cpu;
use firesteel::gemm::{Axis, Format, Matrix, Output, Packed, Product, Quantization, Start};
use firesteel::memory::BFloat16;
use firesteel::simd::{Activation, Element, Isa, Real};
use ndarray::{Array2, s};

use crate::harness::{extended_isas, narrow, whole};

fn rounded(value: f64) -> BFloat16 {
    BFloat16(f32::pair(value as f32, 0.0).to_bits() as u16)
}

/// Stores whole numbers in a narrow format, as many to a word as fit.
fn words(format: Format, values: &[f64]) -> Vec<f32> {
    let bytes = Vec::from_iter(values.iter().flat_map(|&value| match format {
        Format::Int8 => vec![value as u8],
        _ => rounded(value).0.to_le_bytes().to_vec(),
    }));
    bytes.as_chunks().0.iter().map(|&word| f32::from_le_bytes(word)).collect()
}

/// Multiplies patches of whole numbers, whose sums are exact, and compares them with a naive product.
fn check<O: Element<f32>>(isa: Isa, format: Format, rng: &mut Rng, store: fn(f64) -> O) {
    let (per_word, multiple) = if format == Format::Int8 { (4, 2) } else { (2, 1) };
    let (m, n, run) = (rng.usize(1..75), rng.usize(1..90), multiple * rng.usize(1..=48 / multiple));
    let (stride, group) = (rng.usize(1..60), rng.usize(1..20));
    let is_plain = rng.bool();
    let rows = Vec::from_iter((0..m).map(|i| if is_plain { i * stride } else { rng.usize(..99) }));
    let starts = Vec::from_iter((0..rng.usize(1..5)).map(|_| rng.usize(..50)));
    let columns = match is_plain {
        true => Vec::from_iter(0..run),
        false => starts.iter().flat_map(|&start| start..start + run).collect(),
    };
    let len = rows.iter().max().unwrap() + columns.iter().max().unwrap() + 1;
    let values = match format {
        Format::Int8 => Vec::from_iter((0..4 * len).map(|_| f64::from(rng.u8(..)))),
        _ => whole(rng, 2 * len),
    };
    let depth = per_word * columns.len();
    let mut right = Array2::from_shape_vec((depth, n), whole(rng, depth * n)).unwrap();
    let mut quantizations = vec![Quantization { scale: 1.0, zero_point: 0.0 }; m.div_ceil(group)];
    if format == Format::Int8 {
        // This gives each column a scale of 1.
        right.slice_mut(s![..8, ..]).fill(0.0);
        right.row_mut(0).fill(126.0);
        quantizations.fill_with(|| Quantization {
            scale: [0.5, 1.0, 2.0][rng.usize(..3)],
            zero_point: f32::from(rng.u8(..)),
        });
    }
    let (bias, residual) = (whole(rng, n), whole(rng, m * n));
    let expected = (0..m * n).map(|at| {
        let (i, j) = (at / n, at % n);
        let Quantization { scale, zero_point } = quantizations[i / group];
        let left = |k: usize| values[per_word * (rows[i] + columns[k / per_word]) + k % per_word];
        let sum: f64 = (0..depth).map(|k| (left(k) - f64::from(zero_point)) * right[[k, j]]).sum();
        store((f64::from(scale) * sum + bias[j] + residual[at]).max(0.0)).to_real()
    });

    let (cpu, mut packed) = (Cpu::new(isa, 1).unwrap(), Packed::default());
    packed.pack_for(&cpu, right.mapv(f32::of).view().into(), format).unwrap();
    let words = words(format, &values);
    let left = match is_plain {
        true => Matrix::new(
            &words,
            Axis::Strided { len: m, stride },
            Axis::Strided { len: run, stride: 1 },
        ),
        false => Matrix::new(&words, Axis::Listed(&rows), Axis::Listed(&columns)),
    };
    let left = match format {
        Format::Int8 => left.of_bytes(&quantizations, group),
        _ => left.of_pairs(),
    };
    let (narrow_bias, terms) = (narrow(&bias), Vec::from_iter(residual.iter().map(|&v| store(v))));
    let start = Start::Residual { bias: Some(&narrow_bias), values: &terms };
    let mut output = vec![store(f64::NAN); m * n];
    Product { left, right: packed.right(), start, activation: Activation::Relu }
        .compute(Output::new(&mut output, Axis::Strided { len: m, stride: n }, n));
    assert!(
        output.iter().map(|value| value.to_real()).eq(expected),
        "{m} x {n} x {depth} in {format:?} on {isa:?}"
    );
}

#[test]
fn patches_of_narrow_values_are_multiplied_exactly() {
    for isa in extended_isas() {
        let rng = &mut Rng::with_seed(5);
        for _ in 0..25 {
            check(isa, Format::Int8, rng, f32::of);
            if let Some(isa) = isa.with_bfloat16(true) {
                check(isa, Format::Int8, rng, rounded);
                check(isa, Format::BFloat16, rng, f32::of);
                check(isa, Format::BFloat16, rng, rounded);
            }
        }
    }
}
