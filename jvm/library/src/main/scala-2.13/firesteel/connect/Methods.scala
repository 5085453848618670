package firesteel.connect

import java.lang.reflect.InvocationTargetException

import com.fasterxml.jackson.databind.JsonNode
import org.apache.spark.ml.linalg.{Vector, Vectors}
import org.apache.spark.sql.Dataset

import firesteel.nn.Module
import firesteel.nn.io.ModuleJson

/** The methods that a client may call on one kind of object. As in Spark, each list is fixed. */
private[connect] final class Methods private (names: String) {
  private val allowed: Set[String] = names.split(' ').toSet

  /** A method that takes a dataset gets `dataset`, which is not among the arguments. */
  def call(target: AnyRef, name: String, arguments: Seq[JsonNode], dataset: Dataset[_]): Any = {
    val found = target.getClass.getMethods.find { method =>
      val types = method.getParameterTypes.filter(_ != classOf[Dataset[_]])
      method.getName == name && types.length == arguments.length &&
      types.forall(Methods.readers.contains)
    }
    require(
      allowed(name) && found.nonEmpty,
      s"${target.getClass.getSimpleName} does not offer $name through Spark Connect.")
    val remaining = arguments.iterator
    val values = found.get.getParameterTypes.toSeq.map { kind =>
      if (kind == classOf[Dataset[_]]) dataset else Methods.readers(kind)(remaining.next())
    }
    try found.get.invoke(target, values: _*)
    catch { case failure: InvocationTargetException => throw failure.getCause }
  }

  def call(target: AnyRef, request: Request, dataset: Dataset[_]): Any =
    call(target, request.text("method"), request.arguments, dataset)
}

private[connect] object Methods {
  val ofPythonApi = new Methods("countsEpochs defaultStepSize describe reference")

  /** These give a model. */
  val ofEstimators = new Methods("toModel")

  val ofModels = new Methods(
    "transform toString describe saveWeights weights numFeatures numClasses numOutputs " +
      "predict predictRaw predictProbability predictVector featureImportances layoutJson " +
      "predictSteps targetJson savePretrained reconstruct sample sampleFrom perceptronWeights")

  /** These give a summary. */
  val ofSummarising = new Methods("evaluate")

  val ofSummaries = new Methods(
    "predictions predictionCol labelCol weightCol labels accuracy truePositiveRateByLabel " +
      "falsePositiveRateByLabel precisionByLabel recallByLabel fMeasureByLabel " +
      "weightedTruePositiveRate weightedFalsePositiveRate weightedRecall weightedPrecision " +
      "weightedFMeasure numInstances meanSquaredError rootMeanSquaredError meanAbsoluteError r2")

  /** In the form that Spark saves, whose own reader takes no NaN. */
  def vector(node: JsonNode): Vector = {
    val values = Request.json.treeToValue(node.get("values"), classOf[Array[Double]])
    if (node.has("indices")) {
      val indices = Request.json.treeToValue(node.get("indices"), classOf[Array[Int]])
      Vectors.sparse(node.get("size").asInt, indices, values)
    } else Vectors.dense(values)
  }

  private val readers: Map[Class[_], JsonNode => AnyRef] = Map(
    classOf[String] -> (_.asText),
    classOf[Boolean] -> (node => Boolean.box(node.asBoolean)),
    classOf[Int] -> (node => Request.json.treeToValue(node, classOf[Integer])),
    classOf[Long] -> (node => Request.json.treeToValue(node, classOf[java.lang.Long])),
    classOf[Double] -> (node => Double.box(node.asDouble)),
    classOf[Vector] -> vector,
    classOf[Module] -> (node => ModuleJson.decode(node.toString)))
}
