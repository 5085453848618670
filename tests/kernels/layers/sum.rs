//! The sum of several inputs, with each activation.

use fastrand::Rng;
use firesteel::simd::{Isa, Real};

use crate::harness::{ACTIVATIONS, Rig, assert_close, everywhere, random, whole, zip_with};

everywhere!(sums_match_with_each_activation);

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
