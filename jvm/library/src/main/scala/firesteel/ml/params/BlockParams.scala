package firesteel.ml.params

import org.apache.spark.ml.param.shared.HasBlockSize
import org.apache.spark.ml.param.Param

/** The params that reproduce the objective of Spark's perceptron under `l-bfgs` and `gd`. */
private[firesteel] trait BlockParams extends ParamHelpers with HasBlockSize {
  setDefault(blockSize -> 128)

  final val lossAveraging: Param[String] = withDefault(
    "block",
    new ChoiceParam(
      this,
      "lossAveraging",
      "How l-bfgs and gd average the rows' losses. 'block' is Spark's objective: the mean " +
        "of the mean losses of blocks of blockSize rows, so the rows of a partition's short " +
        "last block weigh more. 'row' gives every row the same weight.",
      "block",
      "row"))
  final def getLossAveraging: String = $(lossAveraging)
}
