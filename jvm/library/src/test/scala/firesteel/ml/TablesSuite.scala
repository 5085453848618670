package firesteel.ml

import java.util.concurrent.atomic.AtomicLong

import scala.util.Try

import org.apache.spark.ml.linalg.{Vector, Vectors}
import org.apache.spark.scheduler._
import org.apache.spark.sql.functions._
import org.apache.spark.sql.{Column, DataFrame}

import firesteel.SparkSuite
import firesteel.ml.persistence.{Release, WeightFiles}
import firesteel.nn._
import firesteel.nn.io.NetworkWeights

/** Named inputs and embedding tables in the estimators. */
class TablesSuite extends SparkSuite {
  private lazy val data = Release.ratings(spark, 2).cache()

  private def towers() = Release.towers.setMaxIter(2)
  private def tables(model: NeuralModel[_, _]) = model.learned.tables.map(_.toDoubles.toSeq)
  private def all(model: NeuralModel[_, _]) = bits(model) ++ tables(model).flatten
  private def predictions(model: NetworkRegressionModel, rows: DataFrame) =
    column(model.transform(rows), "prediction")

  test("with one step a round, several workers equal one worker on the joined batch") {
    for (solver <- Seq("adam", "sgd")) {
      def fit(workers: Int) = towers()
        .setNetwork(Release.towersOf(EmbeddingBag(6, 3)))
        .setSolver(solver)
        .setMomentum(0.5)
        .setRegParam(0.01)
        .setMaxGradNorm(0.5)
        .setPrecision("double")
        .setStepsPerRound(1)
        .setNumWorkers(workers)
        .setBatchSize(24 / workers)
        .fit(data)
      assertClose(all(fit(3)).toArray, all(fit(1)).toArray, 1e-12)
    }
  }

  test("one worker's bits depend neither on the length of a round nor on the partitions") {
    def fit(steps: Int, rows: DataFrame) =
      all(towers().setNumWorkers(1).setStepsPerRound(steps).fit(rows))
    assert(Seq(fit(0, data), fit(5, data), fit(0, Release.ratings(spark, 5))).distinct.length == 1)
  }

  test("a fit that is killed after every job resumes to the same bits, and keeps its best tables") {
    // The held-out labels are mirrored about their middle, so that validation soon gets worse.
    val rows = data
      .withColumn("heldOut", col("id") % 4 === 0)
      .withColumn("label", when(col("heldOut"), lit(3) - col("label")).otherwise(col("label")))
    def estimator() = towers().setStepsPerRound(3).setStepSize(0.02).setMaxIter(3)
    def validated() = estimator().setValidationIndicatorCol("heldOut")
    val expected = validated().fit(rows)
    val killed = new IllegalStateException("killed")
    val dying = validated().setCheckpointPath(newPath()).addListener(new TrainingListener {
      override def onEpoch(report: EpochReport): Unit = ()
      override def onProgress(epochs: Double): Unit = throw killed
    })
    val tries = Iterator.fill(20)(Try(dying.fit(rows)))
    assert(all(tries.find(!_.failed.toOption.contains(killed)).get.get) == all(expected))

    val best = expected.summary.bestEpoch
    assert(best < 3, "Only an earlier epoch shows that the tables were copied.")
    assert(all(estimator().setMaxIter(best).fit(rows.filter("not heldOut"))) == all(expected))
    assertClose(
      Array(column(expected.summary.history, "validationMetric")(best - 1)),
      Array(expected.evaluate(rows.filter("heldOut")).rootMeanSquaredError),
      1e-5)
    assertRefused("other rows")(dying.fit(rows.withColumn("user", lit(10) - col("user"))))
  }

  test("a checkpoint stores a large table's optimizer state in several parts") {
    val rows = spark.range(4400).selectExpr("id as features", "id % 2 as label")
    def estimator() =
      new NetworkRegressor().setNetwork(Sequential(
        Embedding(4400, 512),
        Linear(1))).setBatchSize(2200)
    val path = newPath()
    estimator().setMaxIter(1).setCheckpointPath(path).fit(rows)
    val names = WeightFiles.read(spark, s"$path/checkpoint-1.safetensors")(_.names)
    assert(names.count(_.startsWith("tableMemory")) == 2)
    val resumed = estimator().setMaxIter(2).setCheckpointPath(path).fit(rows).learned.tables.head
    val whole = estimator().setMaxIter(2).fit(rows).learned.tables.head
    assert(java.util.Arrays.equals(resumed.toDoubles, whole.toDoubles))
  }

