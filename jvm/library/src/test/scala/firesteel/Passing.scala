package firesteel

import firesteel.nn._

/** A layer that passes rows on unchanged, for tests that watch or disturb a fit. */
abstract class Passing extends Layer {
  def forward(input: DenseTensor, training: Boolean): Unit = ()
  def backward(gradient: DenseTensor): DenseTensor = gradient

  override def outputShape(input: Shape): Shape = input
  override def createModel(context: LayerContext): LayerModel = new LayerModel {
    override def forward(input: Tensor, output: Tensor, training: Boolean): Unit = {
      Passing.this.forward(input.toDense, training)
      output.assign(input)
    }
    override def backward(
        input: Tensor,
        output: Tensor,
        gradient: Tensor,
        wanted: Option[Tensor]): Unit =
      wanted.foreach(_.assign(Passing.this.backward(gradient.toDense)))
  }
}
