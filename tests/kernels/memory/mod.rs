//! The tests of `native/memory`.

mod arena;
mod buffer;
