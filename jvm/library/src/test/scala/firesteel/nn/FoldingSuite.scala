package firesteel.nn

import scala.util.Random

import firesteel.Suite
import firesteel.nn.io.NetworkWeights
import firesteel.nn.plan.{Names, Plan}
import firesteel.nn.tensors.Affine

/** Folded weights against the plain network with the map applied by hand. */
class FoldingSuite extends Suite {
  private val random = new Random(5)
  private val (flat, image) = (Shape(3), Shape(2, 4, 4))

  private def maps(size: Int): Seq[Affine] = {
    val any =
      new Affine(
        Array.fill(size)(0.5 + 3 * random.nextDouble()),
        Array.fill(size)(random.nextGaussian()))
    Seq(any, Affine.uniform(size, 2.5, -0.7), any.unshifted, Affine.uniform(size, 2.5, 0))
  }

  private def mapped(map: Affine, values: Array[Double]) =
    Array.tabulate(values.length)(at => map(at % map.size, values(at)))

  private def graphOf(module: Module, shape: Shape, frozen: String*) =
    Module.graph(module, Map(Names.Unnamed -> shape), frozen, Engine.Native)

  /** Which of `maps` can be folded, as 0s and 1s. Each that can is checked, and so is its inverse. */
  private def folded(module: Module, shape: Shape, atInput: Boolean): String = {
    val graph = graphOf(module, shape)
    val input = graph.inputs.head
    val values = Array.fill(6 * input.shape.size)(random.nextGaussian())
    def run(learned: NetworkWeights, row: Array[Double]) =
      using(new Network(module, new Plan(graph), Precision.Double, 1, 0L)) { network =>
        network.loadValues(learned)
        val block =
          if (input.isIds) IdTensor(2, shape, Array.tabulate(2 * shape.size)(_ % 5))
          else if (input.valueType.sequence) SequenceTensor(shape.size, row)
          else DenseTensor(6, shape, row)
        network.forward(block).toDense.values
      }
    def drawn = NetworkWeights.initialised(graph, Precision.Double, 1L)
    val plain = run(drawn, values)
    val size = if (atInput) shape.size else graph.shapeOf(graph.outputsOf(Names.Whole).head).size
    maps(size).map { map =>
      val folding = new Folding(graph)
      val found = if (atInput) folding.beforeInput(input, map) else folding.afterOutput(map)
      for (folds <- found) {
        val learned = drawn
        folds.foreach(_.applyTo(learned))
        val expected = if (atInput) run(drawn, mapped(map, values)) else mapped(map, plain)
        assertClose(run(learned, values), expected, 1e-11)
        folds.foreach(_.inverse.applyTo(learned))
        assertClose(run(learned, values), plain, 1e-11)
      }
      found.size
    }.mkString
  }

  test("a scale and shift of the output fold into the last layers, where possible") {
    val shared = Graph.input.into(Linear(2))
    val cases = Seq[(Module, Shape, String)](
      (Sequential(Linear(4), Tanh(), Linear(2), Dropout()), flat, "1111"),
      (Linear(2, bias = false), flat, "0011"),
      (Sequential(Linear(2), LeakyReLU()), flat, "0011"),
      (Sequential(Linear(2), BatchNorm()), flat, "1111"),
      (Sequential(Linear(4), LayerNorm()), flat, "1111"),
      (Sum(Linear(2, bias = false), Linear(2)), flat, "1111"),
      (Concat(Linear(1), Linear(2)), flat, "1111"),
      (Graph(Graph.product(shared.into(Tanh()), Graph.input.into(Linear(2)))), flat, "0011"),
      (Graph(Graph.sum(shared, shared.into(Linear(2)))), flat, "0000"),
      (Sum(Identity(), Linear(3)), flat, "0000"),
      (Sequential(Linear(2), Sigmoid()), flat, "0000"),
      (Sequential(Conv2d(2, 3), Flatten()), image, "0101"),
      (Sequential(Conv2d(2, 1), MaxPool2d(3, 1, 1), GlobalAvgPool2d()), image, "0101"),
      (Sequential(Conv2d(2, 1), AvgPool2d(3, 1, 1)), image, "0001"),
      (Sequential(Conv1d(2, 3), MeanOverSteps()), flat, "1111"),
      (Sequential(GRU(2), LastStep()), flat, "0000"),
      (Embedding(5, 2), Shape(3), "0001"),
      (Sum(EmbeddingBag(5, 2, "max"), Sequential(EmbeddingBag(5, 3), Linear(2))), Shape(1), "1111"))
    for ((module, shape, expected) <- cases) {
      withClue(module)(assert(folded(module, shape, atInput = false) == expected))
    }
  }

  test("a scale and shift of the input fold into the first layers, where possible") {
    val cases = Seq[(Module, Shape, String)](
      (Sequential(Dropout(), Linear(4), Tanh(), Linear(2)), flat, "1111"),
      (Sum(Linear(2), Linear(2, bias = false)), flat, "0011"),
      (Sequential(Concat(Linear(2), Identity()), Linear(2)), flat, "1111"),
      (Sum(Identity(), Linear(3)), flat, "0000"),
      (Sequential(Sum(Identity(), Linear(3)), Sum(Linear(3), Identity()), Linear(2)), flat, "1111"),
      (Sequential(Sum(Identity(), Linear(3)), ReLU(), Linear(2)), flat, "0011"),
      (Sequential(Sum(Identity(), Sequential(Linear(3), Tanh())), Linear(2)), flat, "0000"),
      (Sequential(Flatten(), Linear(2)), image, "1111"),
      (Conv2d(2, 3, padding = 1, groups = 2), image, "0001"),
      (Sequential(LSTM(2, numLayers = 2, bidirectional = true), LastStep()), flat, "1111"),
      (Sequential(GRU(2), LastStep()), flat, "1111"),
      (Sequential(GRU(2, bias = false), LastStep()), flat, "0011"),
      (Sequential(Conv1d(2, 3), LastStep()), flat, "0011"),
      (Sequential(MeanOverSteps(), Linear(2)), flat, "1111"))
    for ((module, shape, expected) <- cases) {
      withClue(module)(assert(folded(module, shape, atInput = true) == expected))
    }
  }

  test("nothing is folded into frozen weights") {
    val graph = graphOf(Sequential(Linear(2), Linear(1)), flat, "0.weight", "1")
    val folding = new Folding(graph)
    assert(maps(1).flatMap(folding.afterOutput).isEmpty)
    assert(maps(3).flatMap(folding.beforeInput(graph.inputs.head, _)).isEmpty)
  }
}
