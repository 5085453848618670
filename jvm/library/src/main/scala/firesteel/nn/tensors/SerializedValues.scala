package firesteel.nn.tensors

import java.io.{ObjectInputStream, ObjectOutputStream}

import firesteel.nn.Precision

/** Stands in for [[Values]] in Java serialisation, which would move them a byte at a time. */
private[nn] final class SerializedValues(
    @transient
    private var values: Values)
    extends Serializable {
  private val length: Int = values.length
  private val double: Boolean = values.precision == Precision.Double

  private def writeObject(out: ObjectOutputStream): Unit = {
    out.defaultWriteObject()
    values.writeTo(out, 0, length)
  }

  private def readObject(in: ObjectInputStream): Unit = {
    in.defaultReadObject()
    values = Values.zeros(length, if (double) Precision.Double else Precision.Float)
    val buffer = Values.chunkBuffer(length)
    for (from <- 0 until length by Values.Chunk) {
      val count = Values.Chunk.min(length - from)
      in.readFully(buffer.array, 0, count * values.precision.bytes)
      values.load(from, count, buffer)
    }
  }

  def readResolve(): AnyRef = values
}
