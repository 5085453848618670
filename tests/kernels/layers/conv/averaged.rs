//! Average pooling fused with a 1x1 convolution, against the separate layers.

use fastrand::Rng;
use firesteel::simd::{Isa, Real};

use crate::harness::allocation::assert_steady;
use crate::harness::windows::{Side, options};
use crate::harness::{Rig, assert_close, everywhere, random};

everywhere!(the_fused_layer_matches_pooling_and_then_convolving);

/// For 3x3 average pooling of 37 channels, and then a 1x1 convolution to 19.
pub fn averaged_options() -> Vec<(&'static str, f64)> {
    let more = [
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
    [&options(37, [Side::plain(11, 1, 0); 2])[..], &more].concat()
}

#[test]
fn a_convolution_before_its_pooling_allocates_in_its_first_step_alone() {
    assert_steady("averagedConv", &averaged_options());
}

fn the_fused_layer_matches_pooling_and_then_convolving<T: Real>(isa: Isa, rng: &mut Rng) {
    let all = averaged_options();
    let pooling = Vec::from_iter(
        all.iter().filter_map(|&(name, value)| Some((name.strip_prefix("pool.")?, value))),
    );
    let convolving =
        Vec::from_iter(all.iter().copied().filter(|option| !option.0.starts_with("pool.")));
    let mut fused = Rig::<T>::new(isa, 2, "averagedConv", &all);
    let mut pool = Rig::<T>::new(isa, 1, "avgPool", &pooling);
    let mut conv = Rig::<T>::new(isa, 1, "conv", &convolving);
    let sizes = fused.layer.sizes();
    let [weights, x, dy] =
        [sizes.weights, 2 * sizes.inputs[0], 2 * sizes.output].map(|len| random(rng, len));
    fused.set_weights(&weights);
    conv.set_weights(&weights);

    let pooled = pool.forward(&[&x], true);
    let expected = conv.forward(&[&pooled], true);
    let of_conv = conv.backward(&[&pooled], &expected, &dy);
    let of_pool = pool.backward(&[&x], &pooled, &of_conv.inputs[0]);

    let y = fused.forward(&[&x], true);
    let actual = fused.backward(&[&x], &y, &dy);
    assert_close::<T>(&y, &expected, 32.0, "the output");
    assert_close::<T>(&actual.inputs[0], &of_pool.inputs[0], 32.0, "the input's gradient");
    assert_close::<T>(&actual.weights, &of_conv.weights, 32.0, "the weights' gradient");
}
