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
 * Decides whether and when one request to Hugging Face's Hub is retried. The pauses double, unless
 * the server asks for a longer one.
 *
 * @param isEssential false if the cache can answer instead. There is then one quick retry at most,
 *   so that an outage of the Hub does not delay loading
 */
private[pretrained] final class RetryPolicy(isEssential: Boolean, firstPauseMillis: Long)
    extends DefaultHttpRequestRetryStrategy(0, TimeValue.ZERO_MILLISECONDS) {
  private val limit: Int = if (isEssential) RetryPolicy.Limit else 1

  // The time left for all pauses together. The Hub's rate limit has windows of five minutes, so an
  // essential request can wait one out.
  private var millisLeft: Long = if (isEssential) 330000 else 2000

  /** The pause that `allows` chose last, which HttpClient reads through `getRetryInterval`. */
  private var pause: TimeValue = TimeValue.ZERO_MILLISECONDS

  override def retryRequest(
      request: HttpRequest,
      failure: IOException,
      tries: Int,
      context: HttpContext): Boolean = {
    val timedOut = failure.isInstanceOf[InterruptedIOException]
    !RetryPolicy.isUntrusted(failure) && (isEssential || !timedOut) && allows(
      tries,
      0,
      failure.toString)
  }

  override def retryRequest(response: HttpResponse, tries: Int, context: HttpContext): Boolean =
    RetryPolicy.Transient(response.getCode) && {
      val retryAfter = super.getRetryInterval(response, tries, context).toMilliseconds
      val reset = Option(response.getFirstHeader("RateLimit"))
        .flatMap(header => RetryPolicy.Exhausted.findFirstMatchIn(header.getValue))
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

  /**
   * Handles a failure that HttpClient does not see, such as a broken body. If another try is
   * allowed, this waits for it and returns true.
   */
  def waited(tries: Int, cause: String): Boolean = allows(tries, 0, cause) && {
    pause.sleep()
    true
  }

  /**
   * Whether to try again after `tries` failures. If so, it sets and logs the pause, which is at
   * least the `askedMillis` that the server asked for.
   */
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

private[pretrained] object RetryPolicy {
  private val Limit: Int = 5

  /** The statuses that a retry may fix: a timeout, a rate limit, and the server's own errors. */
  private val Transient: Set[Int] = Set(408, 429) ++ (500 to 599)

  /**
   * Matches a RateLimit header which says that no requests remain, and gives the seconds until more
   * do.
   */
  private val Exhausted: Regex = """\br\s*=\s*0\s*;\s*t\s*=\s*(\d{1,9})""".r

  /** Whether the server's certificate was rejected, which no retry will change. */
  def isUntrusted(failure: IOException): Boolean =
    failure.isInstanceOf[SSLPeerUnverifiedException] ||
      failure.getCause.isInstanceOf[CertificateException]
}
