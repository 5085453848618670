package firesteel.nn.runtime

import scala.concurrent.ExecutionContext.Implicits.global
import scala.concurrent.duration.DurationInt
import scala.concurrent.{Await, Future, blocking}
import scala.util.Random

import firesteel.bridge.{Handles, Native}
import firesteel.nn._
import firesteel.nn.io.NetworkWeights
import firesteel.nn.plan.Plan
import firesteel.{Firesteel, Suite}

class SharedWeightsSuite extends Suite {
  private val dense =
    Sequential(Linear(512), ReLU(), Linear(512, bias = false), ReLU(), Linear(512))
  private val convolutional = Sequential(
    Seq.fill[Module](5)(Conv2d(8, 1)) ++
      Seq[Module](Conv2d(256, 1), Conv2d(512, 1), BatchNorm(), ReLU(), Conv2d(512, 1), ReLU()) ++
      Seq[Module](Conv2d(512, 1), GlobalAvgPool2d()): _*)

  /** Checks the outputs of networks that start together, and gives their native bytes per weight. */
  private def bytesPerWeight(module: Module, shape: Shape, precision: Precision): Double = {
    val plan = new Plan(Module.graph(module, Map("" -> shape)))
    val learned = NetworkWeights.initialised(plan.graph, Precision.Float, seed = 1L)
    val random = new Random(1)
    val input = DenseTensor(3, shape, Array.fill(3 * shape.size)(random.nextGaussian()))
    def outputs(load: Network => Unit) =
      using(new Network(module, plan, precision, 1, 0L)) { network =>
        load(network)
        // A batch of no rows packs nothing, so it must free nothing.
        network.forward(DenseTensor.zeros(0, shape))
        Seq.fill(2)(network.forward(input).toDense.values.toSeq)
      }
    val expected = outputs(_.loadValues(learned))
    using(new Handles) { owner =>
      val shared = new SharedWeights(owner)
      val together = Seq.fill(4)(Future(blocking(outputs(_.loadValues(learned, shared)))))
      assert(together.forall(Await.result(_, DurationInt(1).minute) == expected))
      assert(outputs(_.loadValues(learned, shared)) == expected)
      Firesteel.liveBytes.toDouble / plan.weightCount
    }
  }

  test("linear layers keep only their packed weights, and give the same outputs") {
    val bytes = bytesPerWeight(dense, Shape(8), Precision.Float)
    assert(bytes > 4 && bytes < 4.5)
  }

  test("so do convolutions in int8, and in bfloat16 where the CPU runs that") {
    assert(bytesPerWeight(convolutional, Shape(2, 3, 3), Precision.Int8) < 3)
    val bytes = bytesPerWeight(convolutional, Shape(2, 3, 3), Precision.BFloat16)
    assert(bytes < (if (Native.api.prefersBfloat16()) 3 else 12.5))
  }
}
