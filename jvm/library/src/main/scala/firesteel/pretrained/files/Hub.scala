package firesteel.pretrained.files

import java.io.IOException
import java.net.URLEncoder
import java.nio.channels.{Channels, FileChannel}
import java.nio.charset.StandardCharsets.UTF_8

import scala.annotation.tailrec
import scala.util.Try
import scala.util.matching.Regex

import io.firesteel.shaded.org.apache.hc.core5.http.{ClassicHttpResponse, HttpResponse}

import firesteel.Json

/** The Hub's answer to a request for a file's metadata. */
private[pretrained] sealed trait Lookup

/**
 * The file exists.
 *
 * @param isLinked whether `etag` came as X-Linked-Etag, and so is surely a digest of the file's
 *   bytes
 * @param size the file's length in bytes, or 0 if the server did not say
 */
private[pretrained] final case class RemoteFile(
    commit: String,
    etag: String,
    isLinked: Boolean,
    size: Long) extends Lookup

/** The Hub has said, with its own error code, that this commit has no such file. */
private[pretrained] final case class NoEntry(commit: String) extends Lookup

/**
 * A 404 without the Hub's error code. Some mirrors answer so for a missing file, but a faulty proxy
 * may do it for any file.
 */
private[pretrained] case object Bare404 extends Lookup

/** The names of all the files in a commit. */
private[pretrained] final case class CommitFiles(commit: String, names: Set[String])

/** The Hub did not answer, or refused the request. A cached copy of the model may be used instead. */
private[pretrained] final class HubFailure(message: String, cause: Throwable = null)
    extends IOException(message, cause)

/**
 * A client for Hugging Face's Hub, which looks files up, lists them and downloads them.
 * [[HubFolder]] decides when it is asked.
 *
 * In its methods, `id` is a model's id such as `owner/model`, and `revision` is a branch, a tag or
 * a commit. `isEssential` is false if the cache can answer instead, and [[RetryPolicy]] then gives
 * up sooner.
 *
 * @param firstPauseMillis the pause before the first retry
 */
