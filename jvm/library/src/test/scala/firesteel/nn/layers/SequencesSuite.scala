package firesteel.nn.layers

import scala.util.Random

import firesteel.Suite
import firesteel.nn.{
  BatchNorm,
  Concat,
  Embedding,
  Flatten,
  GELU,
  Graph,
  IdTensor,
  LastStep,
  LayerNorm,
  Linear,
  MeanOverSteps,
  Module,
  MultiheadAttention,
  Network,
  PositionEmbedding,
  Precision,
  Sequential,
  Shape
}
import firesteel.nn.io.ModuleJson

class SequencesSuite extends Suite {
  private val mixer = Graph(Graph.sum(
    Graph.input,
    Graph.input.into(MultiheadAttention(2).named("attention"))).into(LayerNorm()))
  private val module = Sequential(
    Embedding(9, 6),
    PositionEmbedding(40),
    mixer.named("mixer"),
    Linear(5),
    GELU(),
    Concat(MeanOverSteps(), LastStep()),
    Linear(2))

  private def rows(random: Random) =
    Seq.fill(1 + random.nextInt(5))(Array.fill(random.nextInt(40))(random.nextInt(9)))

  test("a row's output and gradient are those that it has alone, and follow finite differences") {
    using(Network.withInputs(module, precision = Precision.Double)) { network =>
      def step(batch: Seq[Array[Int]]) = {
        val output = network.forward(IdTensor.bags(batch: _*), training = true).toDense
        network.backward(output)
        output.values
      }
      for (random <- (1 to 5).map(new Random(_))) {
        val (batch, weights) = (rows(random), network.weights)
        network.zeroGradient()
        val (outputs, gradient) = (step(batch), network.gradient)
        network.zeroGradient()
        assert(batch.flatMap(row => step(Seq(row))) == outputs.toSeq)
        assertClose(network.gradient, gradient, 1e-12)

        val direction = weights.map(_ => random.nextGaussian())
        def loss(distance: Double) = {
          network.setWeights(weights.indices.map(at =>
            weights(at) + distance * direction(at)).toArray)
          network.forward(IdTensor.bags(batch: _*)).toDense.values.map(y => y * y / 2).sum
        }
        assertClose(
          Array((loss(1e-6) - loss(-1e-6)) / 2e-6),
          Array(gradient.indices.map(at => gradient(at) * direction(at)).sum),
          1e-6)
      }
    }
  }

  test("attention has PyTorch's parameters, the norm is fused with its sum, and all is saved") {
    using(Network.withInputs(module)) { network =>
      val slices = network.parameters.filter(_.name.startsWith("mixer.attention")).map(slice =>
        s"${slice.name.drop(16)} ${slice.shape}")
      assert(slices == Seq(
        "in_proj_weight [18, 6]",
        "in_proj_bias [18]",
        "out_proj.weight [6, 6]",
        "out_proj.bias [6]"))
    }
    assert(Seq("Sum + LayerNorm", "any x [6]").forall(module.describeInputs(Map.empty).contains))
    assert(ModuleJson.decode(ModuleJson.encode(module)) == module)
  }

  test("what does not suit a sequence is refused") {
    def described(layers: Module*) = Sequential(layers: _*).describe(Shape(4))
    assertRefused("MeanOverSteps", "needs a sequence")(described(Flatten(), MeanOverSteps()))
    assertRefused(
      "BatchNorm",
      "takes no sequence")(described(Embedding(9, 6), PositionEmbedding(4), BatchNorm()))
    assertRefused("4 heads must divide")(described(Embedding(9, 6), MultiheadAttention(4)))
    using(Network.withInputs(module)) { network =>
      assertRefused("41 steps", "room for 40")(network.forward(IdTensor.bags(new Array[Int](41))))
    }
    val both = Seq("words", "types").map(Graph.inputNamed(_).into(Embedding(3, 2)))
    using(Network.withInputs(Graph(Graph.sum(both(0), both(1)).into(LastStep())))) { network =>
      val uneven = Map(
        "words" -> IdTensor.bags(Array(1), Array(1, 2)),
        "types" -> IdTensor.bags(Array(1, 2), Array(1)))
      assertRefused("'words', 'types'", "as many ids")(network.forwardInputs(uneven))
    }
  }
}
