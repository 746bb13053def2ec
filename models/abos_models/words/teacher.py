"""SigLIP (Zhai et al. 2023), which labels the crops that the word vectors are fitted on. It needs torch.

Asked about a whole crop, it often gives the top's colour to the trousers. So its pooling head is also run on bands of
its patch tokens, which costs almost nothing, and each question is put to the band that can answer it.

Axes: N crops or texts, B bands, E SigLIP's embedding size.
"""

from collections.abc import Sequence

import cv2
import numpy as np
import torch

from abos_models.pictures import Floats, Pixels, unit

TEACHER = "google/siglip-base-patch16-224"
SIDE, PATCHES, TOKENS = 224, 14, 64  # a picture's pixels and patches each way; a text's length
BANDS = {"whole": (0, 14), "head": (0, 3), "upper": (2, 7), "hands": (4, 11), "lower": (7, 13), "feet": (11, 14)}
BATCH = 8


class Teacher:
    def __init__(self) -> None:
        from transformers import AutoTokenizer, SiglipModel

        self.model = SiglipModel.from_pretrained(TEACHER, dtype=torch.bfloat16).eval()
        self.tokenizer = AutoTokenizer.from_pretrained(TEACHER)

    @torch.inference_mode()
    def embed_crops(self, crops: Sequence[Pixels]) -> Floats:
        """[N, B, E] unit vectors. The band `whole` is SigLIP's own embedding of the picture."""
        vision, parts = self.model.vision_model, []
        for start in range(0, len(crops), BATCH):
            batch = [cv2.resize(x, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC) for x in crops[start : start + BATCH]]
            pixels = torch.from_numpy(np.stack(batch)).permute(0, 3, 1, 2) / 127.5 - 1
            tokens = vision(pixel_values=pixels.bfloat16()).last_hidden_state
            bands = [vision.head(tokens[:, top * PATCHES : bottom * PATCHES]) for top, bottom in BANDS.values()]
            parts.append(torch.stack(bands, 1).float().numpy())
        return unit(np.concatenate(parts))

    @torch.inference_mode()
    def embed_texts(self, texts: Sequence[str]) -> Floats:
        """[N, E] unit vectors."""
        tokens = self.tokenizer(list(texts), padding="max_length", max_length=TOKENS, return_tensors="pt").input_ids
        return unit(torch.cat([self.model.text_model(x).pooler_output for x in tokens.split(BATCH)]).float().numpy())
