package firesteel.ml.scoring

import scala.util.Random

import org.apache.spark.ml.linalg.Vectors
import org.apache.spark.ml.param.ParamMap
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.UnsafeArrayData
import org.apache.spark.sql.streaming.Trigger
import org.apache.spark.sql.DataFrame

import firesteel.SparkSuite
import firesteel.data.Blocks
import firesteel.ml._
import firesteel.ml.operator.Plans
import firesteel.nn._

/** Outputs that have a step for each item of a sequence, from a network to a column. */
class StepOutputsSuite extends SparkSuite {
  private type Steps = Seq[Seq[Double]]

  // PyTorch ran each of these sequences alone.
  private val lengths = Seq(3, 1, 7, 2, 7)
  private val lstm = LSTM(3, numLayers = 2, bidirectional = true)
  private lazy val fixtures = recorded("sequences")
  private lazy val inputs = split(fixtures("lstmDeep.x"), 3)
  private lazy val expected = split(fixtures("lstmDeep.y"), 6)

  private def split(values: Array[Double], width: Int): Seq[Steps] = {
    val steps = values.toVector.grouped(width).toVector
    lengths.scanLeft(0)(_ + _).sliding(2).map(ends => steps.slice(ends(0), ends(1))).toVector
  }

  private def frame(rows: Seq[Steps]) =
    spark.createDataFrame(rows.zipWithIndex).toDF("features", "id").coalesce(1)

  private def regressor(precision: Precision = Precision.Float) =
    using(Network(lstm, Shape(3), precision)) { network =>
      network.setWeights(fixtures("lstmDeep.flat"))
      new NetworkRegressor().toModel(network)
    }

  private def stepsIn(scored: DataFrame, name: String = "prediction"): Seq[Steps] =
    scored.selectExpr(s"cast($name as array<array<double>>)").collect().toVector
      .map(_.getSeq[collection.Seq[Double]](0).toVector.map(_.toVector))

  private def assertSteps(actual: Seq[Steps], wanted: Seq[Steps], tolerance: Double = 1e-5) = {
    assert(actual.map(_.map(_.length)) == wanted.map(_.map(_.length)))
    assertClose(actual.flatten.flatten.toArray, wanted.flatten.flatten.toArray, tolerance)
  }

  private def parquet(rows: DataFrame) = {
    val path = scratch.resolve(java.util.UUID.randomUUID.toString).toString
    rows.write.parquet(path)
    path
  }

  test("a network divides its output into rows, and takes a target for each step") {
    using(Network(lstm, Shape(3), Precision.Double)) { network =>
      network.setWeights(fixtures("lstmDeep.flat"))
      val batch = SequenceTensor(3, inputs.map(_.flatten.toArray): _*)
      val sequences = network.toSequences(network.forward(batch, training = true))
      val rows = lengths.indices.map(sequences.row(_).values.toVector.grouped(6).toVector)
      assertSteps(rows, expected, 1e-12)

      val targets = expected.map(_.flatten.toArray.map(_ + 2))
      assertRefused("as many steps")(
        network.backward(Loss.SquaredError, SequenceTensor(6, targets.reverse: _*)))
      val squared = network.backward(Loss.SquaredError, SequenceTensor(6, targets: _*))
      network.forward(batch, training = true)
      val tags = IdTensor.bags(lengths.map(Array.tabulate(_)(_ % 6)): _*)
      val entropies = for (row <- expected; (logits, step) <- row.zipWithIndex)
        yield math.log(logits.map(math.exp).sum) - logits(step % 6)
      assertClose(
        Array(squared, network.backward(Loss.CrossEntropy, tags)),
        Array(4, entropies.sum / lengths.sum),
        1e-12)
    }
    using(Network(Linear(2), Shape(1))) { network =>
      val output = network.forward(DenseTensor.zeros(1, Shape(1)))
      assertRefused("no sequence")(network.toSequences(output))
    }
  }

  test("an LSTM writes PyTorch's vector for each step, also when it is loaded or asked one row") {
    val cases = Seq((Precision.Float, "float", 1e-5), (Precision.Double, "double", 1e-12))
    for ((precision, element, tolerance) <- cases) {
      val model = NetworkRegressionModel.load(saved(regressor(precision)))
      val scored = model.transform(frame(inputs))
      assert(scored.schema("prediction").dataType.catalogString == s"array<array<$element>>")
      assert(scored.schema == model.transformSchema(frame(inputs).schema))
      assertSteps(stepsIn(scored), expected, tolerance)
      val alone = inputs.map(row => model.predictSteps(Vectors.dense(row.flatten.toArray)))
      assert(alone.map(_.toVector.map(_.toArray.toVector)) == stepsIn(scored))
    }
  }

  test("rows, columnar batches and streams agree over many blocks, with empty and bad rows") {
    val random = new Random(1)
    val picks = Seq.fill(300)(random.nextInt(7))
    val rows = picks.map(pick => inputs.lift(pick).getOrElse(Seq.fill(pick - 5)(Seq(1.0))))
    val wanted = picks.filter(_ < 6).map(expected.lift(_).getOrElse(Nil))
    val path = parquet(frame(rows))
    val model = regressor().setHandleInvalid("skip")

    val columnar = model.transform(spark.read.parquet(path))
    assert(Plans.operators(columnar).map(_.supportsColumnar) == Seq(true))
    assertSteps(stepsIn(columnar), wanted)
    assertSteps(stepsIn(model.transform(frame(rows))), wanted)
    assert(columnar.filter("size(prediction) = 0").count() == picks.count(_ == 5))

    val query = model.transform(spark.readStream.schema(frame(rows).schema).parquet(path))
      .writeStream.format("memory").queryName("steps").trigger(Trigger.AvailableNow()).start()
    query.awaitTermination()
    assertSteps(stepsIn(spark.table("steps").orderBy("id")), wanted)

    val strict = regressor().transform(frame(rows))
    assertRefused("column 'features'", "has 1 values")(strict.collect())
    assert(stepsIn(regressor().transform(frame(Seq(Nil, Nil)))) == Seq(Nil, Nil))
    assert(regressor().predictSteps(Vectors.dense(Array.emptyDoubleArray)).isEmpty)
  }

