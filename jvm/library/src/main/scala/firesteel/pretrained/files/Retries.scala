package firesteel.pretrained.files

import java.io.{IOException, InterruptedIOException}
import java.security.cert.CertificateException
import javax.net.ssl.SSLPeerUnverifiedException

import scala.util.matching.Regex

import io.firesteel.shaded.org.apache.hc.client5.http.impl.DefaultHttpRequestRetryStrategy
import io.firesteel.shaded.org.apache.hc.core5.http.protocol.HttpContext
import io.firesteel.shaded.org.apache.hc.core5.http.{HttpRequest, HttpResponse}
import io.firesteel.shaded.org.apache.hc.core5.util.TimeValue
import org.slf4j.LoggerFactory

/**
 * When one request is repeated. Pauses double, unless the server names a longer one.
 *
 * @param patient false where the cache can stand in, so that a Hub that is down delays no load
 */
private[pretrained] final class Retries(patient: Boolean, firstPauseMillis: Long)
    extends DefaultHttpRequestRetryStrategy(0, TimeValue.ZERO_MILLISECONDS) {
  private val limit: Int = if (patient) Retries.Limit else 1

  // The Hub counts requests in windows of five minutes.
  private var millisLeft: Long = if (patient) 330000 else 2000
  private var pause: TimeValue = TimeValue.ZERO_MILLISECONDS

  override def retryRequest(
      request: HttpRequest,
      failure: IOException,
      tries: Int,
      context: HttpContext): Boolean = {
    val timedOut = failure.isInstanceOf[InterruptedIOException]
    !Retries.isUntrusted(failure) && (patient || !timedOut) && allows(tries, 0, failure.toString)
  }

  override def retryRequest(response: HttpResponse, tries: Int, context: HttpContext): Boolean =
    Retries.Transient(response.getCode) && {
      val retryAfter = super.getRetryInterval(response, tries, context).toMilliseconds
      val reset = Option(response.getFirstHeader("RateLimit"))
        .flatMap(header => Retries.Exhausted.findFirstMatchIn(header.getValue))
        .fold(0L)(found => 1000 * (found.group(1).toLong + 1))
      allows(tries, retryAfter.max(reset), s"it answered ${response.getCode}")
    }

  override def getRetryInterval(
      response: HttpResponse,
      tries: Int,
      context: HttpContext): TimeValue =
    pause

  override def getRetryInterval(
      request: HttpRequest,
      failure: IOException,
      tries: Int,
      context: HttpContext): TimeValue = pause

  /** For a failure that the client does not see. If it allows another try, it has waited for it. */
  def waited(tries: Int, cause: String): Boolean = allows(tries, 0, cause) && {
    pause.sleep()
    true
  }

  private def allows(tries: Int, askedMillis: Long, cause: String): Boolean = {
    val millis = askedMillis.max(firstPauseMillis << (tries - 1).max(0))
    tries <= limit && millis <= millisLeft && {
      millisLeft -= millis
      pause = TimeValue.ofMilliseconds(millis)
      LoggerFactory.getLogger("firesteel.ml").warn(
        s"Asking the Hub again in ${millis / 1000.0} s, because $cause.")
      true
    }
  }
}

private[pretrained] object Retries {
  private val Limit: Int = 5
  private val Transient: Set[Int] = Set(408, 429) ++ (500 to 599)

  /** No requests remain, for so many seconds. */
  private val Exhausted: Regex = """\br\s*=\s*0\s*;\s*t\s*=\s*(\d{1,9})""".r

  def isUntrusted(failure: IOException): Boolean =
    failure.isInstanceOf[SSLPeerUnverifiedException] ||
      failure.getCause.isInstanceOf[CertificateException]
}
