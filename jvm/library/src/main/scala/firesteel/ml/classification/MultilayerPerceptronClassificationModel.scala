package firesteel.ml

import org.apache.spark.ml.classification.FiresteelShim
import org.apache.spark.ml.linalg.{Vector, Vectors}
import org.apache.spark.ml.param.ParamMap
import org.apache.spark.ml.util.{MLReadable, MLReader}
import org.apache.spark.ml.{classification => spark}

import firesteel.ml.params.{BlockParams, MultilayerPerceptronParams}
import firesteel.ml.persistence.{SavedStage, SparkWeights}
import firesteel.nn.io.NetworkWeights
import firesteel.objective.Classification

/** A trained [[MultilayerPerceptronClassifier]]. */
class MultilayerPerceptronClassificationModel private[firesteel] (
    override val uid: String,
    private[firesteel] val learned: NetworkWeights)
    extends NeuralClassificationModel[MultilayerPerceptronClassificationModel]
    with MultilayerPerceptronParams
    with BlockParams {

  /**
   * All weights in one vector, in Spark's order. Each layer has its matrix, with the weight from
   * input `i` to output `j` at `i * outputs + j`, then its biases, and then the scales and shifts
   * of any batch norm.
   */
  @transient
  lazy val weights: Vector =
    Vectors.dense(SparkWeights.fromNetwork(scorer.spec.graph, learned.weights))

  /** Converts the model to Spark's own class, which can be used without the Firesteel jar. */
  def toSpark: spark.MultilayerPerceptronClassificationModel = {
    require(
      $(layers).length == 2 || ($(activation) == "sigmoid" && ! $(batchNorm)),
      "Spark's class supports only sigmoid layers, and no batch norm. Save this model as it is.")
    require(
      $(loss) == Classification.CrossEntropy,
      s"Spark's class ends in a softmax, which the loss ${$(loss)} does not. Save this model as it is.")
    // Spark's class would reject the names sgd and adam.
    val known = if (solverKind.countsEpochs) copy(ParamMap.empty).clear(solver) else this
    FiresteelShim.copyParams(known, FiresteelShim.model(uid, weights))
  }

  override def copy(extra: ParamMap): MultilayerPerceptronClassificationModel =
    copiedTo(new MultilayerPerceptronClassificationModel(uid, learned), extra).setParent(parent)

  override def toString: String =
    s"MultilayerPerceptronClassificationModel: uid=$uid, " +
      s"numLayers=${$(layers).length}, numClasses=$numClasses, numFeatures=$numFeatures"
}

object MultilayerPerceptronClassificationModel
    extends MLReadable[MultilayerPerceptronClassificationModel] {

  /** Converts Spark's model, with the same weights and params, so that Firesteel scores it. */
  def fromSpark(model: spark.MultilayerPerceptronClassificationModel)
      : MultilayerPerceptronClassificationModel = {
    val graph = new MultilayerPerceptronClassifier().setLayers(model.getLayers).spec.graph
    val learned = SparkWeights.toNetwork(graph, "The model's weights vector", model.weights.toArray)
    FiresteelShim.copyParams(model, new MultilayerPerceptronClassificationModel(model.uid, learned))
  }

  /** Reads a model that was saved by this class or by Spark's. */
  override def read: MLReader[MultilayerPerceptronClassificationModel] = {
    val sparkClass = classOf[spark.MultilayerPerceptronClassificationModel]
    SavedStage.reader(classOf[MultilayerPerceptronClassificationModel], sparkClass) { saved =>
      if (saved.isOf(sparkClass)) {
        val reader = spark.MultilayerPerceptronClassificationModel.read.session(saved.spark)
        fromSpark(reader.load(saved.path))
      } else {
        val learned = new MultilayerPerceptronClassifier(saved.uid).weightsOf(saved)
        saved.restoreParams(new MultilayerPerceptronClassificationModel(saved.uid, learned))
      }
    }
  }

  override def load(path: String): MultilayerPerceptronClassificationModel = super.load(path)
}
