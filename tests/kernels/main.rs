//! Tests every kernel against a naive f64 reference, in both precisions, on every instruction set
//! of this CPU. They are one binary, so that an emulator starts once.
//!
//! The files mirror `native/`. `harness` holds what they share, and `thread_counts` covers all
//! kernels.

mod cpu;
mod gemm;
mod harness;
mod image;
mod layers;
mod loss;
mod memory;
mod optim;
mod simd;
mod table;
mod thread_counts;
