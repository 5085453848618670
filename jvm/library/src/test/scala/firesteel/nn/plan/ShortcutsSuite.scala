package firesteel.nn.plan

import scala.util.Random

import org.apache.logging.log4j.Level
import org.apache.logging.log4j.core.config.Configurator
import org.apache.spark.ml.linalg.Vectors

import firesteel.{Firesteel, Jvm}
import firesteel.data.Blocks
import firesteel.nn.{
  AvgPool2d,
  BatchNorm,
  Concat,
  Conv2d,
  DenseTensor,
  Engine,
  GlobalAvgPool2d,
  Graph,
  Identity,
  Internals,
  LeakyReLU,
  Linear,
  MaxPool2d,
  Module,
  Network,
  NetworkChecks,
  Precision,
  ReLU,
  Sequential,
  Shape,
  Sigmoid,
  Square,
  Tanh,
  Tensor
}
import firesteel.nn.io.NetworkWeights
import firesteel.nn.tensors.Values

/** What the planner and the kernels leave out to save time or memory changes no result. */
class ShortcutsSuite extends NetworkChecks {
  private val random = new Random(8)

  private def sparseRows(rows: Int, width: Int, precision: Precision) = {
    val vectors = IndexedSeq.tabulate(rows) { row =>
      val places = Seq.fill(row % 7)(random.nextInt(width)).distinct
      Vectors.sparse(width, places.map(_ -> random.nextGaussian()))
    }
    Blocks.stack(vectors, Shape(width), precision)
  }

  test("sparse rows give what their dense form gives, in turns with dense ones") {
    val modules = Seq(
      Sequential(Linear(9), Sigmoid(), Linear(3)),
      Sequential(Linear(20, bias = false), BatchNorm(), ReLU()),
      Concat(Linear(2), Linear(3)),
      Sequential(Tanh(), Linear(2)))
    val tolerances = Seq(Precision.Float -> 1e-5, Precision.Double -> 1e-13)
    for (module <- modules; (precision, tolerance) <- tolerances) {
      using(Network(module, Shape(500), precision, numThreads = 2)) { network =>
        for (rows <- Seq(1, 700, 5)) {
          val x = sparseRows(rows, 500, precision)
          val state = network.state
          val slope = randomTensor(random, rows, network.outputShapes.head)
          def results(input: Tensor) = {
            network.setState(state)
            network.zeroGradient()
            val outputs = Seq(false, true).flatMap(network.forward(input, _).toDense.values)
            network.backward(slope)
            outputs.toArray ++ network.gradient
          }
          assertClose(results(x), results(x.toDense), tolerance)
        }
      }
    }
  }

  test("sparse rows take no memory for their width") {
    using(Network(Linear(1), Shape(1 << 18))) { network =>
      val x = sparseRows(900, 1 << 18, Precision.Float)
      network.backward(network.forward(x, training = true).toDense)
      assert(Firesteel.liveBytes < 2.2 * 4 * (1 << 18), "the weights and their gradient")
    }
  }

  test("blocks grow for a wide input only if it stays sparse, and shrink for a wide output") {
    def rows(module: Module) = {
      val plan = Internals.plan(module, Shape(1 << 22), false)
      Blocks.group(Iterator.range(0, 9999), plan, training = false)(_ => 0L).next().length
    }
    assert(rows(Linear(8)) == 960)
    val dense = Seq(
      Sequential(Linear(1), ReLU(), Linear(1 << 22)),
      Concat(Linear(8), Linear(8).on(Engine.Mkl)),
      Concat(Linear(8), Square()))
    assert(dense.map(rows).forall(_ < 8))
  }

  // The larger batch is past what the layer keeps for its backward pass.
  for (rows <- Seq(3, 8000)) {
    test(s"fused pooling of $rows rows follows weights of either sign or none, and passes NaN on") {
      val layers = Seq(BatchNorm(), LeakyReLU(0.3), MaxPool2d(3, 2, 1, ceilMode = true))
      val shape = Shape(11, 6, 5)
      val module = Sequential(layers: _*)
      val x = randomTensor(random, rows, shape)
      val weights = Array.tabulate(22)(_ % 3 - 1.0)
      def results(emitted: Seq[String]) = {
        val plan = Internals.plan(module, shape, true, emitted = emitted)
        assert(plan.training.instructions.length == 1 + emitted.length)
        using(new Network(module, plan, Precision.Double, 1, 0)) { network =>
          val drawn = NetworkWeights.initialised(plan.graph, Precision.Double, 0)
          network.loadValues(drawn.copy(weights = Values.of(weights)))
          val outputs = network.forwardAll(x, training = true).map(_.toDense)
          network.backward(outputs.init.map(_.map(_ => 0)) :+ outputs.last.map(_ + 2): _*)
          val spoilt = x.map(value => if (value == x.values(7)) Double.NaN else value)
          val trained = outputs.last.values ++ network.gradient ++ network.inputGradient.values
          val scored = network.forwardAll(spoilt).last.toDense.values
          trained ++ scored.map(value => if (value.isNaN) 1e3 else value)
        }
      }
      val fused = results(Seq("2"))
      val apart = results(Seq("0", "1", "2"))
      assert(fused.contains(1e3))
      assertClose(fused, apart, 1e-12)
    }
  }

