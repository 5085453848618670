//! Firesteel's native library: the kernels that run a neural network's layers, losses and
//! optimisers.
//!
//! The JVM reaches it only through `bridge`. The other modules are public so that the tests can
//! call them, and promise no compatibility.

mod bridge;
pub mod cpu;
pub mod engines;
pub mod error;
pub mod gemm;
pub mod image;
pub mod layers;
pub mod loss;
pub mod memory;
pub mod optim;
pub mod simd;
pub mod table;
#[cfg(feature = "text")]
pub mod text;
