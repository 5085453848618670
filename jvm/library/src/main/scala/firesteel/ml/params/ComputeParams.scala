package firesteel.ml.params

import org.apache.spark.ml.param.shared.HasHandleInvalid
import org.apache.spark.ml.param.{IntParam, Param}

import firesteel.nn.{Engine, Module, Precision, Shape}
import firesteel.nn.io.ModuleJson
import firesteel.task.NetworkSpec

/** The params of every stage that runs a network, whether or not it also trains one. */
private[firesteel] trait ComputeParams extends ParamHelpers with HasHandleInvalid {
  final val precision: Param[String] = withDefault(
    (if (scoresPublishedModel) Precision.Auto else Precision.Float).name,
    new ChoiceParam(this, "precision", precisionDoc, precisions.map(_.name).sorted: _*))
  final def getPrecision: String = $(precision)

  /** Whether this stage scores a published model. Only those take `auto` and `int8`. */
  private[firesteel] def scoresPublishedModel: Boolean = false

  private[firesteel] final def chosenPrecision: Precision =
    precisions.find(_.name == $(precision)).get

  private def precisions: Seq[Precision] =
    Precision.byName.values.toVector ++
      (if (scoresPublishedModel) Seq(Precision.Auto, Precision.Int8) else Nil)

  private def precisionDoc: String =
    if (scoresPublishedModel) {
      "The number type of the network's arithmetic: 'auto', 'float', 'double', 'bfloat16' or " +
        "'int8'. With 'auto', each executor uses bfloat16 if its CPU runs that faster than " +
        "float and the model stays accurate in it, and otherwise float. " +
        "'float' gives the results of the model's own library. " +
        "'int8' quantises the model to 8 bits, for faster, rougher scoring."
    } else {
      "The number type of the network's arithmetic. 'float' is about twice as fast as 'double', " +
        "and l-bfgs and gd still sum gradients and take steps in double. 'double' reproduces " +
        "Spark's own results. 'bfloat16' is like 'float', but with faster and less precise " +
        "matrix products on a CPU that has bfloat16 instructions."
    }

  final val numThreads: IntParam = withDefault(
    0,
    new CountParam(
      this,
      "numThreads",
      "The number of threads that each task computes on, up to 1024. 0 means " +
        "spark.task.cpus, plus the executor's idle cores. It is not saved with a model.",
      least = 0,
      most = NetworkSpec.MaxThreads))
  final def getNumThreads: Int = $(numThreads)

  final val engine: Param[String] = withDefault(
    Engine.Native.name,
    new ChoiceParam(
      this,
      "engine",
      "The library that runs the layers: 'native', which is built into the jar, or 'mkl' or " +
        "'onednn', which must be installed on every machine. It is not saved with a model.",
      Engine.choices.map(_.name): _*))
  final def getEngine: String = $(engine)

  final override val handleInvalid: Param[String] = withDefault(
    "error",
    new ChoiceParam(
      this,
      "handleInvalid",
      "What to do with a row whose features, ids, label or weight are missing, undecodable, " +
        "not finite, out of range or of the wrong size. 'error' fails the job. 'skip' leaves " +
        "the row out, and reports how many rows were skipped.",
      "error",
      "skip"))

  /** Whether invalid rows are left out, rather than being an error. */
  private[firesteel] final def skips: Boolean = $(handleInvalid) == "skip"

  /** Describes `module` with this stage's precision, threads and engine. */
  private[firesteel] final def specOf(module: Module, shapes: Map[String, Shape]): NetworkSpec =
    NetworkSpec(module, shapes, chosenPrecision, $(numThreads), Engine.named($(engine)))

  /**
   * A param's value as a model or a checkpoint saves it, in JSON. Threads and engines are left out,
   * because they belong to one run on one cluster.
   */
  private[firesteel] final def savedJson(param: Param[Any], value: Any): Option[String] =
    value match {
      case _ if param == numThreads || param == engine => None
      case module: Module => Some(ModuleJson.encode(module, engines = false))
      case _ => Some(param.jsonEncode(value))
    }
}

private[firesteel] trait ComputeSetters[S] extends ComputeParams with Setters[S] {
  def setPrecision(value: String): S = withParam(precision, value)
  def setEngine(value: String): S = withParam(engine, value)
  def setNumThreads(value: Int): S = withParam(numThreads, value)
  def setHandleInvalid(value: String): S = withParam(handleInvalid, value)
}
