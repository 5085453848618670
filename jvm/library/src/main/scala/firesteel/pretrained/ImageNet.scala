package firesteel.pretrained

import firesteel.Json
import firesteel.pretrained.families.TimmFamily
import firesteel.pretrained.files.ModelFiles

/**
 * Supplies the names of ImageNet's classes, which timm keeps in its code and not in a model's
 * files.
 */
private[firesteel] object ImageNet {
  val Classes: Int = 1000

  /** The bundled file has each class's synset, short name and full name. timm uses the full name. */
  private lazy val names: Array[String] = Json.mapper
    .readValue(getClass.getResourceAsStream("imagenet.json"), classOf[Array[Array[String]]])
    .map(_.last)

  /** Adds the names to a timm model that has 1,000 unnamed classes, as `transformers` does. */
  def withClassNames(modelSpec: ImageModelSpec): ImageModelSpec = {
    val config = modelSpec.family.config
    val isNameless = modelSpec.family.isInstanceOf[TimmFamily] &&
      config.index("num_classes", 0) == Classes && !Seq("label_names", "labels").exists(config.has)
    if (!isNameless) modelSpec
    else
      new ImageModelSpec(modelSpec.files.edited(ModelFiles.ConfigJson)(_.putPOJO(
        "label_names",
        names)))
  }
}
