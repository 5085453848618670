//! Sums of whole slices on several threads.

use fastrand::Rng;
use firesteel::cpu::{Cpu, add_into, drain_into};
use firesteel::simd::{Isa, Real};

use crate::harness::{everywhere, narrow, random, whole, widen, zip_with};

everywhere!(a_slice_is_added_to_another, draining_adds_in_double_and_zeroes);

fn draining_adds_in_double_and_zeroes<T: Real>(isa: Isa, rng: &mut Rng) {
    let values = random(rng, 70_001);
    let (mut source, mut totals) = (narrow::<T>(&values), vec![1e6; values.len()]);
    drain_into(&Cpu::new(isa, 2).unwrap(), &mut source, &mut totals);
    assert!(totals.iter().zip(&values).all(|(total, value)| *total == 1e6 + value));
    assert!(source.iter().all(|value| *value == T::ZERO));
}

fn a_slice_is_added_to_another<T: Real>(isa: Isa, rng: &mut Rng) {
    let (a, b) = (whole(rng, 2 * 33 * 1100), whole(rng, 2 * 33 * 1100));
    let mut result = narrow::<T>(&b);
    add_into(&Cpu::new(isa, 2).unwrap(), &narrow(&a), &mut result);
    assert_eq!(widen(&result), zip_with(&a, &b, |a, b| a + b));
}
