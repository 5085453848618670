package firesteel.nn

import java.lang.ref.Reference
import java.nio.file.{Files, Path}
import java.util.{Arrays, SplittableRandom}

import firesteel.Messages
import firesteel.bridge.{Native, NativeCache}
import firesteel.nn.io.{Learned, SafetensorsReader}
import firesteel.nn.plan.{Input, Names, Plan, Report, Timings}
import firesteel.nn.runtime.{Executor, Feeding, Memory, NativeTable, Pass, SharedWeights}
import firesteel.nn.tensors.{Values, Workspace}

/**
 * A module at work on rows of one shape, with its weights in native memory. It serves one call at a
 * time: give each thread its own. Close it to free that memory.
 */
final class Network private[firesteel] (
    private[firesteel] val module: Module,
    private[firesteel] val plan: Plan,
    val precision: Precision,
    numThreads: Int,
    seed: Long)
    extends AutoCloseable {
  require(numThreads > 0, s"numThreads must be above 0, but got $numThreads.")

  // Training has a gradient, two packed forms and a solver's two moments beside each weight.
  NativeCache.makeRoom(6L * plan.weightCount * precision.bytes)

  private val graph = plan.graph
  private val memory = new Memory(plan, new Workspace(precision, numThreads))
  private val executor = new Executor(memory)
  private val feeding = new Feeding(plan)
  private val flat = new FlatView(memory)
  private val losses = new LossRunner(memory.workspace, plan.engine)
  private val outputSteps = new OutputSteps(plan)

  /** The last pass's outputs that are sequences, each with the first step of every row. */
  private var lastSequences: Seq[(NativeTensor, Array[Int])] = Nil
  private var random = new SplittableRandom(seed)
  private var awaitingBackward: Option[Pass] = None
  private var lastInputGradients: Map[String, DenseTensor] = Map.empty
  private var closed = false

  /** Of a network that has one input. */
  def inputShape: Shape = onlyInput("inputShapes").shape

  /** By name; the unnamed input's is empty. */
  def inputShapes: Map[String, Shape] = graph.inputs.map(input => input.name -> input.shape).toMap

  def outputShapes: Seq[Shape] = plan.outputShapes

  /** The named slices of `weights` and `gradient`. */
  def parameters: Seq[Slice] = flat.slices

  /** The named slices of `state`. */
  def stateSlices: Seq[Slice] = graph.state.slices

  def weights: Array[Double] = call(flat.weights)

  def setWeights(values: Array[Double]): Unit = call {
    checkLength("weights", flat.length, values.length)
    flat.setWeights(values)
  }

  /** What layers learn apart from their weights. It is always held in double precision. */
  def state: Array[Double] = call(memory.state.read(0, plan.stateCount))

  def setState(values: Array[Double]): Unit = call {
    checkLength("state values", plan.stateCount, values.length)
    memory.state.write(0, values)
  }

  /** Writes the weights and state as safetensors, under PyTorch's names. */
  def saveWeights(file: Path): Unit = call(learned.save(file, graph))

  /** Reads a safetensors file that holds this network's tensors. If it fails, nothing has changed. */
  def loadWeights(file: Path): Unit = call {
    val in = Files.newInputStream(file)
    val loaded =
      try Learned.read(new SafetensorsReader(in, Files.size(file), file.toString), graph, precision)
      finally in.close()
    load(loaded)((table, values) => table.holdAll().load(values))
  }

  /** Tells the layers that a pass over the training data begins. */
  def startEpoch(): Unit = call(executor.runners.startEpoch())

  /** A table of where the passes since `resetTimings` spent their time. */
  def timings: String = call(Report.timings(plan, executor.timings))

  def resetTimings(): Unit = call(executor.resetTimings())

  /** The sum over the backward passes since `zeroGradient`. */
  def gradient: Array[Double] = call(flat.gradient)

  def zeroGradient(): Unit = call {
    memory.gradient.zero(plan.weightCount)
    memory.tables.foreach(_.zeroGradient())
  }

  /** Runs a network that has one input and one output. */
  def forward(input: Tensor, training: Boolean = false): NativeTensor = {
    checkOneOutput("forwardAll")
    forwardAll(input, training).head
  }

  def forwardAll(input: Tensor, training: Boolean = false): Seq[NativeTensor] = {
    onlyInput("forwardInputs")
    run(Vector(input), training)
  }

  /** Runs a network on a tensor for each of its inputs, by name, and gives all its outputs. */
  def forwardInputs(inputs: Map[String, Tensor], training: Boolean = false): Seq[NativeTensor] =
    run(feeding.ordered(inputs), training)

  /**
   * Copies an output of the last forward pass to the heap, divided into the batch's rows. It is for
   * an output that is a sequence, in which the steps of all rows lie end to end.
   */
  def toSequences(output: NativeTensor): SequenceTensor = call {
    val values = Values.of(output.toDense.values)
    val starts = stepStarts(output).getOrElse {
      throw new IllegalArgumentException(
        "This is no sequence that the network's last forward pass gave. Use toDense.")
    }
    new SequenceTensor(output.shape, starts, values)
  }

  /** Back-propagates one gradient for each output of the last forward pass. */
  def backward(outputGradients: Tensor*): Unit = backwardWith { pass =>
    checkLength("outputs", pass.outputs.length, outputGradients.length)
    for ((own, source) <- pass.outputGradients.zip(outputGradients)) own.assign(source)
  }

  /** Back-propagates the mean loss of the last forward pass's rows, and returns it. */
  def backward(loss: Loss, target: Tensor): Double = call {
    val flatTarget = awaitingBackward.fold(target)(pass => byStep(target, pass.outputs.head))
    val divisor = loss match {
      case builtIn: NativeLoss => builtIn.divisor(flatTarget)
      case _ => flatTarget.rows.toDouble
    }
    backward(loss, flatTarget, Array.fill(flatTarget.rows)(1 / divisor))
  }

  /** Back-propagates the sum of each row's loss times its weight, and returns it. */
  def backward(loss: Loss, target: Tensor, weights: Array[Double]): Double = backwardWith { pass =>
    checkOneOutput("backward with a gradient for each")
    val output = pass.outputs.head
    losses(loss, output, byStep(target, output), weights, Some(pass.outputGradients.head))
  }

  /** The last backward pass's gradient at the unnamed input, or at the only one. */
  def inputGradient: DenseTensor =
    inputGradientOf(if (graph.inputs.length == 1) graph.inputs.head.name else Names.Unnamed)

  /** The last backward pass's gradient at the input of this name. Ids have none. */
  def inputGradientOf(name: String): DenseTensor = call {
    require(
      graph.inputs.exists(input => input.name == name && !input.isIds),
      s"The network has no input of numbers that is named '$name'.")
    lastInputGradients.getOrElse(
      name,
      throw new IllegalStateException(
        "There is no input gradient. Make the network with inputGradient = true, and run backward."))
  }

  /** Safe to repeat. It waits for a call that another thread is making. */
  override def close(): Unit = synchronized {
    if (!closed) {
      closed = true
      awaitingBackward = None
      try executor.close()
      finally memory.workspace.handles.close()
    }
  }

  /** `inputs` are in the plan's order. */
  private[firesteel] def run(inputs: IndexedSeq[Tensor], training: Boolean): Seq[NativeTensor] =
    call {
      val checked = feeding.checked(inputs)
      awaitingBackward = None
      if (training) memory.passSeed = random.nextLong()
      val pass = executor.forward(checked, training)
      if (training) awaitingBackward = Some(pass)
      lastSequences = outputSteps.sequences.map { position =>
        pass.outputs(position) -> outputSteps.starts(position, checked)
      }
      pass.outputs
    }

  /** The weighted loss of an output of this network, with no gradient. */
  private[firesteel] def measure(
      loss: Loss,
      output: NativeTensor,
      target: Tensor,
      weights: Array[Double]): Double =
    call(losses(loss, output, target, weights, None))

  /** A copy of all that it holds. */
  private[firesteel] def learned: Learned = call {
    Learned(memory.weights.readValues(0, plan.weightCount), state, memory.tables.map(_.weights))
  }

  /** For scoring: large tables stay where they are, and are read from there. */
  private[firesteel] def setLearned(learned: Learned): Unit = call(load(learned)(_.lend(_)))

  /** For a new network. `dense` must outlast it. */
  private[firesteel] def setLearned(learned: Learned, dense: SharedWeights): Unit = {
    memory.shared = Some(dense)
    setLearned(learned)
  }

  /** Decides the random choices of the passes that follow. */
  private[firesteel] def reseed(seed: Long): Unit = call { random = new SplittableRandom(seed) }

  /** Up to the number that it was made with. */
  private[firesteel] def useThreads(threads: Int): Unit =
    call(Native.api.useThreads(memory.workspace.id, threads))

  private[firesteel] def stepTimings: Seq[Timings] = call(executor.timings)

  private[nn] def withMemory[A](use: Memory => A): A = call(use(memory))

  private def stepStarts(output: NativeTensor): Option[Array[Int]] =
    lastSequences.collectFirst { case (sequence, starts) if sequence eq output => starts }

  /** Gives a target of sequences the form that a sequence output has: a row for each step. */
  private def byStep(target: Tensor, output: NativeTensor): Tensor =
    (target, stepStarts(output)) match {
      case (sequences: Ragged, Some(starts)) if sequences.rows == starts.length - 1 =>
        require(
          Arrays.equals(sequences.starts, starts),
          "Each row of the target needs as many steps as that row of the input has.")
        sequences match {
          case ids: IdTensor => DenseTensor(output.rows, Shape(1), ids.ids.map(_.toDouble))
          case _ => sequences.toDense
        }
      case _ => target
    }

  private def load(learned: Learned)(setTable: (NativeTable, Values) => Unit): Unit = {
    checkLength("weights", plan.weightCount, learned.weights.length)
    val rounded = learned.in(precision)
    if (memory.shared.isEmpty) memory.weights.load(rounded.weights)
    setState(rounded.state)
    for ((table, values) <- memory.tables.zip(rounded.tables)) setTable(table, values)
  }

  private def initialise(): Unit = call {
    graph.weights.initialise(random)(memory.weights.write)
    graph.state.initialise(random)(memory.state.write)
    for (own <- memory.tables) {
      val values = own.holdAll()
      own.table.initialise(random)(values.write)
    }
  }

  private def backwardWith[A](fillGradients: Pass => A): A = call {
    val pass = awaitingBackward.getOrElse {
      throw new IllegalStateException(
        "Each backward pass needs a forward pass with training = true before it.")
    }
    val result = fillGradients(pass)
    awaitingBackward = None
    lastInputGradients = plan.inputs.zip(pass.backward()).collect { case (input, Some(gradient)) =>
      input.name -> gradient.toDense
    }.toMap
    result
  }

  private def call[A](body: => A): A = synchronized {
    if (closed) throw new IllegalStateException("The network is closed; make a new one.")
    try body
    finally Reference.reachabilityFence(memory)
  }

  private def checkLength(what: String, expected: Int, actual: Int): Unit =
    require(actual == expected, s"The network has $expected $what, but got values for $actual.")

  private def checkOneOutput(alternative: String): Unit =
    require(
      plan.outputs.length == 1,
      s"The network has ${plan.outputs.length} outputs; use $alternative.")

  private def onlyInput(alternative: String): Input = {
    require(
      graph.inputs.length == 1,
      s"The network has the inputs ${Messages.listed(graph.inputs.map(_.name))}; use $alternative.")
    graph.inputs.head
  }
}

