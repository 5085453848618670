//! Code that several layers share. No layer is defined here.

pub(crate) mod argmax;
pub(crate) mod column_sums;
pub(crate) mod epilogue;
pub mod ids;
pub(super) mod needs;
pub(super) mod options;
pub(super) mod pass;
pub(super) mod random;
pub mod sparse;
pub(crate) mod window;
pub(super) mod workspace;
