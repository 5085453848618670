"""Restricted Boltzmann machines and deep belief networks work from Python."""

import numpy as np

from conftest import column, frame
from firesteel import ml

# Each row is 110000, 001100 or 000011, and its label says which.
LABELS = np.arange(90) % 3
BITS = np.repeat(np.eye(3), 2, axis=1)[LABELS]


def test_outputs_follow_from_the_weights_and_a_stack_pretrains_a_classifier(spark, tmp_path):
    rows = frame(spark, BITS, LABELS)
    ml.DeepBeliefNetwork(hiddenSizes=[4], stepSize=0.1).fit(rows).save(str(tmp_path / "stack"))
    stack = ml.DeepBeliefNetworkModel.load(str(tmp_path / "stack"))
    # These begin with the 6 by 4 matrix, and then the 4 hidden biases.
    weights = stack.perceptronWeights(3).toArray()
    expected = 1 / (1 + np.exp(-BITS @ weights[:24].reshape(6, 4) - weights[24:28]))
    np.testing.assert_allclose(column(stack.transform(rows), "hidden"), expected, atol=1e-6)
    assert stack.toClassifier(3).setMaxIter(10).fit(rows).summary.accuracy == 1

    # With the same params, a lone machine is the same as a stack of one.
    machine = ml.RestrictedBoltzmannMachine(4, stepSize=0.1, reconstructionCol="rebuilt").fit(rows)
    assert (
        machine.reconstruct(BITS[0])
        == machine.transform(rows).first().rebuilt
        == stack.reconstruct(BITS[0])
    )
    assert machine.sample(3, 2**40) == machine.sample(3, 2**40) != machine.sampleFrom(BITS[0], 1, 0)
    assert (machine.numFeatures, machine.numOutputs, machine.hasSummary) == (6, 4, False)
