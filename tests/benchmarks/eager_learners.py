"""Each rule in plain eager float32 PyTorch, one model at a time, on its data's device.

`fit(spec, data)` takes one of our learners for its settings alone, and returns a list of tensors,
the weights (units, components) first.
"""

import itertools

import torch
from torch.nn import functional

ICA_ITERATIONS, LLOYD_ITERATIONS = 200, 100  # about as good as our default steps


def fit(spec, data):
    torch.manual_seed(0)
    rules = {"ica": fastica, "kmeans": lloyd, "sparse-coding": dictionary}
    return rules.get(spec.name, sigmoid_layer)(spec, data)


def batches(spec, data):
    whole = len(data) // spec.batch_size
    orders = (torch.randperm(len(data), device=data.device) for _ in itertools.count())
    rows = itertools.chain.from_iterable(x.split(spec.batch_size)[: whole or 1] for x in orders)
    return (data.index_select(0, x) for x in itertools.islice(rows, spec.steps))


def weighted_batches(spec, data):
    """Yield batches with each sample's share (samples, 1) of a mean."""
    if not spec.favour_strong:
        yield from ((x, x.new_full((len(x), 1), 1 / len(x))) for x in batches(spec, data))
        return
    energies = data.square().sum(dim=1)
    odds = energies / energies.mean() + 0.2
    drawn = torch.multinomial(odds, spec.steps * spec.batch_size, replacement=True)
    for rows in drawn.split(spec.batch_size):
        shares = 1 / odds[rows, None]
        yield data.index_select(0, rows), shares / shares.sum()


def share_of_rate(spec, step):
    return min(1, 2 - 2 * step / spec.steps)


def noise(spec, data):
    return torch.randn(spec.units, data.shape[1], device=data.device)


def fastica(spec, data):
    def decorrelated(rows):
        values, vectors = torch.linalg.eigh(rows @ rows.T)
        return vectors * values.rsqrt() @ vectors.T @ rows

    unmixing = torch.linalg.qr(noise(spec, data).T).Q.T
    for _ in range(ICA_ITERATIONS):
        tanh = torch.tanh(data @ unmixing.T)
        slope = 1 - tanh.square().mean(dim=0)[:, None]
        unmixing = decorrelated(tanh.T @ data / len(data) - slope * unmixing)
    return [unmixing]


def lloyd(spec, data):
    centroids = 0.01 * noise(spec, data)
    for _ in range(LLOYD_ITERATIONS):
        nearest = torch.addmm(centroids.square().sum(dim=1) / -2, data, centroids.T).argmax(dim=1)
        counts = torch.bincount(nearest, minlength=spec.units)[:, None]
        centroids = torch.zeros_like(centroids).index_add_(0, nearest, data) / counts.clamp_min(1)
    return [centroids]


def top_eigenvalue(matrix):
    """Return a bound that is near it, and much quicker to find than by a decomposition."""
    size = matrix.norm()
    return size * torch.linalg.matrix_power(matrix / size, 8).norm() ** (1 / 8)


def fista(batch, atoms, penalty, steps):
    overlaps, drive = atoms @ atoms.T, batch @ atoms.T
    stride = 1 / float(top_eigenvalue(overlaps))
    codes = ahead = torch.zeros_like(drive)
    for n in range(steps):
        newer = functional.softshrink(ahead + stride * (drive - ahead @ overlaps), stride * penalty)
        ahead, codes = newer + n / (n + 3) * (newer - codes), newer
    return codes


def dictionary(spec, data):
    atoms = functional.normalize(noise(spec, data))
    code_code, code_data = data.new_zeros(spec.units, spec.units), torch.zeros_like(atoms)
    for step, batch in enumerate(batches(spec, data)):
        codes = fista(batch, atoms, spec.penalty, spec.inference_steps)
        rate = spec.learning_rate * share_of_rate(spec, step)
        code_code.lerp_(codes.T @ codes / len(batch), rate)
        code_data.lerp_(codes.T @ batch / len(batch), rate)
        use = code_code.diagonal()[:, None] + 1e-9
        stride = 1.5 / (use * top_eigenvalue(code_code / (use * use.T).sqrt()))
        for _ in range(2):
            atoms = functional.normalize(atoms + stride * (code_data - code_code @ atoms))
    return [atoms]


def sigmoid_layer(spec, data):
    weights = noise(spec, data) * 0.1 / data.shape[1] ** 0.5
    bias = data.new_full((spec.units,), spec.target_activation).logit()
    parameters = [x.requires_grad_() for x in (weights, bias, data.new_zeros(data.shape[1]))]
    target, rate = spec.target_activation, spec.learning_rate * (1 - spec.momentum)  # torch sums
    pace = min(1, spec.batch_size / 1024) / (target - target**2) ** 0.5 if spec.relative_rate else 1
    groups = [{"params": parameters[:2], "lr": rate * pace}, {"params": parameters[2:]}]
    optimiser = torch.optim.SGD(groups, rate, momentum=spec.momentum)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda n: share_of_rate(spec, n))
    gradients = autoencoder_gradients if spec.name == "sparse-autoencoder" else rbm_gradients
    for batch, shares in weighted_batches(spec, data):
        optimiser.zero_grad()
        gradients(spec, batch, shares, *parameters)
        optimiser.step()
        schedule.step()
    return [x.detach() for x in parameters]


def autoencoder_gradients(spec, batch, shares, weights, bias, visible):
    target, gain = spec.target_activation, spec.decoder_gain
    hidden = (batch @ weights.T + bias).sigmoid()
    mean = shares.T @ hidden
    loss = ((hidden - target) @ (gain * weights) - batch).square().sum(dim=1) @ shares[:, 0] / 2
    loss -= spec.sparsity_weight * (target * mean.log() + (1 - target) * (1 - mean).log()).sum()
    (loss + spec.weight_decay * gain * target * (1 - target) * weights.square().sum()).backward()


def rbm_gradients(spec, batch, shares, weights, bias, visible):
    target, gain = spec.target_activation, spec.visible_scale**-2
    with torch.no_grad():
        hidden = (gain * batch @ weights.T + bias).sigmoid()
        spikes = torch.rand_like(hidden).lt_(hidden)  # quicker than torch.bernoulli
        dream = (spikes - target) @ weights + visible
        again = (gain * dream @ weights.T + bias).sigmoid()
        again, hidden = shares * (again - target), shares * (hidden - target)
        weights.grad = again.T @ dream - hidden.T @ batch
        weights.grad += spec.weight_decay * gain * target * (1 - target) * weights
        bias.grad = gain * (again - hidden + spec.sparsity_weight * hidden).sum(dim=0)
        visible.grad = shares[:, 0] @ (dream - batch)
