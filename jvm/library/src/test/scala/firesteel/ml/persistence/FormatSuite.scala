package firesteel.ml.persistence

import java.io.{File, IOException}
import java.nio.file.{Files, Path, Paths}

import scala.util.{Failure, Random, Try}

import com.fasterxml.jackson.databind.ObjectMapper
import org.apache.commons.io.FileUtils
import org.apache.spark.ml.util.MLReadable
import org.apache.spark.ml.{Estimator, Transformer}

import firesteel.data.{ImageResizer, Preparation}
import firesteel.ml.{
  DeepBeliefNetwork,
  DeepBeliefNetworkModel,
  ImageClassificationModel,
  ImageClassifier,
  ImageEmbedder,
  MultilayerPerceptronClassificationModel,
  MultilayerPerceptronClassifier,
  MultilayerPerceptronRegressionModel,
  MultilayerPerceptronRegressor,
  NetworkClassificationModel,
  NetworkClassifier,
  NetworkRegressionModel,
  NetworkRegressor,
  RestrictedBoltzmannMachine,
  RestrictedBoltzmannMachineModel,
  NeuralModel,
  TabularClassificationModel,
  TabularClassifier,
  TabularRegressionModel,
  TabularRegressor,
  TextClassificationModel,
  TextClassifier,
  TextEmbedder,
  TrainingListener
}
import firesteel.ml.params.JavaMaps
import firesteel.nn._
import firesteel.nn.io.{ModuleJson, SafetensorsReader}
import firesteel.nn.tensors.Values
import firesteel.pretrained.PublishedSuite
import firesteel.train.checkpoint.{Checkpoints, CheckpointSettings, Snapshot}
import firesteel.train.transfer.Scratch

/** Saved models and checkpoints of earlier formats still open, and damaged files are refused. */
class FormatSuite extends PublishedSuite {
  private val models = Seq[(String, MLReadable[_ <: Transformer])](
    "MultilayerPerceptronClassificationModel" -> MultilayerPerceptronClassificationModel,
    "NetworkClassificationModel" -> NetworkClassificationModel,
    "MultilayerPerceptronRegressionModel" -> MultilayerPerceptronRegressionModel,
    "NetworkRegressionModel" -> NetworkRegressionModel)

  private def assertRecorded(
      name: String,
      model: Transformer,
      tolerance: Double,
      format: Int = 1) = {
    val text = Files.readString(Paths.get(Release.folder(format), s"$name.txt"))
    val data =
      if (format == 1) Release.rows(spark, 1)
      else if (name.startsWith("Tabular")) Release.cells(spark)
      else if (name.startsWith("Series")) Release.series(spark)
      else if (name.contains("Boltzmann") || name.contains("Belief")) Release.shares(spark)
      else if (name.startsWith("Network")) Release.ratings(spark, 1)
      else Release.documents(spark)
    assertClose(Release.outputs(model, data), text.split('\n').map(_.toDouble), tolerance)
  }

  private def set(stage: Estimator[_]) =
    stage.params
      .map(param => stage.getParam(param.name))
      .flatMap(param => stage.get(param).map(param.name -> param.jsonEncode(_)))
      .toMap

  private def copied(name: String, format: Int = 1) = {
    val path = newPath()
    FileUtils.copyDirectory(new File(Release.folder(format), name), new File(path))
    path
  }

  test("each kind of model opens, and predicts as it did") {
    for ((name, reader) <- models) {
      assertRecorded(name, reader.load(s"${Release.folder(1)}/$name"), 1e-5)
    }
  }

  test("each kind of estimator opens with its params") {
    val readers = Seq[MLReadable[_ <: Estimator[_]]](
      MultilayerPerceptronClassifier,
      NetworkClassifier,
      MultilayerPerceptronRegressor,
      NetworkRegressor)
    for ((reader, expected) <- readers.zip(Release.estimators)) {
      val loaded = reader.load(s"${Release.folder(1)}/${expected.getClass.getSimpleName}")
      assert(set(loaded) == set(expected))
    }
  }

