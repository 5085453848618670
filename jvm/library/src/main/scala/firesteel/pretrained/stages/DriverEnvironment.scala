package firesteel.pretrained.stages

import firesteel.Json
import firesteel.pretrained.files.Config

/**
 * The environment variables that configure downloads. A JVM's environment is fixed when it starts,
 * so Python sends its current values here. They include secrets, so they never pass through a
 * param, a conf or a local property.
 */
private[firesteel] object DriverEnvironment {
  @volatile
  private var variables: Map[String, String] = sys.env

  def current: Map[String, String] = variables

  /** `json` is an object of strings, with null for a variable that Python has unset. */
  def update(json: String): Unit = {
    val sent = new Config("environment", Json.mapper.readTree(json))
    variables =
      sys.env -- sent.keys ++ sent.keys.filter(sent.has).map(name => name -> sent.text(name, ""))
  }
}
