//! The sizes of a core's data caches, and software prefetching.

use std::sync::LazyLock;

/// The cache sizes that kernels cut their work to fit. They are clamped to plausible values.
#[derive(Clone, Copy)]
pub struct Caches {
    pub l1_bytes: usize,
    pub l2_bytes: usize,
}

impl Caches {
    pub fn of_this_cpu() -> Caches {
        static CACHES: LazyLock<Caches> = LazyLock::new(|| {
            // Hypervisors and Arm systems may report nothing, or nonsense.
            let [l1, l2] = reported();
            Caches {
                l1_bytes: l1.clamp(32 << 10, 64 << 10) as usize,
                l2_bytes: if l2 > 0 { l2.clamp(256 << 10, 2 << 20) as usize } else { 512 << 10 },
            }
        });
        *CACHES
    }
}

/// The bytes of the L1 data cache and of L2, as the C library gives them. A size that it does not
/// know is 0 or negative.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn reported() -> [libc::c_long; 2] {
    // SAFETY: `sysconf` only reads.
    [libc::_SC_LEVEL1_DCACHE_SIZE, libc::_SC_LEVEL2_CACHE_SIZE]
        .map(|name| unsafe { libc::sysconf(name) })
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn reported() -> [libc::c_long; 2] {
    [0, 0]
}

/// Asks for a cache line to be brought into L2.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    // SAFETY: a prefetch never faults, and changes nothing that a program can see.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly));
    }
}

/// Prefetches one page ahead, for a loop that streams through `values` and is now at `at`. The
/// hardware's prefetcher stops at the end of each 4 KiB page, and falls behind a loop that also has
/// arithmetic to do.
#[inline(always)]
pub fn read_ahead<T>(values: &[T], at: usize) {
    const PAGE: usize = 4096;
    prefetch(values.as_ptr().wrapping_add(at).wrapping_byte_add(PAGE));
}

/// Prefetches a slice little by little, over the iterations of loops that do other work. A core can
/// track only a few cache misses at once, so it would stall after a burst of prefetches.
#[derive(Clone, Copy)]
pub struct SpreadPrefetch {
    address: *const u8,
    /// The bytes to advance in each iteration, at most a cache line.
    stride: usize,
    /// The bytes of each loop's share that its iterations cannot cover. They are prefetched when it
    /// starts.
    excess: usize,
}

impl SpreadPrefetch {
    /// The bytes in a cache line.
    const LINE: usize = 64;

    /// Spreads `values` over `loops` loops of `iterations` iterations each.
    #[inline(always)]
    pub fn over<T>(values: &[T], loops: usize, iterations: usize) -> Self {
        // An empty slice's address is unmapped, and each prefetch would walk the page tables.
        static NOTHING: u8 = 0;
        if values.is_empty() {
            return Self { address: &NOTHING, stride: 0, excess: 0 };
        }
        let bytes_per_loop = size_of_val(values).div_ceil(loops);
        let stride = bytes_per_loop.div_ceil(iterations.max(1)).min(Self::LINE);
        let excess = bytes_per_loop.saturating_sub(stride * iterations);
        Self { address: values.as_ptr().cast(), stride, excess }
    }

    /// Prefetches the bytes that the next loop's iterations will not reach. The caller runs this
    /// before each loop.
    #[inline(always)]
    pub fn start_loop(&mut self) {
        (0..self.excess).step_by(Self::LINE).for_each(|at| prefetch(self.address.wrapping_add(at)));
        self.address = self.address.wrapping_add(self.excess);
    }

    /// Issues one prefetch and advances. The caller runs this in each iteration.
    #[inline(always)]
    pub fn turn(&mut self) {
        prefetch(self.address);
        self.address = self.address.wrapping_add(self.stride);
    }
}