object Network {

  /**
   * A network with freshly drawn weights.
   *
   * @param inputShape of the unnamed input, or of the only one
   * @param seed decides the weights and every later random choice
   * @param inputGradient whether backward passes go on to the input, which training does not need
   */
  def apply(
      module: Module,
      inputShape: Shape,
      precision: Precision = Precision.Float,
      numThreads: Int = 1,
      seed: Long = 0L,
      inputGradient: Boolean = false): Network = {
    val shapes = Module.shapesFor(module, inputShape)
    withInputs(module, shapes, precision, numThreads, seed, inputGradient)
  }

  /**
   * As `apply`, with shapes by the inputs' names. The unnamed input's is empty, and an input that
   * is left out has the shape `[1]`.
   */
  def withInputs(
      module: Module,
      shapes: Map[String, Shape] = Map.empty,
      precision: Precision = Precision.Float,
      numThreads: Int = 1,
      seed: Long = 0L,
      inputGradient: Boolean = false): Network = {
    val plan = new Plan(Module.graph(module, shapes), inputGradient)
    started(new Network(module, plan, precision, numThreads, seed))(_.initialise())
  }

  /** Prepares a new network, and closes it if that fails. */
  private[firesteel] def started(network: Network)(prepare: Network => Unit): Network =
    try {
      prepare(network)
      network
    } catch {
      case failure: Throwable =>
        network.close()
        throw failure
    }
}
