//! Batch norm against its formulas, and its fused forms against the separate layers.

use fastrand::Rng;
use firesteel::simd::{Isa, Real};

use crate::harness::allocation::assert_steady;
use crate::harness::windows::{Side, options};
use crate::harness::{
    ACTIVATIONS, Rig, assert_close, everywhere, narrow, random, whole, widen, zip_with,
};

everywhere!(
    batch_norm_matches_the_reference_whatever_the_mean,
    batch_norm_merges_every_batch_exactly,
    batch_norm_treats_a_lone_value_as_in_inference,
    batch_norm_with_a_sum_gives_the_bits_of_the_two_layers,
    batch_norm_with_pooling_matches_the_two_layers
);

const EPS: f64 = 1e-3;

fn batch_norm<T: Real>(isa: Isa, channels: usize, pixels: usize, more: &[(&str, f64)]) -> Rig<T> {
    let options = [("channels", channels as f64), ("pixels", pixels as f64), ("eps", EPS)];
    let keeps_batches = more.contains(&("keepsBatches", 1.0));
    let more = &[more, if keeps_batches { &[] } else { &[("momentum", 0.25)] }].concat();
    let mut rig = Rig::new(isa, 3, "batchNorm", &[&options[..], more].concat());
    rig.state[channels..2 * channels].fill(1.0);
    rig.set_weights(&vec![1.0; 2 * channels]);
    rig
}

fn channel(values: &[f64], channels: usize, c: usize) -> Vec<f64> {
    values[c..].iter().step_by(channels).copied().collect()
}

fn mean(values: &[f64]) -> f64 {
    values[0] + values.iter().map(|x| x - values[0]).sum::<f64>() / values.len() as f64
}

/// The mean and the biased variance.
fn moments(values: &[f64]) -> (f64, f64) {
    let centre = mean(values);
    (centre, mean(&zip_with(values, values, |x, _| (x - centre).powi(2))))
}

fn batch_norm_matches_the_reference_whatever_the_mean<T: Real>(isa: Isa, rng: &mut Rng) {
    for case in 0..20 {
        let (channels, pixels) = [(20, 900), (259, 1), (1, 300)]
            .get(case)
            .copied()
            .unwrap_or((rng.usize(1..40), rng.usize(1..30)));
        let (named, value, slope) = ACTIVATIONS[case % 5];
        let mut rig = batch_norm::<T>(isa, channels, pixels, named);
        for (rows, offset) in [(3, 0.0), (7, 1e4)] {
            let len = rows * pixels * channels;
            let x = widen(&narrow::<T>(&zip_with(&random(rng, len), &random(rng, len), |a, b| {
                offset + a + b
            })));
            let (w, dy, before) = (random(rng, 2 * channels), random(rng, len), rig.state.clone());
            rig.set_weights(&w);
            let y = rig.forward(&[&x], true);
            let actual = rig.backward(&[&x], &y, &dy);
            let scored = rig.forward(&[&x], false);
            // The reference's own mean is rounded at the offset's scale.
            let roundings = if size_of::<T>() == 8 { 256.0 + 64.0 * offset } else { 256.0 };
            let check = |actual: &[f64], expected: &[f64], what: &str| {
                assert_close::<T>(
                    actual,
                    expected,
                    roundings,
                    &format!("{what}, case {case}, offset {offset}"),
                );
            };
            for c in 0..channels {
                let (x, n) = (channel(&x, channels, c), (rows * pixels) as f64);
                let (centre, variance) = moments(&x);
                let inverse = 1.0 / (variance + EPS).sqrt();
                let unit = zip_with(&x, &x, |x, _| (x - centre) * inverse);
                let z = zip_with(&unit, &unit, |unit, _| unit * w[c] + w[channels + c]);
                check(&channel(&y, channels, c), &zip_with(&z, &z, |z, _| value(z)), "output");

                let dz = zip_with(&z, &channel(&dy, channels, c), |z, dy| dy * slope(z));
                let (plain, weighted) = (mean(&dz), mean(&zip_with(&dz, &unit, |a, b| a * b)));
                let dx = zip_with(&dz, &unit, |dz, unit| {
                    w[c] * inverse * (dz - plain - unit * weighted)
                });
                check(&channel(&actual.inputs[0], channels, c), &dx, "input gradient");
                check(
                    &[actual.weights[c] / n, actual.weights[channels + c] / n],
                    &[weighted, plain],
                    "weight gradient",
                );

                let kept = [
                    0.75 * before[c] + 0.25 * centre,
                    0.75 * before[channels + c] + 0.25 * variance * n / (n - 1.0),
                ];
                check(&rig.state[c..=c], &kept[..1], "running mean");
                check(&rig.state[channels + c..=channels + c], &kept[1..], "running variance");
                let inferred = |x: f64, _| {
                    (x - rig.state[c]) / (rig.state[channels + c] + EPS).sqrt() * w[c]
                        + w[channels + c]
                };
                let expected = zip_with(&x, &x, inferred);
                let scale = expected.iter().fold(1.0, |scale: f64, z| scale.max(z.abs()));
                let errors = zip_with(&channel(&scored, channels, c), &expected, |y, z| {
                    (y - value(z)) / scale
                });
                check(&errors, &vec![0.0; errors.len()], "inference");
            }
        }
    }
}

