package firesteel.ml

import org.apache.spark.ml.linalg.{Vector, Vectors}
import org.apache.spark.ml.param.ParamMap
import org.apache.spark.ml.util.{Identifiable, MLReadable, MLReader}

import firesteel.belief.StackParams
import firesteel.ml.persistence.SavedStage
import firesteel.nn.io.Learned

/** Restricted Boltzmann machines in a stack, trained one after another for `maxIter` epochs each. */
final class DeepBeliefNetwork(override val uid: String)
    extends BeliefEstimator[DeepBeliefNetwork, DeepBeliefNetworkModel] with StackParams {

  def this() = this(Identifiable.randomUID("dbn"))

  def setHiddenSizes(value: Array[Int]): DeepBeliefNetwork = withParam(hiddenSizes, value)

  private[firesteel] override def model(learned: Learned): DeepBeliefNetworkModel =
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
    private[firesteel] val learned: Learned)
    extends BeliefModel[DeepBeliefNetworkModel] with StackParams {

  /** A perceptron whose hidden layers start as the machines, ready to be fitted on labelled rows. */
  def toClassifier(numClasses: Int): MultilayerPerceptronClassifier =
    new MultilayerPerceptronClassifier()
      .setFeaturesCol($(featuresCol))
      .setLayers((stack.sizes :+ numClasses).toArray)
      .setInitialWeights(perceptronWeights(numClasses))

  /** The `initialWeights` of a sigmoid perceptron with these hidden layers. Its last layer is zero. */
  def perceptronWeights(numOutputs: Int): Vector = {
    require(numOutputs > 0, s"A perceptron needs outputs above 0, but got $numOutputs.")
    val ofMachines = scorer.spec.graph.weights.slices.grouped(3).toArray.flatMap { own =>
      val (matrix, hidden, visible) = (own.head, own.head.shape.channels, own.head.shape.pixels)
      val byInput = Array.tabulate(matrix.shape.size)(at =>
        learned.weights(matrix.offset + at % hidden * visible + at / hidden))
      byInput ++ learned.weights.slice(own(1).offset, hidden).toDoubles
    }
    Vectors.dense(ofMachines ++ new Array[Double](Math.multiplyExact(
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
      val graph = saved.restoreParams(new DeepBeliefNetworkModel(saved.uid, null)).spec.graph
      saved.restoreParams(new DeepBeliefNetworkModel(saved.uid, saved.weights(graph)))
    }

  override def load(path: String): DeepBeliefNetworkModel = super.load(path)
}
