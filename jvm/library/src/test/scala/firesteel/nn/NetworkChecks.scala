package firesteel.nn

import scala.util.Random

import firesteel.Suite
import firesteel.nn.plan.{Names, Plan}

/** A layer as a user would write it: `y = x * x * weight`, element by element. */
final case class Square() extends Layer {
  override def outputShape(input: Shape): Shape = input
  override def parameters(input: Shape): Seq[Parameter] =
    Seq(Parameter("weight", input, Init.uniform(1)))

  override def createModel(context: LayerContext): LayerModel = new LayerModel {
    private val width = context.inputShape.size

    private def tabulate(like: Tensor)(value: Int => Double) =
      DenseTensor(like.rows, like.shape, Array.tabulate(like.rows * width)(value))

    override def forward(input: Tensor, output: Tensor, training: Boolean): Unit = {
      val x = input.toDense.values
      val w = context.parameter("weight")
      output.assign(tabulate(input)(i => x(i) * x(i) * w(i % width)))
    }

    override def backward(
        input: Tensor,
        output: Tensor,
        outputGradient: Tensor,
        inputGradient: Option[Tensor]): Unit = {
      val x = input.toDense.values
      val w = context.parameter("weight")
      val dy = outputGradient.toDense.values
      def overRows(j: Int) = (j until x.length by width).map(i => x(i) * x(i) * dy(i)).sum
      context.addGradient("weight", Array.tabulate(width)(overRows))
      inputGradient.foreach(_.assign(tabulate(input)(i => 2 * x(i) * w(i % width) * dy(i))))
    }
  }
}

trait NetworkChecks extends Suite {

  /** The engines' suites run the same tests with another choice here. */
  def placed(module: Module): Module = module

  def randomTensor(random: Random, rows: Int, shape: Shape): DenseTensor =
    DenseTensor.zeros(rows, shape).map(_ => random.nextGaussian())

  def dot(a: Array[Double], b: Array[Double]): Double = a.indices.map(i => a(i) * b(i)).sum

  /** Compares back-propagation with central differences along random directions. */
  def assertGradients(module: Module, shape: Shape, rows: Int, random: Random): Unit = {
    val seed = random.nextLong()
    def fresh(precision: Precision = Precision.Double) =
      Network(placed(module), shape, precision, seed = seed, inputGradient = true)
    val input = randomTensor(random, rows, shape)
    using(fresh()) { network =>
      val weights = network.weights
      val expected = network.forwardAll(input, training = true).map(_.toDense)
      val slopes = expected.map(y => randomTensor(random, rows, y.shape))
      network.backward(slopes: _*)
      // Differences need double precision, which not every engine has.
      using(fresh(Precision.Float)) { narrow =>
        val outputs = narrow.forwardAll(input, training = true).map(_.toDense)
        narrow.backward(slopes: _*)
        withClue(s"$module in float: ") {
          for ((output, y) <- outputs.zip(expected)) assertClose(output.values, y.values, 1e-4)
          assertClose(narrow.inputGradient.values, network.inputGradient.values, 1e-4)
          assertClose(narrow.gradient, network.gradient, 1e-4)
        }
      }
      // A fresh network each time repeats the first pass's random choices.
      def value(w: Array[Double], x: Array[Double]): Double =
        using(fresh()) { moved =>
          moved.setWeights(w)
          moved
            .forwardAll(DenseTensor(rows, shape, x), training = true)
            .zip(slopes)
            .map { case (y, slope) => dot(y.toDense.values, slope.values) }
            .sum
        }
      // What rounding the two values does to their difference, which may itself be zero.
      val terms = expected.zip(slopes).map { case (y, slope) =>
        dot(y.values.map(_.abs), slope.values.map(_.abs))
      }
      val rounding = (1e-8 * terms.sum).min(2e-5)
      def check(at: Array[Double], gradient: Array[Double], part: Range)(
          f: Array[Double] => Double): Unit = {
        val direction =
          Array.tabulate(at.length)(i => if (part.contains(i)) random.nextGaussian() else 0.0)
        def moved(by: Double) = f(Array.tabulate(at.length)(i => at(i) + by * direction(i)))
        val difference = (moved(1e-7) - moved(-1e-7)) / 2e-7
        val slope = dot(gradient, direction)
        assert((slope - difference).abs <= (2e-5 * difference.abs).max(rounding), slope)
      }
      withClue(s"$module, input: ") {
        check(input.values, network.inputGradient.values, input.values.indices)(value(weights, _))
      }
      for (slice <- network.parameters) {
        withClue(s"$module, ${slice.name}: ") {
          val part = slice.offset until slice.offset + slice.shape.size
          check(weights, network.gradient, part)(value(_, input.values))
        }
      }
    }
  }
}

/** For suites outside this package. */
object Internals {
  def handles(network: Network): AutoCloseable = network.withMemory(_.workspace.handles)

  private[firesteel] def plan(
      module: Module,
      shape: Shape,
      inputGradient: Boolean,
      frozen: Seq[String] = Nil,
      emitted: Seq[String] = Seq(Names.Whole)): Plan =
    new Plan(Module.graph(module, Map(Names.Unnamed -> shape), frozen), inputGradient, emitted)
}
