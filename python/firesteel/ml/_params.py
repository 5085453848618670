"""The stages' params. Generated: edit python/params.toml, and run `make format`."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

from pyspark.ml.linalg import Vector
from pyspark.ml.param import Params, TypeConverters, shared

from firesteel.ml import _values
from firesteel.ml._accessors import getter, param, path_setter, setter
from firesteel.ml._values import AnyPath
from firesteel.nn import JvmLoss, Module


class ScoringParams(shared.HasHandleInvalid):
    precision = param("precision", TypeConverters.toString)
    engine = param("engine", TypeConverters.toString)
    numThreads = param("numThreads", TypeConverters.toInt)
    getPrecision = getter(precision)
    getEngine = getter(engine)
    getNumThreads = getter(numThreads)


class ScoringSetters(ScoringParams):
    setHandleInvalid = setter(ScoringParams.handleInvalid)
    setPrecision = setter(ScoringParams.precision)
    setEngine = setter(ScoringParams.engine)
    setNumThreads = setter(ScoringParams.numThreads)


class ScoringKeywords(TypedDict, total=False):
    handleInvalid: str
    precision: str
    engine: str
    numThreads: int


class ActivationParams(shared.HasOutputCol):
    outputLayer = param("outputLayer", TypeConverters.toString)
    getOutputLayer = getter(outputLayer)


class ActivationSetters(ActivationParams):
    setOutputCol = setter(ActivationParams.outputCol)
    setOutputLayer = setter(ActivationParams.outputLayer)


class ActivationKeywords(TypedDict, total=False):
    outputCol: str
    outputLayer: str


class TrainingParams(
    shared.HasSolver,
    shared.HasMaxIter,
    shared.HasTol,
    shared.HasSeed,
    shared.HasStepSize,
    shared.HasRegParam,
    shared.HasWeightCol,
    shared.HasValidationIndicatorCol,
):
    batchSize = param("batchSize", TypeConverters.toInt)
    momentum = param("momentum", TypeConverters.toFloat)
    nesterov = param("nesterov", TypeConverters.toBoolean)
    beta1 = param("beta1", TypeConverters.toFloat)
    beta2 = param("beta2", TypeConverters.toFloat)
    epsilon = param("epsilon", TypeConverters.toFloat)
    weightDecay = param("weightDecay", TypeConverters.toFloat)
    stepSizeFactors = param("stepSizeFactors", _values.toFactors)
    weightDecayFactors = param("weightDecayFactors", _values.toFactors)
    maxGradNorm = param("maxGradNorm", TypeConverters.toFloat)
    schedule = param("schedule", TypeConverters.toString)
    warmupFraction = param("warmupFraction", TypeConverters.toFloat)
    decayInterval = param("decayInterval", TypeConverters.toInt)
    decayFactor = param("decayFactor", TypeConverters.toFloat)
    numWorkers = param("numWorkers", TypeConverters.toInt)
    stepsPerRound = param("stepsPerRound", TypeConverters.toInt)
    patience = param("patience", TypeConverters.toInt)
    checkpointPath = param("checkpointPath", _values.toPath)
    getBatchSize = getter(batchSize)
    getMomentum = getter(momentum)
    getNesterov = getter(nesterov)
    getBeta1 = getter(beta1)
    getBeta2 = getter(beta2)
    getEpsilon = getter(epsilon)
    getWeightDecay = getter(weightDecay)
    getStepSizeFactors = getter(stepSizeFactors)
    getWeightDecayFactors = getter(weightDecayFactors)
    getMaxGradNorm = getter(maxGradNorm)
    getSchedule = getter(schedule)
    getWarmupFraction = getter(warmupFraction)
    getDecayInterval = getter(decayInterval)
    getDecayFactor = getter(decayFactor)
    getNumWorkers = getter(numWorkers)
    getStepsPerRound = getter(stepsPerRound)
    getPatience = getter(patience)
    getCheckpointPath = getter(checkpointPath)


class TrainingSetters(TrainingParams):
    setSolver = setter(TrainingParams.solver)
    setMaxIter = setter(TrainingParams.maxIter)
    setTol = setter(TrainingParams.tol)
    setSeed = setter(TrainingParams.seed)
    setStepSize = setter(TrainingParams.stepSize)
    setRegParam = setter(TrainingParams.regParam)
    setWeightCol = setter(TrainingParams.weightCol)
    setValidationIndicatorCol = setter(TrainingParams.validationIndicatorCol)
    setBatchSize = setter(TrainingParams.batchSize)
    setMomentum = setter(TrainingParams.momentum)
    setNesterov = setter(TrainingParams.nesterov)
    setBeta1 = setter(TrainingParams.beta1)
    setBeta2 = setter(TrainingParams.beta2)
    setEpsilon = setter(TrainingParams.epsilon)
    setWeightDecay = setter(TrainingParams.weightDecay)
    setStepSizeFactors = setter(TrainingParams.stepSizeFactors)
    setWeightDecayFactors = setter(TrainingParams.weightDecayFactors)
    setMaxGradNorm = setter(TrainingParams.maxGradNorm)
    setSchedule = setter(TrainingParams.schedule)
    setWarmupFraction = setter(TrainingParams.warmupFraction)
    setDecayInterval = setter(TrainingParams.decayInterval)
    setDecayFactor = setter(TrainingParams.decayFactor)
    setNumWorkers = setter(TrainingParams.numWorkers)
    setStepsPerRound = setter(TrainingParams.stepsPerRound)
    setPatience = setter(TrainingParams.patience)
    setCheckpointPath = path_setter(TrainingParams.checkpointPath)


class TrainingKeywords(TypedDict, total=False):
    solver: str
    maxIter: int
    tol: float
    seed: int
    stepSize: float
    regParam: float
    weightCol: str
    validationIndicatorCol: str
    batchSize: int
    momentum: float
    nesterov: bool
    beta1: float
    beta2: float
    epsilon: float
    weightDecay: float
    stepSizeFactors: Mapping[str, float]
    weightDecayFactors: Mapping[str, float]
    maxGradNorm: float
    schedule: str
    warmupFraction: float
    decayInterval: int
    decayFactor: float
    numWorkers: int
    stepsPerRound: int
    patience: int
    checkpointPath: AnyPath


class PerceptronParams(Params):
    layers = param("layers", TypeConverters.toListInt)
    activation = param("activation", TypeConverters.toString)
    dropout = param("dropout", TypeConverters.toFloat)
    batchNorm = param("batchNorm", TypeConverters.toBoolean)
    initialWeights = param("initialWeights", _values.toVector)
    getLayers = getter(layers)
    getActivation = getter(activation)
    getDropout = getter(dropout)
    getBatchNorm = getter(batchNorm)
    getInitialWeights = getter(initialWeights)


class PerceptronSetters(PerceptronParams):
    setLayers = setter(PerceptronParams.layers)
    setActivation = setter(PerceptronParams.activation)
    setDropout = setter(PerceptronParams.dropout)
    setBatchNorm = setter(PerceptronParams.batchNorm)
    setInitialWeights = setter(PerceptronParams.initialWeights)


class PerceptronKeywords(TypedDict, total=False):
    layers: Sequence[int]
    activation: str
    dropout: float
    batchNorm: bool
    initialWeights: Vector


class NetworkParams(shared.HasInputCols, shared.HasStandardization):
    network = param("network", _values.toModule)
    customLoss = param("customLoss", _values.toLoss)
    inputShape = param("inputShape", TypeConverters.toListInt)
    inputShapes = param("inputShapes", _values.toShapes)
    channelMean = param("channelMean", TypeConverters.toListFloat)
    channelStd = param("channelStd", TypeConverters.toListFloat)
    initialWeightsPath = param("initialWeightsPath", _values.toPath)
    frozen = param("frozen", TypeConverters.toListString)
    getNetwork = getter(network)
    getCustomLoss = getter(customLoss)
    getInputShape = getter(inputShape)
    getInputShapes = getter(inputShapes)
    getChannelMean = getter(channelMean)
    getChannelStd = getter(channelStd)
    getInitialWeightsPath = getter(initialWeightsPath)
    getFrozen = getter(frozen)


class NetworkSetters(NetworkParams):
    setNetwork = setter(NetworkParams.network)
    setCustomLoss = setter(NetworkParams.customLoss)
    setInputCols = setter(NetworkParams.inputCols)
    setInputShape = setter(NetworkParams.inputShape)
    setInputShapes = setter(NetworkParams.inputShapes)
    setChannelMean = setter(NetworkParams.channelMean)
    setChannelStd = setter(NetworkParams.channelStd)
    setInitialWeightsPath = path_setter(NetworkParams.initialWeightsPath)
    setFrozen = setter(NetworkParams.frozen)
    setStandardization = setter(NetworkParams.standardization)


class NetworkKeywords(TypedDict, total=False):
    network: Module
    customLoss: JvmLoss
    inputCols: Sequence[str]
    inputShape: Sequence[int]
    inputShapes: Mapping[str, Sequence[int]]
    channelMean: Sequence[float]
    channelStd: Sequence[float]
    initialWeightsPath: AnyPath
    frozen: Sequence[str]
    standardization: bool


class ImageParams(Params):
    resize = param("resize", TypeConverters.toString)
    applyExifOrientation = param("applyExifOrientation", TypeConverters.toBoolean)
    getResize = getter(resize)
    getApplyExifOrientation = getter(applyExifOrientation)


class ImageSetters(ImageParams):
    setResize = setter(ImageParams.resize)
    setApplyExifOrientation = setter(ImageParams.applyExifOrientation)


class ImageKeywords(TypedDict, total=False):
    resize: str
    applyExifOrientation: bool


class BlockParams(shared.HasBlockSize):
    lossAveraging = param("lossAveraging", TypeConverters.toString)
    getLossAveraging = getter(lossAveraging)


class BlockSetters(BlockParams):
    setBlockSize = setter(BlockParams.blockSize)
    setLossAveraging = setter(BlockParams.lossAveraging)


class BlockKeywords(TypedDict, total=False):
    blockSize: int
    lossAveraging: str


class ClassificationParams(shared.HasLoss):
    labelSmoothing = param("labelSmoothing", TypeConverters.toFloat)
    classWeights = param("classWeights", TypeConverters.toListFloat)
    getLabelSmoothing = getter(labelSmoothing)
    getClassWeights = getter(classWeights)


class ClassificationSetters(ClassificationParams):
    setLoss = setter(ClassificationParams.loss)
    setLabelSmoothing = setter(ClassificationParams.labelSmoothing)
    setClassWeights = setter(ClassificationParams.classWeights)


class ClassificationKeywords(TypedDict, total=False):
    loss: str
    labelSmoothing: float
    classWeights: Sequence[float]


class RegressionParams(shared.HasLoss, shared.HasStandardization):
    huberDelta = param("huberDelta", TypeConverters.toFloat)
    getHuberDelta = getter(huberDelta)


class RegressionSetters(RegressionParams):
    setLoss = setter(RegressionParams.loss)
    setHuberDelta = setter(RegressionParams.huberDelta)
    setStandardization = setter(RegressionParams.standardization)


class RegressionKeywords(TypedDict, total=False):
    loss: str
    huberDelta: float
    standardization: bool


class RowErrorParams(Params):
    errorCol = param("errorCol", TypeConverters.toString)
    reconstructionCol = param("reconstructionCol", TypeConverters.toString)
    getErrorCol = getter(errorCol)
    getReconstructionCol = getter(reconstructionCol)


class RowErrorSetters(RowErrorParams):
    setErrorCol = setter(RowErrorParams.errorCol)
    setReconstructionCol = setter(RowErrorParams.reconstructionCol)


class RowErrorKeywords(TypedDict, total=False):
    errorCol: str
    reconstructionCol: str


class BeliefParams(Params):
    visibleSize = param("visibleSize", TypeConverters.toInt)
    visibleUnits = param("visibleUnits", TypeConverters.toString)
    gibbsSteps = param("gibbsSteps", TypeConverters.toInt)
    persistent = param("persistent", TypeConverters.toBoolean)
    getVisibleSize = getter(visibleSize)
    getVisibleUnits = getter(visibleUnits)
    getGibbsSteps = getter(gibbsSteps)
    getPersistent = getter(persistent)


class BeliefSetters(BeliefParams):
    setVisibleSize = setter(BeliefParams.visibleSize)
    setVisibleUnits = setter(BeliefParams.visibleUnits)
    setGibbsSteps = setter(BeliefParams.gibbsSteps)
    setPersistent = setter(BeliefParams.persistent)


class BeliefKeywords(TypedDict, total=False):
    visibleSize: int
    visibleUnits: str
    gibbsSteps: int
    persistent: bool


class OneMachineParams(Params):
    hiddenSize = param("hiddenSize", TypeConverters.toInt)
    getHiddenSize = getter(hiddenSize)


class OneMachineSetters(OneMachineParams):
    setHiddenSize = setter(OneMachineParams.hiddenSize)


class OneMachineKeywords(TypedDict, total=False):
    hiddenSize: int


class StackParams(Params):
    hiddenSizes = param("hiddenSizes", TypeConverters.toListInt)
    getHiddenSizes = getter(hiddenSizes)


class StackSetters(StackParams):
    setHiddenSizes = setter(StackParams.hiddenSizes)


class StackKeywords(TypedDict, total=False):
    hiddenSizes: Sequence[int]


class BeliefColumnParams(shared.HasFeaturesCol, shared.HasOutputCol):
    freeEnergyCol = param("freeEnergyCol", TypeConverters.toString)
    reconstructionCol = param("reconstructionCol", TypeConverters.toString)
    getFreeEnergyCol = getter(freeEnergyCol)
    getReconstructionCol = getter(reconstructionCol)


class BeliefColumnSetters(BeliefColumnParams):
    setFeaturesCol = setter(BeliefColumnParams.featuresCol)
    setOutputCol = setter(BeliefColumnParams.outputCol)
    setFreeEnergyCol = setter(BeliefColumnParams.freeEnergyCol)
    setReconstructionCol = setter(BeliefColumnParams.reconstructionCol)


class BeliefColumnKeywords(TypedDict, total=False):
    featuresCol: str
    outputCol: str
    freeEnergyCol: str
    reconstructionCol: str


class TableParams(shared.HasInputCols, shared.HasLabelCol):
    categoricalCols = param("categoricalCols", TypeConverters.toListString)
    textCols = param("textCols", TypeConverters.toListString)
    groupCol = param("groupCol", TypeConverters.toString)
    timeCol = param("timeCol", TypeConverters.toString)
    validationSplit = param("validationSplit", TypeConverters.toString)
    ensembleSize = param("ensembleSize", TypeConverters.toInt)
    getCategoricalCols = getter(categoricalCols)
    getTextCols = getter(textCols)
    getGroupCol = getter(groupCol)
    getTimeCol = getter(timeCol)
    getValidationSplit = getter(validationSplit)
    getEnsembleSize = getter(ensembleSize)


class TableSetters(TableParams):
    setInputCols = setter(TableParams.inputCols)
    setCategoricalCols = setter(TableParams.categoricalCols)
    setTextCols = setter(TableParams.textCols)
    setGroupCol = setter(TableParams.groupCol)
    setTimeCol = setter(TableParams.timeCol)
    setValidationSplit = setter(TableParams.validationSplit)
    setLabelCol = setter(TableParams.labelCol)
    setEnsembleSize = setter(TableParams.ensembleSize)


class TableKeywords(TypedDict, total=False):
    inputCols: Sequence[str]
    categoricalCols: Sequence[str]
    textCols: Sequence[str]
    groupCol: str
    timeCol: str
    validationSplit: str
    labelCol: str
    ensembleSize: int


class ClassWeightParams(Params):
    classWeights = param("classWeights", TypeConverters.toListFloat)
    getClassWeights = getter(classWeights)


class ClassWeightSetters(ClassWeightParams):
    setClassWeights = setter(ClassWeightParams.classWeights)


class ClassWeightKeywords(TypedDict, total=False):
    classWeights: Sequence[float]


class TableRegressionParams(shared.HasLoss):
    quantileProbabilities = param("quantileProbabilities", TypeConverters.toListFloat)
    getQuantileProbabilities = getter(quantileProbabilities)


class TableRegressionSetters(TableRegressionParams):
    setLoss = setter(TableRegressionParams.loss)
    setQuantileProbabilities = setter(TableRegressionParams.quantileProbabilities)


class TableRegressionKeywords(TypedDict, total=False):
    loss: str
    quantileProbabilities: Sequence[float]


class ClassOutputParams(
    shared.HasRawPredictionCol,
    shared.HasProbabilityCol,
    shared.HasPredictionCol,
    shared.HasThresholds,
):
    predictedLabelCol = param("predictedLabelCol", TypeConverters.toString)
    getPredictedLabelCol = getter(predictedLabelCol)


class ClassOutputSetters(ClassOutputParams):
    setRawPredictionCol = setter(ClassOutputParams.rawPredictionCol)
    setProbabilityCol = setter(ClassOutputParams.probabilityCol)
    setPredictionCol = setter(ClassOutputParams.predictionCol)
    setPredictedLabelCol = setter(ClassOutputParams.predictedLabelCol)
    setThresholds = setter(ClassOutputParams.thresholds)


class ClassOutputKeywords(TypedDict, total=False):
    rawPredictionCol: str
    probabilityCol: str
    predictionCol: str
    predictedLabelCol: str
    thresholds: Sequence[float]


class NumberOutputParams(shared.HasPredictionCol):
    quantilesCol = param("quantilesCol", TypeConverters.toString)
    getQuantilesCol = getter(quantilesCol)


class NumberOutputSetters(NumberOutputParams):
    setPredictionCol = setter(NumberOutputParams.predictionCol)
    setQuantilesCol = setter(NumberOutputParams.quantilesCol)


class NumberOutputKeywords(TypedDict, total=False):
    predictionCol: str
    quantilesCol: str


class TuningParams(Params):
    baseModel = param("baseModel", _values.toPath)
    frozen = param("frozen", TypeConverters.toListString)
    getBaseModel = getter(baseModel)
    getFrozen = getter(frozen)


class TuningSetters(TuningParams):
    setBaseModel = path_setter(TuningParams.baseModel)
    setFrozen = setter(TuningParams.frozen)


class TuningKeywords(TypedDict, total=False):
    baseModel: AnyPath
    frozen: Sequence[str]


class LabelParams(shared.HasLabelCol):
    pass


class LabelSetters(LabelParams):
    setLabelCol = setter(LabelParams.labelCol)


class LabelKeywords(TypedDict, total=False):
    labelCol: str


class RankingParams(Params):
    negativeCol = param("negativeCol", TypeConverters.toString)
    pairPrompt = param("pairPrompt", TypeConverters.toString)
    pairPromptName = param("pairPromptName", TypeConverters.toString)
    similarityScale = param("similarityScale", TypeConverters.toFloat)
    getNegativeCol = getter(negativeCol)
    getPairPrompt = getter(pairPrompt)
    getPairPromptName = getter(pairPromptName)
    getSimilarityScale = getter(similarityScale)


class RankingSetters(RankingParams):
    setNegativeCol = setter(RankingParams.negativeCol)
    setPairPrompt = setter(RankingParams.pairPrompt)
    setPairPromptName = setter(RankingParams.pairPromptName)
    setSimilarityScale = setter(RankingParams.similarityScale)


class RankingKeywords(TypedDict, total=False):
    negativeCol: str
    pairPrompt: str
    pairPromptName: str
    similarityScale: float


class AugmentParams(Params):
    augment = param("augment", TypeConverters.toBoolean)
    getAugment = getter(augment)


class AugmentSetters(AugmentParams):
    setAugment = setter(AugmentParams.augment)


class AugmentKeywords(TypedDict, total=False):
    augment: bool


class TextParams(shared.HasInputCol):
    maxLength = param("maxLength", TypeConverters.toInt)
    getMaxLength = getter(maxLength)


class TextSetters(TextParams):
    setInputCol = setter(TextParams.inputCol)
    setMaxLength = setter(TextParams.maxLength)


class TextKeywords(TypedDict, total=False):
    inputCol: str
    maxLength: int


class PairParams(Params):
    pairCol = param("pairCol", TypeConverters.toString)
    getPairCol = getter(pairCol)


class PairSetters(PairParams):
    setPairCol = setter(PairParams.pairCol)


class PairKeywords(TypedDict, total=False):
    pairCol: str


class ScoreParams(Params):
    scoreCol = param("scoreCol", TypeConverters.toString)
    getScoreCol = getter(scoreCol)


class ScoreSetters(ScoreParams):
    setScoreCol = setter(ScoreParams.scoreCol)


class ScoreKeywords(TypedDict, total=False):
    scoreCol: str


class PredictionParams(shared.HasPredictionCol):
    pass


class PredictionSetters(PredictionParams):
    setPredictionCol = setter(PredictionParams.predictionCol)


class PredictionKeywords(TypedDict, total=False):
    predictionCol: str


class PromptParams(Params):
    prompt = param("prompt", TypeConverters.toString)
    promptName = param("promptName", TypeConverters.toString)
    getPrompt = getter(prompt)
    getPromptName = getter(promptName)


class PromptSetters(PromptParams):
    setPrompt = setter(PromptParams.prompt)
    setPromptName = setter(PromptParams.promptName)


class PromptKeywords(TypedDict, total=False):
    prompt: str
    promptName: str


class PictureParams(shared.HasInputCol):
    applyExifOrientation = param("applyExifOrientation", TypeConverters.toBoolean)
    getApplyExifOrientation = getter(applyExifOrientation)


class PictureSetters(PictureParams):
    setInputCol = setter(PictureParams.inputCol)
    setApplyExifOrientation = setter(PictureParams.applyExifOrientation)


class PictureKeywords(TypedDict, total=False):
    inputCol: str
    applyExifOrientation: bool


class EmbeddingParams(shared.HasOutputCol):
    pass


class EmbeddingSetters(EmbeddingParams):
    setOutputCol = setter(EmbeddingParams.outputCol)


class EmbeddingKeywords(TypedDict, total=False):
    outputCol: str
