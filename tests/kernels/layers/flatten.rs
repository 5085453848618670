//! The flatten layer, which only copies.

use fastrand::Rng;
use firesteel::simd::{Isa, Real};

use crate::harness::{Rig, everywhere, random};

everywhere!(flatten_copies);

fn flatten_copies<T: Real>(isa: Isa, rng: &mut Rng) {
    let mut rig = Rig::<T>::new(isa, 2, "flatten", &[("size", 7.0)]);
    let (x, dy) = (random(rng, 7 * 3001), random(rng, 7 * 3001));
    assert!(rig.forward(&[&x], true) == x && rig.backward(&[&x], &x, &dy).inputs == [dy]);
}
