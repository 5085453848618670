package firesteel.ml.params

import org.apache.spark.ml.linalg.Vector
import org.apache.spark.ml.param._

import firesteel.data.Preparation
import firesteel.nn._
import firesteel.nn.plan.{Input, Names}

/** The network of a perceptron. The defaults give Spark's. */
private[firesteel] trait MultilayerPerceptronParams extends NeuralParams {
  // Spark's default seed is the hash of its own class's name.
  setDefault(solver -> "l-bfgs", maxIter -> 100, seed -> -763139545L)

  final val layers: IntArrayParam = new SizesParam(
    this,
    "layers",
    "Two or more sizes above 0: the number of features, the width of each hidden layer, and " +
      "the number of classes or outputs.",
    (sizes: Array[Int]) => sizes.length >= 2 && sizes.forall(_ > 0))
  final def getLayers: Array[Int] = $(layers)

  final val activation: Param[String] = withDefault(
    "sigmoid",
    new ChoiceParam(
      this,
      "activation",
      "The function after each hidden layer: 'sigmoid', 'tanh', 'relu', 'leakyRelu' or " +
        "'gelu'.",
      MultilayerPerceptronParams.activations.keys.toSeq.sorted: _*))
  final def getActivation: String = $(activation)

  final val dropout: DoubleParam = withDefault(
    0.0,
    new NumberParam(
      this,
      "dropout",
      "The share of each hidden layer's activations, from 0 to under 1, that training " +
        "drops. It needs sgd or adam.",
      NumberRange.UnderOne))
  final def getDropout: Double = $(dropout)

  final val batchNorm: BooleanParam = withDefault(
    false,
    new BooleanParam(
      this,
      "batchNorm",
      "Whether batch norm comes before each activation. It needs sgd or adam."))
  final def getBatchNorm: Boolean = $(batchNorm)

  final val initialWeights: Param[Vector] = new Param[Vector](
    this,
    "initialWeights",
    "The weights to start from, in the order of a model's weights. They override the seed.")
  final def getInitialWeights: Vector = $(initialWeights)

  private[firesteel] final override def isShaped: Boolean = isDefined(layers)

  private[firesteel] final override def module: Module = {
    val norm = if ($(batchNorm)) Seq(BatchNorm()) else Nil
    val drop = if ($(dropout) > 0) Seq(Dropout($(dropout))) else Nil
    val afterLinear = (norm :+ MultilayerPerceptronParams.activations($(activation))) ++ drop
    val hidden = sizes.tail.init.flatMap(Linear(_) +: afterLinear)
    Sequential(hidden :+ Linear(sizes.last): _*)
  }

  private[firesteel] final override def rowShapes: Map[String, Shape] =
    Map(Names.Unnamed -> Shape(sizes.head))

  private[firesteel] final override def preparation(input: Input): Preparation =
    Preparation(input.shape, "the first of `layers`")

  private def sizes: List[Int] = {
    require(
      isShaped,
      "Set layers: the number of features, any hidden widths, and the number of classes or outputs.")
    $(layers).toList
  }
}

private[firesteel] object MultilayerPerceptronParams {
  private val activations: Map[String, Module] = Map(
    "sigmoid" -> Sigmoid(),
    "tanh" -> Tanh(),
    "relu" -> ReLU(),
    "leakyRelu" -> LeakyReLU(),
    "gelu" -> GELU())
}

private[firesteel] trait MultilayerPerceptronSetters[E] extends MultilayerPerceptronParams
    with Setters[E] {
  def setLayers(value: Array[Int]): E = withParam(layers, value)
  def setActivation(value: String): E = withParam(activation, value)
  def setDropout(value: Double): E = withParam(dropout, value)
  def setBatchNorm(value: Boolean): E = withParam(batchNorm, value)
  def setInitialWeights(value: Vector): E = withParam(initialWeights, value)
}
