//! The statistics of dropout's masks, and their dependence on the seed alone.

use fastrand::Rng;
use firesteel::simd::{Isa, Real};

use crate::harness::{Rig, everywhere, zip_with};

everywhere!(dropout_keeps_its_share_and_repeats_by_seed);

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
