package firesteel.models

import java.nio.file.Files

import scala.util.Random

import firesteel.{Firesteel, models}
import firesteel.nn.{
  BatchNorm,
  Concat,
  Conv2d,
  DenseTensor,
  Dropout,
  Flatten,
  Internals,
  Linear,
  Loss,
  MaxPool2d,
  Module,
  Moments,
  Network,
  NetworkChecks,
  Precision,
  ReLU,
  Sequential,
  Shape,
  Square,
  TrainableNetwork
}
import firesteel.nn.runtime.UpdateRule

class ModelsSuite extends NetworkChecks {
  private val random = new Random(2)
  private val digit = Shape(1, 28, 28)
  private val photo = Shape(3, 224, 224)

  test("the reference networks have the published parameter counts, and train a step") {
    val networks = Seq(
      (models.lenet(), digit, 431080),
      (models.lenet(batchNorm = true), digit, 431650),
      (models.alexnet(), Shape(3, 227, 227), 60965224),
      (models.googlenetV1(), photo, 6998552),
      (models.googlenetV2(), photo, 11204936),
      (models.resnet18(), photo, 11689512))
    for ((module, shape, count) <- networks) {
      using(Network(module, shape, numThreads = 2)) { network =>
        assert(network.parameters.map(_.shape.size).sum == count)
        val classes = network.forward(randomTensor(random, 2, shape), training = true).shape.size
        val loss = network.backward(Loss.CrossEntropy, DenseTensor(2, Shape(1), Array(3, 7)))
        assert((loss - math.log(classes.toDouble)).abs < 1)
      }
    }
  }

  test("GoogLeNet v2 is converted only as it enters") {
    val instructions =
      Internals.plan(models.googlenetV2(), photo, inputGradient = false).training.instructions
    assert(instructions.indices.filter(instructions(_).node.isEmpty) == Seq(0))
  }

  test("a network with a Scala layer in a Concat branch learns, and so does that layer") {
    val module = Sequential(
      Concat(Conv2d(2, 3, padding = 1), Square().named("own")),
      BatchNorm(),
      ReLU(),
      MaxPool2d(2),
      Flatten(),
      Dropout(0.1),
      Linear(2))
    using(Network(module, Shape(2, 4, 4))) { network =>
      val x = randomTensor(random, 16, Shape(2, 4, 4))
      val offset = network.parameters.find(_.name == "0.own.weight").get.offset
      val before = network.weights(offset)
      val trainable = new TrainableNetwork(network)
      val optimiser = new trainable.Updater(UpdateRule.sgd(momentum = 0.9))
      val losses = (1L to 80L).map { step =>
        network.forward(x, training = true)
        val labels = DenseTensor(16, Shape(1), Array.tabulate(16)(_ % 2.0))
        val loss = network.backward(Loss.CrossEntropy, labels)
        optimiser.step(0.05, step)
        loss
      }
      assert(losses.last < losses.head / 10 && network.weights(offset) != before)
    }
  }

  test("dropout repeats by the network's seed, and differs between passes and layers") {
    val ones = DenseTensor.zeros(1, Shape(64)).map(_ => 1)
    def masks(seed: Long) =
      using(Network(Concat(Dropout(), Dropout()), Shape(64), seed = seed)) { network =>
        def pass() = network.forward(ones, training = true).toDense.values.toSeq.grouped(64).toSeq
        pass() ++ pass()
      }
    assert(masks(1) == masks(1) && (masks(1) ++ masks(2)).distinct.length == 8)
  }

  test("batch norm can keep the moments of exactly the latest epoch") {
    using(Network(BatchNorm(moments = Moments.Batches), Shape(1), Precision.Double)) { network =>
      def train(values: Double*) =
        network.forward(DenseTensor(values.length, Shape(1), values.toArray), training = true)
      train(100, 300)
      network.startEpoch()
      assert(
        network.state.take(2) === Array(200.0, 20000.0),
        "the moments serve until new ones come")
      train(1, 2, 3)
      train(6)
      assertClose(network.state.take(2), Array(3, 14.0 / 3), 1e-14)
    }
  }

  test("weights and moments go through a file, and a file that does not fit changes nothing") {
    val file = scratch.resolve("lenet.safetensors")
    val x = randomTensor(random, 3, digit)
    val byBatches = models.lenet(batchNorm = true, moments = Moments.Batches)
    val expected = using(Network(byBatches, digit, seed = 1)) { network =>
      network.forward(x, training = true)
      network.saveWeights(file)
      network.forward(x).toDense.values
    }
    assert(scratch.toFile.list().toSeq == Seq("lenet.safetensors"))
    using(Network(models.lenet(batchNorm = true), digit, seed = 2)) { network =>
      network.loadWeights(file)
      assertClose(network.forward(x).toDense.values, expected, 1e-5)
    }
    def refused(module: Module, fragments: String*) =
      using(Network(module, digit)) { network =>
        val before = network.weights
        assertRefused(fragments: _*)(network.loadWeights(file))
        assert(network.weights.sameElements(before))
      }
    refused(models.lenet(), "lacks '0.bias'", "no place for '1.bias'")
    refused(
      models.lenet(classes = 7, batchNorm = true),
      "'12.weight' has shape [10, 500]",
      "needs [7, 500]")
    Files.write(file, Files.readAllBytes(file).dropRight(4))
    refused(models.lenet(batchNorm = true), "ends too soon")
  }

  test("describe shows each step, and about the memory that a batch takes") {
    val module = models.lenet(batchNorm = true)
    val lines = module.describe(digit, batchSize = 256).split('\n').map(_.trim.split("  +").toSeq)
    assert(lines(1) == Seq("(convert from the heap)", "[1, 28, 28]", "row-major"))
    assert(
      lines(3) ==
        Seq("1", "BatchNorm + ReLU + MaxPool2d", "[20, 12, 12]", "40", "native", "channels-last"))
    assert(lines.init.last.head == "Parameters: 431,650. Conversions: 2. Fusions: 3.")
    val stated = "([0-9.]+) MiB".r.findAllMatchIn(lines.last.head).map(_.group(1).toDouble).toSeq
    for ((training, mebibytes) <- Seq(true, false).zip(stated)) {
      using(Network(module, digit)) { network =>
        network.forward(DenseTensor.zeros(256, digit), training)
        if (training) network.backward(Loss.CrossEntropy, DenseTensor.zeros(256, Shape(1)))
        assert((Firesteel.liveBytes / 1048576.0 / mebibytes - 1).abs < 0.1, s"training: $training")
      }
    }
    assert(stated.length == 2)
  }

  test("the timing report has each step's time since it was reset") {
    using(Network(models.lenet(), digit)) { network =>
      def row(name: String) =
        network.timings.split('\n').map(_.split("  +").toSeq).find(_.head == name).get
      network.forward(DenseTensor.zeros(32, digit))
      assert(row("3")(1) == "Conv2d + ReLU")
      assert(row("3")(2) != "0.00")
      assert(row("3")(3) == "0.00")
      assert(row("Total").last == "100.0%")
      network.resetTimings()
      assert(row("3")(2) == "0.00")
    }
  }
}
