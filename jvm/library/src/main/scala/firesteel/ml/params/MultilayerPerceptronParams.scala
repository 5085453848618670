package firesteel.ml.params

import org.apache.spark.ml.linalg.Vector
import org.apache.spark.ml.param._

import firesteel.data.Preparation
import firesteel.nn._
import firesteel.nn.plan.{Input, Names}

/**
 * The params that describe a perceptron's network. Their defaults give the network of Spark's
 * perceptron.
 */
private[firesteel] trait MultilayerPerceptronParams extends NeuralParams {
  // This is Spark's default seed, which is the hash of its own class name.
  setDefault(solver -> "l-bfgs", maxIter -> 100, seed -> -763139545L)

  final val layers: IntArrayParam = new SizesParam(
    this,
    "layers",
    "The sizes of the layers: the number of features, the width of each hidden layer, and " +
      "the number of classes or outputs. There must be at least two, each above 0.",
    (sizes: Array[Int]) => sizes.length >= 2 && sizes.forall(_ > 0))
  final def getLayers: Array[Int] = $(layers)

  final val activation: Param[String] = withDefault(
    "sigmoid",
    new ChoiceParam(
      this,
      "activation",
      "The activation function of the hidden layers: 'sigmoid', 'tanh', 'relu', 'leakyRelu' " +
        "or 'gelu'.",
      MultilayerPerceptronParams.activations.keys.toSeq.sorted: _*))
  final def getActivation: String = $(activation)

  final val dropout: DoubleParam = withDefault(
    0.0,
    new NumberParam(
      this,
      "dropout",
      "The probability that training drops each activation of a hidden layer, from 0 to " +
        "under 1. Dropout needs the solver sgd or adam.",
      NumberRange.UnderOne))
  final def getDropout: Double = $(dropout)

  final val batchNorm: BooleanParam = withDefault(
    false,
    new BooleanParam(
      this,
      "batchNorm",
      "Whether each hidden layer has batch normalisation before its activation. It needs " +
        "the solver sgd or adam."))
  final def getBatchNorm: Boolean = $(batchNorm)

  final val initialWeights: Param[Vector] = new Param[Vector](
    this,
    "initialWeights",
    "The weights that training starts from, in the order of a model's weights vector. If it " +
      "is unset, they are drawn at random from the seed.")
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
