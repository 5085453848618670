package firesteel.train.rounds

import org.scalatest.funsuite.AnyFunSuite

import firesteel.nn.runtime.UpdateRule
import firesteel.train.HeapLayout

class SliceLayoutSuite extends AnyFunSuite {
  private def senders(rule: UpdateRule, slice: Int, turn: Long) =
    (0 until 7).filter(new SliceLayout(5000000, 7, rule).sendsMemory(_, slice, turn))

  test("one worker sends a slice's squares, each in its turn, and all send their velocity") {
    for (turn <- Seq(-12345L, 0L, 99L)) {
      val bySlice = (0 until 7).map(senders(UpdateRule.adam(), _, turn))
      assert(bySlice.forall(_.length == 1) && bySlice.flatten.sorted == (0 until 7))
      assert(senders(UpdateRule.sgd(momentum = 0.9), 3, turn) == (0 until 7))
    }
  }

  test("small changes go straight to the driver, unless table rows take them past its limit") {
    val layout = new SliceLayout(100000, 8, UpdateRule.adam())
    assert(layout.unmergedBytes == 1800000)
    assert(layout.mergesBeside(rowBytes = 0, straightBytes = 8L << 20) == 0)
    assert(layout.mergesBeside(rowBytes = 7L << 20, straightBytes = 8L << 20) == 1)
  }

  test("the slices of a large model fill the collector's regions, and merges send little at once") {
    for (count <- Seq(60000000, 99942810, 125000000); workers <- Seq(2, 8, 16)) {
      val layout = new SliceLayout(count, workers, UpdateRule.adam())
      for (region <- Seq(1L << 20, 2L << 20, 4L << 20)) {
        val unused = layout.keptArrays.map(HeapLayout(2048 * region, region).slack).sum
        assert(unused < layout.keptArrays.sum / 50)
      }
      assert(layout.changeBytes / layout.merges < (4L << 20))
    }
    assert(HeapLayout(2L << 30, region = 1L << 20).slack(1360000) == (2L << 20) - 1360000)
  }

  test("a mean weighs steps by all rows, and memory by the rows of those who sent it") {
    def halves(value: Float) = {
      val own = new BFloat16Array(10000)
      own.put(0, Array.fill(10000)(value))
      own
    }
    def distinct(own: BFloat16Array) = {
      val values = new Array[Float](own.length)
      own.read(0, values)
      values.distinct.toSeq
    }
    val changes = Seq(
      new Change(4, halves(2), None),
      new Change(3, halves(-8), Some(halves(4))),
      new Change(1, halves(8), Some(halves(8))))
    assert(distinct(Change.mean(changes).step) == Seq(-1f))
    assert(Change.mean(changes).memory.map(distinct) == Some(Seq(5f)))
    assert(Change.mean(changes.take(1)).memory.isEmpty)
  }
}
