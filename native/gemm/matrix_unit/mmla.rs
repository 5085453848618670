//! GEMM's tile loop on Arm's MMLA instructions. Each multiplies two rows by two columns, over two
//! *words* of depth (four bfloat16 values or eight bytes), and adds to a vector of 2x2 sums.
//!
//! A tile is 6 rows by 16 columns, and the left operand is read in place, as in the hybrid kernels
//! of Arm's Compute Library. That fills 24 of the 32 registers with sums.

use std::arch::aarch64::*;
use std::arch::asm;

use super::{MatrixUnit, Rows, Sums};
use crate::cpu::SpreadPrefetch;
use crate::gemm::microkernel::TileShape;
use crate::simd::Simd;

const ROWS: usize = 6;

pub struct Mmla;

impl<S: Simd> MatrixUnit<S> for Mmla {
    const SHAPE: TileShape = TileShape {
        lanes: 4,
        panel_vectors: 4,
        strip_rows: ROWS,
        depth_multiple: 2,
        interleaves: true,
    };
    const ROW_MULTIPLE: usize = ROWS;

    #[inline(always)]
    fn start(_: S) -> Self {
        assert_eq!(size_of::<S::Vector>(), size_of::<uint64x2_t>());
        Self
    }

    #[inline(always)]
    unsafe fn multiply<const IS_INT8: bool, const VECTORS: usize>(
        &mut self,
        left: Rows<S::Elem>,
        panel: *const S::Elem,
        sums: *mut Sums<S, VECTORS>,
        upcoming: &mut SpreadPrefetch,
    ) {
        // SAFETY: the caller vouches for the memory, and `dispatch` for the instructions.
        *upcoming =
            unsafe { tile::<_, IS_INT8, VECTORS>(left, panel.cast(), sums.cast(), *upcoming) };
    }
}

/// It has a function of its own, so that it has all the registers to itself. A 64-bit lane holds
/// the two words of one row or column.
///
/// # Safety
/// As for [`MatrixUnit::multiply`].
#[target_feature(enable = "neon,i8mm,bf16")]
#[inline(never)]
#[expect(clippy::needless_range_loop, reason = "constant bounds unroll into registers")]
unsafe fn tile<T, const IS_INT8: bool, const VECTORS: usize>(
    left: Rows<T>,
    mut panel: *const uint64x2_t,
    output: *mut [[uint64x2_t; VECTORS]; ROWS],
    mut upcoming: SpreadPrefetch,
) -> SpreadPrefetch {
    // For each two rows and each vector of four columns, the sums of its first two and its last two.
    let mut sums = [[[vdupq_n_u64(0); 2]; VECTORS]; ROWS / 2];
    // SAFETY: the caller vouches for the memory.
    unsafe {
        for word in (0..left.words / 2).map(|step| 2 * step) {
            let mut rows = [vdupq_n_u64(0); ROWS / 2];
            for pair in 0..ROWS / 2 {
                let upper = left.start.add(2 * pair * left.stride + word);
                let (upper, lower) =
                    (vld1_u32(upper.cast()), vld1_u32(upper.add(left.stride).cast()));
                rows[pair] = vreinterpretq_u64_u32(vcombine_u32(upper, lower));
            }
            for v in 0..VECTORS {
                for half in 0..2 {
                    let columns = panel.add(2 * v + half).read_unaligned();
                    for pair in 0..ROWS / 2 {
                        let sum = &mut sums[pair][v][half];
                        // They are not `pure`, which keeps the compiler from hoisting every load.
                        if IS_INT8 {
                            asm!("usmmla {:v}.4s, {:v}.16b, {:v}.16b", inout(vreg) *sum,
                                in(vreg) rows[pair], in(vreg) columns, options(nostack, preserves_flags));
                        } else {
                            asm!("bfmmla {:v}.4s, {:v}.8h, {:v}.8h", inout(vreg) *sum,
                                in(vreg) rows[pair], in(vreg) columns, options(nostack, preserves_flags));
                        }
                    }
                }
            }
            panel = panel.add(2 * VECTORS);
            upcoming.turn();
        }
        for pair in 0..ROWS / 2 {
            for v in 0..VECTORS {
                let [first, last] = sums[pair][v];
                (*output)[2 * pair][v] = vzip1q_u64(first, last);
                (*output)[2 * pair + 1][v] = vzip2q_u64(first, last);
            }
        }
    }
    upcoming
}
