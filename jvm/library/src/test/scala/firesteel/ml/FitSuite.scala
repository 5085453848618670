package firesteel.ml

import org.apache.spark.ml.linalg.{Vector, Vectors}
import org.apache.spark.sql.functions.col

import firesteel.{Firesteel, Passing, SparkSuite}
import firesteel.nn.{DenseTensor, Linear, Sequential}

/** What a fit refuses, reports and leaves behind. */
class FitSuite extends SparkSuite {
  private val good = Vectors.dense(1, 2, 3, 4, 5, 6)

  private def withRow(features: Vector, label: java.lang.Double) =
    spark
      .createDataFrame(Seq[(Vector, java.lang.Double)]((good, 1.0), (features, label)))
      .toDF("features", "label")

  test("bad labels and features give the message fragments that Spark gives") {
    val notFinite = "Vector values MUST NOT be NaN or Infinity"
    val cases = Seq[(Vector, java.lang.Double, Int, String)](
      (good, null, 3, "Labels MUST NOT be Null or NaN"),
      (good, Double.NaN, 3, "Labels MUST NOT be Null or NaN"),
      (good, 0.5, 3, "Labels MUST be Integers, but got 0.5"),
      (good, 3.0, 3, "Labels MUST be in [0, 3), but got 3.0"),
      (good, -1.0, 3, "Labels MUST be in [0, 3), but got -1.0"),
      (good, 2.0, 2, "Labels MUST be in {0, 1}, but got 2.0"),
      (null, 0.0, 3, "Vectors MUST NOT be Null"),
      (Vectors.dense(1, 2, Double.NaN, 4, 5, 6), 0.0, 3, notFinite),
      (Vectors.sparse(6, Seq(4 -> Double.NegativeInfinity)), 0.0, 3, notFinite))
    for ((features, label, classes, fragment) <- cases) {
      assertRefused(fragment)(theirs().setLayers(Array(6, classes)).fit(withRow(features, label)))
      assertRefused(fragment)(ours().setLayers(Array(6, classes)).fit(withRow(features, label)))
    }
    assert(ownRdds.isEmpty)
  }

  test("features of the wrong size are refused, naming both sizes") {
    for (features <- Seq(Vectors.zeros(7), Vectors.zeros(5), Vectors.zeros(7).toSparse)) {
      assertRefused(s"has ${features.size} features", "takes 6")(ours().fit(withRow(features, 0.0)))
    }
  }

  test("a feature beyond float is refused, and works in double") {
    val data = withRow(Vectors.dense(1e60, 0, 0, 0, 0, 0), 0.0)
    assertRefused("1.0E60", "precision to double")(ours().setPrecision("float").fit(data))
    assert(ours().setMaxIter(0).fit(data).summary.objectiveHistory.head < 10)
  }

  test("bad params are refused before any job") {
    val jobs = jobsOf {
      assertRefused("initialWeights has 2 values", "need 107")(
        ours().setInitialWeights(Vectors.zeros(2)).fit(blobs(9)))
      assertRefused("NaN")(
        ours().setInitialWeights(Vectors.dense(Array.fill(107)(Double.NaN))).fit(blobs(9)))
      assertRefused("3 classes", "length 2")(ours().setThresholds(Array(0.5, 0.5)).fit(blobs(9)))
      assertRefused("Set layers")(new MultilayerPerceptronClassifier().fit(blobs(9)))
      assertRefused("10000000000 values", "limit")(
        ours().setLayers(Array(100000, 100000, 10)).fit(blobs(9)))
      assertRefused("on the driver", "MiB of heap", "spark.driver.memory")(
        ours().setLayers(Array(30000, 30000, 10)).fit(blobs(9)))
      assertRefused("precision", "half", "must be one of")(ours().setPrecision("half"))
      assertRefused("layers", "[3]", "at least two")(ours().setLayers(Array(3)))
    }
    assert(jobs.isEmpty)
  }

  test("no rows are refused") {
    assertRefused("no rows")(ours().fit(blobs(0, 0)))
    assertRefused("no rows")(ours().fit(blobs(5).limit(0)))
  }

  test("every numeric label type, and column names that are not identifiers, give the same model") {
    val expected = ours().fit(blobs(30)).weights
    for (kind <- Seq("byte", "int", "long", "float", "decimal(5,1)")) {
      assert(ours().fit(blobs(30).withColumn("label", col("label").cast(kind))).weights == expected)
    }
    val model = ours()
      .setFeaturesCol("my features")
      .setLabelCol("ярлык")
      .fit(blobs(30).toDF("my features", "ярлык"))
    assert(model.weights == expected)
    assert(model.summary.accuracy == ours().fit(blobs(30)).summary.accuracy)
  }

