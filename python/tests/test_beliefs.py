import numpy as np

from conftest import column, frame
from firesteel import ml


def test_a_machine_is_its_weights_and_a_stack_starts_a_perceptron(spark, tmp_path):
    bits = np.repeat(np.eye(3), 2, axis=1)[np.arange(90) % 3]
    rows = frame(spark, bits, np.arange(90) % 3)
    ml.DeepBeliefNetwork(hiddenSizes=[4], stepSize=0.1).fit(rows).save(str(tmp_path / "stack"))
    stack = ml.DeepBeliefNetworkModel.load(str(tmp_path / "stack"))
    weights = stack.perceptronWeights(3).toArray()
    expected = 1 / (1 + np.exp(-bits @ weights[:24].reshape(6, 4) - weights[24:28]))
    np.testing.assert_allclose(column(stack.transform(rows), "hidden"), expected, atol=1e-6)
    assert stack.toClassifier(3).setMaxIter(10).fit(rows).summary.accuracy == 1

    machine = ml.RestrictedBoltzmannMachine(4, stepSize=0.1, reconstructionCol="again").fit(rows)
    assert (
        machine.reconstruct(bits[0])
        == machine.transform(rows).first().again
        == stack.reconstruct(bits[0])
    )
    assert machine.sample(3, 2**40) == machine.sample(3, 2**40) != machine.sampleFrom(bits[0], 1, 0)
    assert (machine.numFeatures, machine.numOutputs, machine.hasSummary) == (6, 4, False)
