//! The element-wise product of several inputs.

use fastrand::Rng;
use firesteel::simd::{Isa, Real};

use crate::harness::{Rig, everywhere, whole, zip_with};

everywhere!(products_match_even_where_a_factor_is_zero);

fn products_match_even_where_a_factor_is_zero<T: Real>(isa: Isa, rng: &mut Rng) {
    for (len, count) in [(1, 2), (70_001, 2), (200, 3), (333, 5)] {
        let mut rig = Rig::<T>::new(isa, 2, "product", &[("size", 1.0), ("inputs", count as f64)]);
        let (factors, dy) = (Vec::from_iter((0..count).map(|_| whole(rng, len))), whole(rng, len));
        let inputs = Vec::from_iter(factors.iter().map(Vec::as_slice));
        let y = rig.forward(&inputs, true);
        assert!((0..len).all(|at| y[at] == factors.iter().map(|x| x[at]).product::<f64>()));
        for (index, dx) in rig.backward(&inputs, &y, &dy).inputs.iter().enumerate() {
            // The product is linear in each factor, so a finite difference is exact.
            let (mut moved, raised) = (inputs.clone(), zip_with(inputs[index], &y, |x, _| x + 1.0));
            moved[index] = &raised;
            let slopes = zip_with(&rig.forward(&moved, true), &y, |after, before| after - before);
            assert!(*dx == zip_with(&slopes, &dy, |slope, dy| slope * dy), "factor {index}");
        }
    }
}
