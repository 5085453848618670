//! GEMM's tile loop on Intel's AMX, which has eight registers of 16 rows by 16 *words* (one `f32`
//! or `i32`, two bfloat16 values, or four bytes).
//!
//! It follows Intel's optimisation manual and oneDNN. Four registers hold 32x32 sums, two hold rows
//! of the left operand, and two hold columns of the right, so each load serves two products.

#[cfg(target_arch = "x86_64")]
pub mod hardware;
#[cfg(debug_assertions)]
pub mod model;

use super::{MatrixUnit, Rows, Sums};
use crate::cpu::SpreadPrefetch;
use crate::gemm::microkernel::TileShape;
use crate::simd::Simd;

/// The rows of a register, and the words of each row.
const SIDE: usize = 16;

/// AMX's instructions. Registers are named by their numbers, and strides count words.
pub trait TileRegisters {
    /// Gives every register its full size, on this thread.
    fn configure() -> Self;

    fn zero<const TILE: usize>(&mut self);

    /// `IS_STREAMED` hints that the rows will not be read again soon.
    ///
    /// # Safety
    /// A register's rows must be readable.
    unsafe fn load<const TILE: usize, const IS_STREAMED: bool>(
        &mut self,
        from: *const u32,
        stride: usize,
    );

    /// # Safety
    /// A register's rows must be writable.
    unsafe fn store<const TILE: usize>(&mut self, to: *mut u32, stride: usize);

    /// Adds `LEFT * RIGHT` to `SUMS`. Bytes are unsigned on the left, and signed on the right.
    fn multiply_add<const IS_INT8: bool, const SUMS: usize, const LEFT: usize, const RIGHT: usize>(
        &mut self,
    );
}

pub struct Amx<R>(R);

impl<S: Simd, R: TileRegisters> MatrixUnit<S> for Amx<R> {
    const SHAPE: TileShape = TileShape {
        lanes: SIDE,
        panel_vectors: 2,
        strip_rows: 2 * SIDE,
        depth_multiple: SIDE,
        interleaves: false,
    };
    const ROW_MULTIPLE: usize = SIDE;

    #[inline(always)]
    fn start(_: S) -> Self {
        assert_eq!(size_of::<S::Vector>(), 4 * SIDE, "a row of sums must be one vector");
        Self(R::configure())
    }

    #[inline(always)]
    unsafe fn multiply<const IS_INT8: bool, const VECTORS: usize>(
        &mut self,
        left: Rows<S::Elem>,
        panel: *const S::Elem,
        sums: *mut Sums<S, VECTORS>,
        upcoming: &mut SpreadPrefetch,
    ) {
        // Registers 0 and 1 hold the upper sums, and 2 and 3 the lower. 4 and 5 hold the upper and
        // lower rows of the left operand, and 6 and 7 the two halves of the panel.
        let (tiles, width) = (&mut self.0, VECTORS * SIDE);
        let (is_tall, is_wide) = (left.height > SIDE, VECTORS > 1);
        tiles.zero::<0>();
        tiles.zero::<1>();
        tiles.zero::<2>();
        tiles.zero::<3>();
        // SAFETY: the caller vouches for the memory.
        unsafe {
            // Loads lie between the products, so that a register is refilled while others are in
            // use. The panel is streamed, so that it does not push the strip out of L1.
            for word in (0..left.words).step_by(SIDE) {
                let (rows, columns) = (left.start.add(word), panel.add(word * width));
                tiles.load::<4, false>(rows.cast(), left.stride);
                tiles.load::<6, true>(columns.cast(), width);
                tiles.multiply_add::<IS_INT8, 0, 4, 6>();
                if is_wide {
                    tiles.load::<7, true>(columns.add(SIDE).cast(), width);
                    tiles.multiply_add::<IS_INT8, 1, 4, 7>();
                }
                if is_tall {
                    tiles.load::<5, false>(rows.add(SIDE * left.stride).cast(), left.stride);
                    tiles.multiply_add::<IS_INT8, 2, 5, 6>();
                    if is_wide {
                        tiles.multiply_add::<IS_INT8, 3, 5, 7>();
                    }
                }
                upcoming.turn();
            }
            let (upper, lower) = (sums.cast::<u32>(), sums.cast::<u32>().add(SIDE * width));
            tiles.store::<0>(upper, width);
            if is_wide {
                tiles.store::<1>(upper.add(SIDE), width);
            }
            if is_tall {
                tiles.store::<2>(lower, width);
                if is_wide {
                    tiles.store::<3>(lower.add(SIDE), width);
                }
            }
        }
    }
}
