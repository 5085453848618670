package firesteel.pretrained.files

import com.fasterxml.jackson.databind.JsonNode
import com.fasterxml.jackson.databind.node.ObjectNode

import firesteel.Messages

/**
 * A JSON object from a published model's files, with getters that check each value's type. A null
 * is treated as an absent key.
 *
 * @param source what error messages call the file
 */
private[firesteel] final class Config(val source: String, val node: JsonNode) {
  private val Fix: String = "Fix the file, or copy it again."

  def has(key: String): Boolean = node.hasNonNull(key)

  /** Whether the key has a value other than null, false, or an empty string, list or object. */
  def isSet(key: String): Boolean =
    has(key) && !Set("false", "\"\"", "[]", "{}")(node.get(key).toString)

  /** A shallow copy, to which keys can be added without changing this object. */
  def copied: ObjectNode = node match {
    case all: ObjectNode => all.objectNode().setAll[ObjectNode](all)
    case _ => throw new IllegalArgumentException(s"The $source must be a JSON object. $Fix")
  }

  def keys: Seq[String] = {
    val all = Vector.newBuilder[String]
    node.fieldNames.forEachRemaining(all += _)
    all.result()
  }

  /** The object or the list under this key. It is empty if the key is absent. */
  def within(key: String): Config = new Config(source, node.path(key))

  /** The elements, if this is a list. */
  def items: Seq[Config] = (0 until node.size).map(at => new Config(source, node.path(at)))

  /** Reads a whole number above 0. */
  def size(key: String): Int = sizeIn(key, node.path(key))
  def size(key: String, default: Int): Int = if (has(key)) size(key) else default
  def sizes(key: String): Seq[Int] = listed(key).map(sizeIn(key, _))

  /** Reads a whole number that may be 0. */
  def index(key: String, default: Int): Int =
    read(key, default, "a whole number from 0")(
      value => value.isInt && value.intValue >= 0,
      _.intValue)

  def number(key: String, default: Double): Double =
    read(key, default, "a number")(_.isNumber, _.doubleValue)

  def flag(key: String, default: Boolean): Boolean =
    read(key, default, "true or false")(_.isBoolean, _.booleanValue)

  def text(key: String, default: String): String =
    read(key, default, "text")(_.isTextual, _.textValue)

  /** Reads a list of strings. A single string is read as a list of one. */
  def texts(key: String): Seq[String] =
    if (node.path(key).isArray) listed(key).map(_.asText) else Seq(key).filter(has).map(text(_, ""))

  /** Reads a number for each of red, green and blue. A single number applies to all three. */
  def colours(key: String, default: Seq[Double]): Seq[Double] =
    if (!has(key)) default
    else {
      val all = if (node.get(key).isArray) listed(key) else Seq.fill(3)(node.get(key))
      if (all.length != 3 || !all.forall(_.isNumber)) damaged(key, "three numbers")
      all.map(_.doubleValue)
    }

  /** Refuses the model if it has this key with any value other than the `implemented` ones. */
  def expect(key: String, implemented: String*): Unit =
    if (has(key) && !implemented.contains(node.get(key).asText)) refuse(key, implemented)

  /** Refuses a null, for a key where the publisher's library treats null differently from absence. */
  def refuseNull(key: String): Unit = if (node.path(key).isNull) refuse(key)

  /** Throws an error which says that Firesteel does not implement this key's value. */
  def refuse(key: String, implemented: Seq[String] = Nil): Nothing = {
    val others = if (implemented.isEmpty) "" else s" It has ${Messages.listed(implemented, 30)}."
    val value = if (node.has(key)) node.get(key).toString.take(200) else "nothing"
    throw new IllegalArgumentException(
      s"The $source has $value as its $key, which Firesteel does not implement.$others Use another model.")
  }

  private def listed(key: String): Seq[JsonNode] =
    if (node.path(key).isArray) within(key).items.map(_.node) else damaged(key, "a list")

  private def sizeIn(key: String, value: JsonNode): Int =
    if (value.isInt && value.intValue > 0) value.intValue
    else damaged(key, "a whole number above 0")

  /** Reads a key with `value`, or gives the default. `kind` describes what `isValid` accepts. */
  private def read[A](key: String, default: A, kind: String)(
      isValid: JsonNode => Boolean,
      value: JsonNode => A): A =
    if (!has(key)) default
    else if (isValid(node.get(key))) value(node.get(key)) else damaged(key, kind)

  private def damaged(key: String, kind: String): Nothing = throw new IllegalArgumentException(
    s"The $source needs $kind as its $key. $Fix")
}
