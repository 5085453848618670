//! The rounding error of Winograd's method, and the layers that use it.

use fastrand::Rng;
use firesteel::simd::{Isa, Real};

use super::convolve;
use crate::harness::allocation::assert_steady;
use crate::harness::windows::{Side, options};
use crate::harness::{ACTIVATIONS, Rig, assert_close, everywhere, random, whole};

everywhere!(winograd_stays_within_its_bound);

/// Asserts that a convolution takes Winograd's method in float, and direct sums in double. On small
/// whole numbers direct sums are exact, whereas Winograd's transforms round.
pub fn assert_winograd_in_float_alone<T: Real>(isa: Isa, rng: &mut Rng, options: &[(&str, f64)]) {
    let linear = Vec::from_iter(options.iter().copied().filter(|option| option.0 != "tanh"));
    let mut rig = Rig::<T>::new(isa, 1, "conv", &linear);
    let sizes = rig.layer.sizes();
    rig.set_weights(&whole(rng, sizes.weights));
    let is_exact =
        rig.forward(&[&whole(rng, sizes.inputs[0])], true).iter().all(|y| y.fract() == 0.0);
    assert_eq!(is_exact, size_of::<T>() == 8, "{options:?}");
}

/// The bound that the docs state. In double these layers run directly, and meet it too.
fn winograd_stays_within_its_bound<T: Real>(isa: Isa, rng: &mut Rng) {
    // Whole tiles, ragged ones, each padding, several slabs, and several chunks.
    let cases = [
        (3, 2, 32, 48, [(8, 1), (4, 1)]),
        (3, 3, 43, 37, [(9, 0), (6, 2)]),
        (3, 1, 272, 32, [(3, 1), (7, 1)]),
        (3, if isa == Isa::supported()[0] { 5 } else { 1 }, 32, 32, [(39, 1), (40, 1)]),
        (5, 3, 20, 50, [(12, 0), (12, 0)]),
        (5, 2, 33, 17, [(7, 2), (3, 4)]),
        // Outputs with far fewer tiles than their inputs, whose gradient takes the other way.
        (3, 4, 48, 35, [(6, 0), (7, 1)]),
        (3, 2, 35, 48, [(10, 0), (6, 0)]),
        (5, if isa == Isa::supported()[0] { 110 } else { 1 }, 17, 33, [(8, 0), (5, 1)]),
        (5, 4, 33, 17, [(6, 1), (7, 0)]),
    ];
    for (case, (kernel, rows, inputs, outputs, sides)) in cases.into_iter().enumerate() {
        let (sides, bias) =
            (sides.map(|(input, padding)| Side::plain(input, kernel, padding)), case != 1);
        let activation = ACTIVATIONS[if case == 2 { 3 } else { 0 }];
        let sizes = [("outputs", outputs as f64), ("groups", 1.0), ("bias", f64::from(bias))];
        let options = [&options(inputs, sides)[..], &sizes, activation.0].concat();
        assert_winograd_in_float_alone::<T>(isa, rng, &options);
        let mut rigs = [1, 3].map(|threads| Rig::<T>::new(isa, threads, "conv", &options));
        let sizes = rigs[0].layer.sizes();
        let [mut w, x, dy] = [sizes.weights, rows * sizes.inputs[0], rows * sizes.output]
            .map(|len| random(rng, len));
        w.iter_mut().for_each(|weight| *weight /= 16.0);
        let expected = convolve(sides, [1, inputs, outputs], bias, activation, [&w, &x, &dy]);
        let outputs = rigs.each_mut().map(|rig| {
            rig.set_weights(&w);
            rig.adds = case % 2 == 1;
            let y = rig.forward(&[&x], true);
            let gradients = rig.backward(&[&x], &y, &dy);
            for (actual, expected) in
                [&y, &gradients.inputs[0], &gradients.weights].iter().zip(&expected)
            {
                assert_close::<T>(actual, expected, 80.0, &format!("{options:?}"));
            }
            y
        });
        assert!(outputs[0] == outputs[1], "threads changed the output");
    }
}

