//! The tests of `native/layers`.

mod activation;
mod batch_norm;
mod bfloat16;
mod boltzmann;
mod concat;
pub mod conv;
mod dropout;
mod embedding;
mod ensemble;
mod flatten;
mod layer_norm;
mod linear;
mod linear_inference;
mod local_response_norm;
mod pooling;
mod product;
mod random_crop;
mod residual;
mod scaling;
mod sequence;
mod squeeze_excite;
mod sum;
mod support;
