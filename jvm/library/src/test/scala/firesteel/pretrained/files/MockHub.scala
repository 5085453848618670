package firesteel.pretrained.files

import java.net.{InetAddress, InetSocketAddress, ServerSocket, Socket, URI}
import java.nio.charset.StandardCharsets.UTF_8
import java.nio.file.Path
import java.util.concurrent.ConcurrentLinkedQueue
import javax.net.ssl.SSLContext

import scala.util.Try

import com.sun.net.httpserver.{HttpExchange, HttpServer, HttpsConfigurator, HttpsServer}
import org.apache.commons.codec.digest.DigestUtils

/** What a [[MockHub]] was asked. `name` is a file's, or "list". */
final case class Asked(
    method: String,
    name: String,
    atStorage: Boolean,
    token: String,
    range: String)

/** What goes wrong with one request. */
sealed trait Fault
final case class Status(code: Int, headers: (String, String)*) extends Fault
final case class CutAfter(bytes: Int) extends Fault
case object Dropped extends Fault
case object Garbled extends Fault

/** A Hub on loopback. As on the real one, weights come from a second server, by a signed URL. */
final class MockHub(val home: Path, tls: Option[SSLContext] = None) extends AutoCloseable {
  private val Signature = "Signature=a%2Bb~c%3D&name=%22x%20y%22"
  private val log = new ConcurrentLinkedQueue[Asked]

  @volatile var commit = "a" * 40
  @volatile var files = MockHub.files(commit)
  @volatile var fault: Asked => Option[Fault] = (_ => None)
  @volatile var explainsAbsence = true
  @volatile var listsFiles = true
  @volatile var servesRanges = true
  @volatile var tagOf: Array[Byte] => String =
    bytes => DigestUtils.sha1Hex(s"blob ${bytes.length}${0.toChar}".getBytes(UTF_8) ++ bytes)

  private val storage = serving(atStorage = true)
  private val hub = serving(atStorage = false)

  val endpoint = address(hub)
  val root = home.resolve("hub/models--owner--model")
  val variables = Map("HF_HOME" -> home.toString, "HF_ENDPOINT" -> endpoint)

  /** The requests since the last call. */
  def requests(): List[Asked] = Iterator.continually(log.poll()).takeWhile(_ != null).toList

  /** Gives these faults, in turn, to the requests that `picks` chooses. */
  def failing(picks: Asked => Boolean)(faults: Fault*): Unit = {
    val left = faults.iterator
    fault = asked => if (picks(asked) && left.hasNext) Some(left.next()) else None
  }

  override def close(): Unit = Seq(hub, storage).foreach(_.stop(0))

  private def address(server: HttpServer) =
    s"${if (tls.isEmpty) "http" else "https"}://127.0.0.1:${server.getAddress.getPort}"

  private def serving(atStorage: Boolean): HttpServer = {
    val place = new InetSocketAddress(InetAddress.getLoopbackAddress, 0)
    val server = tls.fold(HttpServer.create(place, 0)) { context =>
      val secure = HttpsServer.create(place, 0)
      secure.setHttpsConfigurator(new HttpsConfigurator(context))
      secure
    }
    server.createContext(
      "/",
      exchange =>
        try answer(exchange, atStorage)
        finally exchange.close())
    server.start()
    server
  }