/// The figures that the docs state. Whatever stays in float keeps float's bound.
#[test]
fn winograd_in_bfloat16_rounds_only_small_filters() {
    let rng = &mut Rng::with_seed(5);
    // Odd counts of tiles, halves that are no whole vectors, several slabs, and the transposed way.
    let cases = [
        (3, 1, 32, 32, [(12, 1), (11, 1)], [true, true]),
        (3, 3, 43, 38, [(9, 0), (6, 2)], [true, true]),
        (3, 1, 32, 802, [(3, 1), (7, 1)], [true, true]),
        (3, 1, 802, 32, [(3, 1), (7, 1)], [true, true]),
        (3, 2, 512, 64, [(4, 1), (4, 1)], [true, true]),
        (3, 3, 35, 48, [(10, 0), (6, 0)], [true, true]),
        (3, 2, 48, 37, [(8, 1), (8, 1)], [false, true]),
        (5, 1, 20, 50, [(12, 0), (12, 0)], [false, false]),
    ];
    for isa in crate::harness::bfloat16_isas() {
        for (case, (kernel, rows, inputs, outputs, sides, rounded)) in cases.into_iter().enumerate()
        {
            let sides = sides.map(|(input, padding)| Side::plain(input, kernel, padding));
            let sizes = [("outputs", outputs as f64), ("groups", 1.0)];
            let options = [&options(inputs, sides)[..], &sizes].concat();
            let mut rig = Rig::<f32>::new(isa, 1 + case % 3, "conv", &options);
            let sizes = rig.layer.sizes();
            let [w, x, dy] = [sizes.weights, rows * sizes.inputs[0], rows * sizes.output]
                .map(|len| random(rng, len));
            let expected =
                convolve(sides, [1, inputs, outputs], false, ACTIVATIONS[0], [&w, &x, &dy]);
            rig.set_weights(&w);
            rig.adds = case % 2 == 1;
            let y = rig.forward(&[&x], true);
            let gradients = rig.backward(&[&x], &y, &dy);
            let in_integers = kernel == 3 && inputs % 2 == 0 && isa.pairs_integers();
            let of_outputs = if in_integers { 1e-4..0.003 } else { 0.0..1e-5 };
            let [of_inputs, of_weights] =
                rounded.map(|rounded| if rounded { 0.002..0.015 } else { 0.0..1e-5 });
            let results = [
                (&y, of_outputs),
                (&gradients.inputs[0], of_inputs),
                (&gradients.weights, of_weights),
            ];
            for ((actual, allowed), expected) in results.into_iter().zip(&expected) {
                let error = relative_error(actual, expected);
                assert!(allowed.contains(&error), "{isa:?}, case {case}: off by {error}");
            }
        }
    }
}

/// The root mean square of the errors, over that of the expected values.
fn relative_error(actual: &[f64], expected: &[f64]) -> f64 {
    let errors = actual.iter().zip(expected).map(|(a, b)| (a - b).powi(2));
    (errors.sum::<f64>() / expected.iter().map(|b| b * b).sum::<f64>()).sqrt()
}

/// Equal values make a tile and a filter parallel, which gives the largest sums that their lengths
/// allow. One value alone gives the largest integers.
#[test]
fn integers_do_not_overflow_and_leave_other_images_alone() {
    let (channels, sides) = (64, [Side::plain(8, 3, 1); 2]);
    let options = [&options(channels, sides)[..], &[("outputs", 64.0), ("groups", 1.0)]].concat();
    let spaced = |len: usize, every: usize| (0..len).map(move |at| f64::from(at % every == 0));
    let (image, filter) = (64 * channels, 9 * channels);
    let x = Vec::from_iter([1, channels, image].into_iter().flat_map(|every| spaced(image, every)));
    let w = Vec::from_iter((0..64).flat_map(|output| spaced(filter, [1, 9, filter][output % 3])));
    let [expected, ..] = convolve(sides, [1, channels, 64], false, ACTIVATIONS[0], [&w, &x, &x]);
    for isa in crate::harness::bfloat16_isas().into_iter().filter(|isa| isa.pairs_integers()) {
        let mut rig = Rig::<f32>::new(isa, 2, "conv", &options);
        rig.set_weights(&w);
        let y = rig.forward(&[&x], true);
        for (actual, expected) in y.chunks(image).zip(expected.chunks(image)) {
            let error = relative_error(actual, expected);
            assert!(error < 0.003, "{isa:?}: off by {error}");
        }
        let others = [0.0, f64::NAN, f64::INFINITY].map(|value| vec![value; image]).concat();
        let beside = rig.forward(&[&[&others[..], &x].concat()], true);
        assert!(beside[..image].iter().all(|&y| y == 0.0) && beside[3 * image..] == y);
        assert!(beside[image..3 * image].iter().all(|y| y.is_nan()));
        rig.set_weights(&[&[f64::NAN], &w[1..]].concat());
        assert!(rig.forward(&[&x], true).iter().step_by(64).all(|y| y.is_nan()));
    }
}

#[test]
fn a_few_images_get_the_bits_that_they_have_in_a_batch() {
    let mut rng = Rng::with_seed(5);
    // The first has two slabs, and outputs that end within a vector. The second has one tile.
    for (channels, outputs, side) in
        [(400, 75, Side::plain(7, 3, 1)), (150, 200, Side::plain(3, 3, 1))]
    {
        let sizes = [("outputs", outputs as f64), ("groups", 1.0), ("bias", 1.0), ("relu", 1.0)];
        let options = [&options(channels, [side; 2])[..], &sizes].concat();
        for isa in crate::harness::tested_isas() {
            let mut rig = Rig::<f32>::new(isa, 2, "conv", &options);
            let sizes = rig.layer.sizes();
            rig.set_weights(&random(&mut rng, sizes.weights));
            let x = random(&mut rng, 9 * sizes.inputs[0]);
            let batch = rig.forward(&[&x], false);
            for rows in [1, 2, 5] {
                let few = rig.forward(&[&x[..rows * sizes.inputs[0]]], false);
                assert!(few == batch[..few.len()], "{rows} rows on {}", isa.name());
            }
        }
    }
}

#[test]
fn winograd_allocates_in_its_first_step_alone() {
    let sizes = [("outputs", 48.0), ("groups", 1.0), ("bias", 1.0)];
    assert_steady("conv", &[&options(32, [Side::plain(8, 3, 1); 2])[..], &sizes].concat());
}
