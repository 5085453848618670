package firesteel.pretrained

import firesteel.Json
import firesteel.pretrained.files.ModelFiles

/** The files with which `sentence-transformers` embeds texts as a `TextEmbedder` does. */
private[firesteel] object SentenceExport {
  import SentenceFiles.{ModulesJson, Prompts, Settings}

  /** The name under which a prompt is written if it is none of the model's own. */
  private val CustomPrompt: String = "custom"

  /**
   * @param length the number of tokens to which texts are truncated
   * @param prompt becomes the default prompt
   */
  def files(modelSpec: TextModelSpec, length: Int, prompt: String): ModelFiles = {
    val family = modelSpec.family
    val exported = modelSpec.exportedFilesFor(length)
      .edited(Settings)(_.put("max_seq_length", length))
      .edited(ModelFiles.ConfigJson) { config =>
        config.putPOJO("architectures", Array(family.backboneName)).put("dtype", "float32")
        config.remove("torch_dtype")
      }
    val withModules =
      if (exported.has(ModulesJson)) exported else withMeanPooling(exported, family.encoder.width)
    withDefaultPrompt(withModules, prompt)
  }

  /** Lists the modules under their older names, which every release of that library reads. */
  private def withMeanPooling(files: ModelFiles, width: Int): ModelFiles = {
    val folder = "1_Pooling"
    val modules = Json.mapper.createArrayNode()
    for (((kind, path), index) <- Seq("Transformer" -> "", "Pooling" -> folder).zipWithIndex) {
      modules.addObject().put("idx", index).put("name", index.toString).put("path", path)
        .put("type", s"sentence_transformers.models.$kind")
    }
    files.updated(ModulesJson, ModelFiles.written(modules))
      .edited(s"$folder/${ModelFiles.ConfigJson}") {
        _.put("word_embedding_dimension", width).put("pooling_mode_mean_tokens", true)
      }
  }

  private def withDefaultPrompt(files: ModelFiles, prompt: String): ModelFiles =
    if (prompt == SentenceModules.prompt(files, None)) files
    else {
      val known = files.jsonOrEmpty(Prompts).within("prompts")
      val name = known.keys.find(known.text(_, "") == prompt).getOrElse(CustomPrompt)
      files.edited(Prompts) { settings =>
        if (prompt.isEmpty) settings.putNull("default_prompt_name")
        else {
          if (!known.node.isObject) settings.putObject("prompts")
          settings.put("default_prompt_name", name).withObject("/prompts").put(name, prompt)
        }
      }
    }
}
