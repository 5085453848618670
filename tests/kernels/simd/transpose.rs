//! Transposes against ndarray's.

use fastrand::Rng;
use firesteel::simd::{Isa, Real, transpose};

use crate::harness::{everywhere, narrow, whole, widen};

everywhere!(a_run_of_matrices_is_transposed);

fn a_run_of_matrices_is_transposed<T: Real>(isa: Isa, rng: &mut Rng) {
    let a = whole(rng, 2 * 33 * 1100);
    let mut result = vec![T::nan(); a.len()];
    for [height, width] in [[33, 1100], [1100, 33], [3, 12100], [10, 11]] {
        transpose(isa, &narrow(&a), [height, width], &mut result);
        let shape = (a.len() / (height * width), height, width);
        let expected = ndarray::ArrayView3::from_shape(shape, &a).unwrap().permuted_axes([0, 2, 1]);
        assert_eq!(widen(&result), Vec::from_iter(expected.iter().copied()));
    }
}
