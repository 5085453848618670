package firesteel.train.checkpoint

import java.io.{IOException, OutputStream}
import java.nio.charset.StandardCharsets.UTF_8
import java.util.UUID
import java.util.zip.{CRC32C, CheckedOutputStream}

import scala.util.Try

import org.apache.hadoop.fs.{FileSystem, Path}

import firesteel.DurableFile
import firesteel.nn.io.{Safetensors, SafetensorsReader}
import firesteel.train.transfer.Scratch

/**
 * Reads and writes the checkpoint files of one fit, in a folder on any Hadoop file system.
 *
 * A checkpoint is one numbered safetensors file. It is written under a temporary name and renamed
 * once it is complete, and only then are earlier checkpoints deleted. Other files in the folder are
 * left alone.
 */
private[firesteel] final class Checkpoints(
    path: String,
    files: FileSystem,
    settings: CheckpointSettings) {
  import Checkpoints._

  private val folder = new Path(path)

  /** The number of the latest checkpoint that this fit has read or written. */
  private var newest: Long = 0L

  /** The files of this fit that the next `save` deletes. */
  private var superseded: Seq[Path] = Nil
  private var nextDue: Long = System.nanoTime()

  /**
   * Reads the newest checkpoint, if there is one, into `scratch`. It also creates the folder, so
   * that an unusable path fails before any training.
   */
  def latest(scratch: Scratch): Option[Snapshot] = {
    if (!files.mkdirs(folder)) throw new IOException(s"Cannot make the checkpoint folder '$path'.")
    val all = numbered
    all.lastOption.map { last =>
      newest = last.number
      val earlier = all.init.map(_.file).filter(isOfThisFit)
      val outcome = earlier.lastOption.fold("starts anew") { file =>
        s"resumes from the one before, ${file.getName}"
      }
      val snapshot =
        open(last.file, Some(s"Delete it, and the same call $outcome."))(read(_, scratch))
      superseded = earlier :+ last.file
      snapshot
    }
  }

  /** Whether enough time has passed that another checkpoint keeps saving under 5% of the fit's time. */
  def due: Boolean = System.nanoTime() - nextDue >= 0

  /** Writes the next checkpoint, and then deletes this fit's earlier ones and any partial files. */
  def save(snapshot: Snapshot): Unit = {
    val started = System.nanoTime()
    if (numbered.exists(_.number > newest))
      refuse("another running fit is writing to the same folder")
    newest += 1
    val name = s"checkpoint-$newest.safetensors"
    val partial = new Path(folder, s"$name.${UUID.randomUUID}.part")
    val metadata = Map(
      "formatVersion" -> FormatVersions.last,
      "settings" -> settings.text,
      "crc32c" -> checksum(settings.text, snapshot))
    val complete = new Path(folder, name)
    DurableFile.create(files, partial)(Safetensors.write(_, snapshot.tensors, metadata))
    if (!files.rename(partial, complete)) {
      throw new IOException(
        s"Cannot create the checkpoint '$name' in '$path'. Give each fit its own checkpointPath.")
    }
    val abandoned = listed.filter(file => PartialName.pattern.matcher(file.getName).matches)
    (superseded ++ abandoned).foreach(files.delete(_, false))
    superseded = Seq(complete)
    nextDue = started + IntervalPerSaveTime * (System.nanoTime() - started)
  }

  def refuse(difference: String): Nothing = throw new IllegalArgumentException(
    s"The checkpoint in '$path' is from another fit: $difference. " +
      "Repeat that fit's call to resume it, or give this one a checkpointPath of its own. " +
      "A tuner such as CrossValidator makes many fits, so leave it unset there.")

  /** Opens a file for `use`. `damageAdvice` ends the error message if the file is damaged. */
  private def open[A](file: Path, damageAdvice: Option[String])(use: SafetensorsReader => A): A = {
    val length = files.getFileStatus(file).getLen
    val in = files.open(file)
    try use(new SafetensorsReader(in, length, file.toString, damageAdvice))
    finally in.close()
  }

  /** Whether a checkpoint is readable and has this fit's settings. Only then may it be deleted. */
  private def isOfThisFit(file: Path): Boolean = {
    def savedSettings: Option[String] = open(file, None)(_.metadata("settings"))
    Try(savedSettings.exists(settings.differences(_).isEmpty)).getOrElse(false)
  }

  /** Reads a checkpoint, and refuses it unless its format, checksum and settings are right. */
  private def read(reader: SafetensorsReader, scratch: Scratch): Snapshot = {
    val version = reader.metadata("formatVersion").getOrElse {
      reader.fail("it is not a Firesteel checkpoint. Move it, or use another checkpointPath.")
    }
    if (!FormatVersions.contains(version)) {
      reader.fail(
        s"it has format $version, and this Firesteel reads up to ${FormatVersions.last}. " +
          "Upgrade Firesteel, or use another checkpointPath.")
    }
    val savedSettings = reader.metadata("settings").getOrElse("")
    val snapshot = Snapshot(reader.readAllInto(scratch.zeros))
    if (!reader.metadata("crc32c").contains(checksum(savedSettings, snapshot))) {
      reader.damaged("it is damaged.")
    }
    val differences = settings.differences(savedSettings)
    if (differences.nonEmpty) refuse(differences.mkString("; "))
    snapshot
  }

  private def listed: Seq[Path] = files.listStatus(folder).toSeq.map(_.getPath)

  /** The complete checkpoints in the folder, oldest first. */
  private def numbered: Seq[Numbered] = {
    val complete = listed.flatMap { file =>
      CompleteName.unapplySeq(file.getName).map(groups => Numbered(groups.head.toLong, file))
    }
    complete.sortBy(_.number)
  }
}

private[firesteel] object Checkpoints {

  /**
   * The names of the settings in the newest checkpoint. A damaged checkpoint gives `None` here, and
   * is reported when the fit tries to resume.
   */
  def latestSettings(path: String, files: FileSystem): Option[Set[String]] = {
    val folder = new Checkpoints(path, files, new CheckpointSettings(Map.empty, (_, text) => text))
    Try(folder.open(
      folder.numbered.last.file,
      None)(_.metadata("settings")).map(CheckpointSettings.names))
      .getOrElse(None)
  }

  /** The versions that can be read. Format 2 is format 1 with embedding tables added. */
  private val FormatVersions: Seq[String] = Seq("1", "2")
  private val CompleteName = """checkpoint-(\d{1,18})\.safetensors""".r
  private val PartialName = """checkpoint-\d+\.safetensors\.[-0-9a-f]{36}\.part""".r

  /** The next checkpoint is `due` after this many times as long as the last one took to save. */
  private val IntervalPerSaveTime: Long = 20

  private final case class Numbered(number: Long, file: Path)

  /** The CRC-32C of the settings, each tensor's name and length, and then the tensors' values. */
  private def checksum(settings: String, snapshot: Snapshot): String = {
    val out = new CheckedOutputStream(OutputStream.nullOutputStream, new CRC32C)
    val listed =
      snapshot.tensors.flatMap(_.slices).map(tensor => s"${tensor.name} ${tensor.shape.size}")
    out.write((settings +: listed).mkString("\n").getBytes(UTF_8))
    Safetensors.writeValues(out, snapshot.tensors)
    out.getChecksum.getValue.toString
  }
}
