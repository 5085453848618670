package firesteel.benchmarks

import firesteel.bridge.Native

/** The multiply-add limit of two cores, as it is at this moment. */
private[benchmarks] object Peak {
  def gflops(double: Boolean): Double = {
    val workspace = Native.api.createWorkspace(if (double) "double" else "float", 2)
    try Contender.median(Seq.fill(9)(Native.api.peakGflops(workspace, 20000000)))
    finally Native.api.close(workspace)
  }
}