  test("a table that leaves the driver's heap too little room is refused before any job") {
    val rows = (Runtime.getRuntime.maxMemory * 0.74 / 4 / 64).toInt
    val huge = new NetworkRegressor().setNetwork(Embedding(rows, 64)).setFeaturesCol("user")
    val wide = data.withColumn("label", array_repeat(lit(0.0), 64))
    assert(jobsOf(assertRefused("on the driver", "spark.driver.memory")(huge.fit(wide))).isEmpty)
  }

  test("a round moves only the rows that it reads, and ids above 2²⁴ stay exact") {
    val count = (1 << 24) + 4
    val rows = spark.range(64).selectExpr(s"${count - 4} + id % 2 as features", "id % 2 as label")
    def estimator() = new NetworkRegressor()
      .setNetwork(Embedding(count, 1))
      .setSolver("sgd")
      .setStepSize(0.5)
      .setBatchSize(8)
      .setNumWorkers(2)
      .setMaxIter(4)
    val moved = new AtomicLong
    val listener = new SparkListener {
      override def onTaskEnd(task: SparkListenerTaskEnd): Unit =
        moved.addAndGet(
          task.taskMetrics.resultSize + task.taskMetrics.shuffleWriteMetrics.bytesWritten)

      override def onBlockUpdated(update: SparkListenerBlockUpdated): Unit = {
        val block = update.blockUpdatedInfo
        // A block that is removed, perhaps an earlier test's, is reported with its size too.
        if (block.blockId.isBroadcast && block.storageLevel.isValid) moved.addAndGet(block.memSize)
      }
    }
    // The fit's summary broadcasts the whole model, so the count ends with the last epoch.
    var inRounds = 0L
    val counting = estimator().addListener { report =>
      if (report.epoch == 4) {
        jobsOf(())
        inRounds = moved.get
      }
    }
    spark.sparkContext.addSparkListener(listener)
    val model =
      try counting.fit(rows)
      finally spark.sparkContext.removeSparkListener(listener)
    info(s"$inRounds bytes moved in all rounds, beside a table of ${4L * count}")
    assert(inRounds > 10000 && inRounds < 4L * count / 50)

    val scores = predictions(model, rows.limit(2))
    assertClose(scores.map(_ + 1), Array(1.0, 2.0), 0.02)
    assert(model.predict(Vectors.dense(count - 3.0)) == scores(1))
    val start = NetworkWeights.initialised(model.spec.graph, Precision.Float, seed = 0).tables.head
    val trained = model.learned.tables.head
    assert((0 until count).filter(id => trained(id) != start(id) / 32) == Seq(count - 4, count - 3))
    assertRefused("'features'", "16777216 is a float")(
      predictions(model, rows.selectExpr("float(features) as features")))
  }

  test("ids in any numeric type give the same model, which is saved whole") {
    val expected = towers().fit(data)
    val other = data
      .withColumn("user", col("user").cast("decimal(9, 1)"))
      .withColumn("tags", col("tags").cast("array<double>"))
      .withColumn("age", array(col("age")))
    assert(all(towers().fit(other)) == all(expected))
    val loaded = NetworkRegressionModel.load(saved(expected))
    assert(loaded.getInputCols === Array("user", "tags", "age"))
    assert(predictions(loaded, other) === predictions(expected, data))
    // One tower needs only its own column.
    val embedded =
      loaded.setOutputLayer("users").setPredictionCol("").transform(spark.sql("select 3 as user"))
    assert(column(embedded, "activations") === tables(loaded).head.slice(9, 12).toArray)
  }

  test("a frozen table stays as it is, under any solver") {
    val start = towers().setMaxIter(0).fit(data)
    val partly = towers().setFrozen(Array("users")).fit(data)
    assert(tables(partly)(0) == tables(start)(0) && tables(partly)(1) != tables(start)(1))
    val dense = towers().setFrozen(Array("users", "bags.weight")).setSolver("l-bfgs").fit(data)
    assert(tables(dense) == tables(start) && bits(dense) != bits(start))
    assertRefused("'users' (Embedding)", "adam or sgd")(towers().setSolver("l-bfgs").fit(data))
  }

