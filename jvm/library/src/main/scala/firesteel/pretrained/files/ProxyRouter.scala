package firesteel.pretrained.files

import java.net.ProxySelector
import java.util.Locale

import io.firesteel.shaded.org.apache.hc.client5.http.impl.routing.SystemDefaultRoutePlanner
import io.firesteel.shaded.org.apache.hc.client5.http.protocol.HttpClientContext
import io.firesteel.shaded.org.apache.hc.client5.http.auth.{AuthScope, CredentialsStore}
import io.firesteel.shaded.org.apache.hc.client5.http.impl.auth.BasicScheme
import io.firesteel.shaded.org.apache.hc.core5.http.HttpHost
import io.firesteel.shaded.org.apache.hc.core5.http.protocol.HttpContext

/**
 * Chooses the proxy for a request to Hugging Face's Hub: from the JVM's settings or, if those name
 * none, from the environment.
 */
private[pretrained] final class ProxyRouter(environment: Map[String, String])
    extends SystemDefaultRoutePlanner(ProxySelector.getDefault) {

  override protected def determineProxy(target: HttpHost, context: HttpContext): HttpHost =
    Option(super.determineProxy(target, context)).getOrElse {
      val proxy = of(target)
      proxy.foreach(logIn(_, HttpClientContext.cast(context)))
      proxy.map(_.host).orNull
    }

  /** The environment's proxy for this host. */
  def of(target: HttpHost): Option[ServerUrl] =
    if (variable("no_proxy").exists(_._2.split("[,\\s]+").exists(exempts(_, target)))) None
    else {
      variable(s"${target.getSchemeName}_proxy").orElse(variable("all_proxy")).map {
        case (name, url) => ServerUrl.parse(name, url, "http")
      }
    }

  /**
   * Finds a variable's name and value. As in Python and curl, the lower-case name wins, even if its
   * value is empty.
   */
  private def variable(name: String): Option[(String, String)] =
    Seq(name, name.toUpperCase(Locale.ROOT))
      .find(environment.contains)
      .map(found => found -> environment(found).trim)
      .filter(_._2.nonEmpty)

  /** Whether one entry of `NO_PROXY` covers this host. */
  private def exempts(entry: String, target: HttpHost): Boolean = {
    val pattern = entry.toLowerCase(Locale.ROOT).stripPrefix(s"${target.getSchemeName}://")
    // This drops a leading "*." or ".", and the brackets around an IPv6 address.
    val domain = pattern.replaceFirst("^\\*?\\.", "").replaceAll("[\\[\\]]", "")
    val name = target.getHostName.toLowerCase(Locale.ROOT).replaceAll("[\\[\\]]", "")
    val forms = Seq(name, s"$name:${ServerUrl.withPort(target).getPort}")
    pattern == "*" || forms.exists(form => form == domain || form.endsWith(s".$domain")) ||
    isInSubnet(name, pattern)
  }

  /** Whether `name` is an IPv4 address in the CIDR block `pattern`, such as `10.0.0.0/8`. */
  private def isInSubnet(name: String, pattern: String): Boolean = {
    val ipv4 = """\d{1,3}(?:\.\d{1,3}){3}"""
    name.matches(ipv4) && pattern.matches(s"$ipv4/\\d\\d?") && {
      val parts = pattern.split('/')
      def network(address: String): Long =
        address.split('.').foldLeft(0L)(_ * 256 + _.toLong) >> (32 - parts(1).toInt)
      network(name) == network(parts(0))
    }
  }

  /**
   * Sends the password with the first request, because some proxies refuse a request without asking
   * for it.
   */
  private def logIn(proxy: ServerUrl, context: HttpClientContext): Unit =
    for (login <- proxy.login) {
      val basic = new BasicScheme
      basic.initPreemptive(login)
      context.resetAuthExchange(proxy.host, basic)
      context.getCredentialsProvider
        .asInstanceOf[CredentialsStore]
        .setCredentials(new AuthScope(proxy.host), login)
    }
}
