package firesteel.ml.params

import org.apache.spark.ml.param._

import firesteel.Messages
import firesteel.data.Preparation
import firesteel.nn._
import firesteel.nn.plan.{Input, InputUse, Names}

/** The params that describe a network of `firesteel.nn`, its inputs and its initial weights. */
private[firesteel] trait NetworkParams extends CustomLossParams with StandardizationParams {
  setDefault(
    solver -> "adam",
    maxIter -> 10,
    seed -> 0L,
    stepSize -> SolverKind.named("adam").stepSize)

  final val network: Param[Module] = new ModuleParam(
    this,
    "network",
    "The network, as a module of firesteel.nn with one output. A classifier's network must " +
      "end in logits, without a softmax.")
  final def getNetwork: Module = $(network)

  final val inputCols: StringArrayParam = new StringArrayParam(
    this,
    "inputCols",
    "The names of the network's named inputs. Each is read from the column of the same " +
      "name. If it is unset, fit takes the names from the network. An unnamed input is read " +
      "from featuresCol.")
  final def getInputCols: Array[String] = $(inputCols)

  final val inputShape: IntArrayParam = new SizesParam(
    this,
    "inputShape",
    "The shape of one row of featuresCol, as sizes above 0. For an image it is channels, " +
      "height and width, and for a sequence it is the shape of one step. If it is unset, rows " +
      "are flat vectors, of the length that most of the first few rows have.",
    (sizes: Array[Int]) => sizes.nonEmpty && sizes.forall(_ > 0))
  final def getInputShape: Array[Int] = $(inputShape)

  final val inputShapes: Param[Map[String, Array[Int]]] = withDefault(
    Map.empty[String, Array[Int]],
    new ShapesParam(
      this,
      "inputShapes",
      "The shape of one row of each named input, as a map from its name to sizes above 0. " +
        "It is to inputCols what inputShape is to featuresCol."))
  final def getInputShapes: Map[String, Array[Int]] = $(inputShapes)

  final val resize: Param[String] = withDefault(
    "none",
    new ChoiceParam(
      this,
      "resize",
      "What to do with an image whose size differs from the input's shape: 'none' treats " +
        "the row as invalid, 'stretch' scales each side to fit, and 'crop' scales both sides " +
        "equally and keeps the centre.",
      "none",
      "stretch",
      "crop"))
  final def getResize: String = $(resize)

  final val applyExifOrientation: BooleanParam = withDefault(
    true,
    new BooleanParam(
      this,
      "applyExifOrientation",
      "Whether to turn an encoded image upright, according to its EXIF orientation, before " +
        "it is resized."))
  final def getApplyExifOrientation: Boolean = $(applyExifOrientation)

  final val channelMean: DoubleArrayParam = withDefault(
    Array.emptyDoubleArray,
    new NumbersParam(
      this,
      "channelMean",
      "The means that are subtracted from featuresCol: one finite value, or one for each " +
        "channel. An image's pixels run from 0 to 1 before this.",
      (values: Array[Double]) => values.forall(java.lang.Double.isFinite)))
  final def getChannelMean: Array[Double] = $(channelMean)

  final val channelStd: DoubleArrayParam = withDefault(
    Array.emptyDoubleArray,
    new NumbersParam(
      this,
      "channelStd",
      "The standard deviations that featuresCol is divided by, after channelMean is " +
        "subtracted: one value above 0, or one for each channel.",
      (values: Array[Double]) => values.forall(value => value > 0 && !value.isInfinite)))
  final def getChannelStd: Array[Double] = $(channelStd)

  final val initialWeightsPath: Param[String] = new Param[String](
    this,
    "initialWeightsPath",
    "The path of a safetensors file or a saved model whose weights training starts from. If " +
      "it lacks the network's last layers, or has them in another shape, those are " +
      "initialised at random.")
  final def getInitialWeightsPath: String = $(initialWeightsPath)

  final val frozen: StringArrayParam = withDefault(
    Array.empty[String],
    new NamesParam(
      this,
      "frozen",
      "The names of the containers, layers and parameters that are not trained, such as " +
        "'layer1' or 'fc.bias'. A frozen batch norm also keeps its running statistics.",
      (names: Array[String]) => names.forall(_.stripSuffix(".").nonEmpty)))
  final def getFrozen: Array[String] = $(frozen)

  private[firesteel] final override def flagsOffInOldCheckpoints: Seq[BooleanParam] =
    super.flagsOffInOldCheckpoints :+ applyExifOrientation

  private[firesteel] final override def module: Module = {
    require(
      isDefined(network),
      "Set network, for instance to a Sequential of firesteel.nn's layers.")
    $(network)
  }

  private[firesteel] final override def inputUses: Seq[InputUse] =
    if (!isDefined(network)) super.inputUses
    else {
      val uses = Module.topology(module).inputs
      checkAgainst(uses)
      uses
    }

  private[firesteel] final override def rowShapes: Map[String, Shape] = {
    val sizes = $(inputShapes) ++ get(inputShape).map(Names.Unnamed -> _)
    sizes.map { case (name, dimensions) => name -> Shape(dimensions.toVector: _*) }
  }

  /** The inputs whose shape still has to be inferred from the data. */
  private[firesteel] final def unshapedInputs: Seq[InputUse] =
    inputUses.filterNot(use => (use.sequence && use.isIds) || rowShapes.contains(use.name))

  private[firesteel] final override def isShaped: Boolean =
    isDefined(network) && unshapedInputs.isEmpty

  private[firesteel] final override def preparation(input: Input): Preparation = {
    val shapeParam = if (input.isNamed) "inputShapes" else "inputShape"
    lazy val graph = spec.graph
    val plain =
      Preparation(
        input.shape,
        shapeParam,
        $(resize),
        applyExifOrientation = $(applyExifOrientation),
        longest = if (input.valueType.sequence) Some(graph.longest(input)) else None,
        allowsEmpty = input.valueType.sequence && OutputSteps.isSequence(graph))
    if (input.isNamed) plain
    else plain.copy(means = $(channelMean).toVector, deviations = $(channelStd).toVector)
  }

  private[firesteel] final override def givesSteps(layer: String): Boolean =
    isDefined(network) && Module.topology(module).givesSteps(layer)

  private[firesteel] final override def frozenNames: Seq[String] =
    $(frozen).toVector.map(_.stripSuffix("."))

  /** Throws if the params name an input that the network lacks, or leave out one that it has. */
  private def checkAgainst(uses: Seq[InputUse]): Unit = {
    val names = uses.filter(_.isNamed).map(_.name)
    def known: String = if (names.isEmpty) "none" else Messages.listed(names, 20)
    for (name <- get(inputCols).toSeq.flatMap(_.toSeq) ++ $(inputShapes).keys) {
      require(
        names.contains(name),
        s"The network has no input named '$name'; its named inputs are $known. " +
          "Use Graph.inputNamed in the network, or take the name out of inputCols and inputShapes.")
    }
    for (columns <- get(inputCols); name <- names) {
      require(columns.contains(name), s"The network has the input '$name'. Add it to inputCols.")
    }
    val normalises = $(channelMean).nonEmpty || $(channelStd).nonEmpty
    require(
      !normalises || uses.exists(use => !use.isNamed && !use.isIds),
      "channelMean and channelStd apply to numbers in featuresCol, which this network does not " +
        "read. Feed that input from Graph.input.")
  }
}

private[firesteel] trait NetworkSetters[E] extends NetworkParams with Setters[E] {
  def setNetwork(value: Module): E = withParam(network, value)
  def setInputCols(value: Array[String]): E = withParam(inputCols, value)
  def setInputShape(value: Array[Int]): E = withParam(inputShape, value)
  def setInputShapes(value: Map[String, Array[Int]]): E = withParam(inputShapes, value)
  def setResize(value: String): E = withParam(resize, value)
  def setApplyExifOrientation(value: Boolean): E = withParam(applyExifOrientation, value)
  def setChannelMean(value: Array[Double]): E = withParam(channelMean, value)
  def setChannelStd(value: Array[Double]): E = withParam(channelStd, value)
  def setStandardization(value: Boolean): E = withParam(standardization, value)
  def setInitialWeightsPath(value: String): E = withParam(initialWeightsPath, value)
  def setFrozen(value: Array[String]): E = withParam(frozen, value)
  def setCustomLoss(value: Loss): E = withParam(customLoss, value)

  def setInputShapes(value: java.util.Map[String, Array[Int]]): E =
    setInputShapes(JavaMaps.toScala(value))
}
