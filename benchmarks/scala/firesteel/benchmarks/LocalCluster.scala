package firesteel.benchmarks

import java.io.File
import java.nio.file.{Files, Paths}

import org.apache.commons.io.FileUtils
import org.apache.spark.sql.SparkSession

/** Starts Spark for a benchmark, in local mode or as a cluster of JVMs on this machine. */
private[benchmarks] object LocalCluster {

  /** A session that has waited for all its executors. They get this JVM's class path. */
  def session(master: String): SparkSession =
    SparkSession.builder()
      .master(master)
      .config("spark.ui.enabled", "false")
      .config("spark.executor.extraClassPath", sys.props("java.class.path"))
      .config("spark.scheduler.minRegisteredResourcesRatio", "1")
      .getOrCreate()

  /**
   * Makes a temporary Spark home of links to the jars, from which a local cluster starts its
   * executors. `use` gets the environment variables that point a driver to it.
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
