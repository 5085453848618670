package firesteel.ml.params

import org.apache.spark.ml.param.shared.HasBlockSize
import org.apache.spark.ml.param.Param

/** Spark's objective for `l-bfgs` and `gd`. */
private[firesteel] trait BlockParams extends Declaring with HasBlockSize {
  setDefault(blockSize -> 128)

  final val lossAveraging: Param[String] = withDefault(
    "block",
    new ChoiceParam(
      this,
      "lossAveraging",
      "For l-bfgs and gd. 'block' is Spark's objective, the mean over blocks of blockSize rows of " +
        "each block's mean, in which the rows of a partition's short last block weigh more. 'row' " +
        "weighs all rows alike.",
      "block",
      "row"))
  final def getLossAveraging: String = $(lossAveraging)
}
