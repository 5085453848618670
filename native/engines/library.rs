//! Finds and opens the shared library of an optional engine, MKL or oneDNN, and looks up its C
//! functions.

use std::error::Error as _;
use std::path::Path;

use libloading::Library;

use crate::error::{Error, Result};

const PATH_VARIABLE: &str = "FIRESTEEL_LIBRARY_PATH";

/// The reason why a library cannot be used, for an error message.
pub type Reason = String;

/// A shared library that an engine needs, and what to tell the user if it is missing.
pub struct RequiredLibrary {
    pub engine: &'static str,
    pub title: &'static str,
    /// The file names to try, in order. The last has no version, so that the error can name an
    /// unsupported release instead of saying that none was found.
    pub files: &'static [&'static str],
    pub conda_package: &'static str,
}

impl RequiredLibrary {
    /// Opens the first library that `bind` accepts, and returns what `bind` made of it. It searches
    /// the folders in `FIRESTEEL_LIBRARY_PATH` if that is set, and otherwise leaves the search to
    /// the system's loader.
    pub fn open<A>(&self, bind: impl Fn(&Library) -> std::result::Result<A, Reason>) -> Result<A> {
        // An unset variable gives one empty folder. The paths are then bare file names, which the
        // system's loader searches for.
        let folders = std::env::var_os(PATH_VARIABLE).unwrap_or_default();
        let mut rejected = Vec::new();
        for folder in std::env::split_paths(&folders) {
            for path in self.files.iter().map(|file| folder.join(file)) {
                match open_file(&path).and_then(&bind) {
                    Ok(bound) => {
                        log::info!("the engine {} uses {}", self.engine, path.display());
                        return Ok(bound);
                    }
                    Err(reason) => rejected.push(format!("'{}' ({reason})", path.display())),
                }
            }
        }
        let Self { engine, title, conda_package, .. } = self;
        Err(Error::State(format!(
            "The engine {engine} needs {title}. Tried {}. Install it, for instance with `conda \
             install -c conda-forge {conda_package}`, and name its lib folder in the variable \
             {PATH_VARIABLE}; for executors, set spark.executorEnv.{PATH_VARIABLE}. Or set engine \
             to native.",
            rejected.join(", ")
        )))
    }
}

/// Opens a library and never closes it, because its threads and exit handlers may outlive any use
/// of it.
fn open_file(path: &Path) -> std::result::Result<&'static Library, Reason> {
    // SAFETY: the user chose this engine, and with it the library's initialisers.
    match unsafe { Library::new(path) } {
        Ok(library) => Ok(Box::leak(Box::new(library))),
        Err(error) => {
            let cause = error.source().unwrap_or(&error).to_string();
            // Many JVMs have already loaded the system's C++ library, and the whole process then
            // uses that one.
            Err(match cause.contains("libstdc++") {
                true => cause + "; name a newer libstdc++.so.6, such as conda's, in LD_PRELOAD",
                false => cause,
            })
        }
    }
}

/// Declares a table of C functions, and `bind`, which looks them up. Types carry their C names, so
/// that `scripts/checks/check_headers.py` can compare each signature with the library's header.
macro_rules! functions {
    ($table:ident { $(fn $name:ident($($argument:ty),* $(,)?) $(-> $result:ty)?;)+ }) => {
        pub struct $table {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)+
        }

        impl $table {
            pub fn bind(library: &libloading::Library) -> Result<Self, String> {
                // SAFETY: the signatures are the header's, and the library is never closed.
                unsafe {
                    Ok(Self {$(
                        $name: *library
                            .get(stringify!($name))
                            .map_err(|_| concat!("it lacks ", stringify!($name)))?,
                    )+})
                }
            }
        }
    };
}
pub(super) use functions;
