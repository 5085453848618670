//! The tests of `native/layers/support`.

mod ids;
mod needs;
mod options;
