package firesteel.pretrained.files

import java.io.IOException
import java.nio.file.{Files, Path}

import scala.collection.mutable

import org.slf4j.LoggerFactory

/**
 * One commit of a model on the Hub, through the cache. A model without some of its optional files
 * still loads, and gives other results, so a file counts as absent only on good evidence.
 */
private[pretrained] final class HubFolder(hub: Hub, id: String, revision: String)
    extends ModelFolder {
  import HubFolder._

  private val cache = new HubCache(hub.settings, id)
  private val cachedCommit: Option[String] = cache.commitOf(revision)
  private val listings = mutable.Map.empty[String, Listing]
  private val presences = mutable.Map.empty[String, Presence]
  private val assumedAbsent = mutable.SortedSet.empty[String]
  private var isAllInCache: Boolean = true

  /** Why the cache alone must serve, if it must. */
  private var outage: Option[String] = hub.settings.offlineBy.map(name => s"$name is set.")

  private val commit: String = (if (outage.isEmpty) latestCommit() else cachedCommit).getOrElse {
    throw new IOException(
      s"The model '$model' is no folder, and not in the cache at ${hub.settings.cache}, and " +
        s"${outage.get} Unset that, or give the path of the model's folder.")
  }

  private val wasWarm: Boolean = cache.isWarm(commit)

  private lazy val cachedNames: Option[String => Boolean] = cache.fileNames(commit)
  private lazy val listedNames: Option[Set[String]] = hub.contents(id, commit).map(_.names)

  /** Whether this server gives the Hub's own answer for a file that no model has. */
  private lazy val explainsAbsence: Boolean =
    hub.lookUp(id, commit, "no-such-file.json", patient = true).isInstanceOf[NoEntry]

  override def model: String = if (revision == "main") id else s"$id@$revision"

  override def has(name: String): Boolean = presence(name) match {
    case Present => true
    case Absent => false
    case doubt =>
      if (isLikely(name) || doubt == Unknown && !wasWarm) refuseDoubt(name)
      assumedAbsent += name
      false
  }

  override def isUnknown(name: String): Boolean = presence(name) == Unknown

  override def checkKnown(name: String): Unit = if (isUnknown(name)) refuseDoubt(name)

  override def file(name: String): ModelFile = {
    val cached = cache.snapshot(commit, name)
    val path = if (Files.exists(cached)) cached else fetch(name)
    isAllInCache &&= path == cached
    new ModelFile(path.toRealPath().toString, Files.size(path), () => Files.newInputStream(path))
  }

  override def confirm(): Unit = {
    if (assumedAbsent.nonEmpty) {
      warn(
        s"Assuming that '$model' has no ${assumedAbsent.mkString(", ")}, which the Hub has not " +
          "confirmed. If it has one of them, its results may differ. Load it once with the Hub.")
    }
    // Until now, offline use has gone on finding the earlier commit.
    if (isAllInCache && commit != revision && !cachedCommit.contains(commit))
      cache.recordCommit(revision, commit)
  }

  /** Whether the other files show that the model very likely has this one. */
  private def isLikely(name: String): Boolean = {
    def isPresent(other: String): Boolean = presence(other) == Present
    // Some models do lack these two. So a repeated 404 is believed, and so is a mark of Python's,
    // whose libraries also ask for files that our earlier release never did.
    def isUnproven(askedByPython: String*): Boolean = !cache.isWhole(commit) &&
      !cache.wasDeniedTwice(commit, name) && !askedByPython.exists(cache.wasAsked(commit, _))
    name match {
      case ModelFiles.Modules =>
        Seq(
          ModelFiles.SentenceConfig,
          ModelFiles.Prompts,
          "1_Pooling/config.json").exists(isPresent)
      case ModelFiles.Prompts => isUnproven("README.md") && isPresent(ModelFiles.Modules)
      case ModelFiles.TokenizerConfig => isUnproven(ModelFiles.SpecialTokens, "chat_template.jinja")
      case _ => false
    }
  }

  private def latestCommit(): Option[String] =
    try hub.lookUp(id, revision, ModelFiles.Main, !cachedCommit.exists(cache.isWarm)) match {
        case listing: Listing =>
          listings(ModelFiles.Main) = listing
          Some(listing.commit)
        // What such a model has instead decides how it is refused.
        case NoEntry(found) => Some(found)
        case Bare404 =>
          val found = if (cachedCommit.isEmpty) commitWithoutMain() else None
          Some(found.getOrElse(throw new HubFailure(Hub.unknownModel(id, revision))))
      }
    catch {
      case failure: HubFailure if cachedCommit.nonEmpty =>
        doWithoutHub(failure)
        cachedCommit
    }

  private def commitWithoutMain(): Option[String] =
    hub.contents(id, revision).map(_.commit).orElse {
      Iterator(ModelFiles.Modules, ModelFiles.AdapterConfig)
        .map(hub.lookUp(id, revision, _, patient = true))
        .collectFirst { case listing: Listing => listing.commit }
    }

  private def presence(name: String): Presence = presences.getOrElseUpdate(
    name, {
      val found =
        if (Files.exists(cache.snapshot(commit, name))) Present
        else if (cachedNames.nonEmpty) listed(cachedNames.get(name))
        else if (cache.isSurelyAbsent(commit, name)) Absent
        else if (cache.wasFoundAbsent(commit, name) || cache.isWhole(commit))
          askedOr(name, Unconfirmed)
        else askedOr(name, Unknown)
      if (found == Present) cache.recordPresent(commit, name)
      found
    })

  private def askedOr(name: String, doubt: Presence): Presence =
    try if (outage.isEmpty) asked(name, patient = !wasWarm) else doubt
    catch {
      case failure: HubFailure if wasWarm || doubt == Unconfirmed =>
        doWithoutHub(failure)
        doubt
    }

  private def asked(name: String, patient: Boolean): Presence = {
    val found = listings.get(name).getOrElse(hub.lookUp(id, commit, name, patient)) match {
      case listing: Listing =>
        listings(name) = listing
        Present
      case NoEntry(_) => Absent
      case Bare404 if listedNames.nonEmpty => listed(listedNames.get(name))
      case Bare404 if explainsAbsence => throw new IOException(strayAnswer(name))
      case Bare404 => Unconfirmed
    }
    if (found != Present) cache.recordAbsent(commit, name, isSure = found == Absent)
    found
  }

  private def fetch(name: String): Path = {
    if (!has(name)) throw new IOException(s"The model '$model' lacks $name.")
    for (cause <- outage) {
      throw new IOException(
        s"The $name of '$model' is not in the cache at ${hub.settings.cache}. $cause Load the " +
          "model once with the Hub.")
    }
    listings.get(name).getOrElse(hub.lookUp(id, commit, name, patient = true)) match {
      case listing: Listing =>
        val download = new Download(hub, id, name, listing.copy(commit = commit))
        cache.store(commit, name, download.expectedBlob)(download.into)
      case _ => throw new IOException(strayAnswer(name))
    }
  }

  private def doWithoutHub(failure: HubFailure): Unit = {
    outage = Some(failure.getMessage)
    warn(s"Using the cached copy. ${failure.getMessage}")
  }

  private def warn(message: String): Unit = LoggerFactory.getLogger("firesteel.ml").warn(message)

  private def refuseDoubt(name: String): Nothing = {
    def undecided(cause: String): String =
      s"Without the Hub, the cache cannot tell whether '$model' has a $name, which would change " +
        s"its results. $cause Load it once with the Hub or, if it has none, give the folder " +
        s"${cache.snapshot(commit)}."
    throw new IOException(outage.fold(strayAnswer(name))(undecided))
  }

  private def strayAnswer(name: String): String =
    s"${hub.settings.endpoint} answers 404 for the $name of '$model', but that answer may be a " +
      "proxy's, and the file would change the results. Check HF_ENDPOINT and any proxy, or give " +
      "the path of the model's folder."
}

private object HubFolder {
  private sealed trait Presence
  private case object Present extends Presence
  private case object Absent extends Presence

  /** Absent by a 404 that may not have been the Hub's, or from a download of all files. */
  private case object Unconfirmed extends Presence

  /** Nobody has asked, and the Hub cannot be asked now. */
  private case object Unknown extends Presence

  private def listed(isListed: Boolean): Presence = if (isListed) Present else Absent
}
