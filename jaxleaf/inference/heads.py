"""DACNN's other classifiers, on any network's embeddings: SVM, KNN and random forest.

scikit-learn fits them, with the paper's settings. What it learns is kept as plain arrays, so a
saved head holds no code, loads under any version of scikit-learn, and predicts without it.
"""

import dataclasses
from typing import Self

import numpy as np
from jaxtyping import Float, Int

from jaxleaf.core.errors import UserError

Embeddings = Float[np.ndarray, "photos features"]
Labels = Int[np.ndarray, "photos"]
Shares = Float[np.ndarray, "photos classes"]

SVM_GAMMA = 0.02
NEIGHBOURS = 100
_CHUNK = 256  # photos at a time, which bounds the table of distances


@dataclasses.dataclass(frozen=True, eq=False)
class Head:
    """A fitted classifier. Every field is an array, and the fields are all that is saved."""

    fitted: np.ndarray  # for each class, whether it had training photos

    @classmethod
    def fit(cls, embeddings: Embeddings, labels: Labels, seed: int, fitted: np.ndarray) -> Self:
        """Fits to labels that count the fitted classes alone, from 0."""
        raise NotImplementedError

    @property
    def name(self) -> str:
        return next(name for name, kind in HEADS.items() if kind is type(self))

    def shares(self, embeddings: Embeddings) -> Shares:
        """The probabilities of the fitted classes."""
        raise NotImplementedError

    def probabilities(self, embeddings: Embeddings) -> Shares:
        """Rows that sum to 1, and whose `argmax` is the class that scikit-learn predicts."""
        embeddings = np.asarray(embeddings, np.float64)
        result = np.zeros((len(embeddings), len(self.fitted)))
        for start in range(0, len(embeddings), _CHUNK):
            rows = slice(start, start + _CHUNK)
            result[rows, self.fitted] = self.shares(embeddings[rows])
        return result


@dataclasses.dataclass(frozen=True, eq=False)
class SupportVectors(Head):
    """An RBF SVM with C = 10, γ = 0.02 and a tolerance of 0.001: a duel for each pair of classes.

    γ means nothing without a scale, and embeddings differ in length from network to network. All
    are divided by one number, which gives them the total variance that DACNN's 128 features
    would have if standardised. Scaling each feature apart would magnify the near-dead ones.
    """

    scale: np.ndarray
    vectors: np.ndarray  # [vector, feature], divided by `scale`
    owners: np.ndarray  # each vector's class
    weights: np.ndarray  # [vector, rival]: its weight in its own class's duel with that rival
    offsets: np.ndarray  # [i, j], for i < j

    @classmethod
    def fit(cls, embeddings: Embeddings, labels: Labels, seed: int, fitted: np.ndarray) -> Self:
        from sklearn.svm import SVC

        scale = np.sqrt(embeddings.var(axis=0).sum() / 128) or 1.0
        svm = SVC(C=10, gamma=SVM_GAMMA, tol=0.001).fit(embeddings / scale, labels)
        count, owners = len(svm.classes_), labels[svm.support_]
        sign = -1 if count == 2 else 1  # scikit-learn turns the duel of two classes around
        weights, offsets = np.zeros((len(owners), count)), np.zeros((count, count))
        weights[owners[:, None] != np.arange(count)] = sign * svm.dual_coef_.T.ravel()
        offsets[np.triu_indices(count, 1)] = sign * svm.intercept_
        return cls(fitted, np.asarray(scale), svm.support_vectors_, owners, weights, offsets)

    def shares(self, embeddings: Embeddings) -> Shares:
        kernel = np.exp(-SVM_GAMMA * _squared_distances(embeddings / self.scale, self.vectors))
        count = len(self.offsets)
        owned = [self.owners == label for label in range(count)]
        halves = np.stack([kernel[:, own] @ self.weights[own] for own in owned], axis=1)
        duels = np.triu(halves + halves.mT + self.offsets, 1)
        margins = duels - duels.mT  # [photo, i, j]: above 0 where i beats j
        # Price et al.'s pairwise coupling, with a margin of 1 read as odds of e³, or 20 to 1.
        shares = 1 / np.exp(np.minimum(-3 * margins, 50)).sum(axis=2)
        # The SVM's own answer is the class that wins most duels. Near a border the two can differ.
        wins = (duels > 0).sum(axis=2) + np.triu(duels <= 0, 1).sum(axis=1)
        shares[np.arange(len(shares)), wins.argmax(axis=1)] = 1.001 * shares.max(axis=1)
        return shares / shares.sum(axis=1, keepdims=True)


