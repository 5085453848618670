//! Each way of pooling over steps against its formula.

use fastrand::Rng;
use firesteel::simd::{Isa, Real};

use super::{by_row, rig};
use crate::harness::{assert_follows, everywhere};

everywhere!(each_mode_matches_its_formula);

fn each_mode_matches_its_formula<T: Real>(isa: Isa, rng: &mut Rng) {
    type Pool = fn(&[f64]) -> f64;
    let modes: [(&str, Pool); 5] = [
        ("first", |column| column[0]),
        ("last", |column| column[column.len() - 1]),
        ("max", |column| column.iter().copied().fold(f64::MIN, f64::max)),
        ("mean", |column| column.iter().sum::<f64>() / column.len() as f64),
        ("root", |column| column.iter().sum::<f64>() / (column.len() as f64).sqrt()),
    ];
    for (mode, pool) in modes {
        for (lengths, skipped) in [([3, 0, 20, 1], 0), ([4; 4], 1), ([1, 2, 3, 0], 2)] {
            let options = [("width", 19.0), (mode, 1.0), ("skipped", skipped as f64)];
            let len = 19 * lengths.iter().sum::<usize>();
            assert_follows(
                |threads| rig::<T>(isa, threads, "stepPooling", &options, &lengths),
                rng,
                len,
                |x, _| {
                    by_row(x, 19, &lengths, |steps| {
                        let columns = (0..19).map(|at| {
                            Vec::from_iter(steps.iter().skip(skipped).map(|step| step[at]))
                        });
                        columns
                            .map(|column| if column.is_empty() { 0.0 } else { pool(&column) })
                            .collect()
                    })
                },
            );
        }
    }
}
