package firesteel.ml

import java.util.UUID

import org.apache.spark.SparkException
import org.apache.spark.ml.param.{Param, ParamMap}
import org.apache.spark.sql.SparkSession

import firesteel.ml.params.{ComputeSetters, StageParams}
import firesteel.ml.persistence.WeightFiles
import firesteel.nn.plan.Report

/**
 * What every model that an estimator returns has: a training summary, `describe` and `saveWeights`.
 *
 * @tparam M the model's own class
 * @tparam S the class of its training summary
 */
private[firesteel] trait FittedModel[M, S >: Null] extends StageParams
    with ComputeSetters[M] with NetworkTransformer {

  /** The training summary. It is null in a copied, loaded or deserialised model. */
  @transient
  private[firesteel] var training: S = _

  /** True for a model that `fit` returned, and not for a copy or a loaded one. */
  def hasSummary: Boolean = training != null

  /** A table of the network's operations, and the native memory that a batch needs. */
  def describe: String = Report.description(spec.plan, $(batchSize), spec.localPrecision)

  /**
   * Writes the weights and state as safetensors, under PyTorch's names, to a file on any Hadoop
   * file system. An earlier file is replaced.
   */
  def saveWeights(path: String): Unit = WeightFiles.write(SparkSession.active, path)(scorer.write)

  private[firesteel] final def trainingSummary: S = Option(training).getOrElse {
    throw new SparkException(
      s"No training summary available for this ${getClass.getSimpleName}. Use evaluate(dataset).")
  }

  /**
   * Generates a unique name for each of these output columns whose name is empty. A summary needs
   * the columns even if the user has turned them off, so it scores with a copy that has these
   * names.
   */
  private[firesteel] final def namesForUnnamed(columns: Param[String]*): ParamMap = {
    // The scorer is created now, so that the copy which gets these names shares it.
    scorer
    val names = ParamMap.empty
    for (param <- columns if $(param).isEmpty) {
      names.put(param, s"${param.name.stripSuffix("Col")}_${UUID.randomUUID}")
    }
    names
  }

}
