package firesteel.ml.params

import org.apache.spark.ml.param.BooleanParam

/**
 * The param `standardization`. Spark's perceptron classifier has no such param, so its drop-in
 * replacement does not mix this in.
 */
private[firesteel] trait StandardizationParams extends NeuralParams {
  final val standardization: BooleanParam = withDefault(
    true,
    new BooleanParam(
      this,
      "standardization",
      "Whether to standardise features, and a regressor's labels, that are far from a mean " +
        "of 0 and a deviation of 1 during training. The scaling is folded into the weights " +
        "afterwards, so the model always takes and gives the original units."))
  final def getStandardization: Boolean = $(standardization)

  private[firesteel] final override def standardizes: Boolean = $(standardization)

  private[firesteel] override def flagsOffInOldCheckpoints: Seq[BooleanParam] =
    super.flagsOffInOldCheckpoints :+ standardization
}
