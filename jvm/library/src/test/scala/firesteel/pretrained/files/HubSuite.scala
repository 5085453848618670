package firesteel.pretrained.files

import java.nio.charset.StandardCharsets.UTF_8
import java.nio.file.{Files, Path}
import java.security.KeyStore
import javax.net.ssl.{KeyManagerFactory, SSLContext, TrustManagerFactory}

import scala.sys.process.Process
import scala.util.{Random, Try}

import io.firesteel.shaded.org.apache.hc.core5.http.HttpHost
import org.apache.commons.codec.digest.DigestUtils
import org.apache.commons.io.FileUtils
import org.apache.hadoop.conf.Configuration

import firesteel.Suite
import firesteel.pretrained.files.MockHub.{Names, Weights}

class HubSuite extends Suite {
  private val Offline = "HF_HUB_OFFLINE" -> "1"
  private val Token = "HF_TOKEN" -> "secret"
  private val Modules = "modules.json"

  private def newHome() = Files.createTempDirectory(scratch, "home")
  private def withHub[A](use: MockHub => A) = using(new MockHub(newHome()))(use)

  private def folder(hub: MockHub, more: (String, String)*) =
    new HubFolder(new Hub(hub.variables ++ more, firstPauseMillis = 1), "owner/model", "main")

  private def texts(files: Map[String, Array[Byte]]) =
    files.map { case (name, bytes) => name -> new String(bytes, UTF_8) }

  private def read(folder: ModelFolder): Map[String, String] = {
    val files = folder.read(Names.patch(1, Seq("absent.json"), 0))
    folder.confirm()
    texts(files)
  }

  private def assertLoads(hub: MockHub, more: (String, String)*) =
    assert(read(folder(hub, more: _*)) == texts(hub.files))

  private def mark(hub: MockHub, name: String) = hub.root.resolve(s".no_exist/${hub.commit}/$name")

  private def write(file: Path, text: String = "") = {
    Files.createDirectories(file.getParent)
    Files.writeString(file, text)
  }

  private def forget(hub: MockHub, name: String) =
    Files.delete(hub.root.resolve(s"snapshots/${hub.commit}/$name"))

  private def filesIn(folder: Path) =
    FileUtils.listFiles(folder.toFile, null, true).toArray.toSeq.map(_.toString).sorted

  test("files come once, into the usual cache, and a later load makes one request") {
    withHub { hub =>
      def named(name: String) = read(ModelFolder.named(name, new Configuration, hub.variables))
      assert(named("owner/model") == texts(hub.files))
      assert(hub.requests().count(asked => asked.method == "GET" && !asked.atStorage) == 4)
      assert(named("owner/model") == texts(hub.files) && hub.requests().length == 1)
      assert(Files.readString(hub.root.resolve("refs/main")) == hub.commit)
      assert(Files.exists(mark(hub, "absent.json")))
      assert(hub.root.resolve(s"snapshots/${hub.commit}/$Weights").toRealPath() ==
        hub.root.toRealPath().resolve(s"blobs/${DigestUtils.sha256Hex(hub.files(Weights))}"))
      for (name <- Seq("owner/model@refs/pr/1", s"owner/model@${hub.commit}", "renamed/model"))
        assert(named(name) == texts(hub.files))
      assert(Files.exists(hub.root.resolve("refs/refs/pr/1")))
      assertRefused("is no folder")(named("owner/model@../../elsewhere"))
    }
  }

  for (explains <- Seq(true, false); lists <- Seq(true, false)) {
    test(s"a stray 404 hides no file (the Hub explains its own: $explains, lists files: $lists)") {
      for (name <- Names; method <- Seq("HEAD", "GET")) withHub { hub =>
        hub.explainsAbsence = explains
        hub.listsFiles = lists
        hub.failing(asked => asked.name == name && asked.method == method)(Status(404))
        assertLoads(hub)
        assertLoads(hub, Offline)
        assert(Files.exists(mark(hub, "absent.json")) == (explains || lists))
      }
      withHub { hub =>
        hub.explainsAbsence = explains
        hub.listsFiles = lists
        hub.fault = asked => if (asked.name == Modules) Some(Status(404)) else None
        assertRefused("404", Modules, "proxy")(read(folder(hub)))
        assert(!Files.exists(mark(hub, Modules)))
        hub.fault = _ => None
        assertLoads(hub)
      }
    }
  }

