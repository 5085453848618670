package firesteel.connect

import scala.jdk.CollectionConverters._

import com.fasterxml.jackson.databind.JsonNode
import org.apache.spark.ml.linalg.Vector
import org.apache.spark.sql.types.{BinaryType, StructType}
import org.apache.spark.sql.{DataFrame, Dataset, Row, SparkSession}

import firesteel.nn.Module
import firesteel.nn.io.ModuleJson

/** An answer, as the rows that `transform` must give. */
private[connect] object Reply {
  import Request.json

  // Far below the size of a gRPC message.
  private val RowBytes: Int = 1 << 20

  /** A dataset goes as it is, bytes go in pieces, and all else as the bytes of its JSON. */
  def apply(spark: SparkSession, answer: Any): DataFrame = answer match {
    case rows: Dataset[_] => rows.toDF()
    case bytes: Array[Byte] =>
      val pieces = bytes.grouped(RowBytes).map(Row(_)).toSeq
      spark.createDataFrame(pieces.asJava, new StructType().add("piece", BinaryType))
    case other => apply(spark, json.writeValueAsBytes(tree(other)))
  }

  def tree(value: Any): JsonNode = value match {
    case null | () => json.nullNode
    case vector: Vector => json.createObjectNode().putPOJO("vector", vector.toArray)
    case steps: Array[Vector] => json.valueToTree[JsonNode](steps.map(_.toArray))
    case module: Module => json.readTree(ModuleJson.encode(module))
    case plain => json.valueToTree[JsonNode](plain)
  }
}
