package firesteel.ml.params

import org.apache.spark.ml.param.{DoubleArrayParam, DoubleParam, Param}

import firesteel.nn.Shape
import firesteel.objective.Classification

/** A classifier's objective. */
private[firesteel] trait ClassificationParams extends NeuralParams {
  final val loss: Param[String] = withDefault(
    Classification.CrossEntropy,
    new ChoiceParam(
      this,
      "loss",
      "'crossEntropy' takes a logit for each class. 'binaryCrossEntropy' takes one logit " +
        "for a label of 0 or 1, or a logit for each value of a label that is a vector or an " +
        "array of those.",
      Classification.CrossEntropy,
      Classification.BinaryCrossEntropy))
  final def getLoss: String = $(loss)

  final val labelSmoothing: DoubleParam = withDefault(
    0.0,
    new NumberParam(
      this,
      "labelSmoothing",
      "The share of each label, from 0 to under 1, that is spread evenly over the classes.",
      NumberRange.UnderOne))
  final def getLabelSmoothing: Double = $(labelSmoothing)

  final val classWeights: DoubleArrayParam = withDefault(
    Array.emptyDoubleArray,
    new NumbersParam(
      this,
      "classWeights",
      "None, or a weight above 0 for each class in the loss. With several labels, each says " +
        "how much more a 1 counts than a 0.",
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
