package firesteel.ml.classification

import scala.util.Random

import org.apache.spark.ml.classification.LogisticRegression
import org.apache.spark.ml.functions.array_to_vector
import org.apache.spark.ml.linalg.{Vector, Vectors}
import org.apache.spark.ml.param.ParamMap
import org.apache.spark.sql.DataFrame
import org.apache.spark.sql.functions.{col, expr}

import firesteel.SparkSuite
import firesteel.ml.{NetworkClassificationModel, NetworkClassifier}
import firesteel.nn.{Linear, Sequential, Sigmoid}

/**
 * Binary and multi-label classification, against Spark's logistic regression. Under binary
 * cross-entropy, each output of a single `Linear` is one such regression.
 */
class BinaryOutputsSuite extends SparkSuite {
  private val rows = 60
  private val labels = 3

  /** Noise keeps the classes from being separable, so that the best weights are finite. */
  private lazy val data: DataFrame = {
    val random = new Random(3)
    val values = Seq.tabulate(rows) { row =>
      val features = Array.fill(labels)(random.nextGaussian())
      val flags = features.map(value => if (value + random.nextGaussian() > 0.3) 1.0 else 0.0)
      (Vectors.dense(features), flags, flags.head, 1.0 + row % 4, row % 3 == 0)
    }
    spark.createDataFrame(values).toDF("features", "flags", "label", "weight", "held").coalesce(1)
  }

  private def linear(outputs: Int): NetworkClassifier = new NetworkClassifier()
    .setNetwork(Linear(outputs))
    .setLoss("binaryCrossEntropy")
    .setLabelCol(if (outputs == 1) "label" else "flags")
    .setSolver("l-bfgs")
    .setMaxIter(40)
    .setTol(1e-14)
    .setPrecision("double")

  private lazy val binary = linear(1).fit(data)
  private lazy val multilabel = linear(labels).fit(data)
  private lazy val logistic = Seq.tabulate(labels) { label =>
    new LogisticRegression().setTol(1e-14).fit(data.withColumn("label", col("flags")(label)))
  }

  /** The probabilities of a 1 from Spark's three models, row by row. */
  private lazy val shares: Array[Double] = {
    val byLabel = logistic.map(model => column(model.transform(data), "probability"))
    Array.tabulate(rows * labels)(at => byLabel(at % labels)(2 * (at / labels) + 1))
  }

  private def flagsOf(frame: DataFrame): Array[Double] =
    column(frame.select(array_to_vector(col("flags")).as("flags")), "flags")

  private def decided(thresholds: Double*): Seq[Double] =
    shares.indices.map(at => if (shares(at) > thresholds(at % labels)) 1.0 else 0.0)

  private def accuracyOf(model: NetworkClassificationModel, frame: DataFrame): Double = {
    val cases = column(model.transform(frame), "prediction").zip(flagsOf(frame))
    cases.count { case (predicted, flag) => predicted == flag }.toDouble / cases.length
  }

  test("one output gives logistic regression's columns, and its answers for single rows") {
    val theirs = logistic.head
    assert(binary.numClasses == 2)
    for (name <- Seq("rawPrediction", "probability", "prediction")) {
      assertClose(column(binary.transform(data), name), column(theirs.transform(data), name), 1e-5)
    }
    for (features <- data.collect().map(_.getAs[Vector]("features"))) {
      assert(binary.predict(features) == theirs.predict(features))
      val probabilities = theirs.predictProbability(features).toArray
      assertClose(binary.predictProbability(features).toArray, probabilities, 1e-5)
    }
    assert(binary.summary.accuracy == theirs.summary.accuracy)
    assert(binary.evaluate(data).weightedFMeasure == theirs.summary.weightedFMeasure)
  }

  test("one output takes thresholds as logistic regression does") {
    val usual = column(binary.transform(data), "prediction").toSeq
    for (thresholds <- Seq(Array(0.8, 0.2), Array(1.0, 3.0), Array(0.0, 1.0))) {
      val ours = binary.copy(ParamMap.empty).setThresholds(thresholds)
      val other = logistic.head.copy(ParamMap.empty).setThresholds(thresholds)
      val predictions = column(ours.transform(data), "prediction").toSeq
      assert(predictions == column(other.transform(data), "prediction").toSeq)
      assert(predictions != usual)
    }
  }

  test("class weights and row weights multiply, as one weight column of logistic regression") {
    val weighted = data.withColumn("both", expr("weight * if(label = 1, 3, 0.5)"))
    val other = new LogisticRegression().setTol(1e-14).setWeightCol("both").fit(weighted)
    val ours = linear(1).setClassWeights(Array(0.5, 3)).setWeightCol("weight").fit(weighted)
    assertClose(bits(ours).toArray, other.coefficients.toArray :+ other.intercept, 1e-5)
  }

