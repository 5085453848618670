package firesteel.pretrained

import firesteel.pretrained.files.ModelFiles

/**
 * A saved stage's files were checked and resolved when the model was first read, and are not again.
 * Format 2 ignored two keys that are read on each load, so those are set to what it did.
 */
private[firesteel] object Format2 {
  def upgraded(files: ModelFiles): ModelFiles = {
    val classifying =
      if (!Head.isRegression(files.json(ModelFiles.Main))) files
      else files.edited(ModelFiles.Main)(_.remove("problem_type"))
    if (!files.has(TokenizerFiles.TokenizerJson)) classifying
    else classifying.edited(TokenizerFiles.Settings)(TokenizerFiles.putInputNames(_, withTypeIds = true))
  }
}
