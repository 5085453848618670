//! The restricted Boltzmann machine against its formulas.

use fastrand::Rng;
use firesteel::simd::{Isa, Real};

use crate::harness::{Rig, assert_close, everywhere, random, zip_with};

everywhere!(a_machine_gives_its_probabilities_and_free_energy);

const VISIBLE: usize = 37;
const HIDDEN: usize = 21;

fn a_machine_gives_its_probabilities_and_free_energy<T: Real>(isa: Isa, rng: &mut Rng) {
    let (weights, x) = (random(rng, (VISIBLE + 1) * (HIDDEN + 1) - 1), random(rng, 13 * VISIBLE));
    let (matrix, biases) = weights.split_at(VISIBLE * HIDDEN);
    let (hidden_biases, visible_biases) = biases.split_at(HIDDEN);
    let dot = |a: &[f64], b: &[f64]| zip_with(a, b, |a, b| a * b).iter().sum::<f64>();
    let sums = |row: &[f64]| {
        let lines = matrix.chunks(VISIBLE).zip(hidden_biases);
        Vec::from_iter(lines.map(|(line, bias)| dot(line, row) + bias))
    };
    let run = |gives: &str| {
        let sizes = [("visibleSize", VISIBLE as f64), ("hiddenSize", HIDDEN as f64)];
        let options = [&sizes[..], &[("steps", 1.0), ("chains", 0.0), (gives, 1.0)]].concat();
        let mut rig = Rig::<T>::new(isa, 2, "boltzmann", &options);
        rig.set_weights(&weights);
        rig.forward(&[&x], false)
    };

    let probabilities = x.chunks(VISIBLE).flat_map(sums).map(|sum| 1.0 / (1.0 + (-sum).exp()));
    assert_close::<T>(&run("hidden"), &Vec::from_iter(probabilities), 16.0, "the probabilities");
    let energies = x.chunks(VISIBLE).map(|row| {
        -dot(row, visible_biases) - sums(row).iter().map(|sum| sum.exp().ln_1p()).sum::<f64>()
    });
    assert_close::<T>(&run("freeEnergy"), &Vec::from_iter(energies), 16.0, "the free energy");
}
