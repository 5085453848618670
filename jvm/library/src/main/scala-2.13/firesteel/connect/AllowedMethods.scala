package firesteel.connect

import java.lang.reflect.InvocationTargetException

import com.fasterxml.jackson.databind.JsonNode
import org.apache.spark.ml.linalg.{Vector, Vectors}
import org.apache.spark.sql.Dataset

import firesteel.Json
import firesteel.nn.Module
import firesteel.nn.io.ModuleJson

/**
 * The methods that a Spark Connect client may call by reflection on one kind of object. As in Spark
 * Connect itself, only the names on a fixed list are allowed.
 *
 * @param names the allowed names, with spaces between them
 */
private[connect] final class AllowedMethods private (names: String) {
  private val allowed: Set[String] = names.split(' ').toSet

  /** Calls a method with arguments from JSON. A parameter of type `Dataset` is given `dataset`. */
  def call(target: AnyRef, name: String, arguments: Seq[JsonNode], dataset: Dataset[_]): Any = {
    // Among overloads, this finds one whose parameters can all be read from the JSON arguments.
    val found = target.getClass.getMethods.find { method =>
      val types = method.getParameterTypes.filter(_ != classOf[Dataset[_]])
      method.getName == name && types.length == arguments.length &&
      types.forall(AllowedMethods.readers.contains)
    }
    require(
      allowed(name) && found.nonEmpty,
      s"${target.getClass.getSimpleName} does not offer $name through Spark Connect.")
    val remaining = arguments.iterator
    val values = found.get.getParameterTypes.toSeq.map { kind =>
      if (kind == classOf[Dataset[_]]) dataset else AllowedMethods.readers(kind)(remaining.next())
    }
    try found.get.invoke(target, values: _*)
    catch { case failure: InvocationTargetException => throw failure.getCause }
  }

  def call(target: AnyRef, request: Request, dataset: Dataset[_]): Any =
    call(target, request.text("method"), request.arguments, dataset)
}

private[connect] object AllowedMethods {
  val ofPythonApi = new AllowedMethods("countsEpochs defaultStepSize describe reference")

  /** The methods of an estimator that return a model. */
  val ofEstimators = new AllowedMethods("toModel")

  val ofModels = new AllowedMethods(
    "transform toString describe saveWeights weights numFeatures numClasses numOutputs " +
      "predict predictRaw predictProbability predictVector featureImportances layoutJson " +
      "predictSteps targetJson savePretrained reconstruct sample sampleFrom perceptronWeights")

  /** The methods of a model that return a summary. */
  val returningSummaries = new AllowedMethods("evaluate")

  val ofSummaries = new AllowedMethods(
    "predictions predictionCol labelCol weightCol labels accuracy truePositiveRateByLabel " +
      "falsePositiveRateByLabel precisionByLabel recallByLabel fMeasureByLabel " +
      "weightedTruePositiveRate weightedFalsePositiveRate weightedRecall weightedPrecision " +
      "weightedFMeasure numInstances meanSquaredError rootMeanSquaredError meanAbsoluteError r2")

  /** Reads a vector from the JSON that Spark saves. Spark's own reader would reject NaN. */
  def vector(node: JsonNode): Vector = {
    val values = Json.mapper.treeToValue(node.get("values"), classOf[Array[Double]])
    if (node.has("indices")) {
      val indices = Json.mapper.treeToValue(node.get("indices"), classOf[Array[Int]])
      Vectors.sparse(node.get("size").asInt, indices, values)
    } else Vectors.dense(values)
  }

  /** The parameter types that a client can supply, each with its reader from JSON. */
  private val readers: Map[Class[_], JsonNode => AnyRef] = Map(
    classOf[String] -> (_.asText),
    classOf[Boolean] -> (node => Boolean.box(node.asBoolean)),
    classOf[Int] -> (node => Json.mapper.treeToValue(node, classOf[Integer])),
    classOf[Long] -> (node => Json.mapper.treeToValue(node, classOf[java.lang.Long])),
    classOf[Double] -> (node => Double.box(node.asDouble)),
    classOf[Vector] -> vector,
    classOf[Module] -> (node => ModuleJson.decode(node.toString)))
}
