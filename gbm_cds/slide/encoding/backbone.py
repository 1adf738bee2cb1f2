"""An encoder as a PyTorch network, from RGB patches to one feature vector each."""

from typing import Any

import torch
from torch import Tensor, nn

from gbm_cds.slide.arrays import Floats, Pixels
from gbm_cds.slide.encoding.hub import get_encoder_directory
from gbm_cds.slide.recipe import DEFAULT_ENCODER

BATCH_SIZES = {"cpu": 16, "cuda": 64}


class Backbone(nn.Module):
    def __init__(self, encoder: str, input_px: int | None = None) -> None:
        super().__init__()
        source = f"local-dir:{get_encoder_directory(encoder)}"
        import timm  # after the hub's telemetry is off, and only if needed: it takes seconds

        size_options: dict[str, Any] = {"img_size": input_px} if input_px else {}
        self.network: Any = timm.create_model(source, pretrained=True, num_classes=0, **size_options)
        config: Any = self.network.pretrained_cfg
        self.input_px: int | None = input_px or config["input_size"][-1]
        if encoder == DEFAULT_ENCODER:
            self.network.layer4, self.input_px = nn.Identity(), None
        self.mean = nn.Buffer(255 * torch.tensor(config["mean"]).view(3, 1, 1), persistent=False)
        self.spread = nn.Buffer(255 * torch.tensor(config["std"]).view(3, 1, 1), persistent=False)
        self.eval().to("cuda" if torch.cuda.is_available() else "cpu")

    def preprocess_patches(self, patches: Pixels) -> Tensor:
        """Return normalised images, channels last. They cross to a GPU as bytes, without blocking the caller."""
        pixels = torch.empty(patches.shape, dtype=torch.uint8, pin_memory=self.mean.is_cuda)
        pixels.numpy()[:] = patches
        images = (pixels.to(self.mean.device, non_blocking=True).permute(0, 3, 1, 2) - self.mean) / self.spread
        if self.input_px in (None, images.shape[-1]):
            return images
        return nn.functional.interpolate(images, self.input_px, mode="bilinear", antialias=True)

    def forward(self, patches: Pixels) -> Tensor:
        features: Tensor = self.network(self.preprocess_patches(patches))
        return features

    def encode_patches(self, patches: Pixels) -> Floats:
        """Return one feature vector for each of patches. Runs in half precision on CUDA."""
        with torch.inference_mode(), torch.autocast("cuda", torch.float16, enabled=self.mean.is_cuda):
            size = BATCH_SIZES[self.mean.device.type]
            batches = [self(patches[start : start + size]) for start in range(0, len(patches), size)]
        return torch.cat(batches).float().cpu().numpy()
