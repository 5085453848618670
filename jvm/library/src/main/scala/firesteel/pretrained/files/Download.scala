package firesteel.pretrained.files

import java.nio.channels.FileChannel
import java.nio.file.StandardOpenOption.{CREATE, TRUNCATE_EXISTING, WRITE}
import java.nio.file.{Files, Path}
import java.security.MessageDigest

import scala.annotation.tailrec

import org.apache.commons.codec.binary.Hex
import org.apache.commons.codec.digest.DigestUtils

/** Fetches one file from the Hub, and checks its bytes against its tag. */
private[pretrained] final class Download(hub: Hub, id: String, name: String, listing: Listing) {
  import listing.tag

  private val looksLikeDigest: Boolean = tag.matches("[0-9a-f]{32}|[0-9a-f]{40}|[0-9a-f]{64}")

  /** A mirror's own tags, such as a time and a length, may be the same for two files. */
  private val untaggedBlob: String = DigestUtils.sha1Hex(s"${listing.commit}/$name")

  val expectedBlob: String = if (looksLikeDigest) tag else untaggedBlob

  /** Gives the name of the blob that `target` is to become. */
  def into(target: Path): String = {
    @tailrec
    def attempt(earlier: List[String]): String = {
      fill(target)
      if (!looksLikeDigest || kindsOfDigest(target).exists(digest(_, target) == tag)) expectedBlob
      else {
        val found = digest(DigestUtils.getSha256Digest, target)
        // A mirror's ETag may only look like a digest.
        if (!listing.isLinked && earlier.contains(found)) untaggedBlob
        else if (earlier.length < 2) attempt(found :: earlier)
        else throw Hub.brokenDownload(id, name, "its bytes are not the published ones")
      }
    }
    attempt(Nil)
  }

  private def fill(target: Path): Unit = {
    val channel = FileChannel.open(target, CREATE, TRUNCATE_EXISTING, WRITE)
    try {
      hub.download(id, name, listing, channel)
      channel.force(true)
    } finally channel.close()
  }

  private def kindsOfDigest(file: Path): Seq[MessageDigest] = tag.length match {
    case 32 => Seq(DigestUtils.getMd5Digest)
    case 64 => Seq(DigestUtils.getSha256Digest)
    case _ =>
      val gitsHeader = s"blob ${Files.size(file)}${0.toChar}"
      Seq(
        DigestUtils.updateDigest(DigestUtils.getSha1Digest, gitsHeader),
        DigestUtils.getSha1Digest)
  }

  private def digest(kind: MessageDigest, file: Path): String =
    Hex.encodeHexString(DigestUtils.digest(kind, file.toFile))
}
