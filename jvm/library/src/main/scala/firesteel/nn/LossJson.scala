package firesteel.nn

import com.fasterxml.jackson.core.JsonProcessingException

import firesteel.Json
import firesteel.nn.io.{ModuleJson, SavedClass}

/**
 * Converts the param `customLoss` to and from JSON, for saved stages and checkpoints. Like a user's
 * layer, a loss is saved as its `class`, with its constructor's arguments as `options`.
 */
private[firesteel] object LossJson {
  def encode(loss: Loss): String = {
    val node = Json.mapper.createObjectNode().put("class", loss.getClass.getName)
    node.replace("options", new SavedClass[Loss](loss.getClass, "loss").optionsOf(loss))
    node.toString
  }

  def decode(text: String): Loss = {
    val node =
      try Json.mapper.readTree(text)
      catch { case cause: JsonProcessingException => ModuleJson.refuse(cause.getOriginalMessage) }
    if (node.size != 2 || !node.path("class").isTextual || !node.path("options").isObject) {
      ModuleJson.refuse(s"a loss needs a class and options, but got $text")
    }
    val loader = Thread.currentThread.getContextClassLoader
    SavedClass.named(node.get("class").textValue, classOf[Loss], "loss", loader)
      .construct(node.get("options"))
  }
}
