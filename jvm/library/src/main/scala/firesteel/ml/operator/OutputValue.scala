package firesteel.ml.operator

import org.apache.spark.sql.catalyst.expressions.codegen.Block.BlockHelper
import org.apache.spark.sql.catalyst.expressions.codegen.{CodeGenerator, CodegenContext, ExprCode}
import org.apache.spark.sql.catalyst.expressions.{Expression, UnaryExpression, UnsafeArrayData}
import org.apache.spark.sql.catalyst.util.GenericArrayData
import org.apache.spark.sql.catalyst.{CatalystTypeConverters, InternalRow}
import org.apache.spark.sql.types.{ArrayType, DataType}

import firesteel.ml.scoring.{OutputColumn, ScoreBytes, ScoringJob}

/** Computes one output column from a row's [[Scores]]. It throws if the row was invalid. */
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

/** Decodes a row's scores into its value of one column, in Catalyst's internal form. */
private[firesteel] final class OutputDecoder(val column: OutputColumn, job: ScoringJob)
    extends (Array[Byte] => Any)
    with Serializable {
  private val format: ScoreBytes = job.scoreBytes
  private val outputs: Array[Int] = column.layers.map(job.spec.emitted.indexOf(_)).toArray

  @transient
  private lazy val toCatalyst: Any => Any = OutputDecoder.converterFor(column.field.dataType)

  override def apply(scores: Array[Byte]): Any =
    if (scores == null) ofSkippedRow
    else if (ScoreBytes.isAbsent(scores)) null
    else {
      val first = format.decode(scores, outputs(0))
      val values = if (outputs.length == 1) first else first ++ format.decode(scores, outputs(1))
      toCatalyst(column.value(values))
    }

  /**
   * A user's filter may read a skipped row before the filter that drops it does. It then sees the
   * value for outputs of zero. A loss may be undefined there, so an autoencoder's `errorCol`, the
   * column with a `second` layer, is simply 0.
   */
  private def ofSkippedRow: Any =
    if (column.second.nonEmpty) 0.0 else toCatalyst(column.value(format.zeros(outputs(0))))
}

private object OutputDecoder {

  /** Spark's own converter, except for arrays of numbers, whose every element it would box. */
  private def converterFor(dataType: DataType): Any => Any = dataType match {
    case ArrayType(step: ArrayType, _) =>
      val convertStep = converterFor(step)
      steps => new GenericArrayData(steps.asInstanceOf[Array[Any]].map(convertStep))
    case _ =>
      val general = CatalystTypeConverters.createToCatalystConverter(dataType)
      value =>
        value match {
          case floats: Array[Float] => UnsafeArrayData.fromPrimitiveArray(floats)
          case doubles: Array[Double] => UnsafeArrayData.fromPrimitiveArray(doubles)
          case _ => general(value)
        }
  }
}
