//! Concatenation along the channels.

use fastrand::Rng;
use firesteel::simd::{Isa, Real};

use crate::harness::{Rig, everywhere, random};

everywhere!(concat_interleaves_and_splits);

fn concat_interleaves_and_splits<T: Real>(isa: Isa, rng: &mut Rng) {
    let options = [("inputs", 2.0), ("pixels", 3000.0), ("channels0", 3.0), ("channels1", 17.0)];
    let mut rig = Rig::<T>::new(isa, 2, "concat", &options);
    let (a, b) = (random(rng, 3 * 3000 * 3), random(rng, 3 * 3000 * 17));
    let y = rig.forward(&[&a, &b], true);
    assert_eq!(
        y,
        a.chunks(3).zip(b.chunks(17)).flat_map(|(a, b)| [a, b].concat()).collect::<Vec<_>>()
    );
    assert_eq!(rig.backward(&[&a, &b], &y, &y).inputs, [a, b]);
}