  test("a cache that a stray 404 has spoiled is refused offline, and recovers online") {
    withHub { hub =>
      assertLoads(hub)
      forget(hub, Modules)
      for (name <- Seq(Modules, "absent.json")) write(mark(hub, name))
      assertRefused("cannot tell", Modules)(read(folder(hub, Offline)))
      hub.fault = _ => Some(Status(503))
      assertRefused("cannot tell", Modules, "answered 503")(read(folder(hub)))
      hub.fault = _ => None
      assertLoads(hub)
      assert(!Files.exists(mark(hub, Modules)))
      assertLoads(hub, Offline)
      hub.requests()
      assertLoads(hub)
      assert(hub.requests().length == 1)
    }
  }

  test("without the Hub, a mark for a file that nearly all such models have needs more evidence") {
    val cases = Seq(
      "config_sentence_transformers.json" -> "README.md",
      "tokenizer_config.json" -> "chat_template.jinja")
    for ((name, askedByPython) <- cases) withHub { hub =>
      assertLoads(hub)
      assertRefused("cannot tell", name)(folder(hub, Offline).has(name))
      write(mark(hub, name))
      assertRefused("cannot tell", name)(folder(hub, Offline).has(name))
      write(mark(hub, askedByPython))
      assert(!folder(hub, Offline).has(name))
      Seq(askedByPython, name).foreach(marked => Files.delete(mark(hub, marked)))
      write(hub.root.resolve(s"snapshots/${hub.commit}/.gitattributes"))
      assert(!folder(hub, Offline).has(name))
      forget(hub, ".gitattributes")
      hub.explainsAbsence = false
      hub.listsFiles = false
      assert(!folder(hub).has(name) && !folder(hub, Offline).has(name))
    }
  }

  test("a cached model loads if the Hub fails midway, and names the files that it assumes absent") {
    for (code <- Seq(401, 403, 429)) withHub { hub =>
      assertLoads(hub)
      Files.delete(mark(hub, "absent.json"))
      hub.fault = asked => if (asked.name == "config.json") None else Some(Status(code))
      val warning = "WARN Assuming that 'owner/model' has no absent.json,"
      assert(logged("firesteel.ml")(assertLoads(hub)).exists(_.startsWith(warning)))
      hub.fault = _ => None
      assert(logged("firesteel.ml")(assertLoads(hub)).isEmpty)
    }
  }

  test("offline, Python's marks and its list of files say what a model lacks") {
    withHub { hub =>
      hub.files = hub.files -- Seq(Modules, "sentence_bert_config.json")
      assertLoads(hub)
      FileUtils.deleteDirectory(hub.root.resolve(".no_exist").toFile)
      assertLoads(hub, Offline)
      assertRefused("cannot tell", Modules)(folder(hub, Offline).checkKnown(Modules))
      write(mark(hub, Modules))
      folder(hub, Offline).checkKnown(Modules)
      val tree = """{"format_version": 1, "files": {"config.json": {}, "modules.json": {}}}"""
      write(hub.root.resolve(s"trees/${hub.commit}.json"), tree)
      folder(hub, Offline).checkKnown("absent.json")
      assertRefused(Modules, "not in the cache")(read(folder(hub, Offline)))
    }
  }

  test("a cached model loads whatever the Hub answers, and soon") {
    withHub { hub =>
      assertRefused("not in the cache", "HF_HUB_OFFLINE")(folder(hub, Offline))
      assertRefused("TRANSFORMERS_OFFLINE")(folder(hub, "TRANSFORMERS_OFFLINE" -> "yes"))
      assert(hub.requests().isEmpty)
      assertLoads(hub, "HF_HUB_OFFLINE" -> "0", "TRANSFORMERS_OFFLINE" -> "1")
      val limited = Status(429, "Retry-After" -> "200")
      val gated = Status(403, "X-Error-Code" -> "GatedRepo")
      for (fault <-
          Seq(200, 401, 403, 404, 429, 500).map(Status(_)) ++ Seq(limited, gated, Dropped)) {
        hub.requests()
        hub.fault = _ => Some(fault)
        val lines = logged("firesteel.ml")(assertLoads(hub))
        assert(
          lines.exists(_.startsWith("WARN Using the cached copy")) && hub.requests().length <= 2)
      }
      hub.close()
      assertLoads(hub)
      FileUtils.deleteDirectory(hub.root.toFile)
      assertRefused("Cannot reach", "HF_ENDPOINT")(folder(hub))
    }
  }

