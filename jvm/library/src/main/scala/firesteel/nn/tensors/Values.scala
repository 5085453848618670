package firesteel.nn.tensors

import java.io.OutputStream
import java.nio.{ByteBuffer, ByteOrder}

import firesteel.bridge.Native
import firesteel.nn.Precision

/** An array of floats or doubles on the JVM's heap. It holds weights, gradients and cached rows. */
private[firesteel] sealed abstract class Values extends ValueStore with Serializable {
  def apply(index: Int): Double

  /** A finite number that would become infinite is refused, here and in `put`. */
  def update(index: Int, value: Double): Unit

  def put(offset: Int, source: Array[Double]): Unit

  /** Interpolates in place: each value `x` becomes `x + share * (other - x)`. */
  final def blend(other: Values, share: Double): this.type = {
    blend(0, other, 0, length, share)
    this
  }

  /** Interpolates only the `count` values from `at`, towards `other`'s values from `from`. */
  def blend(at: Int, other: Values, from: Int, count: Int, share: Double): Unit

  final override def readInto(from: Int, target: Values, at: Int, count: Int): Unit =
    System.arraycopy(array, from, target.array, at, count)

  final override def writeFrom(at: Int, source: Values, from: Int, count: Int): Unit =
    source.readInto(from, this, at, count)

  final override def onHeap: Values = this

  final def copy: Values = read(0, length)

  /** A copy of a range, or this object itself if the range is all of it. */
  final def slice(from: Int, count: Int): Values = if (count == length) this else read(from, count)

  /** A copy in another precision, or this object itself if it has that precision. */
  final def in(wanted: Precision): Values =
    if (wanted.stored == precision) this else Values(toDoubles, wanted)

  /** Do not change the result: it may be this object's own array. */
  def toDoubles: Array[Double]

  final override def allFinite: Boolean = {
    var index = 0
    while (index < length && java.lang.Double.isFinite(apply(index))) index += 1
    index == length
  }

  /** These copy `count` values to and from a buffer, without moving its position. */
  def store(from: Int, count: Int, buffer: ByteBuffer): Unit
  def load(at: Int, count: Int, buffer: ByteBuffer): Unit

  final override def writeTo(out: OutputStream, from: Int, count: Int): Unit = {
    val buffer = Values.chunkBuffer(count)
    for (done <- 0 until count by Values.Chunk) {
      val next = Values.Chunk.min(count - done)
      store(from + done, next, buffer)
      out.write(buffer.array, 0, next * precision.bytes)
    }
  }

  /** The underlying array. The precision must be float. */
  final def floats: Array[Float] = array.asInstanceOf[Array[Float]]

  protected def array: AnyRef

  protected final def writeReplace(): AnyRef = new SerializedValues(this)

  /** This, `fromNative` and `scatter` copy to or from the native tensor whose handle is `tensor`. */
  private[nn] def toNative(tensor: Long, offset: Int): Unit
  private[nn] def fromNative(tensor: Long, offset: Int): Unit
  private[nn] def scatter(tensor: Long, length: Int, positions: Array[Int]): Unit
}

private[firesteel] object Values {

  /** How many values are streamed or initialised at a time, which keeps temporary arrays small. */
  val Chunk: Int = 1 << 14

  private[nn] def chunkBuffer(count: Int): ByteBuffer =
    ByteBuffer.allocate(8 * count.min(Chunk)).order(ByteOrder.LITTLE_ENDIAN)

  def zeros(length: Int, precision: Precision): Values =
    Heap.allocate(length.toLong * precision.bytes, s"An array of $length values") {
      if (precision == Precision.Double) new Doubles(new Array(length))
      else new Floats(new Array(length))
    }

  def apply(source: Array[Double], precision: Precision): Values = {
    val values = zeros(source.length, precision)
    values.put(0, source)
    values
  }

  /** A view of `array`, not a copy. */
  def of(array: Array[Double]): Values = new Doubles(array)
  def of(array: Array[Float]): Values = new Floats(array)

  def isFiniteIn(precision: Precision, value: Double): Boolean =
    if (precision eq Precision.Double) java.lang.Double.isFinite(value)
    else java.lang.Float.isFinite(value.toFloat)

  private def toFloat(value: Double): Float = {
    val rounded = value.toFloat
    if (java.lang.Float.isInfinite(rounded) && java.lang.Double.isFinite(value)) refuse(value)
    rounded
  }

  // A method of its own, so that `toFloat` stays small enough to be inlined.
  private def refuse(value: Double): Nothing = throw new IllegalArgumentException(
    s"The value $value is too large for precision float. Scale it down, or set precision to double.")

  private final class Floats(val array: Array[Float]) extends Values {
    def precision: Precision = Precision.Float
    def length: Int = array.length
    def apply(index: Int): Double = array(index).toDouble
    def update(index: Int, value: Double): Unit = array(index) = toFloat(value)

    def put(offset: Int, source: Array[Double]): Unit = {
      var index = 0
      while (index < source.length) {
        array(offset + index) = toFloat(source(index))
        index += 1
      }
    }

    def blend(at: Int, other: Values, from: Int, count: Int, share: Double): Unit = {
      val others = other.asInstanceOf[Floats].array
      val factor = share.toFloat
      var index = 0
      while (index < count) {
        array(at + index) += factor * (others(from + index) - array(at + index))
        index += 1
      }
    }

    def toDoubles: Array[Double] = {
      val doubles = zeros(length, Precision.Double).toDoubles
      java.util.Arrays.setAll(doubles, (index: Int) => array(index).toDouble)
      doubles
    }

    def store(from: Int, count: Int, buffer: ByteBuffer): Unit =
      buffer.asFloatBuffer.put(array, from, count)
    def load(at: Int, count: Int, buffer: ByteBuffer): Unit =
      buffer.asFloatBuffer.get(array, at, count)

    def toNative(tensor: Long, offset: Int): Unit = Native.api.writeFloats(tensor, offset, array)
    def fromNative(tensor: Long, offset: Int): Unit = Native.api.readFloats(tensor, offset, array)
    def scatter(tensor: Long, length: Int, positions: Array[Int]): Unit =
      Native.api.scatterFloats(tensor, length, positions, array)
  }

  private final class Doubles(val array: Array[Double]) extends Values {
    def precision: Precision = Precision.Double
    def length: Int = array.length
    def apply(index: Int): Double = array(index)
    def update(index: Int, value: Double): Unit = array(index) = value
    def put(offset: Int, source: Array[Double]): Unit =
      System.arraycopy(source, 0, array, offset, source.length)

    def blend(at: Int, other: Values, from: Int, count: Int, share: Double): Unit = {
      val others = other.toDoubles
      var index = 0
      while (index < count) {
        array(at + index) += share * (others(from + index) - array(at + index))
        index += 1
      }
    }

    def toDoubles: Array[Double] = array

    def store(from: Int, count: Int, buffer: ByteBuffer): Unit =
      buffer.asDoubleBuffer.put(array, from, count)
    def load(at: Int, count: Int, buffer: ByteBuffer): Unit =
      buffer.asDoubleBuffer.get(array, at, count)

    def toNative(tensor: Long, offset: Int): Unit = Native.api.writeDoubles(tensor, offset, array)
    def fromNative(tensor: Long, offset: Int): Unit = Native.api.readDoubles(tensor, offset, array)
    def scatter(tensor: Long, length: Int, positions: Array[Int]): Unit =
      Native.api.scatterDoubles(tensor, length, positions, array)
  }
}
