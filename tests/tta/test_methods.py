"""Each rival against its formula, on a classifier whose forward pass is written out here."""

import math

import numpy as np
import pytest
import torch
from helpers import adapt, classifier, close, images
from torch.distributions import MultivariateNormal, kl_divergence
from torch.nn import functional

import pura


@pytest.fixture
def network():
    return classifier().double()


@pytest.fixture
def batches():
    return [images(8, torch.float64) * (1 + index % 2) for index in range(6)]


def mirror(x, generator=None):
    return x.flip(3)


def entropy(logits):
    return torch.special.entr(logits.softmax(1)).sum(1)


def batch_statistics(features):
    return features.mean((0, 2, 3)), features.var((0, 2, 3), correction=0)


def forward(weights, x, statistics=batch_statistics):
    features = functional.conv2d(x, weights["0.weight"], weights["0.bias"])
    mean, variance = (value[..., None, None] for value in statistics(features))
    normal = (features - mean) / (variance + 1e-5).sqrt()
    hidden = (normal * weights["1.weight"][:, None, None] + weights["1.bias"][:, None, None]).relu().flatten(1)
    return hidden @ weights["4.weight"].T + weights["4.bias"]


def copies(network):
    return {name: value.detach().clone().requires_grad_() for name, value in network.named_parameters()}


def affine(weights):
    return [weights["1.weight"], weights["1.bias"]]


