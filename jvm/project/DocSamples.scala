import sbt._

/**
 * Turns the Scala samples of a manual into test sources. All samples of one page become the body of
 * one object, so a later sample can use the names of an earlier one. `SamplesSuite` runs them.
 */
object DocSamples {
  private val Sample = "(?s)```scala\n(.*?)```".r

  /**
   * Writes the samples of `manual`, a folder with a README.md and docs/, into the package
   * `manual.<edition>`. That is outside `firesteel`, so a sample can use only what a user can.
   */
  def generate(manual: File, edition: String, sourceFolder: File): File = {
    val pages = (manual * "README.md").get ++ (manual / "docs" * "*.md").get.sorted
    val samples = pages
      .map(page => objectName(page) -> code(page))
      .filter { case (_, body) => body.nonEmpty }
    val objects = samples.map { case (name, body) =>
      s"object $name extends firesteel.docs.SampleInputs {\n$body}\n"
    }
    val entries = samples.map { case (name, _) => s""""$name" -> (() => $name)""" }.mkString(", ")
    val index = s"object Pages { val all = Seq[(String, () => AnyRef)]($entries) }\n"
    val source = sourceFolder / "manual" / edition / "Pages.scala"
    IO.write(source, s"package manual.$edition\n" + objects.mkString + index)
    source
  }

  /** For example, `moving-from-spark.md` gives `MovingFromSparkPage`. */
  private def objectName(page: File): String =
    page.base.toLowerCase.split('-').map(_.capitalize).mkString + "Page"

  private def code(page: File): String =
    Sample.findAllMatchIn(IO.read(page)).map(_.group(1)).mkString("\n")
}
