package firesteel.ml.params

import org.apache.spark.ml.param.{DoubleArrayParam, DoubleParam, Param}

import firesteel.nn.Shape
import firesteel.objective.Classification

/** The params of a classifier's loss function. */
private[firesteel] trait ClassificationParams extends NeuralParams {
  final val loss: Param[String] = withDefault(
    Classification.CrossEntropy,
    new ChoiceParam(
      this,
      "loss",
      "The loss function. 'crossEntropy' needs one logit for each class. " +
        "'binaryCrossEntropy' needs a single logit for a label of 0 or 1, or for multi-label " +
        "classification, one logit for each element of a vector or array of 0s and 1s.",
      Classification.CrossEntropy,
      Classification.BinaryCrossEntropy))
  final def getLoss: String = $(loss)

  final val labelSmoothing: DoubleParam = withDefault(
    0.0,
    new NumberParam(
      this,
      "labelSmoothing",
      "The fraction of each label's probability that is spread evenly over all classes, " +
        "from 0 to under 1.",
      NumberRange.UnderOne))
  final def getLabelSmoothing: Double = $(labelSmoothing)

  final val classWeights: DoubleArrayParam = withDefault(
    Array.emptyDoubleArray,
    new NumbersParam(
      this,
      "classWeights",
      "The weight of each class in the loss, each above 0. If it is empty, all classes " +
        "weigh the same. In multi-label classification, each weight says how much more a 1 " +
        "counts than a 0 for that label.",
      (weights: Array[Double]) => weights.forall(weight => weight > 0 && !weight.isInfinite)))
  final def getClassWeights: Array[Double] = $(classWeights)

  private[firesteel] final def objectiveFor(output: Shape): Classification =
    Classification($(loss), output, $(labelSmoothing), $(classWeights).toVector)
}

private[firesteel] trait ClassificationSetters[E] extends ClassificationParams with Setters[E] {
  def setLoss(value: String): E = withParam(loss, value)
  def setLabelSmoothing(value: Double): E = withParam(labelSmoothing, value)
  def setClassWeights(value: Array[Double]): E = withParam(classWeights, value)
}
