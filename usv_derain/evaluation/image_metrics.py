"""Quality metrics of one image."""

import cv2
import numpy as np

from usv_derain.core.frames import Bgr

MAX_PSNR_DB = 100.0
SSIM_WINDOW_SIZE = 11
# BT.601 luma in 16..235, as in MATLAB's rgb2ycbcr, which the deraining literature uses.
LUMA_FROM_BGR = np.array([24.966, 128.553, 65.481], np.float32) / 255


def compute_reference_metrics(bgr: Bgr, target: Bgr) -> dict[str, float]:
    """Return PSNR, and SSIM with Wang's 11x11 Gaussian window, in RGB and on Y."""
    from skimage.metrics import peak_signal_noise_ratio, structural_similarity

    color = bgr.astype(np.float32), target.astype(np.float32)
    luma = _compute_luma(color[0]), _compute_luma(color[1])
    metrics: dict[str, float] = {}
    color_spaces: dict[str, tuple[Bgr, Bgr]] = {"rgb": color, "y": luma}
    for space, (image, reference) in color_spaces.items():
        if np.array_equal(image, reference):
            metrics |= {f"psnr_{space}": MAX_PSNR_DB, f"ssim_{space}": 1.0}
            continue
        metrics[f"psnr_{space}"] = min(float(peak_signal_noise_ratio(reference, image, data_range=255)), MAX_PSNR_DB)
        window = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False}
        if min(image.shape[:2]) >= SSIM_WINDOW_SIZE:
            ssim = structural_similarity(reference, image, data_range=255, channel_axis=2, **window)
            metrics[f"ssim_{space}"] = float(ssim)
    return metrics


def compute_no_reference_metrics(bgr: Bgr) -> dict[str, float]:
    """Return entropy in bits per pixel, contrast (mean squared difference of adjacent pixels) and mean brightness."""
    gray = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)
    histogram = cv2.calcHist([gray], [0], None, [256], [0, 256]).ravel().astype(float) / gray.size
    probabilities = histogram[histogram > 0]
    vertical, horizontal = (gray[1:], gray[:-1]), (gray[:, 1:], gray[:, :-1])
    neighbors = [(first, second) for first, second in (vertical, horizontal) if first.size]
    squared_difference = sum(cv2.norm(first, second, cv2.NORM_L2SQR) for first, second in neighbors)
    pair_count = sum(first.size for first, _ in neighbors)
    return {
        "entropy": float(-(probabilities * np.log2(probabilities)).sum()),
        "contrast": squared_difference / max(pair_count, 1),
        "brightness": float(histogram @ np.arange(256)),
    }


def _compute_luma(bgr: Bgr) -> Bgr:
    return (16 + bgr @ LUMA_FROM_BGR)[..., None]
