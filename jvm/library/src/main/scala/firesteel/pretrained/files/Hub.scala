package firesteel.pretrained

import java.io.{IOException, InputStream}
import java.net.{HttpURLConnection, URI, URLEncoder}
import java.nio.charset.StandardCharsets.UTF_8
import java.nio.file.{Files, Path, Paths}
import java.util.Locale

import scala.annotation.tailrec
import scala.util.matching.Regex

/** What the Hub says of a file. `digest` is its SHA-256, or git's SHA-1. */
private[pretrained] final case class Listing(commit: String, digest: String)

/** The Hub did not answer, so the cache may stand in for it. */
private[pretrained] final class Unreachable(message: String, cause: Throwable)
    extends IOException(message, cause)

/** Hugging Face's Hub, as the usual variables of the environment set it up. */
private[pretrained] final class Hub(environment: Map[String, String]) {
  private def setting(name: String): Option[String] =
    environment.get(name).map(_.trim).filter(_.nonEmpty)

  private def folder(name: String): Option[Path] =
    setting(name).map(own =>
      if (own.startsWith("~/")) user.resolve(own.drop(2)) else Paths.get(own))

  private def user: Path = Paths.get(setting("HOME").getOrElse(sys.props("user.home")))

  private val home: Path = folder("HF_HOME").getOrElse {
    folder("XDG_CACHE_HOME").getOrElse(user.resolve(".cache")).resolve("huggingface")
  }
  private val endpoint: String =
    setting("HF_ENDPOINT").getOrElse("https://huggingface.co").stripSuffix("/")
  private val patienceMillis: Int =
    setting("HF_HUB_DOWNLOAD_TIMEOUT").fold(30000)(seconds => (seconds.toDouble * 1000).toInt)

  private val token: Option[String] = setting("HF_TOKEN").orElse {
    Some(home.resolve("token")).filter(Files.isReadable).map(Files.readString(_).trim)
  }

  val cache: Path = folder("HF_HUB_CACHE").getOrElse(home.resolve("hub"))

  val isOffline: Boolean =
    setting("HF_HUB_OFFLINE").exists(own =>
      Set("1", "ON", "YES", "TRUE")(own.toUpperCase(Locale.ROOT)))

  /** None if there is no such file. */
  def listing(id: String, revision: String, name: String): Option[Listing] =
    asking(id, revision, name, "HEAD") { answer =>
      def header(key: String): Option[String] = Option(answer.getHeaderField(key))
      if (answer.getResponseCode == HttpURLConnection.HTTP_NOT_FOUND) None
      else {
        val tag = header("X-Linked-Etag").orElse(header("ETag")).getOrElse("")
        val listed =
          Listing(header("X-Repo-Commit").getOrElse(""), tag.stripPrefix("W/").replace("\"", ""))
        if (!Seq(listed.commit, listed.digest).forall(_.matches("[0-9a-zA-Z-]+"))) {
          throw new Unreachable(
            s"$endpoint answered for '$id', but not as the Hub does. Check HF_ENDPOINT, and any proxy.",
            null)
        }
        Some(listed)
      }
    }

  /** `save` also gets the length that was promised, or -1. */
  def download(id: String, commit: String, name: String)(save: (InputStream, Long) => Unit): Unit =
    asking(id, commit, name, "GET")(answer =>
      save(answer.getInputStream, answer.getContentLengthLong))

  private def asking[A](id: String, revision: String, name: String, method: String)(
      read: HttpURLConnection => A): A = {
    val parts = id.split('/') ++ Seq("resolve", revision) ++ name.split('/')
    val path = parts.map(URLEncoder.encode(_, UTF_8).replace("+", "%20")).mkString("/")
    val answer =
      try followed(URI.create(s"$endpoint/$path"), method, Hub.MaxRedirects)
      catch {
        case cause: IOException =>
          throw new Unreachable(
            s"Cannot reach $endpoint for the model '$id' ($cause). Check the driver's network and " +
              "HF_ENDPOINT, or copy the model's folder here and give its path.",
            cause)
      }
    try {
      check(id, answer)
      read(answer)
    } finally answer.disconnect()
  }

  /** The token stays with the endpoint. A listing is in the answer that leads to the file's bytes. */
  @tailrec
  private def followed(address: URI, method: String, redirects: Int): HttpURLConnection = {
    val answer = address.toURL.openConnection().asInstanceOf[HttpURLConnection]
    answer.setRequestMethod(method)
    answer.setInstanceFollowRedirects(false)
    answer.setConnectTimeout(patienceMillis.min(Hub.ConnectMillis))
    answer.setReadTimeout(patienceMillis)
    val own = URI.create(endpoint)
    if (address.getScheme == own.getScheme && address.getAuthority == own.getAuthority) {
      token.foreach(secret => answer.setRequestProperty("Authorization", s"Bearer $secret"))
    }
    val moves = answer.getResponseCode / 100 == 3 && answer.getHeaderField("Location") != null
    if (!moves || (method == "HEAD" && answer.getHeaderField("X-Linked-Etag") != null)) answer
    else {
      val next = address.resolve(answer.getHeaderField("Location"))
      answer.disconnect()
      if (redirects == 0 || !next.getScheme.startsWith("http"))
        throw new IOException(s"it led to $next")
      followed(next, method, redirects - 1)
    }
  }

  private def check(id: String, answer: HttpURLConnection): Unit = answer.getResponseCode match {
    case 401 | 403 if answer.getHeaderField("X-Error-Code") == "GatedRepo" =>
      throw new IOException(
        s"The model '$id' is gated. Accept its terms at $endpoint/$id, and give the driver a token " +
          "of that account in HF_TOKEN.")
    case 401 | 403 =>
      throw new IOException(
        s"There is no model '$id' at $endpoint, or it is private or gated, and there is no such folder. " +
          "Check the name, or give the driver a token that may read it in HF_TOKEN.")
    case code if code >= 400 && code != HttpURLConnection.HTTP_NOT_FOUND =>
      throw new Unreachable(s"$endpoint answered $code for the model '$id'. Try again later.", null)
    case _ =>
  }
}

private[pretrained] object Hub {

  /** An id, and perhaps a revision. */
  val Name: Regex = """((?:\w[\w.-]*/)?\w[\w.-]*)(?:@(\w[\w.-]*(?:/\w[\w.-]*)*))?""".r

  private val MaxRedirects: Int = 8
  private val ConnectMillis: Int = 10000
}