  test("a cache that was left without its weights blames the Hub, and not the model") {
    withHub { hub =>
      assertLoads(hub)
      forget(hub, Weights)
      hub.failing(_ => true)(Seq.fill(4)(Status(503)): _*)
      assertLoads(hub)
      forget(hub, Weights)
      assertRefused(Weights, "HF_HUB_OFFLINE")(read(folder(hub, Offline)))
    }
  }

  test("a cache that cannot be written still serves, even where the Hub has moved on") {
    withHub { hub =>
      val earlier = read(folder(hub))
      // Permissions would not stop root, but a file in a folder's place does.
      FileUtils.deleteDirectory(hub.root.resolve(".no_exist").toFile)
      for (name <- Seq(".no_exist", s"snapshots/${"b" * 40}")) write(hub.root.resolve(name))
      val before = filesIn(hub.root)
      assertLoads(hub)
      hub.commit = "b" * 40
      hub.files = MockHub.files(hub.commit)
      assertLoads(hub)
      assert(filesIn(hub.root) == before && read(folder(hub, Offline)) == earlier)
    }
  }

  test("a cut download goes on from where it was, however often it is cut") {
    withHub { hub =>
      hub.fault = asked => if (asked.atStorage) Some(CutAfter(50)) else None
      assertLoads(hub)
      val starts = (50 until hub.files(Weights).length by 50).map(start => s"bytes=$start-")
      assert(
        starts.length > 10 && hub.requests().filter(_.atStorage).map(_.range) == null +: starts)
    }
  }

  test("a download that stays broken leaves the cache as it was") {
    withHub { hub =>
      val earlier = read(folder(hub))
      hub.commit = "b" * 40
      hub.files = MockHub.files(hub.commit)
      hub.servesRanges = false
      for (fault <- Seq(CutAfter(50), Garbled)) {
        hub.fault = asked => if (asked.atStorage) Some(fault) else None
        assertRefused(s"download of $Weights", "Try again")(read(folder(hub)))
        assert(read(folder(hub, Offline)) == earlier)
      }
      assert(hub.root.resolve("blobs").toFile.list().length == 7)
      hub.fault = _ => None
      assertLoads(hub)
    }
  }

  test("a retry waits as long as the Hub asks") {
    val asking = Seq("Retry-After" -> "1", "RateLimit" -> "\"resolvers\";r=0;t=0")
    for (header <- asking) withHub { hub =>
      hub.failing(_ => true)(Status(429, header))
      assert(logged("firesteel.ml")(assertLoads(hub)) ==
        List("WARN Asking the Hub again in 1.0 s, because it answered 429."))
    }
  }

  test("under random faults a load gives the model's files or fails, and the next is right") {
    val faults = Seq(404, 408, 429, 500, 502, 503, 520).map(Status(_)) ++
      Seq(Dropped, Garbled, CutAfter(0), CutAfter(100))
    val outcomes = for (seed <- 1 to 40) yield withHub { hub =>
      val random = new Random(seed * 7919L)
      hub.servesRanges = random.nextBoolean()
      hub.listsFiles = random.nextBoolean()
      hub.explainsAbsence = !hub.listsFiles || random.nextBoolean()
      hub.fault =
        _ => if (random.nextInt(3) == 0) Some(faults(random.nextInt(faults.length))) else None
      val outcome = Try(read(folder(hub)))
      assert(
        outcome.fold(_.isInstanceOf[java.io.IOException], _ == texts(hub.files)),
        s"$seed: $outcome")
      hub.fault = _ => None
      assertLoads(hub)
      outcome.isSuccess
    }
    assert(outcomes.count(identity) >= 35)
  }

  test("a mirror's tags may be of any kind, and a garbled file is caught by any digest") {
    val digests =
      Seq[Array[Byte] => String](DigestUtils.md5Hex, DigestUtils.sha1Hex, DigestUtils.sha256Hex)
    val lookalikes = Seq(32, 40, 64).map(length => (_: Array[Byte]) => "7" * length)
    val others = Seq[Array[Byte] => String](_ => "5f3a-1c", _ => "../a+b/c==")
    for (tag <- digests ++ lookalikes ++ others) withHub { hub =>
      hub.tagOf = tag
      if (!others.contains(tag)) hub.failing(_.method == "GET")(Garbled)
      assertLoads(hub, "HF_HUB_DISABLE_SYMLINKS" -> "1")
      assert(!Files.isSymbolicLink(hub.root.resolve(s"snapshots/${hub.commit}/$Weights")))
      assertLoads(hub, Offline)
    }
  }

