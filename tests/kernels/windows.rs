//! Convolution and pooling on random geometries.

use fastrand::Rng;
use firesteel::simd::{Isa, Real};
use ndarray::indices;

use crate::allocation::assert_steady;
use crate::harness::{
    ACTIVATIONS, Activation, Rig, assert_close, everywhere, random, whole, zip_with,
};

everywhere!(
    convolution_matches_the_reference,
    winograd_stays_within_its_bound,
    convolution_with_pooling_matches_the_two_layers,
    max_pooling_matches_the_reference,
    max_pooling_passes_nan_and_infinity,
    batch_norm_with_pooling_matches_the_two_layers,
    average_pooling_matches_the_reference,
);

#[derive(Clone, Copy, Debug)]
pub struct Side {
    input: usize,
    kernel: usize,
    stride: usize,
    padding: usize,
    dilation: usize,
    ceil: bool,
}

impl Side {
    pub fn plain(input: usize, kernel: usize, padding: usize) -> Self {
        Self { input, kernel, stride: 1, padding, dilation: 1, ceil: false }
    }

    pub fn strided(self, stride: usize) -> Self {
        Self { stride, ..self }
    }

    fn random(rng: &mut Rng, pooling: bool) -> Self {
        let (kernel, dilation) = (rng.usize(1..=4), if pooling { 1 } else { rng.usize(1..=2) });
        let padding = rng.usize(..=if pooling { kernel / 2 } else { 2 });
        let least = ((kernel - 1) * dilation + 1).saturating_sub(2 * padding).max(1);
        let (input, stride) = (least + rng.usize(..7), rng.usize(1..=3));
        Self { input, kernel, stride, padding, dilation, ceil: pooling && rng.bool() }
    }

    fn output(self) -> usize {
        let room = self.input + 2 * self.padding - (self.kernel - 1) * self.dilation - 1;
        let extra = self.ceil
            && !room.is_multiple_of(self.stride)
            && room.div_ceil(self.stride) * self.stride < self.input + self.padding;
        room / self.stride + 1 + usize::from(extra)
    }

    /// The input coordinate under a tap, unless that is padding.
    fn source(self, output: usize, tap: usize) -> Option<usize> {
        (output * self.stride + tap * self.dilation)
            .checked_sub(self.padding)
            .filter(|&at| at < self.input)
    }
}

pub fn options(channels: usize, [h, w]: [Side; 2]) -> Vec<(&'static str, f64)> {
    let sizes = [
        ("channels", channels),
        ("inputHeight", h.input),
        ("inputWidth", w.input),
        ("outputHeight", h.output()),
        ("outputWidth", w.output()),
        ("kernelHeight", h.kernel),
        ("kernelWidth", w.kernel),
        ("strideHeight", h.stride),
        ("strideWidth", w.stride),
        ("paddingHeight", h.padding),
        ("paddingWidth", w.padding),
        ("dilationHeight", h.dilation),
        ("dilationWidth", w.dilation),
    ];
    sizes.map(|(name, size)| (name, size as f64)).to_vec()
}

/// An output pixel's coordinates, and each `(tap, input pixel)` that is not padding.
type Patch = ([usize; 2], Vec<(usize, usize)>);

fn patches(rows: usize, [h, w]: [Side; 2]) -> Vec<Patch> {
    let patch = |(row, y, x): (usize, usize, usize)| {
        let taps = indices((h.kernel, w.kernel)).into_iter().filter_map(|(i, j)| {
            Some((i * w.kernel + j, (row * h.input + h.source(y, i)?) * w.input + w.source(x, j)?))
        });
        ([y, x], taps.collect())
    };
    indices((rows, h.output(), w.output())).into_iter().map(patch).collect()
}

