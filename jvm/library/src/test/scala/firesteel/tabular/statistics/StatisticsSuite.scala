package firesteel.tabular.statistics

import scala.util.Random

import org.apache.spark.sql.DataFrame

import firesteel.SparkSuite
import firesteel.data.Columns
import firesteel.tabular.encoding.NumberScale

class StatisticsSuite extends SparkSuite {
  private def histogram(values: Seq[Double], capacity: Int) = {
    val counted = new Histogram(capacity)
    values.foreach(counted.add)
    counted
  }

  private def contents(buckets: Buckets) =
    (buckets.lows.toSeq, buckets.highs.toSeq, buckets.counts.toSeq)

  private def kinds(random: Random) = Seq[() => Double](
    () => random.nextGaussian(),
    () => math.exp(5 * random.nextGaussian()),
    () => 1.7e9 + random.nextInt(1000000),
    () => if (random.nextInt(10) > 0) 0.0 else random.nextDouble())

  test("a histogram stays within its capacity, whatever the order and the merges") {
    val random = new Random(1)
    for (draw <- kinds(random); _ <- 1 to 5) {
      val values = Vector.fill(1 + random.nextInt(3000))(draw())
      val capacity = 8 + random.nextInt(200)
      val whole = histogram(values, capacity).buckets
      val merged = new Histogram(capacity)
      for (part <- random.shuffle(values).grouped(1 + random.nextInt(500))) {
        merged.addAll(histogram(part, capacity))
      }
      assert(contents(merged.buckets) == contents(whole))
      assert(whole.size <= capacity && whole.total == values.length)
      assert(values.forall(value => whole.least <= value && value <= whole.greatest))
    }
  }

  test("its quantiles have the ranks that sorting gives") {
    for (draw <- kinds(new Random(2))) {
      val values = Vector.fill(50000)(draw())
      val buckets = histogram(values, 2048).buckets
      for (share <- Seq(0.01, 0.25, 0.5, 0.75, 0.99)) {
        val found = buckets.quantile(share)
        assert(values.count(_ < found) <= (share + 0.002) * values.length)
        assert(values.count(_ <= found) >= (share - 0.002) * values.length)
      }
    }
  }

  test("places rise from 0 to 1, and sizes stay within 3") {
    for (draw <- kinds(new Random(3))) {
      val values = Array.fill(2000)(draw())
      java.util.Arrays.sort(values)
      val scale = NumberScale.of(histogram(values.toSeq, 2048).buckets, 33).get
      val places = (-1e150 +: values :+ 1e150).map(scale.place)
      assert(places.head == 0 && places.last == 1)
      assert(places.sliding(2).forall(pair => pair(0) <= pair(1)))
      assert(Seq(-1e150, 1e150).map(scale.size).forall(size => (size.abs - 3).abs < 1e-9))
    }
    assert(NumberScale.of(histogram(Seq(4.0, 4.0), 8).buckets, 33).isEmpty)
  }

  private def columnsOf(table: DataFrame) = table.columns.toVector.map { name =>
    val found = Columns.find(table.schema, name, "column")
    TableColumn(found, ColumnKind.of(found, isCategorical = true))
  }

  test("the most frequent categories are kept, and ties go by value") {
    val table = spark.range(0, 60, 1, 3).selectExpr(
      "if(id < 30, 'a', if(id < 40, null, string(id))) as text",
      "array(id % 6, 9) as codes")
    def found(limit: Int) = FrequentCategories.of(table, columnsOf(table), 2, limit)
    val common = Seq(ValueCount("a", 30), ValueCount(null, 10))
    assert(found(5) == Seq(
      common,
      Seq(ValueCount("9", 60), ValueCount("0", 10), ValueCount("1", 10))))
    assert(found(100).map(_.length) == Seq(2, 7))
  }

  test("a code has one text in every numeric type") {
    val types = Seq("tinyint", "bigint", "float", "double", "decimal(9, 2)")
    val table = spark.range(1).selectExpr(types.map(name => s"cast(-12 as $name) as `$name`"): _*)
    assert(table.select(columnsOf(table).map(_.selected): _*).head().toSeq == types.map(_ => "-12"))
  }
}
