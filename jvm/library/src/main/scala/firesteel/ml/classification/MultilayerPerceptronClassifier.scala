package firesteel.ml

import org.apache.spark.ml.util.{Identifiable, MLReadable, MLReader}
import org.apache.spark.ml.{classification => spark}

import firesteel.ml.params.BlockParams
import firesteel.ml.persistence.SavedStage
import firesteel.nn.io.NetworkWeights
import firesteel.train.fullbatch.LossAveraging

/**
 * A drop-in replacement for Spark's classifier of the same name, which trains on native kernels. By
 * default it has the same network, with sigmoid hidden layers and a softmax output, and the same
 * initial weights and objective.
 */
class MultilayerPerceptronClassifier(override val uid: String)
    extends NeuralClassifier[
      MultilayerPerceptronClassifier,
      MultilayerPerceptronClassificationModel]
    with MultilayerPerceptronEstimator[MultilayerPerceptronClassifier]
    with BlockParams {

  def this() = this(Identifiable.randomUID("mlpc"))

  def setBlockSize(value: Int): this.type = set(blockSize, value)
  def setLossAveraging(value: String): this.type = set(lossAveraging, value)

  private[firesteel] override def averaging: LossAveraging =
    if ($(lossAveraging) == "row") LossAveraging.ByRow else LossAveraging.ByBlock($(blockSize))

  private[firesteel] override def model(learned: NetworkWeights)
      : MultilayerPerceptronClassificationModel =
    new MultilayerPerceptronClassificationModel(uid, learned)
}

object MultilayerPerceptronClassifier extends MLReadable[MultilayerPerceptronClassifier] {

  /** Reads an estimator that was saved by this class or by Spark's. */
  override def read: MLReader[MultilayerPerceptronClassifier] = {
    val sparkClass = classOf[spark.MultilayerPerceptronClassifier]
    SavedStage.reader(classOf[MultilayerPerceptronClassifier], sparkClass) { saved =>
      saved.restoreParams(new MultilayerPerceptronClassifier(saved.uid))
    }
  }

  override def load(path: String): MultilayerPerceptronClassifier = super.load(path)
}
