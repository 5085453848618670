package firesteel.nn

import scala.util.Random

import manual.current.WritingALossPage.FocalLoss

/** Losses that users write, on a running network. The focal loss is the manual's own. */
class CustomLossSuite extends NetworkChecks {

  /** The sum that `backward` returns and its gradient, for a network that passes its input on. */
  private def backward(loss: Loss, outputs: DenseTensor, targets: Tensor, weights: Array[Double]) =
    using(Network(Dropout(0), outputs.shape, Precision.Double, inputGradient = true)) { network =>
      network.forward(outputs, training = true)
      (network.backward(loss, targets, weights), network.inputGradient.values)
    }

  test("the manual's focal loss follows its definition, and finite differences of that") {
    for (seed <- 1 to 8; gamma <- Seq(0.0, 0.5, 2.0)) {
      val random = new Random(seed)
      val (rows, classes) = (1 + random.nextInt(5), 2 + random.nextInt(5))
      val logits = randomTensor(random, rows, Shape(classes)).map(_ * 3)
      val labels = Array.fill(rows)(random.nextInt(classes))
      val weights = Array.fill(rows)(random.nextInt(4) / 2.0 + 0.1)
      def reference(all: Array[Double]) = all.grouped(classes).zipWithIndex.map { case (z, row) =>
        val p = math.exp(z(labels(row))) / z.map(math.exp).sum
        -weights(row) * math.pow(1 - p, gamma) * math.log(p)
      }.sum
      val differences = Array.tabulate(rows * classes) { i =>
        def at(shift: Double) = reference(logits.values.updated(i, logits.values(i) + shift))
        (at(1e-5) - at(-1e-5)) / 2e-5
      }
      val (sum, gradient) =
        backward(FocalLoss(gamma), logits, IdTensor(rows, Shape(1), labels), weights)
      assertClose(Array(sum), Array(reference(logits.values)), 1e-9)
      assertClose(gradient, differences, 1e-6)
    }
  }

  test("the focal loss stays finite where a class is certain, rightly or wrongly") {
    val logits = DenseTensor(2, Shape(2), Array(900, -900, 900, -900))
    val (sum, gradient) =
      backward(FocalLoss(0.5), logits, DenseTensor(2, Shape(1), Array(0, 1)), Array(1, 1))
    assert(sum == 1800 && gradient.toSeq == Seq[Double](0, 0, 1, -1))
  }

  test("each built-in loss's value and gradient are those of its kernel") {
    val random = new Random(3)
    def targets(shape: Shape)(draw: => Double) = DenseTensor.zeros(5, shape).map(_ => draw)
    val image = Shape(2, 3, 2)
    val cases = Seq[(Loss, Shape, DenseTensor)](
      (Loss.SquaredError, image, targets(image)(random.nextGaussian())),
      (Loss.AbsoluteError, image, targets(image)(random.nextGaussian())),
      (Loss.Huber(0.7), image, targets(image)(random.nextGaussian())),
      (Loss.CrossEntropy, Shape(3), targets(Shape(1))(random.nextInt(3).toDouble)),
      (
        Loss.crossEntropy(0.2, Seq(1, 2, 5)),
        Shape(3),
        targets(Shape(1))(random.nextInt(3).toDouble)),
      (
        Loss.binaryCrossEntropy(0.2, Seq(1, 2, 5)),
        Shape(3),
        targets(Shape(3))(random.nextDouble())))
    for ((loss, shape, wanted) <- cases) withClue(s"$loss: ") {
      val (outputs, weights) = (randomTensor(random, 5, shape), Array.fill(5)(random.nextDouble()))
      val (expectedSum, expectedGradient) = backward(loss, outputs, wanted, weights)
      val (sum, gradient) = backward(new InJvm(loss), outputs, wanted, weights)
      assertClose(Array(sum), Array(expectedSum), 1e-12)
      assertClose(gradient, expectedGradient, 1e-12)
    }
  }

