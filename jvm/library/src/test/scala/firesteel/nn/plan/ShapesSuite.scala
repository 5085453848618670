package firesteel.nn.plan

import scala.util.{Random, Try}

import firesteel.nn.{
  AvgPool2d,
  BatchNorm,
  Concat,
  Conv2d,
  DenseTensor,
  Flatten,
  Identity,
  Internals,
  Linear,
  LocalResponseNorm,
  MaxPool2d,
  Module,
  Moments,
  Network,
  NetworkChecks,
  Precision,
  ReLU,
  Sequential,
  Shape,
  Sigmoid,
  Size2d,
  Sum,
  Tanh
}
import firesteel.nn.io.NetworkWeights

/** Random networks, against their layers run one by one in double precision. */
class ShapesSuite extends NetworkChecks {
  private val random = new Random(6)

  private def pick[A](choices: A*) = choices(random.nextInt(choices.length))
  private def pair(choices: Int*) = Size2d(pick(choices: _*), pick(choices: _*))
  private def channels = pick(1, 3, 8, 16, 20, 32)

  private def convolution() =
    Conv2d(
      2 * channels,
      pair(1, 2, 3, 5),
      pair(1, 1, 2, 3),
      pair(0, 1, 2),
      pair(1, 1, 2),
      pick(1, 1, 2),
      random.nextBoolean())

  private def block(): Seq[Module] = random.nextInt(11) match {
    case 0 | 1 => Seq(convolution())
    case 2 => Seq(Conv2d(channels, 3, padding = pair(0, 1, 1)), BatchNorm(eps = 0.1), ReLU())
    case 3 => Seq(BatchNorm(eps = 0.1, moments = Moments.Batches), pick(ReLU(), Tanh(), Identity()))
    case 4 | 5 => Seq(MaxPool2d(pair(2, 3), pair(1, 2), pair(0, 1), random.nextBoolean()))
    case 6 =>
      Seq(AvgPool2d(pair(2, 3), pair(1, 2), pair(0, 1), random.nextBoolean(), random.nextBoolean()))
    case 7 => Seq(LocalResponseNorm(pick(3, 4, 5), alpha = 0.5, beta = pick(0.6, 0.75)))
    case 8 => Seq(Concat(Conv2d(channels, 1), Identity(), Conv2d(channels, 3, padding = 1)))
    case 9 => Seq(Sum(Identity(), AvgPool2d(3, 1, 1), MaxPool2d(3, 1, 1)), ReLU())
    case _ => Seq(Conv2d(channels, 1), pick(ReLU(), Sigmoid()))
  }

  private def draw(): (Seq[Module], Shape) = {
    val head = pick(Nil, Seq(Flatten(), Linear(channels), BatchNorm(eps = 0.1), ReLU(), Linear(3)))
    val first = Conv2d(channels, pick(1, 3))
    val stem = if (random.nextInt(4) > 0) Seq(first) else Nil
    val body = Seq.fill(1 + random.nextInt(3))(block()).flatten
    (stem ++ body ++ head, Shape(channels, 3 + random.nextInt(11), 3 + random.nextInt(11)))
  }

  private def cases =
    Iterator.continually(draw()).filter { case (layers, shape) =>
      Try(Sequential(layers: _*).describe(shape)).isSuccess
    }

  test("outputs, gradients and state agree as batch sizes and weights change") {
    for ((layers, shape) <- cases.take(120)) {
      withClue(s"$layers on $shape: ") {
        val module = Sequential(layers: _*)
        val frozen = pick(Nil, Nil, Seq("0"), Seq("0", "1"))
        def start(module: Module, precision: Precision, emitted: Seq[String]) = {
          val plan = Internals.plan(module, shape, true, frozen.take(layers.length), emitted)
          val network = new Network(module, plan, precision, 1 + random.nextInt(2), seed = 0)
          network.setState(NetworkWeights.initialised(plan.graph, precision, 0).state)
          network
        }
        // A layer whose output is wanted is fused with no later one.
        val actual = start(placed(module), Precision.Float, Seq(""))
        val expected = start(module, Precision.Double, layers.indices.map(_.toString))
        def compare(rows: Int): Unit = {
          val weights = NetworkWeights.initialised(
            actual.plan.graph,
            Precision.Float,
            random.nextLong()).weights
          Seq(actual, expected).foreach(_.setWeights(weights.toDoubles))
          val x = randomTensor(random, rows, shape).map(_.toFloat.toDouble)
          for (training <- Seq(false, true)) {
            val outputs = expected.forwardAll(x, training)
            val output = actual.forward(x, training)
            assertClose(output.toDense.values, outputs.last.toDense.values, 1e-4)
          }
          val slope = randomTensor(random, rows, actual.outputShapes.head)
          actual.backward(slope)
          val innerSlopes = expected.outputShapes.init.map(DenseTensor.zeros(rows, _))
          expected.backward(innerSlopes :+ slope: _*)
          assertClose(actual.inputGradient.values, expected.inputGradient.values, 1e-4)
          assertClose(actual.gradient, expected.gradient, 1e-4)
          assertClose(actual.state, expected.state, 1e-4)
        }
        try Seq(5, 1, 5, 2).foreach(compare)
        finally Seq(actual, expected).foreach(_.close())
      }
    }
  }
}
