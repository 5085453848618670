import java.nio.charset.StandardCharsets.ISO_8859_1

import scala.sys.process.Process

import sbt._

/** Builds or finds the Rust libraries that a jar carries. */
object Cargo {
  private val BuildId = """v\d+\.\d+\.\d+\+[0-9a-f]{16}""".r

  /** Pairs of a platform's name, which is a folder in the jar, and that platform's library. */
  def libraries(root: File): Seq[(String, File)] =
    if (sys.props.get("firesteel.libraries").contains("portable")) portable(root)
    else Seq(platform -> build(root))

  /** The id that `build.rs` stamped into a library. The loader refuses a library with another. */
  def buildId(library: File): String =
    BuildId
      .findFirstIn(IO.read(library, ISO_8859_1))
      .getOrElse(sys.error(s"$library holds no build id"))

  /** Builds the library for this machine, and finds its path in cargo's JSON messages. */
  private def build(root: File): File = {
    val command = Seq("cargo", "build", "--release", "--locked", "--lib")
    val messages = Process(command :+ "--message-format=json-render-diagnostics", root).!!
    val name = System.mapLibraryName("firesteel")
    val path = s""""([^"]*release/${java.util.regex.Pattern.quote(name)})"""".r
    file(path.findFirstMatchIn(messages).getOrElse(sys.error(s"cargo made no $name")).group(1))
  }

  /** The libraries for any Linux, which `make portable` has cross-compiled beforehand. */
  private def portable(root: File): Seq[(String, File)] =
    Seq("x86_64", "aarch64").map { cpu =>
      s"linux-$cpu" -> root / s"target/portable/$cpu-unknown-linux-gnu/release/libfiresteel.so"
    }

  /** This machine's platform, spelled as the loader spells it. */
  private def platform: String = {
    val system = sys.props("os.name").toLowerCase(java.util.Locale.ROOT).replace(" ", "")
    s"$system-${sys.props("os.arch").replace("amd64", "x86_64")}"
  }
}