def step(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def test_bn_uses_each_batchs_statistics(network, batches):
    weights = copies(network)
    pura.adapt(network, "bn")
    for x in batches:
        close(network(x), forward(weights, x))


def test_adabn_uses_the_statistics_of_everything_so_far(network, batches):
    weights, seen = copies(network), []
    pura.adapt(network, "adabn")
    for x in (batches[0][:3], *batches):
        seen.append(network[0](x))
        close(network(x), forward(weights, x, lambda _: batch_statistics(torch.cat(seen))))


@pytest.mark.parametrize(
    ("method", "optimizer", "make"),
    [
        ("tent", "adam", torch.optim.Adam),
        ("tent", "adamw", torch.optim.AdamW),
        ("pl", "sgd", lambda values, lr: torch.optim.SGD(values, lr, momentum=0.9)),
    ],
)
def test_tent_and_pl_step_after_predicting(network, batches, method, optimizer, make):
    weights = copies(network)
    restated = make(affine(weights), 0.05)
    adapter = pura.adapt(network, method, lr=0.05, optimizer=optimizer)
    for x in batches:
        logits = forward(weights, x)
        close(network(x), logits)
        step(restated, entropy(logits).mean() if method == "tent" else -logits.log_softmax(1).amax(1).mean())
    assert adapter.updates == len(batches)


@pytest.mark.parametrize("method", ["eta", "eata"])
def test_eta_and_eata_step_on_sure_and_novel_samples(network, batches, method):
    weights, source, typical, steps, dropped = copies(network), copies(network), None, 0, 0
    optimizer, margin = torch.optim.Adam(affine(weights), 0.05), 0.4 * math.log(3)
    losses = [-forward(source, x).log_softmax(1).amax(1).mean() for x in batches[:2]]
    importance = sum(torch.cat(torch.autograd.grad(loss, affine(source))) ** 2 for loss in losses) / 2
    extra = {"clean": batches[:2], "penalty": 50} if method == "eata" else {}
    adapter = pura.adapt(network, method, lr=0.05, similarity=0.7, **extra)
    for x in batches:
        logits = forward(weights, x)
        close(network(x), logits)
        probabilities, entropies = logits.detach().softmax(1), entropy(logits)
        kept = entropies < margin
        if typical is not None:
            novel = probabilities @ typical / probabilities.norm(dim=1) / typical.norm() < 0.7
            dropped, kept = dropped + (kept & ~novel).sum(), kept & novel
        if kept.any():
            mean = probabilities[kept].mean(0)
            typical = mean if typical is None else 0.9 * typical + 0.1 * mean
            moved = torch.cat(affine(weights)) - torch.cat(affine(source)).detach()
            penalty = extra.get("penalty", 0) * (importance * moved**2).sum()
            step(optimizer, ((margin - entropies.detach()).exp() * entropies)[kept].mean() + penalty)
            steps += 1
    assert adapter.updates == steps > 1
    assert dropped


@pytest.mark.parametrize(("confidence", "restore"), [(0, 0), (1, 0), (1, 1)])
def test_cotta_predicts_with_the_averaged_teacher(network, batches, confidence, restore):
    student, teacher, source = copies(network), copies(network), copies(network)
    optimizer = torch.optim.SGD(student.values(), 0.05, momentum=0.9)
    gains = iter([0.5, 2] * len(batches))
    options = {"confidence": confidence, "restore": restore, "draws": 2, "teacher_decay": 0.5}
    pura.adapt(network, "cotta", lr=0.05, optimizer="sgd", augment=lambda x, _: x ** next(gains), **options)
    for x in batches:
        views = [x**0.5, x**2] if confidence else [x]
        target = torch.stack([forward(teacher, view) for view in views]).mean(0).detach()
        close(network(x), target)
        step(optimizer, -(target.softmax(1) * forward(student, x).log_softmax(1)).sum(1).mean())
        for name, value in student.items():
            teacher[name] = (teacher[name] + value).detach() / 2
            value.data = source[name].data.clone() if restore else value.data


def test_lame_lets_neighbours_vote(network):
    x = images(12, torch.float64)
    with torch.no_grad():
        features, prior = functional.normalize(network[:4](x)).numpy(), network(x).softmax(1).numpy()
    affinity, assignment = np.zeros((12, 12)), prior
    for row, feature in enumerate(features):
        affinity[row, np.linalg.norm(features - feature, axis=1).argsort()[1:6]] = 1
    for _ in range(100):
        assignment = (prior + 1e-10) * np.exp(affinity @ assignment)
        assignment /= assignment.sum(1, keepdims=True)
    pura.adapt(network, "lame")
    close(network(x).exp(), assignment, 1e-5)
    close(network(x[:1]).exp(), prior[:1], 1e-8)


def test_note_shrinks_each_samples_statistics_and_learns_on_its_memory(network, batches):
    weights, running = copies(network), [network[1].running_mean, network[1].running_var]
    optimizer = torch.optim.Adam(affine(weights), 0.05)

    def instance_aware(features, reference=None):
        mean, variance = reference or (features.mean((0, 2, 3)), features.var((0, 2, 3)))
        if reference is None:
            running[:] = [0.99 * old + 0.01 * new.detach() for old, new in zip(running, (mean, variance), strict=True)]
        gaps = features.mean((2, 3)) - mean, features.var((2, 3)) - variance
        limits = ((variance + 1e-5) / 16).sqrt(), (variance + 1e-5) * math.sqrt(2 / 15)
        shrunk = [gap.sign() * (gap.abs() - limit).relu() for gap, limit in zip(gaps, limits, strict=True)]
        return mean + shrunk[0], (variance + shrunk[1]).relu()

    pura.adapt(network, "note", lr=0.05, tolerance=1)
    for count, x in enumerate(batches, 1):
        close(network(x), forward(weights, x, lambda features: instance_aware(features, running)))
        step(optimizer, entropy(forward(weights, torch.cat(batches[:count]), instance_aware)).mean())


def test_notes_memory_balances_a_stream_that_one_class_dominates():
    network = torch.nn.Sequential(torch.nn.BatchNorm1d(3)).eval()
    adapter = pura.adapt(network, "note", capacity=12, lr=0, momentum=0)
    for label, count in ((0, 200), (1, 10), (0, 200), (2, 4), (0, 100)):
        network(5 * torch.eye(3)[[label] * count])
    assert adapter.state["classes"].bincount().tolist() == [4, 4, 4]
    assert adapter.state["seen"].tolist() == [500, 10, 4]


def test_rotta_keeps_fresh_sure_samples_and_learns_at_intervals(network, batches):
    student, teacher, memory, offered = copies(network), copies(network), [], 0
    optimizer = torch.optim.Adam(affine(student), 0.05)
    running = dict.fromkeys(("student", "teacher"), (network[1].running_mean, network[1].running_var))

    def robust(name):
        def statistics(features):
            new = [0.95 * old + 0.05 * now for old, now in zip(running[name], batch_statistics(features), strict=True)]
            running[name] = [value.detach() for value in new]
            return new

        return statistics

    def score(item):
        return 1 / (1 + math.exp(-item["age"] / 6)) + item["entropy"] / math.log(3)

    def offer(new):
        sizes = [sum(item["label"] == label for item in memory) for label in range(3)]
        if sizes[new["label"]] >= 2 or len(memory) == 6:
            classes = [new["label"]] if sizes[new["label"]] >= 2 else np.flatnonzero(np.equal(sizes, max(sizes)))
            worst = max((item for item in memory if item["label"] in classes), key=score)
            if score(worst) <= score(new):
                return
            memory[:] = [item for item in memory if item is not worst]
        memory.append(new)

    adapter = pura.adapt(network, "rotta", lr=0.05, capacity=6, interval=5, teacher_decay=0.5, augment=mirror)
    for x in batches:
        logits = forward(teacher, x, lambda _: running["teacher"]).detach()
        close(network(x), logits, 1e-7)
        for sample, label, uncertainty in zip(x, logits.argmax(1).tolist(), entropy(logits).tolist(), strict=True):
            offer({"x": sample, "label": label, "entropy": uncertainty, "age": 0})
            for item in memory:
                item["age"] += 1
            offered += 1
            if offered % 5 == 0:
                stored, ages = torch.stack([item["x"] for item in memory]), [item["age"] for item in memory]
                target = forward(teacher, stored, robust("teacher")).detach().softmax(1)
                losses = -(target * forward(student, mirror(stored), robust("student")).log_softmax(1)).sum(1)
                step(optimizer, (torch.sigmoid(-torch.tensor(ages).double() / 6) * losses).mean())
                teacher = {name: (value + student[name]).detach() / 2 for name, value in teacher.items()}
    assert adapter.updates == 48 // 5


class Balanced:
    """Balanced BatchNorm's statistics with γ = 0, class by class."""

    def __init__(self, layer, eta):
        self.means, self.variances, self.eta = [layer.running_mean] * 3, [layer.running_var] * 3, eta

    def using(self, labels=None):
        def statistics(features):
            means, variances = list(self.means), list(self.variances)
            for label in [] if labels is None else labels.unique().tolist():
                gaps = features[labels == label] - means[label][:, None, None]
                rate = min(self.eta * len(gaps), 1)
                shift = rate * gaps.mean((0, 2, 3))
                means[label] = means[label] + shift
                variances[label] = (1 - rate) * variances[label] + rate * (gaps**2).mean((0, 2, 3)) - shift**2
            self.means, self.variances = ([value.detach() for value in values] for values in (means, variances))
            return torch.stack(means).mean(0), torch.stack(variances).mean(0) + torch.stack(means).var(0)

        return statistics


@pytest.mark.parametrize("anchor_weight", [0.5, 0])
def test_tribe_trains_its_student_against_teacher_and_anchor(network, batches, anchor_weight):
    weights, source, masked = copies(network), copies(network), 0
    optimizer = torch.optim.Adam(affine(weights), 0.05)
    teacher, student, anchor = (Balanced(network[1], 0.05) for _ in range(3))
    pura.adapt(network, "tribe", lr=0.05, eta=0.05, entropy_share=0.85, anchor_weight=anchor_weight, augment=mirror)
    for x in batches:
        reported = forward(weights, x, teacher.using())
        close(network(x), reported)
        labels = reported.argmax(1)
        taught, anchored = forward(weights, x, teacher.using(labels)), forward(source, x, anchor.using(labels)).detach()
        learnt = forward(weights, mirror(x), student.using(labels))
        sure = entropy(taught) < 0.85 * math.log(3)
        masked += (~sure).sum()
        loss = functional.cross_entropy(learnt[sure], taught.argmax(1)[sure])
        step(optimizer, loss + anchor_weight * functional.mse_loss(taught[sure], anchored[sure]))
    assert 0 < masked < 40


def test_balanced_bn_alone_predicts_and_then_updates(network, batches):
    weights, restated = copies(network), Balanced(network[1], 0.01)
    pura.adapt(network, "balanced_bn")
    for x in batches:
        reported = forward(weights, x, restated.using())
        close(network(x), reported)
        forward(weights, x, restated.using(reported.argmax(1)))


def test_tribe_with_no_confident_sample_stays_finite_and_learns_nothing(network, batches):
    adapter = pura.adapt(network, "tribe", entropy_share=0)
    assert all(network(x).isfinite().all() for x in batches)
    assert torch.equal(adapter.state["weights.1.weight"], network[1].weight)


class Running:
    """Robust BatchNorm normalises with the statistics that a batch has moved, and plain BatchNorm with the batch's."""

    def __init__(self, layer, is_robust):
        self.kept, self.is_robust = (layer.running_mean, layer.running_var), is_robust

    def using(self, labels=None):
        def statistics(features):
            if labels is None:
                return self.kept
            (mean, variance), rate = batch_statistics(features), 0.05 if self.is_robust else 0.1
            seen = mean, variance if self.is_robust else features.var((0, 2, 3))
            moved = [(1 - rate) * old + rate * new for old, new in zip(self.kept, seen, strict=True)]
            self.kept = [value.detach() for value in moved]
            return moved if self.is_robust else (mean, variance)

        return statistics


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("robust_bn", {}),
        ("tribe_mean_teacher", {"teacher_decay": 0.7}),
        ("tribe", {"normalization": "plain"}),
        ("tribe", {"normalization": "robust", "anchor_weight": 0}),
        ("tribe", {"self_training": False, "anchor_weight": 0}),
    ],
)
def test_the_rows_of_tribes_ablation(network, batches, method, options):
    kind = options.get("normalization", "robust" if method == "robust_bn" else "balanced")
    teacher, student, anchor = (
        Balanced(network[1], 0.01) if kind == "balanced" else Running(network[1], kind == "robust") for _ in range(3)
    )
    weights, source, decay = copies(network), copies(network), options.get("teacher_decay")
    optimizer, teaching = torch.optim.SGD(affine(weights), 0.05, momentum=0.9), source if decay else weights
    learning = {} if method == "robust_bn" else {"lr": 0.05, "optimizer": "sgd", "entropy_share": 1, "augment": mirror}
    pura.adapt(network, method, **learning, **options)
    for x in batches:
        reported = forward(teaching, x, teacher.using())
        close(network(x), reported)
        labels = reported.argmax(1)
        taught = forward(teaching, x, teacher.using(labels))
        if learning and options.get("self_training", True):
            loss = functional.cross_entropy(forward(weights, mirror(x), student.using(labels)), taught.argmax(1))
            if kind == "plain":
                loss = loss + functional.mse_loss(taught, forward(source, x, anchor.using(labels)).detach()) / 2
            step(optimizer, loss)
        if decay:
            teaching = {
                name: (decay * value + (1 - decay) * weights[name]).detach() for name, value in teaching.items()
            }


