package firesteel.pretrained.files

import java.io.IOException
import java.nio.charset.StandardCharsets.UTF_8
import java.util.Base64

import io.firesteel.shaded.org.apache.hc.client5.http.config.{ConnectionConfig, RequestConfig}
import io.firesteel.shaded.org.apache.hc.client5.http.impl.DefaultRedirectStrategy
import io.firesteel.shaded.org.apache.hc.client5.http.impl.auth.SystemDefaultCredentialsProvider
import io.firesteel.shaded.org.apache.hc.client5.http.impl.classic.{
  CloseableHttpClient,
  HttpClients
}
import io.firesteel.shaded.org.apache.hc.client5.http.impl.io.PoolingHttpClientConnectionManagerBuilder
import io.firesteel.shaded.org.apache.hc.client5.http.protocol.HttpClientContext
import io.firesteel.shaded.org.apache.hc.client5.http.ssl.DefaultClientTlsStrategy
import io.firesteel.shaded.org.apache.hc.core5.http.io.support.ClassicRequestBuilder
import io.firesteel.shaded.org.apache.hc.core5.http.protocol.HttpContext
import io.firesteel.shaded.org.apache.hc.core5.http.{
  ClassicHttpResponse,
  HttpHost,
  HttpRequest,
  HttpResponse
}
import io.firesteel.shaded.org.apache.hc.core5.io.CloseMode
import io.firesteel.shaded.org.apache.hc.core5.util.Timeout

import firesteel.bridge.Build

/**
 * Sends requests to the Hub with Apache HttpClient, which it configures with the proxies,
 * redirects, retries and token.
 */
private[pretrained] final class HubConnection(settings: HubSettings) {
  import HubConnection._
  import settings.endpoint

  /**
   * Sends one request on a client of its own, and gives the response to `read`. `unreachable` makes
   * the exception for a request that got no answer.
   */
  def send[A](method: String, path: String, headers: Map[String, String], retries: RetryPolicy)(
      unreachable: IOException => HubFailure)(read: ClassicHttpResponse => A): A = {
    val request = ClassicRequestBuilder.create(method).setUri(s"$endpoint/$path")
    // Lengths and byte ranges must refer to the file itself, so compression is turned off.
    for ((name, value) <- headers + ("Accept-Encoding" -> "identity"))
      request.addHeader(name, value)
    val context = HttpClientContext.create()
    context.setCredentialsProvider(new SystemDefaultCredentialsProvider)
    val client = newClient(
      if (method == "HEAD") settings.metadataTimeoutMillis else settings.downloadTimeoutMillis,
      retries)
    try read {
        try client.executeOpen(null, request.build(), context)
        catch {
          case failure: HubFailure => throw failure
          case failure: IOException => throw unreachable(failure)
        }
      }
    // Closing the response instead would read a large file to its end.
    finally client.close(CloseMode.IMMEDIATE)
  }

  private def newClient(timeoutMillis: Int, retries: RetryPolicy): CloseableHttpClient = {
    val timeouts = ConnectionConfig
      .custom()
      .setConnectTimeout(Timeout.ofMilliseconds(timeoutMillis.min(ConnectMillis).toLong))
      .setSocketTimeout(Timeout.ofMilliseconds(timeoutMillis.toLong))
    val connections = PoolingHttpClientConnectionManagerBuilder
      .create()
      .setTlsSocketStrategy(DefaultClientTlsStrategy.createSystemDefault())
      .setDefaultConnectionConfig(timeouts.build())
    HttpClients
      .custom()
      .setConnectionManager(connections.build())
      .setDefaultRequestConfig(RequestConfig.custom().setProtocolUpgradeEnabled(false).build())
      .setRoutePlanner(settings.proxies)
      .setRetryStrategy(retries)
      .setRedirectStrategy(Redirects)
      .addRequestInterceptorLast((request, _, _) => authorise(request))
      .setUserAgent(s"firesteel/${Build.version}")
      .disableContentCompression()
      .disableCookieManagement()
      .build()
  }

  /**
   * Adds the endpoint's password, or else the token, to a request for the endpoint's own host. It
   * is called for each hop of a redirect, so that neither secret goes to another host.
   */
  private def authorise(request: HttpRequest): Unit =
    if (ServerUrl.withPort(new HttpHost(
        request.getScheme,
        request.getAuthority)) == endpoint.host) {
      val basic = endpoint.login.map { login =>
        val pair = s"${login.getUserName}:${new String(login.getUserPassword)}"
        s"Basic ${Base64.getEncoder.encodeToString(pair.getBytes(UTF_8))}"
      }
      basic.orElse(settings.token.map("Bearer " + _)).foreach(request.setHeader("Authorization", _))
    }
}

private object HubConnection {
  private val ConnectMillis: Int = 10000

  /**
   * A file's commit and ETag are in the redirect that leads to its bytes, so a HEAD request does
   * not follow that redirect.
   */
  private object Redirects extends DefaultRedirectStrategy {
    override def isRedirected(
        request: HttpRequest,
        response: HttpResponse,
        context: HttpContext): Boolean = {
      // A redirect to a path on the same host, as for a renamed model, is still followed unless it
      // has X-Linked-Etag.
      def describesFile: Boolean = response.containsHeader("X-Linked-Etag") ||
        Seq("X-Repo-Commit", "ETag").forall(response.containsHeader) &&
        !response.getFirstHeader("Location").getValue.startsWith("/")
      val redirects = super.isRedirected(request, response, context)
      redirects && !(request.getMethod == "HEAD" && describesFile)
    }
  }
}
