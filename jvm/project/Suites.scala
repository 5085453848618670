import sbt._

/**
 * Chooses the test suites that run, and logs those that do not. `make test` runs the quick group on
 * Spark 4. `make test-slow` runs the slow group on Spark 4, and both groups on Spark 3.5. When sbt
 * is started without a group, it runs every suite for which the tools are installed.
 */
object Suites {

  /** The slow group is these suites and those that need a tool. Every other suite is quick. */
  private val Slow = Seq(
    // These start other JVMs.
    "ClusterSuite",
    "ExecutorChoicesSuite",
    "FaultsSuite",
    "LostExecutorSuite",
    "ReservationSuite",
    "SpillSuite",
    "StoppingSuite",
    "TightSessionSuite",
    // These run many fits or queries, in areas that quick suites also cover.
    "QueriesSuite",
    "ReleasedSamplesSuite",
    "SettingsSuite",
    "SoakSuite",
    "StandardizationSuite",
    "TabularLabelsSuite",
    "TabularValidationSuite")

  /** These test code that differs between Spark 3.5 and Spark 4, or between their Scala versions. */
  private val VersionSensitive = Seq(
    "BinaryOutputsSuite",
    "BridgeSuite",
    "ClusterSettingsSuite",
    "ClusterSuite",
    "ContinuousSuite",
    "EmbeddersSuite",
    "FitSuite",
    "FormatSuite",
    "DataFramesSuite",
    "ImagesSuite",
    "ModuleJsonSuite",
    "OperatorSuite",
    "ParitySuite",
    "ParquetBatchesSuite",
    "PipelineSuite",
    "QueriesSuite",
    "ReleasedSamplesSuite",
    "RepeatsSuite",
    "RoundsSuite",
    "SavingSuite",
    "ScoringCoresSuite",
    "TablesSuite",
    "TabularSuite",
    "TransformSuite")

  /** The suites whose full names contain `marker` need what the environment `variable` points to. */
  private final case class Tool(marker: String, variable: String, fix: String) {
    def isNeededBy(suite: String): Boolean = suite.contains(marker)
    def isMissing: Boolean = sys.env.getOrElse(variable, "").isEmpty
  }

  private val Tools = Seq(
    Tool(".engines.", "FIRESTEEL_LIBRARY_PATH", "Run `make engines`, and test through make."),
    Tool("NewJdk", "JDK25_HOME", "Set it to the folder of a JDK 25."))

  /** The sbt option that keeps the suites of the chosen group whose tools are installed. */
  def filter(suites: Seq[String], scalaVersion: String, log: Logger): TestOption = {
    val group = inGroup(suites, scalaVersion, log)
    val runnable = group.diff(Tools.filter(_.isMissing).flatMap(leftOutWithout(_, group, log)))
    Tests.Filter(runnable.contains)
  }

  /** The suites that the property `firesteel.group` selects. Scala 2.13 means Spark 4. */
  private def inGroup(suites: Seq[String], scalaVersion: String, log: Logger): Seq[String] = {
    def slow: Seq[String] =
      suites.filter(suite => Tools.exists(_.isNeededBy(suite))) ++ named(Slow, suites)
    def keep(kept: Seq[String], reason: String): Seq[String] = {
      log.info(s"Left out, $reason: ${listed(suites.diff(kept))}.")
      kept
    }
    (sys.props.get("firesteel.group"), scalaVersion) match {
      case (None, _) => suites
      case (Some("quick"), _) => keep(suites.diff(slow), "because `make test-slow` runs them")
      case (_, "2.13") => keep(slow, "because `make test` runs them")
      case _ if sys.props.get("firesteel.onSpark35").contains("sensitive") =>
        keep(named(VersionSensitive, suites), "on Spark 3.5 alone, because ON_SPARK_35=sensitive")
      case _ => suites
    }
  }

  /** The suites with these simple names. A name that matches none is an error, not a silent gap. */
  private def named(names: Seq[String], suites: Seq[String]): Seq[String] = {
    val unknown = names.diff(suites.map(simpleName))
    if (unknown.nonEmpty) {
      throw new MessageOnlyException(
        s"jvm/project/Suites.scala lists suites that do not exist: ${unknown.mkString(", ")}.")
    }
    suites.filter(suite => names.contains(simpleName(suite)))
  }

  /**
   * The suites that need a missing tool. It warns, or fails the build if `firesteel.missingTools`
   * is `fail`.
   */
  private def leftOutWithout(tool: Tool, suites: Seq[String], log: Logger): Seq[String] = {
    val leftOut = suites.filter(tool.isNeededBy)
    if (leftOut.nonEmpty) {
      val cause = s"because ${tool.variable} is unset: ${listed(leftOut)}. ${tool.fix}"
      if (sys.props.get("firesteel.missingTools").contains("fail")) {
        throw new MessageOnlyException(s"Some suites cannot run, $cause")
      }
      log.warn(s"Left out, $cause")
    }
    leftOut
  }

  private def simpleName(suite: String): String = suite.split('.').last

  private def listed(suites: Seq[String]): String = suites.map(simpleName).sorted.mkString(", ")
}
