//! Linear layers for inference: in 8-bit integers, ending in curves, and on shared weights.

use fastrand::Rng;
use firesteel::memory::{Buffer, Tensor, WeightCache};
use firesteel::simd::{Isa, Real};

use crate::harness::{Rig, assert_close, everywhere, extended_isas, random};

everywhere!(
    products_end_in_curves,
    wide_layers_match_the_reference_in_any_batch,
    extreme_inputs_and_weights_spoil_no_output
);

#[test]
fn int8_is_exact_on_whole_numbers_and_else_has_the_errors_of_rounding() {
    for isa in extended_isas() {
        whole_numbers_are_exact::<f32>(isa, &mut Rng::with_seed(1));
        errors_are_those_of_rounding::<f32>(isa, &mut Rng::with_seed(1));
    }
}

#[test]
fn int8_adds_a_residual_and_gives_the_same_bits_on_every_instruction_set() {
    let (rng, sizes) = (&mut Rng::with_seed(4), [1100, 133]);
    let (x, residual) = (random(rng, 290 * 1100), random(rng, 290 * 133));
    let weights = random(rng, 1101 * 133);
    let mut portable = linear::<f32>(Isa::fastest_within("portable").unwrap(), 1, sizes, "int8");
    portable.set_weights(&weights);
    let plain = portable.forward(&[&x], false);
    let sums = plain.iter().zip(&residual).map(|(&y, &term)| f64::from(y as f32 + term as f32));
    let expected = Vec::from_iter(sums);
    for isa in extended_isas() {
        let options = [("inputs", 1100.0), ("outputs", 133.0), ("bias", 1.0), ("int8", 1.0)];
        let mut rig = Rig::<f32>::new(isa, 1, "residualLinear", &options);
        rig.set_weights(&weights);
        assert!(rig.forward(&[&x, &residual], false) == expected, "on {}", isa.name());
    }
}

#[test]
fn int8_is_refused_in_double() {
    let options = [("inputs", 1.0), ("outputs", 1.0), ("int8", 1.0)].into_iter().collect();
    let refusal = firesteel::layers::create::<f64>("linear", &options).err().unwrap();
    assert!(refusal.to_string().contains("int8 needs a network in float"));
}

fn linear<T: Real>(isa: Isa, threads: usize, [inputs, outputs]: [usize; 2], flag: &str) -> Rig<T> {
    let options =
        [("inputs", inputs as f64), ("outputs", outputs as f64), ("bias", 1.0), (flag, 1.0)];
    Rig::new(isa, threads, "linear", &options)
}

fn product(x: &[f64], weights: &[f64], [inputs, outputs]: [usize; 2]) -> Vec<f64> {
    let sum = |row: &[f64], output: usize| {
        let dot: f64 =
            row.iter().zip(&weights[output * inputs..]).map(|(x, weight)| x * weight).sum();
        dot + weights[inputs * outputs + output]
    };
    x.chunks(inputs).flat_map(|row| (0..outputs).map(move |output| sum(row, output))).collect()
}

/// The first input has denormal weights, is huge and masked for half the outputs, or is a marker
/// of missing data. Each output's error is held to the size of its own terms.
fn extreme_inputs_and_weights_spoil_no_output<T: Real>(isa: Isa, rng: &mut Rng) {
    let sizes @ [inputs, outputs] = [384, 200];
    let cases = [(1.0, [1e-43; 2]), (2f64.powi(31), [0.0, 0.5]), (f32::MIN.into(), [0.75, -0.5])];
    for (input, its_weights) in cases {
        let (mut x, mut weights) = (random(rng, 7 * inputs), random(rng, (inputs + 1) * outputs));
        x.iter_mut().step_by(inputs).for_each(|value| *value = input);
        (0..outputs).for_each(|output| weights[output * inputs] = its_weights[output % 2]);
        let mut rig = linear::<T>(isa, 2, sizes, "bias");
        rig.set_weights(&weights);
        let sizes_of = |values: &[f64]| Vec::from_iter(values.iter().map(|value| value.abs()));
        let terms = product(&sizes_of(&x), &sizes_of(&weights), sizes);
        let pairs = rig.forward(&[&x], false).into_iter().zip(product(&x, &weights, sizes));
        for ((found, wanted), size) in pairs.zip(terms) {
            assert!((found - wanted).abs() <= 1e-5 * size, "{input} gave {found}, not {wanted}");
        }
    }
}

