//! Bad options and options that no kernel reads are errors. A layer that an engine declines is
//! neither.

use firesteel::engines;
use firesteel::error::{Error, Result};
use firesteel::layers::{Kind, Options};
use firesteel::optim::Groups;

use crate::harness::unread_in;
use crate::layers::support::needs::options_read;

#[test]
fn bad_options_are_named() {
    let refusal = |kind, options: &[(&str, f64)]| {
        let options = options.iter().copied().collect();
        firesteel::layers::create::<f32>(kind, &options).err().unwrap().to_string()
    };
    assert!(refusal("lineal", &[]).contains("no native layer 'lineal'"));
    assert!(refusal("linear", &[("inputs", 3.0)]).contains("'outputs' is missing"));
    for bad in [0.0, -1.0, 1.5, 1e12, f64::NAN] {
        assert!(refusal("linear", &[("inputs", bad), ("outputs", 3.0)]).contains("'inputs' must"));
    }
}

const LINEAR: [(&str, f64); 2] = [("inputs", 3.0), ("outputs", 2.0)];
const SGD: [(&str, f64); 4] =
    [("momentum", 0.5), ("weightDecay", 0.0), ("regParam", 0.0), ("maxGradNorm", 0.0)];

fn joined(first: &[(&str, f64)], second: &[(&str, f64)]) -> Options {
    first.iter().chain(second).copied().collect()
}

fn layer(kind: &str, options: &Options) -> Result<()> {
    engines::create::<f32>("native", kind, options).map(drop)
}

/// For every layer that the engine offers, and for a loss and a solver on it.
pub fn assert_unread_options_are_refused(engine: &str) {
    let mut offered = 0;
    for kind in Kind::<f32>::all().map(|kind| kind.name) {
        let activation: &[_] = if kind == "activation" { &[("relu", 1.0)] } else { &[] };
        let Some(options) = options_read(engine, kind, 3.0, activation) else { continue };
        let create = |options| engines::create::<f32>(engine, kind, options).map(drop);
        create(&options).unwrap();
        let [misspelt, in_a_part] = ["frozn", "pool.frozn"].map(|name| options.with(name, 1.0));
        assert_eq!(unread_in(&create(&misspelt).unwrap_err()), ["frozn"], "{engine} {kind}");
        assert_eq!(unread_in(&create(&in_a_part).unwrap_err()), ["pool.frozn"], "{engine} {kind}");
        offered += 1;
    }
    assert!(offered >= 2, "{engine} offers {offered} layers");

    let loss = |kind, name| {
        engines::create_loss::<f32>(engine, kind, &joined(&[(name, 0.5)], &[]), vec![]).map(drop)
    };
    loss("crossEntropy", "labelSmoothing").unwrap();
    assert_eq!(unread_in(&loss("crossEntropy", "smoothing").unwrap_err()), ["smoothing"]);
    assert_eq!(unread_in(&loss("squaredError", "delta").unwrap_err()), ["delta"]);

    let solver = |name| {
        let groups = Groups::new(vec![], vec![]).unwrap();
        engines::create_optimiser::<f32>(engine, "sgd", &joined(&SGD, &[(name, 1.0)]), groups)
            .map(drop)
    };
    solver("nesterov").unwrap();
    assert_eq!(unread_in(&solver("nestrov").unwrap_err()), ["nestrov"]);
}

#[test]
fn every_layer_and_a_loss_and_a_solver_refuse_an_option_that_they_do_not_read() {
    assert_unread_options_are_refused("native");
}

#[test]
fn the_refusal_names_the_kernel_and_every_unread_option() {
    let options = joined(&LINEAR, &[("baias", 1.0), ("rleu", 0.0)]);
    let Err(Error::Argument(message)) = layer("linear", &options) else { panic!("not refused") };
    assert!(message.starts_with("the native layer linear does not read 'baias', 'rleu';"));
}

#[test]
fn a_read_for_an_offer_or_another_layer_does_not_count() {
    let options = joined(&LINEAR, &[("eps", 0.5)]);
    layer("foldedLinear", &options).unwrap();
    assert!(engines::offer::<f32>("native", "linear", &options).unwrap().is_some());
    assert_eq!(unread_in(&layer("linear", &options).unwrap_err()), ["eps"]);
}

#[test]
fn a_declined_layer_and_a_bad_value_are_not_reported_as_unread_options() {
    // The first two are declined before their sizes are read, and the last stops at its first.
    let cases = [
        ("residualConv", joined(&LINEAR, &[("groups", 2.0)]), "has no layer 'residualConv'", false),
        ("pooledLinear", joined(&LINEAR, &[]), "has no layer 'pooledLinear'", false),
        ("linear", joined(&LINEAR, &[]).with("inputs", 0.0), "'inputs' must be above 0", true),
    ];
    for (kind, options, cause, is_offered) in cases {
        assert_eq!(engines::offer::<f32>("native", kind, &options).unwrap().is_some(), is_offered);
        let message = layer(kind, &options).unwrap_err().to_string();
        assert!(message.contains(cause) && !message.contains("does not read"), "{message}");
    }
}

#[test]
fn of_two_activations_the_one_without_effect_is_refused() {
    for second in ["relu", "negativeSlope"] {
        let options = joined(&LINEAR, &[("tanh", 1.0), (second, 1.0)]);
        assert_eq!(unread_in(&layer("linear", &options).unwrap_err()), [second]);
    }
    layer("linear", &joined(&LINEAR, &[("sigmoid", 0.0), ("tanh", 1.0), ("relu", 0.0)])).unwrap();
}

#[test]
fn options_that_contradict_each_other_or_the_kernel_are_refused() {
    layer("linear", &joined(&LINEAR, &LINEAR)).unwrap();
    let pooling = options_read("native", "maxPool", 3.0, &[]).unwrap();
    let cases = [
        ("linear", joined(&LINEAR, &[("inputs", 4.0)]), "'inputs' twice, as 3 and 4"),
        ("linear", joined(&LINEAR, &[("outputLayout", 0.0)]), "'outputLayout' is 0"),
        ("maxPool", pooling.with("dilationWidth", 2.0), "no dilated windows"),
        ("activation", joined(&[("size", 7.0), ("channels", 2.0)], &[("pixels", 3.0)]), "is 7"),
    ];
    for (kind, options, cause) in cases {
        let message = layer(kind, &options).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}
