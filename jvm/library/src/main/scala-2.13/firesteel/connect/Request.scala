package firesteel.connect

import scala.jdk.CollectionConverters._

import com.fasterxml.jackson.core.json.{JsonReadFeature, JsonWriteFeature}
import com.fasterxml.jackson.databind.json.JsonMapper
import com.fasterxml.jackson.databind.{JsonNode, ObjectMapper}
import org.apache.spark.ml.param.{Param, Params}

import firesteel.bridge.Build

/** What a client asks for. `python/firesteel/_connect.py` writes it. */
private[connect] final class Request(fields: JsonNode) {
  require(
    text("version") == Build.version,
    s"This server has Firesteel ${Build.version}, but the client has ${text("version")}. " +
      "Install the same release on both.")

  def action: String = text("action")
  def arguments: Seq[JsonNode] = apply("arguments").elements.asScala.toSeq

  def apply(name: String): JsonNode = fields.path(name)
  def text(name: String): String = apply(name).asText

  def refuse(): Nothing =
    throw new IllegalArgumentException(s"Firesteel has no action '$action' for Spark Connect.")
}

private[connect] object Request {

  /** It reads and writes NaN and Infinity as Python does. */
  val json: ObjectMapper = JsonMapper
    .builder()
    .enable(JsonReadFeature.ALLOW_NON_NUMERIC_NUMBERS)
    .disable(JsonWriteFeature.WRITE_NAN_AS_STRINGS)
    .build()
}

/** Connect carries no network and no map as a param, so a whole request is one text. */
private[connect] trait HasRequest extends Params {
  final val requestText: Param[String] =
    new Param[String](this, "requestText", "What the client asks for, as JSON.")

  protected final def request: Request = new Request(Request.json.readTree($(requestText)))
}