fn batch_norm_merges_every_batch_exactly<T: Real>(isa: Isa, rng: &mut Rng) {
    let mut rig = batch_norm::<T>(isa, 3, 1, &[("keepsBatches", 1.0)]);
    // Whatever the last epoch left is replaced.
    rig.state[..6].fill(f64::NAN);
    let mut all = vec![];
    for rows in [40, 1, 7, 1] {
        let x = random(rng, 3 * rows);
        rig.forward(&[&x], true);
        all.extend(x);
    }
    for c in 0..3 {
        let (centre, variance) = moments(&channel(&all, 3, c));
        let kept = [rig.state[c], rig.state[3 + c], rig.state[6] - 49.0];
        assert_close::<T>(
            &kept,
            &[centre, variance * 49.0 / 48.0, 0.0],
            16.0,
            "the epoch's moments",
        );
    }
}

fn batch_norm_treats_a_lone_value_as_in_inference<T: Real>(isa: Isa, _: &mut Rng) {
    for keeps_batches in [0.0, 1.0] {
        let mut rig = batch_norm::<T>(isa, 1, 1, &[("keepsBatches", keeps_batches)]);
        let (y, inverse) = (rig.forward(&[&[3.0]], true), 1.0 / (1.0 + EPS).sqrt());
        let gradients = rig.backward(&[&[3.0]], &y, &[2.0]);
        assert_eq!(rig.state[..2], [0.0, 1.0]);
        let expected = [3.0 * inverse + 1.0, 2.0 * inverse, 6.0 * inverse, 2.0];
        assert_close::<T>(
            &[y, gradients.inputs[0].clone(), gradients.weights].concat(),
            &expected,
            4.0,
            "one row",
        );
    }
}

#[test]
fn batch_norm_allocates_in_its_first_step_alone() {
    for kind in ["batchNorm", "residualBatchNorm"] {
        assert_steady(
            kind,
            &[("channels", 20.0), ("pixels", 9.0), ("eps", EPS), ("momentum", 0.1)],
        );
    }
}

fn batch_norm_with_a_sum_gives_the_bits_of_the_two_layers<T: Real>(isa: Isa, rng: &mut Rng) {
    // The last has several stretches of lines in a part.
    let shapes = [(1, 5, 1), (3, 19, 7), (2, 300, 1), (4, 64, 9), (9, 8, 555)];
    for ((rows, channels, pixels), (activation, ..)) in shapes.into_iter().zip(ACTIVATIONS) {
        for frozen in [0, 1] {
            let sizes = [("channels", channels), ("pixels", pixels), ("frozen", frozen)];
            let sizes = sizes.map(|(name, size)| (name, size as f64));
            let plain = [&sizes[..], &[("eps", 1e-3), ("momentum", 0.25)]].concat();
            let activated = [&plain, activation].concat();
            let adding =
                [&[("size", (channels * pixels) as f64), ("inputs", 2.0)], activation].concat();
            let mut joined = Rig::<T>::new(isa, 2, "residualBatchNorm", &activated);
            let mut norm = Rig::<T>::new(isa, 1, "batchNorm", &plain);
            let mut sum = Rig::<T>::new(isa, 1, "sum", &adding);
            let [x, shortcut, dy] = [(); 3].map(|()| random(rng, rows * channels * pixels));
            let weights = random(rng, 2 * channels);
            for rig in [&mut joined, &mut norm] {
                rig.set_weights(&weights);
                rig.state.fill(0.5);
            }

            let normalised = norm.forward(&[&x], true);
            let y = sum.forward(&[&normalised, &shortcut], true);
            let terms = sum.backward(&[&normalised, &shortcut], &y, &dy).inputs;
            let expected = norm.backward(&[&x], &normalised, &terms[0]);

            assert_eq!(joined.forward(&[&x, &shortcut], true), y, "{activated:?}");
            let actual = joined.backward(&[&x, &shortcut], &y, &dy);
            assert_eq!(actual.inputs, [&expected.inputs[0][..], &terms[1]], "{activated:?}");
            assert_eq!((actual.weights, &joined.state), (expected.weights, &norm.state));
        }
    }
}

