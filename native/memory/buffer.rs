//! [`Buffer`], the allocation behind tensors and scratch space. It is aligned, counts towards the
//! process's limit on native memory, and can fail without aborting the JVM.

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::error::{Error, Result};

const CACHE_LINE: usize = 64;

static LIVE_BYTES: AtomicUsize = AtomicUsize::new(0);
static LIMIT: AtomicUsize = AtomicUsize::new(usize::MAX);
static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);

/// The bytes held by all buffers, and claimed for memory that other crates allocate.
pub fn live_bytes() -> usize {
    LIVE_BYTES.load(Relaxed)
}

/// Bounds [`live_bytes`]. Without a limit an allocation would rarely fail, because the system
/// grants more memory than it has, and later kills a process that uses it.
pub fn set_limit(bytes: usize) {
    LIMIT.store(bytes, Relaxed);
}

/// A reservation of bytes under the limit. They count towards [`live_bytes`] until it is dropped.
#[derive(Default)]
pub(crate) struct Claim(usize);

impl Claim {
    /// Counts `bytes` as live, or fails if that would pass the limit.
    pub fn of(bytes: u128) -> Result<Self> {
        let limit = LIMIT.load(Relaxed);
        let within =
            |live: usize| usize::try_from(live as u128 + bytes).ok().filter(|&sum| sum <= limit);
        let claimed = LIVE_BYTES.fetch_update(Relaxed, Relaxed, within);
        claimed.map(|_| Self(bytes as usize)).map_err(|live| Error::Limit {
            needed: (live as u128 + bytes).div_ceil(1 << 20),
            limit: limit >> 20,
        })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        LIVE_BYTES.fetch_sub(self.0, Relaxed);
    }
}

/// How many buffers have been allocated since the library was loaded.
pub fn allocations() -> usize {
    ALLOCATIONS.load(Relaxed)
}

/// A number type that a [`Buffer`] can hold. Zeroed memory is already a valid slice of it.
///
/// # Safety
/// Any bytes must be a valid value.
pub unsafe trait Zeroable: Copy + Default + Send + Sync + 'static {}

macro_rules! zeroable {
    ($($number:ty),+) => {$(
        // SAFETY: every bit pattern is a valid primitive number.
        unsafe impl Zeroable for $number {}
    )+};
}
zeroable!(f32, f64, BFloat16, u8, i8, i32, u32, usize);

/// The bits of a bfloat16 number.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(transparent)]
pub struct BFloat16(pub u16);

/// An owned slice that starts on a cache line.
pub struct Buffer<T: Zeroable> {
    start: NonNull<T>,
    len: usize,
    /// The allocation's unaligned start, its layout and its bytes under the limit. An empty buffer
    /// has none.
    allocation: Option<(NonNull<u8>, Layout, Claim)>,
}

// SAFETY: a buffer owns its elements, as a `Box<[T]>` does.
unsafe impl<T: Zeroable> Send for Buffer<T> {}
// SAFETY: as above.
unsafe impl<T: Zeroable> Sync for Buffer<T> {}

impl<T: Zeroable> Buffer<T> {
    pub fn zeroed(len: usize) -> Result<Self> {
        if len == 0 {
            return Ok(Self::default());
        }
        let bytes = len as u128 * size_of::<T>() as u128;
        // Aligning by hand keeps this a `calloc`, whose fresh pages need no clearing pass.
        let layout = usize::try_from(bytes + CACHE_LINE as u128 - 1)
            .ok()
            .and_then(|size| Layout::from_size_align(size, 1).ok())
            .ok_or(Error::Memory { bytes })?;
        let claim = Claim::of(bytes)?;
        // SAFETY: the layout's size is above zero.
        let base = NonNull::new(unsafe { alloc_zeroed(layout) }).ok_or(Error::Memory { bytes })?;
        // SAFETY: the allocation has room to reach the next cache line.
        let start = unsafe { base.add(base.addr().get().wrapping_neg() % CACHE_LINE) }.cast();
        prefer_huge_pages(base, layout.size());
        ALLOCATIONS.fetch_add(1, Relaxed);
        Ok(Self { start, len, allocation: Some((base, layout, claim)) })
    }

    pub(crate) fn start(&self) -> *mut T {
        self.start.as_ptr()
    }

    /// Returns the first `len` elements, as scratch space. If the buffer has to grow, they are all
    /// zero. Otherwise they keep their old values.
    pub fn reserve(&mut self, len: usize) -> Result<&mut [T]> {
        if len > self.len {
            // Freed first, so that the old and new memory are never held together.
            *self = Self::default();
            *self = Self::zeroed(len)?;
        }
        Ok(&mut self[..len])
    }

    /// [`reserve`](Self::reserve) for a length that varies with the data. It grows by half as much
    /// again, so that a slightly longer batch does not allocate.
    pub fn reserve_with_slack(&mut self, len: usize) -> Result<&mut [T]> {
        if len > self.len {
            self.reserve(len.saturating_add(len / 2))?;
        }
        Ok(&mut self[..len])
    }
}

/// Asks Linux to back the whole 2 MiB pages of a range with huge pages. They spare most of the page
/// faults of a new buffer, and the TLB misses of using it.
fn prefer_huge_pages(start: NonNull<u8>, bytes: usize) {
    const HUGE_PAGE: usize = 2 << 20;
    let skipped = start.addr().get().wrapping_neg() % HUGE_PAGE;
    let advised = bytes.saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    #[cfg(target_os = "linux")]
    if advised > 0 {
        // SAFETY: the range lies within the allocation, and advice changes no contents.
        unsafe { libc::madvise(start.add(skipped).as_ptr().cast(), advised, libc::MADV_HUGEPAGE) };
    }
}

impl<T: Zeroable> Default for Buffer<T> {
    fn default() -> Self {
        Self { start: NonNull::dangling(), len: 0, allocation: None }
    }
}

impl<T: Zeroable> Drop for Buffer<T> {
    fn drop(&mut self) {
        if let Some((base, layout, _)) = self.allocation {
            // SAFETY: `zeroed` allocated `base` with this layout.
            unsafe { dealloc(base.as_ptr(), layout) };
        }
    }
}

impl<T: Zeroable> Deref for Buffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: `start` points to `len` initialised elements that the buffer owns.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl<T: Zeroable> DerefMut for Buffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and the borrow is exclusive.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}
