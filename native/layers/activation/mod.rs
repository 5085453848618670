//! Activations that run as layers of their own, rather than fused into the layer before them.

pub(super) mod curves;
pub(super) mod elementwise;
pub(super) mod softmax;