  test("the loss stays finite where Spark's does not") {
    val data = partitioned(Seq((Vectors.dense(1e4), 0.0)))
    val start = Vectors.dense(-1, 1, 0, 0)
    val expected = theirs()
      .setLayers(Array(1, 2))
      .setInitialWeights(start)
      .setSolver("gd")
      .setMaxIter(0)
      .fit(data)
    val actual = ours()
      .setLayers(Array(1, 2))
      .setInitialWeights(start)
      .setSolver("gd")
      .setMaxIter(0)
      .fit(data)
    assert(!java.lang.Double.isFinite(expected.summary.objectiveHistory.head))
    assert(actual.summary.objectiveHistory === Array(2e4))
  }

  test("progress shows in the log and in job descriptions, beside the caller's own") {
    var lines = List.empty[String]
    val jobs = jobsOf {
      spark.sparkContext.setJobDescription("nightly")
      lines = logged("firesteel.train")(ours().setSolver("gd").setMaxIter(2).fit(blobs(40)))
      assert(spark.sparkContext.getLocalProperty("spark.job.description") == "nightly")
    }
    assert(lines.length == 2)
    val status = "INFO mlpc_.*: iteration . of 2, loss [0-9.]+, [0-9,]+ rows/s, 0:0. left"
    assert(lines.forall(_.matches(status)))
    assert(jobs.length == 4 && jobs.forall(_.startsWith("nightly - Firesteel mlpc_")))
    assert(jobs.last.matches(".*iteration 1 of 2, loss .* rows/s.*"))
    assert(Firesteel.liveHandles == 0, "tasks free their networks as they end")
  }

  test("L-BFGS says why it gave up") {
    val stuck = new NetworkClassifier()
      .setSolver("l-bfgs")
      .setNetwork(Sequential(Linear(3), Uphill))
    val lines = logged("firesteel.train")(stuck.fit(blobs(40)))
    assert(lines.exists(_.matches("WARN .*L-BFGS gave up after 0 of 10 .*line searches.*")))
    assert(!logged("firesteel.train")(ours().fit(blobs(40))).exists(_.startsWith("WARN")))
  }

  test("an input that changes when lost blocks are rebuilt is refused") {
    for (change <- Seq(1, -1)) {
      val rows = spark.sparkContext
        .parallelize(Seq(0), 1)
        .flatMap { _ =>
          Seq.fill(5 + change * FitSuite.reads.getAndIncrement())((Vectors.zeros(6), 0.0))
        }
      val losing = ours().addListener(_ => ownRdds.foreach(_.unpersist(blocking = true)))
      FitSuite.reads.set(0)
      assertRefused("had 5 rows", s"now has ${5 + change}")(
        losing.fit(spark.createDataFrame(rows).toDF("features", "label")))
    }
  }

  test("an input that is recomputed in another order causes a warning") {
    val rows = spark.sparkContext
      .parallelize(Seq(0), 1)
      .flatMap { _ =>
        val shift = FitSuite.reads.getAndIncrement()
        Seq.tabulate(5)(row => (Vectors.dense(Array.fill(6)((row + shift) % 5.0)), 0.0))
      }
    val losing = ours()
      .setMaxIter(2)
      .addListener(_ => ownRdds.foreach(_.unpersist(blocking = true)))
    val lines =
      logged("firesteel.train")(losing.fit(spark.createDataFrame(rows).toDF("features", "label")))
    assert(lines.exists(line => line.startsWith("WARN") && line.contains("in another order")))
  }

  test("sparse rows stay sparse in the cache, and dense ones take four bytes a value") {
    def cachedBytes(row: Vector, solver: String): Long = {
      var bytes = 0L
      ours()
        .setLayers(Array(5000, 2))
        .setPrecision("float")
        .setSolver(solver)
        .setMaxIter(1)
        .addListener { _ =>
          bytes = eventually(
            spark.sparkContext.getRDDStorageInfo.find(_.id == ownRdds.head.id).get.memSize)
        }
        .fit(partitioned(Seq.fill(200)((row, 0.0))))
      bytes
    }
    for (solver <- Seq("gd", "adam")) {
      val sparse = cachedBytes(Vectors.sparse(5000, Seq(7 -> 1.0, 4000 -> 2.0)), solver)
      assert(sparse >= 200 * 2 * 8 && sparse < 200 * 80)
      val dense = cachedBytes(Vectors.dense(Array.fill(5000)(0.01)), solver)
      assert(dense >= 200 * 5000 * 4 && dense < 200 * 5000 * 4.1)
    }
  }
}

object FitSuite {
  private val reads = new java.util.concurrent.atomic.AtomicInteger
}

/** Passes rows on, and gradients back with the wrong sign. */
object Uphill extends Passing {
  override def backward(gradient: DenseTensor): DenseTensor = gradient.map(-_)
}
