package firesteel.train

import java.io.File
import java.nio.file.{Files, Paths}
import java.util.UUID.randomUUID
import java.util.concurrent.atomic.AtomicInteger

import scala.collection.mutable

import org.apache.spark.ml.linalg.{Vector, Vectors}
import org.apache.spark.sql.functions._

import firesteel.{Passing, SparkSuite}
import firesteel.ml.{EpochReport, NetworkClassifier, TrainingListener}
import firesteel.nn._

/** Validation, early stopping, progress and checkpoints. */
class ResumeSuite extends SparkSuite {
  private lazy val data =
    blobs(70, 60).withColumn("held out", hash(col("features").cast("string")) % 4 === 0)
  private val killed = new IllegalStateException("killed")

  private def files(path: String) = new File(path).list.toSeq

  /** Most training labels are replaced by noise, so the network soon overfits. */
  private def overfitting = {
    val serverModel = col("held out") || rand(1) < 0.4
    data.withColumn("label", when(serverModel, col("label")).otherwise(floor(rand(2) * 3)))
  }

  for (solver <- Seq("adam", "l-bfgs")) {
    test(s"$solver stops early, with its best weights") {
      def estimator() =
        adam()
          .setNetwork(Sequential(Linear(40), Tanh(), Linear(3)))
          .setSolver(solver)
          .setStepSize(0.05)
      val reports = mutable.ArrayBuffer.empty[EpochReport]
      val model = estimator()
        .setMaxIter(50)
        .setValidationIndicatorCol("held out")
        .setPatience(3)
        .addListener(reports += _)
        .fit(overfitting)
      val history = model.summary.history
      val best = model.summary.bestEpoch
      val losses = column(history, "validationLoss")
      assert(losses.length == best + 3)
      assert(losses.length < 50)
      assert(losses.indexOf(losses.reduce(_ min _)) == best - 1)
      val toBest = estimator().setMaxIter(best).fit(overfitting.filter("not `held out`"))
      assert(bits(model) == bits(toBest))

      val scored = model.transform(overfitting.filter("`held out`"))
      val logs = column(scored, "probability")
        .grouped(3)
        .zip(column(scored, "label").iterator)
        .map { case (p, y) => -math.log(p(y.toInt)) }
        .toSeq
      assertClose(Array(losses(best - 1)), Array(logs.sum / logs.length), 1e-5)
      assertClose(
        Array(column(history, "validationMetric")(best - 1)),
        Array(model.evaluate(overfitting.filter("`held out`")).accuracy),
        1e-12)
      val reported = reports.map(report => (report.epoch, report.validationLoss))
      assert(reported == (1 to losses.length).zip(losses))
      assert(reports.map(_.loss) == model.summary.objectiveHistory.tail.toSeq)
      assert(reports.map(_.rowsPerSecond) == column(history, "rowsPerSecond").toSeq)
      assert(reports.forall(report => report.rowsPerSecond > 0 && report.secondsLeft > 0))
    }
  }

  test("epochs show in the log and in job descriptions") {
    var lines = List.empty[String]
    val jobs = jobsOf {
      lines = logged("firesteel.train")(adam().setValidationIndicatorCol("held out").fit(data))
    }
    val status =
      "epoch 1 of 2, loss [0-9.]+, validation loss [0-9.]+, accuracy [0-9.]+, [0-9,]+ rows/s, 0:.. left"
    assert(lines.exists(_.matches(s"INFO netc_.*: $status")))
    assert(jobs.exists(_.matches(s"Firesteel netc_.*: $status")))
    assert(adam().fit(data).summary.history.filter("validationLoss is null").count() == 2)
  }

  test("a validation indicator that is null, constant or not boolean is refused") {
    def fit(flag: org.apache.spark.sql.Column) =
      adam().setValidationIndicatorCol("flag").fit(data.withColumn("flag", flag))
    assertRefused("'flag' is null")(fit(when(col("label") > 0, col("held out"))))
    assertRefused("no rows to validate on")(fit(lit(false)))
    assertRefused("no rows to train on")(fit(lit(true)))
    assertRefused("must be of type boolean")(fit(lit(1)))
  }

