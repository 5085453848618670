package firesteel.connect

import scala.jdk.CollectionConverters._

import com.fasterxml.jackson.databind.JsonNode
import org.apache.spark.ml.param.{Param, Params}

import firesteel.Json
import firesteel.bridge.Build

/**
 * A request from the Python client to the Spark Connect server, as JSON. Its `action` says what to
 * do. `python/firesteel/_connect.py` writes it.
 */
private[connect] final class Request(fields: JsonNode) {
  require(
    text("version") == Build.version,
    s"This server has Firesteel ${Build.version}, but the client has ${text("version")}. " +
      "Install the same release on both.")

  def action: String = text("action")
  def arguments: Seq[JsonNode] = apply("arguments").elements.asScala.toSeq

  def apply(name: String): JsonNode = fields.path(name)
  def text(name: String): String = apply(name).asText

  /** Throws the error for an action that the receiving proxy stage does not know. */
  def refuse(): Nothing =
    throw new IllegalArgumentException(s"Firesteel has no action '$action' for Spark Connect.")
}

/**
 * The one param of a proxy stage.
 *
 * Spark Connect cannot carry a network or a map as a param, and calls only the methods of Spark's
 * own classes. The server therefore does not know Firesteel's stages individually. It knows a few
 * proxy stages instead, which receive a whole request as JSON text.
 */
private[connect] trait HasRequest extends Params {
  final val requestText: Param[String] =
    new Param[String](this, "requestText", "The client's request, as JSON.")

  protected final def parsedRequest: Request =
    new Request(Json.pythonReader.readTree($(requestText)))
}