def test_ttac_aligns_running_gaussians_with_the_sources(network, batches):
    def features_of(weights, x):
        return forward(weights | {"4.weight": torch.eye(64).double(), "4.bias": 0}, x, stored)

    def stored(features):
        return network[1].running_mean, network[1].running_var

    def moved(gaussian, seen, features, cap):
        rate, residuals = 1 / min(seen, cap), features - gaussian[0]
        shift = rate * residuals.sum(0)
        spread = sum(torch.outer(row, row) - gaussian[1] for row in residuals)
        return gaussian[0] + shift, gaussian[1] + rate * spread - torch.outer(shift, shift)

    def divergence(*pair):
        first, second = (MultivariateNormal(mean, covariance + ridge) for mean, covariance in pair)
        return kl_divergence(first, second) + kl_divergence(second, first)

    clean = [images(40, torch.float64) for _ in range(2)]
    network[4].weight.data *= 2.5
    network[4].bias.data -= network(torch.cat(clean)).detach().mean(0)  # so that every class is predicted
    weights = copies(network)
    known = torch.cat([features_of(weights, x) for x in clean]).detach()
    classes = torch.cat([forward(weights, x, stored) for x in clean]).argmax(1)
    groups = [*(known[classes == label] for label in range(3)), known]
    source = [(group.mean(0), torch.from_numpy(np.cov(group.numpy().T, bias=True))) for group in groups]
    ridge, target = torch.eye(64) * source[3][1].max() / 30, [*source[:3], [0 * value for value in source[3]]]
    optimizer = torch.optim.SGD([value for name, value in weights.items() if name[0] != "4"], 1e-4, momentum=0.9)
    options = {"optimizer": "sgd", "lr": 1e-4, "confidence": 0.6, "class_cap": 18}
    pura.adapt(network, "ttac", gaussians=pura.feature_gaussians(network, clean), **options)
    seen = np.zeros(4, int)
    for x in batches * 3:
        logits, features, loss = forward(weights, x, stored), features_of(weights, x), 0
        close(network(x), logits, 1e-7)
        probabilities, labels = logits.softmax(1).max(1)
        for index, part in enumerate([*(features[(labels == k) & (probabilities > 0.6)] for k in range(3)), features]):
            if len(part):
                seen[index] += len(part)
                new = moved(target[index], seen[index], part, 1280 if index == 3 else 18)
                target[index] = [value.detach() for value in new]
                loss = loss + divergence(source[index], new) * (1 / 2 if index == 3 else (seen[index] >= 16) / 6)
        step(optimizer, loss)
    assert seen[:3].max() > 18
    assert seen[:3].sum() < seen[3]