  test("a faulty loss is named, with what it did") {
    val outputs = DenseTensor(1, Shape(2), Array(1, 2))
    def run(fault: String) = backward(Faulty(fault), outputs, outputs.map(_ + 2), Array(1))
    assertRefused("Faulty(throws) failed", "on purpose")(run("throws"))
    assertRefused("Faulty(short)", "gradient of 1 values", "2 outputs")(run("short"))
    assertRefused("Faulty(null)", "gradient of 0 values")(run("null"))
    assertRefused("value NaN", "output [1.0, 2.0]", "target [3.0, 4.0]")(run("nanValue"))
    assertRefused("gradient [NaN, NaN]", "output [1.0, 2.0]")(run("nanGradient"))
    assertRefused("shape [2]", "targetShape")(
      backward(Faulty(""), outputs, DenseTensor.zeros(1, Shape(1)), Array(1)))
    assertRefused("class index from 0 to 1", "2.0")(
      backward(FocalLoss(2), outputs, DenseTensor(1, Shape(1), Array(2)), Array(1)))
  }

  test("a loss may overwrite its arguments, and never sees a row without weight or with a NaN") {
    val outputs = DenseTensor(1, Shape(2), Array(1, 2))
    val zeros = outputs.map(_ => 0)
    val (sum, gradient) = backward(Faulty("overwrites"), outputs, zeros, Array(1))
    assert(sum == 2.5 && gradient.toSeq == Seq(1.0, 2.0))
    assert(backward(Faulty("throws"), outputs, zeros, Array(0))._1 == 0)
    assert(backward(Faulty("throws"), outputs.map(_ => Double.NaN), zeros, Array(1))._1.isNaN)
  }

  test("an overflow gives an infinite loss, in the value or in a float's gradient") {
    for (logRate <- Seq(100.0, 1000.0)) using(Network(Dropout(0), Shape(1))) { network =>
      network.forward(DenseTensor(1, Shape(1), Array(logRate)), training = true)
      assert(network.backward(Poisson, DenseTensor.zeros(1, Shape(1))).isPosInfinity)
    }
  }

  test("a loss comes back from its JSON, and anything else is refused") {
    val text = """{"class":"firesteel.nn.Faulty","options":{"fault":"a","scale":1.0}}"""
    assert(LossJson.encode(Faulty("a")) == text)
    assert(LossJson.decode(text.replace(""","scale":1.0""", "")) == Faulty("a"))
    assert(LossJson.decode(LossJson.encode(Poisson)) == Poisson)
    def decode(name: String) = LossJson.decode(s"""{"class":"$name","options":{}}""")
    assertRefused("loss 'com.example.Gone'", "not on the class path")(decode("com.example.Gone"))
    assertRefused("is not a Loss")(decode("java.io.File"))
    assertRefused("no option 'fualt'")(LossJson.decode(text.replace("fault", "fualt")))
    assertRefused("needs a class and options")(LossJson.decode("[]"))
    assertRefused("loss firesteel.nn.InJvm cannot be saved")(LossJson.encode(new InJvm(Poisson)))
  }
}

/** Makes a network call another loss's `value` and `gradient`. It cannot be saved. */
final class InJvm(loss: Loss) extends Loss {
  override def targetShape(output: Shape) = loss.targetShape(output)
  override def value(output: Array[Double], target: Array[Double]) = loss.value(output, target)
  override def gradient(output: Array[Double], target: Array[Double]) =
    loss.gradient(output, target)
}

/** The negative log-likelihood of a count, less a constant, for an output that is a log rate. */
case object Poisson extends Loss {
  override def value(output: Array[Double], target: Array[Double]) =
    math.exp(output(0)) - target(0) * output(0)
  override def gradient(output: Array[Double], target: Array[Double]) =
    Array(math.exp(output(0)) - target(0))
}

/** The squared error, with one of the mistakes that a user might make. */
final case class Faulty(fault: String, scale: Double = 1.0) extends Loss {
  override def value(output: Array[Double], target: Array[Double]) = {
    if (fault == "throws") throw new IllegalStateException("on purpose")
    val result = if (fault == "nanValue") Double.NaN else Loss.SquaredError.value(output, target)
    if (fault == "overwrites") java.util.Arrays.fill(output, 7.0)
    result
  }

  override def gradient(output: Array[Double], target: Array[Double]) = fault match {
    case "short" => Array(0.0)
    case "null" => null
    case "nanGradient" => output.map(_ => Double.NaN)
    case _ => Loss.SquaredError.gradient(output, target)
  }

  override def toString = s"Faulty($fault)"
}
