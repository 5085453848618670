//! Winograd's inner product against a naive product in double.

use fastrand::Rng;
use firesteel::cpu::Cpu;
use firesteel::gemm::inner_product::{IntegerWeights, Integers, is_supported};
use firesteel::memory::{BFloat16, Buffer};
use firesteel::simd::{Activation, Isa};

use crate::harness::{narrow, random, zip_with};

/// Each kind of integers, with the most that an output may err, as a share of the product of its
/// operands' lengths. There are none on a CPU without the instructions.
fn kinds() -> Vec<(Integers, f64)> {
    if !is_supported() {
        eprintln!("not tested: this CPU lacks AVX-512's integer or bfloat16 products");
        return Vec::new();
    }
    vec![(Integers::Halves, 1e-4), (Integers::Bytes, 2e-2)]
}

fn to_bfloat16(values: &[f64]) -> Vec<BFloat16> {
    Vec::from_iter(values.iter().map(|&value| BFloat16(((value as f32).to_bits() >> 16) as u16)))
}

fn to_doubles(values: &[BFloat16]) -> Vec<f64> {
    Vec::from_iter(values.iter().map(|half| f64::from(f32::from_bits(u32::from(half.0) << 16))))
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    zip_with(a, b, |a, b| a * b).iter().sum()
}

/// Multiplies rows of `inputs` values, truncated to bfloat16, by the transposed weights.
fn multiply(
    integers: Integers,
    inputs: usize,
    [x, weights, bias]: [&[f64]; 3],
    (residual, activation): (Option<&[f64]>, Activation),
) -> Vec<f64> {
    let (cpu, mut packed) = (Cpu::new(Isa::supported()[0], 3).unwrap(), IntegerWeights::default());
    packed.pack::<f32>(&cpu, integers, (&narrow(weights), &narrow(bias)), inputs).unwrap();
    let mut output = vec![BFloat16(u16::MAX); x.len() / inputs * (weights.len() / inputs)];
    let (x, residual) = (to_bfloat16(x), residual.map(to_bfloat16));
    let room = &mut Buffer::<f32>::default();
    packed.multiply(cpu.isa, (&x, residual.as_deref()), activation, room, &mut output).unwrap();
    to_doubles(&output)
}

const PLAIN: (Option<&[f64]>, Activation) = (None, Activation::Identity);

#[test]
fn any_shape_matches_the_reference_with_a_bias_a_residual_and_an_activation() {
    let rng = &mut Rng::with_seed(1);
    type Function = fn(f64) -> f64;
    let activations: [(Activation, Function); 3] = [
        (Activation::Identity, |x| x),
        (Activation::Relu, |x| x.max(0.0)),
        (Activation::Gelu, |x| x * libm::erfc(-x / 2f64.sqrt()) / 2.0),
    ];
    let small = (1..70).map(|outputs| (rng.usize(1..20), rng.usize(50..500), outputs));
    let shapes = Vec::from_iter(small.chain([(300, 96, 40), (9, 3072, 200), (9, 3072, 331)]));
    for (integers, error) in kinds() {
        for &(rows, inputs, outputs) in &shapes {
            let [x, residual] =
                [inputs, outputs].map(|width| to_doubles(&to_bfloat16(&random(rng, rows * width))));
            let (weights, bias) =
                (random(rng, outputs * inputs), random(rng, outputs * (rows % 2)));
            let residual = Some(&residual[..]).filter(|_| outputs % 2 == 0);
            let (activation, function) = activations[outputs % 3];
            let found = multiply(integers, inputs, [&x, &weights, &bias], (residual, activation));
            for (at, found) in found.into_iter().enumerate() {
                let (x, w) = (
                    &x[at / outputs * inputs..][..inputs],
                    &weights[at % outputs * inputs..][..inputs],
                );
                let added =
                    bias.get(at % outputs).unwrap_or(&0.0) + residual.map_or(0.0, |all| all[at]);
                let wanted = function(dot(x, w) + added);
                let margin = wanted.abs() / 256.0 + error * (dot(x, x) * dot(w, w)).sqrt();
                assert!(
                    (found - wanted).abs() <= margin,
                    "{integers:?} gave {found}, not {wanted}"
                );
            }
        }
    }
}

/// A line times itself is the largest sum that its length allows, and a spike is the largest value.
#[test]
fn no_sum_overflows_for_parallel_lines_or_spikes() {
    for (integers, _) in kinds() {
        for inputs in [192, 1 << 15] {
            let spaced = |every: usize| (0..inputs).map(move |at| f64::from(at % every == 0));
            let lines = Vec::from_iter([1, 16, 32, inputs].into_iter().flat_map(spaced));
            let lines = [lines.clone(), zip_with(&lines, &lines, |a, _| -a)].concat();
            let found = multiply(integers, inputs, [&lines, &lines, &[]], PLAIN);
            let pairs =
                lines.chunks(inputs).flat_map(|x| lines.chunks(inputs).map(move |w| (x, w)));
            for (found, (x, w)) in found.into_iter().zip(pairs) {
                let margin = (dot(x, x) * dot(w, w)).sqrt() / 16.0;
                assert!(
                    (found - dot(x, w)).abs() <= margin,
                    "{integers:?} gave {found}, not {}",
                    dot(x, w)
                );
            }
        }
    }
}

#[test]
fn a_row_is_unaffected_by_others_that_are_zero_tiny_or_not_finite() {
    let rng = &mut Rng::with_seed(2);
    let (x, weights, bias) = (random(rng, 3 * 200), random(rng, 50 * 200), [0.5; 50]);
    for (integers, _) in kinds() {
        let others = [0.0, 1e-30, f64::NAN, f64::INFINITY].map(|value| [value; 200]).concat();
        let alone = multiply(integers, 200, [&x, &weights, &bias], PLAIN);
        let batch = [others.repeat(75), x.clone()].concat();
        let found = multiply(integers, 200, [&batch, &weights, &bias], PLAIN);
        assert!(found[..100] == [0.5; 100] && found[100..200].iter().all(|y| y.is_nan()));
        assert!(found[300 * 50..] == alone);
    }
}

#[test]
fn the_units_of_the_inputs_change_no_bit_in_16_bits() {
    let rng = &mut Rng::with_seed(3);
    let (x, mut weights) = (random(rng, 5 * 200), random(rng, 50 * 200));
    // One input has no weights at all.
    weights.iter_mut().step_by(200).for_each(|weight| *weight = 0.0);
    let units = Vec::from_iter((0..200).map(|_| 2f64.powi(rng.i32(-30..30)))).repeat(50);
    let rescaled =
        [zip_with(&x, &units, |x, unit| x * unit), zip_with(&weights, &units, |w, unit| w / unit)];
    for (integers, _) in kinds().into_iter().take(1) {
        let plain = multiply(integers, 200, [&x, &weights, &[]], PLAIN);
        assert!(multiply(integers, 200, [&rescaled[0], &rescaled[1], &[]], PLAIN) == plain);
    }
}
