import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from jaxleaf.core.errors import UserError
from jaxleaf.inference.heads import HEADS, fit_head


def clusters(classes, each, spread, features=6, seed=0):
    labels = np.random.default_rng(seed).permutation(np.repeat(np.arange(classes), each))
    centres = np.random.default_rng(99).normal(size=(classes, features))
    noise = np.random.default_rng(seed).normal(size=(len(labels), features))
    return (centres[labels] + spread * noise).astype(np.float32), labels


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("name", HEADS)
def test_a_head_predicts_as_scikit_learn_does(name, classes):
    # The classes overlap, so that there are tied votes and photos near every border.
    train, labels = clusters(classes, 110, spread=3)
    test, _ = clusters(classes, 400, spread=3, seed=1)
    probabilities = fit_head(name, train, labels, seed=7).probabilities(test)

    train = train.astype(float)
    scale = np.sqrt(train.var(axis=0).sum() / 128) if name == "svm" else 1
    reference = {
        "svm": SVC(kernel="rbf", C=10, gamma=0.02, tol=0.001),
        "knn": KNeighborsClassifier(100),
        "forest": RandomForestClassifier(200, criterion="gini", random_state=7),
    }[name].fit(train / scale, labels)
    np.testing.assert_array_equal(probabilities.argmax(1), reference.predict(test / scale))
    np.testing.assert_allclose(probabilities.sum(1), 1)
    if name != "svm":
        np.testing.assert_allclose(probabilities, reference.predict_proba(test))


@pytest.mark.parametrize("name", HEADS)
def test_a_few_photos_are_enough_and_a_class_may_have_none(name):
    embeddings, labels = clusters(3, [3, 20, 4], spread=0.05)
    labels = np.array([0, 2, 3])[labels]
    head = fit_head(name, embeddings, labels, seed=0, num_classes=5)
    probabilities = head.probabilities(embeddings)
    np.testing.assert_array_equal(probabilities.argmax(1), labels)
    assert not probabilities[:, [1, 4]].any()
    assert head.probabilities(embeddings[:0]).shape == (0, 5)


@pytest.mark.parametrize(("features", "scale"), [(8, 1e-3), (2048, 50)])
def test_the_svm_suits_embeddings_of_any_width_and_length(features, scale):
    train, labels = clusters(3, 10, 0.3, features)
    test, truth = clusters(3, 10, 0.3, features, seed=1)
    probabilities = fit_head("svm", scale * train, labels, seed=0).probabilities(scale * test)
    assert (probabilities[np.arange(30), truth] > 0.5).all()


def test_mistakes_are_named():
    embeddings, labels = clusters(2, 5, 1)
    with pytest.raises(UserError, match="svm, knn, forest"):
        fit_head("tree", embeddings, labels, 0)
    with pytest.raises(UserError, match="two classes"):
        fit_head("svm", embeddings, 0 * labels, 0)
    with pytest.raises(UserError, match="not finite"):
        fit_head("knn", embeddings * np.nan, labels, 0)
