//! Firesteel's arithmetic. The JVM reaches it through `bridge`; the other modules are public for
//! the tests alone and carry no compatibility promise.

pub mod activation;
pub mod arena;
mod bridge;
pub mod buffer;
pub mod cpu;
pub mod engines;
pub mod error;
pub mod gemm;
pub mod image;
pub mod layers;
pub mod loss;
pub mod optim;
pub mod peak;
pub mod shelf;
pub mod simd;
pub mod table;
pub mod tensor;
#[cfg(feature = "text")]
pub mod text;