/// The output, and the gradients of the input and the weights.
fn convolve(
    sides: [Side; 2],
    [groups, inputs, outputs]: [usize; 3],
    bias: bool,
    (_, value, slope): Activation,
    [w, x, dy]: [&[f64]; 3],
) -> [Vec<f64>; 3] {
    let (channels, width, area) =
        (groups * inputs, groups * outputs, sides[0].kernel * sides[1].kernel);
    let rows = x.len() / channels / sides[0].input / sides[1].input;
    let (mut expected, mut dx, mut dw) = (vec![], vec![0.0; x.len()], vec![0.0; w.len()]);
    for ((_, taps), o) in
        patches(rows, sides).iter().flat_map(|patch| (0..width).map(move |o| (patch, o)))
    {
        let terms = taps.iter().flat_map(|&(tap, pixel)| {
            (0..inputs).map(move |c| {
                (pixel * channels + o / outputs * inputs + c, (o * inputs + c) * area + tap)
            })
        });
        let offset = bias.then_some(width * inputs * area + o);
        let z = terms.clone().map(|(i, k)| x[i] * w[k]).sum::<f64>() + offset.map_or(0.0, |k| w[k]);
        let dz = dy[expected.len()] * slope(z);
        expected.push(value(z));
        offset.into_iter().for_each(|k| dw[k] += dz);
        for (i, k) in terms {
            dx[i] += dz * w[k];
            dw[k] += dz * x[i];
        }
    }
    [expected, dx, dw]
}

fn convolution_with_pooling_matches_the_two_layers<T: Real>(isa: Isa, rng: &mut Rng) {
    for case in 0..30 {
        let sides = [0, 1].map(|_| Side::random(rng, false));
        let windows = sides.map(|side| {
            let kernel = rng.usize(1..=side.output().min(3));
            Side::plain(side.output(), kernel, 0).strided(kernel)
        });
        let (inputs, outputs) = (rng.usize(1..=4), rng.usize(1..[70, 24][case / 2 % 2]));
        let rows = rng.usize(1..5) + [0, 32][case / 2 % 2];
        let sizes = [("outputs", outputs as f64), ("groups", 1.0), ("bias", f64::from(rng.bool()))];
        let convolving = [&options(inputs, sides)[..], &sizes, ACTIVATIONS[case % 5].0].concat();
        let pooling = options(outputs, windows);
        let names = Vec::from_iter(pooling.iter().map(|(name, _)| format!("pool.{name}")));
        let prefixed = names.iter().zip(&pooling).map(|(name, &(_, value))| (&name[..], value));
        let both = Vec::from_iter(prefixed.chain(convolving.iter().copied()));
        let mut fused = Rig::<T>::new(isa, 1 + case % 2, "conv+maxPool", &both);
        let mut conv = Rig::<T>::new(isa, 1, "conv", &convolving);
        let mut pool = Rig::<T>::new(isa, 1, "maxPool", &pooling);
        for spoiled in [false, true] {
            let weights = random(rng, conv.layer.sizes().weights);
            let mut x = random(rng, rows * conv.layer.sizes().inputs[0]);
            if spoiled {
                let at = rng.usize(..x.len());
                x[at] = f64::NAN;
            }
            fused.set_weights(&weights);
            conv.set_weights(&weights);
            let marked = |values: Vec<f64>| {
                Vec::from_iter(values.into_iter().map(|y| if y.is_nan() { -9.0 } else { y }))
            };
            let expected = marked(pool.forward(&[&conv.forward(&[&x], false)], false));
            let actual = marked(fused.forward(&[&x], false));
            assert_close::<T>(&actual, &expected, 8.0, &format!("{both:?}"));
            let alone = marked(fused.forward(&[&x[..x.len() / rows]], false));
            assert_eq!(alone, actual[..alone.len()], "a row's bits depend on its batch");
        }
    }
}

