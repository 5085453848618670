package firesteel.pretrained.files

import java.nio.channels.FileChannel
import java.nio.file.StandardOpenOption.{CREATE, TRUNCATE_EXISTING, WRITE}
import java.nio.file.{Files, Path}
import java.security.MessageDigest

import scala.annotation.tailrec

import org.apache.commons.codec.binary.Hex
import org.apache.commons.codec.digest.DigestUtils

/**
 * Downloads one file from Hugging Face's Hub, and checks its bytes against the digest in its ETag.
 * A blob is a file's contents in the [[HubCache]], where it is usually named by that digest.
 *
 * @param id the model's id on the Hub
 * @param name the file's path within the model
 */
private[pretrained] final class Download(hub: Hub, id: String, name: String, remote: RemoteFile) {
  import remote.etag

  /** Whether the ETag has the form of an MD5, a SHA-1 or a SHA-256 in hexadecimal. */
  private val looksLikeDigest: Boolean = etag.matches("[0-9a-f]{32}|[0-9a-f]{40}|[0-9a-f]{64}")

  /**
   * The name in the cache for a file whose ETag is not a digest. A mirror may make its ETags from a
   * time and a length, so they can be equal for two files.
   */
  private val untaggedBlob: String = DigestUtils.sha1Hex(s"${remote.commit}/$name")

  /** The name under which the cache may hold this file already. */
  val expectedBlob: String = if (looksLikeDigest) etag else untaggedBlob

  /**
   * Downloads the file into `target`, and returns the name that it should have among the cache's
   * blobs. A file that does not match its digest is downloaded up to three times.
   */
  def into(target: Path): String = {
    @tailrec
    def attempt(earlierDigests: List[String]): String = {
      fill(target)
      if (!looksLikeDigest || possibleDigests(target).exists(digest(_, target) == etag))
        expectedBlob
      else {
        val found = digest(DigestUtils.getSha256Digest, target)
        // A mirror's ETag may only look like a digest, so two equal downloads are accepted too.
        if (!remote.isLinked && earlierDigests.contains(found)) untaggedBlob
        else if (earlierDigests.length < 2) attempt(found :: earlierDigests)
        else throw Hub.brokenDownload(id, name, "its bytes are not the published ones")
      }
    }
    attempt(Nil)
  }

  /** Downloads the whole file once, and syncs it to disk before the cache renames it. */
  private def fill(target: Path): Unit = {
    val channel = FileChannel.open(target, CREATE, TRUNCATE_EXISTING, WRITE)
    try {
      hub.download(id, name, remote, channel)
      channel.force(true)
    } finally channel.close()
  }

  /** The algorithms that give an ETag of this length. One of 40 digits may be Git's blob hash. */
  private def possibleDigests(file: Path): Seq[MessageDigest] = etag.length match {
    case 32 => Seq(DigestUtils.getMd5Digest)
    case 64 => Seq(DigestUtils.getSha256Digest)
    case _ =>
      val gitHeader = s"blob ${Files.size(file)}${0.toChar}"
      Seq(
        DigestUtils.updateDigest(DigestUtils.getSha1Digest, gitHeader),
        DigestUtils.getSha1Digest)
  }

  private def digest(kind: MessageDigest, file: Path): String =
    Hex.encodeHexString(DigestUtils.digest(kind, file.toFile))
}