def test_petal_starts_from_the_posterior_and_restores_what_matters_least(network, batches):
    posterior = {name: torch.stack([1.1 * value, value**2]).detach() for name, value in copies(network).items()}
    student, teacher = ({name: both[0].clone().requires_grad_() for name, both in posterior.items()} for _ in range(2))
    optimizer = torch.optim.SGD(student.values(), 0.05, momentum=0.9)
    options = {"confidence": 1, "draws": 1, "teacher_decay": 0.5, "prior_weight": 1e-4, "restore": 0.2}
    pura.adapt(network, "petal", posterior=posterior, lr=0.05, optimizer="sgd", augment=mirror, **options)
    for x in batches:
        target = forward(teacher, mirror(x)).detach()
        close(network(x), target)
        prior = sum(((student[name] - both[0]) ** 2 / (both[1] + 1e-6)).sum() for name, both in posterior.items())
        step(optimizer, -(target.softmax(1) * forward(student, x).log_softmax(1)).sum(1).mean() + 1e-4 * prior / 2)
        threshold = torch.cat([value.grad.flatten() ** 2 for value in student.values()]).quantile(0.2)
        for name, value in student.items():
            teacher[name] = (teacher[name] + value).detach() / 2
            value.data = torch.where(value.grad**2 < threshold, posterior[name][0], value.data)


