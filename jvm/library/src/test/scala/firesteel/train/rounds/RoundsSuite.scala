package firesteel.train.rounds

import java.util.concurrent.atomic.AtomicLong

import org.apache.commons.io.FileUtils
import org.apache.spark.ml.evaluation.MulticlassClassificationEvaluator
import org.apache.spark.ml.functions.vector_to_array
import org.apache.spark.ml.linalg.{Vector, Vectors}
import org.apache.spark.ml.tuning.{CrossValidator, CrossValidatorModel, ParamGridBuilder}
import org.apache.spark.sql.functions.{col, udf}

import firesteel.SparkSuite
import firesteel.ml.{EpochReport, NeuralModel, TrainingListener}
import firesteel.ml.persistence.Release
import firesteel.nn._
import firesteel.task.IdleNetworks

/** Local SGD: mini-batch training on several workers. */
class RoundsSuite extends SparkSuite {
  private val noisy = Sequential(Linear(8), BatchNorm(), ReLU(), Dropout(0.2), Square(), Linear(3))

  test("with one step a round, several workers equal one worker on the joined batch") {
    val data = blobs(50, 0, 51).withColumn("weight", col("label") + 1)
    for (solver <- Seq("adam", "sgd"); workers <- Seq(3, 18)) {
      def fit(count: Int) =
        adam()
          .setSolver(solver)
          .setMomentum(0.9)
          .setRegParam(0.01)
          .setMaxGradNorm(0.5)
          .setWeightCol("weight")
          .setPrecision("double")
          .setStepsPerRound(1)
          .setNumWorkers(count)
          .setBatchSize(36 / count)
          .fit(data)
      val several = fit(workers)
      val one = fit(1)
      assertClose(bits(several).toArray, bits(one).toArray, 1e-12)
      assertClose(several.summary.objectiveHistory, one.summary.objectiveHistory, 1e-12)
    }
  }

  test("a seed gives the same bits however the rows are partitioned, and another seed does not") {
    val rows = blobs(400)
      .sort("label")
      .collect()
      .toSeq
      .map(row => (row.getAs[Vector](0), row.getDouble(1)))
    def fit(seed: Long, partitions: Seq[Seq[(Vector, Double)]]) =
      adam()
        .setNetwork(noisy)
        .setNumWorkers(2)
        .setBatchSize(4)
        .setSeed(seed)
        .fit(partitioned(partitions: _*))
    val tidy = fit(1, Seq(rows))
    assert(tidy.summary.accuracy > 0.9)
    assert(bits(fit(1, rows.grouped(2).toSeq)) == bits(tidy))
    assert(bits(fit(1, Seq(Nil, rows.init, Nil, rows.takeRight(1)))) == bits(tidy))
    assert(bits(fit(2, Seq(rows))) != bits(tidy))
  }

  test("one worker's bits do not depend on the length of a round") {
    val fits = Seq(0, 1, 3).map { steps =>
      bits(adam().setNetwork(noisy).setStepsPerRound(steps).fit(blobs(70)))
    }
    assert(fits.distinct.length == 1)
  }

  test("any number of rows trains, even fewer than there are workers") {
    for (rows <- Seq(1, 15, 17); workers <- Seq(1, 5)) {
      val model = adam()
        .setNetwork(noisy)
        .setMaxIter(1)
        .setBatchSize(if (workers == 1) 16 else 1)
        .setNumWorkers(workers)
        .fit(blobs(rows))
      val untrained = adam().setNetwork(noisy).setMaxIter(0).fit(blobs(rows))
      assert(bits(model).forall(java.lang.Double.isFinite))
      assert(!model.learned.weights.toDoubles.sameElements(untrained.learned.weights.toDoubles))
      assert(model.summary.numWorkers == workers.min(rows))
    }
  }

