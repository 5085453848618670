package firesteel.pretrained

import firesteel.ml.TextClassifier

class LinearProbeSuite extends PublishedSuite {
  test("a fit that converges to the limit of float's precision logs no failure") {
    val tuner = new TextClassifier().setBaseModel(tiny("bert")).setFrozen(Array("backbone"))
    val endsInFailedSearches = for (count <- Seq(2, 6, 30)) yield {
      val texts = TinyModels.texts
      val rows =
        spark.createDataFrame(Seq.tabulate(count)(row => (texts(row % texts.length), row % 2)))
      var losses = Array.empty[Double]
      var ofBreeze = List.empty[String]
      val ofTrainer = logged("firesteel.train") {
        ofBreeze = logged("breeze") {
          losses = column(tuner.fit(rows.toDF("text", "label").coalesce(1)).summary.history, "loss")
        }
      }
      assert((ofTrainer ++ ofBreeze).filter(_.matches("(WARN|ERROR).*")) == Nil)
      // The rule of tol ends a fit only after 20 iterations.
      losses.length < 20 && losses.takeRight(3).distinct.length == 1
    }
    assert(endsInFailedSearches.contains(true))
  }
}
