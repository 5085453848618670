package firesteel.nn

import scala.util.Random

import firesteel.Firesteel
import firesteel.bridge.Native

class NetworkSuite extends NetworkChecks {
  private val random = new Random(1)
  private val mlp = Sequential(Linear(5), Sigmoid(), Linear(3))

  test("a network computes what its weights say") {
    using(Network(Sequential(Linear(2), Sigmoid()), Shape(3), Precision.Double)) { network =>
      network.setWeights(Array[Double](1, 2, 3, 4, 5, 6, -14, -30))
      val output = network.forward(DenseTensor(1, Shape(3), Array(1, 2, 3)))
      assertClose(output.toDense.values, Array(0.5, 1 / (1 + math.exp(-2))), 1e-15)
    }
  }

  test("parameters have PyTorch's names, shapes and initial range") {
    val module =
      Sequential(Linear(50, bias = false), Sequential(Sigmoid(), Linear(3)).named("head"))
    using(Network(module, Shape(16))) { network =>
      val expected = Seq(
        Slice("0.weight", Shape(50, 16), 0),
        Slice("head.1.weight", Shape(3, 50), 800),
        Slice("head.1.bias", Shape(3), 950))
      assert(network.parameters == expected)
      val largest = network.weights.take(800).map(_.abs).foldLeft(0.0)(_ max _)
      assert(largest > 0.24 && largest <= 0.25)
    }
    assertRefused("Two modules are named '1'")(
      Network(Sequential(Linear(1).named("1"), Linear(1)), Shape(1)))
  }

  test("random chains of native and Scala layers match finite differences") {
    def randomModule(): Module = random.nextInt(4) match {
      case 0 => Sigmoid()
      case 1 => Square()
      case 2 => Sequential(Linear(1 + random.nextInt(20)), Sigmoid())
      case _ => Linear(1 + random.nextInt(20), random.nextBoolean())
    }
    for (_ <- 1 to 25) {
      val modules = Seq.fill(1 + random.nextInt(5))(randomModule())
      val shape = Shape(1 + random.nextInt(20))
      assertGradients(Sequential(modules: _*), shape, 1 + random.nextInt(14), random)
    }
  }

  test("gradients add up over batches until they are zeroed, and rows count by their weights") {
    using(Network(mlp, Shape(4), Precision.Double)) { network =>
      val x = randomTensor(random, 2, Shape(4))
      def step(weights: Double*): Double = {
        network.forward(x, training = true)
        network.backward(Loss.CrossEntropy, DenseTensor(2, Shape(1), Array(2, 0)), weights.toArray)
      }
      val apart = step(3, 0) + step(0, 0.5)
      val summed = network.gradient
      network.zeroGradient()
      assertClose(Array(step(3, 0.5)), Array(apart), 1e-14)
      assertClose(network.gradient, summed, 1e-14)
    }
  }

  test("activations are fused, and training computes no gradient for the input") {
    val plan = Internals.plan(mlp, Shape(4), inputGradient = false).training
    assert(plan.instructions.map(_.operation.fold(0)(_.group.nodes.length)) == Seq(0, 2, 1))
    assert(plan.instructions.map(_.inputs.head.needsGradient) == Seq(false, false, true))
  }

  test("layer handles come with the first forward pass, and later steps allocate nothing") {
    using(Network(mlp, Shape(4))) { network =>
      def step(rows: Int): Unit = {
        network.forward(randomTensor(random, rows, Shape(4)), training = true)
        network.backward(Loss.CrossEntropy, DenseTensor.zeros(rows, Shape(1)))
        network.setWeights(network.weights)
      }
      assert(Firesteel.liveHandles == 1, "only the weights")
      assert(logged("firesteel.native")(step(9)).count(_.contains("made a native linear")) == 2)
      val before = (Native.api.allocations(), Firesteel.liveHandles)
      Seq(9, 0, 1, 8).foreach(step)
      assert((Native.api.allocations(), Firesteel.liveHandles) == before)
    }
  }

  test("threads do not change a result") {
    val x = randomTensor(random, 100, Shape(300))
    val results = Seq(1, 3).map { threads =>
      val module = Sequential(Linear(200), Sigmoid(), Linear(90))
      using(Network(module, Shape(300), numThreads = threads)) { network =>
        network.backward(network.forward(x, training = true).toDense)
        network.gradient
      }
    }
    assert(results.head === results.last)
  }

  test("calls out of order, or of the wrong shape, are refused") {
    val network = Network(mlp, Shape(4))
    val x = randomTensor(random, 2, Shape(4))
    val dy = randomTensor(random, 2, Shape(3))
    assertRefused("needs a forward pass")(network.backward(dy))
    val first = network.forward(x)
    assertRefused("training = true")(network.backward(dy))
    network.forward(x, training = true)
    assertRefused("reused")(first.toDense)
    assertRefused("[3]", "[4]")(network.backward(x))
    assertRefused("target of 2 rows of shape [1]", "class index")(
      network.backward(Loss.CrossEntropy, dy))
    network.backward(dy)
    assertRefused("inputGradient = true")(network.inputGradient)
    assertRefused("[4]", "[3]")(network.forward(dy))
    assertRefused("43 weights", "2")(network.setWeights(Array(1.0, 2.0)))
    network.close()
    network.close()
    assertRefused("closed")(network.forward(x))
  }

  test("layers close while their context still works, and a failure there stops no other") {
    val seen = scala.collection.mutable.Buffer.empty[Double]
    val failing = new Layer {
      def outputShape(input: Shape) = input
      override def state(input: Shape) =
        Seq(Parameter("num_batches_tracked", Shape(1), Init.constant(1e4 + 1e-6)))
      def createModel(context: LayerContext) = new LayerModel {
        def forward(input: Tensor, output: Tensor, training: Boolean) = output.assign(input)
        def backward(input: Tensor, output: Tensor, gradient: Tensor, wanted: Option[Tensor]) = ()
        override def close() = {
          seen ++= context.state("num_batches_tracked")
          sys.error("stuck")
        }
      }
    }
    val network = Network(Sequential(failing, failing), Shape(1))
    network.forward(DenseTensor.zeros(1, Shape(1)))
    // State keeps every digit through a file, in a float network too, whatever its name.
    network.saveWeights(scratch.resolve("state"))
    network.loadWeights(scratch.resolve("state"))
    assertRefused("'0'", "stuck")(network.close())
    assert(seen == Seq.fill(2)(1e4 + 1e-6) && Firesteel.liveHandles == 0)
  }

  test("a mistake names its layer") {
    assertRefused("'1.0' (Linear)", "[2, 3]", "[6]")(
      Network(Sequential(Sigmoid(), Sequential(Linear(2))), Shape(2, 3)))
    val wrong = new Layer {
      def outputShape(input: Shape) = Shape(7)
      def createModel(context: LayerContext) = Square().createModel(context)
      override def parameters(input: Shape) = Square().parameters(input)
    }
    using(Network(Sequential(wrong.named("mine")), Shape(2))) { network =>
      assertRefused("'mine'", "[7]", "[2]")(network.forward(DenseTensor.zeros(1, Shape(2))))
    }
  }
}
