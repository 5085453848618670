//! Creates, caches and runs oneDNN's primitives: kernels that are compiled for one operation on one
//! shape.

use std::collections::VecDeque;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::marker::PhantomData;

use smallvec::SmallVec;

use super::api::*;
use super::memory::Memory;
use super::runtime::{Owned, Session};
use crate::error::Result;
use crate::memory::{Buffer, Zeroable};

/// What a primitive does with its result: store it, apply ReLU first, or add it to the destination.
#[derive(Clone, Copy, PartialEq)]
pub enum PostOp {
    Store,
    Relu,
    Add,
}

/// A primitive descriptor. It is cheap to create, because no code is generated for it yet.
pub struct Descriptor(Owned);

impl Descriptor {
    /// `create` gets the address to write the descriptor to, and the attributes to pass on.
    pub fn new(
        session: &Session,
        post_op: PostOp,
        create: impl FnOnce(*mut dnnl_primitive_desc_t, const_dnnl_primitive_attr_t) -> dnnl_status_t,
    ) -> Result<Self> {
        let (library, api) = (session.library, &session.library.api);
        // SAFETY: each call gets live objects, and copies what it keeps.
        unsafe {
            let attributes = library.create_owned(api.dnnl_primitive_attr_destroy, |raw| {
                (api.dnnl_primitive_attr_create)(raw)
            })?;
            let post_ops = library
                .create_owned(api.dnnl_post_ops_destroy, |raw| (api.dnnl_post_ops_create)(raw))?;
            // Each of these calls returns a status, and all are checked afterwards.
            let raw = attributes.raw;
            [
                match post_op {
                    PostOp::Store => dnnl_success,
                    PostOp::Relu => (api.dnnl_post_ops_append_eltwise)(
                        post_ops.raw,
                        dnnl_eltwise_relu,
                        0.0,
                        0.0,
                    ),
                    // The arguments are a scale of 1, no zero point, and the destination's type.
                    PostOp::Add => (api.dnnl_post_ops_append_sum)(post_ops.raw, 1.0, 0, 0),
                },
                (api.dnnl_primitive_attr_set_post_ops)(raw, post_ops.raw),
                // `Primitive::run` supplies the working space, so it counts towards our limit.
                (api.dnnl_primitive_attr_set_scratchpad_mode)(raw, dnnl_scratchpad_mode_user),
                // An environment variable could otherwise lower the precision.
                (api.dnnl_primitive_attr_set_fpmath_mode)(raw, dnnl_fpmath_mode_strict),
            ]
            .into_iter()
            .try_for_each(|status| library.check(status))?;
            library
                .create_owned(api.dnnl_primitive_desc_destroy, |handle| create(handle, raw))
                .map(Self)
        }
    }

    /// Describes a copy of a tensor from one memory format to another.
    pub fn reorder(session: &Session, from: &Memory, to: &Memory, post_op: PostOp) -> Result<Self> {
        let (create, engine) =
            (session.library.api.dnnl_reorder_primitive_desc_create, session.library.engine);
        // SAFETY: all its arguments are alive.
        Self::new(session, post_op, |handle, attributes| unsafe {
            create(handle, from.raw(), engine, to.raw(), engine, attributes)
        })
    }

    pub fn raw(&self) -> const_dnnl_primitive_desc_t {
        self.0.raw
    }

    /// Whether it has only the library's reference code, which is hundreds of times slower.
    pub fn is_reference(&self, session: &Session) -> Result<bool> {
        let (library, mut name) = (session.library, std::ptr::null::<c_char>());
        // SAFETY: this query writes a pointer to a string that lives as long as the descriptor.
        unsafe {
            let query = library.api.dnnl_primitive_desc_query;
            library.check(query(
                self.raw(),
                dnnl_query_impl_info_str,
                0,
                (&raw mut name).cast(),
            ))?;
            Ok(CStr::from_ptr(name).to_bytes().starts_with(b"ref"))
        }
    }

    /// The memory descriptor of an argument, which lives as long as this descriptor. That of an
    /// unused argument has a size of zero.
    fn borrowed(&self, session: &Session, argument: c_int) -> const_dnnl_memory_desc_t {
        let query = session.library.api.dnnl_primitive_desc_query_md;
        // SAFETY: the descriptor is alive.
        unsafe { query(self.raw(), dnnl_query_exec_arg_md, argument) }
    }

    /// The shape and format that the primitive expects of the argument with this `DNNL_ARG_` role.
    pub fn memory(&self, session: &Session, argument: c_int) -> Result<Memory> {
        // SAFETY: it lives as long as this descriptor.
        unsafe { Memory::copy_of(session.library, self.borrowed(session, argument)) }
    }

    /// The size of the argument with this `DNNL_ARG_` role.
    pub fn bytes(&self, session: &Session, argument: c_int) -> usize {
        // SAFETY: as in `memory`; null counts as no bytes.
        unsafe { (session.library.api.dnnl_memory_desc_get_size)(self.borrowed(session, argument)) }
    }
}

/// A tensor that is passed to one execution, with its `DNNL_ARG_` role.
pub struct Argument<'a> {
    role: c_int,
    start: *mut c_void,
    bytes: usize,
    borrow: PhantomData<&'a ()>,
}

/// An argument that the primitive only reads.
pub fn read<T>(role: c_int, values: &[T]) -> Argument<'_> {
    let start = values.as_ptr().cast_mut().cast();
    Argument { role, start, bytes: size_of_val(values), borrow: PhantomData }
}

