package firesteel.connect

import scala.jdk.CollectionConverters._

import com.fasterxml.jackson.databind.JsonNode
import org.apache.spark.ml.linalg.Vector
import org.apache.spark.sql.types.{BinaryType, StructType}
import org.apache.spark.sql.{DataFrame, Dataset, Row, SparkSession}

import firesteel.Json
import firesteel.nn.Module
import firesteel.nn.io.ModuleJson

/**
 * Encodes the answer to a Spark Connect client's [[Request]] as a DataFrame. Requests arrive as
 * calls of `transform`, which can return nothing else.
 */
private[connect] object Reply {

  /** The bytes in one row of a reply, well below gRPC's limit on the size of a message. */
  private val RowBytes: Int = 1 << 20

  /** A dataset is returned as it is. Bytes are cut into rows, and any other value is sent as JSON. */
  def apply(spark: SparkSession, answer: Any): DataFrame = answer match {
    case rows: Dataset[_] => rows.toDF()
    case bytes: Array[Byte] =>
      val pieces = bytes.grouped(RowBytes).map(Row(_)).toSeq
      spark.createDataFrame(pieces.asJava, new StructType().add("piece", BinaryType))
    case other => apply(spark, Json.pythonWriter.writeValueAsBytes(tree(other)))
  }

  /** A value as JSON. An array of vectors is a sequence, and becomes a list of lists. */
  def tree(value: Any): JsonNode = value match {
    case null | () => Json.mapper.nullNode
    case vector: Vector => Json.mapper.createObjectNode().putPOJO("vector", vector.toArray)
    case steps: Array[Vector] => Json.mapper.valueToTree[JsonNode](steps.map(_.toArray))
    case module: Module => Json.pythonReader.readTree(ModuleJson.encode(module))
    case plain => Json.mapper.valueToTree[JsonNode](plain)
  }
}
