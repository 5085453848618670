package firesteel.pretrained.files

import java.io.IOException
import java.nio.file.StandardCopyOption.ATOMIC_MOVE
import java.nio.file.{FileAlreadyExistsException, Files, Path}
import java.util.UUID

import scala.util.Try

import org.slf4j.LoggerFactory

import firesteel.Json

/**
 * One repository in the cache that Python's `huggingface_hub` keeps. Others may be using it, so a
 * file appears only when it is whole. It may be read-only, so no record is essential.
 */
private[pretrained] final class HubCache(settings: HubSettings, id: String) {
  private val root: Path = settings.cache.resolve(s"models--${id.replace("/", "--")}")

  /** The commit that this revision last meant, if it has been fetched. */
  def commitOf(revision: String): Option[String] = {
    val named = Try(Files.readString(reference(revision)).trim).getOrElse(revision)
    Some(named).filter(commit => Files.exists(snapshot(commit, ModelFiles.Main)))
  }

  def recordCommit(revision: String, commit: String): Unit = record(reference(revision), commit)

  def snapshot(commit: String): Path = root.resolve("snapshots").resolve(commit)
  def snapshot(commit: String, name: String): Path = within("snapshots", commit, name)

  /** Whether a load has come to its end. Every client fetches the weights last. */
  def isWarm(commit: String): Boolean =
    Option(snapshot(commit).toFile.list()).exists(_.exists(_.endsWith(".safetensors")))

  /**
   * Whether Python's `snapshot_download` seems to have fetched it all. Nothing else wants this
   * file.
   */
  def isWhole(commit: String): Boolean =
    isWarm(commit) && Files.exists(snapshot(commit, ".gitattributes"))

  /** All the commit's files, where Python's `snapshot_download` has listed them. */
  def fileNames(commit: String): Option[String => Boolean] = {
    val file = root.resolve("trees").resolve(s"$commit.json").toFile
    val files = Try(Json.mapper.readTree(file).path("files")).toOption
    files.filter(_.has(ModelFiles.Main)).map(all => name => all.has(name))
  }

  /**
   * Python's marks are empty, and so are those that an earlier release left for any 404. Ours hold
   * a text, by which they are told from those.
   */
  def isSurelyAbsent(commit: String, name: String): Boolean = mark(commit, name).toFile.length > 0

  def wasFoundAbsent(commit: String, name: String): Boolean =
    Files.exists(mark(commit, name)) || wasDeniedTwice(commit, name)

  def wasDeniedTwice(commit: String, name: String): Boolean =
    Files.exists(unconfirmedMark(commit, name))

  /** Whether any program has fetched this file, or marked it as absent. */
  def wasAsked(commit: String, name: String): Boolean =
    Seq(snapshot(commit, name), mark(commit, name)).exists(Files.exists(_))

  def recordAbsent(commit: String, name: String, isSure: Boolean): Unit =
    if (isSure) record(mark(commit, name), "confirmed\n")
    else record(unconfirmedMark(commit, name), "")

  def recordPresent(commit: String, name: String): Unit =
    for (wrong <- Seq(mark(commit, name), unconfirmedMark(commit, name)))
      Try(Files.deleteIfExists(wrong))

  /**
   * Where the file now is: in the snapshot or, if the cache is read-only, in a temporary folder.
   *
   * @param download runs unless there is a blob of this name, and names the one that it has filled
   */
  def store(commit: String, name: String, blobName: String)(download: Path => String): Path = {
    def fetched(blob: Path): Path = if (Files.exists(blob)) blob else writeBeside(blob)(download)
    val link = snapshot(commit, name)
    val expected = root.resolve("blobs").resolve(blobName)
    if (Seq(expected, link).forall(file => canWriteIn(file.getParent))) {
      val blob = fetched(expected)
      if (!Files.exists(link)) Files.deleteIfExists(link) // Its blob was gone.
      if (!settings.usesLinks || !linked(link, blob)) replace(link)(Files.copy(blob, _))
      link
    } else if (Files.exists(expected)) expected
    else {
      LoggerFactory.getLogger("firesteel.ml").warn(
        s"The cache at ${settings.cache} is read-only, so $name of '$id' is kept only until this JVM ends.")
      val temporary = fetched(HubCache.temporaryFolder.resolve(blobName))
      temporary.toFile.deleteOnExit()
      temporary
    }
  }

  private def reference(revision: String): Path = root.resolve("refs").resolve(revision)
  private def mark(commit: String, name: String): Path = within(".no_exist", commit, name)

  /** Out of the sight of Python, which would believe it for good. */
  private def unconfirmedMark(commit: String, name: String): Path =
    within(".no_exist_unconfirmed", commit, name)

  private def within(folder: String, commit: String, name: String): Path =
    root.resolve(folder).resolve(commit).resolve(ModelFolder.checked(id, name))

  private def canWriteIn(folder: Path): Boolean =
    Try(if (!Files.isDirectory(folder))
      Files.createDirectories(folder)).isSuccess && Files.isWritable(folder)

  /** Mounted object stores have no links. */
  private def linked(link: Path, blob: Path): Boolean =
    try {
      Files.createSymbolicLink(link, link.getParent.relativize(blob))
      true
    } catch {
      case _: FileAlreadyExistsException => true
      case _: IOException | _: UnsupportedOperationException => false
    }

  private def record(file: Path, text: String): Unit =
    if (canWriteIn(file.getParent)) Try(replace(file)(Files.writeString(_, text)))

  private def replace(target: Path)(write: Path => Any): Unit = writeBeside(target) { partial =>
    write(partial)
    target.getFileName.toString
  }

  /** `write` gives the name under which the file appears. */
  private def writeBeside(place: Path)(write: Path => String): Path = {
    val partial = place.resolveSibling(s"${UUID.randomUUID}.incomplete")
    try Files.move(partial, place.resolveSibling(write(partial)), ATOMIC_MOVE)
    finally Files.deleteIfExists(partial)
  }
}

private object HubCache {
  private lazy val temporaryFolder: Path = {
    val folder = Files.createTempDirectory("firesteel-hub")
    folder.toFile.deleteOnExit()
    folder
  }
}
