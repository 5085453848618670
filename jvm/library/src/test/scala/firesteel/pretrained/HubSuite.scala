package firesteel.pretrained

import java.net.{InetAddress, InetSocketAddress}
import java.nio.charset.StandardCharsets.UTF_8
import java.nio.file.Files
import java.util.concurrent.ConcurrentLinkedQueue

import com.sun.net.httpserver.{HttpExchange, HttpServer}
import org.apache.commons.codec.digest.DigestUtils
import org.apache.hadoop.conf.Configuration

import firesteel.Suite

class HubSuite extends Suite {
  private val Large = "weights"

  /** A Hub on loopback. As on the real one, a large file's bytes come from a second server. */
  private class Mock extends AutoCloseable {
    val home = Files.createTempDirectory(scratch, "home")
    val seen = new ConcurrentLinkedQueue[String]
    @volatile var commit = "a" * 40
    @volatile var sent: String => String = identity
    @volatile var refusal: Option[(Int, String)] = None

    private def content(name: String) = s"$name at $commit"

    private def serving(answer: (HttpExchange, String) => Unit) = {
      val server = HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress, 0), 0)
      server.createContext(
        "/",
        exchange => {
          val name = exchange.getRequestURI.getPath.split('/').last
          seen.add(s"${exchange.getRequestMethod} $name ${exchange.getRequestHeaders.getFirst("Authorization")}")
          try answer(exchange, name)
          finally exchange.close()
        })
      server.start()
      server
    }

    private def send(exchange: HttpExchange, name: String) = {
      exchange.sendResponseHeaders(200, content(name).length.toLong)
      exchange.getResponseBody.write(sent(content(name)).getBytes(UTF_8))
      exchange.getResponseBody.flush()
    }

    private def address(server: HttpServer) = s"http://127.0.0.1:${server.getAddress.getPort}"

    private val storage = serving(send)
    private val hub = serving { (exchange, name) =>
      def answer(code: Int, headers: (String, String)*) = {
        for ((key, value) <- headers :+ ("X-Repo-Commit" -> commit))
          exchange.getResponseHeaders.add(key, value)
        exchange.sendResponseHeaders(code, -1)
      }
      val gitDigest =
        DigestUtils.sha1Hex(s"blob ${content(name).length}${0.toChar}${content(name)}")
      if (refusal.nonEmpty) answer(refusal.get._1, "X-Error-Code" -> refusal.get._2)
      else if (name == Large) answer(
        302,
        "Location" -> s"${address(storage)}/stored.$Large/$Large",
        "X-Linked-Etag" -> DigestUtils.sha256Hex(content(name)))
      else if (name != "config.json") answer(404)
      else if (exchange.getRequestMethod == "HEAD")
        answer(200, "ETag" -> s"W/${'"'}$gitDigest${'"'}")
      else send(exchange, name)
    }

    def folder(name: String, more: (String, String)*) =
      ModelFolder.named(
        name,
        new Configuration,
        Map(
          "HF_HOME" -> home.toString,
          "HF_ENDPOINT" -> address(hub),
          "HF_HUB_DOWNLOAD_TIMEOUT" -> "1") ++ more)

    def read(name: String, more: (String, String)*) = {
      val own = folder(name, more: _*)
      val files = own.read(Seq("config.json", "absent", Large))
      own.confirm()
      files.values.map(new String(_, UTF_8)).toSeq.sorted
    }

    def whole = Seq(content("config.json"), content(Large))
    def downloads = seen.toArray.toSeq.map(_.toString).filter(_.startsWith("GET"))

    override def close(): Unit = Seq(hub, storage).foreach(_.stop(0))
  }

  test("files come once, into the usual cache, and the token stays with the Hub") {
    using(new Mock) { mock =>
      for (_ <- 1 to 2) assert(mock.read("owner/model", "HF_TOKEN" -> "secret") == mock.whole)
      assert(mock.downloads == Seq(
        "GET config.json Bearer secret",
        s"GET $Large Bearer secret",
        s"GET $Large null"))
      val root = mock.home.resolve("hub/models--owner--model")
      assert(Files.readString(root.resolve("refs/main")) == mock.commit)
      assert(
        root.resolve(s"snapshots/${mock.commit}/$Large").toRealPath().getParent.endsWith("blobs"))
      assert(mock.read("owner/model@refs/pr/1") == mock.whole && Files.exists(
        root.resolve("refs/refs/pr/1")))
    }
  }

  test("the cache serves offline, and when the Hub is down") {
    using(new Mock) { mock =>
      assertRefused(
        "not in the cache",
        "HF_HUB_OFFLINE")(mock.read("owner/model", "HF_HUB_OFFLINE" -> "1"))
      assert(mock.seen.isEmpty && mock.read("owner/model") == mock.whole)
      mock.refusal = Some(503 -> "")
      assert(mock.read("owner/model") == mock.whole)
      mock.seen.clear()
      assert(mock.read(
        s"owner/model@${mock.commit}",
        "HF_HUB_OFFLINE" -> "true") == mock.whole && mock.seen.isEmpty)
      val offline = mock.folder("owner/model", "HF_HUB_OFFLINE" -> "1")
      offline.checkKnown("absent")
      assertRefused("cannot tell", "modules.json")(offline.checkKnown("modules.json"))
      mock.close()
      assert(mock.read("owner/model") == mock.whole)
      assertRefused("Cannot reach", "HF_ENDPOINT")(mock.read("owner/other"))
    }
  }

  test("a broken download leaves the cache as it was") {
    using(new Mock) { mock =>
      val earlier = mock.read("owner/model")
      mock.commit = "b" * 40
      for (spoil <- Seq[String => String](_.dropRight(3), _.reverse)) {
        mock.sent = own => if (own.startsWith(Large)) spoil(own) else own
        assertRefused(s"download of $Large", "Try again")(mock.read("owner/model"))
        assert(mock.read("owner/model", "HF_HUB_OFFLINE" -> "1") == earlier)
      }
      assert(mock.home.resolve("hub/models--owner--model/blobs").toFile.list().length == 3)
      mock.sent = identity
      assert(mock.read("owner/model") == mock.whole)
    }
  }

  test("a refusal names its cause") {
    using(new Mock) { mock =>
      val cases = Seq(
        401 -> "GatedRepo" -> "is gated",
        401 -> "" -> "There is no model",
        404 -> "" -> "has no model",
        429 -> "" -> "answered 429")
      for ((refusal, fragment) <- cases) {
        mock.refusal = Some(refusal)
        assertRefused(fragment, "owner/model")(mock.folder("owner/model"))
      }
      assertRefused("is no folder")(mock.folder("owner/model@../../elsewhere"))
    }
  }
}
