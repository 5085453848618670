use fastrand::Rng;
use firesteel::simd::{Isa, Real};

use crate::harness::{Rig, assert_close, assert_follows, everywhere, zip_with};

everywhere!(
    recurrent,
    neighbours,
    attention,
    attention_drops_the_same_in_both_passes,
    first_attention,
    pooling,
    positions,
    image_steps
);

/// Rows of one length have it as an option.
fn rig<T: Real>(
    isa: Isa,
    threads: usize,
    kind: &str,
    options: &[(&str, f64)],
    lengths: &[usize],
) -> Rig<T> {
    if lengths.iter().all(|&len| len == lengths[0]) {
        return Rig::new(isa, threads, kind, &[options, &[("steps", lengths[0] as f64)]].concat());
    }
    let mut rig = Rig::new(isa, threads, kind, options);
    rig.lengths = Some(lengths.to_vec());
    rig
}

/// What `each` makes of every row's steps, end to end.
fn by_row(
    x: &[f64],
    width: usize,
    lengths: &[usize],
    each: impl Fn(&[&[f64]]) -> Vec<f64>,
) -> Vec<f64> {
    let mut steps = x.chunks(width);
    lengths.iter().flat_map(|&len| each(&Vec::from_iter(steps.by_ref().take(len)))).collect()
}

/// For eight buckets: distances of 0, of 1, under 16, and beyond.
fn bucket(query: usize, key: usize) -> usize {
    [1, 2, 16].iter().filter(|&&edge| query.abs_diff(key) >= edge).count()
        + 4 * usize::from(key > query)
}

fn attend(steps: &[&[f64]], heads: usize, biases: &[f64]) -> Vec<f64> {
    let mut output = Vec::new();
    for (query, own) in steps.iter().enumerate() {
        let (width, size) = (own.len() / 3, own.len() / 3 / heads);
        for head in 0..heads {
            let powers = Vec::from_iter(steps.iter().enumerate().map(|(key, other)| {
                let dot: f64 =
                    (head * size..).take(size).map(|at| own[at] * other[width + at]).sum();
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

fn attention<T: Real>(isa: Isa, rng: &mut Rng) {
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
fn first_attention<T: Real>(isa: Isa, rng: &mut Rng) {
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

fn pooling<T: Real>(isa: Isa, rng: &mut Rng) {
    type Pool = fn(&[f64]) -> f64;
    let modes: [(&str, Pool); 5] = [
        ("first", |own| own[0]),
        ("last", |own| own[own.len() - 1]),
        ("max", |own| own.iter().copied().fold(f64::MIN, f64::max)),
        ("mean", |own| own.iter().sum::<f64>() / own.len() as f64),
        ("root", |own| own.iter().sum::<f64>() / (own.len() as f64).sqrt()),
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
                        columns.map(|own| if own.is_empty() { 0.0 } else { pool(&own) }).collect()
                    })
                },
            );
        }
    }
}

fn positions<T: Real>(isa: Isa, rng: &mut Rng) {
    for lengths in [[6, 0, 2], [3; 3]] {
        let options = [("width", 17.0), ("count", 6.0)];
        let len = 17 * lengths.iter().sum::<usize>();
        assert_follows(
            |threads| rig::<T>(isa, threads, "positions", &options, &lengths),
            rng,
            len,
            |x, table| {
                by_row(x, 17, &lengths, |steps| zip_with(&steps.concat(), table, |x, own| x + own))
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

fn image_steps<T: Real>(isa: Isa, rng: &mut Rng) {
    let options = [("channels", 5.0), ("pixels", 4.0)];
    assert_follows(
        |threads| Rig::<T>::new(isa, threads, "imageSteps", &options),
        rng,
        60,
        |x, first| x.chunks(20).flat_map(|image| [first, image].concat()).collect(),
    );
}

/// PyTorch's formulas, on one row.
fn recur(kind: &str, size: usize, steps: &[&[f64]], weights: &[f64]) -> Vec<Vec<f64>> {
    let gates = size * if kind == "lstm" { 4 } else { 3 };
    let (of_input, rest) = weights.split_at(gates * steps.first().map_or(0, |own| own.len()));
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

fn recurrent<T: Real>(isa: Isa, rng: &mut Rng) {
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

fn neighbours<T: Real>(isa: Isa, rng: &mut Rng) {
    for (dilation, before) in [(1, 1), (2, 4), (9, 9)] {
        let lengths = [4, 0, 1, 11];
        let options = [
            ("channels", 2.0),
            ("taps", 3.0),
            ("dilation", dilation as f64),
            ("before", before as f64),
        ];
        let expected = |x: &[f64], _: &[f64]| {
            by_row(x, 2, &lengths, |steps| {
                Vec::from_iter((0..6 * steps.len()).map(|at| {
                    let source = (at / 6 + at % 3 * dilation).wrapping_sub(before);
                    steps.get(source).map_or(0.0, |step| step[at % 6 / 3])
                }))
            })
        };
        assert_follows::<T>(
            |threads| rig(isa, threads, "neighbours", &options, &lengths),
            rng,
            32,
            expected,
        );
    }
}