private[pretrained] final class Hub(
    environment: Map[String, String],
    firstPauseMillis: Long = 500) {
  val settings: HubSettings = new HubSettings(environment)
  private val connection = new HubConnection(settings)

  import settings.endpoint

  /**
   * Asks for a file's metadata. A 404 without the Hub's error code is returned only if it comes
   * twice.
   */
  def lookUp(id: String, revision: String, name: String, isEssential: Boolean): Lookup = {
    val file = Some(name).filter(_ != ModelFiles.ConfigJson)
    def once(): Lookup =
      request("HEAD", id, fileUrl(id, revision, name), isEssential, file)(lookupIn(id, revision, _))
    val first = once()
    if (first == Bare404) once() else first
  }

  /**
   * Lists the model's files, or returns None if the server offers no such list, as some mirrors do
   * not.
   */
  def contents(id: String, revision: String): Option[CommitFiles] =
    Try(request("GET", id, url(s"api/models/$id/revision", revision), isEssential = false) {
      response =>
        val model = Json.pythonReader.readTree(response.getEntity.getContent)
        val names =
          model.path("siblings").findValuesAsText("rfilename").toArray(Array.empty[String])
        CommitFiles(model.path("sha").asText(revision), names.toSet)
    }).toOption.filter(found => Hub.isCommit(found.commit) && found.names.nonEmpty)

  /**
   * Downloads a file into the empty `target`. If the connection breaks, it resumes from the last
   * byte.
   */
  def download(id: String, name: String, remote: RemoteFile, target: FileChannel): Unit = {
    @tailrec
    def resume(retries: RetryPolicy, failures: Int, furthest: Long): Unit =
      appendRest(id, name, remote, target) match {
        case None =>
        case Some(cause) =>
          // A large file may need any number of tries, as long as each gets further.
          val (next, count) =
            if (target.size > furthest) (newRetries(true), 1) else (retries, failures + 1)
          if (!next.waited(count, s"the download of $name broke ($cause)")) {
            throw Hub.brokenDownload(id, name, cause)
          }
          resume(next, count, furthest.max(target.size))
      }
    resume(newRetries(true), failures = 0, furthest = 0)
  }

  /** Requests the bytes that `target` lacks. Returns the reason if the file is still incomplete. */
  private def appendRest(
      id: String,
      name: String,
      remote: RemoteFile,
      target: FileChannel): Option[String] = {
    val start = target.size
    val range = if (start > 0) Map("Range" -> s"bytes=$start-") else Map.empty[String, String]
    request("GET", id, fileUrl(id, remote.commit, name), isEssential = true, Some(name), range) {
      response =>
        val code = response.getCode
        // 206 is Partial Content. A server that ignores the range answers 200, with the whole file.
        val resumes =
          code == 206 && header(response, "Content-Range").exists(_.startsWith(s"bytes $start-"))
        if (!resumes && code != 404) target.truncate(0)
        if (!resumes && code != 200) Some(s"the answer was $code")
        else {
          try {
            response.getEntity.getContent.transferTo(Channels.newOutputStream(target))
            if (target.size >= remote.size) None
            else Some(s"${target.size} of its ${remote.size} bytes came")
          } catch { case failure: IOException if target.isOpen => Some(failure.toString) }
        }
    }
  }

  /** Reads a file's commit, ETag and size, or its absence, from the headers of a HEAD response. */
  private def lookupIn(id: String, revision: String, response: HttpResponse): Lookup = {
    val commit = header(response, "X-Repo-Commit").filter(Hub.isCommit)
    val etag = header(response, "X-Linked-Etag").orElse(header(response, "ETag"))
    (response.getCode, header(response, "X-Error-Code")) match {
      case (404, Some("EntryNotFound")) if commit.nonEmpty => NoEntry(commit.get)
      case (404, Some("RevisionNotFound")) => throw new IOException(Hub.unknownModel(id, revision))
      case (404, _) => Bare404
      case (code, _) if commit.nonEmpty && etag.nonEmpty =>
        val length = header(response, "Content-Length").filter(_ => code == 200)
        val size = header(response, "X-Linked-Size").orElse(length).filter(_.matches("\\d{1,18}"))
        // This removes the quotes, and the prefix of a weak ETag.
        val bare = etag.get.stripPrefix("W/").replace("\"", "")
        RemoteFile(
          commit.get,
          bare,
          response.containsHeader("X-Linked-Etag"),
          size.fold(0L)(_.toLong))
      case _ =>
        throw new HubFailure(
          s"$endpoint answered for '$id', but not as the Hub does. Check HF_ENDPOINT, and any proxy.")
    }
  }

  /**
   * Sends a request, and turns an error status into a [[HubFailure]].
   *
   * @param file is given once the model is known to exist, so that an error names the file and not
   *   the model
   */
  private def request[A](
      method: String,
      id: String,
      path: String,
      isEssential: Boolean,
      file: Option[String] = None,
      headers: Map[String, String] = Map.empty)(read: ClassicHttpResponse => A): A =
    connection.send(method, path, headers, newRetries(isEssential))(unreachable(id, _)) {
      response =>
        for (cause <- errorMessage(id, file, response)) throw new HubFailure(cause)
        read(response)
    }

  /**
   * The message for an error status. There is none for a missing file (404) or a bad range (416),
   * which the callers handle themselves.
   */
  private def errorMessage(
      id: String,
      file: Option[String],
      response: HttpResponse): Option[String] = {
    def giveToken: String =
      if (settings.withholdsToken)
        "unset HF_HUB_DISABLE_IMPLICIT_TOKEN, which withholds every token"
      else if (settings.token.nonEmpty) "check that the token is valid and may read it"
      else "give the driver a token that may read it in HF_TOKEN"
    Some((response.getCode, header(response, "X-Error-Code"))).collect {
      case (401 | 403, Some("GatedRepo")) =>
        s"The model '$id' is gated. Accept its terms at $endpoint/$id, and $giveToken."
      case (code @ (401 | 403), _) if file.nonEmpty =>
        s"$endpoint$viaProxy answered $code for the ${file.get} of '$id'. Try again, check any " +
          s"proxy, or $giveToken."
      case (401 | 403, _) | (404, Some("RepoNotFound")) =>
        s"There is no model '$id' at $endpoint$viaProxy, or it is private or gated, and there is " +
          s"no such folder. Check the name, or $giveToken."
      case (407, _) =>
        s"The proxy for $endpoint wants a user and a password. Give them in HTTPS_PROXY, as " +
          "http://user:password@host:port."
      case (code, _) if code >= 400 && code != 404 && code != 416 =>
        s"$endpoint$viaProxy answered $code for the model '$id'. Try again later."
    }
  }

  private def unreachable(id: String, cause: IOException): HubFailure = {
    val fix =
      if (RetryPolicy.isUntrusted(cause))
        "Add its certificate's issuer to the trust store of the driver's JVM"
      else "Check the driver's network, HTTPS_PROXY and HF_ENDPOINT"
    new HubFailure(
      s"Cannot reach $endpoint$viaProxy for the model '$id' ($cause). $fix, or copy the model's " +
        "folder here and give its path.",
      cause)
  }

  /** The words that name the proxy in a message, or nothing if there is none. */
  private def viaProxy: String = settings.proxies.of(endpoint.host).fold("")(" through " + _)

  private def newRetries(isEssential: Boolean): RetryPolicy =
    new RetryPolicy(isEssential, firstPauseMillis)

  private def header(response: HttpResponse, name: String): Option[String] =
    Option(response.getFirstHeader(name)).map(_.getValue)

  private def fileUrl(id: String, revision: String, name: String): String =
    url(s"$id/resolve", revision +: name.split('/').toSeq: _*)

  private def url(start: String, parts: String*): String =
    (start +: parts.map(URLEncoder.encode(_, UTF_8).replace("+", "%20"))).mkString("/")
}

private[pretrained] object Hub {

  /** Matches a model's id, which may be followed by `@revision`. */
  val Name: Regex = """((?:\w[\w.-]*/)?\w[\w.-]*)(?:@(\w[\w.-]*(?:/\w[\w.-]*)*))?""".r

  /** A commit becomes the name of a folder in the cache, so it must have no special characters. */
  private def isCommit(text: String): Boolean = text.matches("[\\w-]+")

  def unknownModel(id: String, revision: String): String =
    s"The Hub has no model '$id' at the revision '$revision', and there is no such folder. Check " +
      "the name."

  def brokenDownload(id: String, name: String, cause: String): IOException = new IOException(
    s"The download of $name of '$id' broke: $cause. Nothing of it was kept. Try again.")
}
