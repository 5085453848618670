//! NetworkWeights position embeddings.

use fastrand::Rng;
use firesteel::simd::{Isa, Real};

use super::{by_row, rig};
use crate::harness::{assert_follows, everywhere, zip_with};

everywhere!(each_step_gains_the_embedding_of_its_position);

fn each_step_gains_the_embedding_of_its_position<T: Real>(isa: Isa, rng: &mut Rng) {
    for lengths in [[6, 0, 2], [3; 3]] {
        let options = [("width", 17.0), ("count", 6.0)];
        let len = 17 * lengths.iter().sum::<usize>();
        assert_follows(
            |threads| rig::<T>(isa, threads, "positions", &options, &lengths),
            rng,
            len,
            |x, table| {
                by_row(x, 17, &lengths, |steps| {
                    zip_with(&steps.concat(), table, |x, learned| x + learned)
                })
            },
        );
    }
    let mut padded = rig::<T>(
        isa,
        1,
        "positions",
        &[("width", 1.0), ("count", 6.0), ("paddingIndex", 1.0)],
        &[4, 1],
    );
    padded.set_weights(&[0.0, 10.0, 20.0, 30.0, 40.0, 50.0]);
    let y = padded.forward(&[&[0.0; 5]], true);
    assert_eq!(y, [20.0, 10.0, 30.0, 40.0, 20.0]);
    assert_eq!(
        padded.backward(&[&[0.0; 5]], &y, &[1.0; 5]).weights,
        [0.0, 0.0, 2.0, 1.0, 1.0, 0.0]
    );
}
