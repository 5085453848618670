package firesteel.train

import scala.util.{Failure, Success, Try}

import org.apache.spark.ml.linalg.Vectors
import org.apache.spark.sql.functions.{col, rand}
import org.apache.spark.sql.{DataFrame, SparkSession}

import firesteel.{Jvm, SparkSuite}
import firesteel.ml.{
  MultilayerPerceptronClassifier,
  NetworkClassifier,
  NetworkRegressor,
  NeuralModel
}
import firesteel.ml.persistence.Release
import firesteel.nn._
import firesteel.nn.tensors.Heap

/** Fits in separate JVMs with a small heap or restrictive Spark settings. */
class TightSessionSuite extends SparkSuite {
  private def run(job: AnyRef, options: String*): String = {
    val all = options ++ Seq(
      "-XX:-UseSerialGC",
      "-XX:+UseG1GC",
      "-XX:+ExitOnOutOfMemoryError",
      "-Dspark.master=local[2]",
      "-Dspark.ui.enabled=false",
      s"-Dspark.local.dir=${SparkSuite.localFolder}",
      job.getClass.getName.stripSuffix("$"),
      newPath())
    val (status, output) = Jvm.run(Jvm.otherJars :+ Jvm.jar :+ Jvm.testJar, Map.empty, all: _*)
    assert(status == 0 && !output.contains("OutOfMemoryError"), output.takeRight(5000))
    output
  }

  test("at every size a fit is refused beforehand or works, with any solver") {
    val output = run(FullHeapJob, "-Xmx512m", "-XX:TieredStopAtLevel=4")
    val widest = "(?m)^widest .*: (\\d+)$".r.findAllMatchIn(output).toSeq
    widest.foreach(line => info(line.matched))
    // That is a third of the heap, and so more than half of what Spark leaves.
    assert(widest.forall(_.group(1).toLong >= 170), output.takeRight(3000))
    assert(widest.length == 7, output.takeRight(3000))
  }

  test("neither garbage nor cached rows, on or off the heap, cause a fit to be refused") {
    val output = run(
      CrowdedHeapJob,
      "-Xmx512m",
      "-XX:+DisableExplicitGC",
      "-Dspark.memory.offHeap.enabled=true",
      "-Dspark.memory.offHeap.size=512m")
    assert(output.contains("fitted 43599602 weights beside 12288 rows"), output.takeRight(3000))
    assert(output.contains("Memory may run out beside the"), output.takeRight(3000))
  }

  test("Kryo with required registration, and a low maxResultSize, do not change the result") {
    val output = run(
      StrictJob,
      "-Xmx2g",
      "-Dspark.serializer=org.apache.spark.serializer.KryoSerializer",
      "-Dspark.kryo.registrationRequired=true",
      "-Dspark.kryoserializer.buffer.max=1m",
      "-Dspark.driver.maxResultSize=4m",
      // This forces every cached block and broadcast through the serialiser, to disk.
      "-Dspark.memory.fraction=0.0005")
    assert(output.contains(StrictJob.digests(spark, newPath()).toString), output.takeRight(3000))
  }
}

object StrictJob {
  private def wide(width: Int) = new MultilayerPerceptronClassifier()
    .setLayers(Array(18, width, width, 3))
    .setSolver("gd")
    .setMaxIter(1)

