package firesteel.nn

import scala.util.Random

import firesteel.Firesteel
import firesteel.bridge.Native
import firesteel.nn.io.{NetworkWeights, ModuleJson}
import firesteel.nn.runtime.UpdateRule

/** Ids, tables and named inputs in a running network. */
class InputsSuite extends NetworkChecks {
  private val random = new Random(5)
  private val user = Graph.inputNamed("user").into(Embedding(7, 4).named("users"))
  private val bag = Graph.inputNamed("tags").into(EmbeddingBag(5, 4, "sum").named("bags"))
  private val age = Graph.inputNamed("age").into(Linear(4).named("ages"), Tanh())
  private val towers =
    Sequential(Graph(Graph.product(user, Graph.sum(bag, age))).named("a"), Linear(1))
  private val batch = Map[String, Tensor](
    "user" -> IdTensor(3, Shape(1), Array(6, 0, 6)),
    "tags" -> IdTensor.bags(Array(1, 1, 4), Array(), Array(0)),
    "age" -> DenseTensor(3, Shape(2), Array(0.5, -1, 2, 0, 1, 1)))

  private def start() = Network.withInputs(
    towers,
    Map("age" -> Shape(2)),
    Precision.Double,
    inputGradient = true)

  test("tables stand in the flat weights in their layers' order, and have true gradients") {
    using(start()) { network =>
      assert(
        network.parameters.map(slice => slice.name -> slice.offset) == Seq(
          "a.users.weight" -> 0,
          "a.bags.weight" -> 28,
          "a.ages.weight" -> 48,
          "a.ages.bias" -> 56,
          "1.weight" -> 60,
          "1.bias" -> 64))
      val weights = network.weights
      val slope = randomTensor(random, 3, Shape(1))
      for (_ <- 1 to 2) {
        network.zeroGradient()
        network.forwardInputs(batch, training = true)
        network.backward(slope)
      }
      val gradient = network.gradient
      def value(at: Int, by: Double) = {
        network.setWeights(weights.updated(at, weights(at) + by))
        dot(network.forwardInputs(batch).head.toDense.values, slope.values)
      }
      val differences = weights.indices.map(at => (value(at, 1e-6) - value(at, -1e-6)) / 2e-6)
      assertClose(gradient, differences.toArray, 1e-7)
      assert(network.inputGradientOf("age").values.exists(_ != 0))
      assertRefused("no input of numbers", "'user'")(network.inputGradientOf("user"))
    }
  }

  test("a table starts standard normal, but for its padding row, and goes through a file") {
    val file = scratch.resolve("table.safetensors")
    val module = Embedding(1001, 21).withPaddingIndex(3)
    val weights = using(Network(module, Shape(1), seed = 1)) { network =>
      network.saveWeights(file)
      network.weights
    }
    assert(weights.indices.filter(weights(_) == 0) == (63 until 84))
    def moment(power: Int) = weights.map(math.pow(_, power.toDouble)).sum / weights.length
    assert(moment(1).abs < 0.03 && (moment(2) - 1).abs < 0.04 && (moment(4) - 3).abs < 0.25)
    using(Network(module, Shape(1), seed = 2)) { network =>
      network.loadWeights(file)
      val rows = network.forward(DenseTensor(2, Shape(1), Array(1000, 0))).toDense
      assert(rows.values === weights.takeRight(21) ++ weights.take(21))
    }
  }

  test("a large table is scored from the heap, with native memory for a batch's rows alone") {
    val module = EmbeddingBag(1 << 20, 3, "max")
    val plan = Internals.plan(module, Shape(1), inputGradient = false)
    val learned = NetworkWeights.initialised(plan.graph, Precision.Float, seed = 4)
    using(new Network(module, plan, Precision.Float, 1, 0)) { network =>
      network.loadValues(learned)
      for (size <- Seq(5, 0, 300, 2)) {
        val bags = Seq.fill(size)(Array.fill(1 + random.nextInt(3))(random.nextInt(9) << 16))
        val expected = for (bag <- bags; at <- 0 until 3) yield {
          bag.map(id => learned.tables.head(3 * id + at)).reduce(_ max _)
        }
        assert(network.forward(IdTensor.bags(bags: _*)).toDense.values === expected.toArray)
      }
      assert(Firesteel.liveBytes < (1 << 16))
    }
  }

