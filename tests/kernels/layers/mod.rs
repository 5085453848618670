//! The tests of `native/layers`.

mod activation;
mod batch_norm;
mod boltzmann;
mod concat;
pub mod conv;
mod dropout;
mod embedding;
mod ensemble;
mod flatten;
mod layer_norm;
mod linear;
mod local_response_norm;
mod pooling;
mod product;
mod random_crop;
mod scaling;
mod sequence;
mod shortcut;
mod squeeze_excite;
mod sum;
mod support;
