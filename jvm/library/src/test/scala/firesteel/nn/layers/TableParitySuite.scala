package firesteel.nn.layers

import java.nio.file.Paths

import scala.collection.immutable.ListMap

import org.apache.spark.ml.linalg.Vectors
import org.apache.spark.ml.param.ParamMap
import org.apache.spark.sql.DataFrame

import firesteel.SparkSuite
import firesteel.ml.{NetworkRegressionModel, NetworkRegressor}
import firesteel.ml.persistence.WeightFiles
import firesteel.nn._

/** Embeddings against what `scripts/fixtures/table_fixtures.py` recorded from PyTorch. */
class TableParitySuite extends SparkSuite {
  private val tolerances = Seq(Precision.Double -> 1e-10, Precision.Float -> 2e-5)
  private val start = "tests/fixtures/towers_start.safetensors"
  private lazy val ofLayers = recorded("tables")
  private lazy val ofTowers = recorded("towers")

  private val users = Array(0, 3, 3, 5, 1, 0, 5, 3)
  private val items = Array(2, 7, 2, 0, 4, 4, 8, 2)
  private val bags = Seq[Array[Int]](
    Array(),
    Array(1, 4),
    Array(4, 4, 0),
    Array(2),
    Array(),
    Array(0, 2, 1, 2, 4),
    Array(2, 2),
    Array())
  private val triples = Array(0, 2, 2, 4, 1, 0, 2, 2, 2, 1, 4, 4)
  private val padding = 2

  /** Checks an output, and then each parameter's gradient on its own scale. */
  private def assertPass(
      network: Network,
      output: NativeTensor,
      expected: String => Array[Double],
      tolerance: Double): Unit = {
    assertClose(output.toDense.values, expected("y"), tolerance)
    network.backward(DenseTensor(output.rows, output.shape, expected("dy")))
    for (slice <- network.parameters) withClue(s"${slice.name}: ") {
      val actual = network.gradient.slice(slice.offset, slice.offset + slice.shape.size)
      assertClose(actual, expected(s"gradient.${slice.name}"), tolerance)
    }
  }

  private def testLayers(name: String, module: Module, ids: IdTensor): Unit =
    test(s"$name matches in output and gradients") {
      def expected(key: String) = ofLayers(s"$name.$key")
      for ((precision, tolerance) <- tolerances) {
        using(Network(module, ids.shape, precision)) { network =>
          network.setWeights(network.parameters.flatMap(slice => expected(slice.name)).toArray)
          assertPass(network, network.forward(ids, training = true), expected, tolerance)
        }
      }
    }

  private val idCases = Seq(
    "one_id" -> IdTensor(12, Shape(1), triples),
    "three_ids" -> IdTensor(4, Shape(3), triples))

  for ((name, ids) <- idCases) {
    val table = Embedding(6, 5)
    val padded = table.withPaddingIndex(padding)
    testLayers(name, Sequential(table, Flatten(), Linear(2)), ids)
    testLayers(s"${name}_padded", Sequential(padded, Flatten(), Linear(2)), ids)
  }

  for (mode <- Seq("sum", "mean", "max")) {
    val table = EmbeddingBag(6, 19, mode)
    val ids = IdTensor.bags(bags: _*)
    testLayers(mode, Sequential(table), ids)
    testLayers(s"${mode}_padded", Sequential(table.withPaddingIndex(padding)), ids)
  }

  private val towers: Module = {
    val user = Graph.inputNamed("user").into(Embedding(7, 4).named("users"))
    val item = Graph.inputNamed("item").into(Embedding(10, 3).named("items"))
    val genres = Graph.inputNamed("genres")
      .into(EmbeddingBag(6, 2).withPaddingIndex(padding).named("genres"))
    val tower = Graph.concat(item, genres, Graph.inputNamed("prices"))
      .into(Linear(4).named("tower"), Tanh())
    Graph(Graph.product(user, tower).into(Linear(1).named("head")))
  }

  test("two towers match in output and in every gradient") {
    val inputs = Map[String, Tensor](
      "user" -> IdTensor(8, Shape(1), users),
      "item" -> IdTensor(8, Shape(1), items),
      "genres" -> IdTensor.bags(bags: _*),
      "prices" -> DenseTensor(8, Shape(2), ofTowers("prices")))
    val shapes = Map("prices" -> Shape(2))
    for ((precision, tolerance) <- tolerances) {
      using(Network.withInputs(towers, shapes, precision, inputGradient = true)) { network =>
        network.loadWeights(Paths.get(start))
        val output = network.forwardInputs(inputs, training = true).head
        assertPass(network, output, key => ofTowers(s"pass.$key"), tolerance)
        assertClose(network.inputGradientOf("prices").values, ofTowers("dprices"), tolerance)
      }
    }
  }

