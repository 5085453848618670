//! Max and average pooling against a naive reference, on random geometries.

use fastrand::Rng;
use firesteel::simd::{Isa, Real};

use crate::harness::allocation::assert_steady;
use crate::harness::windows::{Side, options, patches};
use crate::harness::{Rig, assert_close, everywhere, random, whole, zip_with};

everywhere!(
    max_pooling_matches_the_reference,
    max_pooling_passes_nan_and_infinity,
    average_pooling_matches_the_reference
);

/// Checks a pooling layer. `shares` gives each input's part in one output, from a window's values.
fn check_pooling<T: Real>(
    isa: Isa,
    rng: &mut Rng,
    kind: &str,
    flags: &[(&'static str, f64)],
    shares: impl Fn([Side; 2], [usize; 2], &[f64]) -> Vec<f64>,
) {
    for case in 0..40 {
        let (channels, sides) = match case {
            0 => (50, [Side::plain(20, 3, 1); 2]),
            _ => (rng.usize(1..36), [Side::random(rng, true), Side::random(rng, true)]),
        };
        let options = [&options(channels, sides)[..], flags].concat();
        let mut rig = Rig::<T>::new(isa, 2, kind, &options);
        for rows in [1, 5] {
            let (x, dy) = (
                whole(rng, rows * rig.layer.sizes().inputs[0]),
                random(rng, rows * rig.layer.sizes().output),
            );
            let (scored, y) = (rig.forward(&[&x], false), rig.forward(&[&x], true));
            assert_eq!(scored, y, "{options:?}");
            let (mut expected, mut dx) = (vec![], vec![0.0; x.len()]);
            for (at, taps) in patches(rows, sides) {
                for c in 0..channels {
                    let values: Vec<f64> =
                        taps.iter().map(|(_, pixel)| x[pixel * channels + c]).collect();
                    let shares = shares(sides, at, &values);
                    for ((_, pixel), share) in taps.iter().zip(&shares) {
                        dx[pixel * channels + c] += share * dy[expected.len()];
                    }
                    expected.push(zip_with(&values, &shares, |x, share| x * share).iter().sum());
                }
            }
            assert_close::<T>(&y, &expected, 4.0, &format!("{options:?}"));
            assert_close::<T>(
                &rig.backward(&[&x], &y, &dy).inputs[0],
                &dx,
                8.0,
                &format!("{options:?}"),
            );
        }
    }
}

fn max_pooling_matches_the_reference<T: Real>(isa: Isa, rng: &mut Rng) {
    check_pooling::<T>(isa, rng, "maxPool", &[], |_, _, values| {
        let first = values.iter().position(|a| values.iter().all(|b| a >= b));
        (0..values.len()).map(|index| f64::from(Some(index) == first)).collect()
    });
}

fn max_pooling_passes_nan_and_infinity<T: Real>(isa: Isa, _: &mut Rng) {
    let mut rig =
        Rig::<T>::new(isa, 1, "maxPool", &options(1, [Side::plain(1, 1, 0), Side::plain(2, 2, 0)]));
    let (nan, inf) = (f64::NAN, f64::INFINITY);
    for training in [false, true] {
        let y = rig.forward(&[&[nan, 1.0, 1.0, nan, inf, -inf, -inf, -inf]], training);
        assert!(y[0].is_nan() && y[1].is_nan() && y[2..] == [inf, -inf], "{y:?}");
    }
}

fn average_pooling_matches_the_reference<T: Real>(isa: Isa, rng: &mut Rng) {
    check_pooling::<T>(isa, rng, "avgPool", &[], |_, _, values| {
        vec![1.0 / values.len() as f64; values.len()]
    });
    check_pooling::<T>(isa, rng, "avgPool", &[("countIncludePad", 1.0)], |sides, at, values| {
        let within = |side: Side, at: usize| {
            (0..side.kernel)
                .filter(|tap| at * side.stride + tap < side.input + 2 * side.padding)
                .count()
        };
        vec![1.0 / (within(sides[0], at[0]) * within(sides[1], at[1])) as f64; values.len()]
    });
}

#[test]
fn max_pooling_allocates_in_its_first_step_alone() {
    assert_steady("maxPool", &options(20, [Side::plain(6, 3, 1); 2]));
}
