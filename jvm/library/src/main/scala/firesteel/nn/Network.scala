package firesteel.nn

import java.lang.ref.Reference
import java.nio.file.{Files, Path}
import java.util.{Arrays, SplittableRandom}

import firesteel.Messages
import firesteel.bridge.{Native, NativeCache}
import firesteel.nn.io.{NetworkWeights, SafetensorsReader}
import firesteel.nn.plan.{Input, Names, Plan, Report, Timings}
import firesteel.nn.runtime.{Executor, InputValidator, Memory, NativeTable, Pass, SharedWeights}
import firesteel.nn.tensors.{Values, Workspace}

/**
 * A running instance of a [[Module]], with its weights in native memory. It runs forward and
 * backward passes without Spark.
 *
 * It serves one call at a time, so give each thread its own. Close it to free the native memory.
 */
final class Network private[firesteel] (
    private[firesteel] val module: Module,
    private[firesteel] val plan: Plan,
    val precision: Precision,
    numThreads: Int,
    seed: Long)
    extends AutoCloseable {
  require(numThreads > 0, s"numThreads must be above 0, but got $numThreads.")

  // Training keeps six values for each weight: the weight, its gradient, two packed copies for the
  // matrix kernels, and the solver's two moments.
  NativeCache.makeRoom(6L * plan.weightCount * precision.bytes)

  private val graph = plan.graph
  private val memory = new Memory(plan, new Workspace(precision, numThreads))
  private val executor = new Executor(memory)
  private val validator = new InputValidator(plan)
  private val flatWeights = new FlatView(memory)
  private val losses = new LossRunner(memory.workspace, plan.engine)
  private val outputSteps = new OutputSteps(plan)

  /** The last pass's outputs that are sequences, each with the first step of every row. */
  private var lastSequences: Seq[(NativeTensor, Array[Int])] = Nil
  private var random = new SplittableRandom(seed)
  private var awaitingBackward: Option[Pass] = None
  private var lastInputGradients: Map[String, DenseTensor] = Map.empty
  private var closed = false

  /** The shape of one row, for a network that has one input. */
  def inputShape: Shape = onlyInput("inputShapes").shape

  /** The shape of one row of each input, by name. The unnamed input has the name "". */
  def inputShapes: Map[String, Shape] = graph.inputs.map(input => input.name -> input.shape).toMap

  /** The shape of one row of each output or, for a sequence, of one step. */
  def outputShapes: Seq[Shape] = plan.outputShapes

  /** Where each named parameter lies in `weights` and in `gradient`. */
  def parameters: Seq[Slice] = flatWeights.slices

  /** Where each named tensor lies in `state`. */
  def stateSlices: Seq[Slice] = graph.state.slices

  /** A copy of all parameters as one flat vector, in the order of the layers. */
  def weights: Array[Double] = call(flatWeights.weights)

  def setWeights(values: Array[Double]): Unit = call {
    checkLength("weights", flatWeights.length, values.length)
    flatWeights.setWeights(values)
  }

  /**
   * What layers update by themselves, such as batch norm's running moments. PyTorch calls these
   * buffers. They are always held in double precision.
   */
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
      try NetworkWeights.read(
          new SafetensorsReader(in, Files.size(file), file.toString),
          graph,
          precision)
      finally in.close()
    load(loaded)((table, values) => table.holdAll().load(values))
  }

  /** Tells the layers that a pass over the training data begins. */
  def startEpoch(): Unit = call(executor.runners.startEpoch())

  /** A table of where the passes since `resetTimings` spent their time. */
  def timings: String = call(Report.timings(plan, executor.timings))

  def resetTimings(): Unit = call(executor.resetTimings())

  /** The gradient of `weights`, summed over the backward passes since `zeroGradient`. */
  def gradient: Array[Double] = call(flatWeights.gradient)

  def zeroGradient(): Unit = call {
    memory.gradient.zero(plan.weightCount)
    memory.tables.foreach(_.zeroGradient())
  }

  /**
   * Runs a network that has one input and one output. The result is valid until the next forward
   * pass. Set `training` if `backward` is to follow.
   */
  def forward(input: Tensor, training: Boolean = false): NativeTensor = {
    checkOneOutput("forwardAll")
    forwardAll(input, training).head
  }

  /** Runs a network that has one input, and returns all its outputs. */
  def forwardAll(input: Tensor, training: Boolean = false): Seq[NativeTensor] = {
    onlyInput("forwardInputs")
    run(Vector(input), training)
  }

  /** Runs a network on a tensor for each of its inputs, by name, and gives all its outputs. */
  def forwardInputs(inputs: Map[String, Tensor], training: Boolean = false): Seq[NativeTensor] =
    run(validator.ordered(inputs), training)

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
  def backward(outputGradients: Tensor*): Unit = runBackward { pass =>
    checkLength("outputs", pass.outputs.length, outputGradients.length)
    for ((buffer, source) <- pass.outputGradients.zip(outputGradients)) buffer.assign(source)
  }

  /**
   * Back-propagates the mean loss of the last forward pass's rows, and returns it. If the output is
   * a sequence, the mean is over all steps, and `target` has a step for each of them.
   */
  def backward(loss: Loss, target: Tensor): Double = call {
    val flatTarget = awaitingBackward.fold(target)(pass => byStep(target, pass.outputs.head))
    val divisor = loss match {
      case builtIn: NativeLoss => builtIn.divisor(flatTarget)
      case _ => flatTarget.rows.toDouble
    }
    backward(loss, flatTarget, Array.fill(flatTarget.rows)(1 / divisor))
  }

  /** Back-propagates the sum of each row's loss times its weight, and returns it. */
  def backward(loss: Loss, target: Tensor, weights: Array[Double]): Double = runBackward { pass =>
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

  /** Frees the native memory. It is safe to call twice, and waits for any call in progress. */
  override def close(): Unit = synchronized {
    if (!closed) {
      closed = true
      awaitingBackward = None
      try executor.close()
      finally memory.workspace.handles.close()
    }
  }

  /** A forward pass on `inputs`, which are in the order of the plan's inputs. */
  private[firesteel] def run(inputs: IndexedSeq[Tensor], training: Boolean): Seq[NativeTensor] =
    call {
      val checked = validator.checked(inputs)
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

  /** A copy of the weights, the state and the embedding tables. */
  private[firesteel] def learned: NetworkWeights = call {
    NetworkWeights(
      memory.weights.readValues(0, plan.weightCount),
      state,
      memory.tables.map(_.weights.onHeap))
  }

  /** Loads weights for scoring. Large tables stay on the heap, and each batch copies its rows. */
  private[firesteel] def loadValues(learned: NetworkWeights): Unit = call(load(learned)(_.lend(_)))

  /**
   * Loads weights for scoring into a new network, which reads all but its embedding tables and
   * state from `dense`. Other networks may share that, and it must outlive them.
   */
  private[firesteel] def loadValues(learned: NetworkWeights, dense: SharedWeights): Unit = {
    memory.shared = Some(dense -> learned.weights.in(precision))
    loadValues(learned)
  }

  /** Seeds the random choices of the following passes, such as dropout's. */
  private[firesteel] def reseed(seed: Long): Unit = call { random = new SplittableRandom(seed) }

  /** Changes the number of threads, up to the number that the network was made with. */
  private[firesteel] def useThreads(threads: Int): Unit =
    call(Native.api.useThreads(memory.workspace.id, threads))

  /** The time that each operation has taken, as numbers and not as a table. */
  private[firesteel] def instructionTimings: Seq[Timings] = call(executor.timings)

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

  private def load(learned: NetworkWeights)(setTable: (NativeTable, Values) => Unit): Unit = {
    checkLength("weights", plan.weightCount, learned.weights.length)
    val rounded = learned.in(precision)
    if (memory.shared.isEmpty) memory.weights.load(rounded.weights)
    setState(rounded.state)
    for ((table, values) <- memory.tables.zip(rounded.tables)) setTable(table, values)
  }

  private def initialise(): Unit = call {
    graph.weights.initialise(random)(memory.weights.write)
    graph.state.initialise(random)(memory.state.write)
    for (nativeTable <- memory.tables) {
      val values = nativeTable.holdAll()
      nativeTable.table.initialise(random)(values.write)
    }
  }

  private def runBackward[A](setOutputGradients: Pass => A): A = call {
    val pass = awaitingBackward.getOrElse {
      throw new IllegalStateException(
        "Each backward pass needs a forward pass with training = true before it.")
    }
    val result = setOutputGradients(pass)
    awaitingBackward = None
    lastInputGradients = plan.inputs.zip(pass.backward()).collect { case (input, Some(gradient)) =>
      input.name -> gradient.toDense
    }.toMap
    result
  }

  /** Runs `body` under the lock, and keeps the collector from freeing the memory meanwhile. */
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
   * Creates a network with random initial weights.
   *
   * @param inputShape the shape of one row of the only input, or of the unnamed one
   * @param seed decides the initial weights and every later random choice
   * @param inputGradient whether backward passes also compute the gradient of the input, which
   *   training does not need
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
   * The same as `apply`, with a shape for each input by its name. The unnamed input has the name
   * "", and an input that is left out has the shape `[1]`.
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
