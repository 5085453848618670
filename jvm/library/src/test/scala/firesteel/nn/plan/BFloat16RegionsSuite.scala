package firesteel.nn.plan

import scala.util.Random

import firesteel.{Jvm, Suite}
import firesteel.models.ResNet
import firesteel.nn._
import firesteel.nn.tensors.ElementType
import firesteel.pretrained.families.EncoderConfig

/** Activations in bfloat16. They are emulated in a second JVM, so that any x86 CPU tests them. */
class BFloat16RegionsSuite extends Suite {
  private def run(environment: (String, String)*): Map[String, (String, Double)] = {
    val classpath = Jvm.jar +: Jvm.testJar +: Jvm.otherJars
    val (_, output) = Jvm.run(classpath, environment.toMap, "firesteel.nn.plan.EncoderJob")
    val results = output.linesIterator.map(_.split(' ')).collect {
      case Array("result", name, types, error) => name -> (types -> error.toDouble)
    }.toMap
    assert(results.size == EncoderJob.networks.size, output)
    results
  }

  private val isX86 = sys.props("os.arch") == "amd64"

  test("a network's body keeps bfloat16 as far as its pooling, and stays close to double") {
    val results = run("FIRESTEEL_MAX_ISA" -> "avx2", "FIRESTEEL_EMULATE_BFLOAT16" -> "1")
    // Each letter is an instruction: an operation on bfloat16 or floats, or a conversion to either.
    val expected = Map(
      "postNorm" -> "B{15,}fF",
      "preNorm" -> "B{15,}fF",
      "numbers" -> "fbB{8,}fF",
      "interrupted" -> "B{8,}fFbB{7,}fF",
      "perStep" -> "B{8,}fF",
      "recurrent" -> "fF+",
      // The stem, its pooling and the first block stay in float, and so does the head.
      "bottlenecks" -> "fF{6}bB{10}fF+",
      "depthwise" -> "fF{4}bB{6}fF+")
    for ((name, (types, error)) <- results) {
      assert(
        types.matches(if (isX86) expected(name) else "[fF]+"),
        s"$name has the instructions $types")
      assert(error < 0.02, name)
      if (isX86) assert(error > 1e-5, name)
    }
  }

  test("this CPU's own instructions are as close") {
    for ((name, (_, error)) <- run()) assert(error < 0.02, name)
  }

  test("int8 takes the wide convolutions after the first four, and stays close to double") {
    val module = Sequential(EncoderJob.networks("bottlenecks"): _*)
    val (shape, random) = (Shape(3, 32, 32), new Random(1))
    val input = DenseTensor(2, shape, Array.fill(2 * shape.size)(random.nextGaussian()))
    using(Network(module, shape, Precision.Double)) { exact =>
      using(Network(module, shape, Precision.Int8)) { narrow =>
        narrow.setWeights(exact.weights)
        val error = EncoderJob.relativeError(narrow, exact, input)
        assert(error > 1e-4 && error < 0.03)
        val operations = narrow.instructionTimings.head.program.instructions.flatMap(_.operation)
        val quantized = operations.map(_.group).filter(_.kernel.get.names.contains("int8"))
        val names = Seq("0.conv1", "0.conv2", "0.conv3", "0.downsample.0") ++
          Seq("1.conv1", "1.conv2", "1.conv3")
        assert(quantized.map(_.head.name) == names.map("layer2." + _))
      }
    }
  }

  test("a CPU without bfloat16 stores floats") {
    for ((name, (types, error)) <- run("FIRESTEEL_MAX_ISA" -> "portable")) {
      assert(types.matches("[fF]+") && error < 1e-5, s"$name has $types and an error of $error")
    }
  }
}

/** Prints each network's element types, and its relative error against the same in double. */
object EncoderJob {
  private def layers(depth: Int, preNorm: Boolean = false) =
    EncoderConfig(20, depth, 2, 70, GELU(), 1e-5, 0, 0, preNorm, layerScale = preNorm)
      .pooled(Seq(PooledSteps("mean")), training = false)

  private val embedding = Seq(Embedding(50, 20), PositionEmbedding(40))

  val networks: Map[String, Seq[Module]] = Map(
    "postNorm" -> (embedding ++ layers(2)),
    "preNorm" -> (embedding ++ layers(2, preNorm = true)),
    "numbers" -> (Linear(20) +: layers(1)),
    "interrupted" -> (embedding ++ Seq(layers(1).head.named("a"), Mish()) ++ layers(1)),
    "perStep" -> (embedding :+ layers(1).head :+ Linear(3)),
    "recurrent" -> Seq(GRU(8), Linear(8), GRU(8), LastStep()),
    "bottlenecks" -> ResNet.usual(Seq(2, 2), Some(1), planes = Seq(16, 64)).copy(stem = 8).body,
    "depthwise" -> (Seq.fill(5)(Conv2d(8, 1)) ++ Seq(
      Conv2d(8, 3, groups = 8),
      BatchNorm(),
      Hardswish(),
      SqueezeExcite(4),
      MaxPool2d(2),
      AvgPool2d(2),
      Conv2d(5, 3),
      GlobalAvgPool2d())))

  private val image = Shape(3, 64, 64)

  def relativeError(network: Network, exact: Network, input: Tensor): Double = {
    val (found, wanted) =
      (network.forward(input).toDense.values, exact.forward(input).toDense.values)
    val squares = wanted.zip(found).map { case (a, b) => (a - b) * (a - b) }.sum
    math.sqrt(squares / wanted.map(a => a * a).sum)
  }

  def main(args: Array[String]): Unit = for ((name, modules) <- networks) {
    val random = new Random(1)
    val lengths = Seq(0, 1, 40, 13, 27)
    val (input, shape) =
      if (modules.head.isInstanceOf[Embedding]) {
        IdTensor.bags(lengths.map(Array.fill(_)(random.nextInt(50))): _*) -> Shape(1)
      } else if (name == "bottlenecks" || name == "depthwise") {
        DenseTensor(2, image, Array.fill(2 * image.size)(random.nextGaussian())) -> image
      } else SequenceTensor(
        6,
        lengths.map(n => Array.fill(6 * n)(random.nextGaussian())): _*) -> Shape(6)
    val exact = Network(Sequential(modules: _*), shape, Precision.Double)
    val narrow = Network(Sequential(modules: _*), shape, Precision.BFloat16, numThreads = 2)
    narrow.setWeights(exact.weights)
    val error = relativeError(narrow, exact, input)
    val instructions =
      narrow.instructionTimings.head.program.instructions.filterNot(_.output.valueType.isIds)
    val types = instructions.map { instruction =>
      val letter = if (instruction.output.format.elementType == ElementType.BFloat16) "B" else "F"
      if (instruction.operation.isEmpty) letter.toLowerCase else letter
    }
    println(s"result $name ${types.mkString} $error")
  }
}
