//! Convolutions on bfloat16 activations and in int8, against the naive reference.

use std::ops::Range;

use fastrand::Rng;
use firesteel::engines;
use firesteel::layers::{Forward, Input, Weights};
use firesteel::memory::{BFloat16, Buffer};
use firesteel::simd::{Isa, Real};

use super::convolve;
use crate::harness::windows::{Side, options};
use crate::harness::{ACTIVATIONS, Rig, bfloat16_isas, extended_isas, narrow, random};

/// A convolution with a folded batch norm and ReLU. One of 1x1 also adds a shortcut.
#[derive(Clone, Copy, Debug)]
struct Case {
    groups: usize,
    /// These two count the channels of one group.
    inputs: usize,
    outputs: usize,
    sides: [Side; 2],
}

impl Case {
    fn new(inputs: usize, outputs: usize, side: Side) -> Self {
        Self { groups: 1, inputs, outputs, sides: [side; 2] }
    }

    fn kind(self) -> &'static str {
        let is_fused = self.groups == 1 && self.sides.iter().all(|side| side.kernel == 1);
        if is_fused { "residualFoldedConv" } else { "foldedConv" }
    }

    fn options(self, flags: &[&'static str]) -> Vec<(&'static str, f64)> {
        let mut all = options(self.groups * self.inputs, self.sides);
        let (outputs, groups) = ((self.groups * self.outputs) as f64, self.groups as f64);
        all.extend([("outputs", outputs), ("groups", groups), ("eps", 0.25), ("relu", 1.0)]);
        all.extend(flags.iter().map(|&flag| (flag, 1.0)));
        all
    }

    /// `weights` end in the batch norm's scales and shifts, and `state` is its means and variances.
    fn expected(self, weights: &[f64], state: &[f64], inputs: &[Vec<f64>]) -> Vec<f64> {
        let width = self.groups * self.outputs;
        let (filters, norm) = weights.split_at(weights.len() - 2 * width);
        let sizes = [self.groups, self.inputs, self.outputs];
        let no_gradient = vec![0.0; ROWS * width * self.sides[0].output() * self.sides[1].output()];
        let [sums, ..] =
            convolve(self.sides, sizes, false, ACTIVATIONS[0], [filters, &inputs[0], &no_gradient]);
        let finished = sums.iter().enumerate().map(|(at, sum)| {
            let (channel, shortcut) = (at % width, inputs.get(1).map_or(0.0, |terms| terms[at]));
            let normal = (sum - state[channel]) / (state[width + channel] + 0.25).sqrt();
            (normal * norm[channel] + norm[width + channel] + shortcut).max(0.0)
        });
        finished.collect()
    }
}

const ROWS: usize = 3;

/// Runs the first `rows` images. `inputs` must be exact in bfloat16.
fn forward(
    rig: &mut Rig<f32>,
    is_bfloat16: bool,
    (weights, inputs): (&[f64], &[Vec<f64>]),
    rows: usize,
) -> Vec<f64> {
    let (sizes, weights) = (rig.layer.sizes(), narrow::<f32>(weights));
    let inputs = inputs.iter().zip(&sizes.inputs).map(|(values, size)| &values[..rows * size]);
    if !is_bfloat16 {
        return rig.forward(&Vec::from_iter(inputs), false);
    }
    let stored = Vec::from_iter(inputs.map(|values| {
        let mut halves = Buffer::<BFloat16>::zeroed(values.len()).unwrap();
        for (half, &value) in halves.iter_mut().zip(values) {
            half.0 = ((value as f32).to_bits() >> 16) as u16;
        }
        halves
    }));
    let mut output = vec![BFloat16(u16::MAX); rows * sizes.output];
    let pass = Forward {
        rows,
        training: false,
        seed: 0,
        weights: Weights::unshared(&weights, 1),
        table: None,
        state: &mut rig.state,
        inputs: &Vec::from_iter(stored.iter().map(|halves| Input::Dense(halves))),
        output: &mut output,
    };
    rig.layer.forward_bfloat16(&mut rig.workspace, pass).unwrap();
    output.iter().map(|half| f32::from_bits(u32::from(half.0) << 16).into()).collect()
}

