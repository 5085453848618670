//! Layers whose activations are stored in bfloat16, against the same layers in double.

use fastrand::Rng;
use firesteel::layers::{Forward, Input, Weights};
use firesteel::memory::{BFloat16, Tensor};
use firesteel::simd::{Isa, Real};

use super::sequence::attention::attend;
use super::sequence::by_row;
use crate::harness::windows::{self, Side};
use crate::harness::{Rig, bfloat16_isas, id_rows, narrow, random};

fn rounded(values: Vec<f64>) -> Vec<f64> {
    values.iter().map(|&value| f32::pair(value as f32, 0.0).unpair()[0].into()).collect()
}

/// Holds a layer on random values to the same in double. `lengths` has each row's steps, for a layer
/// that takes sequences.
fn check(kind: &str, options: &[(&str, f64)], steps: usize, lengths: Option<&[usize]>) {
    let rng = &mut Rng::with_seed(steps as u64);
    let mut exact = Rig::<f64>::new(Isa::supported()[0], 1, kind, options);
    let sizes = exact.layer.sizes();
    let weights = rounded(random(rng, sizes.weights));
    let dense = sizes.inputs.iter().filter(|&&size| size > 0);
    let inputs = Vec::from_iter(dense.map(|size| rounded(random(rng, steps * size))));
    let inputs = Vec::from_iter(inputs.iter().map(Vec::as_slice));
    exact.lengths = lengths.map(Vec::from);
    exact.set_weights(&weights);
    let expected = exact.forward(&inputs, false);
    for isa in bfloat16_isas() {
        let found = forward(isa, (kind, options), &weights, &inputs, lengths);
        assert_rounded(&found, &expected, 1e-3, &format!("{kind} {options:?} on {}", isa.name()));
    }
}

/// An activation's input is rounded too, so there are up to two roundings of 2⁻⁸.
#[track_caller]
fn assert_rounded(found: &[f64], expected: &[f64], margin: f64, what: &str) {
    assert_eq!(found.len(), expected.len());
    for (found, wanted) in found.iter().zip(expected) {
        let is_close = (found - wanted).abs() <= wanted.abs() / 128.0 + margin;
        assert!(is_close, "{what} gave {found}, not {wanted}");
    }
}

