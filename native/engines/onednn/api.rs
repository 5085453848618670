//! The declarations from `dnnl.h` and `omp.h` that the engine uses.
//! `scripts/checks/check_headers.py` compares them with those headers.
//!
//! Each `functions!` declares a struct of function pointers, which are looked up when the library
//! is loaded. There are several, because the version is checked first, and OpenMP's may be absent.

#![allow(non_camel_case_types, non_upper_case_globals, reason = "C's own names")]

use std::ffi::{c_char, c_int, c_uint, c_void};

use crate::engines::library::functions;

pub type dnnl_status_t = c_int;
pub type dnnl_alg_kind_t = c_int;
pub type dnnl_data_type_t = c_int;
pub type dnnl_engine_kind_t = c_int;
pub type dnnl_format_tag_t = c_int;
pub type dnnl_fpmath_mode_t = c_int;
pub type dnnl_prop_kind_t = c_int;
pub type dnnl_query_t = c_int;
pub type dnnl_scratchpad_mode_t = c_int;
pub type dnnl_dim_t = i64;
pub type dnnl_engine_t = *mut c_void;
pub type dnnl_memory_t = *mut c_void;
pub type dnnl_memory_desc_t = *mut c_void;
pub type dnnl_post_ops_t = *mut c_void;
pub type dnnl_primitive_t = *mut c_void;
pub type dnnl_primitive_attr_t = *mut c_void;
pub type dnnl_primitive_desc_t = *mut c_void;
pub type dnnl_stream_t = *mut c_void;
pub type const_dnnl_memory_desc_t = *const c_void;
pub type const_dnnl_post_ops_t = *const c_void;
pub type const_dnnl_primitive_t = *const c_void;
pub type const_dnnl_primitive_attr_t = *const c_void;
pub type const_dnnl_primitive_desc_t = *const c_void;

pub const DNNL_MAX_NDIMS: usize = 12;
pub const DNNL_RUNTIME_SEQ: c_uint = 1;
pub const DNNL_RUNTIME_OMP: c_uint = 2;
pub const dnnl_stream_in_order: c_uint = 1;
pub const dnnl_success: c_int = 0;
pub const dnnl_cpu: c_int = 1;
pub const dnnl_f32: c_int = 3;
pub const dnnl_fpmath_mode_strict: c_int = 0;
pub const dnnl_scratchpad_mode_user: c_int = 1;

pub const dnnl_format_tag_any: c_int = 1;
pub const dnnl_a: c_int = 2;
pub const dnnl_ab: c_int = 3;
pub const dnnl_abcd: c_int = 5;
pub const dnnl_abcde: c_int = 6;

pub const dnnl_forward_training: c_int = 64;
pub const dnnl_forward_inference: c_int = 96;
pub const dnnl_backward: c_int = 128;
pub const dnnl_convolution_direct: c_int = 1;
pub const dnnl_eltwise_relu: c_int = 32;
pub const dnnl_eltwise_relu_use_dst_for_bwd: c_int = 256;
pub const dnnl_pooling_max: c_int = 511;
pub const dnnl_pooling_avg_include_padding: c_int = 767;
pub const dnnl_pooling_avg_exclude_padding: c_int = 1023;
pub const dnnl_lrn_across_channels: c_int = 2815;
pub const dnnl_use_global_stats: c_uint = 1;
pub const dnnl_use_scale: c_uint = 2;
pub const dnnl_use_shift: c_uint = 4;
pub const dnnl_fuse_norm_relu: c_uint = 8;
pub const dnnl_query_impl_info_str: c_int = 8;
pub const dnnl_query_exec_arg_md: c_int = 255;

pub const DNNL_ARG_SRC: c_int = 1;
pub const DNNL_ARG_DST: c_int = 17;
pub const DNNL_ARG_WEIGHTS: c_int = 33;
pub const DNNL_ARG_BIAS: c_int = 41;
pub const DNNL_ARG_MEAN: c_int = 49;
pub const DNNL_ARG_VARIANCE: c_int = 50;
pub const DNNL_ARG_SCALE: c_int = 51;
pub const DNNL_ARG_SHIFT: c_int = 52;
pub const DNNL_ARG_WORKSPACE: c_int = 64;
pub const DNNL_ARG_SCRATCHPAD: c_int = 80;
pub const DNNL_ARG_DIFF_SRC: c_int = 129;
pub const DNNL_ARG_DIFF_DST: c_int = 145;
pub const DNNL_ARG_DIFF_WEIGHTS: c_int = 161;
pub const DNNL_ARG_DIFF_BIAS: c_int = 169;
pub const DNNL_ARG_DIFF_SCALE: c_int = 255;
pub const DNNL_ARG_DIFF_SHIFT: c_int = 256;
pub const DNNL_ARG_MULTIPLE_SRC: c_int = 1024;