/// Holds each image's relative error to `allowed`, and its bits to those that it has on other
/// threads, in another batch, and beside an image that is not finite.
fn check(rng: &mut Rng, case: Case, flags: &[&'static str], allowed: Range<f64>) {
    let is_bfloat16 = flags.contains(&"bfloat16");
    let rig = |isa, threads| Rig::<f32>::new(isa, threads, case.kind(), &case.options(flags));
    let sizes = rig(Isa::supported()[0], 1).layer.sizes();
    let weights = random(rng, sizes.weights);
    let state = Vec::from_iter(random(rng, sizes.state).iter().map(|value| value.abs()));
    // Each image is 16 times the one before, so one scale for the batch would lose the first.
    let inputs = Vec::from_iter(sizes.inputs.iter().map(|&size| {
        let values = random(rng, ROWS * size).into_iter().enumerate();
        let scaled =
            values.map(|(at, value)| (value as f32 + 0.3) * 16f32.powi((at / size) as i32));
        Vec::from_iter(scaled.map(|value| f64::from(f32::pair(value, 0.0).unpair()[0])))
    }));
    let expected = case.expected(&weights, &state, &inputs);
    let mut spoiled = inputs.clone();
    spoiled[0][sizes.inputs[0]..2 * sizes.inputs[0]].fill(f64::NAN);

    for isa in if is_bfloat16 { bfloat16_isas() } else { extended_isas() } {
        let what = format!("{case:?} with {flags:?} on {}", isa.name());
        let run = |threads, inputs: &[Vec<f64>], rows| {
            let mut rig = rig(isa, threads);
            rig.set_weights(&weights);
            rig.state.copy_from_slice(&state);
            forward(&mut rig, is_bfloat16, (&weights, inputs), rows)
        };
        let found = run(1, &inputs, ROWS);
        for (found, expected) in found.chunks(sizes.output).zip(expected.chunks(sizes.output)) {
            let squares = found.iter().zip(expected).map(|(a, b)| (a - b).powi(2)).sum::<f64>();
            let error = (squares / expected.iter().map(|b| b * b).sum::<f64>()).sqrt();
            // A matrix unit never takes Winograd's method, so it may be closer.
            let is_closer = isa.has_matrix_unit() && error < allowed.start;
            assert!(allowed.contains(&error) || is_closer, "{what} is off by {error}");
        }
        assert!(run(2, &inputs, 1) == found[..sizes.output], "{what} depends on its batch");
        let beside = run(3, &spoiled, ROWS);
        for image in [0, 2].map(|image| image * sizes.output..(image + 1) * sizes.output) {
            assert!(beside[image.clone()] == found[image], "{what} depends on its neighbour");
        }
        assert!(beside[sizes.output..2 * sizes.output].iter().any(|y| y.is_nan()), "{what}");
    }
}

#[test]
fn direct_convolution_in_bfloat16_matches_the_reference() {
    let rng = &mut Rng::with_seed(1);
    let pinned = [
        Case::new(30, 75, Side::plain(11, 1, 0)),
        Case::new(8, 33, Side::plain(7, 1, 1).strided(2)),
        Case::new(70, 20, Side::plain(9, 3, 1).strided(2)),
        // Odd channels, where the last word of a patch may be the last of its row.
        Case::new(3, 20, Side::plain(12, 7, 3).strided(2)),
        Case::new(5, 17, Side::plain(6, 1, 0).strided(2)),
        Case::new(3, 17, Side::plain(4, 4, 0).strided(2)),
        // Grouped 1x1, and depthwise.
        Case { groups: 3, ..Case::new(6, 7, Side::plain(5, 1, 0)) },
        Case { groups: 37, ..Case::new(1, 1, Side::plain(11, 5, 2).strided(2)) },
    ];
    for index in 0..20 {
        let case = pinned.get(index).copied().unwrap_or_else(|| Case {
            groups: rng.usize(1..=3),
            inputs: 2 * rng.usize(1..8),
            outputs: rng.usize(10..40),
            sides: [Side::random(rng, false), Side::random(rng, false)],
        });
        check(rng, case, &["bfloat16"], 0.0..0.01);
    }
}

/// Direct sums are off by about 0.0025, so the lower bound shows that Winograd's method ran.
#[test]
fn winograd_in_bfloat16_stays_within_its_bound() {
    let rng = &mut Rng::with_seed(2);
    // Whole tiles, ragged ones with halves that are no whole vectors, and several slabs.
    for case in [
        Case::new(32, 48, Side::plain(8, 3, 1)),
        Case::new(46, 37, Side::plain(9, 3, 0)),
        Case::new(802, 32, Side::plain(4, 3, 1)),
    ] {
        check(rng, case, &["bfloat16"], 0.004..0.02);
    }
}

#[test]
fn int8_convolution_matches_the_reference() {
    let rng = &mut Rng::with_seed(3);
    for case in [
        // Several bands of rows.
        Case::new(128, 130, Side::plain(10, 1, 0)),
        Case::new(136, 128, Side::plain(3, 1, 0).strided(2)),
        Case::new(128, 129, Side::plain(4, 3, 1).strided(2)),
        Case::new(128, 128, Side { dilation: 2, ..Side::plain(2, 2, 1) }),
    ] {
        check(rng, case, &["int8"], 0.002..0.025);
        check(rng, case, &["int8", "bfloat16"], 0.002..0.025);
    }
    // In float this filter is direct, and in bfloat16 it takes Winograd's method.
    let case = Case::new(64, 64, Side::plain(4, 3, 1));
    check(rng, case, &["int8"], 0.002..0.025);
    check(rng, case, &["int8", "bfloat16"], 0.002..0.025);
}

/// On AMD's cores, these multiply by Winograd's inner product.
#[test]
fn wide_convolutions_match_the_reference() {
    let rng = &mut Rng::with_seed(5);
    let dilated = Side { dilation: 2, ..Side::plain(4, 2, 1) };
    for case in [
        Case::new(192, 200, Side::plain(3, 1, 0)),
        // It has more patches than are copied at a time.
        Case::new(192, 192, Side::plain(19, 1, 0).strided(2)),
        Case { sides: [Side::plain(3, 3, 1).strided(2), dilated], ..Case::new(128, 193, dilated) },
    ] {
        check(rng, case, &["bfloat16"], 0.0..0.01);
        check(rng, case, &["int8", "bfloat16"], 0.002..0.03);
    }
    // In int8, this image is too small for Winograd's convolution.
    check(rng, Case::new(64, 192, Side::plain(4, 3, 1)), &["int8", "bfloat16"], 0.002..0.03);
}

#[test]
fn channels_that_do_not_fill_words_are_refused() {
    for (inputs, flag) in [(3, "bfloat16"), (68, "int8"), (32, "int8")] {
        let case = Case::new(inputs, 64, Side::plain(4, 3, 1));
        let options = case.options(&[flag]).into_iter().collect();
        assert!(engines::create::<f32>("native", case.kind(), &options).is_err(), "{case:?}");
    }
}

#[test]
fn a_shallow_convolution_of_floats_does_not_round_for_inference() {
    let (rng, case) = (&mut Rng::with_seed(4), Case::new(3, 20, Side::plain(12, 7, 3).strided(2)));
    for isa in bfloat16_isas() {
        let mut rigs =
            [isa, isa.exact()].map(|isa| Rig::<f32>::new(isa, 1, case.kind(), &case.options(&[])));
        let sizes = rigs[0].layer.sizes();
        let [weights, x] = [sizes.weights, sizes.inputs[0]].map(|len| random(rng, len));
        let [rounding, exact] = rigs.each_mut().map(|rig| {
            rig.set_weights(&weights);
            rig.forward(&[&x], false)
        });
        assert!(rounding == exact && exact.iter().any(|&y| y > 0.0));
    }
}