/// Runs a layer on inputs that bfloat16 holds exactly. One thread and three must give the same bits.
fn forward(
    isa: Isa,
    (kind, options): (&str, &[(&str, f64)]),
    weights: &[f64],
    inputs: &[&[f64]],
    lengths: Option<&[usize]>,
) -> Vec<f64> {
    let input_len = inputs[0].len();
    let stored = Vec::from_iter(inputs.iter().map(|values| {
        let mut tensor = Tensor::<f32>::zeroed(values.len().div_ceil(2)).unwrap();
        let halves = tensor.slice_mut_of::<BFloat16>(0, values.len()).unwrap();
        for (half, &value) in halves.iter_mut().zip(*values) {
            half.0 = ((value as f32).to_bits() >> 16) as u16;
        }
        (tensor, values.len())
    }));
    let weights = narrow::<f32>(weights);
    let rows = lengths.map(|all| Vec::from_iter(all.iter().map(|&len| vec![0; len])));
    let bounds = rows.map(|rows| id_rows(&rows));
    let inputs = stored.iter().map(|(tensor, len)| Input::Dense(tensor.slice_of(0, *len).unwrap()));
    let inputs = Vec::from_iter(inputs.chain(bounds.iter().map(Input::Ids)));
    let [one_thread, three_threads] = [1, 3].map(|threads| {
        let mut rig = Rig::<f32>::new(isa, threads, kind, options);
        assert!(rig.needs.offers_bfloat16);
        let sizes = rig.layer.sizes();
        let steps = input_len / sizes.inputs[0];
        let mut output = vec![BFloat16(u16::MAX); steps * sizes.output];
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
    Vec::from_iter(one_thread.iter().map(|half| f64::from(f32::from_bits(u32::from(half.0) << 16))))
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
    }
}

#[test]
fn int8_reads_and_writes_bfloat16_as_it_does_floats() {
    let rng = &mut Rng::with_seed(2);
    for (rows, inputs, outputs) in [(1, 2, 1), (29, 70, 83), (290, 130, 64)] {
        let options =
            [("inputs", inputs), ("outputs", outputs), ("bias", 1), ("int8", 1), ("gelu", 1)];
        let options = options.map(|(name, value)| (name, value as f64));
        let [x, residual] = [inputs, outputs].map(|width| rounded(random(rng, rows * width)));
        let weights = random(rng, (inputs + 1) * outputs);
        let mut in_float = Rig::<f32>::new(Isa::supported()[0], 1, "residualLinear", &options);
        in_float.set_weights(&weights);
        let expected = in_float.forward(&[&x, &residual], false);
        for isa in bfloat16_isas() {
            let found =
                forward(isa, ("residualLinear", &options), &weights, &[&x, &residual], None);
            assert_rounded(&found, &expected, 1e-3, isa.name());
        }
    }
}

/// On AMD's cores, a layer this wide multiplies by Winograd's inner product.
#[test]
fn a_wide_linear_layer_is_near_the_exact_one_on_any_number_of_threads() {
    let rng = &mut Rng::with_seed(4);
    let [x, residual, weights] =
        [37 * 384, 37 * 200, 385 * 200].map(|len| rounded(random(rng, len)));
    let options = |int8| [("inputs", 384.0), ("outputs", 200.0), ("bias", 1.0), ("int8", int8)];
    let mut exact = Rig::<f64>::new(Isa::supported()[0], 1, "residualLinear", &options(0.0));
    exact.set_weights(&weights);
    let expected = exact.forward(&[&x, &residual], false);
    for (isa, (int8, margin)) in
        bfloat16_isas().into_iter().flat_map(|isa| [(isa, (0.0, 0.01)), (isa, (1.0, 0.7))])
    {
        let found =
            forward(isa, ("residualLinear", &options(int8)), &weights, &[&x, &residual], None);
        assert_rounded(&found, &expected, margin, isa.name());
    }
}

#[test]
fn gelu_errs_by_little_more_than_its_rounding() {
    let mut x = rounded(Vec::from_iter((-2000..2000).map(|at| f64::from(at) / 128.0)));
    let expected = Vec::from_iter(x.iter().map(|x| x * libm::erfc(-x / 2f64.sqrt()) / 2.0));
    x.push(f64::NAN);
    let rows = Vec::from_iter(x.iter().flat_map(|&x| [x, 0.0]));
    for isa in bfloat16_isas() {
        let options = [("inputs", 2.0), ("outputs", 1.0), ("gelu", 1.0)];
        let mut found = forward(isa, ("linear", &options), &[1.0, 0.0], &[&rows], None);
        assert!(found.pop().unwrap().is_nan());
        assert_rounded(&found, &expected, 1e-4, isa.name());
    }
}

#[test]
fn attention_matches_the_reference_whatever_else_is_in_the_batch() {
    let (rng, lengths) = (&mut Rng::with_seed(3), [3, 0, 70, 1, 16, 49, 113]);
    for (heads, size, buckets) in [(1, 2, 8), (3, 6, 0), (2, 32, 0), (2, 34, 8), (1, 64, 0)] {
        let (width, biases) = (heads * size, random(rng, buckets * heads));
        let all = [("width", width), ("heads", heads), ("dropout", 0), ("buckets", buckets)];
        let all = all.map(|(name, value)| (name, value as f64));
        let layer = ("attention", &all[..if buckets > 0 { 4 } else { 3 }]);
        let mut x = rounded(random(rng, 3 * width * lengths.iter().sum::<usize>()));
        // Large queries let a few keys take most of the probability.
        x.chunks_mut(3 * width).flat_map(|step| &mut step[..width]).for_each(|query| *query *= 8.0);
        let expected = by_row(&x, 3 * width, &lengths, |steps| attend(steps, heads, &biases));
        for isa in bfloat16_isas() {
            // Each probability is rounded by up to 2⁻⁸, and the values reach 1.
            let found = forward(isa, layer, &biases, &[&x], Some(&lengths));
            assert_rounded(&found, &expected, 1.0 / 256.0, isa.name());

            let spoiled = [vec![f64::NAN; 3 * width * 77], x[..3 * width * 73].to_vec()].concat();
            let after_nan = forward(isa, layer, &biases, &[&spoiled], Some(&[77, 3, 70]));
            assert!(after_nan[..77 * width].iter().all(|y| y.is_nan()));
            assert!(after_nan[77 * width..] == found[..73 * width]);
        }
    }
}

#[test]
fn the_layers_between_convolutions_round_only_their_outputs() {
    for channels in [3, 16, 37] {
        for side in [Side::plain(7, 3, 1).strided(2), Side::plain(5, 2, 0), Side::plain(5, 5, 0)] {
            check("maxPool", &windows::options(channels, [side; 2]), 3, None);
            check("avgPool", &windows::options(channels, [side; 2]), 3, None);
        }
        let (channels, pixels) = (channels as f64, ("pixels", 6.0));
        check("squeezeExcite", &[("channels", channels), pixels, ("reduced", 5.0)], 3, None);
        let widths = [("inputs", 2.0), ("channels0", channels), ("channels1", 5.0), pixels];
        check("concat", &widths, 3, None);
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
