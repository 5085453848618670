use fastrand::Rng;
use firesteel::cpu::{Cpu, drain_into};
use firesteel::simd::{Isa, Real};

use crate::harness::{Rig, everywhere, narrow, random};

everywhere!(
    sigmoid_is_accurate_far_into_its_tail,
    sigmoid_saturates_and_passes_nan,
    draining_adds_in_double_and_zeroes,
);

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

fn draining_adds_in_double_and_zeroes<T: Real>(isa: Isa, rng: &mut Rng) {
    let values = random(rng, 70_001);
    let (mut source, mut totals) = (narrow::<T>(&values), vec![1e6; values.len()]);
    drain_into(&Cpu::new(isa, 2).unwrap(), &mut source, &mut totals);
    assert!(totals.iter().zip(&values).all(|(total, value)| *total == 1e6 + value));
    assert!(source.iter().all(|value| *value == T::ZERO));
}
