package firesteel

import java.nio.file.{Files, Paths}
import java.util.UUID

import scala.util.Random

import org.apache.spark.ml.classification.{MultilayerPerceptronClassifier => SparkClassifier}
import org.apache.spark.ml.linalg.{Vector, Vectors}
import org.apache.spark.sql.{DataFrame, SparkSession}

import firesteel.ml.{MultilayerPerceptronClassifier, NetworkClassifier, NeuralModel}
import firesteel.ml.persistence.{FaultyFileSystem, WeightFiles}
import firesteel.nn.{Linear, Sequential, Tanh}

abstract class SparkSuite extends Suite {
  protected lazy val spark: SparkSession = SparkSuite.session
  protected val layers = Array(6, 7, 5, 3)

  def ours(): MultilayerPerceptronClassifier =
    new MultilayerPerceptronClassifier()
      .setLayers(layers)
      .setMaxIter(5)
      .setPrecision("double")

  def theirs(): SparkClassifier = new SparkClassifier().setLayers(layers).setMaxIter(5)

  def partitioned(partitions: Seq[(Vector, Double)]*): DataFrame = {
    val rows = spark.sparkContext.parallelize(partitions, partitions.length).flatMap(identity)
    spark.createDataFrame(rows).toDF("features", "label")
  }

  /** Three classes that can be learned, in partitions of these sizes. */
  def blobs(sizes: Int*): DataFrame = {
    val random = new Random(sizes.sum)
    def row(): (Vector, Double) = {
      val label = random.nextInt(3)
      val features = Array.tabulate(6)(i => random.nextGaussian() + (if (i % 3 == label) 2 else 0))
      (Vectors.dense(features), label.toDouble)
    }
    partitioned(sizes.map(size => List.fill(size)(row())): _*)
  }

  def column(frame: DataFrame, name: String): Array[Double] =
    frame
      .select(name)
      .collect()
      .flatMap(_.get(0) match {
        case vector: Vector => vector.toArray
        case number => Array(number.asInstanceOf[Double])
      })

  /** What fits have cached. */
  def ownRdds =
    spark.sparkContext.getPersistentRDDs.values.toList
      .filter(rdd => String.valueOf(rdd.name).contains("Firesteel"))

  /** A small network on Adam, for `blobs`. */
  def adam(): NetworkClassifier =
    new NetworkClassifier()
      .setNetwork(Sequential(Linear(8), Tanh(), Linear(3)))
      .setMaxIter(2)
      .setBatchSize(16)
      .setStepSize(0.02)

  /** A model's weights and then its state. */
  private[firesteel] def bits(model: NeuralModel[_, _]): Seq[Double] =
    (model.learned.weights.toDoubles ++ model.learned.state).toVector

  def saved(stage: org.apache.spark.ml.util.MLWritable): String = {
    val path = newPath()
    stage.save(path)
    path
  }

  def recorded(name: String): Map[String, Array[Double]] =
    WeightFiles
      .read(spark, s"tests/fixtures/$name.safetensors")(_.readAll())
      .map { case (key, values) => key -> values.toDoubles }

  // Loading a model needs a session.
  override protected def beforeAll(): Unit = SparkSession.setActiveSession(spark)

  override protected def afterAll(): Unit = {
    super.afterAll()
    assert(ownRdds.isEmpty)
  }

  def newPath(): String = scratch.resolve(s"modèle ${UUID.randomUUID}").toString

  /** The descriptions of the jobs that `code` ran, in order. */
  def jobsOf(code: => Any): Seq[String] = {
    val context = spark.sparkContext
    val last = UUID.randomUUID.toString
    val descriptions = new java.util.concurrent.LinkedBlockingQueue[String]
    val listener = new org.apache.spark.scheduler.SparkListener {
      override def onJobStart(job: org.apache.spark.scheduler.SparkListenerJobStart): Unit =
        descriptions.put(job.properties.getProperty("spark.job.description", ""))
    }
    // Marker jobs bound the events that belong to `code`, which arrive later.
    def untilMarker(): List[String] = {
      context.setJobDescription(last)
      context.parallelize(Seq(1), 1).count()
      context.setJobDescription(null)
      Iterator.continually(descriptions.take()).takeWhile(_ != last).toList
    }
    context.addSparkListener(listener)
    try {
      untilMarker()
      code
      untilMarker()
    } finally context.removeSparkListener(listener)
  }
}

object SparkSuite {
  val localFolder = Files.createDirectories(
    Paths.get("target", "tmp", s"spark-${util.Properties.versionNumberString}"))

  lazy val session = SparkSession.builder()
    .master("local[2]")
    .config("spark.local.dir", localFolder.toString)
    .config("spark.ui.enabled", "false")
    .config("spark.sql.shuffle.partitions", "2")
    .config(Map(FaultyFileSystem.Setting))
    .getOrCreate()
}