  test("batch norm's moments are those of all rows, whatever the workers and rounds") {
    val shifted = udf((x: Vector) => Vectors.dense(x.toArray.map(_ + 1e4)))
    val data = blobs(150, 53).withColumn("features", shifted(col("features")))
    val columns = column(data, "features").grouped(6).toSeq.map(_.toSeq).transpose
    val means = columns.map(_.sum / 203)
    val variances = columns
      .zip(means)
      .map { case (xs, mean) => xs.map(x => (x - mean) * (x - mean)).sum / 202 }
    def state(norm: BatchNorm, workers: Int, steps: Int, batch: Int) =
      adam()
        .setNetwork(Sequential(norm, Linear(3)))
        .setPrecision("double")
        .setNumWorkers(workers)
        .setStepsPerRound(steps)
        .setBatchSize(batch)
        .fit(data)
        .learned
        .state
    for ((workers, steps) <- Seq(1 -> 5, 3 -> 2, 3 -> 1)) {
      val merged = state(BatchNorm(moments = Moments.Batches), workers, steps, 16)
      assertClose(merged.take(6), means.toArray, 1e-14)
      assertClose(merged.slice(6, 12), variances.toArray, 1e-10)
    }
    assertClose(state(BatchNorm(momentum = 1), 4, 0, 64).take(6), means.toArray, 1e-14)
  }

  test("a round of a small network is one job") {
    val twoRounds = adam().setMaxIter(1).setNumWorkers(3).setBatchSize(1).setStepsPerRound(2)
    val jobs = jobsOf(twoRounds.setInputShape(Array(6)).fit(blobs(12)))
    assert(jobs.length == 5, "caching, measuring the features, mixing and two rounds")
  }

  test("one worker's weights stay on its executor, and their loss repeats at most 16 rounds") {
    def towers = Release.towers.setNumWorkers(1).setBatchSize(2).setStepsPerRound(1).setMaxIter(1)
    val ratings = Release.ratings(spark, 1).limit(80)
    def all(model: NeuralModel[_, _]) =
      bits(model) ++ model.learned.tables.flatMap(_.toDoubles.toSeq)
    val expected = all(towers.fit(ratings))
    var rounds = 0
    val losing = towers.addListener(new TrainingListener {
      override def onEpoch(report: EpochReport): Unit = ()
      override def onProgress(epochs: Double): Unit = {
        rounds += 1
        if (Seq(15, 23, 30).contains(rounds)) IdleNetworks.dropAll()
      }
    })
    val lines = logged("firesteel.train")(assert(all(losing.fit(ratings)) == expected))
    // They come back every 16 rounds at first, and twice as often after each loss.
    val repeated = lines.flatMap("repeating (\\d+) rounds".r.findFirstMatchIn(_)).map(_.group(1))
    assert(repeated == Seq("16", "8", "3"))
  }

  test(
    "bfloat16 deltas track full weights, in any number of slices and around frozen parameters") {
    for ((width, workers) <- Seq(8 -> 3, 25000 -> 20)) {
      val network = Sequential(Linear(width), Tanh(), Linear(3).named("frozen"), Linear(3))
      def fit(precision: String, epochs: Int) = adam()
        .setNetwork(network)
        .setFrozen(Array("frozen.bias"))
        .setSolver("sgd")
        .setStepSize(0.1 / width)
        .setMomentum(0.5)
        .setNumWorkers(workers)
        .setBatchSize(1)
        .setStepsPerRound(12)
        .setPrecision(precision)
        .setMaxIter(epochs)
        .fit(blobs(12 * workers))
      val start = bits(fit("float", 0))
      def moves(precision: String) =
        bits(fit(precision, 3)).zip(start).map(pair => pair._1 - pair._2).toArray
      val whole = moves("double")
      val largest = whole.map(_.abs).reduce(_ max _)
      assertClose(moves("float").map(_ / largest), whole.map(_ / largest), 0.01)
    }
  }

