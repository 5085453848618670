package firesteel.pretrained

import firesteel.pretrained.files.ModelFiles

/**
 * Updates the model files in a stage that was saved in format 2, so that it gives the outputs that
 * it gave.
 *
 * A stage's files are checked and resolved only when the model is first read, but two of their keys
 * are read on every load. Format 2 ignored both, so they are set to the behaviour that it had: no
 * regression head, and token type ids for every pair.
 */
private[firesteel] object Format2Upgrade {
  def upgraded(files: ModelFiles): ModelFiles = {
    val classifying =
      if (!Head.isRegression(files.json(ModelFiles.ConfigJson))) files
      else files.edited(ModelFiles.ConfigJson)(_.remove("problem_type"))
    if (!files.has(TokenizerFiles.TokenizerJson)) classifying
    else classifying.edited(TokenizerFiles.Settings)(TokenizerFiles.putInputNames(
      _,
      withTypeIds = true))
  }
}
