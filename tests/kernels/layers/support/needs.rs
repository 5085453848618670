//! Every kind of layer works with what its `Needs` declare, and every engine declines what it
//! cannot do.

use std::collections::BTreeMap;

use fastrand::Rng;
use firesteel::cpu::Cpu;
use firesteel::engines;
use firesteel::engines::{CreatedLayer, Layout, Layouts, Offer};
use firesteel::error::{Error, Result};
use firesteel::layers::support::sparse::SparseRows;
use firesteel::layers::{Backward, Forward, Input, Kind, Options, Takes, Weights, Workspace};
use firesteel::simd::Isa;
use firesteel::table::Table;

use crate::harness::{ACTIVATIONS, assert_close, id_rows, narrow, random, unread_in, widen};

const ROWS: usize = 3;

/// Options that suit every kind. With 16 channels, a convolution takes Winograd's method.
fn all_options(kind: &str, channels: f64, more: &[(&str, f64)]) -> BTreeMap<String, f64> {
    let is_linear = kind.to_lowercase().ends_with("linear");
    let is_averaged = kind == "averagedConv";
    let is_pointwise = is_averaged || kind.starts_with("residual");
    let is_recurrent = kind == "lstm" || kind == "gru";
    let plain = [
        ("inputs", if is_linear { 7.0 } else { 2.0 }),
        ("size", if kind == "localResponseNorm" || is_recurrent { 3.0 } else { 64.0 * channels }),
        ("outputs", channels),
        ("channels", channels + f64::from(is_averaged)),
        ("pool.channels", channels),
        ("channels0", 2.0),
        ("channels1", 3.0),
        ("pixels", 64.0),
        ("groups", 1.0),
        ("bias", 1.0),
        ("eps", 1e-3),
        ("momentum", 0.1),
        ("p", 0.5),
        ("alpha", 0.5),
        ("beta", 0.75),
        ("k", 1.0),
        ("count", 5.0),
        ("width", 3.0),
        ("length", 2.0),
        ("max", 1.0),
        ("members", 2.0),
        ("places", 2.0),
        ("placeWidth", 3.0),
        ("levels", 2.0),
        ("plain", 1.0),
        ("tables", 2.0),
        ("tableWidth", 2.0),
        ("depth", 2.0),
        ("dropout", 0.25),
        ("heads", 3.0),
        ("buckets", 4.0),
        ("steps", 4.0),
        ("taps", 3.0),
        ("dilation", 2.0),
        ("before", 2.0),
        ("visibleSize", 5.0),
        ("hiddenSize", 4.0),
        ("chains", 0.0),
        ("reduced", 2.0),
        ("least", 0.5),
        ("inputLayout", 1.0),
        ("inputGradient", 1.0),
    ];
    let sides = [
        ("input", 8.0),
        ("output", 8.0),
        ("kernel", if is_pointwise { 1.0 } else { 3.0 }),
        ("stride", 1.0),
        ("padding", if is_pointwise { 0.0 } else { 1.0 }),
        ("dilation", 1.0),
    ];
    let pooling_sides = [
        ("pool.input", 8.0),
        ("pool.output", if is_averaged { 8.0 } else { 4.0 }),
        ("pool.kernel", if is_averaged { 3.0 } else { 2.0 }),
        ("pool.stride", if is_averaged { 1.0 } else { 2.0 }),
        ("pool.padding", f64::from(is_averaged)),
    ];
    let pairs = sides
        .into_iter()
        .chain(pooling_sides)
        .flat_map(|(name, side)| [(format!("{name}Height"), side), (format!("{name}Width"), side)]);
    // The last value of a name counts.
    pairs.chain(plain.iter().chain(more).map(|&(name, value)| (name.to_string(), value))).collect()
}

fn options(kind: &str, channels: f64, more: &[(&str, f64)]) -> Options {
    all_options(kind, channels, more).into_iter().collect()
}

