package firesteel.ml

import org.apache.spark.ml.linalg.{Vector, Vectors}
import org.apache.spark.ml.param.ParamMap
import org.apache.spark.ml.util.{Identifiable, MLReadable, MLReader}

import firesteel.belief.StackParams
import firesteel.ml.persistence.SavedStage
import firesteel.nn.io.NetworkWeights

/**
 * A deep belief network: a stack of restricted Boltzmann machines, which are trained without
 * labels, one after another, for `maxIter` epochs each.
 */
final class DeepBeliefNetwork(override val uid: String)
    extends BeliefEstimator[DeepBeliefNetwork, DeepBeliefNetworkModel] with StackParams {

  def this() = this(Identifiable.randomUID("dbn"))

  def setHiddenSizes(value: Array[Int]): DeepBeliefNetwork = withParam(hiddenSizes, value)

  private[firesteel] override def model(learned: NetworkWeights): DeepBeliefNetworkModel =
    new DeepBeliefNetworkModel(uid, learned)
}

object DeepBeliefNetwork extends MLReadable[DeepBeliefNetwork] {
  override def read: MLReader[DeepBeliefNetwork] =
    SavedStage.reader(classOf[DeepBeliefNetwork])(saved =>
      saved.restoreParams(new DeepBeliefNetwork(saved.uid)))

  override def load(path: String): DeepBeliefNetwork = super.load(path)
}

/** A trained [[DeepBeliefNetwork]]. */
final class DeepBeliefNetworkModel private[firesteel] (
    override val uid: String,
    private[firesteel] val learned: NetworkWeights)
    extends BeliefModel[DeepBeliefNetworkModel] with StackParams {

  /**
   * An unfitted classifier whose hidden layers start from these machines' weights. Fit it on
   * labelled rows to fine-tune them.
   */
  def toClassifier(numClasses: Int): MultilayerPerceptronClassifier =
    new MultilayerPerceptronClassifier()
      .setFeaturesCol($(featuresCol))
      .setLayers((stack.sizes :+ numClasses).toArray)
      .setInitialWeights(perceptronWeights(numClasses))

  /**
   * The `initialWeights` of a sigmoid perceptron that has these machines as its hidden layers. The
   * weights of its output layer are zero.
   */
  def perceptronWeights(numOutputs: Int): Vector = {
    require(numOutputs > 0, s"A perceptron needs outputs above 0, but got $numOutputs.")
    // Each machine has three parameters: its matrix, its hidden biases and its visible biases. A
    // perceptron takes the first, transposed, and the second.
    val hiddenWeights = scorer.spec.graph.weights.slices.grouped(3).toArray.flatMap { parameters =>
      // A matrix has the shape (hidden, visible), which `Shape` calls channels and pixels.
      val (matrix, hidden, visible) =
        (parameters.head, parameters.head.shape.channels, parameters.head.shape.pixels)
      val byInput = Array.tabulate(matrix.shape.size)(at =>
        learned.weights(matrix.offset + at % hidden * visible + at / hidden))
      byInput ++ learned.weights.slice(parameters(1).offset, hidden).toDoubles
    }
    Vectors.dense(hiddenWeights ++ new Array[Double](Math.multiplyExact(
      hiddenLayers.last + 1,
      numOutputs)))
  }

  override def copy(extra: ParamMap): DeepBeliefNetworkModel =
    copiedTo(new DeepBeliefNetworkModel(uid, learned), extra).setParent(parent)

  override def toString: String =
    s"DeepBeliefNetworkModel: uid=$uid, sizes=${stack.sizes.mkString("-")}"
}

object DeepBeliefNetworkModel extends MLReadable[DeepBeliefNetworkModel] {
  override def read: MLReader[DeepBeliefNetworkModel] =
    SavedStage.reader(classOf[DeepBeliefNetworkModel]) { saved =>
      // A model without weights is enough to find the network that the saved params describe.
      val graph = saved.restoreParams(new DeepBeliefNetworkModel(saved.uid, null)).spec.graph
      saved.restoreParams(new DeepBeliefNetworkModel(saved.uid, saved.weights(graph)))
    }

  override def load(path: String): DeepBeliefNetworkModel = super.load(path)
}
