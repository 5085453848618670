package firesteel.tabular.stages

import org.apache.spark.ml.classification.FiresteelShim
import org.apache.spark.ml.param._

import firesteel.ml.params.{
  ChoiceParam,
  CountParam,
  LabelParams,
  NamesParam,
  NumbersParam,
  SolverKind,
  SupervisedParams
}
import firesteel.nn.Loss
import firesteel.tabular._
import firesteel.tabular.encoding.{ClassTarget, Quantities, Target}

/** The params of the stages that take a table's columns as they are. */
private[firesteel] trait TabularParams extends SupervisedParams {
  setDefault(
    solver -> "adam",
    seed -> 0L,
    stepSize -> SolverKind.named("adam").stepSize,
    beta2 -> Hyperparameters.Beta2,
    schedule -> "cosine",
    warmupFraction -> Hyperparameters.WarmupFraction)

  // These, and maxIter, follow from the table.
  Seq(batchSize, patience, weightDecay).foreach(FiresteelShim.clearDefault(this, _))

  final val inputCols: StringArrayParam = new NamesParam(
    this,
    "inputCols",
    "The columns to learn from; at least one. Unset, they are all but the label, the weight, " +
      "the validation indicator, the groupCol, and any that give the label away.",
    (names: Array[String]) => names.nonEmpty)
  final def getInputCols: Array[String] = $(inputCols)

  final val categoricalCols: StringArrayParam = withDefault(
    Array.empty[String],
    new StringArrayParam(
      this,
      "categoricalCols",
      "The columns of numbers, or of arrays of numbers, to read as categories: ids, for " +
        "instance. It also keeps strings that look like prose, numbers or dates as categories."))
  final def getCategoricalCols: Array[String] = $(categoricalCols)

  final val textCols: StringArrayParam = new NamesParam(
    this,
    "textCols",
    "The columns of strings to read as free text: words and word pairs. Unset, they are those " +
      "that look like prose.",
    (_: Array[String]) => true)
  final def getTextCols: Array[String] = $(textCols)

  final val groupCol: Param[String] = new Param[String](
    this,
    "groupCol",
    "The column that names each row's group, such as a customer. Validation keeps a group's rows " +
      "together, and so measures the error on new groups.")
  final def getGroupCol: String = $(groupCol)

  final val timeCol: Param[String] = new Param[String](
    this,
    "timeCol",
    "The date, timestamp or number that orders the rows in time. Validation uses the latest " +
      "rows, and so measures the error on later periods.")
  final def getTimeCol: String = $(timeCol)

  final val validationSplit: Param[String] = withDefault(
    "auto",
    new ChoiceParam(
      this,
      "validationSplit",
      "'auto' validates by group or by time where the rows depend on each other in that way. " +
        "'random' always uses random folds, which suits rows that are scored among those of " +
        "training.",
      "auto",
      "random"))
  final def getValidationSplit: String = $(validationSplit)

  final val ensembleSize: IntParam = withDefault(
    Hyperparameters.Members,
    new CountParam(
      this,
      "ensembleSize",
      "The members, up to 256, that train side by side in one network and are averaged. Time " +
        "grows with their number.",
      least = 1,
      most = 256))
  final def getEnsembleSize: Int = $(ensembleSize)

  /** The outputs, the loss and the metric that these params give for a label. */
  private[firesteel] def goalOf(target: Target): Goal
}

/** The params that `TabularClassifier` shares with its model. */
private[firesteel] trait TabularClassifierParams
    extends TabularParams
    with LabelParams {
  private[firesteel] final override def goalOf(target: Target): ClassGoal = {
    val goal = new ClassGoal(target.asInstanceOf[ClassTarget], $(classWeights).toVector)
    thresholdsFor(goal.target).foreach(goal.classification.checkThresholds)
    goal
  }
}

/** The params that `TabularRegressor` shares with its model. */
private[firesteel] trait TabularRegressorParams extends TabularParams {
  final val loss: Param[String] = withDefault(
    "squaredError",
    new ChoiceParam(
      this,
      "loss",
      "'squaredError' predicts the label's mean, and 'absoluteError' its median.",
      "squaredError",
      "absoluteError"))
  final def getLoss: String = $(loss)

  final val quantileProbabilities: DoubleArrayParam = withDefault(
    Array.emptyDoubleArray,
    new NumbersParam(
      this,
      "quantileProbabilities",
      "The levels at which to predict quantiles too: rising, and between 0 and 1.",
      (levels: Array[Double]) =>
        (0.0 +: levels :+ 1.0).sliding(2).forall(pair => pair(0) < pair(1))))
  final def getQuantileProbabilities: Array[Double] = $(quantileProbabilities)

  final val quantilesCol: Param[String] = withDefault(
    "quantiles",
    new Param[String](
      this,
      "quantilesCol",
      "With quantileProbabilities, the column of their vector: target by target, if there are " +
        "several."))
  final def getQuantilesCol: String = $(quantilesCol)

  private[firesteel] final override def goalOf(target: Target): NumberGoal = {
    val point = if ($(loss) == "absoluteError") Loss.AbsoluteError else Loss.SquaredError
    val learned = target.asInstanceOf[Quantities]
    require(
      learned.levels == $(quantileProbabilities).toSeq,
      s"The model has learned the quantiles [${learned.levels.mkString(", ")}]. For other " +
        "quantileProbabilities, fit it again.")
    new NumberGoal(learned, point)
  }

  /** The name of the quantiles' column, if the model has any to put there. */
  private[firesteel] final def filledQuantilesCol: Option[String] =
    if ($(quantileProbabilities).isEmpty) None else nonEmptyValue(quantilesCol)
}