/// An argument that the primitive may write.
pub fn write<T>(role: c_int, values: &mut [T]) -> Argument<'_> {
    let (bytes, start) = (size_of_val(values), values.as_mut_ptr().cast());
    Argument { role, start, bytes, borrow: PhantomData }
}

impl Argument<'_> {
    /// The same tensor in a second role, for a primitive that works in place.
    pub fn also(&self, role: c_int) -> Self {
        Self { role, ..*self }
    }
}

/// A compiled kernel, with the descriptor that it was made from.
pub struct Primitive {
    pub descriptor: Descriptor,
    code: Owned,
}

impl Primitive {
    pub fn new(session: &Session, descriptor: Descriptor) -> Result<Self> {
        let api = &session.library.api;
        // SAFETY: the descriptor is alive.
        let code = session.library.create_owned(api.dnnl_primitive_destroy, |handle| unsafe {
            (api.dnnl_primitive_create)(handle, descriptor.raw())
        })?;
        Ok(Self { descriptor, code })
    }

    /// Grows `buffer` to hold an argument whose size the library decides.
    pub fn reserve<'a, T: Zeroable>(
        &self,
        session: &Session,
        role: c_int,
        buffer: &'a mut Buffer<T>,
    ) -> Result<&'a mut [T]> {
        buffer.reserve(self.descriptor.bytes(session, role).div_ceil(size_of::<T>()))
    }

    /// Executes the primitive and waits for it. Empty arguments are left out, and `scratchpad`
    /// grows to the working space that it needs.
    pub fn run(
        &self,
        session: &Session,
        scratchpad: &mut Buffer<f64>,
        arguments: &[Argument],
    ) -> Result<()> {
        let (library, api) = (session.library, &session.library.api);
        let scratchpad =
            write(DNNL_ARG_SCRATCHPAD, self.reserve(session, DNNL_ARG_SCRATCHPAD, scratchpad)?);
        // `memories` keeps oneDNN's wrappers of the tensors alive until the run ends. Twelve
        // entries need no allocation, and only a concat or a sum of many inputs has more.
        let (mut memories, mut passed) = (SmallVec::<[_; 12]>::new(), SmallVec::<[_; 12]>::new());
        for argument in arguments.iter().chain([&scratchpad]).filter(|passed| passed.bytes > 0) {
            let needed = self.descriptor.bytes(session, argument.role);
            assert!(argument.bytes >= needed, "oneDNN's argument {} is short", argument.role);
            let description = self.descriptor.borrowed(session, argument.role);
            // SAFETY: the tensor is as large as its description, and outlives the run.
            let memory = library.create_owned(api.dnnl_memory_destroy, |handle| unsafe {
                (api.dnnl_memory_create)(handle, description, library.engine, argument.start)
            })?;
            passed.push(dnnl_exec_arg_t { arg: argument.role, memory: memory.raw });
            memories.push(memory);
        }
        let (stream, count) = (session.stream.raw, passed.len() as c_int);
        // SAFETY: the library refuses a run that lacks an argument, and the wait ends all access.
        unsafe {
            library.check((api.dnnl_primitive_execute)(
                self.code.raw,
                stream,
                count,
                passed.as_ptr(),
            ))?;
            library.check((api.dnnl_stream_wait)(stream))
        }
    }
}

/// A layer's primitives for its most recent batch sizes. A change in the thread count empties it,
/// because a primitive runs only on as many threads as it was created for.
pub struct PrimitiveCache<V> {
    entries: VecDeque<(usize, V)>,
    threads: usize,
}

impl<V> Default for PrimitiveCache<V> {
    fn default() -> Self {
        Self { entries: VecDeque::new(), threads: 0 }
    }
}

impl<V> PrimitiveCache<V> {
    /// Training uses batches of two neighbouring sizes, and scoring uses a full and a short one, so
    /// four entries cover both.
    const CAPACITY: usize = 4;

    /// The entry for a batch of `rows` rows. A new one replaces the least recently used if the
    /// cache is full.
    pub fn get(
        &mut self,
        session: &Session,
        rows: usize,
        make: impl FnOnce() -> Result<V>,
    ) -> Result<&V> {
        if self.threads != session.threads {
            self.entries.clear();
            self.threads = session.threads;
        }
        let found = self
            .entries
            .iter()
            .position(|entry| entry.0 == rows)
            .and_then(|at| self.entries.remove(at));
        let entry = found.map_or_else(|| make().map(|created| (rows, created)), Ok)?;
        self.entries.truncate(Self::CAPACITY - 1);
        self.entries.push_front(entry);
        Ok(&self.entries[0].1)
    }
}

impl PrimitiveCache<Primitive> {
    pub fn primitive(
        &mut self,
        session: &Session,
        rows: usize,
        describe: impl FnOnce() -> Result<Descriptor>,
    ) -> Result<&Primitive> {
        self.get(session, rows, || Primitive::new(session, describe()?))
    }
}

/// Calls one of the library's functions that make a descriptor. The engine comes first, and the
/// attributes last, in all of them but `reorder`.
macro_rules! describe {
    ($session:expr, $post_op:expr, $function:ident($($argument:expr),+ $(,)?)) => {{
        let library = $session.library;
        // SAFETY: the arguments are live descriptors and long enough lists, all of which it copies.
        $crate::engines::onednn::primitive::Descriptor::new($session, $post_op, |handle, attributes| unsafe {
            (library.api.$function)(handle, library.engine, $($argument,)+ attributes)
        })
    }};
}
pub(super) use describe;

/// oneDNN's name for a forward pass in training or in inference.
pub fn propagation(training: bool) -> dnnl_prop_kind_t {
    if training { dnnl_forward_training } else { dnnl_forward_inference }
}
