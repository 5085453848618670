//! The crate's error type, and two helpers that return it. The bridge turns each error into a Java
//! exception.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The caller passed a value that can never work.
    #[error("{0}")]
    Argument(String),
    /// The call came at the wrong time, such as after a close.
    #[error("{0}")]
    State(String),
    /// An image cannot be decoded. Running out of memory is never reported this way.
    #[error("{0}")]
    Image(String),
    /// The system refused an allocation.
    #[error(
        "cannot allocate {bytes} bytes of native memory; use a smaller network or batch, or give \
         the process more memory outside the heap (spark.executor.memoryOverhead)"
    )]
    Memory { bytes: u128 },
    /// An allocation would pass the process's limit on native memory. Both sizes are in MiB.
    #[error(
        "this JVM's networks and images need at least {needed} MiB of native memory, and the limit \
         is {limit} MiB; use a smaller network, batch or image, or raise \
         spark.executor.memoryOverhead and any -Dfiresteel.maxNativeMemory"
    )]
    Limit { needed: u128, limit: usize },
    /// A call into an optional library, such as oneDNN, returned an error status.
    #[error("the engine {engine} failed with '{status}'; run this network on the engine native")]
    Engine { engine: &'static str, status: String },
    #[error("a JNI call failed: {0}")]
    Jni(#[from] jni::errors::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

/// Returns an [`Error::Argument`] with the formatted message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::Error::Argument(format!($($message)+)));
        }
    };
}
pub(crate) use require;

/// The number of elements in a shape, or an error if that overflows.
pub fn element_count(sizes: &[usize]) -> Result<usize> {
    sizes
        .iter()
        .try_fold(1usize, |count, &size| count.checked_mul(size))
        .ok_or_else(|| Error::Argument(format!("the shape {sizes:?} has too many elements")))
}
