package firesteel.ml

import org.apache.spark.ml.linalg.{Vector, Vectors}
import org.apache.spark.ml.param.ParamMap
import org.apache.spark.ml.util.{Identifiable, MLReadable, MLReader}

import firesteel.ml.params.NetworkParams
import firesteel.ml.persistence.SavedStage
import firesteel.nn.Network
import firesteel.nn.io.NetworkWeights

/**
 * A regressor that trains any network of `firesteel.nn` to predict a number, a vector, or its own
 * input.
 */
final class NetworkRegressor(override val uid: String)
    extends NeuralRegressor[NetworkRegressor, NetworkRegressionModel]
    with NetworkEstimator[NetworkRegressor] {

  def this() = this(Identifiable.randomUID("netr"))

  /**
   * Builds the model that these params describe from existing weights, without training. `path` is
   * a safetensors file or a saved model, and must hold exactly the network's tensors. If the
   * network has a single output, the prediction is a number rather than a vector.
   */
  def toModel(path: String): NetworkRegressionModel =
    withWeights(path)(_.modelOf(_)).setParent(this)

  /** Builds a model from a running network: its module, its shapes and a copy of its weights. */
  def toModel(running: Network): NetworkRegressionModel =
    withWeights(running)(_.modelOf(_)).setParent(this)

  private[firesteel] override def model(
      learned: NetworkWeights,
      predictsVectors: Boolean): NetworkRegressionModel =
    new NetworkRegressionModel(uid, learned, predictsVectors)
}

object NetworkRegressor extends MLReadable[NetworkRegressor] {
  override def read: MLReader[NetworkRegressor] =
    SavedStage.reader(classOf[NetworkRegressor]) { saved =>
      saved.restoreParams(new NetworkRegressor(saved.uid))
    }

  override def load(path: String): NetworkRegressor = super.load(path)
}

/** A trained [[NetworkRegressor]]. */
class NetworkRegressionModel private[firesteel] (
    override val uid: String,
    private[firesteel] val learned: NetworkWeights,
    private[firesteel] val predictsVectors: Boolean)
    extends NeuralRegressionModel[NetworkRegressionModel] with NetworkParams {

  // This applies to models saved before the param existed. Others get their estimator's default.
  setDefault(applyExifOrientation -> false)

  def setResize(value: String): this.type = set(resize, value)
  def setApplyExifOrientation(value: Boolean): this.type = set(applyExifOrientation, value)

  /**
   * For a network that gives a sequence, its outputs at each step (a token, or a point in time) of
   * one row. `features` holds the row's steps end to end, or its ids.
   */
  def predictSteps(features: Vector): Array[Vector] =
    stepOutputs(features).map(outputs => Vectors.dense(outputs))

  override def copy(extra: ParamMap): NetworkRegressionModel =
    copiedTo(new NetworkRegressionModel(uid, learned, predictsVectors), extra).setParent(parent)

  override def toString: String =
    s"NetworkRegressionModel: uid=$uid, numOutputs=$numOutputs, numFeatures=$numFeatures"
}

object NetworkRegressionModel extends MLReadable[NetworkRegressionModel] {
  override def read: MLReader[NetworkRegressionModel] =
    SavedStage.reader(classOf[NetworkRegressionModel]) { saved =>
      val learned = new NetworkRegressor(saved.uid).weightsOf(saved)
      val vectors = saved.flag(NeuralRegressionModel.VectorFlag)
      saved.restoreParams(new NetworkRegressionModel(saved.uid, learned, vectors))
    }

  override def load(path: String): NetworkRegressionModel = super.load(path)
}