  private def answer(exchange: HttpExchange, atStorage: Boolean): Unit = {
    val path = exchange.getRequestURI.getPath
    val name = if (path.startsWith("/api/")) "list"
    else path.replaceFirst(s".*/resolve/(main|refs/pr/1|\\w{40})/", "")
    def header(key: String) = exchange.getRequestHeaders.getFirst(key)
    val asked =
      Asked(exchange.getRequestMethod, name, atStorage, header("Authorization"), header("Range"))
    log.add(asked)
    val chosen = fault(asked)

    def reply(code: Int, headers: Seq[(String, String)], body: Array[Byte] = Array.empty): Unit = {
      for ((key, value) <- headers) exchange.getResponseHeaders.add(key, value)
      val isEmpty = body.isEmpty || asked.method == "HEAD"
      exchange.sendResponseHeaders(code, if (isEmpty) -1 else body.length.toLong)
      if (!isEmpty) {
        exchange.getResponseBody.write(chosen.fold(body) {
          case CutAfter(bytes) => body.take(bytes)
          case _ => body.map(byte => (byte ^ 1).toByte)
        })
        exchange.getResponseBody.flush()
      }
    }
    val ofCommit = "X-Repo-Commit" -> commit
    chosen match {
      case Some(status: Status) => reply(status.code, status.headers)
      case Some(Dropped) =>
      case _ if path.startsWith("/renamed/") =>
        reply(307, Seq("Location" -> path.replaceFirst("renamed", "owner")))
      case _ if name == "list" && listsFiles =>
        val siblings = files.keys.map(file => s"""{"rfilename": "$file"}""").mkString(",")
        reply(200, Nil, s"""{"sha": "$commit", "siblings": [$siblings]}""".getBytes(UTF_8))
      case _ if !files.contains(name) =>
        reply(404, if (explainsAbsence) Seq(ofCommit, "X-Error-Code" -> "EntryNotFound") else Nil)
      case _ if name.endsWith(".safetensors") && !atStorage =>
        reply(
          302,
          Seq(
            ofCommit,
            "Location" -> s"${address(storage)}$path?$Signature",
            "X-Linked-Size" -> files(name).length.toString,
            "X-Linked-Etag" -> DigestUtils.sha256Hex(files(name))))
      case _ if atStorage && exchange.getRequestURI.getRawQuery != Signature => reply(403, Nil)
      case _ if asked.range != null && servesRanges =>
        val (start, size) = (asked.range.filter(_.isDigit).toInt, files(name).length)
        reply(
          206,
          Seq("Content-Range" -> s"bytes $start-${size - 1}/$size"),
          files(name).drop(start))
      case _ =>
        reply(200, Seq(ofCommit, "ETag" -> s"W/${'"'}${tagOf(files(name))}${'"'}"), files(name))
    }
  }
}

object MockHub {
  val Weights = "model.safetensors"
  val Names = Seq("config.json", "sentence_bert_config.json", "modules.json", Weights)

  def files(commit: String): Map[String, Array[Byte]] =
    Names.map(name => name -> (s"$name at $commit. " * 10).getBytes(UTF_8)).toMap
}

/** A proxy that reaches only loopback. With a `password`, it refuses requests that lack it. */
final class MockProxy(password: Option[String] = None) extends AutoCloseable {
  private val server = new ServerSocket(0, 50, InetAddress.getLoopbackAddress)

  /** The head of each connection's first request. */
  val heads = new ConcurrentLinkedQueue[String]
  val place = s"127.0.0.1:${server.getLocalPort}"

  inBackground(while (true) {
    val client = server.accept()
    inBackground(
      try forward(client)
      finally client.close())
  })

  override def close(): Unit = server.close()

  private def forward(client: Socket): Unit = {
    val read = new StringBuilder
    while (!read.endsWith("\r\n\r\n"))
      read += Some(client.getInputStream.read()).filter(_ >= 0).get.toChar
    val head = read.toString
    heads.add(head)
    val expected =
      password.map(pair => java.util.Base64.getEncoder.encodeToString(pair.getBytes(UTF_8)))
    def say(status: String) =
      client.getOutputStream.write(s"HTTP/1.1 $status\r\n\r\n".getBytes(UTF_8))
    if (!expected.forall(code => head.contains(s"Proxy-Authorization: Basic $code"))) {
      say("407 Denied\r\nContent-Length: 0")
    } else {
      val tunnels = head.startsWith("CONNECT")
      val port = URI.create((if (tunnels) "https://" else "") + head.split(' ')(1)).getPort
      val target = new Socket(InetAddress.getLoopbackAddress, port)
      if (tunnels) say("200 OK") else target.getOutputStream.write(head.getBytes(UTF_8))
      inBackground(
        try client.getInputStream.transferTo(target.getOutputStream)
        finally target.close())
      target.getInputStream.transferTo(client.getOutputStream)
    }
  }

  // Each ends with the exception of a closed socket.
  private def inBackground(code: => Any): Unit = {
    val thread = new Thread(() => Try(code))
    thread.setDaemon(true)
    thread.start()
  }
}
