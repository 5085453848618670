//! Times f32 matrix multiplication on one thread, in turns with the CPU's peak rate of fused
//! multiply-adds. The right operand is packed beforehand, as a layer's weights are. The table's
//! last column packs it on every call instead.

use std::time::Instant;

use firesteel::cpu::{Cpu, peak};
use firesteel::error::Result;
use firesteel::gemm::{Packed, Product, Start};
use firesteel::memory::Buffer;
use firesteel::simd::Isa;
use ndarray::{ArrayView2, ArrayViewMut2, ShapeBuilder};

const ROUNDS: usize = 21;
const FLOP_A_SAMPLE: usize = 2_000_000_000;

/// `(m, n, k)`, and which operand is stored transposed.
const SHAPES: [(usize, usize, usize, &str); 5] = [
    (128, 300, 784, ""),
    (784, 300, 128, "Aᵀ"),
    (128, 300, 100, "Bᵀ"),
    (128, 2000, 2500, ""),
    (1024, 1024, 1024, ""),
];

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// Random values in an aligned buffer, like those that layers use.
fn random(len: usize) -> Result<Buffer<f32>> {
    let mut values = Buffer::zeroed(len)?;
    values.fill_with(fastrand::f32);
    Ok(values)
}

fn main() -> Result<()> {
    let cpu = Cpu::new(Isa::selected()?, 1)?;
    println!("f32 GEMM, one thread, {}, medians of {ROUNDS}\n", cpu.isa.name());
    println!("| m, n, k | GFLOP/s | FMA peak | Share | Share with packing |");
    println!("|---|---|---|---|---|");
    for (m, n, k, transposed) in SHAPES {
        let (left, right, mut output) = (random(m * k)?, random(k * n)?, random(m * n)?);
        let left =
            ArrayView2::from_shape((m, k).set_f(transposed == "Aᵀ"), &left).expect("it fits");
        let right =
            ArrayView2::from_shape((k, n).set_f(transposed == "Bᵀ"), &right).expect("it fits");
        let mut output = ArrayViewMut2::from_shape((m, n), &mut output).expect("it fits");
        let mut packed = Packed::default();
        let repeats = FLOP_A_SAMPLE.div_ceil(2 * m * n * k);
        let mut sample = |packs: bool| -> Result<f64> {
            let started = Instant::now();
            for _ in 0..repeats {
                if packs {
                    packed.pack_on(&cpu, right.into())?;
                }
                Product::new(left.into(), packed.right(), Start::Zero)
                    .compute_on(&cpu, output.view_mut());
            }
            Ok((2 * m * n * k * repeats) as f64 / started.elapsed().as_secs_f64() / 1e9)
        };
        let [mut packing, mut packed, mut peaks] = [vec![], vec![], vec![]];
        for _ in 0..ROUNDS {
            packing.push(sample(true)?);
            packed.push(sample(false)?);
            peaks.push(peak::gflops::<f32>(&cpu, 10_000_000));
        }
        let [packing, packed, peak] = [packing, packed, peaks].map(median);
        let (share, share_packing) = (100.0 * packed / peak, 100.0 * packing / peak);
        println!(
            "| {m}, {n}, {k} {transposed} | {packed:.1} | {peak:.1} | {share:.0}% | {share_packing:.0}% |"
        );
    }
    Ok(())
}
