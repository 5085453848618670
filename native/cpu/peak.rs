//! Measures the CPU's peak rate of multiply-adds. The benchmarks give each kernel's speed as a
//! fraction of it.

use std::hint::black_box;
use std::time::Instant;

use crate::cpu::Cpu;
use crate::simd::{Real, Simd, with_simd};

/// Enough independent sums to fill every FMA pipe, and few enough to stay in registers.
const CHAINS: usize = 12;

/// GFLOP/s of all of `cpu`'s threads, each doing `rounds` rounds of multiply-adds on registers. A
/// multiply-add counts as two operations.
pub fn gflops<T: Real>(cpu: &Cpu, rounds: usize) -> f64 {
    let started = Instant::now();
    cpu.for_each(0..cpu.threads(), |_| with_simd!(cpu.isa, T, |s| spin(s, rounds)));
    let seconds = started.elapsed().as_secs_f64();
    let lanes = with_simd!(cpu.isa, T, |s| s.lane_count());
    (2 * CHAINS * lanes * rounds * cpu.threads()) as f64 / seconds / 1e9
}

/// The timed loop. `black_box` keeps the compiler from removing it, and the two constants make each
/// sum tend to 1, so that none overflows or becomes denormal.
#[inline(always)]
fn spin<S: Simd>(s: S, rounds: usize) {
    let (factor, term) = (s.constant(black_box(0.999)), s.constant(black_box(0.001)));
    let mut sums = black_box([factor; CHAINS]);
    for _ in 0..rounds {
        for sum in &mut sums {
            *sum = s.mul_add(*sum, factor, term);
        }
    }
    black_box(sums);
}
