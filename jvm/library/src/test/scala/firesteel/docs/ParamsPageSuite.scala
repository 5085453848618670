package firesteel.docs

import java.lang.reflect.Modifier
import java.nio.file.Files
import java.util.zip.ZipFile

import org.apache.spark.ml.PipelineStage

import firesteel.{Jvm, Suite}

/** Keeps the generated reference, docs/params.md, in step with the stages. */
class ParamsPageSuite extends Suite {
  private val page = Files.readAllLines(ParamsPage.path).toArray(Array.empty[String]).toSeq

  test("the page is up to date") {
    val generated = ParamsPage.text.split('\n').toSeq
    for ((found, wanted) <- page.zipAll(generated, "", "").find(pair => pair._1 != pair._2)) {
      fail(
        s"${ParamsPage.path} is stale. Run `make format`, or in sbt `library/Test/runMain " +
          s"firesteel.docs.ParamsPage`.\nIt has the line: $found\nIt should have: $wanted")
    }
  }

  test("the page has a section for every stage in the jar") {
    val entries = using(new ZipFile(Jvm.jar))(_.stream.toArray.map(_.toString).toSeq)
    val ClassInMl = """firesteel/ml/(\w+)\.class""".r
    val stages = entries.collect { case ClassInMl(name) => name }.filter { name =>
      val found = Class.forName(s"firesteel.ml.$name", false, getClass.getClassLoader)
      classOf[PipelineStage].isAssignableFrom(found) && !Modifier.isAbstract(found.getModifiers)
    }
    assert(stages.contains("TabularClassificationModel"))
    val headings = page.filter(_.startsWith("#")).map(_.dropWhile(_ == '#').trim)
    assert(stages.diff(headings).isEmpty, "Add these stages, or their estimators, to ParamsPage.")
  }

  test("the page gives the type and the default that Spark's own perceptron has") {
    val sparks = new org.apache.spark.ml.classification.MultilayerPerceptronClassifier
    val section = page.dropWhile(_ != "## MultilayerPerceptronClassifier").tail
      .takeWhile(!_.startsWith("#")).mkString("\n")
    assert(section.contains(s"| `blockSize` | `Int` | `${sparks.getBlockSize}` |"))
    assert(section.contains("| `layers` | `Array[Int]` | *unset* |"))
    assert(section.contains(s"`maxIter` = `${sparks.getMaxIter}`"))
    assert(section.contains(s"`seed` = `${sparks.getSeed}`"))
  }
}
