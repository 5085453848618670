package firesteel.nn.plan

import firesteel.nn.tensors.Kernel

/**
 * A chain of layers that one kernel can run, which saves passes over memory. [[Fusion]] matches
 * these against a network.
 *
 * @param kernel that kernel's name in `native/layers/registry.rs`
 * @param first the kind of the chain's first layer
 * @param rest the layers that follow the first
 * @param firstPrefix what is put before the names of that layer's options, where they would clash
 */
private[nn] final case class FusionPattern(
    kernel: String,
    first: String,
    rest: Seq[FusionPattern.Next],
    inferenceOnly: Boolean = false,
    firstPrefix: String = "")

private[nn] object FusionPattern {

  /** A layer, `next`, that may extend a chain, because it reads the last layer of `matched`. */
  final case class Candidate(matched: List[Node], next: Node, training: Boolean) {

    /** The options with which `next` joins another kernel, if it is of this kind. */
    def fusedAs(kind: String): Option[Kernel] = next.signature.fusedAs.filter(_.kind == kind)
  }

  /** One link of a chain. It gives the options that a layer adds, or `None` if it does not fit. */
  final case class Next(options: Candidate => Option[Kernel], optional: Boolean = false)

  private val anyActivation: Next = Next(
    at => at.fusedAs(Fusion.Activation).orElse(at.fusedAs(Fusion.Curve).filter(_ => !at.training)),
    optional = true)

  /** The kernel reads both layers' weights as one slice, so they must be adjacent nodes. */
  private val batchNorm: Next =
    Next(at => at.fusedAs(Fusion.BatchNorm).filter(_ => at.next.index == at.matched.head.index + 1))

  /**
   * Matches a sum whose other term is ready before the chain starts. A chain that reads the
   * network's input is left alone, because that input may be sparse.
   */
  private val residual: Next = Next { case Candidate(matched, sum, _) =>
    val isReady = sum.sources.filter(_ != matched.last.wire).forall {
      case Wire.FromNode(index) => index < matched.head.index
      case _ => true
    }
    val readsLayers = matched.head.sources.forall(_.isInstanceOf[Wire.FromNode])
    val fits = sum.runs(Fusion.Sum) && sum.sources.length == 2 && isReady && readsLayers
    if (fits) Some(Kernel(Fusion.Sum)) else None
  }

  private val layerNorm: Next = Next(_.fusedAs(Fusion.LayerNorm))
  private val conv: Next = Next(_.next.signature.kernel.filter(_.kind == Fusion.Conv))

  private def maxPool(prefix: String): Next =
    Next(_.fusedAs(Fusion.MaxPool).map(_.prefixed(prefix)))

  private def forInference(kernel: String, first: String, rest: Next*): FusionPattern =
    FusionPattern(kernel, first, rest, inferenceOnly = true)

  /** The patterns, in order of preference. */
  val all: List[FusionPattern] = List(
    forInference("residualFoldedConv", Fusion.Conv, batchNorm, residual, anyActivation),
    forInference("residualConv", Fusion.Conv, residual, anyActivation),
    forInference("foldedConv", Fusion.Conv, batchNorm, anyActivation),
    forInference("pooledConv", Fusion.Conv, anyActivation, maxPool("pool.")),
    forInference("residualLinear", Fusion.Linear, residual, anyActivation),
    forInference("foldedLinear", Fusion.Linear, batchNorm, anyActivation),
    FusionPattern("residualBatchNorm", Fusion.BatchNorm, Seq(residual, anyActivation)),
    FusionPattern("pooledBatchNorm", Fusion.BatchNorm, Seq(anyActivation, maxPool(""))),
    FusionPattern("averagedConv", Fusion.AvgPool, Seq(conv, anyActivation), firstPrefix = "pool."),
    FusionPattern("residualLayerNorm", Fusion.Sum, Seq(layerNorm)))

  /** A layer's own kernel, which may still end in an activation. */
  def unfused(kind: String): FusionPattern =
    FusionPattern(kind, kind, if (kind == Fusion.Activation) Nil else Seq(anyActivation))
}
