package firesteel.nn.runtime

import scala.collection.mutable

import firesteel.bridge.Native
import firesteel.nn.{IdTensor, NativeTensor, Tensor}
import firesteel.nn.plan.{Program, Timings, Value}
import firesteel.nn.tensors.{SparseRows, Storage, Values}

/**
 * Starts each [[Pass]] of one network, and keeps what the passes share: the compiled programs, the
 * layer instances and the memory for activations. It is unrelated to Spark's executors.
 */
private[nn] final class Executor(val memory: Memory) extends AutoCloseable {
  private val workspace = memory.workspace

  /** Each compiled program with its timings, by whether it trains. */
  private val recorded = mutable.LinkedHashMap.empty[Boolean, Timings]
  private val arena = new Arena(workspace)

  /** Memory outside the arena for inputs that may be sparse but came dense, by value index. */
  private val denseEntries = mutable.Map.empty[Int, Storage]

  /** The native ids or sparse rows of each input, by its position. */
  private val uploads = mutable.Map.empty[Int, Long]
  @volatile
  private var current: Option[Pass] = None

  val runners: LayerInstances = new LayerInstances(memory)

  /** The timings of the training and the inference program, of those that have run. */
  def timings: Seq[Timings] = recorded.values.toVector

  def resetTimings(): Unit =
    for (old <- timings) recorded(old.program.training) = new Timings(old.program)

  /** Runs a forward pass. `inputs` must be in the plan's order, and have been checked. */
  def forward(inputs: Seq[Tensor], training: Boolean): Pass = {
    def program = Program(memory.plan, training, workspace.precision)
    val timed = recorded.getOrElseUpdate(training, new Timings(program))
    val pass = new Pass(this, timed, inputs)
    current = Some(pass)
    arena.prepare(timed.program.buffers, pass.stepsOf)
    pass.forward()
    pass
  }

  override def close(): Unit = {
    current = None
    runners.close()
  }

  /**
   * A value's tensor in slot `number` of the [[Arena]], which is valid until the next pass. An
   * input that may be sparse has no slot, and gets memory of its own.
   */
  def buffer(pass: Pass, number: Option[Int], value: Value): NativeTensor = {
    val rows = pass.stepsOf(value.valueType.steps)
    val length = Tensor.length(rows, value.stepSize)
    val storage = number match {
      case Some(slot) => arena.tensor(slot, pass.buffers.slots(slot), length)
      case None => denseEntries.getOrElseUpdate(value.index, workspace.storage()).reserve(length)
    }
    val isCurrent = () => current.contains(pass)
    new NativeTensor(rows, value.shape, value.format, storage, workspace, isCurrent)
  }

  /** Copies the ids of the input at `position` to native memory, and returns their handle. */
  def uploadIds(position: Int, batch: IdTensor): Long = {
    val name = memory.plan.inputs(position).name
    for (table <- memory.tables if table.table.input == name) table.prepare(batch)
    val handle = uploads.getOrElseUpdate(position, workspace.handles.own(Native.api.createIds()))
    Native.api.writeIds(handle, batch.starts, batch.ids)
    handle
  }

  def uploadSparse(position: Int, index: SparseRows, values: Values): Long = {
    def create: Long = workspace.handles.own(Native.api.createSparse(workspace.isDouble))
    val handle = uploads.getOrElseUpdate(position, create)
    val staged = workspace.staging(workspace.precision.stored).load(values)
    Native.api.writeSparse(handle, index.starts, index.columns, staged.id)
    handle
  }
}
