package firesteel.pretrained

import java.io.IOException
import java.nio.channels.{Channels, FileChannel}
import java.nio.charset.StandardCharsets.UTF_8
import java.nio.file.StandardOpenOption.{CREATE_NEW, WRITE}
import java.nio.file.{
  FileAlreadyExistsException,
  FileSystemException,
  Files,
  Path,
  StandardCopyOption
}
import java.security.MessageDigest
import java.util.UUID

import scala.collection.mutable

import org.apache.commons.codec.binary.Hex
import org.apache.commons.codec.digest.DigestUtils
import org.slf4j.LoggerFactory

/**
 * One commit of a model on the Hub, through the cache that Hugging Face's own clients keep. A file
 * enters that only once it is whole and has its digest.
 */
private[pretrained] final class HubFolder(hub: Hub, id: String, revision: String)
    extends ModelFolder {
  private val root: Path = hub.cache.resolve(s"models--${id.replace("/", "--")}")
  private val reference: Path = root.resolve("refs").resolve(revision)
  private val listings = mutable.Map.empty[String, Option[Listing]]

  private val cachedCommit: Option[String] = {
    val named = if (Files.isRegularFile(reference)) Files.readString(reference).trim else revision
    Some(named).filter(own => Files.exists(snapshot(own, ModelFiles.Main)))
  }

  /** None if the cache alone must serve. */
  private val latestCommit: Option[String] =
    if (hub.isOffline) None
    else {
      try Some(hub.listing(id, revision, ModelFiles.Main).getOrElse(refuseUnknown()).commit)
      catch {
        case cause: Unreachable if cachedCommit.nonEmpty =>
          LoggerFactory.getLogger(
            "firesteel.ml").warn(s"Using the cached copy. ${cause.getMessage}")
          None
      }
    }

  private val commit: String = latestCommit.orElse(cachedCommit).getOrElse {
    throw new IOException(
      s"The model '$model' is no folder, and not in the cache at ${hub.cache}, and HF_HUB_OFFLINE " +
        "is set. Unset that, or give the path of the model's folder.")
  }

  override def model: String = if (revision == "main") id else s"$id@$revision"

  override def has(name: String): Boolean =
    Files.exists(snapshot(commit, name)) || listing(name).nonEmpty

  override def checkKnown(name: String): Unit =
    if (latestCommit.isEmpty && !has(name) && !Files.exists(absence(name))) {
      throw new IOException(
        s"Without the Hub, the cache cannot tell whether '$model' has a $name, which would change its " +
          s"results. Load it once with the Hub or, if it has none, give the folder ${snapshot(commit, name).getParent}.")
    }

  override def file(name: String): ModelFile = {
    val link = snapshot(commit, name)
    if (!Files.exists(link)) {
      val digest =
        listing(name).getOrElse(throw new IOException(s"The model '$model' lacks $name.")).digest
      val blob = root.resolve("blobs").resolve(digest)
      if (!Files.exists(blob)) replacing(blob)(download(name, digest, _))
      Files.createDirectories(link.getParent)
      if (!Files.exists(link)) Files.deleteIfExists(link) // Its blob is gone.
      try Files.createSymbolicLink(link, link.getParent.relativize(blob))
      catch {
        case _: FileAlreadyExistsException =>
        // Mounted object stores have no links.
        case _: FileSystemException | _: UnsupportedOperationException =>
          replacing(link)(Files.copy(blob, _))
      }
    }
    new ModelFile(link.toRealPath().toString, Files.size(link), () => Files.newInputStream(link))
  }

  /** Until now, offline use has gone on finding the earlier commit. */
  override def confirm(): Unit =
    if (commit != revision && !cachedCommit.contains(commit)) {
      replacing(reference)(Files.write(_, commit.getBytes(UTF_8)))
    }

  private def snapshot(own: String, name: String): Path =
    root.resolve("snapshots").resolve(own).resolve(ModelFolder.checked(id, name))

  private def listing(name: String): Option[Listing] =
    if (latestCommit.isEmpty || Files.exists(absence(name))) None
    else {
      val found = listings.getOrElseUpdate(name, hub.listing(id, commit, name))
      if (found.isEmpty) replacing(absence(name))(Files.createFile(_))
      found
    }

  /** It marks a file that the commit does not have. */
  private def absence(name: String): Path = root.resolve(".no_exist").resolve(commit).resolve(name)

  private def download(name: String, digest: String, target: Path): Unit = {
    def broken(cause: String): Nothing = throw new IOException(
      s"The download of $name of '$model' broke: $cause. Nothing of it was kept. Try again.")
    hub.download(id, commit, name) { (in, length) =>
      val out = FileChannel.open(target, CREATE_NEW, WRITE)
      try {
        val copied =
          try in.transferTo(Channels.newOutputStream(out))
          catch { case cause: IOException => broken(cause.toString) }
        if (length >= 0 && copied != length) broken(s"$copied of its $length bytes came")
        out.force(true)
      } finally out.close()
    }
    for (kind <- digestKind(digest, Files.size(target))) {
      val found = Hex.encodeHexString(DigestUtils.digest(kind, target.toFile))
      if (found != digest) broken("its bytes are not the published ones")
    }
  }

  /** A mirror may give tags of its own, which say nothing of the bytes. */
  private def digestKind(digest: String, length: Long): Option[MessageDigest] =
    if (digest.matches("[0-9a-f]{64}")) Some(DigestUtils.getSha256Digest)
    else if (!digest.matches("[0-9a-f]{40}")) None
    else Some(DigestUtils.updateDigest(DigestUtils.getSha1Digest, s"blob $length${0.toChar}"))

  private def replacing(target: Path)(write: Path => Any): Unit = {
    val partial =
      Files.createDirectories(target.getParent).resolve(s"${UUID.randomUUID}.incomplete")
    try {
      write(partial)
      Files.move(partial, target, StandardCopyOption.ATOMIC_MOVE)
    } finally Files.deleteIfExists(partial)
  }

  private def refuseUnknown(): Nothing = throw new IOException(
    s"The Hub has no model '$id' with a ${ModelFiles.Main} at the revision '$revision', and there " +
      "is no such folder. Check the name.")
}
