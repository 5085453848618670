//! Layer norm against its formula, alone and fused with a sum.

use fastrand::Rng;
use firesteel::simd::{Isa, Real};

use crate::harness::{Rig, assert_follows, everywhere, random, zip_with};

everywhere!(layer_norm_matches_the_reference_alone_and_after_a_sum);

fn normalised(x: &[f64], weights: &[f64]) -> Vec<f64> {
    let width = weights.len() / 2;
    let each = |row: &[f64]| {
        let mean = row.iter().sum::<f64>() / width as f64;
        let variance = row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / width as f64;
        Vec::from_iter((0..width).map(|at| {
            (row[at] - mean) / (variance + 0.01).sqrt() * weights[at] + weights[width + at]
        }))
    };
    x.chunks(width).flat_map(each).collect()
}

fn layer_norm_matches_the_reference_alone_and_after_a_sum<T: Real>(isa: Isa, rng: &mut Rng) {
    for (width, rows) in [(1, 2), (16, 1), (37, 600)] {
        let options = [("size", width as f64), ("eps", 0.01)];
        assert_follows(
            |threads| Rig::<T>::new(isa, threads, "layerNorm", &options),
            rng,
            rows * width,
            normalised,
        );
    }
    let mut fused = Rig::<T>::new(
        isa,
        2,
        "residualLayerNorm",
        &[("size", 21.0), ("eps", 0.01), ("inputs", 2.0)],
    );
    let mut plain = Rig::<T>::new(isa, 1, "layerNorm", &[("size", 21.0), ("eps", 0.01)]);
    let [a, b, dy, weights] = [63, 63, 63, 42].map(|len| random(rng, len));
    let sum = zip_with(&a, &b, |a, b| a + b);
    fused.set_weights(&weights);
    plain.set_weights(&weights);
    let y = fused.forward(&[&a, &b], true);
    assert_eq!(y, plain.forward(&[&sum], true));
    let (both, one) = (fused.backward(&[&a, &b], &y, &dy), plain.backward(&[&sum], &y, &dy));
    assert_eq!((both.inputs, both.weights), (vec![one.inputs[0].clone(); 2], one.weights));
}
