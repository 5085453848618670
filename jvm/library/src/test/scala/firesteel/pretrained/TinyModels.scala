package firesteel.pretrained

import java.io.File
import java.nio.file.{Files, Path}
import java.util.zip.CRC32
import java.util.{Base64, SplittableRandom}

import firesteel.{Json, SparkSuite}
import firesteel.nn.{Shape, Slice}
import firesteel.nn.io.Safetensors
import firesteel.nn.tensors.Values
import firesteel.pretrained.files.Config

/**
 * A tiny model of each family, with what its own library gave.
 * `scripts/fixtures/family_fixtures.py` records them.
 */
object TinyModels {
  private val all =
    new Config("fixture", Json.mapper.readTree(new File("tests/fixtures/families.json")))

  val OfText = Seq("bert", "distilbert", "roberta", "xlm-roberta", "mpnet")
  val OfImages =
    Seq("timm resnet18", "timm resnet50", "timm mobilenetv3_small_050", "resnet", "vit", "dinov2")

  val texts: Seq[String] = all.texts("texts")
  val pictures: Seq[Array[Byte]] = all.texts("pictures").map(Base64.getDecoder.decode(_))

  def numbers(kind: String, key: String): Array[Double] = numbersIn(all.within(kind).within(key))
  def ids(kind: String): Seq[Seq[Int]] =
    all.within(kind).within("ids").items.map(numbersIn(_).map(_.toInt).toSeq)

  def gradients(kind: String): Map[String, Double] = {
    val recorded = all.within(kind).within("gradients")
    recorded.keys.map(name => name -> recorded.number(name, 0)).toMap
  }

  def uniform(name: String, count: Int): Array[Double] = {
    val digest = new CRC32
    digest.update(name.getBytes("UTF-8"))
    val random = new SplittableRandom(digest.getValue)
    Array.fill(count)(random.nextDouble())
  }

  /** `stored` gives the file and the name under which each tensor is written. */
  def write(
      kind: String,
      folder: Path,
      stored: (String, String) => (String, String) = (_, _)): Path =
    writeModel(all.within(kind), folder, stored)

  def writeModel(
      model: Config,
      folder: Path,
      stored: (String, String) => (String, String) = (_, _)): Path = {
    def created(name: String) = {
      Files.createDirectories(folder.resolve(name).getParent)
      Files.newOutputStream(folder.resolve(name))
    }
    val (files, weights) = (model.within("files"), model.within("tensors"))
    for (name <- files.keys) {
      val out = created(name)
      out.write(files.text(name, "").getBytes("UTF-8"))
      out.close()
    }
    val tensors = for (file <- weights.keys; name <- weights.within(file).keys) yield {
      val listed = numbersIn(weights.within(file).within(name))
      val shape = Shape(listed.drop(2).map(_.toInt).toSeq: _*)
      val values =
        uniform(name, shape.size).map(draw => (listed(0) + (listed(1) - listed(0)) * draw).toFloat)
      val (place, storedName) = stored(file, name)
      place -> Safetensors.Flat(Seq(Slice(storedName, shape, 0)), Values.of(values))
    }
    for ((file, inFile) <- tensors.groupBy(_._1)) {
      val out = created(file)
      Safetensors.write(out, inFile.map(_._2))
      out.close()
    }
    folder
  }

  def numbersIn(list: Config): Array[Double] = list.items.map(_.node.doubleValue).toArray
}

abstract class PublishedSuite extends SparkSuite {
  def tiny(kind: String): String =
    TinyModels.write(kind, Files.createTempDirectory(scratch, "modèle ")).toString

  def tinyWithoutDropout(kind: String): String =
    edited(tiny(kind), "config.json")(_.replaceAll("(dropout(_prob)?\"):0.1", "$1:0.0"))

  def edited(folder: String, file: String)(edit: String => String): String = {
    val path = java.nio.file.Paths.get(folder, file)
    Files.writeString(path, edit(Files.readString(path)))
    folder
  }

  def textRows(texts: Seq[String] = TinyModels.texts) =
    spark.createDataFrame(texts.zip(texts.tail :+ texts.head)).toDF("text", "next").coalesce(1)

  def pictureRows(files: Seq[Array[Byte]] = TinyModels.pictures) =
    spark.createDataFrame(files.zipWithIndex).toDF("content", "id").coalesce(1)

  def embeddings(scored: org.apache.spark.sql.DataFrame): Seq[Array[Double]] =
    scored.select("embedding").collect().toSeq.map(row =>
      Option(row.getSeq[Float](0)).map(_.map(_.toDouble).toArray).orNull)

  def cosine(a: Array[Double], b: Array[Double]): Double = {
    def dot(x: Array[Double], y: Array[Double]) = x.indices.map(at => x(at) * y(at)).sum
    dot(a, b) / math.sqrt(dot(a, a) * dot(b, b))
  }
}
