package firesteel.benchmarks

import org.apache.spark.ml.param.Params
import org.apache.spark.ml.{Estimator, Transformer}
import org.apache.spark.sql.DataFrame

import firesteel.models

/**
 * Runs short fits and transforms of Firesteel's stages on `local[2]`, as a [[Contender]]. The
 * arguments are the folders of Fashion-MNIST and of the tables.
 *
 * It finds stages and params by name, and otherwise calls only Spark and `models.lenet`. So this
 * one compiled class runs on any build of Firesteel, although builds are not binary compatible.
 */
object StageWorker {

  /** Does the untimed preparation, and returns the work to time. */
  private type Work = StageInputs => () => Unit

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

  private def lenet(epochs: Int): Estimator[_] = estimator(
    "NetworkClassifier",
    "network" -> models.lenet(batchNorm = true),
    "inputShape" -> Array(1, 28, 28),
    "maxIter" -> epochs)

  private def untrained(layers: Array[Int])(inputs: StageInputs): Transformer =
    fit(perceptron(layers, "maxIter" -> 0), inputs.clothes(8))

  /** The queries of [[Queries]] that have `transform` in them, on cached rows and on Parquet. */
  private def queries: Seq[(String, Work)] = for {
    source <- Seq("cached", "Parquet")
    (title, query) <- Seq[(String, (Transformer, DataFrame) => DataFrame)](
      "filter after transform" -> Queries.filterAfter,
      "100 columns pass through transform" -> (_.transform(_)))
  } yield s"query, $title, $source" -> { (inputs: StageInputs) =>
    val (model, wide) = (untrained(Small)(inputs), Queries.widened(inputs.clothes(20000)))
    val rows = if (source == "cached") cached(wide) else inputs.throughParquet(wide)
    () => Queries.run(query(model, rows))
  }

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
    "perceptron transform, small" -> scoring(untrained(Small), _.clothes(60000)),
    "perceptron transform, large" -> scoring(untrained(Large), _.clothes(3000)),
    "perceptron fit, hashed features" -> fitting(
      perceptron(Array(HashedWords.Features, 16, 2), "maxIter" -> 2),
      _.hashedWords(20000)),
    "LeNet fit" -> fitting(lenet(epochs = 1), _.clothes(10000)),
    "LeNet transform" -> scoring(
      inputs => fit(lenet(epochs = 0), inputs.clothes(8)),
      _.clothes(30000)),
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
      fitting(
        estimator("TextClassifier", "baseModel" -> MiniLm, "maxIter" -> 1),
        _.reviews(64))) ++ queries

  val titles: Seq[String] = works.map { case (title, _) => title }

  def main(args: Array[String]): Unit = {
    val spark = LocalCluster.session("local[2]")
    val inputs = new StageInputs(spark, args(0), args(1))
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
    inputs.close()
    spark.stop()
  }

  private def fitting(stage: => Estimator[_], rows: StageInputs => DataFrame): Work = { inputs =>
    val data = cached(rows(inputs))
    () => fit(stage, data)
  }

  private def scoring(model: StageInputs => Transformer, rows: StageInputs => DataFrame): Work = {
    inputs =>
      val (transformer, data) = (model(inputs), cached(rows(inputs)))
      () => Queries.run(transformer.transform(data))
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
}