/// Both scales come out as 1, and the first output's 16-bit sums are as large as any can be.
fn whole_numbers_are_exact<T: Real>(isa: Isa, rng: &mut Rng) {
    for (rows, sizes) in [(1, [9, 1]), (5, [16, 16]), (53, [43, 83]), (14, [9, 40])] {
        let [inputs, outputs] = sizes;
        let mut weights =
            Vec::from_iter((0..(inputs + 1) * outputs).map(|_| f64::from(rng.i8(-31..=31))));
        for (output, row) in weights.chunks_mut(inputs).take(outputs).enumerate() {
            let sign = if output % 2 == 0 { 1.0 } else { -1.0 };
            [(0, 32.0), (1, 31.0), (4, 32.0), (5, 31.0)]
                .into_iter()
                .for_each(|(at, value)| row[at] = sign * value);
        }
        let mut x = Vec::from_iter((0..rows * inputs).map(|_| f64::from(rng.i8(-4..))));
        for row in x.chunks_mut(inputs) {
            row[..8].fill(250.0);
            row[8] = -4.0;
        }
        let mut rig = linear::<T>(isa, 1, sizes, "int8");
        rig.set_weights(&weights);
        assert_eq!(rig.forward(&[&x], false), product(&x, &weights, sizes));
    }
}

fn errors_are_those_of_rounding<T: Real>(isa: Isa, rng: &mut Rng) {
    let sizes = [100, 70];
    let (mut x, weights) = (random(rng, 100 * 100), random(rng, 101 * 70));
    x[..100].fill(0.0);
    x[100..200].iter_mut().for_each(|value| *value = value.abs() * 1024.0);
    let [alone, shared] = [1, 3].map(|threads| {
        let mut rig = linear::<T>(isa, threads, sizes, "int8");
        rig.set_weights(&weights);
        for spoiled in [f64::NAN, f64::INFINITY] {
            let y = rig.forward(&[&[&x[..199], &[spoiled]].concat()], false);
            assert!(y[..70] == weights[7000..] && y[70..].iter().all(|y| y.is_nan()));
        }
        rig.forward(&[&x], false)
    });
    assert_eq!(alone, shared);
    for (found, wanted) in alone.chunks(70).zip(product(&x, &weights, sizes).chunks(70)) {
        let error: f64 = found.iter().zip(wanted).map(|(a, b)| (a - b).powi(2)).sum();
        assert!(error.sqrt() < 0.02 * wanted.iter().map(|b| b * b).sum::<f64>().sqrt());
    }
}

/// On AMD's cores these take Winograd's inner product in float.
fn wide_layers_match_the_reference_in_any_batch<T: Real>(isa: Isa, rng: &mut Rng) {
    let sizes = [200, 195];
    let (x, weights) = (random(rng, 21 * 200), random(rng, 201 * 195));
    let [alone, shared] = [1, 3].map(|threads| {
        let mut rig = linear::<T>(isa, threads, sizes, "frozen");
        rig.set_weights(&weights);
        let batch = rig.forward(&[&x], false);
        assert!(rig.forward(&[&x[20 * 200..]], false) == batch[20 * 195..]);
        batch
    });
    assert!(alone == shared);
    assert_close::<T>(&alone, &product(&x, &weights, sizes), 16.0, "a wide layer");
}

fn products_end_in_curves<T: Real>(isa: Isa, _: &mut Rng) {
    let x = Vec::from_iter((-1500..1500).map(|at| f64::from(at) / 64.0));
    type Curve = fn(f64) -> f64;
    let curves: [(&str, Curve); 2] = [
        ("gelu", |x| x * libm::erfc(-x / 2f64.sqrt()) / 2.0),
        ("hardswish", |x| x * (x / 6.0 + 0.5).clamp(0.0, 1.0)),
    ];
    for (name, curve) in curves {
        let mut rig = linear::<T>(isa, 1, [1, 1], name);
        rig.set_weights(&[1.0, 0.0]);
        for (&x, y) in x.iter().zip(rig.forward(&[&x], false)) {
            assert_close::<T>(&[y], &[curve(x)], 8.0, name);
        }
        assert!(rig.forward(&[&[f64::NAN]], false)[0].is_nan());
    }
}

#[test]
fn a_sealed_tensor_refuses_writes_and_shelves_each_form_once() {
    let mut tensor = Tensor::<f32>::zeroed(4).unwrap();
    tensor.seal();
    assert!(tensor.slice_mut(0, 1).is_err());
    let cache: &WeightCache = tensor.cache().unwrap();
    let form = |offset, len| {
        let source = tensor.slice(offset, 1).unwrap();
        cache
            .get(source, |value: &mut Buffer<f32>| value.reserve(len).map(drop))
            .map(|value| value.len())
    };
    assert!(form(0, usize::MAX).is_err());
    assert_eq!([form(0, 5), form(0, 6), form(1, 7)].map(Result::unwrap), [5, 5, 7]);
}