  test("a fit removes its own shuffle files, and leaves the user's") {
    def files = FileUtils.listFiles(SparkSuite.localFolder.toFile, Array("index"), true)
    val data = blobs(40).repartition(2).rdd
    data.count()
    val before = files
    adam().setNumWorkers(17).setMaxIter(1).fit(spark.createDataFrame(data, blobs(1).schema))
    eventually(assert(before.containsAll(files)))
    val stages = spark.sparkContext.statusTracker
    spark.sparkContext.setJobGroup("again", "")
    data.count()
    spark.sparkContext.clearJobGroup()
    eventually {
      val tasks = stages
        .getJobIdsForGroup("again")
        .flatMap(stages.getJobInfo(_).get.stageIds)
        .map(stages.getStageInfo(_).get.numCompletedTasks)
      assert(tasks.sum == 2, "the user's shuffle is not run again")
    }
  }

  test("rows as large as photos are cached on disk, and smaller ones on the heap") {
    for ((side, inMemory) <- Seq(255 -> true, 256 -> false)) {
      val rows =
        spark.range(4).selectExpr(s"array_repeat(0.5d, ${side * side}) features", "id % 2 label")
      var levels = Seq.empty[Boolean]
      adam().setNetwork(Sequential(GlobalAvgPool2d(), Flatten(), Linear(2)))
        .setInputShape(Array(1, side, side))
        .addListener(_ => levels = ownRdds.map(_.getStorageLevel.useMemory))
        .fit(rows)
      assert(levels == Seq(inMemory))
    }
  }

  test("shards that are lost are rebuilt to the same bits") {
    def estimator() = adam().setNumWorkers(2).setMaxIter(3)
    val losing = estimator().addListener(_ => ownRdds.foreach(_.unpersist(blocking = true)))
    assert(bits(losing.fit(blobs(60, 60))) == bits(estimator().fit(blobs(60, 60))))
  }

  test("dense and sparse vectors and arrays give the same model") {
    val thinned = udf { (x: Vector) =>
      Vectors.dense(x.toArray.map(v => if (v > 1.5) v.toFloat.toDouble else 0.0))
    }
    val data = blobs(40, 30).select(thinned(col("features")).as("features"), col("label"))
    val forms = Seq(
      udf((x: Vector) => x.toSparse: Vector).apply(col("features")),
      vector_to_array(col("features")),
      vector_to_array(col("features"), "float32"))
    val expected = adam().fit(data)
    for (form <- forms.map(data.withColumn("features", _))) {
      assert(bits(adam().fit(form)) == bits(expected))
      assert(
        column(expected.transform(form), "probability") ===
          column(expected.transform(data), "probability"))
    }
    assertRefused("null as element 1")(
      adam().fit(data.selectExpr("array(1.0, null) as features", "label")))
    assertRefused("must be of type vector", "string")(
      adam().fit(data.selectExpr("'a' as features", "label")))
  }

  test("a parallel CrossValidator gives a serial one's results, and calls the listener") {
    val epochs = new AtomicLong
    def validated(parallelism: Int) = {
      val estimator = adam()
        .setNumWorkers(2)
        .setMaxIter(1)
        .addListener(_ => epochs.incrementAndGet())
      val grid = new ParamGridBuilder().addGrid(estimator.network, Seq(noisy, Linear(3))).build()
      new CrossValidator()
        .setEstimator(estimator)
        .setEstimatorParamMaps(grid)
        .setNumFolds(2)
        .setEvaluator(new MulticlassClassificationEvaluator)
        .setParallelism(parallelism)
        .fit(blobs(60, 60))
    }
    val serial = validated(1)
    val parallel = CrossValidatorModel.load(saved(validated(2)))
    assert(parallel.avgMetrics === serial.avgMetrics)
    assert(
      column(parallel.transform(blobs(9)), "probability") ===
        column(serial.transform(blobs(9)), "probability"))
    assert(epochs.get == 10)
  }
}
