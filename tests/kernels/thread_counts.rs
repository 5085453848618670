//! No result's bits depend on the number of threads. Every case has work for seven, and sizes that
//! neither the threads nor the vectors divide.

use fastrand::Rng;
use firesteel::layers::support::sparse::SparseRows;
use firesteel::layers::{Backward, Forward, Input, Weights};
use firesteel::optim::{Span, Trained, TrainedTable};
use firesteel::simd::{Isa, Real};
use firesteel::table::TableShape;

use crate::harness::tables::TableRig;
use crate::harness::windows::{self, Side};
use crate::harness::{Rig, everywhere, narrow, random, widen};
use crate::layers::conv::averaged::averaged_options;
use crate::layers::conv::winograd::assert_winograd_in_float_alone;
use crate::optim::{UNIT, optimiser};

everywhere!(
    direct_convolution,
    wide_convolution,
    linear_layers,
    normalising_and_gating_layers,
    recurrent_layers,
    sparse_rows,
    embeddings,
    batch_norm,
    pooling,
    layers_without_weights,
    optimiser_steps,
);

const THREADS: [usize; 4] = [1, 2, 3, 7];

type Options = Vec<(&'static str, f64)>;

/// Asserts that `compute` gives the same bits, in each of its named results, for every count.
fn assert_same_bits(what: &str, mut compute: impl FnMut(usize) -> Vec<(&'static str, Vec<f64>)>) {
    let expected = compute(THREADS[0]);
    assert!(expected[0].1.iter().any(|&value| value != 0.0), "{what} computes nothing");
    for &threads in &THREADS[1..] {
        for ((name, actual), (_, expected)) in compute(threads).iter().zip(&expected) {
            assert!(expected.iter().all(|value| value.is_finite()), "{name} of {what}");
            let differs = actual.iter().zip(expected).position(|(a, e)| a.to_bits() != e.to_bits());
            assert_eq!(differs, None, "{name} on {threads} threads, of {what}");
        }
    }
}

/// One layer serves every count in turn, as it does when cores become idle or busy.
fn check<T: Real>(isa: Isa, rng: &mut Rng, kind: &str, rows: usize, options: &[(&str, f64)]) {
    let mut rig = Rig::<T>::new(isa, 7, kind, options);
    let sizes = rig.layer.sizes();
    let inputs = Vec::from_iter(sizes.inputs.iter().map(|size| random(rng, rows * size)));
    let inputs = Vec::from_iter(inputs.iter().map(Vec::as_slice));
    let dy = random(rng, rows * sizes.output);
    let weights = Vec::from_iter(random(rng, sizes.weights).iter().map(|weight| weight / 8.0));
    let trains = !kind.starts_with("folded");
    rig.adds = kind == "conv" && rng.bool();
    assert_same_bits(&format!("{kind} {options:?}"), |threads| {
        rig.workspace.cpu.use_threads(threads).unwrap();
        rig.set_weights(&weights);
        rig.state.fill(1.0);
        if !trains {
            return vec![("the output", rig.forward(&inputs, false))];
        }
        let y = rig.forward(&inputs, true);
        let gradients = rig.backward(&inputs, &y, &dy);
        vec![
            ("the output", y),
            ("the state", rig.state.clone()),
            ("the inputs' gradients", gradients.inputs.concat()),
            ("the weights' gradient", gradients.weights),
        ]
    });
}

fn conv(inputs: usize, outputs: usize, groups: usize, side: Side) -> Options {
    let more =
        [("outputs", outputs as f64), ("groups", groups as f64), ("bias", 1.0), ("tanh", 1.0)];
    [&windows::options(inputs, [side; 2])[..], &more].concat()
}

fn direct_convolution<T: Real>(isa: Isa, rng: &mut Rng) {
    let cases = [
        // Many parts of the weights' gradient, then two, then one whose taps the threads divide.
        (37, conv(1, 21, 1, Side::plain(27, 5, 0))),
        (23, conv(37, 29, 1, Side::plain(9, 3, 1).strided(2))),
        (1, conv(13, 35, 1, Side::plain(17, 3, 1))),
        // Overlapping patches, in several panels and slabs.
        (17, conv(13, 530, 1, Side::plain(5, 3, 0))),
        // Patches that do not overlap.
        (29, conv(75, 41, 1, Side::plain(7, 1, 0))),
        (29, conv(19, 41, 1, Side::plain(10, 2, 0).strided(2))),
        (11, conv(12, 18, 6, Side::plain(19, 3, 1))),
        // Depthwise.
        (23, conv(19, 19, 19, Side::plain(17, 3, 1))),
    ];
    for (rows, options) in cases {
        check::<T>(isa, rng, "conv", rows, &options);
    }
    let folded = [&conv(5, 21, 1, Side::plain(13, 3, 1))[..], &[("eps", 1e-3)]].concat();
    check::<T>(isa, rng, "foldedConv", 11, &folded);
}

/// In float these shapes take Winograd's method. In double they are the widest direct sums here.
fn wide_convolution<T: Real>(isa: Isa, rng: &mut Rng) {
    let mut cases = vec![
        (9, conv(33, 35, 1, Side::plain(15, 3, 1))),
        // The input's gradient is the forward pass transposed.
        (15, conv(20, 50, 1, Side::plain(12, 5, 0))),
    ];
    if isa == Isa::supported()[0] {
        // Four parts of the weights' gradient, then filters so large that there is one.
        cases.push((31, conv(32, 33, 1, Side::plain(39, 3, 1))));
        cases.push((5, conv(175, 181, 1, Side::plain(8, 3, 1))));
    }
    for (rows, options) in cases {
        assert_winograd_in_float_alone::<T>(isa, rng, &options);
        check::<T>(isa, rng, "conv", rows, &options);
    }
}

fn linear_layers<T: Real>(isa: Isa, rng: &mut Rng) {
    // The threads divide the rows, or the panels, or choose by their number.
    for (rows, inputs, outputs) in [(301, 131, 37), (3, 530, 1900), (53, 300, 210)] {
        let sizes = [("inputs", f64::from(inputs)), ("outputs", f64::from(outputs))];
        let options = [&sizes[..], &[("bias", 1.0), ("sigmoid", 1.0)]].concat();
        check::<T>(isa, rng, "linear", rows, &options);
        check::<T>(isa, rng, "foldedLinear", rows, &[&options[..], &[("eps", 1e-3)]].concat());
    }
}

/// Their other tests are mostly too small to wake a second thread.
fn normalising_and_gating_layers<T: Real>(isa: Isa, rng: &mut Rng) {
    check::<T>(isa, rng, "layerNorm", 1601, &[("size", 37.0), ("eps", 1e-3)]);
    let gate = [("channels", 19.0), ("pixels", 101.0), ("reduced", 5.0)];
    check::<T>(isa, rng, "squeezeExcite", 17, &gate);
}

fn recurrent_layers<T: Real>(isa: Isa, rng: &mut Rng) {
    // The gradients of 351 steps are summed in three parts.
    for (kind, reversed) in [("lstm", 0.0), ("gru", 1.0)] {
        let sizes = [("inputs", 7.0), ("size", 37.0), ("steps", 27.0)];
        check::<T>(
            isa,
            rng,
            kind,
            13,
            &[&sizes[..], &[("bias", 1.0), ("reversed", reversed)]].concat(),
        );
    }
}

fn sparse_rows<T: Real>(isa: Isa, rng: &mut Rng) {
    let [rows, inputs, outputs, stored] = [101, 500, 37, 23];
    let mut sparse = SparseRows::<T>::default();
    let values = narrow(&random(rng, rows * stored));
    let place = |starts: &mut [i32], columns: &mut [i32]| {
        starts.iter_mut().enumerate().for_each(|(row, start)| *start = (row * stored) as i32);
        columns.fill_with(|| rng.usize(..inputs) as i32);
        Ok(())
    };
    sparse.write(rows + 1, &values, place).unwrap();
    let options = [("inputs", inputs as f64), ("outputs", outputs as f64)];
    let [values, dy] = [inputs * outputs, rows * outputs].map(|len| narrow::<T>(&random(rng, len)));
    let (weights, inputs) = (Weights::unshared(&values, 1), &[Input::Sparse(&sparse)]);
    assert_same_bits("sparse rows", |threads| {
        let Rig { mut layer, mut workspace, .. } = Rig::<T>::new(isa, threads, "linear", &options);
        let (mut y, mut dw) = (vec![T::nan(); dy.len()], vec![T::ZERO; values.len()]);
        let pass = Forward {
            rows,
            training: true,
            seed: 0,
            weights,
            table: None,
            state: &mut [],
            inputs,
            output: &mut y,
        };
        layer.forward(&mut workspace, pass).unwrap();
        let pass = Backward {
            rows,
            weights,
            inputs,
            output: None,
            output_gradient: &mut dy.clone(),
            input_gradients: &mut [None],
            adds: false,
            weight_gradient: &mut dw,
            table: None,
        };
        layer.backward(&mut workspace, pass).unwrap();
        vec![("the output", widen(&y)), ("the weights' gradient", widen(&dw))]
    });
}

const TABLE: TableShape = TableShape { count: 5003, width: 19 };

/// Rows of three ids, which between them read most of [`TABLE`].
fn draw_ids(rng: &mut Rng) -> Vec<Vec<i32>> {
    (0..4001).map(|_| (0..3).map(|_| rng.usize(..TABLE.count) as i32).collect()).collect()
}

fn embeddings<T: Real>(isa: Isa, rng: &mut Rng) {
    let (ids, values) = (draw_ids(rng), random(rng, TABLE.count * TABLE.width));
    let bags = [("mean", 0.0), ("mean", 1.0), ("max", 1.0)].map(|mode| ("embeddingBag", mode));
    for (kind, option) in bags.into_iter().chain([("embedding", ("length", 3.0))]) {
        assert_same_bits(&format!("{kind} {option:?}"), |threads| {
            let mut rig = TableRig::<T>::new(isa, threads, kind, TABLE, &[option]);
            rig.hold_all(&values);
            let y = rig.forward(&ids).unwrap();
            rig.backward(&ids, &y);
            vec![("the output", y), ("the table's gradient", rig.gradient())]
        });
    }
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "it needs the wide arrays of a debug build")]
fn bfloat16_layers() {
    let isa = Isa::supported().into_iter().find_map(|isa| isa.with_bfloat16(true)).unwrap();
    let rng = &mut Rng::with_seed(3);
    check::<f32>(isa, rng, "conv", 23, &conv(13, 29, 1, Side::plain(9, 3, 1).strided(2)));
    check::<f32>(isa, rng, "conv", 29, &conv(35, 41, 1, Side::plain(7, 1, 0)));
    check::<f32>(isa, rng, "conv", 9, &conv(33, 34, 1, Side::plain(11, 3, 1)));
    check::<f32>(isa, rng, "conv", 5, &conv(175, 182, 1, Side::plain(11, 3, 1)));
    // With an even number of inputs, the forward pass is in integers.
    check::<f32>(isa, rng, "conv", 9, &conv(34, 35, 1, Side::plain(11, 3, 1)));
    check::<f32>(isa, rng, "conv", 5, &conv(176, 182, 1, Side::plain(7, 3, 1)));
    check::<f32>(isa, rng, "linear", 53, &[("inputs", 301.0), ("outputs", 75.0), ("bias", 1.0)]);
}

fn batch_norm<T: Real>(isa: Isa, rng: &mut Rng) {
    let shared = [("eps", 1e-3), ("momentum", 0.25), ("tanh", 1.0)];
    for (rows, channels, pixels) in [(41, 20.0, 841.0), (1100, 259.0, 1.0)] {
        let sizes = [("channels", channels), ("pixels", pixels)];
        for kind in ["batchNorm", "residualBatchNorm"] {
            check::<T>(isa, rng, kind, rows, &[&sizes[..], &shared].concat());
        }
    }
    let window = windows::options(20, [Side::plain(29, 3, 1).strided(2); 2]);
    let options = [&window[..], &shared, &[("pixels", 841.0)]].concat();
    check::<T>(isa, rng, "pooledBatchNorm", 23, &options);
}

fn pooling<T: Real>(isa: Isa, rng: &mut Rng) {
    let options = windows::options(19, [Side::plain(15, 3, 1).strided(2); 2]);
    check::<T>(isa, rng, "maxPool", 20, &options);
    check::<T>(isa, rng, "averagedConv", 29, &averaged_options());
    check::<T>(isa, rng, "avgPool", 20, &options);
}

fn layers_without_weights<T: Real>(isa: Isa, rng: &mut Rng) {
    let (size, image) = (("size", 5003.0), [("channels", 19.0), ("pixels", 101.0)]);
    let norm = [("size", 5.0), ("alpha", 0.5), ("beta", 0.75), ("k", 1.0)];
    let cases: [(&str, &[(&str, f64)]); 10] = [
        ("activation", &[size, ("sigmoid", 1.0)]),
        ("activation", &[size, ("tanh", 1.0)]),
        ("flatten", &[size]),
        ("product", &[size, ("inputs", 3.0)]),
        ("gelu", &[size]),
        ("dropout", &[size, ("p", 0.3)]),
        ("sum", &[size, ("inputs", 3.0), ("tanh", 1.0)]),
        ("softmax", &image),
        ("localResponseNorm", &[&image[..], &norm].concat()),
        ("concat", &[("inputs", 2.0), ("pixels", 251.0), ("channels0", 3.0), ("channels1", 17.0)]),
    ];
    for (kind, options) in cases {
        check::<T>(isa, rng, kind, 13, options);
    }
}

fn optimiser_steps<T: Real>(isa: Isa, rng: &mut Rng) {
    const LEN: usize = 130_003;
    let (start, gradient) = (random(rng, LEN), random(rng, LEN));
    let (ids, table_start) = (draw_ids(rng), random(rng, TABLE.count * TABLE.width));
    for (solver, momentum) in [("sgd", 0.0), ("sgd", 0.9), ("adam", 0.0)] {
        let spans = [1..60_000, 60_002..LEN].map(|range| Span { range, factors: UNIT });
        let settings = [momentum, 0.0, 0.01, 0.1, 2.0];
        let optimiser = optimiser::<T>(solver, settings, spans.into(), vec![UNIT]);
        assert_same_bits(solver, |threads| {
            let mut rig = TableRig::<T>::new(isa, threads, "embedding", TABLE, &[("length", 3.0)]);
            rig.hold_all(&table_start);
            let mut weights: Vec<T> = narrow(&start);
            let [mut state, mut table_state] =
                [optimiser.groups().trained_len(), table_start.len()]
                    .map(|len| vec![T::ZERO; optimiser.slots() * len]);
            let penalties = Vec::from_iter((1..=2).map(|number| {
                let y = rig.forward(&ids).unwrap();
                rig.backward(&ids, &y);
                let table = TrainedTable {
                    table: &mut rig.table,
                    weights: &mut rig.values,
                    state: &mut table_state,
                };
                let trained = Trained {
                    weights: &mut weights,
                    gradient: &mut narrow(&gradient),
                    state: &mut state,
                    tables: &mut [table],
                };
                optimiser.step(&rig.workspace.cpu, 0.1, number, trained).unwrap()
            }));
            vec![
                ("the penalties", penalties),
                ("the weights", widen(&[weights, rig.values].concat())),
                ("the state", widen(&[state, table_state].concat())),
            ]
        });
    }
}
