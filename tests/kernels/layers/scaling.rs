//! The learned scale and L2 normalisation against their formulas.

use fastrand::Rng;
use firesteel::simd::{Isa, Real};

use crate::harness::{Rig, assert_follows, everywhere, zip_with};

everywhere!(scale_and_unit_length_match_their_formulas);

fn scale_and_unit_length_match_their_formulas<T: Real>(isa: Isa, rng: &mut Rng) {
    let options = [("size", 19.0)];
    assert_follows(
        |threads| Rig::<T>::new(isa, threads, "scale", &options),
        rng,
        57,
        |x, factors| zip_with(x, &factors.repeat(3), |x, factor| x * factor),
    );
    assert_follows(
        |threads| Rig::<T>::new(isa, threads, "unitLength", &options),
        rng,
        57,
        |x, _| {
            let length = |row: &[f64]| row.iter().map(|x| x * x).sum::<f64>().sqrt();
            x.chunks(19).flat_map(|row| row.iter().map(move |x| x / length(row))).collect()
        },
    );
    assert_eq!(
        Rig::<T>::new(isa, 1, "unitLength", &options).forward(&[&[0.0; 19]], false),
        [0.0; 19]
    );
}
