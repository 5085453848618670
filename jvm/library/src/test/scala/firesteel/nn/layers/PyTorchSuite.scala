package firesteel.nn.layers

import java.nio.file.{Files, Paths}

import firesteel.models
import firesteel.nn.{
  AvgPool2d,
  BatchNorm,
  Concat,
  Conv2d,
  DenseTensor,
  Dropout,
  Flatten,
  GELU,
  GlobalAvgPool2d,
  Identity,
  LeakyReLU,
  Linear,
  LocalResponseNorm,
  Loss,
  MaxPool2d,
  Mish,
  Module,
  Network,
  NetworkChecks,
  Precision,
  ReLU,
  SELU,
  Sequential,
  Shape,
  Sigmoid,
  SiLU,
  Slice,
  Softmax,
  Tanh
}
import firesteel.nn.io.{Safetensors, SafetensorsReader}
import firesteel.nn.tensors.Values

/** Against what `scripts/fixtures/make_fixtures.py` recorded from PyTorch. */
class PyTorchSuite extends NetworkChecks {
  private val image = Shape(3, 7, 6)
  private val tolerances = Seq(Precision.Double -> 1e-12, Precision.Float -> 2e-5)

  private val convWithOptions =
    Conv2d(
      6,
      (3, 2),
      stride = (2, 1),
      padding = (1, 2),
      dilation = (1, 2),
      groups = 2,
      bias = false)

  private val nested = Sequential(
    Concat(Sequential(Conv2d(2, 3, padding = 1), BatchNorm(), Tanh()), MaxPool2d(3, 1, 1)),
    Flatten(),
    Linear(2))

  private val cases = Seq[(String, Module, Shape)](
    ("linear", Linear(4), Shape(5)),
    ("conv", Conv2d(5, 3), image),
    ("conv_options", convWithOptions, Shape(4, 7, 5)),
    ("conv_one_channel", Conv2d(3, 5, stride = 2, padding = 2), Shape(1, 8, 7)),
    ("max_pool", MaxPool2d(2), image),
    ("max_pool_ceil", MaxPool2d(3, 2, 1, ceilMode = true), image),
    ("max_pool_last_window", MaxPool2d(2, 2, 1, ceilMode = true), Shape(2, 5, 3)),
    ("avg_pool", AvgPool2d((2, 3)), image),
    ("avg_pool_ceil", AvgPool2d(3, 2, 1, ceilMode = true), image),
    ("avg_pool_inside", AvgPool2d(3, 2, 1, ceilMode = true, countIncludePad = false), image),
    ("global_avg_pool", GlobalAvgPool2d(), image),
    ("batch_norm_images", BatchNorm(eps = 1e-3, momentum = 0.3), image),
    ("batch_norm_flat", BatchNorm(), Shape(5)),
    ("lrn", LocalResponseNorm(5), Shape(7, 2, 3)),
    ("lrn_even", LocalResponseNorm(4, alpha = 0.8, beta = 0.6, k = 2), Shape(7, 2, 3)),
    ("relu", ReLU(), Shape(20)),
    ("leaky_relu", LeakyReLU(), Shape(20)),
    ("leaky_relu_negative", Sequential(Linear(9), LeakyReLU(-0.5)), Shape(4)),
    ("sigmoid", Sigmoid(), Shape(20)),
    ("tanh", Tanh(), Shape(20)),
    ("gelu", GELU(), Shape(20)),
    ("silu", SiLU(), Shape(20)),
    ("mish", Mish(), Shape(20)),
    ("selu", SELU(), Shape(20)),
    ("softmax", Softmax(), Shape(20)),
    ("softmax_images", Softmax(), Shape(3, 2, 2)),
    ("dropout_none", Dropout(0), Shape(20)),
    ("flatten", Sequential(ReLU(), Flatten()), Shape(3, 2, 2)),
    ("identity", Identity(), Shape(3, 2, 2)),
    ("nested", nested, Shape(3, 4, 3)))

  /** Reading fails unless the file holds exactly these names and shapes. */
  private def fixture(name: String, tensors: Seq[(String, Shape)]): Map[String, Array[Double]] = {
    val vectors = tensors.map { case (key, shape) =>
      Safetensors.Flat(Seq(Slice(key, shape, 0)), Values.zeros(shape.size, Precision.Double))
    }
    val file = Paths.get(s"tests/fixtures/$name.safetensors")
    using(Files.newInputStream(file)) { in =>
      val reader = new SafetensorsReader(in, Files.size(file), name)
      reader.expectExactly(vectors.flatMap(_.slices))
      reader.fill(vectors)
    }
    vectors.map(vector => vector.slices.head.name -> vector.values.toDoubles).toMap
  }

