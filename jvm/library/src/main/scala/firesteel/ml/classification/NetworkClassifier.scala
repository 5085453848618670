package firesteel.ml

import org.apache.spark.ml.linalg.{Vector, Vectors}
import org.apache.spark.ml.param.ParamMap
import org.apache.spark.ml.util.{Identifiable, MLReadable, MLReader}

import firesteel.ml.params.NetworkParams
import firesteel.ml.persistence.SavedStage
import firesteel.nn.Network
import firesteel.nn.io.Learned

/** Trains any network of `firesteel.nn` that ends in logits, on numbers, ids or images. */
final class NetworkClassifier(override val uid: String)
    extends NeuralClassifier[NetworkClassifier, NetworkClassificationModel]
    with NetworkFitting[NetworkClassifier] {

  def this() = this(Identifiable.randomUID("netc"))

  /**
   * The model that these params describe, with no `fit`. `path` is a safetensors file or a saved
   * model, and must hold exactly the network's tensors.
   */
  def toModel(path: String): NetworkClassificationModel =
    withWeights(path)(_.modelOf(_)).setParent(this)

  /** The same with the module, the shapes and a copy of the weights of a running network. */
  def toModel(running: Network): NetworkClassificationModel =
    withWeights(running)(_.modelOf(_)).setParent(this)

  private[firesteel] override def model(learned: Learned): NetworkClassificationModel =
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
    private[firesteel] val learned: Learned)
    extends NeuralClassificationModel[NetworkClassificationModel] with NetworkParams {

  // For a model that was saved before the param existed. Any other gets its estimator's default.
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
