package firesteel.pretrained.files

import java.io.IOException
import java.nio.file.{Files, Path}

import scala.collection.mutable

import org.slf4j.LoggerFactory

/**
 * The files of one commit of a model on the Hub, which are read through the cache.
 *
 * A model still loads without some of its optional files, but then gives different results. So this
 * treats a file as absent only on good evidence, and refuses the model if a file that it probably
 * has cannot be found.
 *
 * A mark is the cache's record that a file was found absent. See [[HubCache]].
 */
private[pretrained] final class HubFolder(hub: Hub, id: String, revision: String)
    extends ModelFolder {
  import HubFolder._

  private val cache = new HubCache(hub.settings, id)

  /** The commit that the revision resolved to in an earlier load, if the cache has it. */
  private val cachedCommit: Option[String] = cache.commitOf(revision)
  private val remoteFiles = mutable.Map.empty[String, RemoteFile]
  private val presences = mutable.Map.empty[String, Presence]

  /** The files that `has` denied without proof, about which `confirm` warns. */
  private val assumedAbsent = mutable.SortedSet.empty[String]

  /** False once a file has had to be read from outside the commit's folder in a read-only cache. */
  private var isAllInCache: Boolean = true

  /** The reason why the Hub cannot be used, if it cannot. Only the cache is read from then on. */
  private var outage: Option[String] = hub.settings.offlineBy.map(name => s"$name is set.")

  private val commit: String = (if (outage.isEmpty) latestCommit() else cachedCommit).getOrElse {
    throw new IOException(
      s"The model '$model' is no folder, and not in the cache at ${hub.settings.cache}, and " +
        s"${outage.get} Unset that, or give the path of the model's folder.")
  }

  /** Whether the weights were cached before this load, which shows that an earlier one finished. */
  private val hadWeights: Boolean = cache.hasWeights(commit)

  /** The commit's list of files, as a test of a name, if Python has stored it in the cache. */
  private lazy val cachedNames: Option[String => Boolean] = cache.fileNames(commit)

  /** The commit's list of files from the server, if that offers one. */
  private lazy val listedNames: Option[Set[String]] = hub.contents(id, commit).map(_.names)

  /**
   * Whether the server gives the Hub's error code for a file that surely does not exist. If it
   * does, a 404 without that code came from somewhere else.
   */
  private lazy val explainsAbsence: Boolean =
    hub.lookUp(id, commit, "no-such-file.json", isEssential = true).isInstanceOf[NoEntry]

  override def model: String = if (revision == "main") id else s"$id@$revision"

  override def has(name: String): Boolean = presence(name) match {
    case Present => true
    case Absent => false
    case uncertain =>
      if (isProbablyPresent(name) || uncertain == Unknown && !hadWeights) refuseUncertain(name)
      assumedAbsent += name
      false
  }

  override def isUnknown(name: String): Boolean = presence(name) == Unknown

  override def checkKnown(name: String): Unit = if (isUnknown(name)) refuseUncertain(name)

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
    // The revision moves only now, so that a failed load leaves the earlier commit usable offline.
    if (isAllInCache && commit != revision && !cachedCommit.contains(commit))
      cache.recordCommit(revision, commit)
  }

  /** Whether the other files show that the model very likely has this one. */
  private def isProbablyPresent(name: String): Boolean = {
    def isPresent(other: String): Boolean = presence(other) == Present
    // Some models really lack the last two files below, so weaker evidence of their absence is
    // accepted: a download of all files, a repeated 404, or a sign that Python has loaded the
    // model. That sign is a record of a file in `askedByPython`. It matters because an earlier
    // release of Firesteel, which never asked for those files, left marks after any 404.
    def isUnproven(askedByPython: String*): Boolean = !cache.hasAllFiles(commit) &&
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

  /**
   * Asks the Hub which commit the revision points to. If the Hub fails, the cached commit is used
   * if there is one.
   */
  private def latestCommit(): Option[String] =
    try hub.lookUp(
        id,
        revision,
        ModelFiles.ConfigJson,
        !cachedCommit.exists(cache.hasWeights)) match {
        case remote: RemoteFile =>
          remoteFiles(ModelFiles.ConfigJson) = remote
          Some(remote.commit)
        // A model without config.json is refused later, with a message that depends on its other
        // files.
        case NoEntry(found) => Some(found)
        case Bare404 =>
          val found = if (cachedCommit.isEmpty) commitWithoutConfig() else None
          Some(found.getOrElse(throw new HubFailure(Hub.unknownModel(id, revision))))
      }
    catch {
      case failure: HubFailure if cachedCommit.nonEmpty =>
        fallBackToCache(failure)
        cachedCommit
    }

  /** Finds the commit of a model that has no `config.json`, such as an adapter. */
  private def commitWithoutConfig(): Option[String] =
    hub.contents(id, revision).map(_.commit).orElse {
      Iterator(ModelFiles.Modules, ModelFiles.AdapterConfig)
        .map(hub.lookUp(id, revision, _, isEssential = true))
        .collectFirst { case remote: RemoteFile => remote.commit }
    }

  /**
   * Finds out whether the model has a file, from the cache if that can tell, and otherwise from the
   * Hub.
   */
  private def presence(name: String): Presence = presences.getOrElseUpdate(
    name, {
      val found =
        if (Files.exists(cache.snapshot(commit, name))) Present
        else if (cachedNames.nonEmpty) listed(cachedNames.get(name))
        else if (cache.isSurelyAbsent(commit, name)) Absent
        else if (cache.wasFoundAbsent(commit, name) || cache.hasAllFiles(commit))
          askHubOr(name, Unconfirmed)
        else askHubOr(name, Unknown)
      if (found == Present) cache.recordPresent(commit, name)
      found
    })

  /**
   * Asks the Hub about a file, and gives `uncertain` if it is offline. A failed request does the
   * same if the cache has the weights or suggests that the file is absent, and otherwise throws.
   */
  private def askHubOr(name: String, uncertain: Presence): Presence =
    try if (outage.isEmpty) askHub(name, isEssential = !hadWeights) else uncertain
    catch {
      case failure: HubFailure if hadWeights || uncertain == Unconfirmed =>
        fallBackToCache(failure)
        uncertain
    }

  /**
   * Asks the Hub about a file, and records an absence in the cache. A `Bare404`, which lacks the
   * Hub's error code, is checked against the commit's list of files if there is one.
   */
  private def askHub(name: String, isEssential: Boolean): Presence = {
    val found = remoteFiles.get(name).getOrElse(hub.lookUp(id, commit, name, isEssential)) match {
      case remote: RemoteFile =>
        remoteFiles(name) = remote
        Present
      case NoEntry(_) => Absent
      case Bare404 if listedNames.nonEmpty => listed(listedNames.get(name))
      case Bare404 if explainsAbsence => throw new IOException(suspicious404(name))
      case Bare404 => Unconfirmed
    }
    if (found != Present) cache.recordAbsent(commit, name, isSure = found == Absent)
    found
  }

  /** Downloads a file that the cache lacks, and returns its path. */
  private def fetch(name: String): Path = {
    if (!has(name)) throw new IOException(s"The model '$model' lacks $name.")
    for (cause <- outage) {
      throw new IOException(
        s"The $name of '$model' is not in the cache at ${hub.settings.cache}. $cause Load the " +
          "model once with the Hub.")
    }
    remoteFiles.get(name).getOrElse(hub.lookUp(id, commit, name, isEssential = true)) match {
      case remote: RemoteFile =>
        val download = new Download(hub, id, name, remote.copy(commit = commit))
        cache.store(commit, name, download.expectedBlob)(download.into)
      case _ => throw new IOException(suspicious404(name))
    }
  }

  private def fallBackToCache(failure: HubFailure): Unit = {
    outage = Some(failure.getMessage)
    warn(s"Using the cached copy. ${failure.getMessage}")
  }

  private def warn(message: String): Unit = LoggerFactory.getLogger("firesteel.ml").warn(message)

  /** Refuses the model because it may have this file, which would change its results. */
  private def refuseUncertain(name: String): Nothing = {
    def undecided(cause: String): String =
      s"Without the Hub, the cache cannot tell whether '$model' has a $name, which would change " +
        s"its results. $cause Load it once with the Hub or, if it has none, give the folder " +
        s"${cache.snapshot(commit)}."
    throw new IOException(outage.fold(suspicious404(name))(undecided))
  }

  private def suspicious404(name: String): String =
    s"${hub.settings.endpoint} answers 404 for the $name of '$model', but that answer may be a " +
      "proxy's, and the file would change the results. Check HF_ENDPOINT and any proxy, or give " +
      "the path of the model's folder."
}

private object HubFolder {
  private sealed trait Presence
  private case object Present extends Presence
  private case object Absent extends Presence

  /**
   * The file seems absent, but only from a 404 that may not have been the Hub's, or because a
   * download of all files lacks it.
   */
  private case object Unconfirmed extends Presence

  /** The cache has no record of the file, and the Hub cannot be asked now. */
  private case object Unknown extends Presence

  private def listed(isListed: Boolean): Presence = if (isListed) Present else Absent
}