  private def frame(rows: Seq[Int]): DataFrame = {
    val values = rows.map { row =>
      val prices = Vectors.dense(ofTowers("prices").slice(2 * row, 2 * row + 2))
      (users(row), items(row).toLong, bags(row), prices, ofTowers("labels")(row))
    }
    spark.createDataFrame(values).toDF("user", "item", "genres", "prices", "label")
  }

  private def withAdam(steps: Int): NetworkRegressor = new NetworkRegressor()
    .setNetwork(towers)
    .setInitialWeightsPath(start)
    .setMaxIter(steps)
    .setStepSize(0.05)

  private def withSgd(steps: Int): NetworkRegressor =
    withAdam(steps).setSolver("sgd").setStepSize(0.1)

  private def weightsOf(model: NetworkRegressionModel): Map[String, Array[Double]] = {
    val path = s"${newPath()}.safetensors"
    model.saveWeights(path)
    val read = WeightFiles.read(spark, path)(_.readAll())
    read.map { case (name, values) => name -> values.toDoubles }
  }

  private def assertWeights(model: NetworkRegressionModel, name: String, limit: Double): Unit = {
    val actual = weightsOf(model)
    assert(actual.keySet == recorded("towers_start").keySet)
    for ((parameter, values) <- actual) withClue(s"$parameter: ") {
      assertClose(values, ofTowers(s"$name.$parameter"), limit)
    }
  }

  private val trainings = ListMap(
    "adam_once" -> withAdam(1),
    "sgd_once" -> withSgd(1),
    "adam" -> withAdam(10),
    "sgd" -> withSgd(10),
    "adamw" -> withAdam(10).setWeightDecay(0.3),
    "momentum" -> withSgd(10).setStepSize(0.05).setMomentum(0.9).setRegParam(0.1),
    "adam_clipped" -> withAdam(10).setMaxGradNorm(0.05),
    "sgd_clipped" -> withSgd(10).setMaxGradNorm(0.05),
    "groups" -> withAdam(10)
      .setWeightDecay(0.3)
      .setStepSizeFactors(
        Map("users" -> 3.0, "genres.weight" -> 0.0, "head" -> 0.2, "*bias" -> 2.0))
      .setWeightDecayFactors(Map("u*" -> 2.0, "items" -> 0.0, "*.bias" -> 0.0)))

  for ((name, estimator) <- trainings) test(s"two towers follow PyTorch under $name") {
    for ((precision, tolerance) <- tolerances) {
      val model = estimator.setPrecision(precision.name).fit(frame(users.indices))
      assertWeights(model, name, tolerance)
      // PyTorch's loss leaves the penalty out.
      if (estimator.getRegParam == 0) {
        assertClose(model.summary.objectiveHistory.tail, ofTowers(s"$name.losses"), tolerance)
      }
    }
  }

  test("two workers that merge after every step follow PyTorch too") {
    for (name <- Seq("momentum", "sgd_clipped", "groups")) {
      val halves = trainings(name).copy(ParamMap.empty).setNumWorkers(2).setStepsPerRound(1)
      val model = halves.setPrecision("double").fit(frame(users.indices))
      assert(model.summary.numWorkers == 2)
      withClue(s"$name: ")(assertWeights(model, name, 1e-10))
    }
  }

  test("a table row is updated only by steps that read it, with the global step count") {
    val estimator = withAdam(2).setWeightDecay(0.3).setBatchSize(1).setNumWorkers(1)
    val model = estimator.setPrecision("double").fit(frame(Seq(1, 6)))
    // Epochs are shuffled, so PyTorch ran every order.
    val bias = weightsOf(model)("head.bias").head
    val orders = Seq.tabulate(4)(number => s"order$number")
    val nearest = orders.minBy(name => (ofTowers(s"$name.head.bias").head - bias).abs)
    assertWeights(model, nearest, 1e-10)
  }

  test("PyTorch's weights score a frame as PyTorch does") {
    for ((precision, tolerance) <- tolerances) {
      val model = new NetworkRegressor()
        .setNetwork(towers)
        .setInputShapes(Map("prices" -> Array(2)))
        .setPrecision(precision.name)
        .toModel(start)
      val scored = model.transform(frame(users.indices))
      assertClose(column(scored, "prediction"), ofTowers("pass.y"), tolerance)
    }
  }
}