  test("the input is read once, so an indicator that changes cannot put a row on both sides") {
    val reads = spark.sparkContext.longAccumulator
    val flag = udf { () =>
      reads.add(1)
      scala.util.Random.nextBoolean()
    }.asNondeterministic()
    adam()
      .setInputShape(Array(6))
      .setValidationIndicatorCol("flag")
      .fit(data.withColumn("flag", flag()))
    assert(reads.value == 130)
  }

  test("two fits at once on one checkpointPath are refused") {
    val path = newPath()
    val first = adam()
      .setCheckpointPath(path)
      .addListener(_ => adam().setCheckpointPath(path).fit(data))
    assertRefused("another running fit", "CrossValidator")(first.fit(data))
  }

  private val noisy =
    Sequential(Linear(8), BatchNorm(moments = Moments.Batches), ReLU(), Dropout(0.2), Linear(3))
  private def adamInRounds() =
    adam()
      .setNetwork(noisy)
      .setNumWorkers(2)
      .setBatchSize(2)
      .setStepsPerRound(13)
      .setSchedule("cosine")

  private def synchronousSgd() =
    adam()
      .setNetwork(noisy)
      .setSolver("sgd")
      .setMomentum(0.9)
      .setNumWorkers(2)
      .setBatchSize(30)
      .setStepsPerRound(1)
      .setFrozen(Array("0"))

  private val fits = Seq[(String, () => NetworkClassifier)](
    "adam in rounds" -> (() => adamInRounds()),
    "synchronous sgd" -> (() => synchronousSgd()),
    "l-bfgs" -> (() => adam().setSolver("l-bfgs")),
    "gd" -> (() => adam().setSolver("gd").setStepSize(0.5)))

  for ((name, make) <- fits) {
    test(s"$name, killed after every job, resumes to the bits of an undisturbed fit") {
      def estimator() = make().setMaxIter(3).setValidationIndicatorCol("held out")
      val expected = estimator().fit(data)
      val path = newPath()
      val reached = mutable.ArrayBuffer.empty[Double]
      val dying = estimator()
        .setCheckpointPath(path)
        .addListener(new TrainingListener {
          override def onEpoch(report: EpochReport): Unit = ()
          override def onProgress(epochs: Double): Unit = {
            reached += epochs
            throw killed
          }
        })
      val attempts = Iterator.fill(10)(scala.util.Try(dying.fit(data)))
      val firstNotKilled = attempts.find(_.failed.toOption != Some(killed)).get
      val model = firstNotKilled.get
      assert(reached.length >= 4 && reached == reached.distinct && reached.last == 3)
      assert(bits(model) == bits(expected) && model.summary.bestEpoch == expected.summary.bestEpoch)
      assert(model.summary.objectiveHistory === expected.summary.objectiveHistory)
      assert(files(path) == Seq(s"checkpoint-${reached.length}.safetensors"))
    }
  }

  test(
    "a failed fit resumes past a half-written file, and a finished one can train for longer") {
    def estimator() = adam().setNetwork(Sequential(FailingLayer, Linear(3))).setMaxIter(3)
    val path = newPath()
    FailingLayer.batchesLeft.set(12)
    assertRefused("blown")(estimator().setCheckpointPath(path).fit(data))
    Files.write(Paths.get(path, s"checkpoint-2.safetensors.$randomUUID.part"), Array[Byte](1))
    FailingLayer.batchesLeft.set(1000)
    val resumed = estimator().setCheckpointPath(path).setNumThreads(2).fit(data)
    assert(FailingLayer.batchesLeft.get == 1000 - 2 * 9 && files(path).length == 1)
    assert(bits(resumed) == bits(estimator().fit(data)))
    val further = estimator().setMaxIter(4).setCheckpointPath(path).fit(data)
    assert(bits(further) == bits(estimator().setMaxIter(4).fit(data)))
  }

