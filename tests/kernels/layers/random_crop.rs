//! The windows that a random crop takes, and their gradient.

use fastrand::Rng;
use firesteel::simd::{Isa, Real};

use crate::harness::{Rig, assert_follows, everywhere};

everywhere!(a_crop_keeps_enough_area_and_is_mirrored_half_of_the_time);

fn a_crop_keeps_enough_area_and_is_mirrored_half_of_the_time<T: Real>(isa: Isa, rng: &mut Rng) {
    let options = [("channels", 2.0), ("inputHeight", 20.0), ("inputWidth", 40.0), ("least", 0.5)];
    let exact = |x: &[f64], training| {
        Rig::<f64>::new(isa, 1, "randomCrop", &options).forward(&[x], training)
    };
    assert_follows(
        |threads| Rig::<T>::new(isa, threads, "randomCrop", &options),
        rng,
        3200,
        |x, _| exact(x, true),
    );

    // Each pixel holds its own line and column.
    let places =
        Vec::from_iter((0..800).flat_map(|at| [at / 40, at % 40]).map(f64::from)).repeat(40);
    assert_eq!(exact(&places, false), places);
    let spans = Vec::from_iter(
        exact(&places, true)
            .chunks(1600)
            .map(|y| [(y[1598] - y[0]) / 19.0, (y[1599] - y[1]) / 39.0]),
    );
    assert!(spans.iter().all(|[down, across]| (0.48..=1.0).contains(&(down * across.abs()))));
    assert!((10..30).contains(&spans.iter().filter(|span| span[1] < 0.0).count()));
}
