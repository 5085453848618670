//! The microkernels for int8 inference. The weights have a scale for each output, and each row of
//! inputs is quantized as it comes, so no calibration data is needed.
//!
//! The sums are exact and every instruction set quantizes alike, so all give the same result.

pub(in crate::gemm) mod dots;
mod rows;
mod weights;

pub(super) use dots::dispatch;
pub(in crate::gemm) use dots::usable_for_int8;
pub use rows::{Quantization, QuantizedRows};

/// The depth, which is the number of inputs in a row, is padded to a multiple of this, because some
/// microkernels take two groups of four bytes at once.
pub const DEPTH_MULTIPLE: usize = 8;

/// With more inputs in a row than this, a 32-bit sum might overflow.
pub const MAX_DEPTH: usize = 1 << 17;
