//! The accuracy of the vectorised elementary functions.

use fastrand::Rng;
use firesteel::simd::{Isa, Real};

use crate::harness::{Rig, assert_close, everywhere, random, zip_with};

everywhere!(
    tanh_is_accurate_near_zero,
    sigmoid_is_accurate_far_into_its_tail,
    sigmoid_saturates_and_passes_nan
);

fn tanh_is_accurate_near_zero<T: Real>(isa: Isa, _: &mut Rng) {
    let x: Vec<f64> = (0..60).map(|power| 0.5f64.powi(power)).collect();
    let y =
        Rig::<T>::new(isa, 1, "activation", &[("size", 1.0), ("tanh", 1.0)]).forward(&[&x], false);
    assert_close::<T>(&zip_with(&x, &y, |x, y| y / x.tanh()), &[1.0; 60], 4.0, "relative error");
}

fn sigmoid_rig<T: Real>(isa: Isa) -> Rig<T> {
    Rig::new(isa, 1, "activation", &[("size", 1.0), ("sigmoid", 1.0)])
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

fn sigmoid_is_accurate_far_into_its_tail<T: Real>(isa: Isa, rng: &mut Rng) {
    let reach = if size_of::<T>() == 4 { 64.0 } else { 512.0 };
    for scale in [1.0, 8.0, reach] {
        let x: Vec<f64> = random(rng, 1003).iter().map(|x| x * scale).collect();
        for (x, y) in x.iter().zip(sigmoid_rig::<T>(isa).forward(&[&x], false)) {
            let error = (y / sigmoid(*x) - 1.0).abs();
            assert!(error < 4.0 * T::epsilon().widen(), "sigmoid({x}) is {y}");
        }
    }
}

fn sigmoid_saturates_and_passes_nan<T: Real>(isa: Isa, _: &mut Rng) {
    let x = [f64::NEG_INFINITY, -1e30, -800.0, 0.0, 800.0, 1e30, f64::INFINITY, f64::NAN];
    let y = sigmoid_rig::<T>(isa).forward(&[&x], false);
    assert!(
        y[..3].iter().all(|&y| (0.0..=2.0 * T::min_positive_value().widen()).contains(&y)),
        "{y:?}"
    );
    assert_eq!(y[3..7], [0.5, 1.0, 1.0, 1.0]);
    assert!(y[7].is_nan());
}
