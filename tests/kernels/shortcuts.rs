//! Layers that take in a sum, against the layers apart.

use fastrand::Rng;
use firesteel::simd::{Isa, Real};

use crate::harness::{ACTIVATIONS, Rig, assert_close, everywhere, random, zip_with};

everywhere!(
    a_product_adds_its_shortcut_before_its_activation,
    batch_norm_with_a_sum_gives_the_bits_of_the_two_layers
);

fn a_product_adds_its_shortcut_before_its_activation<T: Real>(isa: Isa, rng: &mut Rng) {
    // The deepest has several slabs, and the tallest several bands of rows.
    for (rows, inputs, outputs, side) in
        [(1, 5, 1, 3), (7, 600, 83, 2), (2, 8, 64, 17), (300, 9, 21, 1)]
    {
        let ways =
            [("linear", 1, 1), ("linear", 2, 1), ("conv", 1, 1), ("conv", 2, 1), ("conv", 2, 2)];
        for (kind, threads, stride) in ways {
            // The strided one has padding too.
            let output_side = (side + 2 * (stride - 1) - 1) / stride + 1;
            let sizes = [
                ("inputs", inputs),
                ("outputs", outputs),
                ("bias", rng.usize(..2)),
                ("channels", inputs),
                ("groups", 1),
                ("inputHeight", side),
                ("inputWidth", side),
                ("outputHeight", output_side),
                ("outputWidth", output_side),
                ("paddingHeight", stride - 1),
                ("paddingWidth", stride - 1),
                ("kernelHeight", 1),
                ("kernelWidth", 1),
                ("strideHeight", stride),
                ("strideWidth", stride),
                ("dilationHeight", 1),
                ("dilationWidth", 1),
            ];
            let options = sizes.map(|(name, size)| (name, size as f64));
            let options = if kind == "linear" { &options[..3] } else { &options[1..] };
            let rectified = [options, &[("relu", 1.0)]].concat();
            let mut alone = Rig::<T>::new(isa, 1, kind, options);
            let mut summed = Rig::<T>::new(isa, threads, &format!("{kind}+sum"), &rectified);
            let sizes = alone.layer.sizes();
            let lens = [sizes.weights, rows * sizes.inputs[0], rows * sizes.output];
            let [weights, x, shortcut] = lens.map(|len| random(rng, len));
            alone.set_weights(&weights);
            summed.set_weights(&weights);
            let expected =
                zip_with(&alone.forward(&[&x], false), &shortcut, |y, term| (y + term).max(0.0));
            let what = format!("{kind} of {rows} rows, {options:?}");
            assert_close::<T>(&summed.forward(&[&x, &shortcut], false), &expected, 1.0, &what);
        }
    }
}

fn batch_norm_with_a_sum_gives_the_bits_of_the_two_layers<T: Real>(isa: Isa, rng: &mut Rng) {
    // The last has several stretches of lines in a part.
    let shapes = [(1, 5, 1), (3, 19, 7), (2, 300, 1), (4, 64, 9), (9, 8, 555)];
    for ((rows, channels, pixels), (activation, ..)) in shapes.into_iter().zip(ACTIVATIONS) {
        for frozen in [0, 1] {
            let sizes = [("channels", channels), ("pixels", pixels), ("frozen", frozen)];
            let sizes = sizes.map(|(name, size)| (name, size as f64));
            let plain = [&sizes[..], &[("eps", 1e-3), ("momentum", 0.25)]].concat();
            let activated = [&plain, activation].concat();
            let adding =
                [&[("size", (channels * pixels) as f64), ("inputs", 2.0)], activation].concat();
            let mut joined = Rig::<T>::new(isa, 2, "batchNorm+sum", &activated);
            let mut norm = Rig::<T>::new(isa, 1, "batchNorm", &plain);
            let mut sum = Rig::<T>::new(isa, 1, "sum", &adding);
            let [x, shortcut, dy] = [(); 3].map(|()| random(rng, rows * channels * pixels));
            let weights = random(rng, 2 * channels);
            for rig in [&mut joined, &mut norm] {
                rig.set_weights(&weights);
                rig.state.fill(0.5);
            }

            let normalised = norm.forward(&[&x], true);
            let y = sum.forward(&[&normalised, &shortcut], true);
            let terms = sum.backward(&[&normalised, &shortcut], &y, &dy).inputs;
            let expected = norm.backward(&[&x], &normalised, &terms[0]);

            assert_eq!(joined.forward(&[&x, &shortcut], true), y, "{activated:?}");
            let actual = joined.backward(&[&x, &shortcut], &y, &dy);
            assert_eq!(actual.inputs, [&expected.inputs[0][..], &terms[1]], "{activated:?}");
            assert_eq!((actual.weights, &joined.state), (expected.weights, &norm.state));
        }
    }
}
