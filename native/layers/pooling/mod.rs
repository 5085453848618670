//! Layers that reduce each window of an image to one pixel.

pub(super) mod average;
pub(super) mod max;
