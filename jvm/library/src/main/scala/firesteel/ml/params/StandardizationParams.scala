package firesteel.ml.params

import org.apache.spark.ml.param.BooleanParam

/** Spark's perceptron has no such param, so the drop-in for it has none either. */
private[firesteel] trait StandardizationParams extends NeuralParams {
  final val standardization: BooleanParam = withDefault(
    true,
    new BooleanParam(
      this,
      "standardization",
      "Whether to train on standardised values where features are large, or a regressor's labels " +
        "are far from 1 in size. The model's weights always take and give the original units."))
  final def getStandardization: Boolean = $(standardization)

  private[firesteel] final override def standardizes: Boolean = $(standardization)

  private[firesteel] override def formerlyOff: Seq[BooleanParam] =
    super.formerlyOff :+ standardization
}
