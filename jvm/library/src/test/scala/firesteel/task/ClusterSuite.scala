package firesteel.task

import java.nio.file.{Files, Paths}

import org.apache.spark.{SparkEnv, TaskContext}
import org.apache.spark.ml.linalg.Vectors
import org.apache.spark.resource.{ResourceProfileBuilder, TaskResourceRequests}
import org.apache.spark.sql.SparkSession

import firesteel.{Firesteel, Jvm, Suite}
import firesteel.ml.{
  MultilayerPerceptronClassificationModel,
  MultilayerPerceptronClassifier,
  NetworkClassifier,
  TextEmbedder
}
import firesteel.ml.operator.Plans
import firesteel.ml.persistence.Release
import firesteel.nn._
import firesteel.pretrained.TinyModels

/** The base of the suites that run a program with spark-submit on a local cluster. */
abstract class OnCluster extends Suite {

  /** Runs a job on two executor JVMs, with the jar given by `--jars`, and gives its output. */
  def submit(job: AnyRef, cores: Int, executorOptions: String, settings: String*): String = {
    val jars = Files.createDirectory(scratch.resolve("jars"))
    for ((jar, index) <- Jvm.otherJars.map(Paths.get(_)).zipWithIndex) {
      Files.createSymbolicLink(jars.resolve(s"$index-${jar.getFileName}"), jar)
    }
    Files.createFile(scratch.resolve("RELEASE"))
    val scala = util.Properties.versionNumberString.split('.').take(2).mkString(".")
    val all = settings ++ Seq(
      s"executor.extraJavaOptions=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xcheck:jni $executorOptions",
      "executor.memory=512m",
      "ui.enabled=false",
      "scheduler.minRegisteredResourcesRatio=1",
      "scheduler.maxRegisteredResourcesWaitingTime=120s")
    val environment = Map(
      "SPARK_HOME" -> scratch.toString,
      "SPARK_SCALA_VERSION" -> scala,
      "SPARK_LOCAL_HOSTNAME" -> "localhost")
    val launcher =
      Seq("-Xmx4g", "org.apache.spark.deploy.SparkSubmit", s"--master=local-cluster[2,$cores,512]")
    val program = Seq(
      s"--jars=${Jvm.jar}",
      s"--class=${job.getClass.getName.stripSuffix("$")}",
      Jvm.testJar,
      scratch.toString)
    val arguments = launcher ++ all.map("--conf=spark." + _) ++ program
    val (status, output) = Jvm.run(Jvm.otherJars, environment, arguments: _*)
    val unstacked = output.replaceAll("(?m)^\\s+at (?!firesteel).*\\n", "")
    assert(status == 0, unstacked.takeRight(6000))
    unstacked
  }
}

class ClusterSuite extends OnCluster {
  test("spark-submit trains and scores on two executor JVMs") {
    val kryo = "serializer=org.apache.spark.serializer.KryoSerializer"
    assert(submit(ClusterJob, 2, "", "task.cpus=2", kryo).contains("executors that computed: 0, 1"))
  }
}

/** The program that [[ClusterSuite]] submits. It compares the cluster's results with Spark's own. */
object ClusterJob {
  def main(args: Array[String]): Unit = {
    val spark = SparkSession.builder().getOrCreate()
    try {
      val rows = spark.sparkContext
        .parallelize(0 until 600, 4)
        .map { i =>
          val label = (i % 3).toDouble
          (Vectors.dense(math.sin(i.toDouble), math.cos(3.0 * i), label), label)
        }
      val data = spark.createDataFrame(rows).toDF("features", "label")
      val layers = Array(3, 5, 3)
      new MultilayerPerceptronClassifier()
        .setLayers(layers)
        .setMaxIter(5)
        .setPrecision("double")
        .fit(data)
        .save(s"${args(0)}/model")
      val actual = MultilayerPerceptronClassificationModel.load(s"${args(0)}/model")
      val expected = new org.apache.spark.ml.classification.MultilayerPerceptronClassifier()
        .setLayers(layers)
        .setMaxIter(5)
        .fit(data)
      assert(Vectors.sqdist(actual.weights, expected.weights) < 1e-18)
      val predictions = actual.transform(data).select("prediction").collect()
      assert(predictions.sameElements(expected.transform(data).select("prediction").collect()))

      val rounds = new NetworkClassifier()
        .setNetwork(Sequential(Linear(8), BatchNorm(), ReLU(), Linear(3)))
        .setBatchSize(16)
        .setStepSize(0.05)
        .setMaxIter(2)
        .setNumWorkers(2)
      assert(rounds.fit(data).summary.accuracy > 0.99)

      val focal = rounds.setCustomLoss(manual.current.WritingALossPage.FocalLoss(2))
      focal.save(s"${args(0)}/focal")
      assert(NetworkClassifier.load(s"${args(0)}/focal").fit(data).summary.accuracy > 0.99)

      val r2 = Release.towers.fit(Release.ratings(spark, 3)).summary.r2
      // This fit reaches 0.59. With frozen embedding tables, even eight epochs reach only 0.04.
      assert(r2 > 0.5, s"The embedding tables were not learned: r2 is $r2.")

      val spec = actual.spec
      assert(rows.map(_ => spec.threads).collect().forall(_ == 2))
      // Executors cache a fit's networks for up to two seconds.
      Thread.sleep(2500)
      val executors = spark.sparkContext
        .parallelize(1 to 40, 40)
        .map { _ =>
          val allocations = firesteel.bridge.Native.api.allocations()
          (SparkEnv.get.executorId, allocations, Firesteel.liveHandles)
        }
        .collect()
      assert(executors.forall { case (_, _, handles) => handles == 0 })
      val computed = executors.collect { case (id, allocations, _) if allocations > 0 => id }
      println(s"executors that computed: ${computed.distinct.sorted.mkString(", ")}")
    } finally spark.stop()
  }
}

