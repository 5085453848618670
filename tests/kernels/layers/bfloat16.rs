//! Layers whose activations are stored in bfloat16, against the same layers in double.

use fastrand::Rng;
use firesteel::layers::{Forward, Input, Weights};
use firesteel::memory::{BFloat16, Tensor};
use firesteel::simd::{Isa, Real};

use crate::harness::{Rig, id_rows, narrow, random, tested_isas};

fn rounded(values: Vec<f64>) -> Vec<f64> {
    values.iter().map(|&value| f32::pair(value as f32, 0.0).unpair()[0].into()).collect()
}

/// `lengths` has each row's steps, for a layer that takes sequences.
fn check(kind: &str, options: &[(&str, f64)], steps: usize, lengths: Option<&[usize]>) {
    let rng = &mut Rng::with_seed(steps as u64);
    let mut exact = Rig::<f64>::new(Isa::supported()[0], 1, kind, options);
    let sizes = exact.layer.sizes();
    let weights = rounded(random(rng, sizes.weights));
    let dense = sizes.inputs.iter().filter(|&&size| size > 0);
    let inputs = Vec::from_iter(dense.map(|size| rounded(random(rng, steps * size))));
    exact.lengths = lengths.map(Vec::from);
    exact.set_weights(&weights);
    let expected = exact.forward(&Vec::from_iter(inputs.iter().map(Vec::as_slice)), false);

    let stored = Vec::from_iter(inputs.iter().map(|values| {
        let mut tensor = Tensor::<f32>::zeroed(values.len().div_ceil(2)).unwrap();
        let halves = tensor.slice_mut_of::<BFloat16>(0, values.len()).unwrap();
        for (half, &value) in halves.iter_mut().zip(values) {
            half.0 = ((value as f32).to_bits() >> 16) as u16;
        }
        (tensor, values.len())
    }));
    let weights = narrow::<f32>(&weights);
    let rows = lengths.map(|all| Vec::from_iter(all.iter().map(|&len| vec![0; len])));
    let bounds = rows.map(|rows| id_rows(&rows));
    let inputs = stored.iter().map(|(tensor, len)| Input::Dense(tensor.slice_of(0, *len).unwrap()));
    let inputs = Vec::from_iter(inputs.chain(bounds.iter().map(Input::Ids)));
    for isa in tested_isas().into_iter().flat_map(|isa| isa.with_bfloat16(true)) {
        let [one_thread, three_threads] = [1, 3].map(|threads| {
            let mut rig = Rig::<f32>::new(isa, threads, kind, options);
            assert!(rig.needs.offers_bfloat16);
            let mut output = vec![BFloat16(u16::MAX); expected.len()];
            let pass = Forward {
                rows: lengths.map_or(steps, <[usize]>::len),
                training: false,
                seed: 0,
                weights: Weights::unshared(&weights, 1),
                table: None,
                state: &mut [],
                inputs: &inputs,
                output: &mut output,
            };
            rig.layer.forward_bfloat16(&mut rig.workspace, pass).unwrap();
            output
        });
        assert!(one_thread == three_threads);
        for (half, wanted) in one_thread.iter().zip(&expected) {
            let found = f64::from(f32::from_bits(u32::from(half.0) << 16));
            // An activation's input is rounded too, so there are up to two roundings of 2⁻⁸.
            let tolerance = wanted.abs() / 128.0 + 1e-3;
            let (name, close) = (isa.name(), (found - wanted).abs() <= tolerance);
            assert!(close, "{kind} {options:?} on {name} gave {found}, not {wanted}");
        }
    }
}

#[test]
fn linear_layers_sum_in_float_over_any_depth() {
    let rng = &mut Rng::with_seed(1);
    let small = (1..70).map(|outputs| (rng.usize(1..27), 2 * rng.usize(1..6), outputs));
    for (rows, inputs, outputs) in small.chain([(13, 2600, 70), (280, 64, 300)]) {
        let activation = ["relu", "gelu", "tanh", "frozen"][outputs % 4];
        let (inputs, outputs) = (inputs as f64, outputs as f64);
        let options = [("inputs", inputs), ("outputs", outputs), ("bias", 1.0), (activation, 1.0)];
        check("linear", &options, rows, None);
        check("residualLinear", &options, rows, None);
    }
}

#[test]
fn the_other_layers_of_an_encoder_round_only_their_outputs() {
    for width in [2.0, 6.0, 16.0, 34.0, 130.0] {
        let lengths = Some(&[3, 0, 70, 1][..]);
        check("sum", &[("inputs", 3.0), ("size", width + 1.0), ("relu", 1.0)], 5, None);
        check("scale", &[("size", width + 1.0)], 5, None);
        check("layerNorm", &[("inputs", 2.0), ("size", width + 1.0), ("eps", 1e-5)], 70, None);
        check("positions", &[("count", 70.0), ("width", width)], 74, lengths);
        let attention = [("width", width), ("heads", 2.0), ("dropout", 0.0), ("buckets", 8.0)];
        check("attention", &attention[..3], 74, lengths);
        check("attention", &attention, 74, lengths);
    }
}

#[test]
fn a_tensor_is_read_only_in_the_type_that_was_written() {
    let mut tensor = Tensor::<f32>::zeroed(4).unwrap();
    assert!(tensor.slice_of::<BFloat16>(0, 1).is_err());
    assert!(tensor.slice_mut_of::<BFloat16>(0, 9).is_err());
    tensor.slice_mut_of::<BFloat16>(0, 8).unwrap();
    assert!(tensor.slice(0, 1).is_err() && tensor.slice_of::<BFloat16>(0, 8).is_ok());
}
