"""TTAC (Su, Xu and Jia, NeurIPS 2022), without its queue: align the features' Gaussians with the source's.

A table of Gaussians has one for each predicted class, and last the one of all samples.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from pydantic import SkipValidation
from torch import Tensor, nn

from pura.errors import PuraError
from pura.tta.norms import all_finite, normalize_with, source_statistics
from pura.tta.parts.call import Call
from pura.tta.parts.features import ReadsFeatures
from pura.tta.parts.learner import Learner
from pura.tta.parts.options import Count, Fraction, NonNegative
from pura.tta.traits import Traits

_GLOBAL_CAP, _LEAST_SEEN, _RIDGE_DIVISOR = 1280, 16, 30
_MAX_ENTRIES = 2**28
_KEYS = "means", "covariances"


class _OnSourceStatistics(ReadsFeatures):
    """Keeps the source statistics, as does the code that TRIBE's authors released with their paper."""

    def normalize(self, index: int, x: Tensor) -> Tensor:
        return normalize_with(self.norms[index], x, *source_statistics(self.norms[index], x.dtype))


@dataclass(eq=False, repr=False)
class Ttac(_OnSourceStatistics, Learner):
    """Trains against the divergence from the source `gaussians`, which `feature_gaussians` computes."""

    lr: NonNegative | None = 1e-5
    gaussians: SkipValidation[Mapping[str, Tensor] | None] = None
    confidence: Fraction = 0.9
    class_cap: Count | None = None
    classifier: str | None = None

    declared = Traits(is_static=False, takes_gradients=True, suits_trackers=False)
    knows_source = True
    revision = 2

    def trainable(self) -> dict[str, Tensor]:
        parts = self.module.modules()
        linear = {value for part in parts if isinstance(part, nn.Linear) for value in part.parameters()}
        return {name: value for name, value in self.module.named_parameters() if value not in linear}

    def start(self) -> None:
        if self.gaussians is None:
            raise PuraError("ttac needs the source's features; pass gaussians=pura.feature_gaussians(model, batches)")
        super().start()
        self.means, self.covariances = (self.gaussians[key].to(self.device, self.dtype) for key in _KEYS)
        self.ridge = torch.eye(self.means.shape[1]).to(self.means) * self.covariances[-1].max() / _RIDGE_DIVISOR
        self.state |= {"means": self.means.clone(), "covariances": self.covariances.clone()}
        self.state["means"][-1], self.state["covariances"][-1] = 0, 0
        self.state["seen"] = torch.zeros(len(self.means), dtype=torch.int64, device=self.device)

    def step(self, call: Call) -> Any:
        output = self.run(call, self.weights)
        features = self.take_features().to(self.dtype)
        logits = self.scores(output).detach()
        classes = logits.shape[1]
        if self.means.shape != (classes + 1, features.shape[1]):
            raise PuraError("these Gaussians are another model's; compute them again with feature_gaussians")
        if not all_finite(features.square()):
            return output
        probabilities, labels = logits.softmax(1).max(1)
        labels[probabilities <= self.confidence] = -1
        with torch.autocast(self.device.type, enabled=False):
            loss = self._divergence(classes, *self._update(classes, features, _GLOBAL_CAP)) / 2
            class_cap = self.class_cap or (128 if classes == 10 else 64)
            for label in labels[labels >= 0].unique().tolist():
                target = self._update(label, features[labels == label], class_cap)
                if self.state["seen"][label] >= _LEAST_SEEN:
                    loss = loss + self._divergence(label, *target) / (2 * classes)
        self.optimizer_step(loss, classes)
        return output

    def _update(self, index: int, features: Tensor, cap: int) -> tuple[Tensor, Tensor]:
        """A running Gaussian after these features, with their gradient."""
        mean = self.state["means"][index].clone()
        covariance = self.state["covariances"][index].clone()
        # A batch larger than the cap would give the past a negative weight.
        rate = 1 / min(int(self.state["seen"][index].add_(len(features))), max(cap, len(features)))
        residuals = features - mean
        step = rate * residuals.sum(0)
        covariance = covariance + rate * (residuals.T @ residuals - len(features) * covariance) - step.outer(step)
        self.state["means"][index] = (mean + step).detach()
        self.state["covariances"][index] = covariance.detach()
        return mean + step, covariance

    def _divergence(self, index: int, mean: Tensor, covariance: Tensor) -> Tensor:
        """KL(source ‖ target) + KL(target ‖ source). The determinants cancel."""
        source = self.covariances[index] + self.ridge
        target = covariance + self.ridge
        gap = mean - self.means[index]
        to_source, to_target = (torch.linalg.inv_ex(matrix).inverse for matrix in (source, target))
        return ((to_source * target + to_target * source).sum() + gap @ (to_source + to_target) @ gap) / 2 - len(gap)


@dataclass(eq=False, repr=False)
class _Probe(_OnSourceStatistics):
    classifier: str | None = None


@torch.no_grad()
def feature_gaussians(module: nn.Module, batches: Iterable[Tensor], classifier: str | None = None) -> dict[str, Tensor]:
    """Measures the Gaussians that `ttac` needs: the `means` and `covariances` of the source's features.

    Args:
        module: The classifier.
        batches: Source images, each N × 3 × H × W.
        classifier: The name of the linear layer whose input is the features. By default it is found.
    """
    probe = _Probe(module, classifier=classifier)
    features = []
    labels = []
    try:
        for batch in batches:
            logits = probe.scores(probe.run(Call((batch,), {})))
            features.append(probe.take_features().to(probe.dtype))
            labels.append(logits.argmax(1))
            if logits.shape[1] * features[0].shape[1] ** 2 > _MAX_ENTRIES:
                raise PuraError("ttac's covariances for this many classes and features are over 1 GB; leave ttac out")
    finally:
        probe.remove()
    if not features:
        raise PuraError("there are no source images; give at least one batch")
    everything, predicted = torch.cat(features), torch.cat(labels)
    groups = [everything[predicted == label] for label in range(logits.shape[1])]
    groups = [group if len(group) else everything for group in (*groups, everything)]
    means = [group.mean(0) for group in groups]
    covariances = [group.T.cov(correction=0) for group in groups]
    return dict(zip(_KEYS, map(torch.stack, (means, covariances)), strict=True))
