//! An image's pixels as the steps of a sequence.

use fastrand::Rng;
use firesteel::simd::{Isa, Real};

use crate::harness::{Rig, assert_follows, everywhere};

everywhere!(the_class_token_comes_before_the_pixels);

fn the_class_token_comes_before_the_pixels<T: Real>(isa: Isa, rng: &mut Rng) {
    let options = [("channels", 5.0), ("pixels", 4.0)];
    assert_follows(
        |threads| Rig::<T>::new(isa, threads, "imageSteps", &options),
        rng,
        60,
        |x, first| x.chunks(20).flat_map(|image| [first, image].concat()).collect(),
    );
}
