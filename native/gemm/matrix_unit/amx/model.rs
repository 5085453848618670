//! AMX's instructions on plain arrays, with the arithmetic that Intel documents. Debug builds have
//! it, so that any CPU can test the edges of the tile loop.

use std::array::from_fn;

use super::{SIDE, TileRegisters};
use crate::gemm::microkernel::int8::dots::dot_of_bytes;
use crate::simd::Real;

pub struct Tiles([[[u32; SIDE]; SIDE]; 8]);

impl TileRegisters for Tiles {
    fn configure() -> Self {
        Self(Default::default())
    }

    fn zero<const TILE: usize>(&mut self) {
        self.0[TILE] = Default::default();
    }

    unsafe fn load<const TILE: usize, const IS_STREAMED: bool>(
        &mut self,
        from: *const u32,
        stride: usize,
    ) {
        // SAFETY: the caller vouches for the memory.
        self.0[TILE] = from_fn(|row| unsafe { *from.add(row * stride).cast() });
    }

    unsafe fn store<const TILE: usize>(&mut self, to: *mut u32, stride: usize) {
        for (row, words) in self.0[TILE].into_iter().enumerate() {
            // SAFETY: the caller vouches for the memory.
            unsafe { *to.add(row * stride).cast() = words };
        }
    }

    fn multiply_add<
        const IS_INT8: bool,
        const SUMS: usize,
        const LEFT: usize,
        const RIGHT: usize,
    >(
        &mut self,
    ) {
        let (left, right) = (self.0[LEFT], self.0[RIGHT]);
        for (sums, row) in self.0[SUMS].iter_mut().zip(left) {
            for (column, sum) in sums.iter_mut().enumerate() {
                let words = from_fn(|at| [row[at], right[at][column]]);
                *sum = if IS_INT8 { add_bytes(*sum, &words) } else { add_pairs(*sum, &words) };
            }
        }
    }
}

fn add_bytes(sum: u32, words: &[[u32; 2]; SIDE]) -> u32 {
    words.iter().fold(sum, |sum, &[left, right]| sum.wrapping_add_signed(dot_of_bytes(left, right)))
}

/// The low and the high halves of the words are summed apart, and join `sum` only at the end. A
/// product of two bfloat16 values is exact in a float, so it needs no fused multiply-add.
fn add_pairs(sum: u32, words: &[[u32; 2]; SIDE]) -> u32 {
    let (mut low, mut high) = (0.0, 0.0);
    for &[left, right] in words {
        let (left, right) = (f32::from_bits(left).unpair(), f32::from_bits(right).unpair());
        (low, high) = (low + left[0] * right[0], high + left[1] * right[1]);
    }
    (f32::from_bits(sum) + (low + high)).to_bits()
}