def test_the_posterior_is_that_of_the_weights_at_the_ends_of_epochs(network, batches):
    epoch, weights, ends = [(x, torch.arange(8) % 3) for x in batches[:2]], copies(network), []
    before, optimizer = network[4].weight.clone(), torch.optim.SGD(weights.values(), 0.1, 0.9, weight_decay=5e-4)
    for _ in range(3):
        for x, labels in epoch:
            step(optimizer, functional.cross_entropy(forward(weights, x), labels))
        ends.append(weights["4.weight"].detach().numpy().copy())
    close(pura.weight_posterior(network, lambda: epoch, 3, 0.1)["4.weight"], [np.mean(ends, 0), np.var(ends, 0)])
    assert torch.equal(network[4].weight, before)


def test_adabn_as_puras_authors_have_it(network, batches):
    weights, kept = copies(network), [network[1].running_mean, network[1].running_var]
    pura.adapt(network, "adabn", as_in_pura=True)
    for t, x in enumerate(batches, 1):

        def statistics(features, t=t):
            mean, v = batch_statistics(features)
            d = mean - kept[0]
            kept[:] = kept[0] + d / t, (t * kept[1] + v) / (t + 1) + d**2 * t / (t + 1) ** 2
            return kept

        close(network(x), forward(weights, x, statistics))


@pytest.mark.parametrize(
    ("classes", "settings"), [(100, (0.03, 1e-9, "adam", None)), (1000, (0.003, 1e-11, "sgd", 0.01))]
)
def test_petal_has_its_authors_settings_for_cifar_and_for_imagenet(classes, settings):
    method = adapt(classifier(classes), "petal")
    assert (method.restore, method.prior_weight, method.optimizer, method.lr) == settings
