"""The formulas in plain float64 NumPy, one row at a time. Nothing here uses the package."""

import numpy as np


def softmax(scores):
    exponentials = np.exp(scores - np.max(scores))
    return exponentials / exponentials.sum()


def dense(labels, num_classes):
    return labels if labels.ndim == 2 else np.eye(num_classes)[labels]


def uniform(labels, logits, alpha, spread="all"):
    losses = []
    for y, z in zip(dense(labels, logits.shape[1]), logits, strict=True):
        y, z = y[z > -np.inf], z[z > -np.inf]
        noise = np.full(len(y), 1 / len(y)) if spread == "all" else (1 - y) / (len(y) - 1)
        losses.append(-((1 - alpha) * y + alpha * noise) @ np.log(softmax(z)))
    return np.array(losses)


def loras(labels, logits, embeddings, alpha, eta):
    losses = []
    for y, z in zip(dense(labels, logits.shape[1]), logits, strict=True):
        exists = z > -np.inf
        noise = softmax(embeddings[exists] @ (y @ embeddings))
        target = (1 - alpha) * y[exists] + alpha * noise
        losses.append(-target @ np.log(softmax(z[exists])) - eta * noise @ np.log(noise))
    return np.array(losses)


def prior(labels, logits, counts, alpha):
    losses = []
    for y, z in zip(dense(labels, logits.shape[1]), logits, strict=True):
        y, noise, z = y[z > -np.inf], counts[z > -np.inf], z[z > -np.inf]
        losses.append(-((1 - alpha) * y + alpha * noise / noise.sum()) @ np.log(softmax(z)))
    return np.array(losses)


def max_suppression(labels, logits, alpha):
    gaps = [z[z > -np.inf].max() - z[z > -np.inf].mean() for z in logits]
    return uniform(labels, logits, 0) + alpha * np.array(gaps)


def confusion(labels, logits, embeddings, alpha):
    """Returns the loss, which gives the logits their gradient, and the term that gives L its."""
    losses, embedding_losses = [], []
    for y, z in zip(dense(labels, logits.shape[1]), logits, strict=True):
        exists = z > -np.inf
        y, p, alike = y[exists], softmax(z[exists]), softmax(embeddings[exists] @ (y @ embeddings))
        noise, q = ((1 - y) * x / ((1 - y) @ x) for x in (alike, p))
        losses.append(-((1 - alpha) * y + alpha * noise) @ np.log(p))
        embedding_losses.append(-q[y < 1] @ np.log(noise[y < 1]))
    return np.array(losses), np.array(embedding_losses)


def binary(labels, logits, alpha):
    """Returns the loss of each output."""
    p, target = 1 / (1 + np.exp(-logits)), (1 - alpha) * labels + alpha / 2
    return -target * np.log(p) - (1 - target) * np.log(1 - p)


def robust_gradient(labels, logits, alpha, doubt, noise, prior, flattening):
    """`noise[k, y]` is n(y | k)."""
    rows = []
    for label, z in zip(dense(labels, logits.shape[1]), logits, strict=True):
        p = softmax(z)
        y = max(np.flatnonzero(label >= label.max() / 4), key=lambda k: z[k])
        given = [1 if k == y else 3 / 7 * doubt[y] * noise[k, y] for k in range(len(z))]
        q = p * (p / prior) ** doubt[y] * given
        target = label + label[y] * (q / q.sum() - np.eye(len(z))[y])
        rows.append(p - (1 - alpha) * target - alpha * np.isfinite(z) / np.isfinite(z).sum())
        if z.argmax() == y and label[y] == 1:
            near = flattening * (z > z[y] - 13) * (np.arange(len(z)) != y)
            if near.any():
                rows[-1] += flattening.max() * (near * p / (near @ p) - near / near.sum())
    return np.array(rows)