fn batch_norm_options(channels: usize, side: Side) -> Vec<(&'static str, f64)> {
    let more = [("pixels", side.input.pow(2) as f64), ("eps", 1e-3), ("momentum", 0.25)];
    [&options(channels, [side; 2])[..], &more].concat()
}

fn batch_norm_with_pooling_matches_the_two_layers<T: Real>(isa: Isa, rng: &mut Rng) {
    for case in 0..12 {
        // The first batch is too large for its winners to be kept.
        let (channels, rows, side) = match case {
            0 if isa == Isa::supported()[0] => (67, 10, Side::plain(41, 2, 0)),
            _ => (rng.usize(1..40), 3, Side::random(rng, true)),
        };
        let options = batch_norm_options(channels, side);
        let (pooling, normalising) = options.split_at(options.len() - 3);
        let mut joined = Rig::<T>::new(isa, 2, "pooledBatchNorm", &options);
        let mut norm = Rig::<T>::new(isa, 2, "batchNorm", &[&pooling[..1], normalising].concat());
        let mut pool = Rig::<T>::new(isa, 2, "maxPool", pooling);
        let sizes = joined.layer.sizes();
        // Whole numbers tie exactly or differ clearly, so both ways pick the same winners.
        let x = whole(rng, rows * sizes.inputs[0]);
        let (w, dy) = (random(rng, sizes.weights), random(rng, rows * sizes.output));
        joined.set_weights(&w);
        norm.set_weights(&w);

        let normalised = norm.forward(&[&x], true);
        let expected = pool.forward(&[&normalised], true);
        let between = pool.backward(&[&normalised], &expected, &dy);
        let gradients = norm.backward(&[&x], &normalised, &between.inputs[0]);

        let y = joined.forward(&[&x], true);
        let actual = joined.backward(&[&x], &y, &dy);
        let what = format!("{options:?}");
        assert_close::<T>(&y, &expected, 4.0, &what);
        assert_close::<T>(&actual.inputs[0], &gradients.inputs[0], 256.0, &what);
        assert_close::<T>(&actual.weights, &gradients.weights, 256.0, &what);
    }
}

#[test]
fn batch_norm_with_pooling_finds_places_that_a_float_cannot_count() {
    // The windows are the four corners. The last starts at an odd place above 2²⁴.
    let (channels, side) = (17, Side::plain(1000, 1, 0).strided(999));
    let options = [&batch_norm_options(channels, side)[..], &[("frozen", 1.0)]].concat();
    let mut rig = Rig::<f32>::new(Isa::supported()[0], 1, "pooledBatchNorm", &options);
    rig.set_weights(&vec![1.0; 2 * channels]);
    let x = vec![0.0; rig.layer.sizes().inputs[0]];
    let y = rig.forward(&[&x], true);
    let dx = rig.backward(&[&x], &y, &vec![1.0; y.len()]).inputs.remove(0);
    let reached = Vec::from_iter((0..dx.len()).filter(|&at| dx[at] != 0.0));
    let corners = [0, 999, 999_000, 999_999].map(|pixel| pixel * channels..(pixel + 1) * channels);
    assert_eq!(reached, Vec::from_iter(corners.into_iter().flatten()));
}
