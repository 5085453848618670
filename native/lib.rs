//! Firesteel's arithmetic. The JVM reaches it through `bridge`; the other modules are public for
//! the tests alone and carry no compatibility promise.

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
