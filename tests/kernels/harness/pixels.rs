//! Checks a layer that maps the channels of each pixel, against a formula and its Jacobian.

use fastrand::Rng;
use firesteel::simd::Real;

use crate::harness::{Rig, assert_close, random};

/// Checks a layer that maps each pixel by `reference`; `slope(x, i, j)` is `dy[j] / dx[i]`.
pub fn check_pixels<T: Real>(
    mut rig: Rig<T>,
    rng: &mut Rng,
    channels: usize,
    reference: impl Fn(&[f64], usize) -> f64,
    slope: impl Fn(&[f64], usize, usize) -> f64,
) {
    for rows in [1, 3] {
        let len = rows * rig.layer.sizes().output;
        let (x, dy): (Vec<f64>, _) =
            (random(rng, len).iter().map(|x| 8.0 * x).collect(), random(rng, len));
        let y = rig.forward(&[&x], true);
        let (mut expected, mut dx) = (vec![], vec![]);
        for (x, dy) in x.chunks(channels).zip(dy.chunks(channels)) {
            expected.extend((0..channels).map(|j| reference(x, j)));
            dx.extend(
                (0..channels).map(|i| (0..channels).map(|j| dy[j] * slope(x, i, j)).sum::<f64>()),
            );
        }
        assert_close::<T>(&y, &expected, 16.0, &format!("{channels} channels"));
        assert_close::<T>(
            &rig.backward(&[&x], &y, &dy).inputs[0],
            &dx,
            16.0,
            &format!("{channels} channels"),
        );
    }
}
