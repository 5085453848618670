package firesteel.pretrained

import firesteel.Json
import firesteel.pretrained.families.TimmFamily
import firesteel.pretrained.files.ModelFiles

/** timm keeps the names of ImageNet's classes in its code, and leaves them out of a model's files. */
private[firesteel] object ImageNet {
  val Classes: Int = 1000

  /** The build bundles each class's synset, short name and full name. timm gives the last. */
  private lazy val names: Array[String] = Json.mapper
    .readValue(getClass.getResourceAsStream("imagenet.json"), classOf[Array[Array[String]]])
    .map(_.last)

  /** As `transformers` does, it takes a model of timm's with 1,000 nameless classes for ImageNet's. */
  def named(blueprint: ImageModelSpec): ImageModelSpec = {
    val config = blueprint.family.config
    val isNameless = blueprint.family.isInstanceOf[TimmFamily] &&
      config.index("num_classes", 0) == Classes && !Seq("label_names", "labels").exists(config.has)
    if (!isNameless) blueprint
    else
      new ImageModelSpec(blueprint.files.edited(ModelFiles.Main)(_.putPOJO("label_names", names)))
  }
}
