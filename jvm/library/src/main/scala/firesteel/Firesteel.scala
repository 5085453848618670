package firesteel

import firesteel.bridge.Native

/** Diagnostics of the native library in this JVM. Calling any of these methods loads the library. */
object Firesteel {

  /**
   * The instruction set that the kernels use: `amx`, `avx512`, `avx2`, `i8mm`, `dotprod`, `neon` or
   * `portable`. The environment variable `FIRESTEEL_MAX_ISA` sets an upper limit.
   */
  def instructionSet: String = Native.api.instructionSet()

  /** The number of native objects (layers, tensors and workspaces) that are still open. */
  def liveHandles: Long = Native.api.liveHandles()

  /** The bytes of off-heap memory that the open native objects hold. */
  def liveBytes: Long = Native.api.liveBytes()
}
