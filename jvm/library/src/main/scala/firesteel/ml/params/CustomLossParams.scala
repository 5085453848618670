package firesteel.ml.params

import org.apache.spark.ml.param.{FiresteelParam, Param, Params}

import firesteel.nn.{Loss, LossJson, NativeLoss}

/** The param through which the network stages take a loss that a user wrote. */
private[firesteel] trait CustomLossParams extends NeuralParams {
  final val customLoss: Param[Loss] = new LossParam(
    this,
    "customLoss",
    "A class of your own that extends firesteel.nn.Loss, which training then minimises. For a " +
      "classifier, the param loss still says how labels and logits are read.")
  final def getCustomLoss: Loss = $(customLoss)

  private[firesteel] final override def userLoss: Option[Loss] = get(customLoss)
}

/** A param that holds a user's loss, and is saved as JSON. */
private[firesteel] final class LossParam(parent: Params, name: String, doc: String)
    extends Param[Loss](
      parent,
      name,
      doc,
      (loss: Loss) => loss != null && !loss.isInstanceOf[NativeLoss])
    with FiresteelParam[Loss] {
  override protected def allowed: String =
    "It must be a class of your own that extends Loss. Choose a built-in loss with the param loss."

  override def jsonEncode(value: Loss): String = LossJson.encode(value)
  override def jsonDecode(json: String): Loss = LossJson.decode(json)
}
