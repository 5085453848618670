//! Making and running primitives.

use std::collections::VecDeque;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::marker::PhantomData;

use smallvec::SmallVec;

use super::api::*;
use super::memory::Memory;
use super::runtime::{Owned, Session};
use crate::error::Result;
use crate::memory::{Buffer, Zeroable};

/// What a primitive does to its result.
#[derive(Clone, Copy, PartialEq)]
pub enum Then {
    Store,
    Rectify,
    Add,
}

/// A primitive's description, which is cheap: no code is generated for it yet.
pub struct Descriptor(Owned);

impl Descriptor {
    /// `create` gets the place for the descriptor, and its attributes.
    pub fn new(
        session: &Session,
        then: Then,
        create: impl FnOnce(*mut dnnl_primitive_desc_t, const_dnnl_primitive_attr_t) -> dnnl_status_t,
    ) -> Result<Self> {
        let (library, api) = (session.library, &session.library.api);
        // SAFETY: each call gets live objects, and copies what it keeps.
        unsafe {
            let attributes = library.own(api.dnnl_primitive_attr_destroy, |raw| {
                (api.dnnl_primitive_attr_create)(raw)
            })?;
            let steps =
                library.own(api.dnnl_post_ops_destroy, |raw| (api.dnnl_post_ops_create)(raw))?;
            let raw = attributes.raw;
            [
                match then {
                    Then::Store => dnnl_success,
                    Then::Rectify => {
                        (api.dnnl_post_ops_append_eltwise)(steps.raw, dnnl_eltwise_relu, 0.0, 0.0)
                    }
                    Then::Add => (api.dnnl_post_ops_append_sum)(steps.raw, 1.0, 0, 0),
                },
                (api.dnnl_primitive_attr_set_post_ops)(raw, steps.raw),
                (api.dnnl_primitive_attr_set_scratchpad_mode)(raw, dnnl_scratchpad_mode_user),
                // An environment variable could otherwise lower the precision.
                (api.dnnl_primitive_attr_set_fpmath_mode)(raw, dnnl_fpmath_mode_strict),
            ]
            .into_iter()
            .try_for_each(|status| library.check(status))?;
            library.own(api.dnnl_primitive_desc_destroy, |own| create(own, raw)).map(Self)
        }
    }

    pub fn reorder(session: &Session, from: &Memory, to: &Memory, then: Then) -> Result<Self> {
        let (create, engine) =
            (session.library.api.dnnl_reorder_primitive_desc_create, session.library.engine);
        // SAFETY: all its arguments are alive.
        Self::new(session, then, |own, attributes| unsafe {
            create(own, from.raw(), engine, to.raw(), engine, attributes)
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

    /// It lives as long as this descriptor. An argument that is not used has one of no bytes.
    fn borrowed(&self, session: &Session, argument: c_int) -> const_dnnl_memory_desc_t {
        let query = session.library.api.dnnl_primitive_desc_query_md;
        // SAFETY: the descriptor is alive.
        unsafe { query(self.raw(), dnnl_query_exec_arg_md, argument) }
    }

    pub fn memory(&self, session: &Session, argument: c_int) -> Result<Memory> {
        // SAFETY: it lives as long as this descriptor.
        unsafe { Memory::copy_of(session.library, self.borrowed(session, argument)) }
    }

    pub fn bytes(&self, session: &Session, argument: c_int) -> usize {
        // SAFETY: as in `memory`; null counts as no bytes.
        unsafe { (session.library.api.dnnl_memory_desc_get_size)(self.borrowed(session, argument)) }
    }
}

/// A tensor in its role for one run.
pub struct Argument<'a> {
    role: c_int,
    start: *mut c_void,
    bytes: usize,
    borrow: PhantomData<&'a ()>,
}

/// For a role that the primitive only reads.
pub fn read<T>(role: c_int, values: &[T]) -> Argument<'_> {
    let start = values.as_ptr().cast_mut().cast();
    Argument { role, start, bytes: size_of_val(values), borrow: PhantomData }
}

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

pub struct Primitive {
    pub descriptor: Descriptor,
    code: Owned,
}

impl Primitive {
    pub fn new(session: &Session, descriptor: Descriptor) -> Result<Self> {
        let api = &session.library.api;
        // SAFETY: the descriptor is alive.
        let code = session.library.own(api.dnnl_primitive_destroy, |own| unsafe {
            (api.dnnl_primitive_create)(own, descriptor.raw())
        })?;
        Ok(Self { descriptor, code })
    }

    /// Grows `buffer` to hold an argument whose size the library decides.
    pub fn room<'a, T: Zeroable>(
        &self,
        session: &Session,
        role: c_int,
        buffer: &'a mut Buffer<T>,
    ) -> Result<&'a mut [T]> {
        buffer.reserve(self.descriptor.bytes(session, role).div_ceil(size_of::<T>()))
    }

    /// Empty arguments are left out.
    pub fn run(
        &self,
        session: &Session,
        scratchpad: &mut Buffer<f64>,
        arguments: &[Argument],
    ) -> Result<()> {
        let (library, api) = (session.library, &session.library.api);
        let scratchpad =
            write(DNNL_ARG_SCRATCHPAD, self.room(session, DNNL_ARG_SCRATCHPAD, scratchpad)?);
        let (mut memories, mut passed) = (SmallVec::<[_; 12]>::new(), SmallVec::<[_; 12]>::new());
        for argument in arguments.iter().chain([&scratchpad]).filter(|own| own.bytes > 0) {
            let needed = self.descriptor.bytes(session, argument.role);
            assert!(argument.bytes >= needed, "oneDNN's argument {} is short", argument.role);
            let description = self.descriptor.borrowed(session, argument.role);
            // SAFETY: the tensor is as large as its description, and outlives the run.
            let memory = library.own(api.dnnl_memory_destroy, |own| unsafe {
                (api.dnnl_memory_create)(own, description, library.engine, argument.start)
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

/// What a layer has made for its latest batch sizes. A change of threads drops it all, because a
/// primitive runs only on as many as it was made for.
pub struct ByRows<V> {
    made: VecDeque<(usize, V)>,
    threads: usize,
}

impl<V> Default for ByRows<V> {
    fn default() -> Self {
        Self { made: VecDeque::new(), threads: 0 }
    }
}

impl<V> ByRows<V> {
    /// Evened-out batches have two sizes, and blocks a full and a short one.
    const KEPT: usize = 4;

    pub fn get(
        &mut self,
        session: &Session,
        rows: usize,
        make: impl FnOnce() -> Result<V>,
    ) -> Result<&V> {
        if self.threads != session.threads {
            self.made.clear();
            self.threads = session.threads;
        }
        let found =
            self.made.iter().position(|entry| entry.0 == rows).and_then(|at| self.made.remove(at));
        let entry = found.map_or_else(|| make().map(|made| (rows, made)), Ok)?;
        self.made.truncate(Self::KEPT - 1);
        self.made.push_front(entry);
        Ok(&self.made[0].1)
    }
}

impl ByRows<Primitive> {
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
    ($session:expr, $then:expr, $function:ident($($argument:expr),+ $(,)?)) => {{
        let library = $session.library;
        // SAFETY: the arguments are live descriptors and long enough lists, all of which it copies.
        $crate::engines::onednn::primitive::Descriptor::new($session, $then, |own, attributes| unsafe {
            (library.api.$function)(own, library.engine, $($argument,)+ attributes)
        })
    }};
}
pub(super) use describe;

pub fn propagation(training: bool) -> dnnl_prop_kind_t {
    if training { dnnl_forward_training } else { dnnl_forward_inference }
}
