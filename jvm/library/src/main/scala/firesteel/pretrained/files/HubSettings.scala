package firesteel.pretrained.files

import java.nio.file.{Files, Path, Paths}
import java.util.Locale

import scala.util.Try
import scala.util.matching.Regex

/**
 * The settings for downloads, from the same environment variables that Python's `huggingface_hub`
 * reads.
 */
private[pretrained] final class HubSettings(environment: Map[String, String]) {
  private val home: Path = path("HF_HOME").getOrElse {
    path("XDG_CACHE_HOME").getOrElse(Paths.get(userHome, ".cache")).resolve("huggingface")
  }

  val cache: Path = path("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE").getOrElse(home.resolve("hub"))
  val usesLinks: Boolean = !isOn("HF_HUB_DISABLE_SYMLINKS")
  val withholdsToken: Boolean = isOn("HF_HUB_DISABLE_IMPLICIT_TOKEN")

  /** The name of the variable that turns offline mode on, if one does. */
  val offlineBy: Option[String] =
    Seq("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE").find(text(_).nonEmpty).filter(isOn)

  /**
   * The Hub's URL. It defaults to https if it has no scheme, so that a token is not sent in plain
   * text.
   */
  lazy val endpoint: ServerUrl =
    ServerUrl.parse("HF_ENDPOINT", text("HF_ENDPOINT").getOrElse("huggingface.co"), "https")

  lazy val proxies: ProxyRouter = new ProxyRouter(environment)

  def metadataTimeoutMillis: Int = millis("HF_HUB_ETAG_TIMEOUT").getOrElse(10000)
  def downloadTimeoutMillis: Int = millis("HF_HUB_DOWNLOAD_TIMEOUT").getOrElse(30000)

  /** The access token: that of `HF_PROFILE`, or else `HF_TOKEN`, or else the token file's. */
  lazy val token: Option[String] = {
    val file = path("HF_TOKEN_PATH").getOrElse(home.resolve("token"))
    def found: Option[String] = text("HF_PROFILE") match {
      case Some(profile) =>
        // This finds `hf_token` in the profile's section of the INI file `stored_tokens`.
        val entry = s"""(?m)^\\[oauth-${Regex.quote(profile)}\\][^\\[]*?^hf_token\\s*=(.*)""".r
        read(file.resolveSibling("stored_tokens")).flatMap(entry.findFirstMatchIn).map(_.group(1))
      case None => text("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN").orElse(read(file))
    }
    // An editor may add a line end or a byte order mark, and a header can hold neither.
    if (withholdsToken) None else found.map(_.replaceAll("[^!-~]", "")).filter(_.nonEmpty)
  }

  /** The value of the first of these variables that is set. */
  private def text(names: String*): Option[String] =
    names.flatMap(environment.get).map(_.trim).find(_.nonEmpty)

  private def isOn(name: String): Boolean =
    text(name).map(_.toUpperCase(Locale.ROOT)).exists(Set("1", "ON", "YES", "TRUE"))

  private def userHome: String = text("HOME").getOrElse(sys.props("user.home"))

  /** The path in the first of these variables that is set, with `~` and variables expanded. */
  private def path(names: String*): Option[Path] = text(names: _*).map { written =>
    val fromHome = written.replaceFirst("^~(?=/|$)", Regex.quoteReplacement(userHome))
    Paths.get(HubSettings.Variable.replaceAllIn(
      fromHome,
      found => {
        val name = found.subgroups.filter(_ != null).head
        Regex.quoteReplacement(environment.getOrElse(name, found.matched))
      }))
  }

  /** Converts a variable's seconds to milliseconds. A value of 0 or less counts as unset. */
  private def millis(name: String): Option[Int] = text(name).map { written =>
    val seconds = Try(written.toDouble).getOrElse {
      throw new IllegalArgumentException(s"$name is '$written'. Give a number of seconds.")
    }
    (seconds * 1000).toInt
  }.filter(_ > 0)

  private def read(file: Path): Option[String] =
    if (Files.isRegularFile(file) && Files.isReadable(file)) Some(Files.readString(file)) else None
}

private object HubSettings {

  /** Matches a shell variable, with or without braces around its name. */
  private val Variable: Regex = """\$(\w+)|\$\{(\w+)\}""".r
}
