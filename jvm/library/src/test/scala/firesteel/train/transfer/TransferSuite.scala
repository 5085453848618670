package firesteel.train.transfer

import java.util.Arrays

import scala.util.Random

import firesteel.SparkSuite
import firesteel.nn.Precision
import firesteel.nn.tensors.{ValueStore, Values}
import firesteel.task.KryoSafe

/** Vectors outside the heap, and their way between the driver and the tasks, against plain arrays. */
class TransferSuite extends SparkSuite {
  private val random = new Random(3)

  private def floats(count: Int) = Array.fill(count)(random.nextFloat().toDouble)

  test("stores on disk, and views of their rows, read back what an array does") {
    using(new Scratch(heapBytes = 0)) { disk =>
      for (precision <- Seq(Precision.Float, Precision.Double); width <- Seq(1, 7, 20000)) {
        val expected = new Array[Double](60000 / width * width)
        val table = disk.zeros(expected.length, precision)
        assert(table.isInstanceOf[DiskValues])
        val ids = Array.range(0, expected.length / width).filter(_ % 3 != 1)
        val rows = ValueStore.rows(table, width, ids)
        for (_ <- 1 to 10) {
          val at = random.nextInt(rows.length)
          val values = floats(random.nextInt(rows.length - at + 1))
          rows.write(at, Values.of(values))
          for (index <- at until at + values.length) {
            expected(ids(index / width) * width + index % width) = values(index - at)
          }
          assert(rows.as(Precision.Double).read(at, values.length).toDoubles === values)
        }
        assert(disk.copyOf(table).onHeap.toDoubles === expected)
      }
    }
  }

  test("scratch space uses the heap up to its limit, and again once that is freed") {
    using(new Scratch(heapBytes = 1 << 20)) { scratch =>
      def vector() = scratch.zeros(200000, Precision.Float)
      val (first, second) = (vector(), vector())
      assert(first.isInstanceOf[Values] && second.isInstanceOf[DiskValues])
      scratch.free(first)
      assert(vector().isInstanceOf[Values])
    }
  }

  test("a shipment through a shuffle gives each task the vectors of the part that it asks for") {
    // The first vector is more than the driver sends at once to a cluster of many cores.
    val large = (ReduceScatter.waveBytes(Runtime.getRuntime.maxMemory) / 8).toInt
    val parts = Vector(Vector(floats(large), floats(0)), Vector.empty, Vector(floats(9)))
    val stores = parts.map(_.map(Values(_, Precision.Float)))
    for (cores <- Seq(2, 10000)) {
      val shipment = Shipment.shuffled(spark.sparkContext, stores, cores)
      val job = spark.sparkContext.parallelize(0 until 4, 4)
        .map(task => shipment.part(task % 3).map(store => Arrays.hashCode(store.onHeap.toDoubles)))
      val expected = (0 until 4).map(task => parts(task % 3).map(Arrays.hashCode))
      assert(KryoSafe.collect(shipment.neededBy(job)) == expected)
      shipment.close(mayBeInUse = false)
    }
  }

  test("slices are merged in the order of the tasks, on the driver and through a shuffle") {
    val job = spark.sparkContext.parallelize(0 until 7, 7).flatMap { task =>
      (0 until (if (task == 2) 0 else 30)).map(slice => Deferred(slice -> s"$task"))
    }
    // With these claimed sizes, the merging tasks run in several waves.
    for (bytes <- Seq(100L, Runtime.getRuntime.maxMemory / 8)) {
      val merged = new Array[String](30)
      val isWhole = new ReduceScatter(job, bytes, bytes, spareBytes = 0)
        .apply(slices => slices.head._1 -> slices.map(_._2).mkString) { case (at, all) =>
          merged(at) = all
        }
      assert(isWhole && merged.toSet == Set("013456"))
      val silent = new ReduceScatter(job.filter(_ => false), bytes, bytes, spareBytes = 0)
      assert(!silent(_.head)(_ => fail("No task gave a slice.")))
    }
  }
}
