package firesteel.pretrained.stages

import org.apache.spark.ml.util.{MLReader, MLWriter}
import org.apache.spark.sql.types.StructType
import org.apache.spark.sql.{Dataset, SparkSession}

import firesteel.data.InputSources
import firesteel.ml.Transforming
import firesteel.ml.persistence.SavedStage
import firesteel.nn.{Engine, Module, Precision}
import firesteel.nn.io.Learned
import firesteel.nn.plan.{FlatGraph, Plan}
import firesteel.pretrained.{Format2, ModelSpec}
import firesteel.pretrained.files.{ModelFiles, ModelFolder}
import firesteel.task.NetworkSpec

/** A stage that runs a published model. */
private[firesteel] trait Published[B <: ModelSpec] extends Transforming with PublishedParams[B] {
  private[firesteel] def blueprint: B
  private[firesteel] def module: Module

  private[firesteel] final override def hasInt8: Boolean = true
  private[firesteel] final override def isResident: Boolean = true

  private[firesteel] final override def spec: NetworkSpec = specOf(module, blueprint.shapes)

  private[firesteel] final override def checkColumns(schema: StructType, plan: Plan): Unit = {
    require(
      chosenPrecision != Precision.Int8 || (plan.sequences.nonEmpty && plan.engine == Engine.Native),
      s"The precision int8 is for transformers on the engine native, and '${blueprint.files.model}' " +
        "does not run as one. Set precision to float.")
    inputsIn(schema)
  }

  private[firesteel] final override def sourcesIn(dataset: Dataset[_], plan: Plan): InputSources =
    sourcesFor(blueprint, dataset, chosenPrecision)

  private[firesteel] final def wholeWriter: MLWriter =
    writer(attachments = Map(Published.FileName -> blueprint.files.zipped))
}

private[firesteel] object Published {
  private val FileName: String = "model-files.zip"

  /** `make` reads a model from the folder or the Hub id that has this name. */
  def from[A](spark: SparkSession, name: String)(make: ModelFolder => A): A = {
    val folder =
      ModelFolder.named(name, spark.sessionState.newHadoopConf(), DriverEnvironment.current)
    val made = make(folder)
    folder.confirm()
    made
  }

  def graphOf(module: Module, blueprint: ModelSpec): FlatGraph =
    Module.graph(module, blueprint.shapes)

  /** `make` gives a stage without params, from its uid. */
  def reader[B <: ModelSpec, S <: Published[B]](kind: Class[S])(describe: ModelFiles => B)(
      make: (String, B, Learned) => S): MLReader[S] =
    SavedStage.reader(kind) { saved =>
      val files = saved.attachment(FileName)(ModelFiles.unzipped(saved.path, _))
      val blueprint = describe(if (saved.formatVersion < 3) Format2.upgraded(files) else files)
      val described: Published[B] = saved.restoreParams(make(saved.uid, blueprint, null))
      saved.restoreParams(make(saved.uid, blueprint, saved.weights(described.spec.graph)))
    }
}
