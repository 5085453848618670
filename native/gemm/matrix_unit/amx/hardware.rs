//! AMX's own instructions. They are assembly, because stable Rust has no intrinsics for them. The
//! compiler never uses the tile registers, so they keep their contents between these calls.
//!
//! Every block here is sound only on a CPU with AMX, in a process that Linux has allowed to use it.
//! An [`Isa`](crate::simd::Isa) with that extension proves both.

use std::arch::asm;

use super::{SIDE, TileRegisters};

/// The registers of this thread. They are released on drop, so that a switch between threads need
/// not save their 8 KiB, and another library can configure them in its own way.
pub struct Tiles(());

/// The operand of `ldtilecfg`, with a size for each register that AMX may ever have.
#[repr(C, align(64))]
struct Configuration {
    palette: u8,
    reserved: [u8; 15],
    row_bytes: [u16; 16],
    rows: [u8; 16],
}

static FULL_TILES: Configuration = {
    let (mut row_bytes, mut rows, mut tile) = ([0; 16], [0; 16], 0);
    while tile < 8 {
        (row_bytes[tile], rows[tile]) = (4 * SIDE as u16, SIDE as u8);
        tile += 1;
    }
    Configuration { palette: 1, reserved: [0; 15], row_bytes, rows }
};

impl TileRegisters for Tiles {
    #[inline(always)]
    fn configure() -> Self {
        // SAFETY: this reads 64 bytes, which are a valid configuration.
        unsafe {
            asm!("ldtilecfg [{}]", in(reg) &FULL_TILES, options(nostack, readonly, preserves_flags))
        };
        Self(())
    }

    #[inline(always)]
    fn zero<const TILE: usize>(&mut self) {
        // SAFETY: the registers are configured.
        unsafe { asm!("tilezero tmm{}", const TILE, options(nostack, nomem, preserves_flags)) };
    }

    #[inline(always)]
    unsafe fn load<const TILE: usize, const IS_STREAMED: bool>(
        &mut self,
        from: *const u32,
        stride: usize,
    ) {
        // SAFETY: the caller vouches for the memory.
        unsafe {
            if IS_STREAMED {
                asm!("tileloaddt1 tmm{}, [{} + {} * 4]", const TILE, in(reg) from, in(reg) stride,
                    options(nostack, readonly, preserves_flags));
            } else {
                asm!("tileloadd tmm{}, [{} + {} * 4]", const TILE, in(reg) from, in(reg) stride,
                    options(nostack, readonly, preserves_flags));
            }
        }
    }

    #[inline(always)]
    unsafe fn store<const TILE: usize>(&mut self, to: *mut u32, stride: usize) {
        // SAFETY: the caller vouches for the memory.
        unsafe {
            asm!("tilestored [{} + {} * 4], tmm{}", in(reg) to, in(reg) stride, const TILE,
                options(nostack, preserves_flags));
        }
    }

    #[inline(always)]
    fn multiply_add<
        const IS_INT8: bool,
        const SUMS: usize,
        const LEFT: usize,
        const RIGHT: usize,
    >(
        &mut self,
    ) {
        // SAFETY: the registers are configured.
        unsafe {
            if IS_INT8 {
                asm!("tdpbusd tmm{}, tmm{}, tmm{}", const SUMS, const LEFT, const RIGHT,
                    options(nostack, nomem, preserves_flags));
            } else {
                asm!("tdpbf16ps tmm{}, tmm{}, tmm{}", const SUMS, const LEFT, const RIGHT,
                    options(nostack, nomem, preserves_flags));
            }
        }
    }
}

impl Drop for Tiles {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: nothing uses the registers after this.
        unsafe { asm!("tilerelease", options(nostack, nomem, preserves_flags)) };
    }
}
