package firesteel

import java.io.File
import java.nio.charset.StandardCharsets.ISO_8859_1
import java.util.zip.ZipFile

import scala.collection.mutable

import org.apache.commons.io.FileUtils
import org.apache.xbean.asm9.{ClassReader, ClassVisitor, Opcodes}

/** Holds the direction of dependence, as the compiled classes show it. */
class ArchitectureSuite extends Suite {

  /** A folder may use its own classes, and those of the levels before its own. */
  private val levels = Seq(
    "bridge",
    "",
    "nn/tensors",
    "nn/plan",
    "nn/runtime",
    "nn/layers",
    "nn/containers",
    "nn/io",
    "nn",
    "models data task",
    "objective train/transfer",
    "train/checkpoint ml/scoring ml/persistence",
    "train ml/operator",
    "train/fullbatch train/rounds",
    "tabular/statistics",
    "tabular/encoding",
    "tabular pretrained/files",
    "pretrained/families",
    "pretrained",
    "ml/params",
    "ml",
    "ml/classification ml/regression",
    "tabular/stages pretrained/stages belief",
    "connect")
  private val levelOf = levels.indices.flatMap(at => levels(at).split(' ').map(_ -> at)).toMap

  private lazy val folderOfSource: Map[String, String] = {
    val main = new File("jvm/library/src/main")
    val files = FileUtils.listFiles(main, Array("scala"), true).toArray(Array.empty[File])
    val folders = files.filter(_.getPath.contains("/firesteel/")).map { file =>
      file.getName -> file.getParent.replaceFirst(".*?/firesteel/?", "")
    }
    assert(folders.map(_._1).distinct.length == folders.length, "A class names only its file.")
    folders.toMap + ("Build.java" -> "bridge")
  }

  private lazy val classes: Map[String, Compiled] = using(new ZipFile(Jvm.jar)) { jar =>
    val found = mutable.Map.empty[String, Compiled]
    jar.stream.filter(_.getName.matches("firesteel/.*\\.class")).forEach { entry =>
      val compiled = Compiled(jar.getInputStream(entry).readAllBytes())
      found(compiled.name) = compiled
    }
    found.toMap
  }

  private def folder(name: String) = folderOfSource(classes(name).source)

  private def uses(holds: (String, String) => Boolean): Seq[String] = {
    val all = for {
      user <- classes.values.toSeq
      used <- user.mentions if classes.contains(used) && holds(user.name, used)
    } yield s"${user.source} uses ${classes(used).source}"
    all.distinct.sorted
  }

  test("every folder depends only on those below it") {
    assert(folderOfSource.values.toSet == levelOf.keySet)
    def climbs(user: String, used: String) =
      folder(user) != folder(used) && levelOf(folder(user)) <= levelOf(folder(used))
    assert(uses(climbs) == Nil)
    assert(
      uses((user, used) => climbs(used, user)).contains("Trainer.scala uses Checkpoints.scala"))
  }

  test("the trainer knows no layer and no container") {
    val ofModules = Set("nn/layers", "nn/containers")
    def knows(prefix: String) =
      uses((user, used) => folder(user).startsWith(prefix) && ofModules(folder(used)))
    assert(knows("train") == Nil)
    assert(knows("models").nonEmpty)
  }

  test("a class is in its folder's package, or in the public package that users import") {
    def packageOf(name: String) = name.take(name.lastIndexOf('/')).stripPrefix("firesteel")
    val elsewhere = classes.keySet.filter(name => packageOf(name).stripPrefix("/") != folder(name))
    val publicPackages = Map(
      "/ml" -> "ml/classification ml/regression tabular/stages pretrained/stages belief",
      "/nn" -> "nn/layers nn/containers nn/tensors")
    assert(elsewhere.groupBy(packageOf).map { case (name, members) =>
      name -> members.map(folder)
    } ==
      publicPackages.map { case (name, folders) => name -> folders.split(' ').toSet })
  }
}

/** A class, its source file, and the classes of Firesteel that its constants name. */
private final case class Compiled(name: String, source: String, mentions: Set[String])

private object Compiled {
  def apply(bytes: Array[Byte]): Compiled = {
    val reader = new ClassReader(bytes)
    var source = ""
    val visitor = new ClassVisitor(Opcodes.ASM9) {
      override def visitSource(file: String, debug: String): Unit = source = file
    }
    reader.accept(visitor, ClassReader.SKIP_CODE)
    val names = """firesteel/[\w/$]+""".r.findAllIn(new String(bytes, ISO_8859_1))
    Compiled(reader.getClassName, source, names.toSet)
  }
}
