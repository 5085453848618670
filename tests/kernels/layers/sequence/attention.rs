//! Multi-head attention against a naive reference.

use fastrand::Rng;
use firesteel::simd::{Isa, Real};

use super::{by_row, rig};
use crate::harness::{assert_close, assert_follows, everywhere, zip_with};

everywhere!(
    attention_matches_the_reference,
    attention_drops_the_same_in_both_passes,
    attention_for_the_first_step_matches_the_whole
);

/// For eight buckets: distances of 0, of 1, under 16, and beyond.
fn bucket(query: usize, key: usize) -> usize {
    [1, 2, 16].iter().filter(|&&edge| query.abs_diff(key) >= edge).count()
        + 4 * usize::from(key > query)
}

/// The attention of one row's steps.
pub fn attend(steps: &[&[f64]], heads: usize, biases: &[f64]) -> Vec<f64> {
    let mut output = Vec::new();
    for (query, step) in steps.iter().enumerate() {
        let (width, size) = (step.len() / 3, step.len() / 3 / heads);
        for head in 0..heads {
            let powers = Vec::from_iter(steps.iter().enumerate().map(|(key, other)| {
                let dot: f64 =
                    (head * size..).take(size).map(|at| step[at] * other[width + at]).sum();
                let bias = biases.get(bucket(query, key) * heads + head).unwrap_or(&0.0);
                (dot / (size as f64).sqrt() + bias).exp()
            }));
            for at in (2 * width + head * size..).take(size) {
                let sum: f64 =
                    steps.iter().zip(&powers).map(|(other, power)| other[at] * power).sum();
                output.push(sum / powers.iter().sum::<f64>());
            }
        }
    }
    output
}

fn attention_matches_the_reference<T: Real>(isa: Isa, rng: &mut Rng) {
    let cases: [(usize, usize, &[usize], bool); 4] = [
        (2, 9, &[70, 0, 1, 9], true),
        (3, 1, &[5, 5], false),
        (1, 16, &[25, 25], true),
        (1, 2, &[300, 2], false),
    ];
    for (heads, size, lengths, biased) in cases {
        let width = heads * size;
        let all =
            [("width", width as f64), ("heads", heads as f64), ("dropout", 0.0), ("buckets", 8.0)];
        let options = &all[..3 + usize::from(biased)];
        let len = 3 * width * lengths.iter().sum::<usize>();
        assert_follows(
            |threads| rig::<T>(isa, threads, "attention", options, lengths),
            rng,
            len,
            |x, biases| by_row(x, 3 * width, lengths, |steps| attend(steps, heads, biases)),
        );
    }
}

fn attention_drops_the_same_in_both_passes<T: Real>(isa: Isa, rng: &mut Rng) {
    let (options, lengths) = ([("width", 4.0), ("heads", 2.0), ("dropout", 0.25)], [67, 3]);
    let portable = Isa::fastest_within("portable").unwrap();
    let exact = |x: &[f64], training| {
        rig::<f64>(portable, 1, "attention", &options, &lengths).forward(&[x], training)
    };
    assert_follows(
        |threads| rig::<T>(isa, threads, "attention", &options, &lengths),
        rng,
        70 * 12,
        |x, _| exact(x, true),
    );

    let ones = vec![1.0; 70 * 12];
    assert_close::<f64>(&exact(&ones, false), &ones[..280], 16.0, "inference drops nothing");
    let kept = exact(&ones, true);
    assert!((kept.iter().sum::<f64>() / 280.0 - 1.0).abs() < 0.03 && kept[0] != kept[2]);
}

/// With dropout, the whole attention in double is the reference.
fn attention_for_the_first_step_matches_the_whole<T: Real>(isa: Isa, rng: &mut Rng) {
    let cases: [(usize, usize, &[usize], f64); 4] = [
        (2, 9, &[35, 0, 1, 9], 0.0),
        (3, 1, &[5, 5], 0.0),
        (1, 17, &[0, 3], 0.0),
        (3, 2, &[19, 0, 40], 0.25),
    ];
    let portable = Isa::fastest_within("portable").unwrap();
    for (heads, size, lengths, dropout) in cases {
        let width = heads * size;
        let options = [("width", width as f64), ("heads", heads as f64), ("dropout", dropout)];
        let expected = |x: &[f64], weights: &[f64]| {
            let (matrix, biases) = weights.split_at(3 * width * width);
            let projected = Vec::from_iter(x.chunks(width).flat_map(|step| {
                matrix.chunks(width).zip(biases).map(move |(line, bias)| {
                    zip_with(line, step, |a, b| a * b).iter().sum::<f64>() + bias
                })
            }));
            let all = if dropout == 0.0 {
                by_row(&projected, 3 * width, lengths, |steps| attend(steps, heads, &[]))
            } else {
                rig::<f64>(portable, 1, "attention", &options, lengths).forward(&[&projected], true)
            };
            by_row(&all, width, lengths, |steps| {
                steps.first().map_or(vec![0.0; width], |first| first.to_vec())
            })
        };
        assert_follows(
            |threads| rig::<T>(isa, threads, "firstAttention", &options, lengths),
            rng,
            width * lengths.iter().sum::<usize>(),
            expected,
        );
    }
}
