package firesteel.pretrained.files

import java.net.URLDecoder
import java.nio.charset.StandardCharsets.UTF_8
import java.util.Locale

import scala.util.Try
import scala.util.matching.Regex

import io.firesteel.shaded.org.apache.hc.client5.http.auth.UsernamePasswordCredentials
import io.firesteel.shaded.org.apache.hc.client5.http.impl.DefaultSchemePortResolver
import io.firesteel.shaded.org.apache.hc.core5.http.HttpHost

/**
 * The URL of a Hub or of a proxy. `toString` leaves out any user and password, so it is safe to
 * log.
 */
private[pretrained] final class ServerUrl private (
    written: HttpHost,
    path: String,
    val login: Option[UsernamePasswordCredentials]) {
  val host: HttpHost = ServerUrl.withPort(written)

  override def toString: String = written.toURI + path
}

private[pretrained] object ServerUrl {

  /** Captures the scheme, the user, the password, the host with its port, and the path. */
  private val Url: Regex =
    """(?i)(?:(https?)://|(?!\w+://))(?:([^:]*)(?::(.*))?@)?([^/@]+)(.*?)/*""".r

  /**
   * Parses the value of an environment `variable`. An error does not show the value, which may hold
   * a password.
   */
  def parse(variable: String, url: String, defaultScheme: String): ServerUrl = Try {
    val parts = Url.unapplySeq(url).get.map(Option(_))
    // Decodes percent escapes. A "+", or a "%" that starts no escape, stays as it is in a password.
    def decoded(part: Int): String =
      URLDecoder.decode(
        parts(part).getOrElse("").replaceAll("%(?!\\p{XDigit}{2})", "%25").replace("+", "%2B"),
        UTF_8)
    val host = HttpHost.create(
      s"${parts.head.getOrElse(defaultScheme)}://${parts(3).get}".toLowerCase(Locale.ROOT))
    val login =
      parts(1).map(_ => new UsernamePasswordCredentials(decoded(1), decoded(2).toCharArray))
    new ServerUrl(host, parts(4).get, login)
  }.getOrElse {
    throw new HubFailure(s"$variable is no http or https URL. Give one such as http://host:3128.")
  }

  /** Fills in the scheme's default port, so that two forms of one host compare as equal. */
  def withPort(host: HttpHost): HttpHost =
    new HttpHost(
      host.getSchemeName,
      host.getHostName,
      DefaultSchemePortResolver.INSTANCE.resolve(host))
}
