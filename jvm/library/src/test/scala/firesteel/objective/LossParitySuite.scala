package firesteel.objective

import org.apache.spark.ml.functions.array_to_vector
import org.apache.spark.ml.linalg.Vectors
import org.apache.spark.ml.param.ParamMap
import org.apache.spark.sql.DataFrame
import org.apache.spark.sql.functions.col

import firesteel.SparkSuite
import firesteel.ml.NetworkClassifier
import firesteel.nn._

/**
 * Classification losses against what `scripts/fixtures/objective_fixtures.py` recorded from
 * PyTorch.
 */
class LossParitySuite extends SparkSuite {
  private val tolerances = Seq(Precision.Double -> 1e-10, Precision.Float -> 2e-5)
  private val rows = 12
  private val smoothing = 0.2
  private val weights = Array(0.5, 2, 3.5)
  private lazy val expected = recorded("objectives")

  private lazy val batch: DataFrame = {
    val values = Seq.tabulate(rows) { row =>
      val features = Vectors.dense(expected("x").slice(4 * row, 4 * row + 4))
      val flags = expected("flags").slice(3 * row, 3 * row + 3)
      (features, expected("classes")(row), flags, flags.head, expected("rowWeights")(row))
    }
    spark.createDataFrame(values)
      .toDF("features", "class", "flags", "flag", "weight")
      .withColumn("flagVector", array_to_vector(col("flags")))
      .withColumn("flagInts", col("flags").cast("array<int>"))
  }

  private def classifier(outputs: Int, label: String): NetworkClassifier = new NetworkClassifier()
    .setNetwork(Sequential(Linear(5), Tanh(), Linear(outputs)))
    .setInitialWeightsPath(s"tests/fixtures/objectives_start$outputs.safetensors")
    .setLabelCol(label)
    .setSolver("sgd")
    .setStepSize(0.5)
    .setMaxIter(10)

  private def multiclass() = classifier(3, "class")
  private def binary() = classifier(1, "flag").setLoss("binaryCrossEntropy")
  private def multilabel(label: String) = classifier(3, label).setLoss("binaryCrossEntropy")

  private val trainings = Seq(
    "smoothed" -> multiclass().setLabelSmoothing(smoothing),
    "weighted" -> multiclass().setClassWeights(weights),
    "both_rows" ->
      multiclass().setLabelSmoothing(smoothing).setClassWeights(weights).setWeightCol("weight"),
    "binary" -> binary(),
    "binary_smoothed" -> binary().setLabelSmoothing(smoothing),
    "binary_weighted" -> binary().setClassWeights(weights.take(2)),
    "binary_weighted_rows" -> binary().setClassWeights(weights.take(2)).setWeightCol("weight"),
    "labels" -> multilabel("flagInts"),
    "labels_weighted" -> multilabel("flagVector").setClassWeights(weights),
    "labels_both_rows" -> multilabel("flags")
      .setLabelSmoothing(smoothing)
      .setClassWeights(weights)
      .setWeightCol("weight"),
    "adam" ->
      multiclass().setSolver("adam").setStepSize(0.05).setBeta1(0.7).setBeta2(0.9).setEpsilon(0.01))

  for ((name, estimator) <- trainings) test(s"a fit follows PyTorch for ten steps: $name") {
    for ((precision, tolerance) <- tolerances) {
      val model = estimator.setPrecision(precision.name).fit(batch)
      val losses = expected(s"$name.losses")
      assertClose(model.summary.objectiveHistory, losses.head +: losses, tolerance)
      assertClose(bits(model).toArray, expected(s"$name.weights"), tolerance)
    }
  }

  test("gd takes the same steps under class weights and row weights") {
    for ((name, estimator) <- trainings if name.endsWith("_rows")) withClue(s"$name: ") {
      val descent = estimator.copy(ParamMap.empty).setSolver("gd").setPrecision("double")
      assertClose(bits(descent.fit(batch)).toArray, expected(s"$name.weights"), 1e-10)
    }
  }

  private def testLoss(name: String, loss: Loss, target: String): Unit =
    test(s"a network's mean loss and its gradient match: $name") {
      val targets = DenseTensor(rows, Shape(expected(target).length / rows), expected(target))
      for ((precision, tolerance) <- tolerances) {
        using(Network(Identity(), Shape(3), precision, inputGradient = true)) { network =>
          network.forward(DenseTensor(rows, Shape(3), expected("logits")), training = true)
          assertClose(Array(network.backward(loss, targets)), expected(s"$name.loss"), tolerance)
          assertClose(network.inputGradient.values, expected(s"$name.dlogits"), tolerance)
        }
      }
    }

  testLoss("plain", Loss.crossEntropy(), "classes")
  testLoss("smoothed", Loss.crossEntropy(smoothing), "classes")
  testLoss("weighted", Loss.crossEntropy(classWeights = weights.toSeq), "classes")
  testLoss("both", Loss.crossEntropy(smoothing, weights.toSeq), "classes")
  testLoss("labels", Loss.binaryCrossEntropy(), "flags")
  testLoss("labels_weighted", Loss.binaryCrossEntropy(positiveWeights = weights.toSeq), "flags")
  testLoss("shares", Loss.binaryCrossEntropy(), "shares")
  testLoss("shares_both", Loss.binaryCrossEntropy(smoothing, weights.toSeq), "shares")
}
