//! Chooses the instruction set of this process. An extension such as AMX is used only after its
//! products have matched the plain kernel's, since emulators and hypervisors have been known to
//! announce instructions that they compute wrongly.

use ndarray::Array2;
use once_cell::sync::OnceCell;

use super::{Format, Matrix, Packed, Product, QuantizedRows, Start};
use crate::cpu::Cpu;
use crate::error::Result;
use crate::simd::{CAP_VARIABLE, Isa};

/// Tests set this variable to 1 to get the results of bfloat16 on AVX2, more slowly than float.
const EMULATION_VARIABLE: &str = "FIRESTEEL_EMULATE_BFLOAT16";

impl Isa {
    /// The instruction set that this process computes with.
    pub fn selected() -> Result<Isa> {
        static SELECTED: OnceCell<Isa> = OnceCell::new();
        let select = || {
            let cap = std::env::var_os(CAP_VARIABLE).unwrap_or_default();
            let isa = Isa::fastest_checked(&cap.to_string_lossy())?;
            log::info!("Firesteel's kernels use the {} instruction set", isa.name());
            Ok(isa)
        };
        SELECTED.get_or_try_init(select).copied()
    }

    /// [`selected`](Self::selected), with products in bfloat16 if it has them.
    pub fn selected_for_bfloat16() -> Result<Isa> {
        static SELECTED: OnceCell<Isa> = OnceCell::new();
        let select = || {
            let (isa, emulated) =
                (Isa::selected()?, std::env::var(EMULATION_VARIABLE).as_deref() == Ok("1"));
            Ok(isa.with_bfloat16(emulated).unwrap_or_else(|| {
                log::warn!(
                    "there are no bfloat16 instructions to use here, so that precision computes in float"
                );
                isa
            }))
        };
        SELECTED.get_or_try_init(select).copied()
    }

    /// The fastest set within `cap` that has no extension, or one that multiplies rightly.
    pub fn fastest_checked(cap: &str) -> Result<Isa> {
        for isa in Isa::all_within(cap)? {
            if isa.extension().is_none() || isa.multiplies_as_plain_kernels_do()? {
                return Ok(isa);
            }
            log::warn!(
                "this CPU's {} instructions gave a wrong product, so they are not used",
                isa.name()
            );
        }
        unreachable!("every cap allows the portable kernels")
    }

    /// Compares small products in int8 and bfloat16 with those of the plain int8 and float kernels.
    /// The sides leave a part of every tile over, and small whole numbers make the sums exact.
    pub fn multiplies_as_plain_kernels_do(self) -> Result<bool> {
        let whole =
            |(row, column): (usize, usize)| ((row * 7 + column * (row + 3)) % 23) as f32 - 11.0;
        let (left, right) =
            (Array2::from_shape_fn((53, 150), whole), Array2::from_shape_fn((150, 45), whole));
        let product = |isa: Isa, format: Format| -> Result<Array2<f32>> {
            let (mut packed, mut bytes) = (Packed::default(), QuantizedRows::default());
            packed.pack_for(&Cpu::new(isa, 1)?, right.view().into(), format)?;
            let values = left.as_slice().expect("a new array is contiguous");
            let rows = match format {
                Format::Int8 => bytes.quantize(isa, values, left.ncols())?,
                _ => Matrix::row_major(values, left.ncols()),
            };
            let mut output = Array2::zeros((left.nrows(), right.ncols()));
            Product::new(rows, packed.right(), Start::Zero).compute(output.view_mut().into());
            Ok(output)
        };
        let (plain, narrow) =
            (Isa::fastest_within("portable")?, self.with_bfloat16(true).unwrap_or(self));
        Ok(product(self, Format::Int8)? == product(plain, Format::Int8)?
            && product(narrow, Format::Float)? == product(plain, Format::Float)?)
    }
}
