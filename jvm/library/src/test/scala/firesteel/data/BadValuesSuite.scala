package firesteel.data

import scala.util.Try

import org.apache.spark.ml.linalg.Vectors
import org.apache.spark.ml.param._
import org.apache.spark.mllib.util.MLUtils
import org.apache.spark.sql.functions._

import firesteel.SparkSuite
import firesteel.ml.{MultilayerPerceptronRegressor, NetworkRegressor, PythonApi}
import firesteel.ml.params.{FactorsParam, LossParam, ModuleParam, ShapesParam}
import firesteel.nn._
import firesteel.objective.Classification

/** Rows, scores and params that cannot be used. */
class BadValuesSuite extends SparkSuite {
  private def rows(feature: Double, label: Double) = spark.range(0, 40, 1, 2).select(
    array(col("id") / 40, when(col("id").isin(3, 4), feature).otherwise(1.0)).as("features"),
    when(col("id").isin(7, 8), label).otherwise(col("id") % 3 / 2).as("label"),
    (col("id") % 4 === 0).as("held"))

  private def regressor(solver: String) = new NetworkRegressor()
    .setNetwork(Linear(1))
    .setSolver(solver)
    .setMaxIter(2)
    .setValidationIndicatorCol("held")

  test("a feature or a label that overflows float is treated as infinite") {
    for (solver <- Seq("adam", "gd")) {
      def fit(value: Double) = regressor(solver).setHandleInvalid("skip").fit(rows(value, -value))
      val large = fit(1e39)
      val infinite = fit(Double.PositiveInfinity)
      assert(large.summary.skippedRows == 4 && bits(large) == bits(infinite))
      assert(large.summary.meanSquaredError == infinite.summary.meanSquaredError)
      assert(large.summary.numInstances == 28)
    }
    val tooLarge = "too large for precision float"
    assertRefused("1.0E39 as feature 1", tooLarge)(regressor("gd").fit(rows(1e39, 0)))
    assertRefused("1.0E39 as label value 0", tooLarge)(regressor("gd").fit(rows(0, 1e39)))
    def skipped(estimator: NetworkRegressor, feature: Double) =
      estimator.setHandleInvalid("skip").setMaxIter(0).fit(rows(feature, 0)).summary.skippedRows
    assert(skipped(regressor("adam").setPrecision("double"), 1e39) == 0)
    assert(skipped(regressor("adam").setPrecision("bfloat16"), 1e39) == 2)
    assert(skipped(regressor("adam"), Float.MaxValue.toDouble) == 0)
    assert(skipped(regressor("adam").setChannelStd(Array(1e-9)), 1e30) == 2)
  }

  test("no class is predicted from scores that give no probability") {
    val scores = Seq(0.0, 1.0, Double.NaN, Double.PositiveInfinity, Double.NegativeInfinity)
    val binary = Classification.BinaryCrossEntropy
    for {
      (loss, outputs) <- Seq(Classification.CrossEntropy -> 2, binary -> 1, binary -> 2)
      thresholds <- Seq(None, Some(Array(0.3, 0.7)))
      first <- scores
      second <- scores
    } {
      val objective = Classification(loss, Shape(outputs), 0, Nil)
      val logits = Array(first, second).take(outputs)
      val refusal = Try(objective.decide(logits, thresholds)).failed.toOption
      assert(refusal.nonEmpty == objective.probabilities(logits).exists(_.isNaN))
      assert(refusal.forall(_.isInstanceOf[InvalidRow]))
    }
    val row = Vectors.dense(Array.fill(6)(Double.NaN))
    assertRefused("NaN")(ours().setMaxIter(0).fit(blobs(9)).predict(row))
  }

  test("an mllib vector column is refused, and the suggested conversion works") {
    val old = MLUtils.convertVectorColumnsFromML(blobs(9))
    val model = ours().fit(MLUtils.convertVectorColumnsToML(old))
    val labelled = blobs(9).drop("label").crossJoin(old.select(col("features").as("label")))
    val uses = Seq[() => Any](
      () => ours().fit(old),
      () => adam().fit(old),
      () => model.transform(old),
      () => new NetworkRegressor().setNetwork(Linear(6)).fit(labelled))
    for (use <- uses) assertRefused("old vectors", "MLUtils.convertVectorColumnsToML")(use())
  }

  test("a param that refuses a value says which it allows") {
    assertRefused("lbfgs", "'l-bfgs', 'gd', 'sgd', 'adam'")(ours().setSolver("lbfgs"))
    assertRefused("ReLU", "'relu'", "'gelu'")(ours().setActivation("ReLU"))
    assertRefused("bf16", "'bfloat16', 'double', 'float'")(ours().precision.w("bf16"))
    assertRefused("bf16", "bfloat16")(PythonApi.describe(Linear(1), "{}", 1, "bf16"))
    assertRefused("2000", "from 0 to 1024")(ours().numThreads.w(2000))
    assertRefused("100000", "from 0 to 4096")(adam().setNumWorkers(100000).fit(blobs(9)))
    assertRefused("null", "'native'")(ours().setEngine(null))
    assertRefused("-1", ">= 0")(ours().setMaxIter(-1))
    val stages =
      Seq[Params](ours(), adam(), new MultilayerPerceptronRegressor, new NetworkRegressor)
    val sparksOwn = Set("maxIter", "tol", "regParam", "blockSize", "thresholds")
    val refusals = for {
      stage <- stages
      param <- stage.params.toSeq if !sparksOwn(param.name)
      refusal <- Try(stage.getParam(param.name).w(unlikely(param))).failed.toOption
    } yield refusal.getMessage
    assert(refusals.length > 100)
    assert(refusals.filterNot(_.matches(".* given invalid value .*\\. [A-Z'].{10,}")) == Nil)
  }

  private def unlikely(param: Param[_]): Any = param match {
    case _: IntParam => -1
    case _: DoubleParam => Double.NaN
    case _: IntArrayParam => Array(-1)
    case _: DoubleArrayParam => Array(Double.NaN)
    case _: StringArrayParam => Array("")
    case _: FactorsParam => Map("a" -> -1.0)
    case _: ShapesParam => Map("a" -> Array(0))
    case _: ModuleParam | _: LossParam => null
    case _: BooleanParam => true
    case _: LongParam => -1L
    case _ => "?"
  }
}
