//! Squeeze-and-excitation against its formula.

use fastrand::Rng;
use firesteel::simd::{Isa, Real};

use crate::harness::{Rig, assert_follows, everywhere, zip_with};
use crate::layers::activation::hard_sigmoid;

everywhere!(squeeze_excite_matches_the_reference);

fn affine(weights: &[f64], inputs: &[f64]) -> Vec<f64> {
    let (matrix, biases) = weights.split_at(weights.len() / (inputs.len() + 1) * inputs.len());
    let dots = matrix
        .chunks(inputs.len())
        .map(|row| zip_with(row, inputs, |a, b| a * b).iter().sum::<f64>());
    dots.zip(biases).map(|(dot, bias)| dot + bias).collect()
}

fn squeeze_excite_matches_the_reference<T: Real>(isa: Isa, rng: &mut Rng) {
    let options = [("channels", 19.0), ("pixels", 2.0), ("reduced", 33.0)];
    assert_follows(
        |threads| Rig::<T>::new(isa, threads, "squeezeExcite", &options),
        rng,
        4 * 38,
        |x, weights| {
            let gated = |image: &[f64]| {
                let means = zip_with(&image[..19], &image[19..], |a, b| (a + b) / 2.0);
                let hidden =
                    Vec::from_iter(affine(&weights[..660], &means).iter().map(|sum| sum.max(0.0)));
                zip_with(image, &affine(&weights[660..], &hidden).repeat(2), |x, sum| {
                    x * hard_sigmoid(sum)
                })
            };
            x.chunks(38).flat_map(gated).collect()
        },
    );
}
