package firesteel.benchmarks

import java.io.File
import java.nio.file.{Files, Paths}

import org.apache.commons.io.FileUtils
import org.apache.spark.sql.SparkSession

private[benchmarks] object LocalCluster {

  /** It waits for all its executors, which get this JVM's class path. */
  def session(master: String): SparkSession =
    SparkSession.builder()
      .master(master)
      .config("spark.ui.enabled", "false")
      .config("spark.executor.extraClassPath", sys.props("java.class.path"))
      .config("spark.scheduler.minRegisteredResourcesRatio", "1")
      .getOrCreate()

  /**
   * A local cluster starts its executors from a Spark home, which needs the jars alone. `use` gets
   * the environment of a driver that has one.
   */
  def withHome[A](classPath: String)(use: Map[String, String] => A): A = {
    val home = Files.createTempDirectory("firesteel-spark")
    val jars = Files.createDirectory(home.resolve("jars"))
    Files.createFile(home.resolve("RELEASE"))
    for ((jar, index) <- classPath.split(File.pathSeparator).zipWithIndex) {
      Files.createSymbolicLink(jars.resolve(s"$index.jar"), Paths.get(jar).toAbsolutePath)
    }
    val environment = Map(
      "SPARK_HOME" -> home.toString,
      "SPARK_SCALA_VERSION" -> util.Properties.versionNumberString.take(4),
      "SPARK_EXECUTOR_MEMORY" -> "3g",
      "SPARK_LOCAL_HOSTNAME" -> "localhost")
    try use(environment)
    finally FileUtils.deleteDirectory(home.toFile)
  }
}