/// Those of [`all_options`] that an engine's layer reads, in the layouts that it offers. They
/// include all of `more`.
pub fn options_read(
    engine: &str,
    kind: &str,
    channels: f64,
    more: &[(&str, f64)],
) -> Option<Options> {
    let Offer { layouts, .. } =
        engines::offer::<f32>(engine, kind, &options(kind, channels, more)).unwrap()?;
    let chosen =
        [("inputLayout", layouts.input.0 as f64), ("outputLayout", layouts.output.0 as f64)];
    let mut all = all_options(kind, channels, &[more, &chosen].concat());
    let refusal = engines::create::<f32>(engine, kind, &all.clone().into_iter().collect()).err();
    for name in unread_in(&refusal.expect("no layer reads the options of all others")) {
        assert!(more.iter().all(|added| added.0 != name), "{engine} {kind} does not read {name}");
        all.remove(&name);
    }
    Some(all.into_iter().collect())
}

fn has_backward(kind: &str) -> bool {
    let scores_only = ["folded", "residual", "pooledConv", "boltzmann"];
    kind.ends_with("Norm") || !scores_only.iter().any(|start| kind.starts_with(start))
}

/// What a backward pass is given.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Given {
    Everything,
    Declared,
    EarlierGradient,
    InputInGradient,
    SparseRows,
    NoInputs,
    NoOutput,
}

fn sparse(dense: &[f32]) -> SparseRows<f32> {
    let (mut rows, width) = (SparseRows::default(), dense.len() / ROWS);
    let fill = |starts: &mut [i32], columns: &mut [i32]| {
        starts.iter_mut().enumerate().for_each(|(row, start)| *start = (row * width) as i32);
        columns.iter_mut().enumerate().for_each(|(at, column)| *column = (at % width) as i32);
        Ok(())
    };
    rows.write(ROWS + 1, dense, fill).unwrap();
    rows
}

