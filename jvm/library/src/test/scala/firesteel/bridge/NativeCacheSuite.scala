package firesteel.bridge

import firesteel.Firesteel
import firesteel.ml.TextEmbedder
import firesteel.pretrained.PublishedSuite

class NativeCacheSuite extends PublishedSuite {
  test("a published model's native memory stays while the model does, and goes with it") {
    def score(model: TextEmbedder) = model.transform(textRows()).collect().length
    assertNothingLive()
    val kept = TextEmbedder.pretrained(tiny("bert"))
    score(kept)
    val ofOne = (Firesteel.liveHandles, Firesteel.liveBytes)
    assert(ofOne._2 > 0)
    for (_ <- 1 to 3) score(TextEmbedder.pretrained(tiny("bert")))
    eventually {
      System.gc()
      assert((Firesteel.liveHandles, Firesteel.liveBytes) == ofOne)
    }
  }
}
