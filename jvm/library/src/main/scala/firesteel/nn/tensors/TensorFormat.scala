package firesteel.nn.tensors

import firesteel.nn.{Layout, Precision, Shape}

/**
 * How a tensor is stored while a network runs. Where one layer writes a format and the next reads
 * another, `Program` inserts a conversion.
 */
private[firesteel] final case class TensorFormat(
    elementType: ElementType,
    layout: Layout,
    device: Device)

private[firesteel] object TensorFormat {

  /** What the `native` engine and the losses work in. */
  def native(shape: Shape, precision: Precision): TensorFormat =
    TensorFormat(ElementType.of(precision), Layout.native(shape), Device.Cpu)
}

/** The type of a tensor's elements in memory. */
private[firesteel] sealed abstract class ElementType(val name: String)

private[firesteel] object ElementType {
  case object Float64 extends ElementType("double")
  case object Float32 extends ElementType("float")
  case object BFloat16 extends ElementType("bfloat16")

  /** The row numbers of an embedding table. */
  case object Ids extends ElementType("ids")

  /** The type in which a network of this precision sums, and stores its weights. */
  def of(precision: Precision): ElementType =
    if (precision == Precision.Double) Float64 else Float32
}

/** The memory that holds a tensor. */
private[firesteel] sealed trait Device

private[firesteel] object Device {

  /** Where inputs arrive, and where layers that are written in Scala run. */
  case object JvmHeap extends Device

  /** The native library's memory on the host. */
  case object Cpu extends Device
}
