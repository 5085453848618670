//! LSTM and GRU against PyTorch's formulas.

use fastrand::Rng;
use firesteel::simd::{Isa, Real};

use super::{by_row, rig};
use crate::harness::{assert_follows, everywhere, zip_with};

everywhere!(lstm_and_gru_match_the_reference_in_both_directions);

/// PyTorch's formulas, on one row.
fn recur(kind: &str, size: usize, steps: &[&[f64]], weights: &[f64]) -> Vec<Vec<f64>> {
    let gates = size * if kind == "lstm" { 4 } else { 3 };
    let (of_input, rest) = weights.split_at(gates * steps.first().map_or(0, |step| step.len()));
    let (recurrent, biases) = rest.split_at(gates * size);
    let affine = |matrix: &[f64], bias: &[f64], x: &[f64]| {
        let dot = |line: &[f64]| zip_with(line, x, |a, b| a * b).iter().sum::<f64>();
        Vec::from_iter(matrix.chunks(x.len()).zip(bias).map(|(line, bias)| dot(line) + bias))
    };
    let (mut hidden, mut cell) = (vec![0.0; size], vec![0.0; size]);
    Vec::from_iter(steps.iter().map(|x| {
        let (from_x, from_h) =
            (affine(of_input, biases, x), affine(recurrent, &biases[gates..], &hidden));
        for unit in 0..size {
            let sum = |gate: usize| from_x[gate * size + unit] + from_h[gate * size + unit];
            let open = |gate: usize| 1.0 / (1.0 + (-sum(gate)).exp());
            if kind == "lstm" {
                cell[unit] = open(1) * cell[unit] + open(0) * sum(2).tanh();
                hidden[unit] = open(3) * cell[unit].tanh();
            } else {
                let new = (from_x[2 * size + unit] + open(0) * from_h[2 * size + unit]).tanh();
                hidden[unit] = (1.0 - open(1)) * new + open(1) * hidden[unit];
            }
        }
        hidden.clone()
    }))
}

fn lstm_and_gru_match_the_reference_in_both_directions<T: Real>(isa: Isa, rng: &mut Rng) {
    let mixed = Vec::from_iter((0..67).map(|row| row * 5 % 6));
    for (size, lengths, reversed) in
        [(1, &[1][..], false), (16, &[3, 3], true), (19, &mixed, false), (5, &mixed, true)]
    {
        for kind in ["lstm", "gru"] {
            let options = [
                ("inputs", 3.0),
                ("size", size as f64),
                ("bias", 1.0),
                ("reversed", f64::from(reversed)),
            ];
            let expected = |x: &[f64], weights: &[f64]| {
                by_row(x, 3, lengths, |steps| match reversed {
                    false => recur(kind, size, steps, weights).concat(),
                    true => {
                        let backwards = recur(
                            kind,
                            size,
                            &Vec::from_iter(steps.iter().rev().copied()),
                            weights,
                        );
                        backwards.into_iter().rev().flatten().collect()
                    }
                })
            };
            let len = 3 * lengths.iter().sum::<usize>();
            assert_follows::<T>(
                |threads| rig(isa, threads, kind, &options, lengths),
                rng,
                len,
                expected,
            );
        }
    }
}
