package firesteel.pretrained.stages

import firesteel.Json

/**
 * The variables that set downloads up. A JVM's own are fixed when it starts, so Python sends its
 * present ones. They hold secrets, and so pass through no param, conf or local property.
 */
private[firesteel] object DriverEnvironment {
  @volatile
  private var variables: Map[String, String] = sys.env

  def current: Map[String, String] = variables

  /** `json` is an object of texts, with null for a variable that Python has unset. */
  def update(json: String): Unit = {
    val sent = Json.mapper.readTree(json)
    var all = sys.env
    sent.fieldNames.forEachRemaining { name =>
      all = if (sent.get(name).isNull) all - name else all.updated(name, sent.get(name).asText)
    }
    variables = all
  }
}
