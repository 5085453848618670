//! GEMM on matrix instructions: Intel's AMX, and Arm's MMLA. One such instruction multiplies several
//! rows by several columns, in bfloat16 or int8.
//!
//! They read whole rows at a fixed stride. A *strip* of the left operand, which is the rows of one
//! tile of sums, is therefore copied unless it already lies that way. The packing and the epilogue
//! are those of the vector microkernels.

#[cfg(any(target_arch = "x86_64", debug_assertions))]
mod amx;
#[cfg(target_arch = "aarch64")]
mod mmla;
mod rows;

use std::array::from_fn;
use std::marker::PhantomData;

use rows::{RowReader, Rows};

use super::Matrix;
use super::block::{Block, Panel};
use super::epilogue::Epilogue;
use super::microkernel::bfloat16::BFloat16Dot;
use super::microkernel::int8::dots;
use super::microkernel::{
    Format, Microkernel, PackedPart, Scales, TileShape, WithMicrokernel, run_if_compiled,
};
use crate::cpu::{SpreadPrefetch, pieces};
use crate::simd::{Element, Extension, Isa, Real, Simd, with_simd};

/// The most rows of a strip, on any unit.
const MAX_STRIP_ROWS: usize = 32;

/// The sums of one strip times one panel.
type Sums<S, const VECTORS: usize> = [[<S as Simd>::Vector; VECTORS]; MAX_STRIP_ROWS];

/// A CPU's matrix instructions. A value holds whatever state they need on this thread.
trait MatrixUnit<S: Simd> {
    const SHAPE: TileShape;
    /// It reads a strip's rows in multiples of this.
    const ROW_MULTIPLE: usize;

    fn start(s: S) -> Self;

    /// Overwrites `sums` with the product of the rows and a panel that is `VECTORS` wide. It calls
    /// `upcoming.turn()` once for each `SHAPE.depth_multiple` words.
    ///
    /// # Safety
    /// The rows and the panel must be readable, with their padding, and `sums` writable.
    unsafe fn multiply<const IS_INT8: bool, const VECTORS: usize>(
        &mut self,
        left: Rows<S::Elem>,
        panel: *const S::Elem,
        sums: *mut Sums<S, VECTORS>,
        upcoming: &mut SpreadPrefetch,
    );
}

/// The microkernel that multiplies on the unit `U`, and otherwise acts as `K` does.
struct OnUnit<U, K>(PhantomData<(U, K)>);

impl<S: Simd, U: MatrixUnit<S>, K: Microkernel<S>> Microkernel<S> for OnUnit<U, K> {
    const FORMAT: Format = K::FORMAT;
    const SHAPE: TileShape = U::SHAPE;

    #[inline(always)]
    fn pack(s: S, source: Matrix<S::Elem>, part: PackedPart<S::Elem>) {
        K::pack(s, source, part);
    }

    #[inline(always)]
    fn multiply<O: Element<S::Elem>>(s: S, block: &Block<S::Elem, O>) {
        let (left, epilogue) = (block.product.left, Epilogue::of(block));
        let words = block.product.panels().words(block.slab.len());
        let mut reader = RowReader::new(left, block.slab.clone(), U::SHAPE, U::ROW_MULTIPLE);
        let tiles = block.rows.len().div_ceil(U::SHAPE.strip_rows) * block.panels.len();
        let mut upcoming =
            SpreadPrefetch::over(block.next(), tiles, words.div_ceil(U::SHAPE.depth_multiple));
        let mut unit = U::start(s);
        for rows in pieces(block.rows.clone(), U::SHAPE.strip_rows) {
            let strip = reader.read(s, rows.clone());
            let outputs: [_; MAX_STRIP_ROWS] = block
                .output
                .rows
                .offsets(rows.clone())
                .map(|at| block.output.start.wrapping_add(at));
            let outputs = &outputs[..rows.len()];
            let quantizations: [_; MAX_STRIP_ROWS] =
                from_fn(|at| match K::FORMAT == Format::Int8 && at < rows.len() {
                    true => left.quantization(rows.start + at),
                    false => std::ptr::null(),
                });
            for panel in block.panels.clone() {
                let panel @ Panel { values, column, width } = block.panel(panel);
                epilogue.prefetch(outputs, column, width);
                upcoming.start_loop();
                macro_rules! tile {
                    ($vectors:literal) => {{
                        let mut sums = std::mem::MaybeUninit::<Sums<S, $vectors>>::uninit();
                        let scales = values.wrapping_add(words * $vectors * S::LANES);
                        // SAFETY: the reader and the packing have padded the operands, the product's
                        // sizes have been checked, and the unit writes the sums of the strip's rows.
                        unsafe {
                            let (sums, next) = (sums.as_mut_ptr(), &mut upcoming);
                            if const { matches!(K::FORMAT, Format::Int8) } {
                                unit.multiply::<true, $vectors>(strip, values, sums, next);
                            } else {
                                unit.multiply::<false, $vectors>(strip, values, sums, next);
                            }
                            for (at, &output) in outputs.iter().enumerate() {
                                let row = (output, quantizations[at]);
                                epilogue.store::<S, K, $vectors>(s, (*sums)[at], row, (panel, scales));
                            }
                        }
                    }};
                }
                match width.div_ceil(S::LANES) {
                    1 => tile!(1),
                    2 => tile!(2),
                    3 if const { U::SHAPE.panel_vectors >= 3 } => tile!(3),
                    4 if const { U::SHAPE.panel_vectors >= 4 } => tile!(4),
                    vectors => unreachable!("no panel has {vectors} vectors"),
                }
            }
            // SAFETY: these output rows belong to this block alone.
            unsafe { epilogue.activate(s, block, outputs) };
        }
    }

    #[inline(always)]
    unsafe fn to_floats(s: S, sum: S::Vector, scales: Scales<S::Elem>) -> S::Vector {
        // SAFETY: the caller's promise is the same.
        unsafe { K::to_floats(s, sum, scales) }
    }
}

/// Runs `work` with the microkernel of `isa`'s matrix unit, for int8 or bfloat16. `T` must be `f32`.
#[inline(always)]
pub(super) fn dispatch<T: Real, W: WithMicrokernel<T>>(
    isa: Isa,
    format: Format,
    work: W,
) -> W::Result {
    // `$int8` is a microkernel that, like the unit, takes the left operand's bytes as unsigned.
    macro_rules! run {
        ($simd:ident, $unit:ty, $int8:ty) => {
            match format {
                Format::Int8 => {
                    with_simd!(@on $simd, T, s, run_if_compiled::<_, OnUnit<$unit, $int8>, _>(s, work))
                }
                _ => with_simd!(@on $simd, T, s, run_if_compiled::<_, OnUnit<$unit, BFloat16Dot>, _>(s, work)),
            }
        };
    }
    match isa.extension() {
        #[cfg(target_arch = "x86_64")]
        Some(Extension::Amx) => run!(Avx512, amx::Amx<amx::hardware::Tiles>, dots::Vnni),
        #[cfg(target_arch = "aarch64")]
        Some(Extension::I8mm) => run!(Neon, mmla::Mmla, dots::Portable),
        #[cfg(debug_assertions)]
        Some(Extension::AmxModel) => {
            run!(PortableWide, amx::Amx<amx::model::Tiles>, dots::Portable)
        }
        _ => unreachable!("{} has no matrix unit", isa.name()),
    }
}
