package firesteel.benchmarks

import java.awt.image.BufferedImage
import java.io.ByteArrayOutputStream
import java.util.SplittableRandom
import javax.imageio.ImageIO

import org.apache.spark.ml.param.Params
import org.apache.spark.ml.{Estimator, Transformer}
import org.apache.spark.sql.{DataFrame, Encoders, SparkSession}

import firesteel.examples.FashionMnist

/**
 * Runs short fits and transforms of Firesteel's stages on `local[2]`, as a [[Contender]]. The
 * arguments are the folders of Fashion-MNIST and of the tables.
 *
 * It finds stages and params by name, and otherwise calls only Spark. So this one compiled class
 * runs on any build of Firesteel, although builds are not binary compatible.
 */
object StageWorker {

  /** Does the untimed preparation, and returns the work to time. */
  private type Work = Inputs => () => Unit

  private val Small: Array[Int] = Array(784, 300, 100, 10)
  private val Large: Array[Int] = Array(784, 2500, 2000, 1500, 1000, 500, 10)
  private val MiniLm: String = "sentence-transformers/all-MiniLM-L6-v2"
  private val MpNet: String = "sentence-transformers/all-mpnet-base-v2"
  private val ResNet50: String = "timm/resnet50.a1_in1k"
  private val Vit: String = "google/vit-base-patch16-224"
  private val MobileNet: String = "timm/mobilenetv3_small_100.lamb_in1k"

  private def perceptron(layers: Array[Int], params: (String, Any)*): Estimator[_] =
    estimator("MultilayerPerceptronClassifier", ("layers" -> layers) +: params: _*)

  private def lbfgs(precision: String, iterations: Int): Work =
    fitting(perceptron(Small, "precision" -> precision, "maxIter" -> iterations), _.clothes(20000))

  private def adam(workers: Int): Work = fitting(
    perceptron(
      Small,
      "solver" -> "adam",
      "activation" -> "relu",
      "numWorkers" -> workers,
      "maxIter" -> 1),
    _.clothes(60000))

  private def perceptronScoring(layers: Array[Int], rows: Int): Work =
    scoring(inputs => fit(perceptron(layers, "maxIter" -> 0), inputs.clothes(8)), _.clothes(rows))

  private def tabular: Estimator[_] =
    estimator("TabularClassifier", "labelCol" -> "income", "maxIter" -> 2)

  private def texts(name: String, precision: String, rows: Int): Work =
    scoring(_ => pretrained("TextEmbedder", name, precision), _.reviews(rows))

  private def images(name: String, precision: String, rows: Int): Work =
    scoring(_ => pretrained("ImageEmbedder", name, precision), _.photos(rows))

  /** The sizes make one run take from a third of a second to a few seconds. */
  private val works: Seq[(String, Work)] = Seq(
    "perceptron fit, L-BFGS, float" -> lbfgs("float", 8),
    "perceptron fit, L-BFGS, double" -> lbfgs("double", 4),
    "perceptron fit, Adam" -> adam(workers = 0),
    "perceptron fit, Adam on 8 workers" -> adam(workers = 8),
    "perceptron transform, small" -> perceptronScoring(Small, 60000),
    "perceptron transform, large" -> perceptronScoring(Large, 3000),
    "Boltzmann machine fit" -> fitting(
      estimator("RestrictedBoltzmannMachine", "hiddenSize" -> 256, "maxIter" -> 1),
      _.clothes(20000)),
    "tabular fit" -> fitting(tabular, _.adults(1)),
    "tabular transform" -> scoring(inputs => fit(tabular, inputs.adults(1)), _.adults(4)),
    "published MiniLM, float" -> texts(MiniLm, "float", 80),
    "published MiniLM, bfloat16" -> texts(MiniLm, "bfloat16", 80),
    "published MiniLM, int8" -> texts(MiniLm, "int8", 160),
    "published MPNet, float" -> texts(MpNet, "float", 12),
    "published ResNet-50, float" -> images(ResNet50, "float", 16),
    "published ResNet-50, bfloat16" -> images(ResNet50, "bfloat16", 16),
    "published ViT-B, float" -> images(Vit, "float", 4),
    "published ViT-B, bfloat16" -> images(Vit, "bfloat16", 4),
    "published ViT-B, int8" -> images(Vit, "int8", 8),
    "published MobileNetV3, float" -> images(MobileNet, "float", 256),
    "published MiniLM, fine-tuning" ->
      fitting(estimator("TextClassifier", "baseModel" -> MiniLm, "maxIter" -> 1), _.reviews(64)))

