package firesteel.train.transfer

import java.io.{ObjectInputStream, ObjectOutputStream}

/**
 * A value that is made only when it is read or serialised. Java's serialisation holds on to every
 * object that it has written until its stream ends, so a task that wrote the values themselves
 * would gather all its slices of the weights on the heap.
 */
private[firesteel] final class Deferred[A](@transient private var make: () => A)
    extends Serializable {
  def value: A = make()

  private def writeObject(out: ObjectOutputStream): Unit = {
    out.defaultWriteObject()
    val own = new ObjectOutputStream(out)
    own.writeObject(value)
    own.flush()
  }

  private def readObject(in: ObjectInputStream): Unit = {
    in.defaultReadObject()
    val made = new ObjectInputStream(in).readObject().asInstanceOf[A]
    make = () => made
  }
}

private[firesteel] object Deferred {
  def apply[A](value: => A): Deferred[A] = new Deferred(() => value)
}
