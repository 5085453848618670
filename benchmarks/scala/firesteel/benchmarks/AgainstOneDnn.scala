package firesteel.benchmarks

import firesteel.Firesteel
import firesteel.nn.{Engine, Network, Precision}
import firesteel.nn.io.NetworkWeights
import firesteel.nn.plan.{Node, Plan}
import firesteel.benchmarks.Contender.median

/**
 * Times each pass of each distinct layer on `native` and on `onednn`, inside its network's training
 * step. The arguments are the number of turns, and a pattern that picks networks.
 */
object AgainstOneDnn {

  /** Milliseconds forward and backward, by the index of the layer that starts each step. */
  private type Times = Map[Int, Seq[Double]]

  /** The milliseconds of a layer's forward pass, and of the two halves of its backward pass. */
  private final case class Passes(forward: Double, inputGradient: Double, weightGradient: Double) {
    def toSeq: Seq[Double] = Seq(forward, inputGradient, weightGradient)
  }

  private val Engines: Seq[Engine] = Seq(Engine.Native, Engine.OneDnn)

  def main(args: Array[String]): Unit = {
    println(s"\n${Contender.cpu}, ${Firesteel.instructionSet}; medians of ${args(0)} turns")
    // Each network has a batch size, and the steps of one turn.
    val runs = Seq(("googlenetV2", 32, 1), ("resnet18", 32, 1), ("lenetBatchNorm", 128, 30))
    for ((name, batch, steps) <- runs if args(1).r.findFirstIn(name).nonEmpty) {
      compare(new Workload(name, batch), steps, args(0).toInt)
    }
  }

  /** Prints a table of one network. Layers of the same kind and shapes are summed in one row. */
  private def compare(work: Workload, steps: Int, turns: Int): Unit = {
    val graph = work.graph()
    val nodes = graph.nodes
    // These are the layers that multiply matrices: convolutions and linear layers.
    val products = nodes.filter(_.weights.exists(_.shape.rank > 1))
    // With its weight frozen, a product's backward pass is the input's gradient alone.
    val (whole, frozen) =
      measure(work, steps, turns, Seq(Nil, products.tail.map(_.name))).splitAt(Engines.length)

    // What `native` runs as one step is one row, however `onednn` runs it.
    val groups = new Plan(graph).training.instructions.map(_.nodes).filter(_.nonEmpty)
    val withProducts = groups.filter(_.exists(products.contains)).map(_.head) ++ products
    def passes(node: Node, engine: Int): Passes =
      whole(engine).get(node.index).fold(Passes(0, 0, 0)) { times =>
        val (forward, backward) = (times.head, times.last)
        // The network's input needs no gradient.
        val toInput =
          if (node == products.head) 0.0
          else if (withProducts.contains(node)) frozen(engine)(node.index).last
          else backward
        Passes(forward, toInput, (backward - toInput).max(0.0))
      }
    def row(title: String, input: String, alike: Seq[Seq[Node]]): Unit = {
      val sides = Engines.indices.map { engine =>
        alike.flatten.map(passes(_, engine).toSeq).transpose.map(_.sum)
      }
      val cells = sides.transpose.map(_.map(time => f"$time%.2f").mkString(" / "))
      println(s"| $title | $input | ${alike.length} | ${cells.mkString(" | ")} |")
    }
    println(s"\n${work.name}, batch ${work.batch}: milliseconds on native / on onednn\n")
    println("| Layer | Input | Count | Forward | Input's gradient | Weights' gradient |")
    println("|---|---|---|---|---|---|")
    def key(group: Seq[Node]): (String, String) = {
      val kinds = group.map(_.operator.kind).mkString(" + ")
      val weightShape = group.flatMap(_.weights).headOption.map(_.shape).filter(_.rank > 1)
      val title = weightShape.fold(kinds)(shape => s"$kinds $shape")
      (title, s"${graph.shapeOf(group.head.sources.head)} to ${group.last.shape}")
    }
    for ((title, input) <- groups.map(key).distinct)
      row(title, input, groups.filter(key(_) == ((title, input))))
    row("All", "", groups)
  }

  /** The median times on each engine, for each list of frozen layers in `freezes`, in that order. */
  private def measure(
      work: Workload,
      steps: Int,
      turns: Int,
      freezes: Seq[Seq[String]]): Seq[Times] = {
    val networks = for (frozen <- freezes; engine <- Engines) yield {
      val plan = new Plan(work.graph(frozen, engine), engine = engine)
      val network = new Network(work.module, plan, Precision.Float, numThreads = 2, seed = 0L)
      network.loadValues(NetworkWeights.initialised(plan.graph, Precision.Float, 0L))
      network
    }
    val steppers = networks.map(work.stepper)
    def turn(): Seq[Times] =
      networks.zip(steppers).map { case (network, step) =>
        network.resetTimings()
        for (_ <- 1 to steps) step()
        val timings = network.instructionTimings.head
        val passes = Seq(timings.forwardNanos, timings.backwardNanos)
        val times =
          for (planned <- timings.program.instructions; node <- planned.node)
            yield node.index -> passes.map(nanos => nanos(planned.output.index) / 1e6 / steps)
        times.toMap
      }
    def medians(samples: Seq[Times]): Times =
      samples.head.keys.map(node => node -> samples.map(_(node)).transpose.map(median)).toMap
    try {
      val afterWarmUp = Seq.fill(1 + turns)(turn()).tail
      afterWarmUp.transpose.map(medians)
    } finally networks.foreach(_.close())
  }
}