class ExecutorChoicesSuite extends OnCluster {
  test("an executor chooses the precision by its own CPU, and lends a lone task its cores") {
    val output = submit(ExecutorChoicesJob, 2, "", "executorEnv.FIRESTEEL_MAX_ISA=portable")
    assert(output.contains("precision=auto: chosen by each executor"))
    assert(output.contains("rows in bfloat16: 0, in float: 5"))
    assert(output.contains(s"threads: ${2.min(Runtime.getRuntime.availableProcessors)}"))
  }
}

/** The program that [[ExecutorChoicesSuite]] submits. Only its executors are kept from bfloat16. */
object ExecutorChoicesJob {
  def main(args: Array[String]): Unit = {
    val spark = SparkSession.builder().getOrCreate()
    try {
      val embedder =
        TextEmbedder.pretrained(TinyModels.write("bert", Paths.get(args(0), "bert")).toString)
      val scored = embedder.transform(spark.range(5).selectExpr("repeat('on ', int(id)) as text"))
      scored.explain()
      scored.collect()
      val rows = Plans.operators(scored).head.metrics
      println(
        s"rows in bfloat16: ${rows("bfloat16Rows").value}, in float: ${rows("floatRows").value}")

      val spec = embedder.spec
      val cores = ScoringCores.ofExecutors(spark.sparkContext)
      val lone =
        spark.sparkContext.parallelize(Seq(0), 1).map(_ => new ScoringCores(spec, cores).threads())
      // The thread of an earlier task may still count as running for a moment.
      println(s"threads: ${Seq.fill(3)(lone.first()).max}")
    } finally spark.stop()
  }
}

class ReservationSuite extends OnCluster {
  test("a worker reserves its executor's idle cores through a resource profile") {
    val output = submit(ReservationJob, 2, "")
    assert(output.contains("cpus by workers: 1 -> 2, 2 -> 2, 4 -> 1"), output.takeRight(3000))
  }
}

object ReservationJob {
  def main(args: Array[String]): Unit = {
    val spark = SparkSession.builder().getOrCreate()
    try {
      val cpus = Seq(1, 2, 4).map { workers =>
        val model = new NetworkClassifier()
          .setNetwork(Sequential(CpuGauge, Linear(3)))
          .setMaxIter(1)
          .setNumWorkers(workers)
          .fit(Release.rows(spark, 1))
        s"$workers -> ${model.learned.state.head.round}"
      }
      // Spark would refuse a stage that had both the input's resource profile and ours.
      val profile = new ResourceProfileBuilder().require(new TaskResourceRequests().cpus(1)).build()
      val rows = Release.rows(spark, 1)
      val profiled =
        spark.createDataFrame(rows.rdd.map(identity).withResources(profile), rows.schema)
      assert(Release.quasiNewton.fit(profiled).summary.totalIterations == 3)
      println(s"cpus by workers: ${cpus.mkString(", ")}")
    } finally spark.stop()
  }
}

/** A layer that records its training task's cores in its state, which ends up in the model. */
object CpuGauge extends Layer {
  override def outputShape(input: Shape) = input
  override def state(input: Shape) = Seq(Parameter("cpus", Shape(1), Init.constant(0)))

  override def createModel(context: LayerContext) = new LayerModel {
    def forward(input: Tensor, output: Tensor, training: Boolean) = {
      context.setState("cpus", Array(TaskContext.get().cpus().toDouble))
      output.assign(input)
    }

    def backward(input: Tensor, output: Tensor, gradient: Tensor, wanted: Option[Tensor]) = ()
  }
}
