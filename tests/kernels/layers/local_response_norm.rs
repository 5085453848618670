//! Local response norm against its formula.

use fastrand::Rng;
use firesteel::simd::{Isa, Real};

use crate::harness::pixels::check_pixels;
use crate::harness::{Rig, everywhere};

everywhere!(local_response_norm_matches_the_reference);

fn local_response_norm_matches_the_reference<T: Real>(isa: Isa, rng: &mut Rng) {
    for channels in 1..=35 {
        let (size, alpha, beta, k) = (rng.usize(1..8), rng.f64(), rng.f64(), 0.5 + rng.f64());
        let pixels = if channels == 7 { 500.0 } else { 2.0 };
        let options = [
            ("channels", channels as f64),
            ("pixels", pixels),
            ("size", size as f64),
            ("alpha", alpha),
            ("beta", beta),
            ("k", k),
        ];
        let window = |j: usize| j.saturating_sub(size / 2)..channels.min(j + (size - 1) / 2 + 1);
        let base = |x: &[f64], j| {
            k + alpha / size as f64 * x[window(j)].iter().map(|x| x * x).sum::<f64>()
        };
        let slope = |x: &[f64], i: usize, j: usize| {
            let shared = f64::from(window(j).contains(&i)) * 2.0 * alpha / size as f64 * x[i];
            base(x, j).powf(-beta) * (f64::from(i == j) - beta * x[j] * shared / base(x, j))
        };
        let rig = Rig::<T>::new(isa, 2, "localResponseNorm", &options);
        check_pixels(rig, rng, channels, |x, j| x[j] * base(x, j).powf(-beta), slope);
    }
}
