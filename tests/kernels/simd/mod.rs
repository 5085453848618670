//! The tests of `native/simd`.

mod isa;
mod math;
mod transpose;