  for ((name, module, shape) <- cases) {
    test(s"$name matches in output, gradients and state") {
      for ((precision, tolerance) <- tolerances) {
        using(Network(placed(module), shape, precision, inputGradient = true)) { network =>
          val before = Shape(3 +: shape.sizes: _*)
          val after = Shape(3 +: network.outputShapes.head.sizes: _*)
          val rows =
            Seq("x" -> before, "dx" -> before, "y" -> after, "dy" -> after, "inference" -> after)
          val learned =
            (network.parameters ++ network.stateSlices).map(slice => slice.name -> slice.shape)
          val gradients = network.parameters.map(slice => s"gradient.${slice.name}" -> slice.shape)
          val expected = fixture(name, rows ++ learned ++ gradients)
          def joined(slices: Seq[Slice], prefix: String = "") =
            slices.flatMap(slice => expected(prefix + slice.name)).toArray

          network.setWeights(joined(network.parameters))
          val x = DenseTensor(3, shape, expected("x"))
          val y = network.forward(x, training = true).toDense
          network.backward(DenseTensor(3, y.shape, expected("dy")))
          assertClose(y.values, expected("y"), tolerance)
          assertClose(network.inputGradient.values, expected("dx"), tolerance)
          assertClose(network.gradient, joined(network.parameters, "gradient."), tolerance)
          assertClose(network.state, joined(network.stateSlices), tolerance)
          assertClose(network.forward(x).toDense.values, expected("inference"), tolerance)
        }
      }
    }
  }

  test("each of those layers also matches finite differences") {
    val random = new scala.util.Random(5)
    for ((_, module, shape) <- cases :+ (("", Dropout(0.4), image))) {
      assertGradients(module, shape, 3, random)
    }
  }

  test("losses with row weights match, on flat rows and on images") {
    val losses = Map(
      "cross_entropy" -> Loss.CrossEntropy,
      "squared" -> Loss.SquaredError,
      "absolute" -> Loss.AbsoluteError,
      "huber" -> Loss.Huber(1.5))
    val inputs =
      Seq("x" -> Shape(4, 5), "target" -> Shape(4, 5), "labels" -> Shape(4), "weights" -> Shape(4))
    val results = losses.keys.flatMap(name => Seq(name -> Shape(1), s"$name.dx" -> Shape(4, 5)))
    val expected = fixture("losses", inputs ++ results)
    for ((name, loss) <- losses; (precision, tolerance) <- tolerances) {
      using(Network(Identity(), Shape(5), precision, inputGradient = true)) { network =>
        val target =
          if (loss == Loss.CrossEntropy) DenseTensor(4, Shape(1), expected("labels"))
          else DenseTensor(4, Shape(5), expected("target"))
        network.forward(DenseTensor(4, Shape(5), expected("x")), training = true)
        val value = network.backward(loss, target, expected("weights"))
        assertClose(Array(value), expected(name), tolerance)
        assertClose(network.inputGradient.values, expected(s"$name.dx"), tolerance)
      }
    }
    using(Network(Identity(), Shape(2, 2, 5), inputGradient = true)) { network =>
      val x = expected("x")
      val target = expected("target")
      network.forward(DenseTensor(1, Shape(2, 2, 5), x), training = true)
      network.backward(Loss.SquaredError, DenseTensor(1, Shape(2, 2, 5), target))
      assertClose(
        network.inputGradient.values,
        Array.tabulate(20)(i => (x(i) - target(i)) / 10),
        1e-6)
    }
  }

  private def pattern(length: Int) =
    Array.tabulate(length)(i => (i.toLong * i + 7L * i) % 1009 / 504.0f - 1).map(_.toDouble)
  private lazy val logits = fixture(
    "networks",
    Seq("resnet18" -> Shape(1, 1000), "lenet" -> Shape(4, 10), "googlenetV2" -> Shape(1, 1000)))

  test("ResNet-18 with the published weights gives PyTorch's logits") {
    using(Network(placed(models.resnet18()), Shape(3, 224, 224), numThreads = 2)) { network =>
      network.loadWeights(Paths.get("target/resnet18.safetensors"))
      val photo = DenseTensor(1, network.inputShape, pattern(3 * 224 * 224))
      val actual = network.forward(photo).toDense.values
      val differences = actual.zip(logits("resnet18")).map { case (ours, theirs) =>
        (ours - theirs).abs
      }
      val worst = differences.foldLeft(0.0)(_ max _)
      info(s"the largest difference is $worst")
      assert(worst < 1e-3)
    }
  }

  test("LeNet and GoogLeNet v2 are the networks that the benchmark gives PyTorch") {
    val networks = Seq(
      ("lenet", models.lenet(batchNorm = true), 4, Shape(1, 28, 28)),
      ("googlenetV2", models.googlenetV2(), 1, Shape(3, 224, 224)))
    for ((name, module, rows, shape) <- networks) {
      using(Network(placed(module), shape, Precision.Double, numThreads = 2)) { network =>
        val weights = network.parameters.map(slice => pattern(slice.shape.size).map(_ / 8))
        network.setWeights(Array.concat(weights: _*))
        val actual =
          network.forward(DenseTensor(rows, shape, pattern(rows * shape.size)), training = true)
        assertClose(actual.toDense.values, logits(name), 1e-8)
      }
    }
  }

  test("half, bfloat16 and single tensors are read") {
    val read = fixture("dtypes", Seq("half", "brain", "single").map(_ -> Shape(6)))
    val expected = Array(0, 1.5, -2, math.pow(2, -20), 1024, Double.NegativeInfinity)
    assert(read.values.forall(_.sameElements(expected)))
  }
}
