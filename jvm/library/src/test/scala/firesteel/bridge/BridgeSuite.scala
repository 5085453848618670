package firesteel.bridge

import java.net.URLClassLoader
import java.nio.file.{Files, Paths}

import scala.util.Try

import firesteel.bridge.Native.api
import firesteel.{Firesteel, Jvm, Suite}

class BridgeSuite extends Suite {
  private def linear(handles: Handles, weights: Int = 6): Long =
    api.createLayer(
      handles.own(api.createWorkspace("float", 1)),
      "native",
      "linear",
      Array("inputs", "outputs"),
      Array(3, 2),
      handles.own(api.createTensor(false, weights)),
      0,
      handles.own(api.createTensor(true, 0)),
      0,
      Native.NoHandle)

  test("a workspace in float refuses bfloat16, for which its CPU may have no instructions") {
    using(new Handles) { handles =>
      val workspace = handles.own(api.createWorkspace("float", 1))
      val tensors = Seq.fill(2)(handles.own(api.createTensor(false, 4)))
      assertRefused("computes in bfloat16")(api.convert(workspace, tensors(0), tensors(1), 4, true))
    }
  }

  test("handles and bytes are counted, ids are not reused, and closing twice is harmless") {
    val first = api.createTensor(true, 1000)
    assert((Firesteel.liveHandles, Firesteel.liveBytes) == ((1L, 8000L)))
    api.close(first)
    api.close(first)
    assertNothingLive()
    using(new Handles())(handles => assert(handles.own(api.createTensor(true, 1)) != first))
    assertRefused("IllegalStateException", "is closed")(api.readDoubles(first, 0, new Array(1)))
  }

  test("values cross in both precisions, over many regions") {
    val values = Array.tabulate(5000)(_ / 4.0)
    for (double <- Seq(false, true)) {
      using(new Handles()) { handles =>
        val tensor = handles.own(api.createTensor(double, 5003))
        val back = new Array[Double](5000)
        api.writeFloats(tensor, 3, values.map(_.toFloat))
        api.readDoubles(tensor, 3, back)
        assert(back === values)
        api.scatterDoubles(tensor, 5000, Array.range(0, 5000, 2), values.take(2500))
        api.readDoubles(tensor, 0, back)
        assert(back === Array.tabulate(5000)(i => if (i % 2 == 0) i / 8.0 else 0.0))
      }
    }
  }

  test("misuse is an exception that names the cause") {
    using(new Handles()) { handles =>
      val layer = handles.own(linear(handles))
      val x = handles.own(api.createTensor(false, 6))
      val y = handles.own(api.createTensor(false, 6))
      val wide = handles.own(api.createTensor(true, 6))
      assertRefused("is no layer")(api.forward(x, 1, false, 0, Array(x), y))
      assertRefused("is no tensor")(api.forward(layer, 1, false, 0, Array(wide), y))
      assertRefused("do not fit")(api.forward(layer, 3, false, 0, Array(x), y))
      assertRefused("negative")(api.forward(layer, -1, false, 0, Array(x), y))
      assertRefused("twice by this one")(api.forward(layer, 1, false, 0, Array(x), x))
      assertRefused("takes 1 inputs")(api.forward(layer, 1, false, 0, Array(x, x), y))
      assertRefused("do not fit")(
        api.forward(handles.own(linear(handles, 5)), 1, false, 0, Array(x), y))
      assertRefused("needs a forward pass")(api.backward(layer, Array(x), y, y, Array(0L), 0, y))
      assertRefused("not below 6")(api.scatterFloats(x, 6, Array(-1), Array(1f)))
      assertRefused("JNI call failed")(api.writeFloats(x, 0, null))
      api.forward(layer, 2, false, 0, Array(x), y)
    }
  }

  test("a panic is an exception") {
    assertRefused("RuntimeException", "native code failed (forced)")(api.forcePanic())
  }

  test("native log records reach the JVM's log") {
    val lines = using(new Handles())(all => logged("firesteel.native")(all.own(linear(all))))
    assert(lines.exists(_.startsWith("DEBUG made a native linear layer")))
  }

  test("the collector frees what was never closed") {
    new Handles().own(api.createTensor(false, 10))
    eventually {
      System.gc()
      assert(Firesteel.liveHandles == 0)
    }
  }

  test("a library from another build is refused") {
    assertRefused("0.0.1+stale", api.buildId(), "one Firesteel jar")(
      Loader.checkBuild("0.0.1+stale"))
  }

  test("a second class loader gets a library of its own") {
    val urls = (Jvm.jar +: Jvm.otherJars).map(Paths.get(_).toUri.toURL).toArray
    using(new Handles()) { handles =>
      handles.own(api.createTensor(false, 1))
      using(new URLClassLoader(urls, ClassLoader.getPlatformClassLoader)) { loader =>
        val liveHandles = loader.loadClass("firesteel.Firesteel").getMethod("liveHandles")
        assert(liveHandles.invoke(null).toString == "0")
      }
    }
  }

  private def probe(environment: Map[String, String], options: String*): String = {
    val classpath = Jvm.jar +: Jvm.testJar +: Jvm.otherJars
    val (_, output) = Jvm.run(classpath, environment, options :+ "firesteel.bridge.Probe": _*)
    output
  }

  test("the instruction set can be capped, and the extracted file is removed") {
    val folder = Files.createDirectory(scratch.resolve("own folder"))
    val output = probe(Map("FIRESTEEL_MAX_ISA" -> "portable"), s"-Dfiresteel.tmpdir=$folder")
    assert(output.contains("Success(portable)"))
    assert(folder.toFile.list().isEmpty)
  }

  test("a load failure names its cause and fix, every time") {
    def repeats(fragment: String, option: String): Int =
      probe(Map.empty, option).split('\n').count(_.contains(fragment))
    assert(repeats("-Dfiresteel.tmpdir=FOLDER", s"-Dfiresteel.tmpdir=$scratch/missing") == 2)
    assert(repeats("no native library for linux-riscv64", "-Dos.arch=riscv64") == 2)
  }

  test("a library that the system will not load, as from a noexec folder, names the fix") {
    val library = scratch.resolve(
      s"unloadable/firesteel/native/${Loader.platform}/${System.mapLibraryName("firesteel")}")
    Files.createDirectories(library.getParent)
    Files.writeString(library, "no library")
    val classpath = s"$scratch/unloadable" +: Jvm.jar +: Jvm.testJar +: Jvm.otherJars
    val (_, output) = Jvm.run(classpath, Map.empty, "firesteel.bridge.Probe")
    assert(output.split('\n').count(_.contains("mounted noexec")) == 2, output)
  }
}

object Probe {
  def main(args: Array[String]): Unit = for (_ <- 1 to 2) println(Try(Firesteel.instructionSet))
}
