//! Loads oneDNN, and sets up its stream and OpenMP threads for the length of one pass.

use std::ffi::{CStr, c_int, c_void};
use std::ptr::null_mut;

use libloading::Library;
use once_cell::sync::OnceCell;

use super::api::*;
use crate::cpu::FlushDenormals;
use crate::engines::library::{Reason, RequiredLibrary};
use crate::error::{Error, Result};

const LIBRARY: RequiredLibrary = RequiredLibrary {
    engine: "onednn",
    title: "oneDNN 3, built for OpenMP",
    files: &["libdnnl.so.3", "libdnnl.so"],
    conda_package: "'onednn=3=omp*'",
};

/// For each [`Layout`](crate::engines::Layout), by its number: its name, the name of oneDNN's
/// format tag for it, and how many channels it stores together in one block.
pub const LAYOUTS: [(&str, &CStr, usize); 5] = [
    ("nchw", c"abcd", 1),
    ("nhwc", c"acdb", 1),
    ("nChw4c", c"aBcd4b", 4),
    ("nChw8c", c"aBcd8b", 8),
    ("nChw16c", c"aBcd16b", 16),
];

/// The loaded library. There is one for the process.
pub struct OneDnn {
    pub api: Api,
    /// oneDNN's handle for the CPU, which it also calls an engine.
    pub engine: dnnl_engine_t,
    /// The format tag of each layout. They are looked up by name, because their numbers differ
    /// between releases.
    pub tags: Vec<dnnl_format_tag_t>,
    /// This is `None` if oneDNN was built without threads.
    open_mp: Option<OpenMp>,
    /// Sets how long idle threads spin. LLVM's and Intel's OpenMP runtimes have it, and GNU's
    /// threads soon sleep by themselves.
    spinning: Option<Spinning>,
}

// SAFETY: any thread may use an engine, and several at once.
unsafe impl Send for OneDnn {}
// SAFETY: as above.
unsafe impl Sync for OneDnn {}

impl OneDnn {
    pub fn loaded() -> Result<&'static Self> {
        static LOADED: OnceCell<OneDnn> = OnceCell::new();
        LOADED.get_or_try_init(|| LIBRARY.open(Self::bind))
    }

    /// Looks up the functions, checks that this copy of oneDNN can be used, and creates its CPU
    /// engine.
    fn bind(library: &Library) -> std::result::Result<Self, Reason> {
        // SAFETY: every release answers with a static structure that starts with these fields.
        let version = unsafe { &*(Version::bind(library)?.dnnl_version)() };
        if version.major != 3 {
            return Err(format!("it is version {}.{}", version.major, version.minor));
        }
        let open_mp = match version.cpu_runtime {
            DNNL_RUNTIME_SEQ => None,
            // A symbol lookup also searches the library's dependencies, so this finds the OpenMP
            // runtime that oneDNN itself uses.
            DNNL_RUNTIME_OMP => Some(OpenMp::bind(library)?),
            _ => return Err("its threads are not OpenMP's, so numThreads cannot set them".into()),
        };
        let api = Api::bind(library)?;
        // The library only turns numbers into names, so each tag is found by trying the first 1,024
        // numbers.
        let tags = LAYOUTS.iter().map(|&(_, name, _)| {
            // SAFETY: any number has a static name.
            (0..1 << 10).find(|&tag| unsafe { CStr::from_ptr((api.dnnl_fmt_tag2str)(tag)) } == name)
        });
        let tags = tags.collect::<Option<_>>().ok_or("it lacks a layout")?;
        let mut engine = null_mut();
        // SAFETY: it writes one handle.
        if unsafe { (api.dnnl_engine_create)(&mut engine, dnnl_cpu, 0) } != dnnl_success {
            return Err("it has no CPU engine".into());
        }
        Ok(Self { api, engine, tags, open_mp, spinning: Spinning::bind(library).ok() })
    }

    /// Turns a failing status into an error.
    pub fn check(&self, status: dnnl_status_t) -> Result<()> {
        if status == dnnl_success {
            return Ok(());
        }
        // SAFETY: any status has a static name.
        let name = unsafe { CStr::from_ptr((self.api.dnnl_status2str)(status)) };
        Err(Error::Engine { engine: LIBRARY.engine, status: name.to_string_lossy().into() })
    }

    /// Calls `create`, and wraps the object that it makes so that `destroy` is called on drop.
    pub fn create_owned(
        &self,
        destroy: unsafe extern "C" fn(*mut c_void) -> dnnl_status_t,
        create: impl FnOnce(*mut *mut c_void) -> dnnl_status_t,
    ) -> Result<Owned> {
        let mut raw = null_mut();
        self.check(create(&mut raw))?;
        Ok(Owned { raw, destroy })
    }

    /// Starts a session on `threads` threads. A primitive must be created and run with the same
    /// number of threads, so both happen in a session.
    pub fn session(&'static self, threads: usize) -> Result<Session> {
        // SAFETY: the engine is alive.
        let stream = self.create_owned(self.api.dnnl_stream_destroy, |stream| unsafe {
            (self.api.dnnl_stream_create)(stream, self.engine, dnnl_stream_in_order)
        })?;
        // SAFETY: these read and set the calling thread's own settings.
        let before = self.open_mp.as_ref().map(|omp| unsafe {
            let before = [(omp.omp_get_max_threads)(), (omp.omp_get_dynamic)()];
            // With fewer threads than it planned for, a primitive would skip work or hang.
            (omp.omp_set_dynamic)(0);
            (omp.omp_set_num_threads)((threads as c_int).min((omp.omp_get_thread_limit)()));
            if let Some(spinning) = &self.spinning {
                // By default idle threads spin for 200 ms, on cores that our own threads need. This
                // cuts it to 1 ms.
                (spinning.kmp_set_blocktime)(1);
            }
            before
        });
        Ok(Session { library: self, stream, threads, before, _mode: FlushDenormals::new() })
    }
}

/// An object of the library, which is destroyed on drop.
pub struct Owned {
    pub raw: *mut c_void,
    destroy: unsafe extern "C" fn(*mut c_void) -> dnnl_status_t,
}

// SAFETY: with the caller's scratchpads, no object is tied to the thread that made it.
unsafe impl Send for Owned {}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: this is the one owner, and `destroy` is the function for the object's kind.
        unsafe { (self.destroy)(self.raw) };
    }
}

/// A stream, and the calling thread's OpenMP settings, which are restored on drop.
pub struct Session {
    pub library: &'static OneDnn,
    pub stream: Owned,
    pub threads: usize,
    /// OpenMP's thread count and dynamic flag before the session.
    before: Option<[c_int; 2]>,
    _mode: FlushDenormals,
}

impl Drop for Session {
    fn drop(&mut self) {
        if let (Some(omp), Some([threads, dynamic])) = (&self.library.open_mp, self.before) {
            // SAFETY: these set the calling thread's own settings.
            unsafe {
                (omp.omp_set_num_threads)(threads);
                (omp.omp_set_dynamic)(dynamic);
            }
        }
    }
}
