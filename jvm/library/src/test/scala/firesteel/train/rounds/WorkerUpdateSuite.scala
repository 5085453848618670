package firesteel.train.rounds

import scala.util.Random

import firesteel.Suite
import firesteel.nn.tensors.Values

/** Averaging the workers' embedding rows and deltas, against a naive sum. */
class WorkerUpdateSuite extends Suite {
  private val random = new Random(6)

  private def worker(): AveragedEmbeddingRows = {
    val ids = Array.range(0, 9).filter(_ => random.nextInt(3) == 0)
    def values(width: Int) = Values.of(Array.fill(ids.length * width)(random.nextGaussian()))
    AveragedEmbeddingRows.of(0, EmbeddingRows(ids, values(2), values(4)), 1L + random.nextInt(50))
  }

  test("an embedding row is averaged over the workers that read it") {
    for (_ <- 1 to 300) {
      val workers = Seq.fill(2 + random.nextInt(5))(worker())
      val ids = workers.flatMap(_.state.ids.toSeq).distinct.sorted
      def sums(
          part: EmbeddingRows => Values,
          width: Int)(divisor: Seq[AveragedEmbeddingRows] => Long) = {
        val all = for (id <- ids; at <- 0 until width) yield {
          val readers = workers.filter(_.state.ids.contains(id))
          val terms = readers.map { reader =>
            reader.dataRows.head * part(reader.state)(reader.state.ids.indexOf(id) * width + at)
          }
          terms.sum / divisor(readers).toDouble
        }
        all.toArray
      }
      val weights = sums(_.weights, 2)(_.map(_.dataRows.head).sum)
      val memory = sums(_.optimizerState, 4)(_.map(_.dataRows.head).sum)

      val merged = workers.grouped(2).map(_.reduce(_.merge(_))).reduce(_.merge(_))
      assert(merged.state.ids === ids.toArray)
      assertClose(merged.state.weights.toDoubles, weights, 1e-13)
      assertClose(merged.state.optimizerState.toDoubles, memory, 1e-13)
    }
  }

  test("deltas are averaged over all workers, and optimizer state over those that sent it") {
    def filledWith(value: Float) = BFloat16Array.of(Array.fill(1000)(value))
    def distinct(array: BFloat16Array) = array.toValues.floats.distinct.toSeq
    val changes = Seq(
      new SliceDelta(0, 4, filledWith(2), None),
      new SliceDelta(0, 3, filledWith(-8), Some(filledWith(4))),
      new SliceDelta(0, 1, filledWith(8), Some(filledWith(8))))
    assert(distinct(SliceDelta.mean(changes).step) == Seq(-1f))
    assert(SliceDelta.mean(changes).optimizerState.map(distinct) == Some(Seq(5f)))
    assert(SliceDelta.mean(changes.take(1)).optimizerState.isEmpty)
  }
}
