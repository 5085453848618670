package firesteel.ml

import org.apache.spark.ml.linalg.{Vector, Vectors}
import org.apache.spark.ml.param.ParamMap
import org.apache.spark.ml.util.{Identifiable, MLReadable, MLReader}

import firesteel.ml.params.NetworkParams
import firesteel.ml.persistence.SavedStage
import firesteel.nn.Network
import firesteel.nn.io.Learned

/** Trains any network of `firesteel.nn` towards a number, a vector or its own input. */
final class NetworkRegressor(override val uid: String)
    extends NeuralRegressor[NetworkRegressor, NetworkRegressionModel]
    with NetworkFitting[NetworkRegressor] {

  def this() = this(Identifiable.randomUID("netr"))

  /**
   * The model that these params describe, with no `fit`. `path` is a safetensors file or a saved
   * model, and must hold exactly the network's tensors. One output is predicted as a number.
   */
  def toModel(path: String): NetworkRegressionModel =
    withWeights(path)(_.modelOf(_)).setParent(this)

  /** The same with the module, the shapes and a copy of the weights of a running network. */
  def toModel(running: Network): NetworkRegressionModel =
    withWeights(running)(_.modelOf(_)).setParent(this)

  private[firesteel] override def model(
      learned: Learned,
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
    private[firesteel] val learned: Learned,
    private[firesteel] val predictsVectors: Boolean)
    extends NeuralRegressionModel[NetworkRegressionModel] with NetworkParams {

  // For a model that was saved before the param existed. Any other gets its estimator's default.
  setDefault(applyExifOrientation -> false)

  def setResize(value: String): this.type = set(resize, value)
  def setApplyExifOrientation(value: Boolean): this.type = set(applyExifOrientation, value)

  /**
   * For a network that gives a sequence, its outputs at each step of one row. `features` holds the
   * row's steps end to end, or its ids.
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
