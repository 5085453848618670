package firesteel.nn.containers

import scala.util.Random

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
  Graph,
  Identity,
  Internals,
  Layer,
  Layout,
  Linear,
  LocalResponseNorm,
  MaxPool2d,
  Module,
  Network,
  NetworkChecks,
  Precision,
  ReLU,
  Sequential,
  Shape,
  Square,
  Sum,
  Tanh
}

class ContainerSuite extends NetworkChecks {
  private val random = new Random(11)
  private val image = Shape(3, 4, 5)

  /**
   * A random module that keeps the image's size, beside a reference that runs each layer in a
   * network of its own and joins the results on the heap. `take` hands out weights in order.
   */
  private final class Case(
      val module: Module,
      val reference: (DenseTensor, Int => Array[Double]) => DenseTensor)

  private def layer(module: Layer) = {
    def reference(x: DenseTensor, take: Int => Array[Double]) =
      using(Network(module, x.shape, Precision.Double)) { network =>
        network.setWeights(take(network.weights.length))
        network.forward(x, training = true).toDense
      }
    new Case(module, reference)
  }

  private def add(a: DenseTensor, b: DenseTensor) =
    DenseTensor(a.rows, a.shape, a.values.zip(b.values).map { case (x, y) => x + y })

  private def concat(a: DenseTensor, b: DenseTensor) = {
    val shape = Shape((a.shape.channels + b.shape.channels) +: a.shape.sizes.tail: _*)
    val rows = a.values.grouped(a.shape.size).zip(b.values.grouped(b.shape.size))
    DenseTensor(a.rows, shape, rows.flatMap { case (left, right) => left ++ right }.toArray)
  }

  private def chain(a: Case, b: Case) =
    new Case(Sequential(a.module, b.module), (x, take) => b.reference(a.reference(x, take), take))

  private def nesting(depth: Int): Case = {
    def inner() = nesting(depth - 1)
    def twoChannels() = chain(inner(), layer(Conv2d(2, 1)))
    random.nextInt(if (depth == 0) 8 else 24) match {
      case 0 | 1 => layer(Square())
      case 2 => layer(Conv2d(1 + random.nextInt(4), 3, padding = 1))
      case 3 => layer(BatchNorm(eps = 0.1))
      case 4 | 5 => layer(Tanh())
      case 6 => layer(AvgPool2d(3, 1, 1))
      case 7 => layer(Identity())
      case choice if choice < 12 => chain(inner(), inner())
      case choice if choice < 16 =>
        val a = inner()
        val b = inner()
        new Case(
          Concat(a.module, Identity(), b.module),
          (x, take) => concat(concat(a.reference(x, take), x), b.reference(x, take)))
      case choice if choice < 20 =>
        val a = twoChannels()
        val b = twoChannels()
        new Case(
          Sum(a.module, b.module),
          (x, take) => add(a.reference(x, take), b.reference(x, take)))
      case _ =>
        val a = twoChannels()
        val b = twoChannels()
        val c = inner()
        val shared = Graph.input.into(a.module)
        val summed = Graph.sum(shared, shared.into(b.module), shared)
        def reference(x: DenseTensor, take: Int => Array[Double]) = {
          val value = a.reference(x, take)
          concat(add(add(value, b.reference(value, take)), value), c.reference(value, take))
        }
        new Case(Graph(Graph.concat(summed, shared.into(c.module))), reference)
    }
  }

  test(
    "random nestings of native and Scala layers give the reference's outputs and true gradients") {
    for (_ <- 1 to 40) {
      val nested = nesting(3)
      val x = randomTensor(random, 2, image).map(_ / 2)
      using(Network(placed(nested.module), image, Precision.Double)) { network =>
        val weights = network.weights.iterator
        val expected = nested.reference(x, count => Array.fill(count)(weights.next()))
        withClue(nested.module) {
          assertClose(network.forward(x, training = true).toDense.values, expected.values, 1e-11)
        }
        assert(network.parameters.map(_.name).distinct.length == network.parameters.length)
      }
      assertGradients(nested.module, image, 2, random)
    }
  }

  test("scoring, which reuses buffers, gives what training gives") {
    val stateless = Seq.fill(60)(nesting(3)).filterNot(_.module.toString.contains("BatchNorm"))
    assert(stateless.length > 20)
    for (nested <- stateless) {
      using(Network(placed(nested.module), image)) { network =>
        val x = randomTensor(random, 3, image).map(_ / 2)
        val scored = network.forward(x).toDense.values
        assert(scored === network.forward(x, training = true).toDense.values)
      }
    }
  }

