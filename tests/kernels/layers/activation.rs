//! Activations and softmax against their definitions.

use std::f64::consts::{FRAC_1_SQRT_2, TAU};

use fastrand::Rng;
use firesteel::simd::{Isa, Real};

use crate::harness::pixels::check_pixels;
use crate::harness::{ACTIVATIONS, Activation, Rig, assert_close, everywhere, random, zip_with};

everywhere!(
    softmax_matches_the_reference,
    activations_match_their_definitions,
    hard_sigmoid_and_hard_swish_match_their_definitions
);

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

fn normal_cdf(x: f64) -> f64 {
    libm::erfc(-x * FRAC_1_SQRT_2) / 2.0
}

fn activations_match_their_definitions<T: Real>(isa: Isa, rng: &mut Rng) {
    let gelu: Activation =
        (&[], |x| x * normal_cdf(x), |x| normal_cdf(x) + x * (-x * x / 2.0).exp() / TAU.sqrt());
    let silu: Activation = (&[], |x| x * sigmoid(x), |x| sigmoid(x) * (1.0 + x * sigmoid(-x)));
    let mish: Activation = (
        &[],
        |x| x * x.exp().ln_1p().tanh(),
        |x| x.exp().ln_1p().tanh() + x * sigmoid(x) / x.exp().ln_1p().cosh().powi(2),
    );
    let selu: Activation = (
        &[],
        |x| if x > 0.0 { 1.0507009873554805 * x } else { 1.7580993408473766 * x.exp_m1() },
        |x| if x > 0.0 { 1.0507009873554805 } else { 1.7580993408473766 * x.exp() },
    );
    let curves = [("gelu", gelu), ("silu", silu), ("mish", mish), ("selu", selu)];
    let mirror: Activation =
        (&[("negativeSlope", -1.0)], f64::abs, |x| if x > 0.0 { 1.0 } else { -1.0 });
    let plain =
        ACTIVATIONS.into_iter().chain([mirror]).map(|activation| ("activation", activation));
    for (kind, (named, value, slope)) in plain.chain(curves) {
        let mut rig = Rig::<T>::new(isa, 2, kind, &[&[("size", 1.0)][..], named].concat());
        for (len, scale) in (1..20).map(|len| (len, 4.0)).chain([(70_001, 1.0), (500, 64.0)]) {
            let (x, dy): (Vec<f64>, _) =
                (random(rng, len).iter().map(|x| x * scale).collect(), random(rng, len));
            let y = rig.forward(&[&x], true);
            assert_close::<T>(
                &y,
                &zip_with(&x, &x, |x, _| value(x)),
                4.0,
                &format!("{kind} {named:?}"),
            );
            let dx = zip_with(&x, &dy, |x, dy| dy * slope(x));
            assert_close::<T>(
                &rig.backward(&[&x], &y, &dy).inputs[0],
                &dx,
                8.0,
                &format!("{kind} {named:?}"),
            );
        }
        assert!(rig.forward(&[&[f64::NAN]], false)[0].is_nan(), "{kind} {named:?} loses NaN");
    }
}

pub fn hard_sigmoid(x: f64) -> f64 {
    (x / 6.0 + 0.5).clamp(0.0, 1.0)
}

fn hard_sigmoid_and_hard_swish_match_their_definitions<T: Real>(isa: Isa, _: &mut Rng) {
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
