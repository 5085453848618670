package firesteel.ml

import scala.util.Random

import org.apache.spark.ml.linalg.Vectors
import org.apache.spark.sql.DataFrame
import org.apache.spark.sql.functions.{col, expr, udf}

import firesteel.{Firesteel, SparkSuite}
import firesteel.nn._
import firesteel.nn.io.ModuleJson

/** Sequences of numbers: the layers against PyTorch, and the stages that train on them. */
class SeriesSuite extends SparkSuite {
  private val lengths = Seq(3, 1, 7, 2, 7)
  private lazy val fixtures = recorded("sequences")

  private val cases = Seq[(String, Module)](
    "lstm" -> LSTM(9),
    "lstmDeep" -> LSTM(3, numLayers = 2, bidirectional = true),
    "gru" -> GRU(9, bias = false),
    "gruDeep" -> GRU(3, numLayers = 2, bidirectional = true),
    "same" -> Conv1d(4, 4),
    "causal" -> Conv1d(4, 3, dilation = 2, padding = "causal"))

  for ((name, layer) <- cases) test(s"$name gives what PyTorch gives for each sequence alone") {
    def wanted(key: String) = fixtures(s"$name.$key")
    val ends = lengths.scanLeft(0)(_ + 3 * _)
    val rows =
      SequenceTensor(3, lengths.indices.map(row => wanted("x").slice(ends(row), ends(row + 1))): _*)
    for ((precision, tolerance) <- Seq(Precision.Double -> 1e-12, Precision.Float -> 1e-5)) {
      using(Network(layer, Shape(3), precision, numThreads = 2, inputGradient = true)) { network =>
        network.setWeights(wanted("flat"))
        assertClose(network.forward(rows).toDense.values, wanted("y"), tolerance)
        val output = network.forward(rows, training = true)
        network.backward(DenseTensor(output.rows, output.shape, wanted("dy")))
        assertClose(network.inputGradient.values, wanted("dx"), tolerance)
        assertClose(
          network.gradient,
          network.parameters.flatMap(parameter => wanted(s"gradient.${parameter.name}")).toArray,
          tolerance)
      }
    }
    assert(ModuleJson.decode(ModuleJson.encode(layer)) == layer)
  }

  test("ten times the length takes at most eleven times the memory") {
    def bytes(steps: Int) = {
      val before = Firesteel.liveBytes
      using(Network(Sequential(LSTM(16, 2), LastStep()), Shape(2))) { network =>
        val rows = SequenceTensor(2, Seq.fill(4)(new Array[Double](2 * steps)): _*)
        network.backward(network.forward(rows, training = true).toDense)
        Firesteel.liveBytes - before
      }
    }
    assert(bytes(5000) <= 11 * bytes(500))
  }

  /** The label says whether the first step's first value was high. */
  private lazy val series: DataFrame = {
    val random = new Random(1)
    val rows = Seq.fill(240) {
      val steps = Seq.fill(1 + random.nextInt(9))(Seq(
        100 + 10.0 * random.nextInt(2),
        random.nextInt(9).toDouble))
      (steps, if (steps.head.head > 105) 1.0 else 0.0)
    }
    spark.createDataFrame(rows).toDF("features", "label").coalesce(2)
  }

  private def classifier() = adam()
    .setNetwork(Sequential(
      Conv1d(6, 2, padding = "causal"),
      Tanh(),
      GRU(6, 2, dropout = 0.1),
      LastStep(),
      Linear(2)))
    .setChannelMean(Array(105, 4))
    .setChannelStd(Array(5, 3))

  private lazy val model = classifier().setMaxIter(12).fit(series)

  test("a stage learns from rows of mixed lengths, and a row scores as it does alone") {
    assert(model.summary.accuracy > 0.97 && model.getInputShape === Array(2))
    val alone = series.head(20).flatMap { row =>
      model.predictRaw(Vectors.dense(row.getSeq[collection.Seq[Double]](0).flatten.toArray)).toArray
    }
    val loaded = NetworkClassificationModel.load(saved(model))
    assert(column(loaded.transform(series), "rawPrediction").take(40) === alone)
  }

  test("integers, floats and vectors give the same model, which resumes on two workers") {
    def estimator() = classifier().setNumWorkers(2).setStepsPerRound(4)
    val expected = bits(estimator().fit(series))
    val vectors =
      udf((steps: Seq[Seq[Double]]) => steps.map(step => Vectors.dense(step.toArray).compressed))
    val forms = Seq("int", "float").map(kind =>
      col("features").cast(s"array<array<$kind>>")) :+ vectors(col("features"))
    for (form <- forms) {
      val rows = series.withColumn("features", form)
      val path = newPath()
      estimator().setMaxIter(1).setCheckpointPath(path).fit(rows)
      assert(bits(estimator().setCheckpointPath(path).fit(rows)) == expected)
    }
  }

  test("a plain array is a series of one channel, and ids join numbers step by step") {
    val rows = series.selectExpr(
      "transform(features, s -> s[0] / 5 - 21) level",
      "transform(features, s -> int(s[1])) kind",
      "label")
    val steps =
      Graph.concat(Graph.inputNamed("level"), Graph.inputNamed("kind").into(Embedding(9, 2)))
    val joined = adam().setNetwork(Graph(steps.into(
      LSTM(6, bidirectional = true),
      MeanOverSteps(),
      Linear(2)))).setMaxIter(12).fit(rows)
    assert(joined.summary.accuracy > 0.9)
    assertRefused("'level' and 'kind'", "step by step")(joined.transform(rows.withColumn(
      "kind",
      expr("concat(kind, array(1))"))).collect())
    assertRefused(
      "column 'kind'",
      "no steps")(joined.transform(rows.withColumn("kind", expr("slice(kind, 1, 0)"))).collect())
  }

  test("a bad sequence is named with its column and value, or skipped") {
    val faults = Seq(
      "array()" -> "[] has no steps",
      "array(array(1, 2), null)" -> "Step 1 of the sequence [[1.0, 2.0], null]",
      "array(array(1, null))" -> "holds a null",
      "array(array(1, 2), array(3))" -> "[[1.0, 2.0], [3.0]] has 1 values",
      "array_repeat(array(1, 2), 100001)" -> "has 100001 steps",
      "null" -> "Null")
    for ((value, message) <- faults) {
      val bad =
        spark.range(1).selectExpr(s"cast($value as array<array<double>>) features", "0d label")
      assertRefused("column 'features'", message)(model.transform(bad).collect())
      val skipping = model.copy(org.apache.spark.ml.param.ParamMap(model.handleInvalid -> "skip"))
      assert(skipping.transform(bad.union(series.limit(3))).collect().length == 3)
    }
    val mixed = spark.range(1).selectExpr("array(array(1d)) features", "0d label").union(series)
    assert(classifier().setHandleInvalid("skip").fit(mixed).summary.skippedRows == 1)
    val late = series.limit(20).selectExpr("slice(features, 1, 0) features", "label").union(series)
    assert(classifier().setHandleInvalid("skip").fit(late).summary.skippedRows == 20)
    assertRefused("LastStep")(adam().fit(series))
  }
}
