use std::f64::consts::{FRAC_1_SQRT_2, TAU};

use fastrand::Rng;
use firesteel::cpu::{Cpu, add_into};
use firesteel::simd::{Isa, Real, transpose};

use crate::harness::{
    ACTIVATIONS, Activation, Rig, assert_close, everywhere, narrow, random, whole, widen, zip_with,
};

everywhere!(
    activations_match_their_definitions,
    tanh_is_accurate_near_zero,
    sums_match_with_each_activation,
    products_match_even_where_a_factor_is_zero,
    flatten_copies,
    dropout_keeps_its_share_and_repeats_by_seed,
    tensors_add_and_transpose,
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

fn tanh_is_accurate_near_zero<T: Real>(isa: Isa, _: &mut Rng) {
    let x: Vec<f64> = (0..60).map(|power| 0.5f64.powi(power)).collect();
    let y =
        Rig::<T>::new(isa, 1, "activation", &[("size", 1.0), ("tanh", 1.0)]).forward(&[&x], false);
    assert_close::<T>(&zip_with(&x, &y, |x, y| y / x.tanh()), &[1.0; 60], 4.0, "relative error");
}

fn sums_match_with_each_activation<T: Real>(isa: Isa, rng: &mut Rng) {
    for (len, (named, value, slope)) in [1, 70_001, 9, 16, 33].into_iter().zip(ACTIVATIONS) {
        let mut rig =
            Rig::<T>::new(isa, 2, "sum", &[&[("size", 1.0), ("inputs", 3.0)][..], named].concat());
        let (a, b, dy) = (whole(rng, len), whole(rng, len), random(rng, len));
        let (y, z) = (rig.forward(&[&a, &b, &a], true), zip_with(&a, &b, |a, b| 2.0 * a + b));
        assert_close::<T>(&y, &zip_with(&z, &z, |z, _| value(z)), 4.0, "the sum");
        for dx in rig.backward(&[&a, &b, &a], &y, &dy).inputs {
            assert_close::<T>(&dx, &zip_with(&z, &dy, |z, dy| dy * slope(z)), 8.0, "its gradient");
        }
    }
}

fn products_match_even_where_a_factor_is_zero<T: Real>(isa: Isa, rng: &mut Rng) {
    for (len, count) in [(1, 2), (70_001, 2), (200, 3), (333, 5)] {
        let mut rig = Rig::<T>::new(isa, 2, "product", &[("size", 1.0), ("inputs", count as f64)]);
        let (factors, dy) = (Vec::from_iter((0..count).map(|_| whole(rng, len))), whole(rng, len));
        let inputs = Vec::from_iter(factors.iter().map(Vec::as_slice));
        let y = rig.forward(&inputs, true);
        assert!((0..len).all(|at| y[at] == factors.iter().map(|x| x[at]).product::<f64>()));
        for (index, dx) in rig.backward(&inputs, &y, &dy).inputs.iter().enumerate() {
            // The product is linear in each factor, so a finite difference is exact.
            let (mut moved, raised) = (inputs.clone(), zip_with(inputs[index], &y, |x, _| x + 1.0));
            moved[index] = &raised;
            let slopes = zip_with(&rig.forward(&moved, true), &y, |after, before| after - before);
            assert!(*dx == zip_with(&slopes, &dy, |slope, dy| slope * dy), "factor {index}");
        }
    }
}

fn flatten_copies<T: Real>(isa: Isa, rng: &mut Rng) {
    let mut rig = Rig::<T>::new(isa, 2, "flatten", &[("size", 7.0)]);
    let (x, dy) = (random(rng, 7 * 3001), random(rng, 7 * 3001));
    assert!(rig.forward(&[&x], true) == x && rig.backward(&[&x], &x, &dy).inputs == [dy]);
}

fn dropout_keeps_its_share_and_repeats_by_seed<T: Real>(isa: Isa, _: &mut Rng) {
    let rig = |threads, p| Rig::<T>::new(isa, threads, "dropout", &[("size", 1.0), ("p", p)]);
    let share =
        |values: &[f64]| values.iter().filter(|&&y| y != 0.0).count() as f64 / values.len() as f64;
    let (x, mut quarter) = (vec![1.0; 80_000], rig(2, 0.75));
    let y = quarter.forward(&[&x], true);
    assert!(y.iter().all(|&y| y == 0.0 || y == 4.0) && (share(&y) - 0.25).abs() < 0.01);
    assert_eq!(quarter.backward(&[&x], &y, &x).inputs[0], y);
    assert_eq!(rig(1, 0.75).forward(&[&x], true), y);
    // Independent masks keep a sixteenth in common, across seeds and between neighbours.
    quarter.seed += 1;
    for other in [&quarter.forward(&[&x], true)[..], &y[1..]] {
        assert!((share(&zip_with(&y, other, |a, b| a * b)) - 0.0625).abs() < 0.005);
    }
    assert_eq!(quarter.forward(&[&x], false), x);
    assert_eq!(rig(1, 0.0).forward(&[&x], true), x);
    assert_eq!(share(&rig(1, 1.0).forward(&[&x], true)), 0.0);
}

fn tensors_add_and_transpose<T: Real>(isa: Isa, rng: &mut Rng) {
    let (a, b) = (whole(rng, 2 * 33 * 1100), whole(rng, 2 * 33 * 1100));
    let mut result = narrow::<T>(&b);
    add_into(&Cpu::new(isa, 2).unwrap(), &narrow(&a), &mut result);
    assert_eq!(widen(&result), zip_with(&a, &b, |a, b| a + b));
    for [height, width] in [[33, 1100], [1100, 33], [3, 12100], [10, 11]] {
        transpose(isa, &narrow(&a), [height, width], &mut result);
        let shape = (a.len() / (height * width), height, width);
        let expected = ndarray::ArrayView3::from_shape(shape, &a).unwrap().permuted_axes([0, 2, 1]);
        assert_eq!(widen(&result), Vec::from_iter(expected.iter().copied()));
    }
}