  test("steady steps on a table allocate nothing") {
    using(start()) { network =>
      val trainable = new TrainableNetwork(network)
      val updater = new trainable.Updater(UpdateRule.adam())
      val allocations = (1L to 3L).map { step =>
        network.forwardInputs(batch, training = true)
        network.backward(Loss.SquaredError, DenseTensor.zeros(3, Shape(1)))
        updater.step(0.1, step)
        Native.api.allocations()
      }
      assert(allocations.distinct.length == 1)
    }
  }

  test("describe names the inputs, and counts the tables apart") {
    val text = towers.describeInputs(Map("age" -> Shape(2)))
    for (part <- Seq("(input user)", "[any]", "Product", "Parameters: 65.", "Tables take")) {
      assert(text.contains(part), text)
    }
  }

  test("inputs that do not suit are refused by name") {
    using(start()) { network =>
      def feed(change: (String, Tensor)) = network.forwardInputs(batch + change)
      def ids(values: Double*) = DenseTensor(3, Shape(1), values.toArray)
      assertRefused("'user' has the id 7", "0 to 6")(feed("user" -> ids(0, 7, 1)))
      assertRefused("'tags' has the id -1", "0 to 4")(feed("tags" -> ids(0, -1, 1)))
      assertRefused("'user' has the id 0.5")(feed("user" -> ids(0, 0.5, 1)))
      assertRefused("'user' needs 1 ids in each row")(feed("user" -> batch("tags")))
      assertRefused("'age' takes rows of shape [2]")(feed("age" -> ids(0, 0, 0)))
      assertRefused("same number of rows")(feed("age" -> DenseTensor.zeros(2, Shape(2))))
      assertRefused("'user', 'tags', 'age'", "'other'")(feed("other" -> ids(0, 0, 0)))
      assertRefused("forwardInputs")(network.forward(batch("age")))
    }
    val both = Graph(Graph.concat(user, Graph.inputNamed("user").into(Linear(2))))
    assertRefused("'user' is read both as ids and as numbers")(Network.withInputs(both))
    assertRefused("'1' (Embedding) takes ids")(Network(
      Sequential(ReLU(), Embedding(2, 2)),
      Shape(1)))
    assertRefused("no input of that name", "'aeg'")(towers.describeInputs(Map("aeg" -> Shape(2))))
    assertRefused("(Product)", "[4] and [2]")(
      Network.withInputs(Graph(Graph.product(user, Graph.input.into(Linear(2))))))
    assertRefused("A table of", "limit")(Embedding(1 << 30, 4))
    assertRefused("paddingIndex from 0 to 1")(Embedding(2, 2).withPaddingIndex(2))
    assertRefused("sum, mean or max")(EmbeddingBag(2, 2, "average"))
  }

  test("a padding index survives copy, JSON and Java serialisation") {
    val plain = EmbeddingBag(9, 2)
    val padded = plain.withPaddingIndex(0)
    assert(padded == EmbeddingBag(9, 2, paddingIndex = Some(0)))
    assert(padded != plain && plain.paddingIndex.isEmpty)
    assert(padded.copy(width = 3) == EmbeddingBag(9, 3).withPaddingIndex(0))
    assert(Embedding(9, 2).withPaddingIndex(8).copy(width = 3).paddingIndex.contains(8))
    assert(!ModuleJson.encode(plain).contains("padding"))
    for (module <- Seq(plain, padded, towers)) {
      assert(ModuleJson.decode(ModuleJson.encode(module)) == module)
      assert(org.apache.commons.lang3.SerializationUtils.clone(module) == module)
    }
  }
}
