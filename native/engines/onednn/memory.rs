//! oneDNN's memory descriptors, which give the shape and layout of a tensor.

use std::ffi::c_int;

use super::api::*;
use super::runtime::{LAYOUTS, OneDnn, Owned};
use crate::engines::Layout;
use crate::error::{Error, Result, element_count};
use crate::layers::Options;

/// Sizes or offsets, padded with zeros to the length of a `dnnl_dims_t`.
pub fn dims(sizes: &[usize]) -> [dnnl_dim_t; DNNL_MAX_NDIMS] {
    std::array::from_fn(|axis| sizes.get(axis).map_or(0, |&size| size as dnnl_dim_t))
}

/// An owned descriptor of a tensor of floats. It holds none of the tensor's values.
pub struct Memory(Owned);

impl Memory {
    /// Describes a tensor of these sizes in the memory format that `tag` names.
    pub fn new(library: &OneDnn, sizes: &[usize], tag: dnnl_format_tag_t) -> Result<Self> {
        let (api, rank) = (&library.api, sizes.len() as c_int);
        // SAFETY: the sizes are as long as any rank.
        Self::create(library, |memory| unsafe {
            (api.dnnl_memory_desc_create_with_tag)(
                memory,
                rank,
                dims(sizes).as_ptr(),
                dnnl_f32,
                tag,
            )
        })
    }

    /// Copies a descriptor that the library owns.
    ///
    /// # Safety
    /// `raw` must be a live descriptor.
    pub unsafe fn copy_of(library: &OneDnn, raw: const_dnnl_memory_desc_t) -> Result<Self> {
        // SAFETY: the caller vouches for it.
        Self::create(library, |memory| unsafe { (library.api.dnnl_memory_desc_clone)(memory, raw) })
    }

    /// The descriptor of the sub-tensor that has these sizes and starts at these offsets.
    pub fn part(&self, library: &OneDnn, sizes: &[usize], offsets: &[usize]) -> Result<Self> {
        let (create, sizes, offsets) =
            (library.api.dnnl_memory_desc_create_submemory, dims(sizes), dims(offsets));
        // SAFETY: both lists are as long as any rank, and the library checks their values.
        Self::create(library, |part| unsafe {
            create(part, self.raw(), sizes.as_ptr(), offsets.as_ptr())
        })
    }

    fn create(
        library: &OneDnn,
        create: impl FnOnce(*mut dnnl_memory_desc_t) -> dnnl_status_t,
    ) -> Result<Self> {
        library.create_owned(library.api.dnnl_memory_desc_destroy, create).map(Self)
    }

    pub fn raw(&self) -> const_dnnl_memory_desc_t {
        self.0.raw
    }

    pub fn equals(&self, library: &OneDnn, other: &Self) -> bool {
        // SAFETY: both are alive.
        unsafe { (library.api.dnnl_memory_desc_equal)(self.raw(), other.raw()) != 0 }
    }
}

/// The shape and layout of one row (one sample) of a batch. A layer that has no use for height and
/// width treats the pixels as one column.
#[derive(Clone, Copy)]
pub struct Image {
    pub channels: usize,
    /// The height and the width.
    pub size: [usize; 2],
    pub layout: Layout,
}

impl Image {
    pub fn new(channels: usize, size: [usize; 2], layout: Layout) -> Result<Self> {
        if layout.0 >= LAYOUTS.len() {
            return Err(Error::Argument(format!("onednn has no layout {}", layout.0)));
        }
        let image = Self { channels, size, layout };
        // This only checks that the padded size does not overflow.
        element_count(&[channels + image.block(), size[0], size[1]])?;
        Ok(image)
    }

    /// A column of `pixels` pixels with `channels` channels, as the options give them.
    pub fn column(options: &Options, layout: Layout) -> Result<Self> {
        Self::new(options.size("channels")?, [options.size("pixels")?, 1], layout)
    }

    /// The channels that a blocked layout stores together, such as 8 for `nChw8c`. It is 1 for the
    /// other layouts.
    pub fn block(self) -> usize {
        LAYOUTS[self.layout.0].2
    }

    /// The elements that a row takes, including the zeros with which a blocked layout pads its
    /// channels.
    pub fn elements(self) -> usize {
        self.channels.next_multiple_of(self.block()) * self.size[0] * self.size[1]
    }

    /// The sizes of a batch in NCHW order, which oneDNN uses whatever the layout.
    pub fn sizes(self, rows: usize) -> [usize; 4] {
        [rows, self.channels, self.size[0], self.size[1]]
    }

    /// The descriptor of a batch of `rows` such images.
    pub fn batch(self, library: &OneDnn, rows: usize) -> Result<Memory> {
        Memory::new(library, &self.sizes(rows), library.tags[self.layout.0])
    }
}
