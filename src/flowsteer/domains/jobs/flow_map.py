"""Turns a trained flow into a flow map by Decoupled MeanFlow."""

from pathlib import Path

from flowsteer.domains.fitting import Settings, coupled_batches, open_training_set, run_trainer, store
from flowsteer.objectives.mean_flow import Weighted, mean_flow_loss, with_time_pairs
from flowsteer.weights import build_network, load_network


def fit(
    folder: Path,
    training_set: Settings,
    coupling: Settings,
    teacher: Path,
    train: Settings,
    seed: int,
    *,
    encoder_depth: int = 1,
    w: float = 2.0,
    guided_from: float = 0.0,
) -> None:
    flow = load_network(teacher)
    architecture = flow.about["architecture"] | {"encoder_depth": encoder_depth}
    student = build_network(architecture, seed)
    student.load_state_dict(student.state_dict() | flow.state_dict())
    # Another seed than the teacher's, or the student would replay its batches.
    draw = with_time_pairs(coupled_batches(open_training_set(training_set), coupling, train, seed + 1_000_003), seed)
    facts = run_trainer(folder, Weighted(student), mean_flow_loss(w, guided_from), draw, train)
    store(folder, student, architecture, flow.about | {"architecture": architecture, "training": facts, "w": w})
