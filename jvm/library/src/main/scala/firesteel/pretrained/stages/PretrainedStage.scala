package firesteel.pretrained.stages

import org.apache.spark.ml.util.{MLReader, MLWriter}
import org.apache.spark.sql.types.StructType
import org.apache.spark.sql.{Dataset, SparkSession}

import firesteel.data.InputSources
import firesteel.ml.NetworkTransformer
import firesteel.ml.persistence.SavedStage
import firesteel.nn.{Engine, Module, Precision}
import firesteel.nn.io.NetworkWeights
import firesteel.nn.plan.{FlatGraph, Plan}
import firesteel.pretrained.{Format2Upgrade, ModelSpec}
import firesteel.pretrained.files.{ModelFiles, ModelFolder}
import firesteel.task.NetworkSpec

/**
 * What all the stages that run a published model share: how they score rows, and how they are
 * saved.
 */
private[firesteel] trait PretrainedStage[B <: ModelSpec] extends NetworkTransformer
    with PretrainedParams[B] {

  /** The published model's files, from which its network and its preprocessing are built. */
  private[firesteel] def modelSpec: B
  private[firesteel] def module: Module

  private[firesteel] final override def scoresPublishedModel: Boolean = true
  private[firesteel] final override def isResident: Boolean = true

  /** Whether its outputs in bfloat16 are so near those in float that `auto` may choose it. */
  private[firesteel] def suitsBFloat16: Boolean = modelSpec.family.suitsBFloat16

  private[firesteel] final override def spec: NetworkSpec =
    specOf(module, modelSpec.shapes).copy(suitsBFloat16 = suitsBFloat16)

  private[firesteel] final override def checkColumns(schema: StructType, plan: Plan): Unit = {
    require(
      chosenPrecision != Precision.Int8 || plan.engine == Engine.Native,
      s"The precision int8 needs the engine native, but the engine is ${plan.engine}. Change either.")
    inputsIn(schema)
  }

  private[firesteel] final override def sourcesIn(dataset: Dataset[_], plan: Plan): InputSources =
    sourcesFor(modelSpec, dataset, chosenPrecision)

  /** Saves the params, the weights and the model's files, so that loading needs no download. */
  private[firesteel] final def wholeWriter: MLWriter =
    writer(attachments = Map(PretrainedStage.FileName -> modelSpec.files.zipped))
}

private[firesteel] object PretrainedStage {
  private val FileName: String = "model-files.zip"

  /** Opens the folder or the Hub model with this name. Call its `confirm` once it has been read. */
  def open(spark: SparkSession, name: String): ModelFolder =
    ModelFolder.named(name, spark.sessionState.newHadoopConf(), DriverEnvironment.current)

  /** Opens the model with this name for `make`, which reads all of it. */
  def from[A](spark: SparkSession, name: String)(make: ModelFolder => A): A = {
    val folder = open(spark, name)
    val made = make(folder)
    folder.confirm()
    made
  }

  def graphOf(module: Module, modelSpec: ModelSpec): FlatGraph =
    Module.graph(module, modelSpec.shapes)

  /**
   * Reads a saved stage. `make` constructs the stage from its uid, its spec and its weights, with
   * no params set.
   */
  def reader[B <: ModelSpec, S <: PretrainedStage[B]](kind: Class[S])(specOfFiles: ModelFiles => B)(
      make: (String, B, NetworkWeights) => S): MLReader[S] =
    SavedStage.reader(kind) { saved =>
      val files = saved.attachment(FileName)(ModelFiles.unzipped(saved.path, _))
      val modelSpec =
        specOfFiles(if (saved.formatVersion < 3) Format2Upgrade.upgraded(files) else files)
      // The params decide the network's layers, so they are restored before its weights are read.
      val withoutWeights: PretrainedStage[B] = saved.restoreParams(make(saved.uid, modelSpec, null))
      saved.restoreParams(make(saved.uid, modelSpec, saved.weights(withoutWeights.spec.graph)))
    }
}