  test("several labels give a logit, a probability and a decision for each") {
    val scored = multilabel.transform(data)
    val logits = shares.map(share => math.log(share / (1 - share)))
    assert(multilabel.numClasses == labels)
    assertClose(column(scored, "rawPrediction"), logits, 1e-5)
    assertClose(column(scored, "probability"), shares, 1e-5)
    assert(column(scored, "prediction").toSeq == decided(0.5, 0.5, 0.5))
    val promised = linear(labels).transformSchema(data.schema)
    assert(promised.map(_.dataType) == scored.schema.map(_.dataType))

    val features = data.head().getAs[Vector]("features")
    assertClose(multilabel.predictProbability(features).toArray, shares.take(labels), 1e-5)
    assertRefused("3 labels", "predictProbability")(multilabel.predict(features))
  }

  test("each of several labels has its own threshold") {
    val model = multilabel.copy(ParamMap.empty).setThresholds(Array(0.2, 0.5, 0.8))
    assert(column(model.transform(data), "prediction").toSeq == decided(0.2, 0.5, 0.8))
    assert(decided(0.2, 0.5, 0.8) != decided(0.5, 0.5, 0.5))
  }

  test("summaries count each label of each row as one case") {
    val flags = flagsOf(data)
    val predictions = decided(0.5, 0.5, 0.5)
    val hits = flags.indices.filter(at => flags(at) == predictions(at))
    val recall = hits.count(flags(_) == 1) / flags.sum
    val asVectors = data.withColumn("flags", array_to_vector(col("flags")))
    val summaries =
      Seq(multilabel.summary, multilabel.evaluate(data), multilabel.evaluate(asVectors))
    for (summary <- summaries) {
      val expected = Array(hits.length.toDouble / flags.length, recall)
      assertClose(Array(summary.accuracy, summary.recallByLabel(1)), expected, 1e-12)
    }

    val weights = column(data, "weight")
    val weighted = multilabel.copy(ParamMap(multilabel.weightCol -> "weight")).evaluate(data)
    val accuracy = hits.map(at => weights(at / labels)).sum / weights.sum / labels
    assertClose(Array(weighted.accuracy), Array(accuracy), 1e-12)
  }

  test("validation accuracy is that of the held rows' cases") {
    def best(model: NetworkClassificationModel): Array[Double] =
      Array(column(model.summary.history, "validationMetric")(model.summary.bestEpoch - 1))
    def validated(outputs: Int): NetworkClassificationModel =
      linear(outputs).setMaxIter(3).setValidationIndicatorCol("held").fit(data)
    val held = data.filter("held")
    val several = validated(labels)
    assertClose(best(several), Array(accuracyOf(several, held)), 1e-12)
    val one = validated(1)
    assertClose(best(one), Array(one.evaluate(held).accuracy), 1e-12)
  }

  test("a saved model keeps its loss and its thresholds") {
    val strict = multilabel.copy(ParamMap.empty).setThresholds(Array(0.9, 0.7, 0.1))
    for (model <- Seq(binary, strict)) {
      val loaded = NetworkClassificationModel.load(saved(model))
      assert(loaded.numClasses == model.numClasses)
      assert(loaded.transform(data).collect().toSeq == model.transform(data).collect().toSeq)
    }
  }

  test("labels that do not suit the loss are refused") {
    def fit(outputs: Int, label: String): NetworkClassificationModel =
      linear(outputs).setLabelCol("wrong").fit(data.withColumn("wrong", expr(label)))
    assertRefused("in {0, 1}", "2.0")(fit(1, "2 * label"))
    assertRefused("in {0, 1}", "0.5")(fit(1, "label / 2"))
    assertRefused("wrong", "an output for each")(fit(1, "flags"))
    assertRefused("wrong", "string")(fit(1, "'yes'"))
    assertRefused("one number", "3 outputs")(fit(labels, "label"))
    assertRefused("2 values", "3 outputs")(fit(labels, "array(0, 1)"))
    assertRefused("in {0, 1}", "2.0")(fit(labels, "array(0, 1, 2)"))
    assertRefused("Null or NaN")(fit(labels, "if(held, null, flags)"))
    assertRefused("flags", "binaryCrossEntropy")(linear(labels).setLoss("crossEntropy").fit(data))
  }

  test("params that do not suit the network are refused") {
    val two = Array(0.4, 0.6)
    val three = Array(0.2, 0.3, 0.5)
    assertRefused("2 classes", "classWeights")(linear(1).setClassWeights(three).fit(data))
    assertRefused("3 classes", "classWeights")(linear(labels).setClassWeights(two).fit(data))
    assertRefused("2 classes", "thresholds")(linear(1).setThresholds(three).fit(data))
    assertRefused("3 classes", "thresholds")(linear(labels).setThresholds(two).fit(data))
    assertRefused("last Sigmoid")(linear(1).setNetwork(Sequential(Linear(1), Sigmoid())).fit(data))
    assertRefused("classWeights")(linear(1).setClassWeights(Array(0, 1)))
    assertRefused("labelSmoothing")(linear(1).setLabelSmoothing(1))
    assertRefused("stepSizeFactors", "'head'") {
      linear(1).setSolver("adam").setStepSizeFactors(Map("head" -> 2.0)).fit(data)
    }
  }
}
