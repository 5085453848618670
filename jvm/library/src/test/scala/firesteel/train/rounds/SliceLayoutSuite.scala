package firesteel.train.rounds

import org.scalatest.funsuite.AnyFunSuite

import firesteel.nn.runtime.UpdateRule
import firesteel.train.HeapLayout

/** How weights are cut into slices, and how their deltas are averaged. */
class SliceLayoutSuite extends AnyFunSuite {
  private def senders(rule: UpdateRule, slice: Int, turn: Long) =
    (0 until 7).filter(new SliceLayout(5000000, 7, rule).sendsOptimizerState(_, slice, turn))

  test("workers take turns to send Adam's second moment, and all send SGD's velocity") {
    for (turn <- Seq(-12345L, 0L, 99L)) {
      val bySlice = (0 until 7).map(senders(UpdateRule.adam(), _, turn))
      assert(bySlice.forall(_.length == 1) && bySlice.flatten.sorted == (0 until 7))
      assert(senders(UpdateRule.sgd(momentum = 0.9), 3, turn) == (0 until 7))
    }
  }

  test("small deltas go directly to the driver, unless embedding rows push them past its limit") {
    val layout = new SliceLayout(100000, 8, UpdateRule.adam())
    assert(layout.unmergedBytes == 1800000)
    assert(layout.mergesBeside(rowBytes = 0, maxDirectBytes = 8L << 20) == 0)
    assert(layout.mergesBeside(rowBytes = 7L << 20, maxDirectBytes = 8L << 20) == 1)
  }

  test("a large model's slices fill whole G1 regions, and each averaging task sends little") {
    for (count <- Seq(60000000, 99942810, 125000000); workers <- Seq(2, 8, 16)) {
      val layout = new SliceLayout(count, workers, UpdateRule.adam())
      for (region <- Seq(1L << 20, 2L << 20, 4L << 20)) {
        val unused = layout.keptArrays.map(HeapLayout(2048 * region, region).slack).sum
        assert(unused < layout.keptArrays.sum / 50)
      }
      assert(layout.deltaBytes / layout.merges < (4L << 20))
    }
    assert(HeapLayout(2L << 30, region = 1L << 20).slack(1360000) == (2L << 20) - 1360000)
  }

  test("deltas are averaged over all workers, and optimizer state over those that sent it") {
    def filledWith(value: Float) = {
      val array = new BFloat16Array(10000)
      array.put(0, Array.fill(10000)(value))
      array
    }
    def distinct(array: BFloat16Array) = {
      val values = new Array[Float](array.length)
      array.read(0, values)
      values.distinct.toSeq
    }
    val changes = Seq(
      new SliceDelta(4, filledWith(2), None),
      new SliceDelta(3, filledWith(-8), Some(filledWith(4))),
      new SliceDelta(1, filledWith(8), Some(filledWith(8))))
    assert(distinct(SliceDelta.mean(changes).step) == Seq(-1f))
    assert(SliceDelta.mean(changes).optimizerState.map(distinct) == Some(Seq(5f)))
    assert(SliceDelta.mean(changes.take(1)).optimizerState.isEmpty)
  }
}
