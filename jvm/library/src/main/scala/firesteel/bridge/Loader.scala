package firesteel.bridge

import java.io.IOException
import java.nio.file.{Files, Paths, StandardCopyOption}
import java.util.Locale

/** Loads the Rust library that the jar carries, through a temporary file. [[Native]] calls it. */
private[bridge] object Loader {
  private val FolderProperty: String = "firesteel.tmpdir"

  def load(): Unit = {
    val name = System.mapLibraryName("firesteel")
    val library = getClass.getResourceAsStream(s"/firesteel/native/$platform/$name")
    if (library == null) {
      throw new UnsupportedOperationException(
        s"This Firesteel jar has no native library for $platform. " +
          "Use the jar of `make dist` on Linux, or build one on that platform with `make jar`.")
    }
    val folder = sys.props.getOrElse(FolderProperty, sys.props("java.io.tmpdir"))
    try {
      // A JVM gives a library file to one class loader only, so each loader makes its own.
      val file = Files.createTempDirectory(Paths.get(folder), "firesteel").resolve(name)
      try {
        Files.copy(library, file, StandardCopyOption.REPLACE_EXISTING)
        System.load(file.toAbsolutePath.toString)
      } finally {
        // On NFS a loaded file lingers, which is no reason to fail.
        file.toFile.delete()
        file.getParent.toFile.delete()
      }
    } catch {
      // Not rethrown as it is: a LinkageError would end a Spark executor.
      case cause @ (_: IOException | _: UnsatisfiedLinkError) =>
        throw new IllegalStateException(
          s"Cannot load Firesteel's native library from the folder '$folder' ($cause). " +
            "The folder must be writable and not mounted noexec. Name another with " +
            s"-D$FolderProperty=FOLDER in spark.driver.extraJavaOptions and " +
            "spark.executor.extraJavaOptions.",
          cause)
    } finally library.close()
  }

  def platform: String = {
    val system = sys.props("os.name").toLowerCase(Locale.ROOT).replace(" ", "")
    s"$system-${sys.props("os.arch").replace("amd64", "x86_64")}"
  }

  /** Refuses a library from another build, whose JNI methods may not match these classes. */
  def checkBuild(libraryId: String): Unit =
    if (libraryId != Build.id()) {
      throw new IllegalStateException(
        s"Firesteel's classes are from build ${Build.id()}, but its native library is from build " +
          s"$libraryId. Keep one Firesteel jar on the class path.")
    }
}