  def digests(spark: SparkSession, folder: String): Seq[Int] = {
    def digest(model: NeuralModel[_, _], figures: Double*): Int = {
      val all = model.learned.weights +: model.learned.tables
      (all.flatMap(_.toDoubles.toSeq) ++ figures).toList.hashCode
    }
    val rows = Release.rows(spark, 16)
    val held = Release.rows(spark, 2).withColumn("held", rand(1) < 0.3)
    val classifiers = Seq("l-bfgs", "sgd").map { solver =>
      def estimator(epochs: Int) = wide(5)
        .setSolver(solver)
        .setMaxIter(epochs)
        .setNumWorkers(2)
        .setStepsPerRound(1)
        .setValidationIndicatorCol("held")
        .setCheckpointPath(s"$folder/$solver")
      estimator(1).fit(held)
      val model = estimator(2).fit(held)
      digest(model, model.summary.accuracy, model.summary.history.count().toDouble)
    }
    val ratings = Release.ratings(spark, 2).withColumn("held", col("id") % 4 === 0)
    val towers = Release.towers.setMaxIter(1).setValidationIndicatorCol("held").fit(ratings)
    classifiers :+ digest(towers, towers.summary.r2) :+ digest(wide(500).fit(rows))
  }

  def main(args: Array[String]): Unit = {
    val spark = SparkSession.builder().getOrCreate()
    try println(digests(spark, args(0)))
    finally spark.stop()
  }
}

/**
 * Shrinks each kind of fit until it passes the memory check, so that the fit which runs is close to
 * the limit. It prints the MiB of that fit's weights.
 */
object FullHeapJob {
  def main(args: Array[String]): Unit = {
    val spark = SparkSession.builder().getOrCreate()
    def rows(partitions: Int): DataFrame = {
      val labelled = spark.sparkContext.parallelize(0 until 24, partitions).map { row =>
        (Vectors.dense(Array.tabulate(4)(i => math.sin(row * (i + 1.0)))), row % 2.0, row < 4)
      }
      spark.createDataFrame(labelled).toDF("features", "label", "held")
    }
    def perceptron(solver: String)(width: Int) = new MultilayerPerceptronClassifier()
      .setLayers(Array(4, width, width, 2))
      .setSolver(solver)
      .setPrecision(if (solver == "adam") "float" else "double")
      .setMaxIter(1)
    def network(width: Int) = new NetworkClassifier()
      .setNetwork(Sequential(Linear(width), Tanh(), Linear(width), Linear(2)))
      .setInputShape(Array(4))
      .setMaxIter(1)
    def table(width: Int) = new NetworkRegressor()
      .setNetwork(Sequential(Embedding(width * width / 64, 64), Flatten(), Linear(1)))
      .setInputShape(Array(1))
      .setMaxIter(2)
    val ids = spark.range(0, 20000, 1, 2)
      .selectExpr("id * 7 % 20000 as features", "id % 2 as label", "id % 9 = 0 as held")
    val fits = Seq[(String, Int => Any)](
      "adam" -> (perceptron("adam")(_).fit(rows(2))),
      "l-bfgs" -> (perceptron("l-bfgs")(_).setTol(0).fit(rows(2))),
      "gd" -> (perceptron("gd")(_).setValidationIndicatorCol("held").fit(rows(1))),
      "sgd on workers" -> { width =>
        network(width).setSolver("sgd").setMomentum(0.9).setNumWorkers(3)
          .setCheckpointPath(s"${args(0)}/sgd").fit(rows(2))
      },
      "no training" -> (network(_).setMaxIter(0).fit(rows(2))),
      "table" -> (table(_).fit(ids)),
      "validated table" -> { width =>
        table(width).setValidationIndicatorCol("held")
          .setCheckpointPath(s"${args(0)}/table").fit(ids)
      })
    try for ((name, fit) <- fits) {
        val bytes = if (Seq("l-bfgs", "gd").contains(name)) 8 else 4
        println(s"widest $name: ${(math.pow(widest(fit).toDouble, 2) * bytes).toLong >> 20}")
      }
    finally spark.stop()
  }

  private def widest(fit: Int => Any): Int = {
    val widths = Iterator.iterate(math.sqrt(Heap.size / 4.0).toInt)(_ * 24 / 25)
    widths.find { width =>
      Try(fit(width)) match {
        case Success(_) => true
        case Failure(refusal) if refusal.getMessage.matches("Training .* MiB of heap on .*") =>
          false
        case Failure(other) => throw other
      }
    }.get
  }
}