/// One step of a new layer, checked as the bridge checks it. It gives the output and all gradients.
fn step(engine: &str, kind: &str, options: &Options, given: Given) -> Result<Vec<f64>> {
    let CreatedLayer { mut layer, needs } = engines::create::<f32>(engine, kind, options)?;
    let (sizes, mut rng) = (layer.sizes(), Rng::with_seed(3));
    let mut workspace = Workspace::new(Cpu::new(Isa::supported()[0], 1)?);
    let mut draw = |len| narrow::<f32>(&random(&mut rng, len));
    let mut table = layer.table_shape().map(Table::new).transpose()?;
    table.iter_mut().for_each(Table::hold_all);
    let table_values = draw(table.as_ref().map_or(0, Table::resident_len));
    let (values, mut output_gradient) = (draw(sizes.weights), draw(ROWS * sizes.output));
    let weights = Weights::unshared(&values, 1);
    let dense = Vec::from_iter(sizes.inputs.iter().map(|size| draw(ROWS * size)));
    let (ids, sparse) = (id_rows(&[vec![0, 4], vec![2, 2], vec![4, 1]]), sparse(&dense[0]));
    let mut inputs = Vec::from_iter(dense.iter().map(|x| match needs.takes {
        Takes::Ids => Input::Ids(&ids),
        _ if given == Given::SparseRows => Input::Sparse(&sparse),
        _ => Input::Dense(x),
    }));

    let mut output = vec![f32::NAN; ROWS * sizes.output];
    needs.check_forward(&sizes, ROWS, &inputs)?;
    let pass = Forward {
        rows: ROWS,
        training: true,
        seed: 5,
        weights,
        table: table.as_ref().map(|table| table.rows(&table_values)),
        state: &mut vec![1.0; sizes.state],
        inputs: &inputs,
        output: &mut output,
    };
    layer.forward(&mut workspace, pass)?;
    if needs.replays {
        let mut replayed = vec![f32::NAN; output.len()];
        let (state, output_again) = (&mut [], &mut replayed);
        let pass = Forward {
            rows: ROWS,
            training: true,
            seed: 0,
            weights,
            table: None,
            state,
            inputs: &inputs,
            output: output_again,
        };
        layer.replay(&mut workspace, pass)?;
        assert_eq!(replayed, output, "{kind} replays");
    }
    if !has_backward(kind) {
        return Ok(widen(&output));
    }

    let adds = given == Given::EarlierGradient;
    let before = if adds { 1.0 } else { f32::NAN };
    let mut gradients = Vec::from_iter(dense.iter().map(|x| vec![before; x.len()]));
    if given == Given::NoInputs || (given != Given::Everything && !needs.rereads_inputs) {
        inputs.fill(Input::NotKept);
    }
    if given != Given::Everything && needs.overwrites_input {
        inputs[1..].fill(Input::NotKept);
    }
    if given == Given::InputInGradient {
        gradients[0].clone_from(&dense[0]);
        inputs[0] = Input::InGradient;
    }
    if needs.takes == Takes::Ids {
        gradients[0].clear();
    }
    let keeps_output =
        given == Given::Everything || (needs.rereads_output && given != Given::NoOutput);
    let mut weight_gradient = vec![0.0; sizes.weights];
    let wanted = gradients.iter_mut().map(|dx| (needs.takes != Takes::Ids).then_some(&mut dx[..]));
    let pass = Backward {
        rows: ROWS,
        weights,
        inputs: &inputs,
        output: keeps_output.then_some(&output),
        output_gradient: &mut output_gradient,
        input_gradients: &mut Vec::from_iter(wanted),
        adds,
        weight_gradient: &mut weight_gradient,
        table: table.as_mut().map(|table| table.trained_rows(&table_values)),
    };
    needs.check_backward(&sizes, &pass)?;
    layer.backward(&mut workspace, pass)?;

    let mut table_gradient = vec![0.0; table_values.len()];
    table.iter().for_each(|table| table.gradient().read(&mut table_gradient));
    gradients[0].iter_mut().for_each(|sum| *sum -= f32::from(adds));
    Ok(widen(&[output, gradients.concat(), weight_gradient, table_gradient].concat()))
}

/// It gives the number of offers that it checked.
fn check_every_offer(engine: &str, kind: &str) -> usize {
    let mut checked = 0;
    for (channels, (activation, ..)) in
        [3.0, 16.0].into_iter().flat_map(|n| ACTIVATIONS.map(|a| (n, a)))
    {
        let Some(options) = options_read(engine, kind, channels, activation) else { continue };
        let needs = engines::create::<f32>(engine, kind, &options).unwrap().needs;
        let expected = step(engine, kind, &options, Given::Everything).unwrap();
        let cases = [
            (Given::Declared, true),
            (Given::EarlierGradient, needs.adds_gradient),
            (Given::InputInGradient, needs.overwrites_input),
            (Given::SparseRows, needs.takes != Takes::Dense),
            (Given::NoInputs, !needs.rereads_inputs),
            (Given::NoOutput, !needs.rereads_output),
        ];
        for (given, allowed) in cases {
            let what = format!("{engine} {kind} {activation:?} with {given:?}");
            match step(engine, kind, &options, given) {
                Ok(actual) => {
                    assert!(allowed || !has_backward(kind), "{what} was not refused");
                    let rounds = matches!(given, Given::EarlierGradient | Given::SparseRows);
                    assert_close::<f32>(&actual, &expected, if rounds { 64.0 } else { 0.0 }, &what);
                }
                Err(error) => {
                    assert!(!allowed && matches!(error, Error::Argument(_)), "{what}: {error}")
                }
            }
        }
        checked += 1;
    }
    checked
}

