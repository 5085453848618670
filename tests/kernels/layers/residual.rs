//! Linear layers and convolutions that are fused with a residual sum, against the separate layers.

use fastrand::Rng;
use firesteel::simd::{Isa, Real};

use crate::harness::{Rig, assert_close, everywhere, random, zip_with};

everywhere!(a_product_adds_its_shortcut_before_its_activation);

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
            let fused = if kind == "linear" { "residualLinear" } else { "residualConv" };
            let mut summed = Rig::<T>::new(isa, threads, fused, &rectified);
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
