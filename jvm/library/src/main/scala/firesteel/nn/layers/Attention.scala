package firesteel.nn

import firesteel.nn.plan.{OnSteps, Operator, Scope, Signature, Wire}
import firesteel.nn.tensors.Kernel

/**
 * Each step of a sequence attends to all steps of its own row. The parameters are PyTorch's:
 * `in_proj_weight`, `in_proj_bias`, `out_proj.weight` and `out_proj.bias`.
 *
 * @param dropout in training, the probability that a step does not see another
 */
final case class MultiheadAttention(heads: Int, dropout: Double = 0.0, bias: Boolean = true)
    extends SelfAttention

/**
 * With a learned bias of the scores for each head and each bucket of distances, as MPNet has.
 *
 * @param biasPath where that parameter lies; all layers that name one path share it
 */
private[firesteel] final case class DistanceAttention(
    heads: Int,
    dropout: Double,
    buckets: Int,
    biasPath: String)
    extends SelfAttention {
  override def bias: Boolean = true

  private[nn] override def mixing(step: Shape): Signature = {
    val plain = super.mixing(step)
    plain.copy(
      kernel = plain.kernel.map(_.sizes("buckets" -> buckets)),
      parameters = Seq(Parameter("weight", Shape(buckets, heads), Init.constant(0))),
      sharedAs = Some(biasPath))
  }
}

/** Gives only the first step of what [[MultiheadAttention]] gives, and projects no other. */
private[firesteel] final case class FirstStepAttention(heads: Int, dropout: Double)
    extends SelfAttention {
  override def bias: Boolean = true

  private[nn] override def beforeOutput: Seq[Operator] = {
    def whole(step: Shape): Signature = mixing(step).copy(
      kernel = Some(nativeKernel(step).copy(kind = "firstAttention")),
      parameters = projectingIn(step).parameters)
    Seq(new Part("MultiheadAttention", OnSteps.Pools, whole))
  }
}

/** It runs as three operators, so that its projections are fused and quantised as any `Linear` is. */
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
    projectingIn(input).parameters ++
      projectingOut(input).parameters.map(own => own.copy(name = s"out_proj.${own.name}"))

  private[nn] final override def nativeKernel(input: Shape): Kernel =
    Kernel("attention").sizes("width" -> input.size, "heads" -> heads).reals("dropout" -> dropout)

  private[nn] final override def addTo(scope: Scope, inputs: Seq[Wire]): Seq[Wire] = {
    val mixed = beforeOutput.foldLeft(inputs)((wires, part) => Seq(scope.add(part, wires)))
    val projection = new Part("Linear", OnSteps.Passes, projectingOut)
    scope.child("out_proj")(inner => Seq(inner.add(projection, mixed)))
  }

  private[nn] def beforeOutput: Seq[Operator] = Seq(
    new Part("Linear", OnSteps.Passes, projectingIn),
    new Part("MultiheadAttention", OnSteps.Reads, all => mixing(Shape(all.size / 3))))

  private[nn] def mixing(step: Shape): Signature =
    Signature(step, Some(nativeKernel(step)), random = dropout > 0, maxSteps = 1 << 15)

  private[nn] final def projectingIn(step: Shape): Signature = {
    val own = Linear(Tensor.length(3, outputShape(step).size), bias).signature(step)
    val inits = Seq(Init.uniform(math.sqrt(1.5 / step.size)), Init.constant(0))
    own.copy(parameters = own.parameters.zip(inits).map { case (parameter, init) =>
      Parameter(s"in_proj_${parameter.name}", parameter.shape, init)
    })
  }

  private def projectingOut(step: Shape): Signature = {
    val own = Linear(step.size, bias).signature(step)
    val biases = own.parameters.tail.map(_.copy(init = Init.constant(0)))
    own.copy(parameters = own.parameters.head +: biases)
  }
}
