package firesteel.ml.params

import org.apache.spark.ml.param.{IntParam, Param}

import firesteel.nn.{Engine, Module, Precision}
import firesteel.nn.io.ModuleJson

/** How an estimator or a model computes. */
private[firesteel] trait ComputeParams extends Declaring {
  final val precision: Param[String] = withDefault(
    Precision.Float.name,
    new ChoiceParam(
      this,
      "precision",
      "The number type of the network's arithmetic. 'float' is about twice as fast, and still sums " +
        "across blocks and runs the solver in double. 'double' reproduces Spark's own results. " +
        "'bfloat16' is float with faster, coarser products, on a CPU that has the instruction." +
        (if (hasInt8) " 'int8' scores a transformer in 8-bit integers: faster, and coarser."
         else ""),
      precisions.map(_.name).sorted: _*))
  final def getPrecision: String = $(precision)

  private[firesteel] def hasInt8: Boolean = false

  private[firesteel] final def chosenPrecision: Precision =
    precisions.find(_.name == $(precision)).get

  private def precisions: Seq[Precision] =
    Precision.byName.values.toVector ++ Seq(Precision.Int8).filter(_ => hasInt8)

  final val numThreads: IntParam = withDefault(
    0,
    new CountParam(
      this,
      "numThreads",
      "The threads that compute in each task, up to 1024. 0 means spark.task.cpus, and in " +
        "training also the executor's idle cores. It describes a run, so a saved model does not " +
        "keep it.",
      least = 0,
      most = 1024))
  final def getNumThreads: Int = $(numThreads)

  final val engine: Param[String] = withDefault(
    Engine.Native.name,
    new ChoiceParam(
      this,
      "engine",
      "What runs the layers: 'native', which is in the jar, or 'mkl' or 'onednn', which must be " +
        "installed. It describes a run, so a saved model does not keep it.",
      Engine.choices.map(_.name): _*))
  final def getEngine: String = $(engine)

  /** A value as a model or a checkpoint keeps it: as JSON, without what only describes a run. */
  private[firesteel] final def lasting(param: Param[Any], value: Any): Option[String] =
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
}
