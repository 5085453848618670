package firesteel.ml

import org.apache.spark.ml.linalg.{Vector, Vectors}
import org.apache.spark.ml.param.ParamMap
import org.apache.spark.ml.util.{Identifiable, MLReadable, MLReader}

import firesteel.ml.params.MultilayerPerceptronParams
import firesteel.ml.persistence.{SavedStage, SparkWeights}
import firesteel.nn.io.NetworkWeights

/**
 * A multilayer perceptron for regression. It has the hidden layers of
 * [[MultilayerPerceptronClassifier]], and a linear output.
 */
final class MultilayerPerceptronRegressor(override val uid: String)
    extends NeuralRegressor[MultilayerPerceptronRegressor, MultilayerPerceptronRegressionModel]
    with MultilayerPerceptronEstimator[MultilayerPerceptronRegressor] {

  def this() = this(Identifiable.randomUID("mlpr"))

  def setStandardization(value: Boolean): this.type = set(standardization, value)

  private[firesteel] override def model(
      learned: NetworkWeights,
      predictsVectors: Boolean): MultilayerPerceptronRegressionModel =
    new MultilayerPerceptronRegressionModel(uid, learned, predictsVectors)
}

object MultilayerPerceptronRegressor extends MLReadable[MultilayerPerceptronRegressor] {
  override def read: MLReader[MultilayerPerceptronRegressor] =
    SavedStage.reader(classOf[MultilayerPerceptronRegressor]) { saved =>
      saved.restoreParams(new MultilayerPerceptronRegressor(saved.uid))
    }

  override def load(path: String): MultilayerPerceptronRegressor = super.load(path)
}

/** A trained [[MultilayerPerceptronRegressor]]. */
class MultilayerPerceptronRegressionModel private[firesteel] (
    override val uid: String,
    private[firesteel] val learned: NetworkWeights,
    private[firesteel] val predictsVectors: Boolean)
    extends NeuralRegressionModel[MultilayerPerceptronRegressionModel]
    with MultilayerPerceptronParams {

  /** All weights in one vector, in the same order as in [[MultilayerPerceptronClassificationModel]]. */
  @transient
  lazy val weights: Vector =
    Vectors.dense(SparkWeights.fromNetwork(scorer.spec.graph, learned.weights))

  override def copy(extra: ParamMap): MultilayerPerceptronRegressionModel =
    copiedTo(new MultilayerPerceptronRegressionModel(uid, learned, predictsVectors), extra)
      .setParent(parent)

  override def toString: String =
    s"MultilayerPerceptronRegressionModel: uid=$uid, numOutputs=$numOutputs, numFeatures=$numFeatures"
}

object MultilayerPerceptronRegressionModel extends MLReadable[MultilayerPerceptronRegressionModel] {
  override def read: MLReader[MultilayerPerceptronRegressionModel] =
    SavedStage.reader(classOf[MultilayerPerceptronRegressionModel]) { saved =>
      val learned = new MultilayerPerceptronRegressor(saved.uid).weightsOf(saved)
      val vectors = saved.flag(NeuralRegressionModel.VectorFlag)
      saved.restoreParams(new MultilayerPerceptronRegressionModel(saved.uid, learned, vectors))
    }

  override def load(path: String): MultilayerPerceptronRegressionModel = super.load(path)
}