  test("a bad id is refused with its column and its value, or skipped") {
    val model = towers().fit(data)
    def spoilt(name: String, value: Column) =
      data.withColumn(name, when(col("id") === 5, value).otherwise(col(name)))
    val cases = Seq(
      spoilt("user", lit(11)) -> Seq("'user'", "id 11 ", "0 to 10"),
      spoilt("user", lit(-1)) -> Seq("'user'", "id -1 "),
      spoilt("user", lit(1L << 32)) -> Seq("'user'", "id 4294967296 "),
      spoilt("user", lit(1.5)) -> Seq("'user'", "id 1.5 "),
      spoilt("user", lit(null)) -> Seq("'user'", "null"),
      spoilt("tags", array(lit(0), lit(6))) -> Seq("'tags'", "id 6 ", "0 to 5"),
      spoilt("tags", array(lit(0), lit(null))) -> Seq("'tags'", "null as element 1"),
      spoilt("age", lit(null)) -> Seq("'age'", "Null"))
    for ((rows, fragments) <- cases) assertRefused(fragments: _*)(predictions(model, rows))
    val wild = cases.head._1
    assertRefused(cases.head._2: _*)(towers().fit(wild))
    assertRefused("'age'", "NaN")(towers().fit(spoilt("age", lit(Double.NaN))))
    val skipping = towers().setHandleInvalid("skip").fit(wild)
    assert(skipping.summary.skippedRows == 1 && predictions(skipping, wild).length == 95)
    assert(all(skipping) == all(towers().fit(data.filter("id != 5"))))
  }

  test("columns and params that do not suit the network's inputs are refused before any job") {
    val asVector = udf((user: Int) => Vectors.dense(user.toDouble): Vector)
    val jobs = jobsOf {
      assertRefused("'tags' does not exist")(towers().fit(data.drop("tags")))
      assertRefused("user", "string", "StringIndexer")(
        towers().fit(data.withColumn("user", col("user").cast("string"))))
      assertRefused("tags", "array of integers")(
        towers().fit(data.withColumn("tags", asVector(col("user")))))
      assertRefused("'tags'", "Add it to inputCols")(towers().setInputCols(Array("user")).fit(data))
      assertRefused("no input named 'id'")(
        towers().setInputCols(Array("user", "tags", "age", "id")).fit(data))
      assertRefused("channelMean", "featuresCol")(towers().setChannelMean(Array(1.0)).fit(data))
      assertRefused("stepSizeFactors has 'user'", "'users.weight'")(
        towers().setStepSizeFactors(Map("user" -> 2.0)).fit(data))
    }
    assert(jobs.isEmpty)
  }

  test("a model is made from a running network or from a file, with no job") {
    val file = scratch.resolve("weights.safetensors")
    val module = Graph(Graph.concat(Graph.input, Graph.inputNamed("a.b").into(Embedding(3, 1))))
    val rows = spark.sql("select array(3.0, 5.0) as features, 2 as `a.b`")
    def estimator() = new NetworkClassifier().setChannelMean(Array(1.0))
    def shaped() = estimator().setNetwork(module).setInputShape(Array(2))
    var models = Seq.empty[NetworkClassificationModel]
    val jobs = jobsOf {
      using(Network(module, Shape(2))) { network =>
        network.setWeights(Array(7.0, 8.0, 9.0))
        network.saveWeights(file)
        models = Seq(estimator().toModel(network), shaped().toModel(file.toString))
        assertRefused("another module")(estimator().setNetwork(Linear(3)).toModel(network))
        network.setWeights(Array(7.0, Double.NaN, 9.0))
        assertRefused("NaN")(estimator().toModel(network))
      }
    }
    assert(jobs.isEmpty)
    val path = saved(models.head)
    for (model <- models :+ NetworkClassificationModel.load(path) :+ shaped().toModel(path)) {
      assert(column(model.transform(rows), "rawPrediction") === Array(2.0, 4.0, 9.0))
      assert(model.numClasses == 3 && !model.hasSummary)
    }
    assertRefused("Use transform")(models.head.predict(Vectors.dense(3, 5)))
    assertRefused("Set inputShape")(estimator().setNetwork(module).toModel(path))
    assertRefused("lacks 'weight'")(shaped().setNetwork(Linear(3)).toModel(path))
  }
}