  test(
    "inference folds batch norm into the layer before it, and training does not keep its output") {
    val block = Sequential(Conv2d(4, 1), BatchNorm(), ReLU())
    val plan = Internals.plan(Sequential(Seq.fill(20)(block): _*), Shape(4, 5, 5), false)
    assert(plan.inference.instructions.length == 1 + 20)
    assert(plan.training.buffers.rowElements <= (20 + 5) * 112)
  }

  private def lastKinds(program: Program) =
    program.instructions.last.nodes.map(_.operator.kind).mkString(" ")

  /** Compares with a plan that emits every layer's output, and so can fuse none. */
  private def assertSameApart(module: Module, shape: Shape, inputGradient: Boolean): Unit = {
    val x = randomTensor(random, 5, shape)
    def results(plan: Plan) = using(new Network(module, plan, Precision.Double, 2, 0)) { network =>
      network.loadValues(NetworkWeights.initialised(plan.graph, Precision.Double, 0))
      val scores = network.forwardAll(x).last.toDense.values
      val outputs = network.forwardAll(x, training = true).map(_.toDense)
      network.backward(outputs.init.map(_.map(_ => 0)) :+ outputs.last.map(_ + 2): _*)
      val toInput = if (inputGradient) network.inputGradient.values else Array.empty[Double]
      scores ++ outputs.last.values ++ network.gradient ++ toInput
    }
    val fused = Internals.plan(module, shape, inputGradient)
    val apart = Internals.plan(module, shape, inputGradient, emitted = fused.nodes.map(_.name))
    assert(Seq(apart.training, apart.inference).flatMap(_.instructions).forall(_.nodes.length <= 1))
    assertClose(results(fused), results(apart), 1e-12)
  }

  private def block(first: Module, branch: Seq[Module], shortcut: Module) = {
    val start = Graph.input.into(first)
    Graph(Graph.sum(start.into(branch: _*), start.into(shortcut)).into(ReLU()))
  }

  test("training adds a shortcut in the later of its sum's batch norms, and gives the same") {
    val normed = Seq(Conv2d(5, 3, 1, 1), BatchNorm())
    val start = Graph.input.into(Conv2d(5, 1))
    val modules = Seq(
      block(Conv2d(5, 1), normed, Identity()),
      block(Conv2d(4, 1), normed, Sequential(Conv2d(5, 1), BatchNorm())),
      Graph(Graph.sum(start, start.into(BatchNorm())).into(ReLU())),
      // Nothing before this shortcut is trained.
      block(Tanh(), Seq(Conv2d(3, 1), BatchNorm()), Identity()))
    val shape = Shape(3, 6, 5)
    for (module <- modules; inputGradient <- Seq(false, true)) {
      val fused = Internals.plan(module, shape, inputGradient)
      assert(lastKinds(fused.training) == "BatchNorm Sum ReLU")
      assertSameApart(module, shape, inputGradient)
    }
  }

  test(
    "a 1x1 convolution goes before the average pooling that keeps its size, and gives the same") {
    val shape = Shape(20, 6, 5)
    val counted = Seq(true, false).map(counts => AvgPool2d(3, 1, 1, countIncludePad = counts))
    val convolutions = Seq(Conv2d(19, 1), Conv2d(6, 1, groups = 2, bias = false))
    for (pooling <- counted; conv <- convolutions; inputGradient <- Seq(false, true)) {
      val branch = Sequential(pooling, conv, Tanh())
      val plan = Internals.plan(branch, shape, inputGradient)
      assert(Seq(plan.training, plan.inference).forall(lastKinds(_) == "AvgPool2d Conv2d Tanh"))
      // Each branch but the last adds its gradient to an earlier one.
      assertSameApart(Sequential(Conv2d(20, 1), Concat(branch, branch)), shape, inputGradient)
    }
    val apart = Seq(
      Sequential(counted.head, Conv2d(20, 1)),
      Sequential(counted.head, Conv2d(4, 3, 1, 1)),
      Sequential(counted.head, Conv2d(4, 1, 2)),
      Sequential(AvgPool2d(2), Conv2d(4, 1)))
    for (module <- apart)
      assert(lastKinds(Internals.plan(module, shape, false).training) == "Conv2d")
  }

  test("a batch norm's shortcut is not kept for the backward pass") {
    val module = block(Conv2d(4, 1), Seq(Conv2d(4, 1)), Sequential(Conv2d(4, 1), BatchNorm()))
    val last = Internals.plan(module, Shape(3, 6, 5), false).training.instructions.last
    assert(last.inputs.length == 2 && last.reread == last.inputs.take(1))
  }