  test("a graph may have several outputs, repeat one, and feed one to later layers") {
    val hidden = Graph.input.into(Linear(4).named("encode"))
    val graph = Graph(
      hidden,
      hidden.into(ReLU(), Linear(2).named("head")),
      hidden,
      Graph.input,
      hidden.into(Square()))
    assertGradients(graph, Shape(3), 5, random)
    using(Network(placed(graph), Shape(3))) { network =>
      assert(network.outputShapes == Seq(4, 2, 4, 3, 4).map(Shape(_)))
      assert(
        network.parameters.map(_.name) ==
          Seq("encode.weight", "encode.bias", "head.weight", "head.bias", "3.weight"))
      assertRefused("5 outputs", "forwardAll")(network.forward(DenseTensor.zeros(1, Shape(3))))
    }
    assertGradients(Concat(graph, Linear(1)), Shape(3), 2, random)
    assertRefused("'1' (Linear)", "Graph.concat")(Sequential(graph, Linear(1)).describe(Shape(3)))
  }

  private def conversions(module: Module) = {
    val instructions = Internals.plan(module, image, inputGradient = false).training.instructions
    instructions.filter(_.node.isEmpty).map(_.output).map { value =>
      s"${if (value.isOnHeap) "scala" else "native"} ${value.format.layout}"
    }
  }

  test("a value is converted only for another layout or memory, once for all readers") {
    val conv = Conv2d(3, 1)
    val up = "native channels-last"
    val down = "scala row-major"
    val native = Concat(conv, MaxPool2d(1), Sequential(BatchNorm(), LocalResponseNorm(3), GELU()))
    assert(conversions(native) == Seq(up))
    assert(conversions(Sequential(Square(), Square(), conv)) == Seq(up))
    assert(conversions(Sequential(conv, Sum(Square(), Square(), conv))) == Seq(up, down, up, up))
    val flattenedTwice = Sequential(conv, Concat(Flatten(), Flatten()))
    assert(conversions(flattenedTwice) == Seq(up, "native row-major"))
    assert(conversions(Sequential(conv, GlobalAvgPool2d(), Flatten())) == Seq(up))
    assert(conversions(Flatten()) == Seq("native row-major"))
  }

  test("modules report their engine, and tensors their layout") {
    val modules =
      Seq(Conv2d(1, 1), Square(), Sum(ReLU(), Square()), Sequential(Square().named("a")))
    assert(modules.map(_.engine.name) == Seq("native", "scala", "mixed", "scala"))
    using(Network(Identity(), image, Precision.Double)) { network =>
      val x = randomTensor(random, 2, image)
      val y = network.forward(x)
      assert(y.layout == Layout.ChannelsLast && y.toDense.values.sameElements(x.values))
      assert(network.forward(y).toDense.values === x.values)
      assert(network.forward(DenseTensor.zeros(0, image), training = true).toDense.rows == 0)
    }
  }

  test("a graph of ten thousand steps is planned and trained") {
    val graph = Graph(Graph.input.into(Linear(2) +: Seq.fill(10000)(Tanh()): _*))
    using(Network(placed(graph), Shape(2))) { network =>
      network.backward(network.forward(randomTensor(random, 1, Shape(2)), training = true).toDense)
      assert(network.gradient.exists(_ != 0))
    }
  }

  test("a shape mistake names the layer and both shapes") {
    def refused(module: Module, fragments: String*) =
      assertRefused(fragments: _*)(Network(Sequential(Tanh(), module.named("odd")), image))
    refused(Sum(Identity(), Conv2d(2, 1)), "'odd' (Sum)", "[3, 4, 5] and [2, 4, 5]")
    refused(Concat(Identity(), MaxPool2d(2)), "'odd' (Concat)", "[3, 4, 5] and [3, 2, 2]")
    refused(Conv2d(2, 7, padding = 1), "'odd' (Conv2d)", "[3, 4, 5]", "at least [3, 5, 5]")
    refused(Conv2d(2, 1, groups = 2), "'odd' (Conv2d)", "2 groups")
    refused(
      Sequential(Flatten(), MaxPool2d(2)),
      "'odd.1' (MaxPool2d)",
      "[60]",
      "[channels, height, width]")
    refused(Linear(2), "'odd' (Linear)", "[3, 4, 5]", "[60]", "Flatten")
    refused(Concat(), "'odd'", "one branch")
    assertRefused("half its kernel")(MaxPool2d(2, padding = 2))
    assertRefused("stride", "0x0")(Conv2d(1, 3, stride = 0))
    assertRefused("stride", "0x0")(MaxPool2d(3, stride = 0))
    assertRefused("from 0 to 1")(Dropout(1.5))
  }
}
