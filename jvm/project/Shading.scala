import com.eed3si9n.jarjarabrams.{ShadeRule, Shader}
import sbt._

/** Renames the packages of the bundled libraries, so that they cannot clash with Spark's copies. */
object Shading {
  private val Package = "io.firesteel.shaded"

  /** Merges the jars' classes into `target`. Their resources, for logging and cookies, are unused. */
  def merge(jars: Seq[File], target: File): File = {
    val renames = Seq("org.apache.hc", "org.slf4j").map(from => s"$from.**" -> s"$Package.$from.@1")
    val rule = ShadeRule.rename(renames: _*).inAll
    val shade = Shader.bytecodeShader(Seq(rule), verbose = false, skipManifest = true)
    IO.withTemporaryDirectory { folder =>
      val (original, shaded) = (folder / "original", folder / "shaded")
      jars.foreach(IO.unzip(_, original, "org/*.class"))
      for {
        (file, name) <- files(original)
        (bytes, newName) <- shade(IO.readBytes(file), name)
      } IO.write(shaded / newName, bytes)
      // A fixed timestamp makes the jar the same in every build.
      IO.zip(files(shaded), target, Some(0L))
    }
    target
  }

  /** The files below `folder`, each with its relative path. */
  def files(folder: File): Seq[(File, String)] =
    Path.allSubpaths(folder).filter(_._1.isFile).toSeq.sortBy(_._2)
}