  test("inference adds a shortcut in the later of its sum's products, and gives the same") {
    val image = Shape(3, 6, 5)
    val normed = Seq(Conv2d(19, 1), BatchNorm())
    val cases = Seq(
      (block(Conv2d(19, 1), normed, Identity()), image, "Conv2d BatchNorm Sum ReLU"),
      (block(Conv2d(4, 1), normed, Conv2d(19, 1)), image, "Conv2d Sum ReLU"),
      (block(Conv2d(4, 1), Seq(Conv2d(4, 3, 1, 1)), Identity()), image, "Sum ReLU"),
      (block(Tanh(), Seq(Linear(7, bias = false)), Identity()), Shape(7), "Linear Sum ReLU"),
      (block(Identity(), Seq(Linear(7)), Identity()), Shape(7), "Sum ReLU"))
    for ((module, shape, last) <- cases) {
      assert(lastKinds(Internals.plan(module, shape, false).inference) == last)
      assertSameApart(module, shape, inputGradient = false)
    }
  }

  test("training and inference ask for the same kernels where they fuse alike") {
    val plan = Internals.plan(Sequential(Linear(5), ReLU(), Linear(3)), Shape(4), false)
    def kernels(program: Program) =
      program.instructions.flatMap(_.operation).map(_.group.kernel.get)
    assert(kernels(plan.training).length == 2 && kernels(plan.training) == kernels(plan.inference))
  }

  test("max pooling keeps no places where no gradient passes through it") {
    val shape = Shape(1, 99, 99)
    def held(training: Boolean) = using(Network(MaxPool2d(1), shape)) { network =>
      network.forward(DenseTensor.zeros(8, shape), training)
      Firesteel.liveBytes
    }
    val (plan, places) = (Internals.plan(MaxPool2d(1), shape, false), 8 * 4L * shape.size)
    val arenas = plan.training.buffers.rowElements - plan.inference.buffers.rowElements
    assert(held(training = true) - held(training = false) - 8 * 4 * arenas < places / 2)
  }

  test("values that are made again for the backward pass give the gradients of kept ones") {
    val branches = Concat(Conv2d(2, 1), Sequential(AvgPool2d(3, 1, 1), Conv2d(2, 3, 1, 1)))
    val module = Sequential(Conv2d(32, 1), BatchNorm(), MaxPool2d(2), branches, GlobalAvgPool2d())
    val shape = Shape(2, 128, 128)
    val x = randomTensor(random, 2, shape)
    def gradient(emitted: String*) = {
      val plan = Internals.plan(module, shape, false, emitted = emitted)
      val replayed =
        plan.training.buffers.backward.flatMap(_.replays).map(_.instruction.nodes.head.name)
      assert(replayed == (if (emitted.length == 1) Seq("3.1.0", "0") else Nil))
      using(new Network(module, plan, Precision.Double, 2, 0)) { network =>
        network.loadValues(NetworkWeights.initialised(plan.graph, Precision.Double, 0))
        val outputs = network.forwardAll(x, training = true).map(_.toDense)
        network.backward(outputs.head +: outputs.tail.map(_.map(_ => 0)): _*)
        network.gradient
      }
    }
    assertClose(gradient("4"), gradient("4", "0", "3.1.0"), 1e-12)
  }

  test("bfloat16 says once that it computes in float, or rounds its products") {
    def run(environment: (String, String)*) = {
      val classpath = Jvm.jar +: Jvm.testJar +: Jvm.otherJars
      val (_, output) = Jvm.run(classpath, environment.toMap, "firesteel.nn.plan.BFloat16Job")
      output
    }
    val without = run("FIRESTEEL_MAX_ISA" -> "portable")
    assert("no bfloat16 instructions".r.findAllIn(without).length == 1, without)
    assert(without.contains("257.0 257.0 257.0"), without)
    val emulated = run("FIRESTEEL_MAX_ISA" -> "avx2", "FIRESTEEL_EMULATE_BFLOAT16" -> "1")
    // In inference, a convolution with as few inputs as a network's first one stays exact.
    val expected =
      if (sys.props("os.arch") == "amd64") "256.0 256.0 257.0\nsparse 256.0" else "257.0"
    assert(emulated.contains(expected), emulated)
  }
}

object BFloat16Job {
  def main(args: Array[String]): Unit = {
    Configurator.setRootLevel(Level.WARN)
    val conv = Conv2d(1, 1, bias = false)
    val layers =
      Seq(Linear(1, bias = false) -> Shape(1), conv -> Shape(161, 1, 1), conv -> Shape(160, 1, 1))
    val products = layers.map { case (layer, shape) =>
      val network = Network(layer, shape, Precision.BFloat16)
      network.setWeights(Array.fill(shape.size)(1.0))
      network.forward(DenseTensor(
        1,
        shape,
        Array(257.0).padTo(shape.size, 0.0))).toDense.values.head
    }
    println(products.mkString(" "))
    val wide = Network(Linear(1, bias = false), Shape(99), Precision.BFloat16)
    wide.setWeights(Array.fill(99)(1.0))
    val row = Blocks.stack(Vector(Vectors.sparse(99, Seq(5 -> 257.0))), Shape(99), Precision.Float)
    println(s"sparse ${wide.forward(row).toDense.values.head}")
  }
}
