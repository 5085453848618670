package firesteel.nn.io

import java.nio.file.{Files, Paths}

import org.apache.spark.ml.classification.FiresteelShim
import org.apache.spark.ml.linalg.Vectors

import firesteel.SparkSuite
import firesteel.ml.{MultilayerPerceptronClassificationModel, NetworkClassificationModel}
import firesteel.nn._

/** Weights from elsewhere: under other names, or with values that cannot be. */
class LoadedWeightsSuite extends SparkSuite {
  private val module = Sequential(Linear(4).named("body"), BatchNorm().named("bn"), Linear(3))
  private def estimator() = adam().setNetwork(module).setInputShape(Array(6)).setMaxIter(0)
  private lazy val graph = estimator().spec.graph
  private def drawn = NetworkWeights.initialised(graph, Precision.Double, 7)

  private def file(learned: NetworkWeights, rename: String => String = identity): String = {
    val vectors = learned.vectors(graph).map { flat =>
      flat.copy(slices = flat.slices.map(slice => slice.copy(name = rename(slice.name))))
    }
    val path = newPath()
    using(Files.newOutputStream(Paths.get(path)))(Safetensors.write(_, vectors))
    path
  }

  private val waysIn = Seq[String => Seq[Double]](
    path => bits(estimator().toModel(path)),
    path => bits(estimator().setInitialWeightsPath(path).fit(blobs(9))),
    path =>
      using(Network(module, Shape(6))) { network =>
        network.loadWeights(Paths.get(path))
        (network.weights ++ network.state).toVector
      })

  private def spoilt(name: String, value: Double): NetworkWeights = {
    val learned = drawn
    for (flat <- learned.vectors(graph); slice <- flat.slices if slice.name == name) {
      flat.values(slice.offset + slice.shape.size - 1) = value
    }
    learned
  }

  test("a NaN, an overflow or a negative variance is refused by its tensor's name") {
    val cases = Seq(
      ("bn.running_var", Double.NaN, "NaN or Infinity"),
      ("bn.running_var", -1.0, "negative"),
      ("bn.running_var", -1e-30, "negative"),
      ("bn.running_mean", Double.PositiveInfinity, "NaN or Infinity"),
      ("bn.running_mean", 1e39, "too large for precision float"),
      ("body.weight", -1e39, "too large for precision float"),
      ("2.bias", Double.NegativeInfinity, "NaN or Infinity"))
    for ((name, value, rule) <- cases) {
      val learned = spoilt(name, value)
      for (load <- waysIn) assertRefused(s"'$name'", rule)(load(file(learned)))
      using(Network(module, Shape(6), Precision.Double)) { network =>
        network.loadValues(learned)
        assertRefused(s"'$name'", rule)(estimator().setPrecision("float").toModel(network))
      }
    }
    val path = saved(estimator().modelOf(spoilt("bn.running_var", -1)))
    assertRefused("'bn.running_var'")(NetworkClassificationModel.load(path))
    for (load <- waysIn) assert(load(file(spoilt("bn.running_var", 0))).last == 0)
  }

  test("a bad value in an embedding table or in Spark's perceptron is refused too") {
    val lookup = adam().setNetwork(Sequential(Embedding(3, 2).named("ids"))).setInputShape(Array(1))
    val learned = NetworkWeights.initialised(lookup.spec.graph, Precision.Float, 0)
    learned.tables.head(5) = Double.NaN
    val path = newPath()
    learned.save(Paths.get(path), lookup.spec.graph)
    assertRefused("'ids.weight'", "NaN")(lookup.toModel(path))

    val weights = Vectors.dense(Array.fill(106)(0.1) :+ Double.NaN)
    assertRefused("'4.bias' of initialWeights")(ours().setInitialWeights(weights).fit(blobs(9)))
    val sparks = FiresteelShim.copyParams(theirs(), FiresteelShim.model("spoilt", weights))
    assertRefused("'4.bias'", "NaN")(MultilayerPerceptronClassificationModel.fromSpark(sparks))
  }

  test("names inside PyTorch's wrappers load as the plain ones do") {
    val wrappers = Seq[String => String](
      "module." + _,
      "_orig_mod." + _,
      "_orig_mod.module." + _,
      _.replace("body.", "body.module."))
    val expected = waysIn.head(file(drawn)).map(_.toFloat)
    for (load <- waysIn; wrapped <- wrappers) {
      assert(load(file(drawn, wrapped)).map(_.toFloat) == expected)
    }
    val named = estimator().setNetwork(Sequential(module.named("module")))
    assert(bits(named.toModel(file(drawn, "module." + _))) == waysIn.head(file(drawn)))
  }

  test("a prefix that keeps the names from matching is shown in the error") {
    for (load <- waysIn) assertRefused("but for the prefix 'net.'")(load(file(drawn, "net." + _)))
    val nested = estimator().setNetwork(Sequential(module.named("net")))
    assertRefused("but for the prefix 'net.'")(nested.toModel(file(drawn)))
  }
}