  test("any 5xx is tried again, and a 403 for one file names that file") {
    withHub { hub =>
      hub.failing(_.method == "GET")(Status(403))
      assertRefused("answered 403 for the config.json")(read(folder(hub)))
      hub.failing(_ => true)(Status(520), Status(507))
      assertLoads(hub)
    }
  }

  test("the token goes to the endpoint alone, and into no log") {
    withHub { hub =>
      hub.failing(_.atStorage)(Status(503), CutAfter(9))
      var lines = List.empty[String]
      val ofClient =
        logged("io.firesteel.shaded") { lines = logged("firesteel.ml")(assertLoads(hub, Token)) }
      assert(ofClient == Nil)
      val (atStorage, atHub) = hub.requests().partition(_.atStorage)
      assert(atStorage.map(_.token) == Seq(
        null,
        null,
        null) && atHub.forall(_.token == "Bearer secret"))
      assert(
        lines.exists(_.contains("again")) && !lines.exists(_.matches("(?s).*(secret|Signature).*")))
      assert(!filesIn(hub.home).exists(file =>
        Files.readString(hub.home.resolve(file)).contains("secret")))
    }
  }

  test("the token is the one that Python would send") {
    withHub { hub =>
      def sent(more: (String, String)*) = {
        folder(hub, more: _*)
        hub.requests().head.token
      }
      assert(sent() == null)
      write(hub.home.resolve("token"), "saved\n")
      write(hub.home.resolve("keys/hf"), s"${0xfeff.toChar}elsewhere\r\n")
      write(
        hub.home.resolve("stored_tokens"),
        "[oauth-a]\nhf_token = A\n\n[oauth-b]\nhf_token = B\n")
      assert(sent() == "Bearer saved" && sent("HF_TOKEN" -> "") == "Bearer saved")
      assert(sent("HF_TOKEN_PATH" -> "$HF_HOME/keys/hf") == "Bearer elsewhere")
      assert(sent("HUGGING_FACE_HUB_TOKEN" -> "older") == "Bearer older")
      assert(sent("HUGGING_FACE_HUB_TOKEN" -> "older", Token) == "Bearer secret")
      assert(sent("HF_PROFILE" -> "b", Token) == "Bearer B" && sent(
        "HF_PROFILE" -> "c",
        Token) == null)
      for (more <- Seq(Nil, Seq(Token)))
        assert(sent(more :+ ("HF_HUB_DISABLE_IMPLICIT_TOKEN" -> "1"): _*) == null)
      assert(sent("HF_ENDPOINT" -> hub.endpoint.replace("//", "//a:b@"), Token) == "Basic YTpi")
      assert(new HubSettings(
        Map("HF_ENDPOINT" -> "mirror/hf/")).endpoint.toString == "https://mirror/hf")
    }
  }

  test("the cache is where Python would have it") {
    def cache(more: (String, String)*) = new HubSettings(Map("HOME" -> "/h") ++ more).cache.toString
    assert(cache() == "/h/.cache/huggingface/hub")
    assert(cache("XDG_CACHE_HOME" -> "/x") == "/x/huggingface/hub")
    assert(cache("XDG_CACHE_HOME" -> "/x", "HF_HOME" -> "~") == "/h/hub")
    assert(cache("HF_HOME" -> "/y", "HUGGINGFACE_HUB_CACHE" -> "~/old") == "/h/old")
    assert(cache(
      "HUGGINGFACE_HUB_CACHE" -> "/old",
      "HF_HUB_CACHE" -> "$HOME/$UNSET") == "/h/$UNSET")
  }

  test("a refusal names its cause") {
    withHub { hub =>
      val cases = Seq(
        Status(401, "X-Error-Code" -> "GatedRepo") -> "is gated",
        Status(401) -> "HF_TOKEN",
        Status(404) -> "has no model",
        Status(404, "X-Error-Code" -> "RevisionNotFound") -> "at the revision",
        Status(429, "Retry-After" -> "3600") -> "answered 429",
        Status(200) -> "not as the Hub does")
      for ((fault, fragment) <- cases) {
        hub.fault = _ => Some(fault)
        assertRefused(fragment, "owner/model")(folder(hub))
      }
      hub.fault = _ => Some(Status(401))
      assertRefused("unset HF_HUB_DISABLE")(folder(hub, "HF_HUB_DISABLE_IMPLICIT_TOKEN" -> "1"))
      assertRefused("HF_HUB_ETAG_TIMEOUT")(folder(hub, "HF_HUB_ETAG_TIMEOUT" -> "soon"))
    }
  }

