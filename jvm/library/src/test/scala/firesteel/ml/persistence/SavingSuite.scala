package firesteel.ml.persistence

import java.io.File
import java.nio.file.{Files, Paths}

import org.apache.spark.ml.param.ParamMap

import firesteel.SparkSuite
import firesteel.ml.{NetworkClassificationModel, NetworkClassifier}
import firesteel.nn.io.NetworkWeights

/** Saving is atomic: whenever it fails, a whole copy can still be loaded. */
class SavingSuite extends SparkSuite {
  private lazy val models = Seq(1L, 2L).map(adam().setSeed(_).setMaxIter(0).fit(blobs(20)))

  /**
   * Fails a save at each of its file system operations in turn. `save` and `load` number the
   * earlier copy 0 and the later copy 1.
   */
  private def survives(save: (Int, String) => Unit)(load: String => Int): Unit =
    for (crash <- Seq(false, true)) {
      def meetsFault(at: Int): Boolean = {
        val folder = newPath()
        val path = s"faulty:$folder/a:b"
        save(0, path)
        val met = FaultyFileSystem.failing(at, crash)(save(1, path))
        assert(load(path) == 1 || (met && load(path) == 0), s"at change $at")
        if (!crash) assert(new File(folder).list.forall(!_.endsWith(".part")))
        save(1, path)
        assert(load(path) == 1 && new File(folder).list.forall(!_.endsWith(".replaced")))
        met
      }
      val faults = Iterator.from(1).takeWhile(meetsFault).length
      info(s"$faults faults")
      assert(faults >= 5)
    }

  test("a failure while overwriting a model leaves the earlier one or the later one") {
    survives(models(_).write.overwrite().save(_)) { path =>
      models.map(bits).indexOf(bits(NetworkClassificationModel.load(path)))
    }
  }

  test("a failure while overwriting an estimator leaves the earlier one or the later one") {
    survives((which, path) => adam().setMaxIter(which).write.overwrite().save(path)) { path =>
      NetworkClassifier.load(path).getMaxIter
    }
  }

  test("a failure in saveWeights leaves a whole file, and it never replaces a folder") {
    survives(models(_).saveWeights(_)) { path =>
      val read = WeightFiles.read(spark, path)(NetworkWeights.read(_, models.head.spec.plan.graph))
      models.map(bits).indexOf(read.weights.toDoubles.toVector)
    }
    val path = saved(models.head.copy(ParamMap.empty))
    assertRefused("is a folder")(models.last.saveWeights(path))
    assert(bits(NetworkClassificationModel.load(path)) == bits(models.head))
  }

  test("a user's file with a name like our temporary ones is not deleted, read or in the way") {
    val saves = Seq[(Int, String) => Unit](
      models(_).saveWeights(_),
      (which, path) =>
        if (which == 0) models(0).save(path) else models(1).write.overwrite().save(path))
    for (save <- saves) {
      val folder = newPath()
      val neighbours = Seq("w.replaced", "w.part", "w.old.part")
      for (name <- neighbours) models.head.save(s"$folder/$name")
      assertRefused("no metadata folder")(NetworkClassificationModel.load(s"$folder/w"))
      for (which <- 0 to 1) save(which, s"$folder/w")
      assert(new File(folder).list.toSet == neighbours.toSet + "w")
      for (name <- neighbours) {
        assert(bits(NetworkClassificationModel.load(s"$folder/$name")) == bits(models.head))
      }
    }
  }

  test("every file is synced before a rename makes it the one that counts") {
    def changes(save: String => Any): String = {
      val seen = new StringBuffer
      FaultyFileSystem.before = change => if (change != "delete") seen.append(s"$change ")
      try save(s"faulty:${newPath()}")
      finally FaultyFileSystem.before = _ => ()
      seen.toString.replaceAll("(write )+", "write ").trim
    }
    assert(changes(models.head.save(_)) == "create write hsync create write hsync rename")
    assert(changes(models.head.saveWeights(_)) == "create write hsync rename")
    val checkpointed = changes(adam().setMaxIter(1).setCheckpointPath(_).fit(blobs(20)))
    assert(checkpointed == "create write hsync rename")
  }

  test("no digit of the metadata can change unnoticed") {
    val path = saved(adam().setLabelCol("ярлык"))
    val file = Paths.get(path, "metadata", "part-00000")
    val line = Files.readAllBytes(file)
    assert(new String(line, "ISO-8859-1").contains("metadataCrc32c"))
    assert(NetworkClassifier.load(path).getLabelCol == "ярлык")
    for (at <- line.indices if line(at).toChar.isDigit) {
      Files.write(file, line.updated(at, (line(at) ^ 1).toByte))
      // A changed digit in the field's own name removes the checksum, which is allowed.
      val nameAt = new String(line, "ISO-8859-1").indexOf("metadataCrc32c")
      if (at < nameAt || at >= nameAt + "metadataCrc32c".length) {
        assertRefused("Cannot load")(NetworkClassifier.load(path))
      }
    }
  }

  test("a model whose params no longer describe its weights is not saved") {
    val model = ours().setMaxIter(1).fit(blobs(20))
    assertRefused("Do not change the params")(saved(model.copy(ParamMap(model.layers -> Array(
      6,
      3)))))
  }
}
