package firesteel.bridge

import java.nio.file.{Files, Paths}
import java.util.concurrent.CompletableFuture

import scala.util.Random

import firesteel.bridge.Native.api
import firesteel.{Jvm, models, Passing, Suite}
import firesteel.nn._
import firesteel.nn.io.ModuleJson

/** No order of calls, and no argument, ends the JVM. */
class BoundarySuite extends Suite {
  private val calls = 100 * sys.props.getOrElse("firesteel.test.fuzz", "300").toInt

  test("random native calls, with stale, closed and wrong handles, succeed or are refused") {
    val random = new Random(3)
    val outcomes = (0 until calls / 100).flatMap { _ =>
      using(new Handles) { handles =>
        val caller = new RandomCaller(random, handles)
        Seq.fill(100)(caller.next())
      }
    }
    val failures = outcomes.flatMap(_.result.failed.toOption)
    info(s"${failures.length} of $calls calls threw")
    assert(failures.filterNot(isRefusal).map(_.toString).distinct == Nil)
    val served = outcomes.filter(_.result.isSuccess).map(_.name).toSet
    // Only a CPU with bfloat16 instructions converts to that type.
    assert(
      served + "convert" == outcomes.map(_.name).toSet,
      "every kind of call got through at some time")
  }

  test("a panic does not pass for a refusal") {
    assert(!isRefusal(intercept[RuntimeException](api.forcePanic())))
  }

  private def isRefusal(failure: Throwable) = failure match {
    case _: IllegalArgumentException | _: IllegalStateException => true
    case _ => failure.getMessage.contains("of native memory")
  }

  test("closing during a call lets it finish, or fails the next") {
    val x = DenseTensor.zeros(64, Shape(1, 28, 28))
    for (delay <- 0 until 12) {
      val network = Network(models.lenet(batchNorm = true), x.shape, numThreads = 2)
      // The collector's backstop does not wait for the network's lock.
      val close = if (delay % 2 == 0) network else Internals.handles(network)
      val running = CompletableFuture.runAsync { () =>
        while (true) network.backward(network.forward(x, training = true).toDense)
      }
      Thread.sleep(3L * delay)
      close.close()
      assertRefused("closed")(running.get())
      network.close()
    }
  }

  test("shapes, sizes and nesting past the limits are refused at once") {
    assertRefused("would hold", "limit")(Shape(65536, 65536))
    assertRefused("would hold", "limit")(
      Network(Conv2d(1, 1, padding = Int.MaxValue), Shape(1, 1, 1)))
    assertRefused("would hold", "limit")(Network(Linear(100000), Shape(100000)))
    assertRefused("MiB of heap", "spark.driver.memory")(DenseTensor.zeros(2000, Shape(1000000)))
    def grown(times: Int)(grow: Module => Module) =
      Iterator.iterate[Module](ReLU())(grow).drop(times).next()
    assertRefused("nest 100 deep")(grown(101)(Sequential(_)))
    assertRefused("limit is 100000")(grown(40)(half => Sequential(half, half)))
    assertRefused("limit is 100000")(
      Sequential(Seq.fill(40)(Graph(Graph.input, Graph.input)): _*).describe(Shape(1)))
    assertRefused("damaged")(ModuleJson.decode("""{"type":"Sum","modules":[""" * 5000))
    val deepest = grown(100)(inner => Graph(Graph.input.into(inner.on(Engine.Native).named("a"))))
    val serialised = org.apache.commons.lang3.SerializationUtils.clone(deepest)
    val decoded = ModuleJson.decode(ModuleJson.encode(deepest))
    assert(serialised.describe(Shape(1)) == decoded.describe(Shape(1)))
  }

  test("a user's layer that throws, in either pass, is named and leaves the network usable") {
    using(Network(Sequential(Linear(2), Moody.named("mine"), Linear(1)), Shape(2))) { network =>
      def step() =
        network.backward(network.forward(DenseTensor.zeros(3, Shape(2)), training = true).toDense)
      for ((mood, fragment) <- Seq("forward" -> "no", "backward" -> "no", "shape" -> "[7]")) {
        Moody.mood = mood
        assertRefused("'mine'", fragment)(step())
      }
      Moody.mood = "well"
      step()
      assert(network.gradient.exists(_ != 0))
    }
  }

  test("the memory limit takes sizes as Spark spells them") {
    val sizes = Seq("7", "2k", " 1.5 GB", "3MiB").map(MemoryLimit.parse)
    assert(sizes == Seq(7L, 2048L, 3L << 29, 3L << 20))
    assertRefused("firesteel.maxNativeMemory", "512m")(MemoryLimit.parse("lots"))
  }

  test("no export holds a JVM array in a critical section, which would stall the collector") {
    val files = Paths.get("native", "bridge").toFile.listFiles
    val exports = files.map(file => Files.readString(file.toPath))
    assert(exports.exists(_.contains("get_region")) && !exports.exists(_.contains("critical")))
  }
}

object Moody extends Passing {
  var mood = "well"

  override def forward(input: DenseTensor, training: Boolean): Unit =
    require(mood != "forward", "no")
  override def backward(gradient: DenseTensor): DenseTensor = {
    require(mood != "backward", "no")
    if (mood == "shape") DenseTensor.zeros(gradient.rows, Shape(7)) else gradient
  }
}

class NewJdkSuite extends Suite {
  test("the bridge's suites pass on JDK 25, and -Xcheck:jni finds nothing") {
    val options = Seq("jar", "classes").map { name =>
      s"-Dfiresteel.test.$name=${sys.props(s"firesteel.test.$name")}"
    }
    val suites = Seq("bridge.Bridge", "bridge.Boundary", "nn.Network").flatMap { name =>
      Seq("-s", s"firesteel.${name}Suite")
    }
    val runner = Seq("-showversion", "-Xmx3g", "-Xcheck:jni", "org.scalatest.tools.Runner", "-oW")
    val classpath = Jvm.otherJars :+ Jvm.jar :+ Jvm.testJar
    val (status, output) =
      Jvm.runIn(sys.env("JDK25_HOME"))(classpath, Map.empty, options ++ runner ++ suites: _*)
    assert(
      status == 0 && output.contains("version \"25") && output.contains("All tests passed"),
      output.takeRight(6000))
    assert(!output.contains("in native method") && !output.contains("WARNING: JNI"))
  }
}
