//! Convolution against a naive reference, on random geometries.

pub mod averaged;
mod narrow;
mod pooled;
pub mod winograd;

use fastrand::Rng;
use firesteel::simd::{Isa, Real};

use crate::harness::allocation::assert_steady;
use crate::harness::windows::{Side, options, patches};
use crate::harness::{ACTIVATIONS, Activation, Rig, assert_close, everywhere, whole};

everywhere!(convolution_matches_the_reference);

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

fn convolution_matches_the_reference<T: Real>(isa: Isa, rng: &mut Rng) {
    // Narrow inputs, odd widths, several slabs, and enough work for every thread.
    let pinned = [
        (1, 1, 20, [Side::plain(28, 5, 0); 2]),
        (1, 15, 50, [Side::plain(8, 5, 0); 2]),
        (1, 40, 70, [Side::plain(5, 3, 1), Side::plain(5, 4, 1)]),
        (1, 30, 270, [Side::plain(3, 1, 0); 2]),
        // Depthwise, which random sizes hardly ever are.
        (19, 1, 1, [Side::plain(9, 3, 1); 2]),
        (37, 1, 1, [Side::plain(11, 5, 2).strided(2), Side::plain(6, 3, 0)]),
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

#[test]
fn a_convolution_allocates_in_its_first_step_alone() {
    let sizes = [("outputs", 30.0), ("groups", 2.0), ("bias", 1.0), ("relu", 1.0)];
    assert_steady("conv", &[&options(40, [Side::plain(6, 3, 1); 2])[..], &sizes].concat());
}
