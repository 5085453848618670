//! The engine `mkl`: linear layers and convolutions on the GEMM of Intel oneMKL. Firesteel's
//! threads divide the work, and each calls MKL in its sequential mode.

mod api;
mod conv;
mod exits;
mod linear;

use std::ffi::c_int;

use libloading::Library;
use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis};
use once_cell::sync::OnceCell;

use super::library::{Reason, RequiredLibrary};
use super::{Engine, Layout, Layouts};
use crate::cpu::Cpu;
use crate::error::{Error, Result};
use crate::layers::{Declaration, Layer, Needs, Options};
use crate::simd::Real;
use api::*;

const OLDEST_VERSION: c_int = 2021;

const LIBRARY: RequiredLibrary = RequiredLibrary {
    engine: "mkl",
    title: "Intel oneMKL, 2021 or later",
    files: &["libmkl_rt.so.3", "libmkl_rt.so.2", "libmkl_rt.so.1", "libmkl_rt.so"],
    conda_package: "mkl",
};

/// The loaded library's functions. There is one set for the process.
#[derive(Clone, Copy)]
pub struct Mkl(&'static Api);

impl Mkl {
    pub fn loaded() -> Result<&'static Self> {
        static LOADED: OnceCell<Mkl> = OnceCell::new();
        LOADED.get_or_try_init(|| LIBRARY.open(Self::bind))
    }

    /// Looks up the functions, and checks that this copy of MKL can be used.
    fn bind(library: &Library) -> std::result::Result<Self, Reason> {
        let api = Api::bind(library)?;
        // SAFETY: the version is plain data, and MKL's threading and integer width are chosen
        // before any other call. If the process has already chosen them, MKL returns that choice.
        let (interface, version) = exits::catch_exit(|| unsafe {
            // A second OpenMP runtime beside oneDNN's would abort the process.
            (api.MKL_Set_Threading_Layer)(MKL_THREADING_SEQUENTIAL);
            let interface = (api.MKL_Set_Interface_Layer)(MKL_INTERFACE_LP64);
            (api.MKL_Set_Exit_Handler)(exits::handler);
            let mut version: MKLVersion = std::mem::zeroed();
            (api.MKL_Get_Version)(&mut version);
            (interface, version.MajorVersion)
        })?;
        if version < OLDEST_VERSION {
            return Err(format!("it is version {version}"));
        }
        if interface & MKL_INTERFACE_ILP64 != 0 {
            return Err("this process already uses its 64-bit integers".into());
        }
        // MKL loads its kernels at the first GEMM, so one is run here to find out whether that
        // works.
        let mkl = Mkl(Box::leak(Box::new(api)));
        let ones = Array2::<f32>::ones((2, 2));
        mkl.try_multiply(ones.view(), ones.view(), 0.0, ones.clone().view_mut())?;
        Ok(mkl)
    }

    /// `output = beta * output + left * right`, on the calling thread.
    fn multiply<T: Real>(
        self,
        left: ArrayView2<T>,
        right: ArrayView2<T>,
        beta: f32,
        output: ArrayViewMut2<T>,
    ) {
        if let Err(reason) = self.try_multiply(left, right, beta, output) {
            panic!("MKL abandoned a product: {reason}");
        }
    }

    /// [`multiply`](Self::multiply) without the panic: if MKL gives up, this returns the reason.
    fn try_multiply<T: Real>(
        self,
        left: ArrayView2<T>,
        right: ArrayView2<T>,
        beta: f32,
        mut output: ArrayViewMut2<T>,
    ) -> std::result::Result<(), Reason> {
        assert_eq!((left.ncols(), output.dim()), (right.nrows(), (left.nrows(), right.ncols())));
        let [m, n, k] = [left.nrows(), right.ncols(), left.ncols()].map(to_c_int);
        let [(ta, lda), (tb, ldb), (tc, ldc)] =
            [left.view(), right.view(), output.view()].map(transpose_and_stride);
        assert_eq!(tc, CblasNoTrans, "an output's rows must be consecutive elements");
        let (a, b, c) = (left.as_ptr(), right.as_ptr(), output.as_mut_ptr());
        macro_rules! gemm {
            ($name:ident) => {
                (self.0.$name)(
                    CblasRowMajor,
                    ta,
                    tb,
                    m,
                    n,
                    k,
                    1.0,
                    a.cast(),
                    lda,
                    b.cast(),
                    ldb,
                    beta.into(),
                    c.cast(),
                    ldc,
                )
            };
        }
        // SAFETY: the sizes and strides are those of the three views, and `T` is the call's type.
        exits::catch_exit(|| unsafe {
            // The process may have chosen a threaded MKL before this library was loaded.
            let before = (self.0.MKL_Set_Num_Threads_Local)(1);
            if size_of::<T>() == 4 {
                gemm!(cblas_sgemm)
            } else {
                gemm!(cblas_dgemm)
            }
            (self.0.MKL_Set_Num_Threads_Local)(before);
        })
    }

    /// [`multiply`](Self::multiply), with the output's rows divided among the threads.
    fn multiply_on<T: Real>(
        self,
        cpu: &Cpu,
        left: ArrayView2<T>,
        right: ArrayView2<T>,
        beta: f32,
        mut output: ArrayViewMut2<T>,
    ) {
        let share = cpu.items_per_thread(left.nrows(), right.len());
        let parts =
            left.axis_chunks_iter(Axis(0), share).zip(output.axis_chunks_iter_mut(Axis(0), share));
        cpu.for_each(parts, |(left, output)| self.multiply(left, right, beta, output));
    }
}

fn to_c_int(size: usize) -> c_int {
    size.try_into().expect("a tensor's sizes fit a JVM Int")
}

/// Whether BLAS must see a view as transposed, and its leading dimension.
fn transpose_and_stride<T>(view: ArrayView2<T>) -> (CBLAS_TRANSPOSE, c_int) {
    // An axis of length 1 may have any stride, but BLAS checks it, so it gets the other axis's
    // length.
    let leading = |axis: usize| match view.shape()[axis] {
        1 => to_c_int(view.shape()[1 - axis]),
        _ => to_c_int(view.strides()[axis] as usize),
    };
    match view.ncols() == 1 || view.strides()[1] == 1 {
        true => (CblasNoTrans, leading(0)),
        false => (CblasTrans, leading(1)),
    }
}

impl<T: Real> Engine<T> for Mkl {
    fn needs(&self, kind: &str, options: &Options) -> Result<Option<Needs>> {
        Ok(match kind {
            "conv" => Some(conv::Conv::<T>::needs(options)),
            "linear" => Some(linear::Linear::needs(options)),
            _ => None,
        })
    }

    fn layouts(&self, _: &str, _: &Options, _: Needs) -> Result<Option<Layouts>> {
        Ok(Some(Layouts::both(Layout::CHANNELS_LAST)))
    }

    fn create(&self, kind: &str, options: &Options) -> Result<Box<dyn Layer<T>>> {
        Layout::CHANNELS_LAST.check_options(options)?;
        Ok(match kind {
            "conv" => Box::new(conv::Conv::new(*self, options)?),
            "linear" => Box::new(linear::Linear::new(*self, options)?),
            _ => return Err(Error::Argument(format!("mkl has no layer '{kind}'"))),
        })
    }
}
