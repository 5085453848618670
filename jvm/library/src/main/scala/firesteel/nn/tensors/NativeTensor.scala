package firesteel.nn

import firesteel.bridge.Native
import firesteel.nn.tensors.{ElementType, RowBlock, Storage, TensorFormat, Workspace}

/**
 * Values in a network's native memory. The network's next forward pass reuses that memory, so call
 * `toDense` first to keep them.
 */
final class NativeTensor private[nn] (
    val rows: Int,
    val shape: Shape,
    private val format: TensorFormat,
    private val storage: Storage,
    workspace: Workspace,
    isCurrent: () => Boolean)
    extends Tensor {

  /** The order of each row's elements in native memory. `toDense` always gives row-major order. */
  def layout: Layout = format.layout

  private[nn] def id: Long = current.id

  override def toDense: DenseTensor = {
    val ordered = inRowMajor
    if (ordered ne this) ordered.reorder(this)
    DenseTensor(rows, shape, ordered.current.read(0, length))
  }

  private[nn] override def copyFrom(source: Tensor): Unit = source match {
    case native: NativeTensor if native.isBFloat16 != isBFloat16 =>
      Native.api.convert(workspace.id, native.id, id, length, toBFloat16 = isBFloat16)
    case native: NativeTensor
        if native.storage.precision == storage.precision && native.layout != layout =>
      reorder(native)
    case block: RowBlock if takesImagesOf(block) =>
      val staging = workspace.staging(Precision.Float).reserve(shape.size)
      Native.api.writeImages(id, staging.id, block.values.floats, shape.channels, shape.pixels)
    case _ =>
      val ordered = inRowMajor
      ordered.upload(source)
      if (ordered ne this) reorder(ordered)
  }

  private[nn] def add(other: NativeTensor): Unit =
    Native.api.add(workspace.id, other.id, id, Tensor.length(rows, layout.rowSize(shape)))

  private def isBFloat16: Boolean = format.elementType == ElementType.BFloat16

  /** Whether the rows can be copied and reordered to channels-last in one native call. */
  private def takesImagesOf(block: RowBlock): Boolean =
    layout == Layout.ChannelsLast && block.sparse.isEmpty &&
      storage.precision == Precision.Float && block.values.precision == Precision.Float

  private def upload(source: Tensor): Unit = source match {
    case block: RowBlock =>
      block.positions match {
        case Some(positions) => block.values.scatter(id, length, positions)
        case None => block.values.toNative(id, 0)
      }
    case _ => current.write(0, source.toDense.values)
  }

  /** This tensor, or a place to stage its values on their way to or from the heap. */
  private def inRowMajor: NativeTensor =
    if (layout == Layout.RowMajor) this
    else {
      val staging = workspace.staging(storage.precision).reserve(length)
      val rowMajor = format.copy(layout = Layout.RowMajor)
      new NativeTensor(rows, shape, rowMajor, staging, workspace, isCurrent)
    }

  /** Copies a tensor that has another layout. */
  private def reorder(source: NativeTensor): Unit =
    (source.layout.owner ++ layout.owner).toList.distinct match {
      case Nil if layout == Layout.ChannelsLast =>
        Native.api.transpose(source.id, id, rows, shape.channels, shape.pixels)
      case Nil =>
        Native.api.transpose(source.id, id, rows, shape.pixels, shape.channels)
      case List(engine) =>
        val layer = workspace.reorder(engine, shape, source.layout, layout)
        Native.api.forward(layer, rows, training = false, 0L, Array(source.id), id)
      case _ =>
        val between = inRowMajor
        between.reorder(source)
        reorder(between)
    }

  private def current: Storage = {
    if (!isCurrent()) {
      throw new IllegalStateException(
        "This tensor's memory was reused by a later forward pass, or closed. Call toDense before.")
    }
    storage
  }
}
