//! Winograd's inner product against a naive product in double.

use fastrand::Rng;
use firesteel::cpu::Cpu;
use firesteel::gemm::inner_product::{InnerProductWeights, Numbers, is_supported};
use firesteel::memory::{BFloat16, Buffer};
use firesteel::simd::{Activation, Isa};

use crate::harness::{narrow, random, zip_with};

/// Each kind of numbers, with the most that an output may err, as a share of the product of its
/// operands' lengths. There are none on a CPU without the instructions.
fn kinds() -> Vec<(Numbers, f64)> {
    if !is_supported() {
        eprintln!("not tested: this CPU lacks AVX-512's integer or bfloat16 products");
        return Vec::new();
    }
    vec![(Numbers::Floats, 1e-6), (Numbers::Halves, 1e-4), (Numbers::Bytes, 2e-2)]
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

/// Multiplies rows of `inputs` values by the transposed weights. Integers get them in bfloat16.
fn multiply(
    numbers: Numbers,
    inputs: usize,
    [x, weights, bias]: [&[f64]; 3],
    (residual, activation): (Option<&[f64]>, Activation),
) -> Vec<f64> {
    let (cpu, mut packed) =
        (Cpu::new(Isa::supported()[0], 3).unwrap(), InnerProductWeights::default());
    packed.pack::<f32>(&cpu, numbers, (&narrow(weights), &narrow(bias)), inputs).unwrap();
    let (len, room) = (x.len() / inputs * (weights.len() / inputs), &mut Buffer::<f32>::default());
    if numbers == Numbers::Floats {
        let (x, residual, mut output) = (narrow(x), residual.map(narrow), vec![f32::NAN; len]);
        packed.multiply(cpu.isa, (&x, residual.as_deref()), activation, room, &mut output).unwrap();
        return Vec::from_iter(output.into_iter().map(f64::from));
    }
    let (x, residual) = (to_bfloat16(x), residual.map(to_bfloat16));
    let mut output = vec![BFloat16(u16::MAX); len];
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
    for (numbers, error) in kinds() {
        for &(rows, inputs, outputs) in &shapes {
            let [x, residual] =
                [inputs, outputs].map(|width| to_doubles(&to_bfloat16(&random(rng, rows * width))));
            let (weights, bias) =
                (random(rng, outputs * inputs), random(rng, outputs * (rows % 2)));
            let residual = Some(&residual[..]).filter(|_| outputs % 2 == 0);
            let (activation, function) = activations[outputs % 3];
            let found = multiply(numbers, inputs, [&x, &weights, &bias], (residual, activation));
            for (at, found) in found.into_iter().enumerate() {
                let (x, w) = (
                    &x[at / outputs * inputs..][..inputs],
                    &weights[at % outputs * inputs..][..inputs],
                );
                let added =
                    bias.get(at % outputs).unwrap_or(&0.0) + residual.map_or(0.0, |all| all[at]);
                let wanted = function(dot(x, w) + added);
                let rounding = if numbers == Numbers::Floats { 1e-6 } else { 1.0 / 256.0 };
                let margin = wanted.abs() * rounding + error * (dot(x, x) * dot(w, w)).sqrt();
                assert!((found - wanted).abs() <= margin, "{numbers:?} gave {found}, not {wanted}");
            }
        }
    }
}

/// A line times itself is the largest sum that its length allows, and a spike is the largest value.
#[test]
fn no_sum_overflows_for_parallel_lines_or_spikes() {
    for (numbers, _) in kinds() {
        for inputs in [192, 1 << 15] {
            let spaced = |every: usize| (0..inputs).map(move |at| f64::from(at % every == 0));
            let lines = Vec::from_iter([1, 16, 32, inputs].into_iter().flat_map(spaced));
            let lines = [lines.clone(), zip_with(&lines, &lines, |a, _| -a)].concat();
            let found = multiply(numbers, inputs, [&lines, &lines, &[]], PLAIN);
            let pairs =
                lines.chunks(inputs).flat_map(|x| lines.chunks(inputs).map(move |w| (x, w)));
            for (found, (x, w)) in found.into_iter().zip(pairs) {
                let margin = (dot(x, x) * dot(w, w)).sqrt() / 16.0;
                assert!(
                    (found - dot(x, w)).abs() <= margin,
                    "{numbers:?} gave {found}, not {}",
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
    for (numbers, _) in kinds() {
        let others = [0.0, 1e-30, f64::NAN, f64::INFINITY].map(|value| [value; 200]).concat();
        let alone = multiply(numbers, 200, [&x, &weights, &bias], PLAIN);
        let batch = [others.repeat(75), x.clone()].concat();
        let found = multiply(numbers, 200, [&batch, &weights, &bias], PLAIN);
        assert!(found[..100] == [0.5; 100] && found[100..200].iter().all(|y| y.is_nan()));
        assert!(found[300 * 50..] == alone);
    }
}

#[test]
fn the_units_of_the_inputs_change_no_bit_except_in_bytes() {
    let rng = &mut Rng::with_seed(3);
    let (x, mut weights) = (random(rng, 5 * 200), random(rng, 50 * 200));
    // One input has no weights at all.
    weights.iter_mut().step_by(200).for_each(|weight| *weight = 0.0);
    let units = Vec::from_iter((0..200).map(|_| 2f64.powi(rng.i32(-30..30)))).repeat(50);
    let rescaled =
        [zip_with(&x, &units, |x, unit| x * unit), zip_with(&weights, &units, |w, unit| w / unit)];
    for (numbers, _) in kinds().into_iter().take(2) {
        let plain = multiply(numbers, 200, [&x, &weights, &[]], PLAIN);
        assert!(multiply(numbers, 200, [&rescaled[0], &rescaled[1], &[]], PLAIN) == plain);
    }
}

/// Positive inputs would pile up in the sums, and extreme sizes would leave the range of squares.
#[test]
fn floats_stay_accurate_for_positive_inputs_outliers_and_extreme_sizes() {
    let (rng, inputs) = (&mut Rng::with_seed(4), 3072);
    let positive = Vec::from_iter(random(rng, 4 * inputs).into_iter().map(f64::abs));
    let mut spiked = random(rng, 4 * inputs);
    spiked.iter_mut().step_by(1000).for_each(|value| *value *= 1024.0);
    let weights = random(rng, 40 * inputs);
    let times = |values: &[f64], power| zip_with(values, values, |a, _| a * 2f64.powi(power));
    for (numbers, _) in kinds().into_iter().take(1) {
        for (of_inputs, of_weights) in [(0, 0), (90, 0), (-90, 0), (90, -90), (-90, 90)] {
            for x in [&positive, &spiked] {
                let (x, weights) = (times(x, of_inputs), times(&weights, of_weights));
                let found = multiply(numbers, inputs, [&x, &weights, &[]], PLAIN);
                let wanted =
                    x.chunks(inputs).flat_map(|x| weights.chunks(inputs).map(|w| dot(x, w)));
                let wanted = Vec::from_iter(wanted);
                let errors = zip_with(&found, &wanted, |a, b| a - b);
                let error = (dot(&errors, &errors) / dot(&wanted, &wanted)).sqrt();
                assert!(error < 2e-6, "off by {error} at sizes {of_inputs} and {of_weights}");
            }
        }
        let zeros = vec![0.0; inputs];
        assert!(
            multiply(numbers, inputs, [&zeros, &weights, &[]], PLAIN)
                .iter()
                .all(|y| y.abs() < 1e-37)
        );
    }
}
