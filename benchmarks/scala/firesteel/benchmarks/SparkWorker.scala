package firesteel.benchmarks

import java.util.UUID
import java.util.concurrent.ConcurrentHashMap

import scala.collection.mutable

import dev.ludovic.netlib.blas.BLAS
import org.apache.spark.ml.evaluation.MulticlassClassificationEvaluator
import org.apache.spark.ml.{Estimator, Model, Transformer}
import org.apache.spark.scheduler.{SparkListener, SparkListenerBlockUpdated}
import org.apache.spark.sql.{DataFrame, SparkSession}
import org.apache.spark.storage.RDDBlockId

import firesteel.Firesteel
import firesteel.examples.FashionMnist

/**
 * Fits and scores a perceptron on `local[2]`, as a [[Contender]]. A side is `spark`, or Firesteel's
 * `float` or `double`; layers are written `784-300-100-10`.
 */
object SparkWorker {
  def main(args: Array[String]): Unit = {
    val spark = SparkSession.builder()
      .master("local[2]")
      .config("spark.ui.enabled", "false")
      // Spark's class caches hashed rows as dense blocks of 268 MB, and fails without these.
      .config("spark.storage.unrollMemoryCheckPeriod", "1")
      .config("spark.rdd.compress", "true")
      .config("spark.serializer.objectStreamReset", "1")
      .getOrCreate()
    val train = FashionMnist.load(spark, args(0), "train", 2).cache()
    val test = FashionMnist.load(spark, args(0), "t10k", 2).cache()
    Seq(train, test).foreach(_.count())
    lazy val hashed = HashedWords.rows(spark, 50000).cache()
    val cache = new CacheListener
    spark.sparkContext.addSparkListener(cache)
    val models = mutable.Map.empty[(String, String), Transformer]

    Contender.serve {
      case List("about") =>
        Seq(
          "spark" -> spark.version,
          "blas" -> BLAS.getInstance.getClass.getSimpleName,
          "isa" -> Firesteel.instructionSet)
      case List("hashed") => Seq("rows" -> hashed.count())
      case List("peak", side) => Seq("gflops" -> Peak.gflops(side == "double"))
      case List("fit", side, layers, solver, iterations) =>
        val rows = if (layers == AgainstSpark.Hashed) hashed else train
        val group = UUID.randomUUID.toString
        val lastRddBeforeFit = spark.sparkContext.emptyRDD[Int].id
        spark.sparkContext.setJobGroup(group, "fit")
        val (model, seconds) = Contender.timed(fit(side, layers, solver, iterations.toInt, rows))
        spark.sparkContext.clearJobGroup()
        if (solver == "l-bfgs") models((side, layers)) = model
        // Each side runs one job that caches the rows, then one for each pass.
        val passes = spark.sparkContext.statusTracker.getJobIdsForGroup(group).length - 1
        Seq(
          "seconds" -> seconds,
          "passes" -> passes,
          "cached" -> cache.bytesAfter(lastRddBeforeFit))
      case List("accuracy", side, layers) =>
        val evaluator = new MulticlassClassificationEvaluator().setMetricName("accuracy")
        Seq("accuracy" -> evaluator.evaluate(models((side, layers)).transform(test)))
      case List("transform", side, layers, rows) =>
        // The weights do not affect the time, so an untrained model will do.
        val model =
          models.getOrElseUpdate((side, layers), fit(side, layers, "gd", 0, test.limit(8)))
        val input = if (rows == "all") test else test.limit(rows.toInt)
        val (_, seconds) = Contender.timed(Queries.run(model.transform(input)))
        Seq("seconds" -> seconds)
    }
    spark.stop()
  }

  private def fit(
      side: String,
      layers: String,
      solver: String,
      iterations: Int,
      data: DataFrame): Transformer = {
    val sizes = layers.split('-').map(_.toInt)
    val estimator: Estimator[_ <: Model[_]] =
      if (side == "spark") {
        new org.apache.spark.ml.classification.MultilayerPerceptronClassifier()
          .setLayers(sizes)
          .setSolver(solver)
          .setMaxIter(iterations)
      } else {
        new firesteel.ml.MultilayerPerceptronClassifier()
          .setLayers(sizes)
          .setSolver(solver)
          .setMaxIter(iterations)
          .setPrecision(side)
      }
    estimator.fit(data)
  }

  /** Records the size of every block that Spark caches. */
  private final class CacheListener extends SparkListener {
    private val sizes = new ConcurrentHashMap[RDDBlockId, Long]

    override def onBlockUpdated(event: SparkListenerBlockUpdated): Unit = {
      val info = event.blockUpdatedInfo
      info.blockId.asRDDId.foreach(sizes.merge(_, info.memSize + info.diskSize, _.max(_)))
    }

    /** The cached bytes of all RDDs that were made after the one with this id. */
    def bytesAfter(rdd: Int): Long = {
      var total = 0L
      sizes.forEach((block, bytes) => if (block.rddId > rdd) total += bytes)
      total
    }
  }
}