  test("checkpoints resume, to the models that their fits made") {
    val data = Release.rows(spark, 1)
    val epochs = Seq.newBuilder[Int]
    val listener: TrainingListener = report => epochs += report.epoch
    assertRecorded(
      "MultilayerPerceptronClassificationModel",
      Release.quasiNewton.setCheckpointPath(copied("l-bfgs")).addListener(listener).fit(data),
      1e-9)
    // Adam magnifies rounding, which differs between CPUs.
    assertRecorded(
      "NetworkClassificationModel",
      Release.inRounds.setCheckpointPath(copied("adam")).addListener(listener).fit(data),
      0.02)
    assert(epochs.result() == Seq(3, 3))
  }

  test("the models and estimators of format 2 open, and its checkpoint resumes") {
    val folder = Release.folder(2)
    for ((name, reader) <- models if name.startsWith("Network")) {
      assertRecorded(name, reader.load(s"$folder/$name"), 1e-5, format = 2)
    }
    assert(set(NetworkRegressor.load(s"$folder/NetworkRegressor")) == set(Release.towers))
    assert(set(NetworkClassifier.load(s"$folder/NetworkClassifier")) == set(Release.severalLabels))
    val epochs = Seq.newBuilder[Int]
    val resumed = Release.towers
      .setCheckpointPath(copied("adam", format = 2))
      .addListener(epochs += _.epoch)
      .fit(Release.ratings(spark, 1))
    assertRecorded("NetworkRegressionModel", resumed, 1e-3, format = 2)
    assert(epochs.result() == Seq(3))
  }

  test("a recurrent model of format 2 opens, and its checkpoint in slices resumes") {
    val (name, epochs) = ("SeriesNetworkRegressionModel", Seq.newBuilder[Int])
    assertRecorded(
      name,
      NetworkRegressionModel.load(s"${Release.folder(2)}/$name"),
      1e-5,
      format = 2)
    val resumed = Release.ofSeries
      .setCheckpointPath(copied("slices", format = 2))
      .addListener(epochs += _.epoch)
      .fit(Release.series(spark))
    assertRecorded(name, resumed, 5e-3, format = 2)
    assert(epochs.result() == Seq(3))
  }

  test("the belief stages of format 2 open") {
    def path(name: String) = s"${Release.folder(2)}/$name"
    val readers = Seq[(String, MLReadable[_ <: Transformer])](
      "RestrictedBoltzmannMachineModel" -> RestrictedBoltzmannMachineModel,
      "DeepBeliefNetworkModel" -> DeepBeliefNetworkModel)
    for ((name, reader) <- readers) assertRecorded(name, reader.load(path(name)), 1e-5, format = 2)
    val estimators = Seq[Estimator[_]](
      RestrictedBoltzmannMachine.load(path("RestrictedBoltzmannMachine")),
      DeepBeliefNetwork.load(path("DeepBeliefNetwork")))
    assert(estimators.map(set) == Release.beliefs.map(set))
  }

  test("the tabular stages of format 2 open") {
    val folder = Release.folder(2)
    val readers = Seq[(String, MLReadable[_ <: Transformer])](
      "TabularClassificationModel" -> TabularClassificationModel,
      "TabularRegressionModel" -> TabularRegressionModel)
    for ((name, reader) <- readers) {
      assertRecorded(name, reader.load(s"$folder/$name"), 1e-5, format = 2)
    }
    assert(set(TabularClassifier.load(s"$folder/TabularClassifier")) == set(Release.ofCells(0)))
    assert(set(TabularRegressor.load(s"$folder/TabularRegressor")) == set(Release.ofCells(1)))
  }

