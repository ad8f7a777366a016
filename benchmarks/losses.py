"""Forward and backward of each loss against its best-known peer."""

from functools import partial

import torch
import torch.nn.functional as F
from kornia.losses import focal_loss as kornia_focal
from torchvision.ops import sigmoid_focal_loss

from benchmarks.measure import heading, medians, row
from tailfocus import losses

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SHAPES = [(128, 10), (100_000, 10), (13_000, 80), (4096, 1000)] + [(2**20, 80)] * (DEVICE == "cuda")


def stepper(function, logits, target):
    def step():
        torch.autograd.grad(function(logits, target), logits)
        if logits.is_cuda:
            torch.cuda.synchronize()

    return step


def peak_megabytes(step):
    if DEVICE == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        step()
        return (torch.cuda.max_memory_allocated() - before) / 2**20
    with torch.profiler.profile(profile_memory=True) as profile:
        step()
    events = [event for event in profile.profiler.kineto_results.events() if event.name() == "[memory]"]
    changes = [event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]
    return torch.tensor(changes).cumsum(0).max().item() / 2**20


def main(_):
    heading("Losses", "Loss", "Peer", "Logits", "Ours (ms)", "Peer (ms)", "Speed-up", "Ours (MB)", "Peer (MB)")
    for count, classes in SHAPES:
        torch.compiler.reset()
        logits = torch.randn(count, classes, device=DEVICE, requires_grad=True)
        labels, counts = torch.randint(classes, (count,), device=DEVICE), torch.arange(classes) + 1
        hot = F.one_hot(labels, classes).float()  # made outside the timing, in torchvision's favour
        vision = partial(sigmoid_focal_loss, reduction="mean")
        compiled = partial(torch.compile, fullgraph=True, dynamic=False)
        kornia = partial(kornia_focal, alpha=None, gamma=2.0, reduction="mean")
        softmax = [
            losses.CrossEntropyLoss(),
            losses.LogitAdjustedLoss(counts),
            losses.LDAMLoss(counts),
            losses.VSLoss(counts),
        ]
        cases = [
            ("FocalLoss", losses.FocalLoss(), labels, "torchvision", vision, hot),
            ("FocalLoss, multi-hot", losses.FocalLoss(), hot, "torchvision", vision, hot),
            (
                "FocalLoss, compiled",
                compiled(losses.FocalLoss()),
                labels,
                "torchvision, compiled",
                compiled(vision),
                hot,
            ),
            ("FocalLossAlt", losses.FocalLossAlt(), labels, "torchvision", vision, hot),
            ("SoftmaxFocalLoss", losses.SoftmaxFocalLoss(), labels, "kornia", kornia, labels),
            *(
                (type(each).__name__, each.to(DEVICE), labels, "F.cross_entropy", F.cross_entropy, labels)
                for each in softmax
            ),
        ]
        for name, ours, target, peer_name, peer, peer_target in cases:
            steps = {"ours": stepper(ours, logits, target), "peer": stepper(peer, logits, peer_target)}
            ours_ms, peer_ms = (1000 * each for each in medians(steps, 0.4).values())
            memory = map(peak_megabytes, steps.values())
            row(name, peer_name, f"{count:,} x {classes:,}", ours_ms, peer_ms, peer_ms / ours_ms, *memory)
