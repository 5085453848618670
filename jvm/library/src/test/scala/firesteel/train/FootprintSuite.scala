package firesteel.train

import firesteel.Suite

/** The estimates of heap usage, without Spark. */
class FootprintSuite extends Suite {
  private val MiB = 1L << 20
  private val GiB = 1L << 30

  test("the estimated size of a broadcast matches a simulation of G1's regions") {
    val piece = 4 * MiB + 16
    val pieces = 3 * 7 * 15
    for (region <- Seq(1, 2, 4, 8, 16, 32, 64).map(_ * MiB)) {
      var regions = 0L
      var free = 0L
      for (_ <- 0 until pieces) {
        if (piece > region / 2) regions += (piece + region - 1) / region
        else if (piece <= free) free -= piece
        else {
          regions += 1
          free = region - piece
        }
      }
      assert(HeapLayout(24 * GiB, region).broadcastSize(pieces * 4 * MiB) == regions * region)
    }
    assert(HeapLayout(24 * GiB, region = 0).broadcastSize(GiB) == GiB)
  }

  test("a driver of 24g has room for a frozen table of 7 GiB, unless its regions waste it") {
    val table = Footprint(driverBytes = 7 * GiB, broadcastBytes = 7 * GiB, ResultSizes(8, MiB))
    def fits(region: Long) =
      table.onDriver(HeapLayout(24 * GiB, region), GiB) < DriverHeap.usable(24 * GiB)
    assert(fits(0) && fits(16 * MiB) && !fits(8 * MiB))
  }
}
