package firesteel.nn.io

import firesteel.{models, Passing, Suite}
import firesteel.ml.Uphill
import firesteel.nn._

class ModuleJsonSuite extends Suite {
  test("every kind of module comes back equal") {
    val others = Sum(
      Conv2d(4, (1, 3), (2, 1), (0, 1), (1, 2), 2, bias = false).named("é \"\n"),
      AvgPool2d(3, countIncludePad = false),
      LeakyReLU(-1e-300),
      Sum(SiLU(), Mish(), SELU()),
      Concat(GELU(), Softmax(), Sigmoid(), Tanh(), Identity(), Square(), Uphill),
      Graph(Graph.concat(Graph.input, Graph.input), Graph.input),
      Optioned("a", Long.MaxValue, 0.1f, Shape(1, 2)))
    val all = Seq(
      models.lenet(3, batchNorm = true, Moments.Batches),
      models.alexnet(),
      models.googlenetV2(),
      models.resnet18(),
      others)
    for (module <- all) assert(ModuleJson.decode(ModuleJson.encode(module)) == module)
  }

  test("the format is fixed, and an absent option takes its default") {
    val text =
      """{"type":"Sequential","modules":[{"name":"fc","type":"Linear","options":{"outputs":2,"bias":true}}]}"""
    assert(ModuleJson.encode(Sequential(Linear(2).named("fc"))) == text)
    assert(
      ModuleJson.decode("""{"type":"MaxPool2d","options":{"kernel":[2,3]}}""") == MaxPool2d((2, 3)))
  }

  test("a padding index is saved only when it is set, and null leaves it unset") {
    def text(more: String) = s"""{"type":"Embedding","options":{"count":5,"width":2$more}}"""
    val padded = Embedding(5, 2).withPaddingIndex(3)
    assert(ModuleJson.encode(Embedding(5, 2)) == text(""))
    assert(ModuleJson.encode(padded) == text(""","paddingIndex":3"""))
    assert(ModuleJson.decode(ModuleJson.encode(padded)) == Embedding(5, 2, Some(3)))
    assert(ModuleJson.decode(text(""","paddingIndex":null""")) == Embedding(5, 2))
    assertRefused("paddingIndex cannot be 1.5")(ModuleJson.decode(text(""","paddingIndex":1.5""")))
    assertRefused("paddingIndex from 0 to 4")(ModuleJson.decode(text(""","paddingIndex":-1""")))
  }

  test("a description that is damaged, or names anything but a layer, is refused") {
    val cases = Seq(
      """{"class":"java.io.File","options":{"pathname":"a"}}""" -> "not a Layer",
      """{"type":"Shape"}""" -> "not a Layer",
      """{"type":"Attention"}""" -> "not on the class path",
      """{"type":"NativeLayer"}""" -> "cannot be saved or loaded",
      """{"type":"Linear"}""" -> "lacks its outputs",
      """{"type":"Linear","options":{"outputs":1.5}}""" -> "outputs cannot be 1.5",
      """{"type":"Linear","options":{"outputs":"1"}}""" -> "outputs cannot be \"1\"",
      """{"type":"Linear","options":{"outputs":null}}""" -> "outputs cannot be null",
      """{"type":"Linear","options":{"outputs":0}}""" -> "above 0",
      """{"type":"Linear","options":{"outputs":1,"rank":2}}""" -> "no option 'rank'",
      """{"type":"Graph","modules":[{"type":"ReLU"}],"sources":[[1]],"outputs":[1]}""" ->
        "come before",
      """{"type":"BatchNorm","Options":{"moments":"batches"}}""" -> "as its 'Options'",
      """{"type":"BatchNorm","options":0}""" -> "0 as its 'options'",
      """{"type":"ReLU","name":null}""" -> "null as its 'name'",
      """{"type":"Graph","modules":[{"type":"ReLU"}],"sources":[[0.5]],"outputs":[1]}""" ->
        "0.5 is no position",
      """{"type":"Sequential"}""" -> "no list",
      """{"type":""" -> "damaged")
    for ((text, fragment) <- cases) assertRefused(fragment)(ModuleJson.decode(text))
  }
}

final case class Optioned(text: String, count: Long, share: Float, shape: Shape) extends Passing