  test("a tabular checkpoint of format 2 resumes") {
    val (data, epochs) = (Release.cells(spark), Seq.newBuilder[Int])
    val resumed = Release.steadyOnCells.setCheckpointPath(copied(
      "cells",
      format = 2)).addListener(epochs += _.epoch).fit(data)
    assert(epochs.result() == Seq(3))
    assertClose(
      Release.outputs(resumed, data),
      Release.outputs(Release.steadyOnCells.fit(data), data),
      0.02)
  }

  test("the stages of published models open from format 2, and every family names its weights as it did") {
    val folder = Release.folder(2)
    val readers = Seq[(String, MLReadable[_ <: Transformer])](
      "TextEmbedder" -> TextEmbedder,
      "ImageEmbedder" -> ImageEmbedder,
      "TextClassificationModel" -> TextClassificationModel,
      "ImageClassificationModel" -> ImageClassificationModel)
    for ((name, reader) <- readers) {
      assertRecorded(name, reader.load(s"$folder/$name"), 1e-5, format = 2)
    }
    assert(set(TextClassifier.load(s"$folder/TextClassifier")) == set(Release.ofTexts))
    assert(set(ImageClassifier.load(s"$folder/ImageClassifier")) == set(Release.ofImages))
    assert(Release.weightNames(tiny) == Files.readString(Paths.get(folder, "weight-names.txt")))
  }

  test("a checkpoint from before a layer gained an option resumes, at that option's default") {
    val data = blobs(20)
    def estimator(bias: Boolean) = adam().setNetwork(Linear(3, bias))
    val path = newPath()
    estimator(bias = true).setMaxIter(1).setCheckpointPath(path).fit(data)
    val file = s"$path/checkpoint-1.safetensors"
    val saved = new ObjectMapper().readValue(
      WeightFiles.read(spark, file)(_.metadata("settings").get),
      classOf[java.util.Map[String, String]])
    val snapshot = Snapshot(WeightFiles.read(spark, file)(_.readAll()))
    val earlier =
      JavaMaps.toScala(saved) + ("network" -> """{"type":"Linear","options":{"outputs":3}}""")
    assert(earlier("network") != saved.get("network"))
    val old = Files.createDirectory(Paths.get(newPath())).toString
    new Checkpoints(
      old,
      WeightFiles.fileSystem(spark, old),
      new CheckpointSettings(earlier, (_, text) => text))
      .save(snapshot)

    assertRefused("its network")(estimator(bias = false).setCheckpointPath(old).fit(data))
    val epochs = Seq.newBuilder[Int]
    val resumed =
      estimator(bias = true).setCheckpointPath(old).addListener(epochs += _.epoch).fit(data)
    assert(epochs.result() == Seq(2) && bits(resumed) == bits(estimator(bias = true).fit(data)))
  }

  private val trials = sys.props.getOrElse("firesteel.test.fuzz", "300").toInt
  private val random = new Random(20)
  private val tokens = Seq(
    "0",
    "-1",
    "1e400",
    "2147483647",
    "99999999999999999999",
    "0.5",
    "null",
    "[]",
    "{}",
    "\"\"",
    "true",
    "[[1]]")

  private def mutated(bytes: Array[Byte]): Array[Byte] = {
    val at = random.nextInt(bytes.length)
    val text = new String(bytes, "ISO-8859-1")
    val jsonValue = """(?<=[:\[,])(-?\d[\d.E-]*|"[^"]*"(?!:)|true|false|\[[\d,]*\])""".r
    lazy val values = jsonValue.findAllMatchIn(text).toVector
    random.nextInt(6) match {
      case 0 => bytes.take(at)
      case 1 => bytes.updated(at, (bytes(at) ^ 1 << random.nextInt(8)).toByte)
      case 2 =>
        bytes.patch(at, Array.fill(random.nextInt(9))(random.nextInt().toByte), random.nextInt(9))
      case _ if values.isEmpty => bytes.updated(at % 64, random.nextInt().toByte)
      case _ =>
        // Padded where it is shorter, so that a header keeps its length.
        val value = values(random.nextInt(values.length))
        val other =
          if (random.nextInt(3) == 0) values(random.nextInt(values.length)).matched
          else tokens(random.nextInt(tokens.length))
        text
          .patch(value.start, other.padTo(value.matched.length, ' '), value.matched.length)
          .getBytes("ISO-8859-1")
    }
  }