  test("a repository without config.json opens, so that what it has can be named") {
    for (explains <- Seq(true, false); lists <- Seq(true, false)) withHub { hub =>
      hub.explainsAbsence = explains
      hub.listsFiles = lists
      hub.files -= "config.json"
      assertLoads(hub)
    }
  }

  test("HTTPS goes through HTTPS_PROXY, with its password, and needs a trusted certificate") {
    val usual = SSLContext.getDefault
    using(new MockHub(newHome(), Some(loopbackTls))) { hub =>
      using(new MockProxy(Some("me:p@ss+w:rd"))) { proxy =>
        assertRefused("trust store")(folder(hub))
        SSLContext.setDefault(loopbackTls)
        try {
          val denied =
            intercept[HubFailure](folder(hub, "HTTPS_PROXY" -> s"http://me:wrong@${proxy.place}"))
          assert(denied.getMessage.contains("wants a user") && hub.requests().isEmpty)
          proxy.heads.clear()
          assertLoads(hub, Token, "HTTPS_PROXY" -> s"http://me:p%40ss+w:rd@${proxy.place}/")
          val heads = proxy.heads.toArray.toSeq.map(_.toString)
          assert(heads.length == hub.requests().length)
          assert(heads.forall(head => head.startsWith("CONNECT") && !head.contains("secret")))
        } finally SSLContext.setDefault(usual)
      }
    }
  }

  test("plain HTTP goes through http_proxy, unless NO_PROXY exempts the host") {
    withHub { hub =>
      using(new MockProxy(Some("me:pw"))) { proxy =>
        val setting = "http_proxy" -> s"me:pw@${proxy.place}"
        folder(hub, setting, "NO_PROXY" -> "localhost, 127.0.0.1")
        assert(proxy.heads.isEmpty && hub.requests().nonEmpty)
        assertLoads(hub, setting)
        assert(proxy.heads.size == hub.requests().length)
        proxy.close()
        FileUtils.deleteDirectory(hub.root.toFile)
        val failure = intercept[HubFailure](folder(hub, setting))
        assert(failure.getMessage.contains(
          s"through http://${proxy.place}") && !failure.getMessage.contains("pw"))
      }
    }
  }

  test("a proxy is chosen as Python and curl choose it") {
    def chosen(url: String, variables: (String, String)*) =
      new ProxyRouter(variables.toMap).of(HttpHost.create(url)).mkString
    val hub = "https://hub.example.test"
    assert(chosen(hub, "HTTP_PROXY" -> "a:1") == "")
    assert(chosen(hub, "HTTPS_PROXY" -> "a:1", "https_proxy" -> "https://b:2") == "https://b:2")
    assert(chosen(hub, "HTTPS_PROXY" -> "a:1", "https_proxy" -> "") == "")
    assert(chosen(hub, "ALL_PROXY" -> "c:3") == "http://c:3")
    def isExempt(url: String)(entry: String) =
      chosen(url, "ALL_PROXY" -> "c:3", "no_proxy" -> s"x,$entry") == ""
    assert(Seq(
      "*",
      "Example.test",
      ".example.test",
      "*.test",
      "example.test:443",
      hub).forall(isExempt(hub)))
    assert(!Seq("ample.test", "example.test:80", "", "hub", "10.0.0.0/8").exists(isExempt(hub)))
    assert(Seq("10.0.0.0/8", "10.0.0.0/16").map(isExempt("http://10.1.2.3")) == Seq(true, false))
    val socks = intercept[HubFailure](chosen(hub, "all_proxy" -> "socks5://me:pw@c:3"))
    assert(socks.getMessage.contains("all_proxy") && !socks.getMessage.contains("pw"))
  }

  /** It has a certificate for 127.0.0.1, and trusts only that. */
  private lazy val loopbackTls: SSLContext = {
    val file = scratch.resolve("keys.p12")
    val options =
      "-genkeypair -keyalg EC -dname CN=mock -ext san=ip:127.0.0.1 -storepass password -keystore"
    Process(
      s"${sys.props("java.home")}/bin/keytool" +: options.split(' ').toSeq :+ file.toString).!!
    val store = KeyStore.getInstance(file.toFile, "password".toCharArray)
    val keys = KeyManagerFactory.getInstance("PKIX")
    keys.init(store, "password".toCharArray)
    val trust = TrustManagerFactory.getInstance("PKIX")
    trust.init(store)
    val context = SSLContext.getInstance("TLS")
    context.init(keys.getKeyManagers, trust.getTrustManagers, null)
    context
  }
}
