//! Average pooling fused with a 1x1 convolution, against the separate layers.

use crate::harness::allocation::assert_steady;
use crate::harness::windows::{Side, options};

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
