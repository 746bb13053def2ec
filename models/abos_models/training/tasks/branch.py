"""Teaching the crop pass's branch alone, and then blending its embedding with P1's."""

import torch
from torch import Tensor

from abos_models.training.tasks.pooling import PoolingTask

EMPHASIS = 0.1  # a direction of the blend weighs its variance to this power: the strong ones carry over best


class BranchTask(PoolingTask):
    parts = ("network.branch.",)

    def embed(self, crops: Tensor) -> Tensor:
        return self.network.branch(*self.network.backbone(self.network.normalised(crops), depth=2))

    @torch.no_grad()
    def finish(self) -> None:
        """Weigh the two embeddings, and keep the directions in which together they vary most."""
        blend, size, share = self.network.blend.weight, self.recipe.network.embedding_size, self.recipe.branch_share
        weights = blend.new_tensor([1 - share, share]).sqrt().repeat_interleave(size)
        seen = (self.course.embed_people(self.network.crop_parts) * weights).flatten(0, 1).cpu()
        variances, directions = torch.linalg.eigh(seen.T @ seen)
        emphasis = (variances[-size:, None] / variances[-1]).clamp(min=1e-3) ** EMPHASIS
        blend.copy_((emphasis * directions[:, -size:].T).to(blend.device) * weights)
