//! Layers that work on each pixel's channels: batch norm, LRN, softmax and concat.

use fastrand::Rng;
use firesteel::simd::{Isa, Real};

use crate::allocation::assert_steady;
use crate::harness::{ACTIVATIONS, Rig, assert_close, everywhere, narrow, random, widen, zip_with};

everywhere!(
    batch_norm_matches_the_reference_whatever_the_mean,
    batch_norm_merges_every_batch_exactly,
    batch_norm_treats_a_lone_value_as_in_inference,
    local_response_norm_matches_the_reference,
    softmax_matches_the_reference,
    concat_interleaves_and_splits,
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

/// Checks a layer that maps each pixel by `reference`; `slope(x, i, j)` is `dy[j] / dx[i]`.
fn check_pixels<T: Real>(
    mut rig: Rig<T>,
    rng: &mut Rng,
    channels: usize,
    reference: impl Fn(&[f64], usize) -> f64,
    slope: impl Fn(&[f64], usize, usize) -> f64,
) {
    for rows in [1, 3] {
        let len = rows * rig.layer.sizes().output;
        let (x, dy): (Vec<f64>, _) =
            (random(rng, len).iter().map(|x| 8.0 * x).collect(), random(rng, len));
        let y = rig.forward(&[&x], true);
        let (mut expected, mut dx) = (vec![], vec![]);
        for (x, dy) in x.chunks(channels).zip(dy.chunks(channels)) {
            expected.extend((0..channels).map(|j| reference(x, j)));
            dx.extend(
                (0..channels).map(|i| (0..channels).map(|j| dy[j] * slope(x, i, j)).sum::<f64>()),
            );
        }
        assert_close::<T>(&y, &expected, 16.0, &format!("{channels} channels"));
        assert_close::<T>(
            &rig.backward(&[&x], &y, &dy).inputs[0],
            &dx,
            16.0,
            &format!("{channels} channels"),
        );
    }
}

fn local_response_norm_matches_the_reference<T: Real>(isa: Isa, rng: &mut Rng) {
    for channels in 1..=35 {
        let (size, alpha, beta, k) = (rng.usize(1..8), rng.f64(), rng.f64(), 0.5 + rng.f64());
        let pixels = if channels == 7 { 500.0 } else { 2.0 };
        let options = [
            ("channels", channels as f64),
            ("pixels", pixels),
            ("size", size as f64),
            ("alpha", alpha),
            ("beta", beta),
            ("k", k),
        ];
        let window = |j: usize| j.saturating_sub(size / 2)..channels.min(j + (size - 1) / 2 + 1);
        let base = |x: &[f64], j| {
            k + alpha / size as f64 * x[window(j)].iter().map(|x| x * x).sum::<f64>()
        };
        let slope = |x: &[f64], i: usize, j: usize| {
            let shared = f64::from(window(j).contains(&i)) * 2.0 * alpha / size as f64 * x[i];
            base(x, j).powf(-beta) * (f64::from(i == j) - beta * x[j] * shared / base(x, j))
        };
        let rig = Rig::<T>::new(isa, 2, "localResponseNorm", &options);
        check_pixels(rig, rng, channels, |x, j| x[j] * base(x, j).powf(-beta), slope);
    }
}

fn softmax_matches_the_reference<T: Real>(isa: Isa, rng: &mut Rng) {
    let softmax = |x: &[f64], j: usize| x[j].exp() / x.iter().map(|x| x.exp()).sum::<f64>();
    for channels in 1..=20 {
        let pixels = if channels == 7 { 900.0 } else { 2.0 };
        let rig =
            Rig::<T>::new(isa, 2, "softmax", &[("channels", channels as f64), ("pixels", pixels)]);
        check_pixels(rig, rng, channels, softmax, |x, i, j| {
            softmax(x, j) * (f64::from(i == j) - softmax(x, i))
        });
    }
}

fn concat_interleaves_and_splits<T: Real>(isa: Isa, rng: &mut Rng) {
    let options = [("inputs", 2.0), ("pixels", 3000.0), ("channels0", 3.0), ("channels1", 17.0)];
    let mut rig = Rig::<T>::new(isa, 2, "concat", &options);
    let (a, b) = (random(rng, 3 * 3000 * 3), random(rng, 3 * 3000 * 17));
    let y = rig.forward(&[&a, &b], true);
    assert_eq!(
        y,
        a.chunks(3).zip(b.chunks(17)).flat_map(|(a, b)| [a, b].concat()).collect::<Vec<_>>()
    );
    assert_eq!(rig.backward(&[&a, &b], &y, &y).inputs, [a, b]);
}

#[test]
fn batch_norm_allocates_in_its_first_step_alone() {
    for kind in ["batchNorm", "batchNorm+sum"] {
        assert_steady(
            kind,
            &[("channels", 20.0), ("pixels", 9.0), ("eps", EPS), ("momentum", 0.1)],
        );
    }
}
