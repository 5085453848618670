package firesteel.nn

import firesteel.nn.plan.{SequenceMode, Operator, Scope, Signature, Wire}
import firesteel.nn.tensors.Kernel

/**
 * Self-attention, in which each step of a sequence attends to all steps of its own row. The
 * parameters are PyTorch's: `in_proj_weight`, `in_proj_bias`, `out_proj.weight` and
 * `out_proj.bias`.
 *
 * @param dropout the probability with which training drops an attention weight
 */
final case class MultiheadAttention(heads: Int, dropout: Double = 0.0, bias: Boolean = true)
    extends SelfAttention

/**
 * Self-attention with a relative position bias, as in MPNet. Each head adds a learned value to a
 * score, chosen by the bucket that the distance between the two steps falls into.
 *
 * @param biasPath the name of that parameter's module; layers with the same path share it
 */
private[firesteel] final case class DistanceAttention(
    heads: Int,
    dropout: Double,
    buckets: Int,
    biasPath: String)
    extends SelfAttention {
  override def bias: Boolean = true

  private[nn] override def attentionSignature(step: Shape): Signature = {
    val plain = super.attentionSignature(step)
    plain.copy(
      kernel = plain.kernel.map(_.sizes("buckets" -> buckets)),
      parameters = Seq(Parameter("weight", Shape(buckets, heads), Init.constant(0))),
      sharedAs = Some(biasPath))
  }
}

/**
 * Computes only the first step of what [[MultiheadAttention]] gives. It is the last attention of a
 * model that reads only its first token, and saves projecting the other steps.
 */
private[firesteel] final case class FirstStepAttention(heads: Int, dropout: Double)
    extends SelfAttention {
  override def bias: Boolean = true

  private[nn] override def beforeOutput: Seq[Operator] = {
    def withProjection(step: Shape): Signature = attentionSignature(step).copy(
      kernel = Some(nativeKernel(step).copy(kind = "firstAttention")),
      parameters = inputProjection(step).parameters)
    Seq(new Part("MultiheadAttention", SequenceMode.Pools, withProjection))
  }
}

/**
 * The base of the attention layers. One runs as three operators: the input projection, the
 * attention itself and the output projection. So the projections are fused and quantised as any
 * `Linear` is.
 */
sealed abstract class SelfAttention private[nn] () extends NativeLayer {
  def heads: Int
  def dropout: Double
  def bias: Boolean

  require(heads > 0, s"MultiheadAttention needs heads above 0, but got $heads.")
  require(
    dropout >= 0 && dropout < 1,
    s"MultiheadAttention needs dropout from 0 to under 1, but got $dropout.")

  final override def outputShape(input: Shape): Shape = {
    require(input.size % heads == 0, s"Its $heads heads must divide the size of a step.")
    input
  }

  final override def parameters(input: Shape): Seq[Parameter] =
    inputProjection(input).parameters ++
      outputProjection(input).parameters.map(found => found.copy(name = s"out_proj.${found.name}"))

  private[nn] final override def nativeKernel(input: Shape): Kernel =
    Kernel("attention").sizes("width" -> input.size, "heads" -> heads).reals("dropout" -> dropout)

  private[nn] final override def addTo(scope: Scope, inputs: Seq[Wire]): Seq[Wire] = {
    val attended = beforeOutput.foldLeft(inputs)((wires, part) => Seq(scope.add(part, wires)))
    val projection = new Part("Linear", SequenceMode.Passes, outputProjection)
    scope.child("out_proj")(inner => Seq(inner.add(projection, attended)))
  }

  /** The operators before the output projection. */
  private[nn] def beforeOutput: Seq[Operator] = Seq(
    new Part("Linear", SequenceMode.Passes, inputProjection),
    new Part(
      "MultiheadAttention",
      SequenceMode.Reads,
      projected => attentionSignature(Shape(projected.size / 3))))

  /** The attention alone, without its projections. `step` is the shape of one token's vector. */
  private[nn] def attentionSignature(step: Shape): Signature =
    Signature(step, Some(nativeKernel(step)), random = dropout > 0, maxSteps = 1 << 15)

  /** Gives queries, keys and values side by side. Its weights start as PyTorch's do (Xavier). */
  private[nn] final def inputProjection(step: Shape): Signature = {
    val linear = Linear(Tensor.length(3, outputShape(step).size), bias).signature(step)
    val inits = Seq(Init.uniform(math.sqrt(1.5 / step.size)), Init.constant(0))
    linear.copy(parameters = linear.parameters.zip(inits).map { case (parameter, init) =>
      Parameter(s"in_proj_${parameter.name}", parameter.shape, init)
    })
  }

  private def outputProjection(step: Shape): Signature = {
    val linear = Linear(step.size, bias).signature(step)
    val biases = linear.parameters.tail.map(_.copy(init = Init.constant(0)))
    linear.copy(parameters = linear.parameters.head +: biases)
  }
}