#[repr(C)]
pub struct dnnl_version_t {
    pub major: c_int,
    pub minor: c_int,
    pub patch: c_int,
    pub hash: *const c_char,
    pub cpu_runtime: c_uint,
    pub gpu_runtime: c_uint,
}

#[repr(C)]
pub struct dnnl_exec_arg_t {
    pub arg: c_int,
    pub memory: dnnl_memory_t,
}

functions!(Version {
    fn dnnl_version() -> *const dnnl_version_t;
});

functions!(OpenMp {
    fn omp_get_max_threads() -> c_int;
    fn omp_set_num_threads(c_int);
    fn omp_get_dynamic() -> c_int;
    fn omp_set_dynamic(c_int);
    fn omp_get_thread_limit() -> c_int;
});

functions!(Spinning {
    fn kmp_set_blocktime(c_int);
});

functions!(Api {
    fn dnnl_status2str(dnnl_status_t) -> *const c_char;
    fn dnnl_fmt_tag2str(dnnl_format_tag_t) -> *const c_char;
    fn dnnl_engine_create(*mut dnnl_engine_t, dnnl_engine_kind_t, usize) -> dnnl_status_t;
    fn dnnl_stream_create(*mut dnnl_stream_t, dnnl_engine_t, c_uint) -> dnnl_status_t;
    fn dnnl_stream_wait(dnnl_stream_t) -> dnnl_status_t;
    fn dnnl_stream_destroy(dnnl_stream_t) -> dnnl_status_t;

    fn dnnl_memory_desc_create_with_tag(
        *mut dnnl_memory_desc_t, c_int, *const dnnl_dim_t, dnnl_data_type_t, dnnl_format_tag_t,
    ) -> dnnl_status_t;
    fn dnnl_memory_desc_create_submemory(
        *mut dnnl_memory_desc_t, const_dnnl_memory_desc_t, *const dnnl_dim_t, *const dnnl_dim_t,
    ) -> dnnl_status_t;
    fn dnnl_memory_desc_clone(*mut dnnl_memory_desc_t, const_dnnl_memory_desc_t) -> dnnl_status_t;
    fn dnnl_memory_desc_equal(const_dnnl_memory_desc_t, const_dnnl_memory_desc_t) -> c_int;
    fn dnnl_memory_desc_get_size(const_dnnl_memory_desc_t) -> usize;
    fn dnnl_memory_desc_destroy(dnnl_memory_desc_t) -> dnnl_status_t;
    fn dnnl_memory_create(
        *mut dnnl_memory_t, const_dnnl_memory_desc_t, dnnl_engine_t, *mut c_void,
    ) -> dnnl_status_t;
    fn dnnl_memory_destroy(dnnl_memory_t) -> dnnl_status_t;

    fn dnnl_primitive_attr_create(*mut dnnl_primitive_attr_t) -> dnnl_status_t;
    fn dnnl_primitive_attr_set_scratchpad_mode(
        dnnl_primitive_attr_t, dnnl_scratchpad_mode_t,
    ) -> dnnl_status_t;
    fn dnnl_primitive_attr_set_fpmath_mode(
        dnnl_primitive_attr_t, dnnl_fpmath_mode_t,
    ) -> dnnl_status_t;
    fn dnnl_primitive_attr_set_post_ops(
        dnnl_primitive_attr_t, const_dnnl_post_ops_t,
    ) -> dnnl_status_t;
    fn dnnl_primitive_attr_destroy(dnnl_primitive_attr_t) -> dnnl_status_t;
    fn dnnl_post_ops_create(*mut dnnl_post_ops_t) -> dnnl_status_t;
    fn dnnl_post_ops_append_eltwise(dnnl_post_ops_t, dnnl_alg_kind_t, f32, f32) -> dnnl_status_t;
    fn dnnl_post_ops_append_sum(dnnl_post_ops_t, f32, i32, dnnl_data_type_t) -> dnnl_status_t;
    fn dnnl_post_ops_destroy(dnnl_post_ops_t) -> dnnl_status_t;

    fn dnnl_primitive_desc_query(
        const_dnnl_primitive_desc_t, dnnl_query_t, c_int, *mut c_void,
    ) -> dnnl_status_t;
    fn dnnl_primitive_desc_query_md(
        const_dnnl_primitive_desc_t, dnnl_query_t, c_int,
    ) -> const_dnnl_memory_desc_t;
    fn dnnl_primitive_desc_destroy(dnnl_primitive_desc_t) -> dnnl_status_t;
    fn dnnl_primitive_create(*mut dnnl_primitive_t, const_dnnl_primitive_desc_t) -> dnnl_status_t;
    fn dnnl_primitive_execute(
        const_dnnl_primitive_t, dnnl_stream_t, c_int, *const dnnl_exec_arg_t,
    ) -> dnnl_status_t;
    fn dnnl_primitive_destroy(dnnl_primitive_t) -> dnnl_status_t;

    fn dnnl_reorder_primitive_desc_create(
        *mut dnnl_primitive_desc_t, const_dnnl_memory_desc_t, dnnl_engine_t,
        const_dnnl_memory_desc_t, dnnl_engine_t, const_dnnl_primitive_attr_t,
    ) -> dnnl_status_t;
    fn dnnl_concat_primitive_desc_create(
        *mut dnnl_primitive_desc_t, dnnl_engine_t, const_dnnl_memory_desc_t, c_int, c_int,
        *const const_dnnl_memory_desc_t, const_dnnl_primitive_attr_t,
    ) -> dnnl_status_t;
    fn dnnl_sum_primitive_desc_create(
        *mut dnnl_primitive_desc_t, dnnl_engine_t, const_dnnl_memory_desc_t, c_int, *const f32,
        *const const_dnnl_memory_desc_t, const_dnnl_primitive_attr_t,
    ) -> dnnl_status_t;
    fn dnnl_convolution_forward_primitive_desc_create(
        *mut dnnl_primitive_desc_t, dnnl_engine_t, dnnl_prop_kind_t, dnnl_alg_kind_t,
        const_dnnl_memory_desc_t, const_dnnl_memory_desc_t, const_dnnl_memory_desc_t,
        const_dnnl_memory_desc_t, *const dnnl_dim_t, *const dnnl_dim_t, *const dnnl_dim_t,
        *const dnnl_dim_t, const_dnnl_primitive_attr_t,
    ) -> dnnl_status_t;
    fn dnnl_convolution_backward_data_primitive_desc_create(
        *mut dnnl_primitive_desc_t, dnnl_engine_t, dnnl_alg_kind_t, const_dnnl_memory_desc_t,
        const_dnnl_memory_desc_t, const_dnnl_memory_desc_t, *const dnnl_dim_t, *const dnnl_dim_t,
        *const dnnl_dim_t, *const dnnl_dim_t, const_dnnl_primitive_desc_t,
        const_dnnl_primitive_attr_t,
    ) -> dnnl_status_t;
    fn dnnl_convolution_backward_weights_primitive_desc_create(
        *mut dnnl_primitive_desc_t, dnnl_engine_t, dnnl_alg_kind_t, const_dnnl_memory_desc_t,
        const_dnnl_memory_desc_t, const_dnnl_memory_desc_t, const_dnnl_memory_desc_t,
        *const dnnl_dim_t, *const dnnl_dim_t, *const dnnl_dim_t, *const dnnl_dim_t,
        const_dnnl_primitive_desc_t, const_dnnl_primitive_attr_t,
    ) -> dnnl_status_t;
    fn dnnl_inner_product_forward_primitive_desc_create(
        *mut dnnl_primitive_desc_t, dnnl_engine_t, dnnl_prop_kind_t, const_dnnl_memory_desc_t,
        const_dnnl_memory_desc_t, const_dnnl_memory_desc_t, const_dnnl_memory_desc_t,
        const_dnnl_primitive_attr_t,
    ) -> dnnl_status_t;
    fn dnnl_inner_product_backward_data_primitive_desc_create(
        *mut dnnl_primitive_desc_t, dnnl_engine_t, const_dnnl_memory_desc_t,
        const_dnnl_memory_desc_t, const_dnnl_memory_desc_t, const_dnnl_primitive_desc_t,
        const_dnnl_primitive_attr_t,
    ) -> dnnl_status_t;
    fn dnnl_inner_product_backward_weights_primitive_desc_create(
        *mut dnnl_primitive_desc_t, dnnl_engine_t, const_dnnl_memory_desc_t,
        const_dnnl_memory_desc_t, const_dnnl_memory_desc_t, const_dnnl_memory_desc_t,
        const_dnnl_primitive_desc_t, const_dnnl_primitive_attr_t,
    ) -> dnnl_status_t;
    fn dnnl_eltwise_forward_primitive_desc_create(
        *mut dnnl_primitive_desc_t, dnnl_engine_t, dnnl_prop_kind_t, dnnl_alg_kind_t,
        const_dnnl_memory_desc_t, const_dnnl_memory_desc_t, f32, f32, const_dnnl_primitive_attr_t,
    ) -> dnnl_status_t;
    fn dnnl_eltwise_backward_primitive_desc_create(
        *mut dnnl_primitive_desc_t, dnnl_engine_t, dnnl_alg_kind_t, const_dnnl_memory_desc_t,
        const_dnnl_memory_desc_t, const_dnnl_memory_desc_t, f32, f32, const_dnnl_primitive_desc_t,
        const_dnnl_primitive_attr_t,
    ) -> dnnl_status_t;
    fn dnnl_pooling_forward_primitive_desc_create(
        *mut dnnl_primitive_desc_t, dnnl_engine_t, dnnl_prop_kind_t, dnnl_alg_kind_t,
        const_dnnl_memory_desc_t, const_dnnl_memory_desc_t, *const dnnl_dim_t, *const dnnl_dim_t,
        *const dnnl_dim_t, *const dnnl_dim_t, *const dnnl_dim_t, const_dnnl_primitive_attr_t,
    ) -> dnnl_status_t;
    fn dnnl_pooling_backward_primitive_desc_create(
        *mut dnnl_primitive_desc_t, dnnl_engine_t, dnnl_alg_kind_t, const_dnnl_memory_desc_t,
        const_dnnl_memory_desc_t, *const dnnl_dim_t, *const dnnl_dim_t, *const dnnl_dim_t,
        *const dnnl_dim_t, *const dnnl_dim_t, const_dnnl_primitive_desc_t,
        const_dnnl_primitive_attr_t,
    ) -> dnnl_status_t;
    fn dnnl_lrn_forward_primitive_desc_create(
        *mut dnnl_primitive_desc_t, dnnl_engine_t, dnnl_prop_kind_t, dnnl_alg_kind_t,
        const_dnnl_memory_desc_t, const_dnnl_memory_desc_t, dnnl_dim_t, f32, f32, f32,
        const_dnnl_primitive_attr_t,
    ) -> dnnl_status_t;
    fn dnnl_lrn_backward_primitive_desc_create(
        *mut dnnl_primitive_desc_t, dnnl_engine_t, dnnl_alg_kind_t, const_dnnl_memory_desc_t,
        const_dnnl_memory_desc_t, const_dnnl_memory_desc_t, dnnl_dim_t, f32, f32, f32,
        const_dnnl_primitive_desc_t, const_dnnl_primitive_attr_t,
    ) -> dnnl_status_t;
    fn dnnl_batch_normalization_forward_primitive_desc_create(
        *mut dnnl_primitive_desc_t, dnnl_engine_t, dnnl_prop_kind_t, const_dnnl_memory_desc_t,
        const_dnnl_memory_desc_t, f32, c_uint, const_dnnl_primitive_attr_t,
    ) -> dnnl_status_t;
    fn dnnl_batch_normalization_backward_primitive_desc_create(
        *mut dnnl_primitive_desc_t, dnnl_engine_t, dnnl_prop_kind_t, const_dnnl_memory_desc_t,
        const_dnnl_memory_desc_t, const_dnnl_memory_desc_t, f32, c_uint,
        const_dnnl_primitive_desc_t, const_dnnl_primitive_attr_t,
    ) -> dnnl_status_t;
});
