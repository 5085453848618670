package firesteel.ml

import org.apache.spark.ml.classification.FiresteelShim
import org.apache.spark.ml.linalg.{Vector, Vectors}
import org.apache.spark.ml.param.ParamMap
import org.apache.spark.ml.util.{MLReadable, MLReader}
import org.apache.spark.ml.{classification => spark}

import firesteel.ml.params.{BlockParams, MultilayerPerceptronParams}
import firesteel.ml.persistence.{SavedStage, SparkWeights}
import firesteel.nn.io.Learned
import firesteel.objective.Classification

/** A trained [[MultilayerPerceptronClassifier]]. */
class MultilayerPerceptronClassificationModel private[firesteel] (
    override val uid: String,
    private[firesteel] val learned: Learned)
    extends NeuralClassificationModel[MultilayerPerceptronClassificationModel]
    with MultilayerPerceptronParams
    with BlockParams {

  /**
   * In Spark's order: for each layer, input `i` to output `j` at `i * outputs + j`, then the
   * biases, then any batch norm's scales and shifts.
   */
  @transient
  lazy val weights: Vector =
    Vectors.dense(SparkWeights.fromNetwork(scorer.spec.graph, learned.weights))

  /** The same model as Spark's own class, which needs no Firesteel jar. */
  def toSpark: spark.MultilayerPerceptronClassificationModel = {
    require(
      $(layers).length == 2 || ($(activation) == "sigmoid" && ! $(batchNorm)),
      "Spark's class has sigmoid layers alone, and no batch norm. Save this model as it is.")
    require(
      $(loss) == Classification.CrossEntropy,
      s"Spark's class ends in a softmax, which the loss ${$(loss)} does not. Save this model as it is.")
    // Spark's class accepts no other solver's name.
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

  /** The same weights and params, scored by Firesteel. */
  def fromSpark(model: spark.MultilayerPerceptronClassificationModel)
      : MultilayerPerceptronClassificationModel = {
    val graph = new MultilayerPerceptronClassifier().setLayers(model.getLayers).spec.graph
    val learned = SparkWeights.toNetwork(graph, "The model's weights vector", model.weights.toArray)
    FiresteelShim.copyParams(model, new MultilayerPerceptronClassificationModel(model.uid, learned))
  }

  /** Reads what this class, or Spark's, saved. */
  override def read: MLReader[MultilayerPerceptronClassificationModel] = {
    val sparks = classOf[spark.MultilayerPerceptronClassificationModel]
    SavedStage.reader(classOf[MultilayerPerceptronClassificationModel], sparks) { saved =>
      if (saved.isOf(sparks)) {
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
