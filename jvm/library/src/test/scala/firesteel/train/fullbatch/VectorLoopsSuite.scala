package firesteel.train.fullbatch

import scala.util.Random

import firesteel.SparkSuite
import firesteel.nn.tensors.{ValueStore, Values}
import firesteel.train.transfer.Scratch

class VectorLoopsSuite extends SparkSuite {
  test("the loops match naive ones, and give the same bits on the heap and on disk") {
    val random = new Random(1)
    for (length <- Seq(16384, 40001)) using(new Scratch(heapBytes = 0)) { disk =>
      val vectors = Seq.fill(3)(Array.fill(length)(random.nextGaussian()))
      def results(placed: Values => ValueStore): Array[Double] = {
        val all = vectors.map(vector => placed(Values.of(vector)))
        val dots = Array(
          VectorLoops.dot(all(0), all(1)),
          VectorLoops.updateAndDot(all(0), 0.5, all(1), scale = -2, all(2)))
        dots ++ all(0).onHeap.toDoubles
      }
      def dot(a: Array[Double], b: Array[Double]) = a.indices.map(at => a(at) * b(at)).sum
      val updated = Array.tabulate(length)(at => -2 * vectors(0)(at) - vectors(1)(at))
      val expected = Array(dot(vectors(0), vectors(1)), dot(updated, vectors(2))) ++ updated
      assertClose(results(_.copy), expected, 1e-11)
      assert(results(disk.copyOf) === results(_.copy))
    }
  }
}