/// The bound that the docs state. In double these layers run directly, and meet it too.
fn winograd_stays_within_its_bound<T: Real>(isa: Isa, rng: &mut Rng) {
    // Whole tiles, ragged ones, each padding, several slabs, and several chunks.
    let cases = [
        (3, 2, 32, 48, [(8, 1), (4, 1)]),
        (3, 3, 43, 37, [(9, 0), (6, 2)]),
        (3, 1, 272, 32, [(3, 1), (7, 1)]),
        (3, if isa == Isa::supported()[0] { 5 } else { 1 }, 32, 32, [(39, 1), (40, 1)]),
        (5, 3, 20, 50, [(12, 0), (12, 0)]),
        (5, 2, 33, 17, [(7, 2), (3, 4)]),
        // Outputs with far fewer tiles than their inputs, whose gradient takes the other way.
        (3, 4, 48, 35, [(6, 0), (7, 1)]),
        (3, 2, 35, 48, [(10, 0), (6, 0)]),
        (5, if isa == Isa::supported()[0] { 110 } else { 1 }, 17, 33, [(8, 0), (5, 1)]),
        (5, 4, 33, 17, [(6, 1), (7, 0)]),
    ];
    for (case, (kernel, rows, inputs, outputs, sides)) in cases.into_iter().enumerate() {
        let (sides, bias) =
            (sides.map(|(input, padding)| Side::plain(input, kernel, padding)), case != 1);
        let activation = ACTIVATIONS[if case == 2 { 3 } else { 0 }];
        let sizes = [("outputs", outputs as f64), ("groups", 1.0), ("bias", f64::from(bias))];
        let options = [&options(inputs, sides)[..], &sizes, activation.0].concat();
        let mut rigs = [1, 3].map(|threads| Rig::<T>::new(isa, threads, "conv", &options));
        let sizes = rigs[0].layer.sizes();
        let [mut w, x, dy] = [sizes.weights, rows * sizes.inputs[0], rows * sizes.output]
            .map(|len| random(rng, len));
        w.iter_mut().for_each(|weight| *weight /= 16.0);
        let expected = convolve(sides, [1, inputs, outputs], bias, activation, [&w, &x, &dy]);
        let outputs = rigs.each_mut().map(|rig| {
            rig.set_weights(&w);
            rig.adds = case % 2 == 1;
            let y = rig.forward(&[&x], true);
            let gradients = rig.backward(&[&x], &y, &dy);
            for (actual, expected) in
                [&y, &gradients.inputs[0], &gradients.weights].iter().zip(&expected)
            {
                assert_close::<T>(actual, expected, 80.0, &format!("{options:?}"));
            }
            y
        });
        assert!(outputs[0] == outputs[1], "threads changed the output");
    }
}

/// The figure that the docs state. Whatever stays in float keeps float's bound.
#[test]
#[cfg_attr(not(debug_assertions), ignore = "it needs the wide arrays of a debug build")]
fn winograd_in_bfloat16_rounds_only_the_gradients_of_small_filters() {
    let rng = &mut Rng::with_seed(5);
    // Odd counts of tiles, halves that are no whole vectors, several slabs, and the transposed way.
    let cases = [
        (3, 1, 32, 32, [(12, 1), (11, 1)], [true, true]),
        (3, 3, 43, 38, [(9, 0), (6, 2)], [true, true]),
        (3, 1, 32, 802, [(3, 1), (7, 1)], [true, true]),
        (3, 3, 35, 48, [(10, 0), (6, 0)], [true, true]),
        (3, 2, 48, 37, [(8, 1), (8, 1)], [false, true]),
        (5, 1, 20, 50, [(12, 0), (12, 0)], [false, false]),
    ];
    for isa in Isa::supported().into_iter().flat_map(|isa| isa.with_bfloat16(true)) {
        for (case, (kernel, rows, inputs, outputs, sides, rounded)) in cases.into_iter().enumerate()
        {
            let sides = sides.map(|(input, padding)| Side::plain(input, kernel, padding));
            let sizes = [("outputs", outputs as f64), ("groups", 1.0)];
            let options = [&options(inputs, sides)[..], &sizes].concat();
            let mut rig = Rig::<f32>::new(isa, 1 + case % 3, "conv", &options);
            let sizes = rig.layer.sizes();
            let [w, x, dy] = [sizes.weights, rows * sizes.inputs[0], rows * sizes.output]
                .map(|len| random(rng, len));
            let expected =
                convolve(sides, [1, inputs, outputs], false, ACTIVATIONS[0], [&w, &x, &dy]);
            rig.set_weights(&w);
            rig.adds = case % 2 == 1;
            let y = rig.forward(&[&x], true);
            let gradients = rig.backward(&[&x], &y, &dy);
            let results =
                [(&y, false), (&gradients.inputs[0], rounded[0]), (&gradients.weights, rounded[1])];
            for ((actual, rounded), expected) in results.into_iter().zip(&expected) {
                let errors = actual.iter().zip(expected).map(|(a, b)| (a - b).powi(2));
                let error =
                    (errors.sum::<f64>() / expected.iter().map(|b| b * b).sum::<f64>()).sqrt();
                let allowed = if rounded { 0.002..0.015 } else { 0.0..1e-5 };
                assert!(allowed.contains(&error), "{isa:?}, case {case}: off by {error}");
            }
        }
    }
}