/// A frozen layer gives the same output and input gradient as a trained one, apart from batch norm,
/// and no gradient for its weights or its table.
#[test]
fn every_kind_can_be_frozen() {
    for kind in Kind::<f32>::all().map(|kind| kind.name).filter(|kind| has_backward(kind)) {
        let [trained, frozen] = [0.0, 1.0].map(|frozen| {
            let options = options_read("native", kind, 3.0, &[("frozen", frozen)]).unwrap();
            let layer = engines::create::<f32>("native", kind, &options).unwrap().layer;
            let table = layer.table_shape().map_or(0, |shape| shape.count * shape.width);
            let mut results = step("native", kind, &options, Given::Everything).unwrap();
            let gradient = results.split_off(results.len() - layer.sizes().weights - table);
            (results, gradient)
        });
        assert!(frozen.1.iter().all(|&sum| sum == 0.0), "a frozen {kind} has a weight gradient");
        assert!(trained.1.is_empty() || trained.1 != frozen.1, "{kind} never has one");
        assert_eq!(frozen.0 == trained.0, !kind.to_lowercase().ends_with("batchnorm"), "{kind}");
    }
}

#[test]
fn every_kind_works_with_what_it_declares_and_is_refused_less() {
    for kind in Kind::<f32>::all() {
        assert!(check_every_offer("native", kind.name) > 0, "{} is never offered", kind.name);
    }
}

#[test]
#[ignore = "it needs MKL and oneDNN in FIRESTEEL_LIBRARY_PATH"]
fn other_engines_keep_to_their_needs() {
    let offered = |engine| {
        let kinds = Kind::<f32>::all().map(|kind| kind.name);
        Vec::from_iter(kinds.filter(|kind| check_every_offer(engine, kind) > 0)).join(" ")
    };
    for engine in ["mkl", "onednn"] {
        super::options::assert_unread_options_are_refused(engine);
    }
    assert_eq!(offered("mkl"), "conv linear");
    assert_eq!(
        offered("onednn"),
        "activation avgPool batchNorm concat conv linear localResponseNorm maxPool sum"
    );
}

fn offer(kind: &str, more: &[(&str, f64)]) -> Option<Offer> {
    engines::offer::<f32>("native", kind, &options(kind, 1.0, more)).unwrap()
}

#[test]
fn blind_fusions_are_declined() {
    let absorbing = |activation: (&str, f64)| {
        let kinds = Kind::<f32>::all().map(|kind| kind.name);
        Vec::from_iter(kinds.filter(|kind| offer(kind, &[activation]).is_some())).join(" ")
    };
    assert_eq!(
        absorbing(("tanh", 1.0)),
        "activation averagedConv batchNorm conv foldedConv foldedLinear linear pooledBatchNorm \
         pooledConv residualBatchNorm residualConv residualFoldedConv residualLinear sum"
    );
    assert_eq!(absorbing(("negativeSlope", -0.5)), "activation");
    for kind in ["pooledSum", "foldedSum", "?"] {
        assert_eq!(offer(kind, &[]), None, "{kind}");
    }
    assert_eq!(offer("residualConv", &[("kernelWidth", 3.0)]), None);
    assert!(offer("residualLinear", &[]).unwrap().needs.offers_int8);
    let pooled =
        |width| offer("pooledBatchNorm", &[("inputHeight", 65536.0), ("inputWidth", width)]);
    assert!(pooled(65535.0).is_some() && pooled(65536.0).is_none());
}

#[test]
fn an_offer_makes_no_layer() {
    assert!(offer("foldedLinear", &[("inputs", 2e9), ("outputs", 2e9)]).is_some());
}

#[test]
fn flatten_and_embeddings_are_row_major() {
    for (kind, layout) in [
        ("flatten", Layout::ROW_MAJOR),
        ("embedding", Layout::ROW_MAJOR),
        ("conv", Layout::CHANNELS_LAST),
    ] {
        assert_eq!(offer(kind, &[]).unwrap().layouts, Layouts::both(layout), "{kind}");
    }
}
