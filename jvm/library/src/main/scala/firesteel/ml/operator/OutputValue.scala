package firesteel.ml.operator

import org.apache.spark.sql.catalyst.expressions.codegen.Block.BlockHelper
import org.apache.spark.sql.catalyst.expressions.codegen.{CodeGenerator, CodegenContext, ExprCode}
import org.apache.spark.sql.catalyst.expressions.{Expression, UnaryExpression, UnsafeArrayData}
import org.apache.spark.sql.catalyst.{CatalystTypeConverters, InternalRow}
import org.apache.spark.sql.types.DataType

import firesteel.ml.scoring.{OutputColumn, ScoreBytes, ScoringJob}

/** An output column's value, from a row's [[Scores]]. It refuses an invalid row. */
private[firesteel] final case class OutputValue(child: Expression, decode: OutputDecoder)
    extends UnaryExpression {

  override def dataType: DataType = decode.column.field.dataType
  override def nullable: Boolean = decode.column.field.nullable
  override def prettyName: String = "firesteel_output"

  override def eval(row: InternalRow): Any = decode(child.eval(row).asInstanceOf[Array[Byte]])

  override protected def doGenCode(context: CodegenContext, result: ExprCode): ExprCode = {
    val scores = child.genCode(context)
    val decoder = context.addReferenceObj("decode", decode, "scala.Function1")
    val boxed = CodeGenerator.boxedType(dataType)
    val decoded = context.freshName("decoded")
    result.copy(code = code"""
      ${scores.code}
      Object $decoded = $decoder.apply(${scores.isNull} ? null : ${scores.value});
      boolean ${result.isNull} = $decoded == null;
      ${CodeGenerator.javaType(dataType)} ${result.value} = ${CodeGenerator.defaultValue(dataType)};
      if (!${result.isNull}) ${result.value} = ($boxed) $decoded;""")
  }

  override protected def flatArguments: Iterator[Any] = Iterator(child)

  override protected def withNewChildInternal(scores: Expression): OutputValue =
    copy(child = scores)
}

/** Makes a row's value of a column, in Catalyst's form. */
private[firesteel] final class OutputDecoder(val column: OutputColumn, job: ScoringJob)
    extends (Array[Byte] => Any)
    with Serializable {
  private val layers: Array[Int] = column.layers.map(job.spec.emitted.indexOf(_)).toArray
  private val starts: Array[Int] = layers.map(job.starts)
  private val widths: Array[Int] = layers.map(layer => job.starts(layer + 1) - job.starts(layer))

  @transient
  private lazy val encode: Any => Any = {
    val general = CatalystTypeConverters.createToCatalystConverter(column.field.dataType)
    value =>
      value match {
        // Spark's converter would box each element.
        case floats: Array[Float] => UnsafeArrayData.fromPrimitiveArray(floats)
        case _ => general(value)
      }
  }

  /** A filter may look at a skipped row before the one that drops it does, and then sees zeros. */
  override def apply(scores: Array[Byte]): Any =
    if (scores == null) encode(column.value(new Array(widths.sum)))
    else if (ScoreBytes.isAbsent(scores)) null
    else {
      def outputs(at: Int): Array[Double] = ScoreBytes.outputs(scores, starts(at), widths(at))
      encode(column.value(if (layers.length == 1) outputs(0) else outputs(0) ++ outputs(1)))
    }
}
