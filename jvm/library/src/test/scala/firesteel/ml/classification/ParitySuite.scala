package firesteel.ml.classification

import scala.util.Random

import org.apache.spark.ml.linalg.{Vector, Vectors}
import org.apache.spark.sql.DataFrame

import firesteel.SparkSuite
import firesteel.ml.MultilayerPerceptronClassifier

/** Compares training with Spark's own `MultilayerPerceptronClassifier`. */
class ParitySuite extends SparkSuite {
  private def wide(sparseShare: Double, sizes: Int*): DataFrame = {
    val random = new Random(3)
    def mostlyZero() = if (random.nextInt(12) == 0) random.nextGaussian() else 0.0
    def row(): Vector =
      if (random.nextDouble() >= sparseShare) Vectors.dense(Array.fill(40)(random.nextGaussian()))
      else Vectors.dense(Array.fill(40)(mostlyZero())).toSparse
    partitioned(sizes.map(List.fill(_)((row(), random.nextInt(3).toDouble))): _*)
  }

  private val manySizes = Seq.tabulate(19)(_ % 7)

  private val cases = Seq[(String, () => DataFrame, Array[Int], Int)](
    ("uneven and empty partitions", () => blobs(129, 0, 1, 2100, 127), layers, 128),
    ("blocks of one row", () => blobs(20, 9), Array(6, 3), 1),
    ("more partitions than are merged at once", () => blobs(manySizes: _*), layers, 4),
    ("sparse rows", () => wide(1, 300, 45), Array(40, 9, 3), 32),
    ("sparse and dense rows together", () => wide(0.9, 70, 1, 50), Array(40, 33, 3), 7))

  for ((name, data, sizes, blockSize) <- cases; solver <- Seq("l-bfgs", "gd")) {
    test(s"five iterations of $solver match to 1e-9, with $name") {
      val expected = theirs()
        .setLayers(sizes)
        .setSolver(solver)
        .setBlockSize(blockSize)
        .setStepSize(0.5)
        .fit(data())
      val actual = ours()
        .setLayers(sizes)
        .setSolver(solver)
        .setBlockSize(blockSize)
        .setStepSize(0.5)
        .fit(data())
      assertClose(actual.weights.toArray, expected.weights.toArray, 1e-9)
      assertClose(actual.summary.objectiveHistory, expected.summary.objectiveHistory, 1e-9)
      assert(actual.summary.totalIterations == 5)

      // One gd step of size 1 moves the weights by exactly the gradient.
      val at = expected.weights
      val ourStep = ours()
        .setLayers(sizes)
        .setBlockSize(blockSize)
        .setInitialWeights(at)
        .setSolver("gd")
        .setStepSize(1)
        .setMaxIter(1)
        .fit(data())
      val theirStep = theirs()
        .setLayers(sizes)
        .setBlockSize(blockSize)
        .setInitialWeights(at)
        .setSolver("gd")
        .setStepSize(1)
        .setMaxIter(1)
        .fit(data())
      def gradient(after: Vector) = Array.tabulate(at.size)(i => at(i) - after(i))
      assertClose(gradient(ourStep.weights), gradient(theirStep.weights), 1e-9)
    }
  }

  private def points(rows: ((Double, Double), Double)*) =
    rows.map { case ((a, b), label) => (Vectors.dense(a, b), label) }

  test("the published weights come out") {
    val data =
      partitioned(points((0.0, 5.0) -> 1, (1.0, 2.0) -> 0, (2.0, 1.0) -> 1, (3.0, 3.0) -> 0))
    val model = ours().setLayers(Array(2, 2)).setSeed(1).setMaxIter(1).fit(data)
    assertClose(model.weights.toArray.take(2), Array(0.43562736294302623, 0.364580202422002), 1e-12)
  }

  test("the published XOR logits come out") {
    val xor = points((0.0, 0.0) -> 0, (0.0, 1.0) -> 1, (1.0, 0.0) -> 1, (1.0, 1.0) -> 0)
    val model = ours()
      .setLayers(Array(2, 2, 2))
      .setSeed(123)
      .setBlockSize(1)
      .setMaxIter(100)
      .fit(partitioned(xor))
    assertClose(model.predictRaw(Vectors.dense(1, 0)).toArray, Array(-16.208, 16.344), 1e-4)
  }

  test("both solvers stop when Spark's do") {
    for (solver <- Seq("l-bfgs", "gd"); (maxIter, tol) <- Seq(0 -> 1e-6, 30 -> 0.05, 30 -> 1.0)) {
      withClue(s"$solver $maxIter $tol: ") {
        val expected = theirs()
          .setSolver(solver)
          .setMaxIter(maxIter)
          .setTol(tol)
          .setStepSize(2)
          .fit(blobs(60))
        val actual = ours()
          .setSolver(solver)
          .setMaxIter(maxIter)
          .setTol(tol)
          .setStepSize(2)
          .fit(blobs(60))
        assertClose(actual.summary.objectiveHistory, expected.summary.objectiveHistory, 1e-7)
        assertClose(actual.weights.toArray, expected.weights.toArray, 1e-6)
      }
    }
  }

  test("float follows Spark closely at first, and reaches the same accuracy") {
    val data = blobs(1500, 1500).cache()
    val actual = ours().setPrecision("float").setMaxIter(40).fit(data)
    val expected = theirs().setMaxIter(40).fit(data)
    assertClose(
      actual.summary.objectiveHistory.take(6),
      expected.summary.objectiveHistory.take(6),
      1e-5)
    assert((actual.summary.accuracy - expected.summary.accuracy).abs < 0.005)
    data.unpersist()
  }

  test("row averaging is Spark's objective with blocks of one row") {
    val actual = ours().setLossAveraging("row").fit(blobs(129, 3))
    val expected = theirs().setBlockSize(1).fit(blobs(129, 3))
    assertClose(actual.weights.toArray, expected.weights.toArray, 1e-9)
  }

  test("a fit repeats bit for bit, whatever the threads") {
    // Wide enough that the threads share the work.
    val wide = ours().setLayers(Array(6, 300, 200, 3)).setMaxIter(2).setPrecision("float")
    val fits = Seq(1, 1, 3).map(wide.setNumThreads(_).fit(blobs(Seq.fill(18)(40): _*)).weights)
    assert(fits.distinct.length == 1)
  }

  test("every param of Spark's is there, with its default") {
    val actual = new MultilayerPerceptronClassifier
    val expected = new org.apache.spark.ml.classification.MultilayerPerceptronClassifier
    for (param <- expected.params) {
      assert(actual.getDefault(actual.getParam(param.name)) == expected.getDefault(param), param)
    }
    assert(actual.getPrecision == "float")
  }

  test("summaries match") {
    val actual = ours().setPredictionCol("").fit(blobs(90))
    val expected = theirs().setPredictionCol("").fit(blobs(90))
    val summaries = Seq(
      actual.summary -> expected.summary,
      actual.evaluate(blobs(50)) -> expected.evaluate(blobs(50)))
    for ((a, e) <- summaries) {
      assert(a.accuracy == e.accuracy)
      assert(a.weightedFMeasure == e.weightedFMeasure)
      assert(a.weightedFalsePositiveRate == e.weightedFalsePositiveRate)
      assert(a.precisionByLabel === e.precisionByLabel)
      assert(a.labelCol == e.labelCol)
      assert(a.predictions.columns.length == e.predictions.columns.length)
    }
  }
}