  private def isFiresteelError(failure: Throwable): Boolean = failure match {
    case _: IOException | _: IllegalArgumentException | _: IllegalStateException =>
      failure.getStackTrace.take(2).exists(_.getClassName.startsWith("firesteel."))
    case _ => false
  }

  /**
   * Damages a file in many random ways. Each result must be read, or refused with one of our own
   * errors.
   */
  private def fuzz(original: Array[Byte])(read: Array[Byte] => Any): Unit = {
    read(original)
    val refused = (1 to trials).count { trial =>
      val bytes = mutated(original)
      Try(read(bytes)) match {
        case Failure(refusal) if isFiresteelError(refusal) => true
        case Failure(other) => fail(s"Trial $trial: ${new String(bytes).take(3000)}", other)
        case _ => false
      }
    }
    info(s"$refused of $trials refused")
    assert(refused > trials / 10)
  }

  private def fuzzFile(file: Path)(read: => Any) =
    fuzz(Files.readAllBytes(file)) { bytes =>
      Files.write(file, bytes)
      read
    }

  for ((name, reader) <- models.tail; file <- Seq("weights.safetensors", "metadata/part-00000")) {
    test(s"a $name with a damaged $file is refused, or has its own weights") {
      def weights(path: String) = bits(reader.load(path).asInstanceOf[NeuralModel[_, _]])
      val path = copied(name)
      val expected = weights(s"${Release.folder(1)}/$name")
      fuzzFile(Paths.get(path, file))(assert(weights(path) == expected))
    }
  }

  test("a damaged checkpoint is refused, or is the one that was saved") {
    val path = newPath()
    val snapshot = Snapshot()
      .add("a", Array(1.0, 2.0))
      .add("b", Values(Array(3.0), Precision.Float))
    def folder =
      new Checkpoints(
        path,
        WeightFiles.fileSystem(spark, path),
        new CheckpointSettings(Map("seed" -> "1"), (_, text) => text))
    folder.latest(new Scratch(0))
    folder.save(snapshot)
    def contents(snapshot: Snapshot) =
      snapshot.vectors.map { case (name, values) => name -> values.onHeap.toDoubles.toSeq }
    fuzzFile(Paths.get(path, "checkpoint-1.safetensors")) {
      assert(contents(folder.latest(new Scratch(0)).get) == contents(snapshot))
    }
  }

  test("damaged safetensors from PyTorch are read or refused") {
    for (name <- Seq("dtypes", "nested")) {
      fuzz(Files.readAllBytes(Paths.get(s"tests/fixtures/$name.safetensors"))) { bytes =>
        val in = new java.io.ByteArrayInputStream(bytes)
        new SafetensorsReader(in, bytes.length.toLong, name).readAll()
      }
    }
  }

  test("a damaged network description is refused, or describes a network") {
    fuzz(ModuleJson.encode(Release.inRounds.getNetwork).getBytes) { bytes =>
      ModuleJson.decode(new String(bytes)).describe(Shape(2, 3, 3))
    }
  }

  test("a damaged image is decoded or refused") {
    for (format <- Seq("png", "jpg", "gif", "bmp", "tiff")) {
      val image = new java.awt.image.BufferedImage(9, 7, 1)
      val out = new java.io.ByteArrayOutputStream
      for (x <- 0 until 9; y <- 0 until 7) image.setRGB(x, y, random.nextInt())
      assert(javax.imageio.ImageIO.write(image, format, out))
      val fitting = new ImageResizer(Preparation(Shape(3, 4, 4), "inputShape", "crop"))
      fuzz(out.toByteArray)(fitting.ofFile(_, None))
    }
  }
}
