package firesteel.tabular

import org.apache.spark.ml.Transformer
import org.apache.spark.ml.functions.vector_to_array
import org.apache.spark.sql.functions.{col, expr}
import org.apache.spark.sql.{DataFrame, SparkSession}

import firesteel.data.Columns
import firesteel.tabular.statistics.{ColumnKind, TableColumn}

/** Tables whose cells follow from a row's number, so that they do not depend on the partitions. */
object RawTables {

  /** Even between 0 and 1. */
  def noise(stream: Int): String = s"((pmod(xxhash64(id, $stream), 1000003) + 0.5d) / 1000003)"

  /** A standard normal number. It takes this stream and the next. */
  def normal(stream: Int): String =
    s"(sqrt(-2 * ln(${noise(stream)})) * cos(2 * pi() * ${noise(stream + 1)}))"

  def mean(rows: DataFrame, term: String) = rows.selectExpr(s"avg($term)").head().getDouble(0)

  /** With `vector` as the array `p`. */
  def scored(model: Transformer, rows: DataFrame, vector: String) =
    model.transform(rows).withColumn("p", vector_to_array(col(vector)))

  def column(rows: DataFrame, name: String) = {
    val found = Columns.find(rows.schema, name, "column")
    TableColumn(found, ColumnKind.of(found, isCategorical = false))
  }

  def of(spark: SparkSession, rows: Int, partitions: Int = 2)(columns: String*): DataFrame =
    spark.range(0, rows.toLong, 1, partitions).selectExpr(columns: _*)

  /** `label` is `age` in thousands, more for red, and less without a `weight`. */
  def mixed(spark: SparkSession, rows: Int, partitions: Int = 2): DataFrame =
    of(spark, rows, partitions)(
      s"${noise(1)} * 4000 as age",
      s"if(${noise(2)} < 0.2, null, cast(${noise(3)} as decimal(6, 3))) as weight",
      s"element_at(array('red', 'grün', '', null), int(${noise(4)} * 4) + 1) as colour",
      s"concat('town ', int(${noise(5)} * 20)) as `home.town`",
      s"${noise(6)} < 0.5 as member",
      s"date_add(date'2020-01-01', int(${noise(7)} * 900)) as day",
      s"array(${noise(8)}, if(id % 9 = 0, null, ${noise(9)})) as pair",
      "slice(array('x', concat('t', id % 19), 'y'), 1, int(id % 4)) as tags")
      .selectExpr(
        "*",
        "age / 1000 + if(colour <=> 'red', 2, 0) - if(weight is null, 1, 0) as label")

  def classified(spark: SparkSession, rows: Int, partitions: Int = 2): DataFrame = {
    val table = mixed(spark, rows, partitions)
    val grade = "if(label < 1.5, 'low', if(label < 3, 'middle', 'high'))"
    table.withColumn("label", expr(grade))
  }
}