  test("outputLayer gives the steps of a trained network, beside its one prediction a row") {
    val estimator = new NetworkRegressor().setOutputLayer("states").setMaxIter(1).setStepSize(1e-9)
      .setNetwork(Sequential(lstm.named("states"), LastStep())).setStandardization(false)
    val weights = scratch.resolve("lstm.safetensors")
    using(Network(estimator.getNetwork, Shape(3))) { network =>
      network.setWeights(fixtures("lstmDeep.flat"))
      network.saveWeights(weights)
    }
    val rows = frame(inputs).selectExpr("features", "array_repeat(0d, 6) label")
    val scored = estimator.setInitialWeightsPath(weights.toString).fit(rows).transform(rows)
    assert(estimator.transformSchema(rows.schema)("activations") == scored.schema("activations"))
    assertSteps(stepsIn(scored, "activations"), expected)
    assertClose(column(scored, "prediction"), expected.flatMap(_.last).toArray, 1e-5)
  }

  test("a classifier gives logits, probabilities and a class for each step") {
    val model = using(Network(lstm, Shape(3))) { network =>
      network.setWeights(fixtures("lstmDeep.flat"))
      new NetworkClassifier().toModel(network)
    }
    val scored = model.transform(frame(inputs))
    val softmax = expected.map(_.map(logits => logits.map(math.exp(_) / logits.map(math.exp).sum)))
    assertSteps(stepsIn(scored, "rawPrediction"), expected)
    assertSteps(stepsIn(scored, "probability"), softmax)
    val classes = scored.select("prediction").collect().map(_.getSeq[Double](0).toVector).toVector
    assert(classes == expected.map(_.map(logits => logits.indices.maxBy(logits).toDouble)))
    val alone = model.predictSteps(Vectors.dense(inputs.head.flatten.toArray))
    assertSteps(Seq(alone.toVector.map(_.toArray.toVector)), softmax.take(1))
  }

  /** Each id gives a vector of 4,096 values, so 256 ids take 8 MiB as doubles. */
  private def amplifier() =
    using(Network.withInputs(Sequential(Embedding(7, 2), GRU(2), Linear(4096)))) {
      new NetworkRegressor().toModel(_)
    }

  test("a block's outputs stay within the heap's bound, however many rows wait") {
    val model = amplifier()
    val plan = model.scorer.spec.plan
    val sources = model.sourcesIn(spark.range(1).selectExpr("array(0) features"), plan)
    val job = model.scorer.job(spark.sparkContext, sources, skip = false, model.added)
    def scoreRowsOf(ids: Int) = using(job.spec.start()) { network =>
      network.loadValues(model.learned)
      val row = InternalRow(UnsafeArrayData.fromPrimitiveArray(new Array[Double](ids)))
      new BlockScorer(job, Array(0), network.run(_, training = false).map(_.toDense))
        .score(100, _ => row)
    }
    assert(scoreRowsOf(0).length == 100 && scoreRowsOf(1).length == 100)
    assert(scoreRowsOf(256).map(_.length >> 20).sum == Blocks.MaxHeapBytes >> 20)
    assertRefused("the limit is 134217728")(job.scoreBytes.decode(scoreRowsOf(40000).head, 0))
  }

  test("rows keep their own steps where a block ends before its group of rows does") {
    val ids = spark.range(7).selectExpr("id", "array_repeat(int(id), int(200 + id)) features")
    val model = amplifier()
    val wanted = (0 until 7).map { id =>
      val steps = model.predictSteps(Vectors.dense(Array.fill(200 + id)(id.toDouble)))
      (id.toLong, steps.length, steps.last.apply(4095).toFloat)
    }
    for (rows <- Seq(ids.coalesce(1), spark.read.parquet(parquet(ids.coalesce(1))))) {
      val query = model.transform(rows)
        .selectExpr("id", "size(prediction)", "element_at(prediction, -1)[4095]")
      assert(Plans.scoredRows(query) == 7)
      assert(query.collect().map(row => (row(0), row(1), row(2))).toVector == wanted)
    }
  }

  test("what needs one output for each row says so") {
    val model = regressor()
    val rows = frame(inputs).withColumnRenamed("id", "label")
    assertRefused("Use predictSteps")(model.predictVector(Vectors.dense(1, 2, 3)))
    assertRefused("evaluate needs one output")(model.evaluate(rows))
    assertRefused("errorCol needs one output")(
      model.copy(ParamMap(model.errorCol -> "error")).transform(rows))
    assertRefused(
      "fit needs one output",
      "toModel")(new NetworkRegressor().setNetwork(lstm).fit(rows))
    val pooled =
      using(Network(Sequential(lstm, LastStep()), Shape(3)))(new NetworkRegressor().toModel(_))
    assertRefused("Use predict.")(pooled.predictSteps(Vectors.dense(1, 2, 3)))
    assertRefused("has no steps")(pooled.transform(frame(Seq(Nil))).collect())
  }
}
