//! Convolution fused with max pooling, against the separate layers.

use fastrand::Rng;
use firesteel::simd::{Isa, Real};

use crate::harness::windows::{Side, options};
use crate::harness::{ACTIVATIONS, Rig, assert_close, everywhere, random};

everywhere!(convolution_with_pooling_matches_the_two_layers);

fn convolution_with_pooling_matches_the_two_layers<T: Real>(isa: Isa, rng: &mut Rng) {
    for case in 0..30 {
        let sides = [0, 1].map(|_| Side::random(rng, false));
        let windows = sides.map(|side| {
            let kernel = rng.usize(1..=side.output().min(3));
            Side::plain(side.output(), kernel, 0).strided(kernel)
        });
        let (inputs, outputs) = (rng.usize(1..=4), rng.usize(1..[70, 24][case / 2 % 2]));
        let rows = rng.usize(1..5) + [0, 32][case / 2 % 2];
        let sizes = [("outputs", outputs as f64), ("groups", 1.0), ("bias", f64::from(rng.bool()))];
        let convolving = [&options(inputs, sides)[..], &sizes, ACTIVATIONS[case % 5].0].concat();
        let pooling = options(outputs, windows);
        let names = Vec::from_iter(pooling.iter().map(|(name, _)| format!("pool.{name}")));
        let prefixed = names.iter().zip(&pooling).map(|(name, &(_, value))| (&name[..], value));
        let both = Vec::from_iter(prefixed.chain(convolving.iter().copied()));
        let mut fused = Rig::<T>::new(isa, 1 + case % 2, "pooledConv", &both);
        let mut conv = Rig::<T>::new(isa, 1, "conv", &convolving);
        let mut pool = Rig::<T>::new(isa, 1, "maxPool", &pooling);
        for spoiled in [false, true] {
            let weights = random(rng, conv.layer.sizes().weights);
            let mut x = random(rng, rows * conv.layer.sizes().inputs[0]);
            if spoiled {
                let at = rng.usize(..x.len());
                x[at] = f64::NAN;
            }
            fused.set_weights(&weights);
            conv.set_weights(&weights);
            let marked = |values: Vec<f64>| {
                Vec::from_iter(values.into_iter().map(|y| if y.is_nan() { -9.0 } else { y }))
            };
            let expected = marked(pool.forward(&[&conv.forward(&[&x], false)], false));
            let actual = marked(fused.forward(&[&x], false));
            assert_close::<T>(&actual, &expected, 8.0, &format!("{both:?}"));
            let alone = marked(fused.forward(&[&x[..x.len() / rows]], false));
            assert_eq!(alone, actual[..alone.len()], "a row's bits depend on its batch");
        }
    }
}
