"""Recommenders learn from real ratings: MovieLens 100k, from GroupLens Research."""

import pytest
from pyspark.ml.evaluation import RegressionEvaluator
from pyspark.sql import functions

from conftest import ROOT
from firesteel import ml, nn
from firesteel.nn import Graph

MOVIELENS = ROOT / "target" / "movielens"
WIDTH = 16


def ratings(spark):
    assert MOVIELENS.is_dir(), "Run `make target/movielens` first."

    def read(name, schema):
        return spark.read.csv(str(MOVIELENS / f"{name}.csv"), schema, header=True)

    genre_list = functions.sort_array(functions.collect_list("genre")).alias("genres")
    genres = read("genres", "movie int, genre int").groupBy("movie").agg(genre_list)
    return read("ratings", "user int, movie int, rating double").join(genres, "movie")


def towers():
    user = Graph.inputNamed("user").into(nn.Embedding(944, WIDTH).named("users"))
    movie_id = Graph.inputNamed("movie").into(nn.Embedding(1683, WIDTH).named("movies"))
    genres = Graph.inputNamed("genres").into(nn.EmbeddingBag(19, WIDTH).named("genres"))
    movie = Graph.concat(movie_id, genres).into(nn.Linear(WIDTH))
    return Graph(Graph.concat(Graph.product(user, movie), user, movie).into(nn.Linear(1)))


@pytest.mark.heavy
def test_recommenders_beat_predicting_each_movies_mean_rating(spark):
    held_out = functions.expr("pmod(xxhash64(user, movie, 1L), 5) = 0")
    everything = ratings(spark).localCheckpoint()
    train = everything.filter(~held_out)
    movie_means = train.groupBy("movie").agg(functions.avg("rating").alias("mean"))
    test = everything.filter(held_out).join(movie_means, "movie")

    regressor = ml.NetworkRegressor(
        network=towers(),
        labelCol="rating",
        maxIter=10,
        batchSize=1024,
        stepSize=0.1,
        schedule="cosine",
        weightDecay=0.5,
        weightDecayFactors={"*bias": 0},
        seed=1,
    )
    scored = regressor.fit(train).transform(test).localCheckpoint()

    error = RegressionEvaluator(labelCol="rating").evaluate(scored)
    baseline = RegressionEvaluator(labelCol="rating", predictionCol="mean").evaluate(scored)
    assert error < baseline - 0.08

    # Plain matrix factorisation must beat the baseline too, with every param at its default.
    user, movie = (
        Graph.inputNamed(name).into(nn.Embedding(1683, WIDTH)) for name in ("user", "movie")
    )
    factors = Graph(Graph.product(user, movie).into(nn.Linear(1)))
    untuned = ml.NetworkRegressor(network=factors, labelCol="rating").fit(train)
    assert untuned.evaluate(test).rootMeanSquaredError < baseline - 0.03