@dataclasses.dataclass(frozen=True, eq=False)
class Neighbours(Head):
    """A vote of the 100 nearest training photos.

    Where a class has fewer photos than that, it could never win, so k falls to its size.
    """

    embeddings: np.ndarray
    labels: np.ndarray
    k: np.ndarray

    @classmethod
    def fit(cls, embeddings: Embeddings, labels: Labels, seed: int, fitted: np.ndarray) -> Self:
        k = np.minimum(NEIGHBOURS, np.bincount(labels).min())
        return cls(fitted, embeddings.astype(np.float32), labels, np.asarray(k))

    def shares(self, embeddings: Embeddings) -> Shares:
        distances = _squared_distances(embeddings, self.embeddings.astype(np.float64))
        nearest = np.argpartition(distances, int(self.k) - 1, axis=1)[:, : int(self.k)]
        return np.eye(self.fitted.sum())[self.labels[nearest]].mean(axis=1)


@dataclasses.dataclass(frozen=True, eq=False)
class Forest(Head):
    """200 trees, split by the Gini index. Their nodes are numbered through, tree after tree."""

    roots: np.ndarray
    features: np.ndarray
    thresholds: np.ndarray
    children: np.ndarray  # [node, 2]: left and right, or less than the node's number at a leaf
    values: np.ndarray  # [node, class]

    @classmethod
    def fit(cls, embeddings: Embeddings, labels: Labels, seed: int, fitted: np.ndarray) -> Self:
        from sklearn.ensemble import RandomForestClassifier

        forest = RandomForestClassifier(200, criterion="gini", random_state=seed % 2**32, n_jobs=-1)
        trees = [tree.tree_ for tree in forest.fit(embeddings, labels).estimators_]
        roots = np.cumsum([0] + [tree.node_count for tree in trees[:-1]])
        children = [np.stack([tree.children_left, tree.children_right], 1) for tree in trees]
        return cls(
            fitted,
            roots,
            np.concatenate([tree.feature.clip(0) for tree in trees]),
            np.concatenate([tree.threshold for tree in trees]),
            np.concatenate([own + root for own, root in zip(children, roots, strict=True)]),
            np.concatenate([tree.value[:, 0] for tree in trees]),
        )

    def shares(self, embeddings: Embeddings) -> Shares:
        photos = np.arange(len(embeddings))
        nodes = np.repeat(self.roots[:, None], len(photos), axis=1)  # [tree, photo]
        while True:
            right = embeddings[photos, self.features[nodes]] > self.thresholds[nodes]
            below = self.children[nodes, right.astype(int)]
            if (below <= nodes).all():
                return self.values[nodes].mean(axis=0)
            nodes = np.maximum(nodes, below)


HEADS: dict[str, type[Head]] = {"svm": SupportVectors, "knn": Neighbours, "forest": Forest}


def fit_head(
    name: str, embeddings: Embeddings, labels: Labels, seed: int, num_classes: int | None = None
) -> Head:
    """Fits one of `HEADS`. A class without photos gets the probability 0.

    Args:
        num_classes: by default, one more than the largest label.
    """
    if name not in HEADS:
        raise UserError(f"There is no head {name!r}. Choose one of {', '.join(HEADS)}.")
    fitted = np.bincount(labels, minlength=num_classes or 0) > 0
    if fitted.sum() < 2:
        raise UserError(f"The {name} head needs training photos of at least two classes.")
    if not np.isfinite(embeddings).all():
        raise UserError("The network's embeddings are not finite. Lower the learning_rate.")
    _, ranks = np.unique(labels, return_inverse=True)
    return HEADS[name].fit(np.asarray(embeddings, np.float64), ranks, seed, fitted)


def _squared_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.square(a).sum(axis=1)[:, None] - 2 * a @ b.T + np.square(b).sum(axis=1)
