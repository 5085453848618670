//! Gathering the steps that a one-dimensional convolution reads.

use fastrand::Rng;
use firesteel::simd::{Isa, Real};

use super::{by_row, rig};
use crate::harness::{assert_follows, everywhere};

everywhere!(taps_are_gathered_with_dilation_and_zero_padding);

fn taps_are_gathered_with_dilation_and_zero_padding<T: Real>(isa: Isa, rng: &mut Rng) {
    for (dilation, before) in [(1, 1), (2, 4), (9, 9)] {
        let lengths = [4, 0, 1, 11];
        let options = [
            ("channels", 2.0),
            ("taps", 3.0),
            ("dilation", dilation as f64),
            ("before", before as f64),
        ];
        let expected = |x: &[f64], _: &[f64]| {
            by_row(x, 2, &lengths, |steps| {
                Vec::from_iter((0..6 * steps.len()).map(|at| {
                    let source = (at / 6 + at % 3 * dilation).wrapping_sub(before);
                    steps.get(source).map_or(0.0, |step| step[at % 6 / 3])
                }))
            })
        };
        assert_follows::<T>(
            |threads| rig(isa, threads, "neighbours", &options, &lengths),
            rng,
            32,
            expected,
        );
    }
}
