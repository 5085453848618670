package firesteel.pretrained.files

import java.io.IOException
import java.nio.file.StandardCopyOption.ATOMIC_MOVE
import java.nio.file.{FileAlreadyExistsException, Files, Path}
import java.util.UUID

import scala.util.Try

import org.slf4j.LoggerFactory

import firesteel.Json

/**
 * One model's folder in the cache that we share with Python's `huggingface_hub`.
 *
 * In that folder, `blobs` holds file contents, `snapshots` links to them by commit and name, `refs`
 * maps revisions to commits, and `.no_exist` has a mark for each file that was found absent. Other
 * processes may be using the cache, so a file appears only once it is complete. It may also be
 * read-only, so a failure to record something is ignored.
 */
private[pretrained] final class HubCache(settings: HubSettings, id: String) {
  private val root: Path = settings.cache.resolve(s"models--${id.replace("/", "--")}")

  /** The commit that this revision last resolved to, if that commit's `config.json` is cached. */
  def commitOf(revision: String): Option[String] = {
    val named = Try(Files.readString(reference(revision)).trim).getOrElse(revision)
    Some(named).filter(commit => Files.exists(snapshot(commit, ModelFiles.ConfigJson)))
  }

  def recordCommit(revision: String, commit: String): Unit = record(reference(revision), commit)

  /** The folder in which a commit's files appear under their own names. */
  def snapshot(commit: String): Path = root.resolve("snapshots").resolve(commit)
  def snapshot(commit: String, name: String): Path = within("snapshots", commit, name)

  /** Whether the weights are cached. Every client fetches them last, so some load has then finished. */
  def hasWeights(commit: String): Boolean =
    Option(snapshot(commit).toFile.list()).exists(_.exists(_.endsWith(".safetensors")))

  /**
   * Whether Python's `snapshot_download` seems to have fetched the whole model. Nothing else
   * fetches `.gitattributes`.
   */
  def hasAllFiles(commit: String): Boolean =
    hasWeights(commit) && Files.exists(snapshot(commit, ".gitattributes"))

  /**
   * A test of whether the commit has a file, if Python's `snapshot_download` has stored its list of
   * files.
   */
  def fileNames(commit: String): Option[String => Boolean] = {
    val file = root.resolve("trees").resolve(s"$commit.json").toFile
    val files = Try(Json.mapper.readTree(file).path("files")).toOption
    files.filter(_.has(ModelFiles.ConfigJson)).map(all => name => all.has(name))
  }

  /**
   * Whether we have confirmed that the file is absent. Our marks have text in them. Python's are
   * empty, as are those that an earlier release of Firesteel left after any 404.
   */
  def isSurelyAbsent(commit: String, name: String): Boolean = mark(commit, name).toFile.length > 0

  /** Whether the file has a mark of any kind, confirmed or not. */
  def wasFoundAbsent(commit: String, name: String): Boolean =
    Files.exists(mark(commit, name)) || wasDeniedTwice(commit, name)

  /** Whether a server has answered 404 twice for this file, without the Hub's error code. */
  def wasDeniedTwice(commit: String, name: String): Boolean =
    Files.exists(unconfirmedMark(commit, name))

  /** Whether any program has fetched this file, or marked it as absent. */
  def wasAsked(commit: String, name: String): Boolean =
    Seq(snapshot(commit, name), mark(commit, name)).exists(Files.exists(_))

  def recordAbsent(commit: String, name: String, isSure: Boolean): Unit =
    if (isSure) record(mark(commit, name), "confirmed\n")
    else record(unconfirmedMark(commit, name), "")

  /** Removes any mark that wrongly says that this file is absent. */
  def recordPresent(commit: String, name: String): Unit =
    for (wrong <- Seq(mark(commit, name), unconfirmedMark(commit, name)))
      Try(Files.deleteIfExists(wrong))

  /**
   * Adds a file to the cache, and returns its path. If the cache is read-only, the file goes to a
   * temporary folder.
   *
   * @param download is called unless the blob exists. It fills the given path, and returns the
   *   blob's final name
   */
  def store(commit: String, name: String, blobName: String)(download: Path => String): Path = {
    def fetched(blob: Path): Path = if (Files.exists(blob)) blob else writeBeside(blob)(download)
    val link = snapshot(commit, name)
    val expected = root.resolve("blobs").resolve(blobName)
    if (Seq(expected, link).forall(file => canWriteIn(file.getParent))) {
      val blob = fetched(expected)
      if (!Files.exists(link)) Files.deleteIfExists(link) // Removes a dangling link.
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

  /** These marks are kept where Python does not look, because it would trust them for ever. */
  private def unconfirmedMark(commit: String, name: String): Path =
    within(".no_exist_unconfirmed", commit, name)

  /** The path of a commit's file under `folder`. It refuses a name that would lead outside it. */
  private def within(folder: String, commit: String, name: String): Path =
    root.resolve(folder).resolve(commit).resolve(ModelFolder.checked(id, name))

  private def canWriteIn(folder: Path): Boolean =
    Try(if (!Files.isDirectory(folder))
      Files.createDirectories(folder)).isSuccess && Files.isWritable(folder)

  /** Tries to make a symbolic link, which fails on a mounted object store. */
  private def linked(link: Path, blob: Path): Boolean =
    try {
      Files.createSymbolicLink(link, link.getParent.relativize(blob))
      true
    } catch {
      case _: FileAlreadyExistsException => true
      case _: IOException | _: UnsupportedOperationException => false
    }

  /** Writes a small file if the cache is writable, and ignores any failure. */
  private def record(file: Path, text: String): Unit =
    if (canWriteIn(file.getParent)) Try(replace(file)(Files.writeString(_, text)))

  /** Creates or replaces `target` atomically, with what `write` puts in a temporary file. */
  private def replace(target: Path)(write: Path => Any): Unit = writeBeside(target) { partial =>
    write(partial)
    target.getFileName.toString
  }

  /**
   * Lets `write` fill a temporary file beside `place`, and then renames that to the name that
   * `write` returns.
   */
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
