package firesteel.ml.params

import org.apache.spark.ml.param.Param
import org.apache.spark.ml.param.shared.HasHandleInvalid

import firesteel.nn.{Engine, Module, Shape}
import firesteel.task.NetworkSpec

/** The params of every stage that runs a network, whether or not it trained that. */
private[firesteel] trait RunParams extends ComputeParams with HasHandleInvalid {
  final override val handleInvalid: Param[String] = withDefault(
    "error",
    new ChoiceParam(
      this,
      "handleInvalid",
      "What to do with a row whose features, ids, label or weight are missing, undecodable, " +
        "not finite, out of range or of the wrong size: 'error', or 'skip' to leave it out " +
        "and report how many were.",
      "error",
      "skip"))

  private[firesteel] final def specOf(module: Module, shapes: Map[String, Shape]): NetworkSpec =
    NetworkSpec(module, shapes, chosenPrecision, $(numThreads), Engine.named($(engine)))

  private[firesteel] final def skips: Boolean = $(handleInvalid) == "skip"
}
