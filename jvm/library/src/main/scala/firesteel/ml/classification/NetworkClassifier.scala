package firesteel.ml

import org.apache.spark.ml.linalg.{Vector, Vectors}
import org.apache.spark.ml.param.ParamMap
import org.apache.spark.ml.util.{Identifiable, MLReadable, MLReader}

import firesteel.ml.params.NetworkParams
import firesteel.ml.persistence.SavedStage
import firesteel.nn.Network
import firesteel.nn.io.NetworkWeights

/**
 * A classifier that trains any network of `firesteel.nn` which ends in logits. Its inputs may be
 * numbers, ids or images.
 */
final class NetworkClassifier(override val uid: String)
    extends NeuralClassifier[NetworkClassifier, NetworkClassificationModel]
    with NetworkEstimator[NetworkClassifier] {

  def this() = this(Identifiable.randomUID("netc"))

  /**
   * Builds the model that these params describe from existing weights, without training. `path` is
   * a safetensors file or a saved model, and must hold exactly the network's tensors.
   */
  def toModel(path: String): NetworkClassificationModel =
    withWeights(path)(_.modelOf(_)).setParent(this)

  /** Builds a model from a running network: its module, its shapes and a copy of its weights. */
  def toModel(running: Network): NetworkClassificationModel =
    withWeights(running)(_.modelOf(_)).setParent(this)

  private[firesteel] override def model(learned: NetworkWeights): NetworkClassificationModel =
    new NetworkClassificationModel(uid, learned)
}

object NetworkClassifier extends MLReadable[NetworkClassifier] {
  override def read: MLReader[NetworkClassifier] =
    SavedStage.reader(classOf[NetworkClassifier]) { saved =>
      saved.restoreParams(new NetworkClassifier(saved.uid))
    }

  override def load(path: String): NetworkClassifier = super.load(path)
}

/** A trained [[NetworkClassifier]]. */
class NetworkClassificationModel private[firesteel] (
    override val uid: String,
    private[firesteel] val learned: NetworkWeights)
    extends NeuralClassificationModel[NetworkClassificationModel] with NetworkParams {

  // This applies to models saved before the param existed. Others get their estimator's default.
  setDefault(applyExifOrientation -> false)

  def setResize(value: String): this.type = set(resize, value)
  def setApplyExifOrientation(value: Boolean): this.type = set(applyExifOrientation, value)

  /**
   * For a network that gives a sequence, the classes' probabilities at each step of one row.
   * `features` holds the row's steps end to end, or its ids.
   */
  def predictSteps(features: Vector): Array[Vector] = {
    val classification = objectiveFor(scorer.spec.outputShape)
    stepOutputs(features).map(logits => Vectors.dense(classification.probabilities(logits)))
  }

  override def copy(extra: ParamMap): NetworkClassificationModel =
    copiedTo(new NetworkClassificationModel(uid, learned), extra).setParent(parent)

  override def toString: String =
    s"NetworkClassificationModel: uid=$uid, numClasses=$numClasses, numFeatures=$numFeatures"
}

object NetworkClassificationModel extends MLReadable[NetworkClassificationModel] {
  override def read: MLReader[NetworkClassificationModel] =
    SavedStage.reader(classOf[NetworkClassificationModel]) { saved =>
      val learned = new NetworkClassifier(saved.uid).weightsOf(saved)
      saved.restoreParams(new NetworkClassificationModel(saved.uid, learned))
    }

  override def load(path: String): NetworkClassificationModel = super.load(path)
}