  val titles: Seq[String] = works.map { case (title, _) => title }

  def main(args: Array[String]): Unit = {
    val spark = LocalCluster.session("local[2]")
    val inputs = new Inputs(spark, args(0), args(1))
    var prepared: (String, () => Unit) = ("", () => ())
    Contender.serve { case "run" :: words =>
      val title = words.mkString(" ")
      if (prepared._1 != title) {
        spark.catalog.clearCache()
        prepared = title -> works.toMap.apply(title)(inputs)
        System.gc() // This frees the earlier work's model now, and not during a timed run.
      }
      val (_, seconds) = Contender.timed(prepared._2())
      Seq("seconds" -> seconds)
    }
    spark.stop()
  }

  private def fitting(stage: => Estimator[_], rows: Inputs => DataFrame): Work = { inputs =>
    val data = cached(rows(inputs))
    () => fit(stage, data)
  }

  private def scoring(model: Inputs => Transformer, rows: Inputs => DataFrame): Work = { inputs =>
    val (transformer, data) = (model(inputs), cached(rows(inputs)))
    () => transformer.transform(data).write.format("noop").mode("overwrite").save()
  }

  private def cached(rows: DataFrame): DataFrame = {
    val result = rows.repartition(2).cache()
    result.count()
    result
  }

  private def fit(stage: Estimator[_], rows: DataFrame): Transformer =
    stage.fit(rows).asInstanceOf[Transformer]

  private def estimator(className: String, params: (String, Any)*): Estimator[_] = {
    val stage = Class.forName(s"firesteel.ml.$className").getConstructor().newInstance()
    setParams(stage.asInstanceOf[Params], params)
    stage.asInstanceOf[Estimator[_]]
  }

  private def pretrained(className: String, name: String, precision: String): Transformer = {
    val factory = Class.forName(s"firesteel.ml.$className").getMethod("pretrained", classOf[String])
    val stage = factory.invoke(null, name).asInstanceOf[Transformer]
    setParams(stage, Seq("precision" -> precision))
    stage
  }

  private def setParams(stage: Params, params: Seq[(String, Any)]): Unit =
    for ((name, value) <- params) stage.set(stage.getParam(name), value)

  /** The rows that the works read, under the stages' default column names. */
  private final class Inputs(spark: SparkSession, fashionMnist: String, tables: String) {
    def clothes(count: Int): DataFrame =
      FashionMnist.load(spark, fashionMnist, "train", 2).limit(count)

    /** The Adult census table, which has 48,842 rows, repeated `copies` times. */
    def adults(copies: Int): DataFrame =
      Seq.fill(copies)(spark.read.parquet(s"$tables/adult.parquet")).reduce(_.union(_))

    def reviews(count: Int): DataFrame = spark.read.parquet(s"$tables/reviews.parquet")
      .selectExpr("`Review Text` as text", "`Recommended IND` as label")
      .where("text is not null")
      .limit(count)

    def photos(count: Int): DataFrame = {
      val files = Vector.tabulate(8)(jpeg)
      spark.createDataset(Seq.tabulate(count)(row => files(row % 8)))(Encoders.BINARY)
        .toDF("content")
    }

    /** Smooth waves with a little noise, which take about as long to decode as a photo. */
    private def jpeg(seed: Int): Array[Byte] = {
      val random = new SplittableRandom(seed.toLong)
      val image = new BufferedImage(500, 375, BufferedImage.TYPE_INT_RGB)
      for (y <- 0 until image.getHeight; x <- 0 until image.getWidth) {
        def level(period: Int): Int =
          (112 + 100 * math.sin((x + seed * y).toDouble / period)).toInt + random.nextInt(32)
        image.setRGB(x, y, level(23) << 16 | level(41) << 8 | level(67))
      }
      val file = new ByteArrayOutputStream
      ImageIO.write(image, "jpg", file)
      file.toByteArray
    }
  }
}
