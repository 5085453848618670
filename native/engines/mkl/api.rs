//! The declarations from `mkl.h` that the engine uses. `scripts/checks/check_headers.py` compares
//! them with that header.

#![allow(non_camel_case_types, non_snake_case, non_upper_case_globals, reason = "C's own names")]

use std::ffi::{c_char, c_int};

use crate::engines::library::functions;

pub type CBLAS_LAYOUT = c_int;
pub type CBLAS_TRANSPOSE = c_int;
pub type MKLExitHandler = extern "C" fn(c_int);

pub const CblasRowMajor: c_int = 101;
pub const CblasNoTrans: c_int = 111;
pub const CblasTrans: c_int = 112;
pub const MKL_INTERFACE_LP64: c_int = 0;
pub const MKL_INTERFACE_ILP64: c_int = 1;
pub const MKL_THREADING_SEQUENTIAL: c_int = 1;
pub const MKL_EXIT_UNSUPPORTED_CPU: c_int = 1;
pub const MKL_EXIT_NO_MEMORY: c_int = 3;

#[repr(C)]
pub struct MKLVersion {
    pub MajorVersion: c_int,
    pub MinorVersion: c_int,
    pub UpdateVersion: c_int,
    pub PatchVersion: c_int,
    pub ProductStatus: *mut c_char,
    pub Build: *mut c_char,
    pub Processor: *mut c_char,
    pub Platform: *mut c_char,
}

functions!(Api {
    fn MKL_Set_Interface_Layer(c_int) -> c_int;
    fn MKL_Set_Threading_Layer(c_int) -> c_int;
    fn MKL_Set_Num_Threads_Local(c_int) -> c_int;
    fn MKL_Set_Exit_Handler(MKLExitHandler);
    fn MKL_Get_Version(*mut MKLVersion);
    fn cblas_sgemm(
        CBLAS_LAYOUT, CBLAS_TRANSPOSE, CBLAS_TRANSPOSE, c_int, c_int, c_int,
        f32, *const f32, c_int, *const f32, c_int, f32, *mut f32, c_int,
    );
    fn cblas_dgemm(
        CBLAS_LAYOUT, CBLAS_TRANSPOSE, CBLAS_TRANSPOSE, c_int, c_int, c_int,
        f64, *const f64, c_int, *const f64, c_int, f64, *mut f64, c_int,
    );
});