fn convolution_matches_the_reference<T: Real>(isa: Isa, rng: &mut Rng) {
    // Narrow inputs, odd widths, several slabs, and enough work for every thread.
    let pinned = [
        (1, 1, 20, [Side::plain(28, 5, 0); 2]),
        (1, 15, 50, [Side::plain(8, 5, 0); 2]),
        (1, 40, 70, [Side::plain(5, 3, 1), Side::plain(5, 4, 1)]),
        (1, 30, 270, [Side::plain(3, 1, 0); 2]),
    ];
    for case in 0..40 {
        let (groups, inputs, outputs, sides) = pinned.get(case).copied().unwrap_or_else(|| {
            let sides = [Side::random(rng, false), Side::random(rng, false)];
            (rng.usize(1..=3), [1, 3, rng.usize(1..20)][case % 3], rng.usize(1..20), sides)
        });
        let (channels, width) = (groups * inputs, groups * outputs);
        let (bias, activation) = (rng.bool(), ACTIVATIONS[rng.usize(..3)]);
        let mut options = options(channels, sides);
        options.extend([
            ("outputs", width as f64),
            ("groups", groups as f64),
            ("bias", f64::from(bias)),
        ]);
        options.extend(activation.0);
        let mut rig = Rig::<T>::new(isa, 1 + (case + 2) % 3, "conv", &options);
        rig.adds = rng.bool();
        for rows in [2, 7, 1] {
            let (w, x) = (
                whole(rng, rig.layer.sizes().weights),
                whole(rng, rows * rig.layer.sizes().inputs[0]),
            );
            let dy = whole(rng, rows * rig.layer.sizes().output);
            rig.set_weights(&w);
            let y = rig.forward(&[&x], true);
            let actual = rig.backward(&[&x], &y, &dy);

            let [expected, dx, dw] =
                convolve(sides, [groups, inputs, outputs], bias, activation, [&w, &x, &dy]);
            let what = format!("{rows} rows of {options:?}");
            assert_close::<T>(&y, &expected, 0.0, &what);
            assert_close::<T>(&actual.inputs[0], &dx, 0.0, &what);
            assert_close::<T>(&actual.weights, &dw, 0.0, &what);
        }
    }
}

