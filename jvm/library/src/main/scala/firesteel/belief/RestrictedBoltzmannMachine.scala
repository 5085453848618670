package firesteel.ml

import org.apache.spark.ml.param.ParamMap
import org.apache.spark.ml.util.{Identifiable, MLReadable, MLReader}

import firesteel.belief.OneMachineParams
import firesteel.ml.persistence.SavedStage
import firesteel.nn.io.NetworkWeights

/**
 * A restricted Boltzmann machine, which learns features without labels. It has one layer of binary
 * hidden units, and is trained by contrastive divergence.
 */
final class RestrictedBoltzmannMachine(override val uid: String)
    extends BeliefEstimator[RestrictedBoltzmannMachine, RestrictedBoltzmannMachineModel]
    with OneMachineParams {

  def this() = this(Identifiable.randomUID("rbm"))

  def this(hiddenSize: Int) = {
    this()
    setHiddenSize(hiddenSize)
  }

  def setHiddenSize(value: Int): RestrictedBoltzmannMachine = withParam(hiddenSize, value)

  private[firesteel] override def model(learned: NetworkWeights): RestrictedBoltzmannMachineModel =
    new RestrictedBoltzmannMachineModel(uid, learned)
}

object RestrictedBoltzmannMachine extends MLReadable[RestrictedBoltzmannMachine] {
  override def read: MLReader[RestrictedBoltzmannMachine] =
    SavedStage.reader(classOf[RestrictedBoltzmannMachine])(saved =>
      saved.restoreParams(new RestrictedBoltzmannMachine(saved.uid)))

  override def load(path: String): RestrictedBoltzmannMachine = super.load(path)
}

/** A trained [[RestrictedBoltzmannMachine]]. */
final class RestrictedBoltzmannMachineModel private[firesteel] (
    override val uid: String,
    private[firesteel] val learned: NetworkWeights)
    extends BeliefModel[RestrictedBoltzmannMachineModel] with OneMachineParams {

  override def copy(extra: ParamMap): RestrictedBoltzmannMachineModel =
    copiedTo(new RestrictedBoltzmannMachineModel(uid, learned), extra).setParent(parent)

  override def toString: String =
    s"RestrictedBoltzmannMachineModel: uid=$uid, sizes=${stack.sizes.mkString("-")}"
}

object RestrictedBoltzmannMachineModel extends MLReadable[RestrictedBoltzmannMachineModel] {
  override def read: MLReader[RestrictedBoltzmannMachineModel] =
    SavedStage.reader(classOf[RestrictedBoltzmannMachineModel]) { saved =>
      // A model without weights is enough to find the network that the saved params describe.
      val graph =
        saved.restoreParams(new RestrictedBoltzmannMachineModel(saved.uid, null)).spec.graph
      saved.restoreParams(new RestrictedBoltzmannMachineModel(saved.uid, saved.weights(graph)))
    }

  override def load(path: String): RestrictedBoltzmannMachineModel = super.load(path)
}
