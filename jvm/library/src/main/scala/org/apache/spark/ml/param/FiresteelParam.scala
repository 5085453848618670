package org.apache.spark.ml.param

/**
 * A param whose error for an invalid value says which values are allowed. It is in Spark's package
 * because the method that it overrides is package-private.
 */
trait FiresteelParam[T] extends Param[T] {

  /** The sentence that ends the error message. */
  protected def allowed: String = doc

  private[param] override def validate(value: T): Unit =
    if (!isValid(value)) {
      val shown = value match {
        case array: Array[_] => array.mkString("[", ",", "]")
        case _ => String.valueOf(value.asInstanceOf[AnyRef])
      }
      throw new IllegalArgumentException(
        s"$parent parameter $name given invalid value $shown. $allowed")
    }
}
