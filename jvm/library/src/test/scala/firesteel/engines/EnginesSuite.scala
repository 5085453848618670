package firesteel.engines

import java.io.File
import java.nio.file.{Files, Paths}

import scala.sys.process._
import scala.util.Try

import firesteel.{Jvm, models, SparkSuite}
import firesteel.ml.NetworkClassificationModel
import firesteel.nn._
import firesteel.nn.io.ModuleJson
import firesteel.nn.plan.Program

class EnginesSuite extends SparkSuite {
  private val photo = Shape(3, 224, 224)

  private def instructions(module: Module, shape: Shape, precision: Precision = Precision.Float) =
    Program(Internals.plan(module, shape, false), true, precision).instructions

  test("oneDNN's layers pass its own layouts along, through Concat and Graph") {
    for (module <- Seq(models.googlenetV2(), models.resnet18())) {
      val body =
        instructions(module.on(Engine.OneDnn), photo).tail.takeWhile(_.output.shape.pixels > 1)
      assert(body.length > 40 && body.forall(_.operation.exists(_.engine == Engine.OneDnn)))
      info(s"in ${body.map(_.output.format.layout).distinct.mkString(", ")}")
    }
  }

  test("a layer's own engine wins, and what an engine lacks runs on native") {
    val module = Sequential(
      Conv2d(8, 3),
      Tanh(),
      Conv2d(8, 1).named("own").on(Engine.Mkl),
      ReLU(),
      Square(),
      LocalResponseNorm(4),
      MaxPool2d(2).on(Engine.Mkl)).on(Engine.OneDnn)
    def engines(precision: Precision) =
      module
        .describe(Shape(3, 6, 6), 1, precision)
        .split('\n')
        .map(_.split("  +"))
        .filter(row => row.length > 4 && row.head.nonEmpty)
        .tail
        .map(row => s"${row.head} ${row.init.last}")
        .mkString(", ")
    assert(
      engines(Precision.Float) ==
        "0 onednn, 1 native, own mkl, 3 onednn, 4 scala, 5 native, 6 native")
    assert(engines(Precision.Double) == "0 native, own mkl, 3 native, 4 scala, 5 native, 6 native")
    assert(module.engine == Engine.Mixed && Linear(1).on(Engine.Mkl).engine == Engine.Mkl)
    assert(ModuleJson.decode(ModuleJson.encode(module)) == module)
    assertRefused("native, mkl, onednn", "'scala'")(Linear(1).on(Engine.Scala))
  }

  test("a model trained on one engine is saved without it, and scores on every other") {
    val data = blobs(60, 41)
    val network = Sequential(Linear(8).on(Engine.Mkl), BatchNorm(), ReLU(), Linear(3))
    val models = Engine.choices.map { engine =>
      adam().setNetwork(network).setEngine(engine.name).fit(data)
    }
    val expected = column(models.head.transform(data), "rawPrediction")
    assert(models.last.describe.contains("onednn"))
    val path = saved(models.last)
    val metadata = Files.readString(Paths.get(path, "metadata", "part-00000"))
    assert(!metadata.contains("\"engine\""))
    val loaded = NetworkClassificationModel.load(path)
    assert(loaded.getEngine == "native" && loaded.getNetwork.engine == Engine.Native)
    val actual = column(models.last.transform(data), "rawPrediction")
    for (engine <- Engine.choices) {
      assertClose(
        column(loaded.setEngine(engine.name).transform(data), "rawPrediction"),
        actual,
        1e-5)
    }
    // Adam magnifies the rounding in the gradient of a bias before batch norm, which is zero.
    assertClose(actual, expected, 0.1)
  }

  test(
    "the drop-in on MKL in double gives Spark's weights, and a checkpoint resumes on another engine") {
    val data = blobs(50, 30)
    val path = newPath()
    ours().setEngine("mkl").setMaxIter(3).setCheckpointPath(path).fit(data)
    val resumed = ours().setEngine("onednn").setCheckpointPath(path).fit(data)
    assertClose(resumed.weights.toArray, theirs().fit(data).weights.toArray, 1e-9)
  }

  private def probe(environment: (String, String)*) = {
    val classpath = Jvm.jar +: Jvm.testJar +: Jvm.otherJars
    val (_, output) = Jvm.run(classpath, environment.toMap, "firesteel.engines.Probe")
    output
  }

  test("the libraries keep to numThreads, whatever their own settings say") {
    val output = probe("OMP_NUM_THREADS" -> "7", "MKL_NUM_THREADS" -> "7", "OMP_DYNAMIC" -> "true")
    for (line <- Seq("mkl 1 Success(0)", "mkl 3 Success(2)", "onednn 1 Success(0)")) {
      assert(output.contains(line), output)
    }
    // OpenMP's two. Our own two are still there from the network before.
    assert(output.contains("onednn 3 Success(2)"), output)
  }

  test("a library that is missing, or of another version, is named with what was tried") {
    val source = Files.writeString(
      scratch.resolve("old.c"),
      "int version[8] = {2, 7}; int *dnnl_version(void) { return version; }")
    assert(Seq("cc", "-shared", "-fPIC", s"$source", "-o", s"$scratch/libdnnl.so").! == 0)
    val lines = probe("FIRESTEEL_LIBRARY_PATH" -> s"/no such folder:$scratch").split('\n')
    def says(engine: String, fragments: String*) =
      assert(
        lines.count(line => line.startsWith(engine) && fragments.forall(line.contains)) == 2,
        lines.mkString("\n"))
    says("mkl", "'/no such folder/libmkl_rt.so.2'", "conda-forge mkl", "spark.executorEnv.")
    says("onednn", "needs oneDNN 3", s"'$scratch/libdnnl.so' (it is version 2.7)")
  }

  for (missing <- Seq("def|mc|avx", "core", "sequential")) {
    test(s"an MKL that lacks libmkl_($missing) is refused, and the JVM lives") {
      val folder = Files.createTempDirectory(scratch, "mkl")
      val installed = sys.env("FIRESTEEL_LIBRARY_PATH").split(':').flatMap(new File(_).listFiles)
      for (file <- installed if file.getName.matches(s"libmkl_(?!$missing).*")) {
        Files.createSymbolicLink(folder.resolve(file.getName), file.toPath)
      }
      val output = probe("FIRESTEEL_LIBRARY_PATH" -> folder.toString)
      val refusal = s"mkl . Failure.*'$folder/libmkl_rt.so.3' \\(it cannot load one of its own".r
      assert(refusal.findAllIn(output).length == 2 && output.contains("onednn 3"), output)
    }
  }
}

/** Prints the threads that a training step starts on each engine. */
object Probe {
  // A native thread inherits its maker's name, and the JVM's own threads have others.
  private def running = {
    val threads = new File("/proc/self/task").listFiles.filter { task =>
      val comm = Try(Files.readString(task.toPath.resolve("comm"))).toOption
      comm.exists(name => Seq("java", "firesteel", "openmp").exists(name.startsWith))
    }
    threads.map(_.getName).toSet
  }

  def main(args: Array[String]): Unit =
    for (engine <- Engine.choices.tail; threads <- Seq(1, 3)) {
      val started = Try {
        val before = running
        val shape = Shape(32, 24, 24)
        val network = Network(Conv2d(64, 3).on(engine), shape, numThreads = threads)
        try {
          network.backward(network.forward(DenseTensor.zeros(32, shape), training = true).toDense)
          running.diff(before).size
        } finally network.close()
      }
      println(s"$engine $threads $started")
    }
}
