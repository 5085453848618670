//! Every kernel against a naive f64 reference, in both precisions, on every instruction set of
//! this CPU. One binary, so that an emulator starts once.

mod allocation;
mod arena;
mod bfloat16;
mod boltzmann;
mod bytes;
mod channels;
mod cpu;
mod elementwise;
mod ensemble;
mod framing;
mod gates;
mod gemm;
mod guard;
mod harness;
mod linear;
mod loss;
mod math;
mod needs;
mod optim;
mod options;
mod sequences;
mod shortcuts;
mod tables;
mod thread_counts;
mod windows;