/// Checks a pooling layer. `shares` gives each input's part in one output, from a window's values.
fn check_pooling<T: Real>(
    isa: Isa,
    rng: &mut Rng,
    kind: &str,
    flags: &[(&'static str, f64)],
    shares: impl Fn([Side; 2], [usize; 2], &[f64]) -> Vec<f64>,
) {
    for case in 0..40 {
        let (channels, sides) = match case {
            0 => (50, [Side::plain(20, 3, 1); 2]),
            _ => (rng.usize(1..36), [Side::random(rng, true), Side::random(rng, true)]),
        };
        let options = [&options(channels, sides)[..], flags].concat();
        let mut rig = Rig::<T>::new(isa, 2, kind, &options);
        for rows in [1, 5] {
            let (x, dy) = (
                whole(rng, rows * rig.layer.sizes().inputs[0]),
                random(rng, rows * rig.layer.sizes().output),
            );
            let (scored, y) = (rig.forward(&[&x], false), rig.forward(&[&x], true));
            assert_eq!(scored, y, "{options:?}");
            let (mut expected, mut dx) = (vec![], vec![0.0; x.len()]);
            for (at, taps) in patches(rows, sides) {
                for c in 0..channels {
                    let values: Vec<f64> =
                        taps.iter().map(|(_, pixel)| x[pixel * channels + c]).collect();
                    let shares = shares(sides, at, &values);
                    for ((_, pixel), share) in taps.iter().zip(&shares) {
                        dx[pixel * channels + c] += share * dy[expected.len()];
                    }
                    expected.push(zip_with(&values, &shares, |x, share| x * share).iter().sum());
                }
            }
            assert_close::<T>(&y, &expected, 4.0, &format!("{options:?}"));
            assert_close::<T>(
                &rig.backward(&[&x], &y, &dy).inputs[0],
                &dx,
                8.0,
                &format!("{options:?}"),
            );
        }
    }
}

fn max_pooling_matches_the_reference<T: Real>(isa: Isa, rng: &mut Rng) {
    check_pooling::<T>(isa, rng, "maxPool", &[], |_, _, values| {
        let first = values.iter().position(|a| values.iter().all(|b| a >= b));
        (0..values.len()).map(|index| f64::from(Some(index) == first)).collect()
    });
}

fn max_pooling_passes_nan_and_infinity<T: Real>(isa: Isa, _: &mut Rng) {
    let mut rig =
        Rig::<T>::new(isa, 1, "maxPool", &options(1, [Side::plain(1, 1, 0), Side::plain(2, 2, 0)]));
    let (nan, inf) = (f64::NAN, f64::INFINITY);
    for training in [false, true] {
        let y = rig.forward(&[&[nan, 1.0, 1.0, nan, inf, -inf, -inf, -inf]], training);
        assert!(y[0].is_nan() && y[1].is_nan() && y[2..] == [inf, -inf], "{y:?}");
    }
}

fn average_pooling_matches_the_reference<T: Real>(isa: Isa, rng: &mut Rng) {
    check_pooling::<T>(isa, rng, "avgPool", &[], |_, _, values| {
        vec![1.0 / values.len() as f64; values.len()]
    });
    check_pooling::<T>(isa, rng, "avgPool", &[("countIncludePad", 1.0)], |sides, at, values| {
        let within = |side: Side, at: usize| {
            (0..side.kernel)
                .filter(|tap| at * side.stride + tap < side.input + 2 * side.padding)
                .count()
        };
        vec![1.0 / (within(sides[0], at[0]) * within(sides[1], at[1])) as f64; values.len()]
    });
}

#[test]
fn a_convolution_allocates_in_its_first_step_alone() {
    let sizes = [("outputs", 30.0), ("groups", 2.0), ("bias", 1.0), ("relu", 1.0)];
    assert_steady("conv", &[&options(40, [Side::plain(6, 3, 1); 2])[..], &sizes].concat());
}

/// For 3x3 average pooling of 37 channels, and then a 1x1 convolution to 19.
pub fn averaged_options() -> Vec<(&'static str, f64)> {
    let own = [
        ("outputs", 19.0),
        ("groups", 1.0),
        ("bias", 1.0),
        ("tanh", 1.0),
        ("pool.channels", 37.0),
        ("pool.inputHeight", 11.0),
        ("pool.inputWidth", 11.0),
        ("pool.outputHeight", 11.0),
        ("pool.outputWidth", 11.0),
        ("pool.kernelHeight", 3.0),
        ("pool.kernelWidth", 3.0),
        ("pool.strideHeight", 1.0),
        ("pool.strideWidth", 1.0),
        ("pool.paddingHeight", 1.0),
        ("pool.paddingWidth", 1.0),
    ];
    [&options(37, [Side::plain(11, 1, 0); 2])[..], &own].concat()
}

#[test]
fn a_convolution_before_its_pooling_allocates_in_its_first_step_alone() {
    assert_steady("avgPool+conv", &averaged_options());
}

#[test]
fn max_pooling_allocates_in_its_first_step_alone() {
    assert_steady("maxPool", &options(20, [Side::plain(6, 3, 1); 2]));
}

#[test]
fn a_few_images_get_the_bits_that_they_have_in_a_batch() {
    let mut rng = Rng::with_seed(5);
    // The first has two slabs, and outputs that end within a vector. The second has one tile.
    for (channels, outputs, side) in
        [(400, 75, Side::plain(7, 3, 1)), (150, 200, Side::plain(3, 3, 1))]
    {
        let sizes = [("outputs", outputs as f64), ("groups", 1.0), ("bias", 1.0), ("relu", 1.0)];
        let options = [&options(channels, [side; 2])[..], &sizes].concat();
        for isa in crate::harness::tested_isas() {
            let mut rig = Rig::<f32>::new(isa, 2, "conv", &options);
            let sizes = rig.layer.sizes();
            rig.set_weights(&random(&mut rng, sizes.weights));
            let x = random(&mut rng, 9 * sizes.inputs[0]);
            let batch = rig.forward(&[&x], false);
            for rows in [1, 2, 5] {
                let few = rig.forward(&[&x[..rows * sizes.inputs[0]]], false);
                assert!(few == batch[..few.len()], "{rows} rows on {}", isa.name());
            }
        }
    }
}

#[test]
fn winograd_allocates_in_its_first_step_alone() {
    let sizes = [("outputs", 48.0), ("groups", 1.0), ("bias", 1.0)];
    assert_steady("conv", &[&options(32, [Side::plain(8, 3, 1); 2])[..], &sizes].concat());
}

fn batch_norm_options(channels: usize, side: Side) -> Vec<(&'static str, f64)> {
    let own = [("pixels", side.input.pow(2) as f64), ("eps", 1e-3), ("momentum", 0.25)];
    [&options(channels, [side; 2])[..], &own].concat()
}

fn batch_norm_with_pooling_matches_the_two_layers<T: Real>(isa: Isa, rng: &mut Rng) {
    for case in 0..12 {
        // The first batch is too large for its winners to be kept.
        let (channels, rows, side) = match case {
            0 if isa == Isa::supported()[0] => (67, 10, Side::plain(41, 2, 0)),
            _ => (rng.usize(1..40), 3, Side::random(rng, true)),
        };
        let options = batch_norm_options(channels, side);
        let (pooling, normalising) = options.split_at(options.len() - 3);
        let mut joined = Rig::<T>::new(isa, 2, "batchNorm+maxPool", &options);
        let mut norm = Rig::<T>::new(isa, 2, "batchNorm", &[&pooling[..1], normalising].concat());
        let mut pool = Rig::<T>::new(isa, 2, "maxPool", pooling);
        let sizes = joined.layer.sizes();
        // Whole numbers tie exactly or differ clearly, so both ways pick the same winners.
        let x = whole(rng, rows * sizes.inputs[0]);
        let (w, dy) = (random(rng, sizes.weights), random(rng, rows * sizes.output));
        joined.set_weights(&w);
        norm.set_weights(&w);

        let normalised = norm.forward(&[&x], true);
        let expected = pool.forward(&[&normalised], true);
        let between = pool.backward(&[&normalised], &expected, &dy);
        let gradients = norm.backward(&[&x], &normalised, &between.inputs[0]);

        let y = joined.forward(&[&x], true);
        let actual = joined.backward(&[&x], &y, &dy);
        let what = format!("{options:?}");
        assert_close::<T>(&y, &expected, 4.0, &what);
        assert_close::<T>(&actual.inputs[0], &gradients.inputs[0], 256.0, &what);
        assert_close::<T>(&actual.weights, &gradients.weights, 256.0, &what);
    }
}

#[test]
fn batch_norm_with_pooling_finds_places_that_a_float_cannot_count() {
    // The windows are the four corners. The last starts at an odd place above 2²⁴.
    let (channels, side) = (17, Side::plain(1000, 1, 0).strided(999));
    let options = [&batch_norm_options(channels, side)[..], &[("frozen", 1.0)]].concat();
    let mut rig = Rig::<f32>::new(Isa::supported()[0], 1, "batchNorm+maxPool", &options);
    rig.set_weights(&vec![1.0; 2 * channels]);
    let x = vec![0.0; rig.layer.sizes().inputs[0]];
    let y = rig.forward(&[&x], true);
    let dx = rig.backward(&[&x], &y, &vec![1.0; y.len()]).inputs.remove(0);
    let reached = Vec::from_iter((0..dx.len()).filter(|&at| dx[at] != 0.0));
    let corners = [0, 999, 999_000, 999_999].map(|pixel| pixel * channels..(pixel + 1) * channels);
    assert_eq!(reached, Vec::from_iter(corners.into_iter().flatten()));
}