class LabelNoise:
    """The running sums of `RobustSmoothing`, as one whole table of labels by predictions."""

    def __init__(self, size):
        self.rows, self.sure = np.zeros((size, size)), np.zeros((size, size))
        self.step, self.margins, self.contradicted = 0, np.zeros((size, 2)), np.zeros(2)

    def add(self, labels, logits):
        self.step += 1
        counts, sums = self.margins.T
        means = (sums + sums.sum() / (counts.sum() + 1e-9)) / (counts + 1)
        for sums in self.rows, self.sure, self.contradicted:
            sums *= max(0, 1 - 8 / self.step)
        self.margins *= max(0, 1 - 32 / self.step)
        for y, z in zip(labels, logits, strict=True):
            k, p = z.argmax(), softmax(z)
            margin = np.log(p[k] / np.delete(p, k).sum())
            self.rows[y, k] += 1
            self.sure[y, k] += (y != k) * p[k] ** 4
            self.margins[k] += 1, margin
            self.contradicted += (margin >= means[k]) * np.array([1, y != k])

    def beliefs(self):
        size, total = len(self.rows), self.rows.sum() + 1e-9
        frequency = 0.99 * (self.rows.sum(1) + 1e-9 / size) / total + 0.01 / size
        prior = 0.9 * self.rows.sum(0) / total + 0.1 * frequency
        recall = self.rows.diagonal() / (self.rows.sum(1) + 5)
        share = self.contradicted[1] / (self.contradicted[0] + 1e-9)
        doubt = np.clip((recall - prior) / (1.02 - prior) / 0.6, 0, 1) ** 2
        even = frequency / (1 - frequency[:, None])
        counted = (self.sure.T + even) / (self.sure.sum(0)[:, None] + 1)
        doubt *= np.clip((share - 0.01) / 0.09, 0, 1)
        flattening = np.interp(share, [0.01, 0.02], [0.1, 0])
        flattening *= np.interp(frequency * size, [0.25, 0.5], [0, 1])
        return doubt, 0.9 * counted + 0.1 * even, prior / frequency, flattening


def ece(confidences, correct, weights, bins=15):
    total = 0
    for b in range(bins):
        inside = (confidences > b / bins) & (confidences <= (b + 1) / bins)
        total += abs(np.sum(weights[inside] * (correct[inside] - confidences[inside])))
    return total / weights.sum()


def over_candidates(labels, logits, candidates, embeddings, alpha, eta, support):
    """One utterance. With L = 1 and η = 0 it is uniform smoothing."""
    losses = []
    for label, z in zip(labels, logits, strict=True):
        columns = np.flatnonzero(z > -np.inf)
        log_p = dict(zip(columns, np.log(softmax(z[columns])), strict=True))
        classes = range(len(embeddings)) if support == "vocabulary" else set(candidates[columns])
        noise = softmax(embeddings[list(classes)] @ embeddings[candidates[label]])
        loss = -(1 - alpha) * log_p[label] - eta * noise @ np.log(noise)
        for k, mass in zip(classes, noise, strict=True):
            own = [log_p[column] for column in columns if candidates[column] == k]
            loss -= alpha * mass * (np.mean(own) if own else np.log(1e-7))
        losses.append(loss)
    return np.array(losses)


def gradient(function, x, step=1e-6):
    """Central differences of the sum of `function(x)`."""
    result = np.zeros_like(x)
    for index in zip(*np.nonzero(np.isfinite(x)), strict=True):
        change = np.zeros_like(x)
        change[index] = step
        result[index] = np.sum(function(x + change) - function(x - change)) / (2 * step)
    return result


def row_gradient(function, logits, step=1e-6):
    """Like `gradient`, but for a function with a value for each row that depends on it alone."""
    changes = step * np.eye(logits.shape[-1])
    slopes = [function(logits + change) - function(logits - change) for change in changes]
    return np.stack(slopes, axis=-1) / (2 * step)


def problem(seed, kind="integer", rows=7, num_classes=5, rank=3):
    """Returns random labels, logits and L. The kind `absent` gives some logits −inf."""
    generator = np.random.default_rng(seed)
    labels = generator.integers(num_classes, size=rows)
    logits = 2 * generator.normal(size=(rows, num_classes))
    if kind == "absent":
        logits[np.arange(rows), (labels + 1) % num_classes] = -np.inf
    if kind == "one_hot":
        labels = np.eye(num_classes)[labels]
    if kind == "soft":
        labels = generator.dirichlet(np.ones(num_classes), size=rows)
    return labels, logits, generator.normal(size=(num_classes, rank))