  test("a checkpoint of another fit is refused, and left as it is") {
    val path = newPath()
    def estimator() = adam().setCheckpointPath(path)
    val expected = estimator().fit(data)
    assertRefused("another fit", "its network differs")(estimator().setNetwork(Linear(3)).fit(data))
    assertRefused("stepSize is 0.02, not 0.5")(estimator().setStepSize(0.5).fit(data))
    assertRefused("seed is the default, not 4")(estimator().setSeed(4).fit(data))
    for (epochs <- 0 to 1) {
      assertRefused(s"beyond maxIter $epochs")(estimator().setMaxIter(epochs).fit(data))
    }
    for (change <- Seq[Array[Double] => Array[Double]](_.reverse, _.map(-_))) {
      val changed = udf((x: Vector) => Vectors.dense(change(x.toArray))).apply(col("features"))
      assertRefused("other rows")(estimator().fit(data.withColumn("features", changed)))
    }
    assertRefused("had 130 training rows, not 20")(estimator().fit(data.limit(20)))
    assertRefused("other rows")(estimator().fit(data.withColumn("label", lit(2) - col("label"))))
    assert(bits(estimator().fit(data.repartition(3))) == bits(expected))
    val file = Paths.get(path, files(path).head)
    Files.write(file, Files.readAllBytes(file).dropRight(1))
    assertRefused("ends too soon")(estimator().fit(data))
  }

  test("the error for a damaged checkpoint correctly says what deleting it will do") {
    val path = newPath()
    def fit(epochs: Int) = adam().setMaxIter(epochs).setCheckpointPath(path).fit(data)
    def file(number: Int) = Paths.get(path, s"checkpoint-$number.safetensors")
    fit(1)
    val first = Files.readAllBytes(file(1))
    val expected = bits(fit(2))
    val whole = Files.readAllBytes(file(2))
    val flipped = whole.updated(whole.length - 1, (whole.last ^ 1).toByte)
    val cut = Seq(0, 5, 50, whole.length - 1).map(whole.take(_))
    for (damaged <- cut :+ new Array[Byte](whole.length) :+ flipped) {
      Files.write(file(2), damaged)
      assertRefused("checkpoint-2", "Delete it, and the same call starts anew")(fit(2))
    }
    Files.write(file(1), first)
    assertRefused("Delete it", "resumes from the one before, checkpoint-1")(fit(2))
    Files.write(file(2), whole)
    fit(3)
    assert(files(path) == Seq("checkpoint-3.safetensors"))
    Files.move(file(3), file(2))
    Files.write(file(1), first)
    Files.delete(file(2))
    assert(bits(fit(2)) == expected)
  }

  test("checkpoints leave the user's files in their folder alone") {
    val path = newPath()
    def fit(epochs: Int) = adam().setMaxIter(epochs).setCheckpointPath(path).fit(data)
    val model = fit(1)
    model.saveWeights(s"$path/checkpoint-0.safetensors")
    val others = Seq("notes.txt", "checkpoint-1.safetensors.download.part")
    for (name <- others) Files.write(Paths.get(path, name), Array[Byte](1))
    fit(2)
    assert(files(path).toSet == others.toSet ++ Set(0, 2).map(n => s"checkpoint-$n.safetensors"))
    model.saveWeights(s"$path/checkpoint-500.safetensors")
    assertRefused("checkpoint-500", "not a Firesteel checkpoint")(fit(3))
  }
}

/** A layer that fails once it has seen a given number of training batches. */
object FailingLayer extends Passing {
  val batchesLeft = new AtomicInteger

  override def forward(input: DenseTensor, training: Boolean): Unit =
    require(!training || batchesLeft.decrementAndGet() >= 0, "blown")
}
