package firesteel.benchmarks

import firesteel.bridge.Native

/** Measures the most GFLOP/s that two cores reach right now, in a loop of fused multiply-adds. */
private[benchmarks] object Peak {
  def gflops(double: Boolean): Double = {
    val workspace = Native.api.createWorkspace(if (double) "double" else "float", 2)
    try Contender.median(Seq.fill(9)(Native.api.peakGflops(workspace, 20000000)))
    finally Native.api.close(workspace)
  }
}
