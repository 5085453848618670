package firesteel.bridge

import java.awt.image.BufferedImage
import java.io.ByteArrayOutputStream
import java.lang.management.ManagementFactory
import javax.imageio.ImageIO

import scala.util.Try

import com.sun.management.OperatingSystemMXBean
import org.apache.spark.{SparkConf, SparkContext}

import firesteel.{Jvm, Suite}
import firesteel.data.{ImageResizer, InvalidRow, Preparation}
import firesteel.nn.Shape

class MemorySuite extends Suite {
  private val MiB = 1L << 20

  private def run(arguments: String*) = {
    val (status, output) =
      Jvm.run(Jvm.jar +: Jvm.testJar +: Jvm.otherJars, Map.empty, arguments: _*)
    assert(status == 0, output)
    output
  }

  test("the limit leaves Spark its off-heap and Python memory, and the JVM its whole heap") {
    val system = ManagementFactory.getPlatformMXBean(classOf[OperatingSystemMXBean])
    val all = system.getTotalPhysicalMemorySize
    // As in a container with 512 MiB of heap, 200 for Python and 400 of overhead.
    val offHeap = all - (512 + 200 + 400) * MiB
    val output = run("-Xmx512m", "firesteel.bridge.InAContainer", offHeap.toString)
    assert(output.contains("the limit is 300 MiB"), output)
  }

  test("a heap or a share that is set above all there is leaves a limit within what is left") {
    assert(MemoryLimit.within(800 * MiB, 900 * MiB, 0) == 100 * MiB)
    assert(MemoryLimit.within(800 * MiB, 100 * MiB, 900 * MiB) == 100 * MiB)
    assert(MemoryLimit.within(800 * MiB, 760 * MiB, 900 * MiB) == 30 * MiB)
  }

  test("an image for which memory runs out is not skipped as invalid") {
    val lines = run("-Xmx128m", "-Dfiresteel.maxNativeMemory=8m", "firesteel.bridge.ShortOfMemory")
    def says(format: String, fix: String) =
      assert(
        s"$format Failure.*'large' could not be read.*$fix".r.findFirstIn(lines).nonEmpty,
        lines)
    for (format <- Seq("png", "jpg", "gif", "bmp")) says(format, "spark.executor.memoryOverhead")
    says("tiff", "The heap ran out.*spark.executor.memory")
    assert(lines.contains("video Left(An image is invalid: its 20000000 bytes are no JPEG"), lines)
    assert(lines.contains("\n0 bytes are live"), lines)
  }
}

/** Asks, in a task, for more native memory than a container's overhead. */
object InAContainer {
  def main(args: Array[String]): Unit = {
    val conf = new SparkConf()
      .set("spark.memory.offHeap.enabled", "true")
      .set("spark.memory.offHeap.size", args(0))
      .set("spark.executor.pyspark.memory", "200")
      .set("spark.driver.host", "127.0.0.1")
      .set("spark.ui.enabled", "false")
    val spark = new SparkContext("local", "container", conf)
    val tries = spark.parallelize(Seq(100 << 20), 1).map { floats =>
      Try(Native.api.createTensor(double = false, floats)).toString
    }
    try println(tries.first())
    finally spark.stop()
  }
}

/** Reads a sound image of each format, while neither the heap nor the native limit has room. */
object ShortOfMemory {
  private def encoded(format: String) = {
    val out = new ByteArrayOutputStream
    ImageIO.write(new BufferedImage(2000, 2000, BufferedImage.TYPE_3BYTE_BGR), format, out)
    out.toByteArray
  }

  def main(args: Array[String]): Unit = {
    val fitting = new ImageResizer(Preparation(Shape(3, 4, 4), "inputShape", "crop"))
    for (format <- Seq("png", "jpg", "gif", "bmp", "tiff")) {
      val file = encoded(format)
      var ballast = List.empty[Array[Byte]]
      try while (true) ballast ::= new Array[Byte](1 << 20)
      catch { case _: OutOfMemoryError => ballast = ballast.drop(8) }
      val read = Try(InvalidRow.handled(skip = true)(fitting.ofFile(file, Some("large"))))
      println(s"$format $read beside ${ballast.length} MiB")
      ballast = Nil
    }
    val video = InvalidRow.handled(skip = true)(fitting.ofFile(new Array(20000000), None))
    println(s"video $video")
    println(s"${Native.api.liveBytes()} bytes are live")
  }
}
