"""Training the re-identification branch alone, and then blending its embedding with P1's."""

import torch
from torch import Tensor

from abos_models.training.tasks.pooling import PoolingTask

EMPHASIS = 0.1  # each principal component is weighted by its variance to this power


class BranchTask(PoolingTask):
    parts = ("network.branch.",)

    def embed(self, crops: Tensor) -> Tensor:
        return self.network.branch(*self.network.backbone(self.network.normalised(crops), depth=2))

    @torch.no_grad()
    def finish(self) -> None:
        """Fit the blend: weight the two embeddings, concatenate them, and keep their principal components."""
        blend, size, share = self.network.blend.weight, self.recipe.network.embedding_size, self.recipe.branch_share
        weights = blend.new_tensor([1 - share, share]).sqrt().repeat_interleave(size)
        features = (self.context.embed_people(self.network.crop_parts) * weights).flatten(0, 1).cpu()
        variances, directions = torch.linalg.eigh(features.T @ features)
        emphasis = (variances[-size:, None] / variances[-1]).clamp(min=1e-3) ** EMPHASIS
        blend.copy_((emphasis * directions[:, -size:].T).to(blend.device) * weights)
