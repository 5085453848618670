//! Native memory: counted buffers, the tensors made of them, and the arena that a network's tensors
//! share. Nothing here computes, so it depends on no other module but `error`.

mod arena;
mod arena_slice;
mod buffer;
mod tensor;
mod weight_cache;

pub use arena::Arena;
pub(crate) use buffer::Claim;
pub use buffer::{BFloat16, Buffer, Zeroable, allocations, live_bytes, set_limit};
pub use tensor::Tensor;
pub use weight_cache::WeightCache;
