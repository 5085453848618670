//! Layers that scale their input: by its own moments, by learned factors, or by a gate.

use fastrand::Rng;
use firesteel::simd::{Isa, Real};

use crate::harness::{Rig, assert_close, assert_follows, everywhere, random, zip_with};

everywhere!(layer_norm, scales, hard_curves, squeeze_excite, random_crop);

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

fn layer_norm<T: Real>(isa: Isa, rng: &mut Rng) {
    for (width, rows) in [(1, 2), (16, 1), (37, 600)] {
        let options = [("size", width as f64), ("eps", 0.01)];
        assert_follows(
            |threads| Rig::<T>::new(isa, threads, "layerNorm", &options),
            rng,
            rows * width,
            normalised,
        );
    }
    let mut fused =
        Rig::<T>::new(isa, 2, "sum+layerNorm", &[("size", 21.0), ("eps", 0.01), ("inputs", 2.0)]);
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

fn scales<T: Real>(isa: Isa, rng: &mut Rng) {
    let options = [("size", 19.0)];
    assert_follows(
        |threads| Rig::<T>::new(isa, threads, "scale", &options),
        rng,
        57,
        |x, factors| zip_with(x, &factors.repeat(3), |x, factor| x * factor),
    );
    assert_follows(
        |threads| Rig::<T>::new(isa, threads, "unitLength", &options),
        rng,
        57,
        |x, _| {
            let length = |row: &[f64]| row.iter().map(|x| x * x).sum::<f64>().sqrt();
            x.chunks(19).flat_map(|row| row.iter().map(move |x| x / length(row))).collect()
        },
    );
    assert_eq!(
        Rig::<T>::new(isa, 1, "unitLength", &options).forward(&[&[0.0; 19]], false),
        [0.0; 19]
    );
}

fn hard_sigmoid(x: f64) -> f64 {
    (x / 6.0 + 0.5).clamp(0.0, 1.0)
}

fn hard_curves<T: Real>(isa: Isa, _: &mut Rng) {
    let x = [-9.0, -3.0, -1.5, 0.0, 1.5, 3.0, 9.0];
    let sixth = 1.0 / 6.0;
    let cases = [
        ("hardsigmoid", x.map(hard_sigmoid), [0.0, 0.0, sixth, sixth, sixth, 0.0, 0.0]),
        ("hardswish", x.map(|x| x * hard_sigmoid(x)), [0.0, 0.0, 0.0, 0.5, 1.0, 1.0, 1.0]),
    ];
    for (kind, values, slopes) in cases {
        let mut rig = Rig::<T>::new(isa, 1, kind, &[("size", 7.0)]);
        let y = rig.forward(&[&x], true);
        assert_close::<T>(&y, &values, 2.0, kind);
        assert_close::<T>(&rig.backward(&[&x], &y, &[1.0; 7]).inputs[0], &slopes, 2.0, kind);
        assert!(rig.forward(&[&[f64::NAN; 7]], false)[0].is_nan());
    }
}

fn affine(weights: &[f64], inputs: &[f64]) -> Vec<f64> {
    let (matrix, biases) = weights.split_at(weights.len() / (inputs.len() + 1) * inputs.len());
    let dots = matrix
        .chunks(inputs.len())
        .map(|row| zip_with(row, inputs, |a, b| a * b).iter().sum::<f64>());
    dots.zip(biases).map(|(dot, bias)| dot + bias).collect()
}

fn squeeze_excite<T: Real>(isa: Isa, rng: &mut Rng) {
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

fn random_crop<T: Real>(isa: Isa, rng: &mut Rng) {
    let options = [("channels", 2.0), ("inputHeight", 20.0), ("inputWidth", 40.0), ("least", 0.5)];
    let exact = |x: &[f64], training| {
        Rig::<f64>::new(isa, 1, "randomCrop", &options).forward(&[x], training)
    };
    assert_follows(
        |threads| Rig::<T>::new(isa, threads, "randomCrop", &options),
        rng,
        3200,
        |x, _| exact(x, true),
    );

    // Each pixel holds its own line and column.
    let places =
        Vec::from_iter((0..800).flat_map(|at| [at / 40, at % 40]).map(f64::from)).repeat(40);
    assert_eq!(exact(&places, false), places);
    let spans = Vec::from_iter(
        exact(&places, true)
            .chunks(1600)
            .map(|y| [(y[1598] - y[0]) / 19.0, (y[1599] - y[1]) / 39.0]),
    );
    assert!(spans.iter().all(|[down, across]| (0.48..=1.0).contains(&(down * across.abs()))));
    assert!((10..30).contains(&spans.iter().filter(|span| span[1] < 0.0).count()));
}
