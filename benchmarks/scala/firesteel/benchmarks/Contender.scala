package firesteel.benchmarks

import java.io.{BufferedReader, InputStreamReader, PrintStream}
import java.lang.management.ManagementFactory
import java.nio.file.{Files, Paths}

import scala.io.Source

/**
 * One side of a comparison: a child process that stays warm between its turns. The child answers
 * each line of its input with one line of `name=value` pairs.
 */
private[benchmarks] final class Contender(
    command: Seq[String],
    environment: Map[String, String] = Map.empty)
    extends AutoCloseable {
  private val process = {
    val builder = new ProcessBuilder(command: _*).redirectError(ProcessBuilder.Redirect.INHERIT)
    for ((name, value) <- environment) builder.environment.put(name, value)
    builder.start()
  }
  private val requests = new PrintStream(process.getOutputStream, true)
  private val answers = new BufferedReader(new InputStreamReader(process.getInputStream))

  def ask(request: String): Map[String, String] = {
    requests.println(request)
    val answer =
      Option(answers.readLine()).getOrElse(sys.error(s"A contender died during '$request'."))
    answer.split(' ').map(_.split('=')).map(pair => pair(0) -> pair(1)).toMap
  }

  override def close(): Unit = {
    requests.close()
    process.waitFor()
  }
}

private[benchmarks] object Contender {

  /** A JVM option that keeps Spark from loading the system's native BLAS. */
  val WithoutBlas: String = "-Ddev.ludovic.netlib.blas.nativeLib=none.so"

  /** The command that runs `main` in a JVM like this one. */
  def java(main: AnyRef, options: Seq[String], arguments: String*): Seq[String] =
    javaOn(sys.props("java.class.path"), main, options, arguments)

  def javaOn(
      classPath: String,
      main: AnyRef,
      options: Seq[String],
      arguments: Seq[String]): Seq[String] = {
    val launcher = Paths.get(sys.props("java.home"), "bin", "java").toString
    val inherited =
      ManagementFactory.getRuntimeMXBean.getInputArguments.toArray(Array.empty[String])
    val common = Seq("-Dfiresteel.logLevel=warn", "-cp", classPath)
    val mainClass = main.getClass.getName.stripSuffix("$")
    Seq(launcher) ++ inherited ++ options ++ common ++ (mainClass +: arguments)
  }

  /** The child's main loop: it answers requests, split into words, until its input closes. */
  def serve(answer: PartialFunction[List[String], Seq[(String, Any)]]): Unit =
    for (request <- Source.stdin.getLines()) {
      val pairs = answer(request.split(' ').toList)
      println(pairs.map { case (name, value) => s"$name=$value" }.mkString(" "))
    }

  def using[A](contender: Contender)(use: Contender => A): A =
    try use(contender)
    finally contender.close()

  /** The result of `work`, and the seconds that it took. */
  def timed[A](work: => A): (A, Double) = {
    val started = System.nanoTime()
    val result = work
    (result, (System.nanoTime() - started) / 1e9)
  }

  def median(samples: Seq[Double]): Double = {
    val sorted = samples.sorted(Ordering.fromLessThan[Double](_ < _))
    (sorted((sorted.length - 1) / 2) + sorted(sorted.length / 2)) / 2
  }

  def hasBFloat16: Boolean = Files.readString(Paths.get("/proc/cpuinfo")).contains("avx512_bf16")

  def hasAvx512: Boolean = Set("amx", "avx512")(firesteel.Firesteel.instructionSet)

  /** The CPU's name and model numbers, for the heading of a table. */
  def cpu: String = {
    val lines = Files.readAllLines(Paths.get("/proc/cpuinfo")).toArray(Array.empty[String])
    Seq("model name", "cpu family", "model\t")
      .flatMap(key => lines.find(_.startsWith(key)))
      .map(_.replaceAll("\\s*:", "").stripPrefix("model name "))
      .mkString(", ")
  }
}
