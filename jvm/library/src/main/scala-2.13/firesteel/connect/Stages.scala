package firesteel.connect

import java.lang.reflect.InvocationTargetException

import scala.jdk.CollectionConverters._

import com.fasterxml.jackson.databind.JsonNode
import com.fasterxml.jackson.databind.node.ObjectNode
import org.apache.spark.SPARK_VERSION
import org.apache.spark.ml.PipelineStage
import org.apache.spark.ml.classification.FiresteelShim
import org.apache.spark.ml.param.{IntArrayParam, IntParam, LongParam, Param}
import org.apache.spark.ml.util.{MLReader, MLWritable}
import org.apache.spark.sql.SparkSession

import firesteel.Json

/**
 * Creates, describes, saves and loads pipeline stages for a Spark Connect client. A stage is
 * described in JSON by its class name, its uid, and its params in the form that Spark saves. Only
 * the classes of `firesteel.ml` can be named.
 */
private[connect] object Stages {

  /** Creates the stage that the JSON describes. */
  def make(described: JsonNode): PipelineStage = {
    val constructor = named(described.path("class").asText).getConstructor(classOf[String])
    withParams(constructor.newInstance(described.path("uid").asText), described)
  }

  /** Loads a saved stage. `name` is the simple name of its class. */
  def load(spark: SparkSession, name: String, path: String): PipelineStage = {
    val reader = named(name).getMethod("read").invoke(null).asInstanceOf[MLReader[PipelineStage]]
    reader.session(spark).load(path)
  }

  /** Calls `pretrained(model)` of the class whose simple name is `name`. */
  def pretrained(name: String, model: String): AnyRef =
    try named(name).getMethod("pretrained", classOf[String]).invoke(null, model)
    catch { case failure: InvocationTargetException => throw failure.getCause }

  def save(spark: SparkSession, stage: PipelineStage, request: Request): Unit = {
    val writer = stage.asInstanceOf[MLWritable].write.session(spark)
    if (request("overwrite").asBoolean) writer.overwrite()
    writer.save(request.text("path"))
  }

  /** A stage's class, uid and params as JSON, with each param's description under `docs`. */
  def describe(stage: PipelineStage): ObjectNode = {
    val all = Json.mapper.createObjectNode().put("class", stage.getClass.getSimpleName)
    all.put("uid", stage.uid)
    val docs = all.putObject("docs")
    val values = all.putObject("paramMap")
    val defaults = all.putObject("defaultParamMap")
    for (name <- stage.params.map(_.name)) {
      val param = stage.getParam(name)
      def encoded(value: Any): JsonNode = Json.pythonReader.readTree(param.jsonEncode(value))
      docs.put(name, param.doc)
      for (value <- stage.get(param)) values.replace(name, encoded(value))
      for (value <- stage.getDefault(param)) defaults.replace(name, encoded(value))
    }
    all
  }

  /** Sets the values and defaults in `described`, and clears the params that it lists under `unset`. */
  def withParams[S <: PipelineStage](stage: S, described: JsonNode): S = {
    // Spark lets only its own reader set defaults from outside, so they are passed to it as the
    // metadata of a saved stage.
    val metadata = Json.mapper.createObjectNode().put("class", "").put("uid", stage.uid)
    metadata.put("timestamp", 0).put("sparkVersion", SPARK_VERSION).putObject("paramMap")
    metadata.putObject("defaultParamMap")
    if (described.has("defaultParamMap")) {
      metadata.replace("defaultParamMap", described.get("defaultParamMap"))
    }
    FiresteelShim.restoreParams(metadata.toString, stage)
    for (name <- described.path("unset").asScala) stage.clear(stage.getParam(name.asText))
    for (name <- described.path("paramMap").fieldNames.asScala) {
      val param = stage.getParam(name)
      stage.set(param, decoded(param, described.get("paramMap").get(name)))
    }
    stage
  }

  /** Reads a param's value from JSON. */
  private def decoded(param: Param[Any], value: JsonNode): Any = {
    // Spark's decoder would silently truncate a number that is too large.
    val fits = (param: Param[_]) match {
      case _: IntParam => value.canConvertToInt
      case _: LongParam => value.canConvertToLong
      case _: IntArrayParam => value.asScala.forall(_.canConvertToInt)
      case _ => true
    }
    require(fits, s"${param.name} cannot be as large as $value.")
    // Spark's own reader of vectors would reject NaN.
    if (param.name == "initialWeights") AllowedMethods.vector(value)
    else param.jsonDecode(value.toString)
  }

  /** The class of this simple name. It is not initialised before it is known to be a stage. */
  private def named(name: String): Class[_ <: PipelineStage] = {
    require(name.forall(_.isLetterOrDigit), s"'$name' is not a stage of firesteel.ml.")
    val found = Class.forName(s"firesteel.ml.$name", false, getClass.getClassLoader)
    found.asSubclass(classOf[PipelineStage])
  }
}
