"""Every metric's title, and which way is better: -1 lower, +1 higher, 0 neither."""

METRICS: dict[str, tuple[str, int]] = {
    "w2": ("W2", -1),
    "w2_over_time": ("W2 over time", -1),
    "mmd": ("MMD²", -1),
    "cfgen_mmd": ("CFGen MMD", -1),
    "spread": ("spread", 0),
    "mode_error": ("mode-mass error", -1),
    "mean_v": ("mean V", 0),
    "accuracy": ("accuracy", 1),
    "near_mode": ("near a mode", 1),
    "memorised": ("memorised", 0),
    "nearest_ratio": ("nearest-cell ratio", 0),
    "violation_rate": ("violations", 0),
    "limited_rate": ("limited", 0),
    "ascent_rate": ("ascents", 0),
    "prediction_gap": ("prediction gap", 0),
    "prediction_gap_norm": ("gap norm", 0),
    "training_gap": ("training gap", 0),
    "yoyo_depth": ("yo-yo depth", 0),
    "overshoot": ("overshoot", 0),
    "straightness": ("straightness", 0),
    "source_mismatch": ("source mismatch", 0),
    "transport_cost": ("transport cost", 0),
    "chi_squared": ("marginal chi²", 0),
    "training_seconds": ("training s", 0),
    "batch_wait_share": ("batch wait", 0),
    "reached": ("reached", 1),
    "steps_to_threshold": ("steps to threshold", -1),
    "seconds_to_threshold": ("s to threshold", -1),
    "psnr": ("PSNR", 1),
    "ssim": ("SSIM", 1),
    "lpips": ("LPIPS", -1),
    "fid": ("FID", -1),
    "kid": ("KID", -1),
    "fd_dinov2": ("FD-DINOv2", -1),
    "kd_dinov2": ("KD-DINOv2", -1),
    "fd_classifier": ("FD-classifier", -1),
    "kd_classifier": ("KD-classifier", -1),
    "precision": ("precision", 1),
    "recall": ("recall", 1),
    "precision_dinov2": ("precision (DINOv2)", 1),
    "recall_dinov2": ("recall (DINOv2)", 1),
    "precision_classifier": ("precision (classifier)", 1),
    "recall_classifier": ("recall (classifier)", 1),
    "caption_accuracy": ("follows caption", 1),
    "held_out_accuracy": ("follows held-out caption", 1),
    "score": ("score", 1),
    "plan_value": ("plan value", 0),
    "episode_length": ("episode length", 0),
    "decision_ms": ("ms a decision", 0),
    "network_calls": ("calls", 0),
    "backward_calls": ("backward calls", 0),
    "seconds": ("seconds", 0),
}


def title(metric: str) -> str:
    return METRICS.get(metric, (metric, 0))[0]


def direction(metric: str) -> int:
    return METRICS.get(metric, (metric, 0))[1]


def heading(metric: str) -> str:
    return title(metric) + {-1: " ↓", 0: "", 1: " ↑"}[direction(metric)]
