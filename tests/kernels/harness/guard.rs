//! With `GUARD_PAGES` set to `before` or `after`, arrays lie against a page that cannot be touched,
//! so a kernel that strays by one element ends the run.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::null_mut;

const PAGE: usize = 4096;

#[derive(Clone, Copy)]
pub struct Guard {
    after: bool,
}

impl Guard {
    pub fn chosen() -> Option<Self> {
        // SAFETY: nothing here changes the environment, and `std::env` would allocate.
        let side = unsafe { libc::getenv(c"GUARD_PAGES".as_ptr()).cast::<u8>().as_ref() };
        side.map(|&initial| Self { after: initial == b'a' })
    }

    /// The mapping's length, and the allocation's place in it.
    fn place(self, layout: Layout) -> (usize, usize) {
        let usable = layout.size().next_multiple_of(PAGE);
        let slack = usable - layout.size().next_multiple_of(layout.align());
        (usable + 2 * PAGE, PAGE + if self.after { slack } else { 0 })
    }

    /// The references hold more short lists of words than a process may have mappings.
    fn covers(layout: Layout) -> bool {
        layout.align() != 8 || layout.size() > 512
    }
}

// SAFETY: each allocation has a mapping of its own, or is the system's.
unsafe impl GlobalAlloc for Guard {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let ((len, offset), flags) = (self.place(layout), libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: the pages that are opened, and the result, lie within the new mapping.
        unsafe {
            if !Self::covers(layout) {
                return System.alloc(layout);
            }
            let start = libc::mmap(null_mut(), len, libc::PROT_NONE, flags, -1, 0);
            let access = libc::PROT_READ | libc::PROT_WRITE;
            if start == libc::MAP_FAILED
                || libc::mprotect(start.add(PAGE), len - 2 * PAGE, access) != 0
            {
                return null_mut();
            }
            start.add(offset).cast()
        }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        let (len, offset) = self.place(layout);
        // SAFETY: this undoes `alloc`.
        unsafe {
            match Self::covers(layout) {
                true => drop(libc::munmap(pointer.sub(offset).cast(), len)),
                false => System.dealloc(pointer, layout),
            }
        }
    }
}

#[test]
#[ignore = "it must crash, so the next test runs it in a process of its own"]
fn strays() {
    let (values, step) = (vec![0.0f32; 5], if Guard::chosen().unwrap().after { 5 } else { -1 });
    // SAFETY: it is not, and that is the point.
    std::hint::black_box(unsafe { values.as_ptr().wrapping_offset(step).read_volatile() });
}

#[test]
#[cfg(target_arch = "x86_64")]
#[cfg_attr(not(debug_assertions), ignore = "emulators of other CPUs start no second process")]
fn a_read_one_element_astray_is_caught() {
    use std::os::unix::process::ExitStatusExt;
    for side in ["before", "after"] {
        let mut run = std::process::Command::new(std::env::current_exe().unwrap());
        let ended =
            run.args(["--ignored", "guard::strays"]).env("GUARD_PAGES", side).output().unwrap();
        assert_eq!(ended.status.signal(), Some(libc::SIGSEGV));
    }
}
