"""Models that find and read print."""

from collections.abc import Callable

import numpy as np
import torch
import transformers
from PIL import Image, ImageDraw, ImageFont

from bench.samples import SENTENCES
from bench.sweep.recipes.recipe import Outputs, Recipe, in_wheel, seeded
from hexglass.model.signature import Array


def _page(seed: int, height: int, width: int, line_height: int) -> Array:
    """Dark lines of text on light paper, with values from -1 to 1."""
    page = Image.new("RGB", (width, height), (240, 235, 225))
    font = ImageFont.load_default(size=line_height * 0.6)
    for line, top in enumerate(range(0, height, line_height)):
        words = " ".join(SENTENCES[(seed + line) % len(SENTENCES)].split()[:4])
        ImageDraw.Draw(page).text((4, top + line_height // 6), words, fill=(30, 30, 50), font=font)
    return np.ascontiguousarray(np.asarray(page, np.float32).transpose(2, 0, 1)[None]) / 127.5 - 1


def _paddle(file: str, pages: Callable[[int], Array]) -> Recipe:
    model = in_wheel("rapidocr-onnxruntime==1.4.4", f"rapidocr_onnxruntime/models/{file}_infer.onnx")
    return Recipe(model, lambda seed: {"x": pages(seed)})


def _lines_either_way_up(seed: int) -> Array:
    lines = [_page(line, 48, 192, 48) for line in range(6)]
    return np.concatenate([np.rot90(line, 2 * (seed + index), axes=(2, 3)) for index, line in enumerate(lines)])


def _mgp_str() -> Recipe:
    config = transformers.MgpstrConfig(
        hidden_size=192, num_attention_heads=3, num_hidden_layers=3, num_bpe_labels=1, num_wordpiece_labels=1
    )
    net = transformers.MgpstrForSceneTextRecognition(config)

    def call(pixel_values: torch.Tensor) -> Outputs:
        result = net(pixel_values, output_hidden_states=True)
        return {"character_logits": result.logits[0], "last_hidden_state": result.hidden_states[-1]}

    return seeded(net, call, lambda seed: {"pixel_values": _page(seed, 32, 128, 32)})


RECIPES: dict[str, Callable[[], Recipe]] = {
    "ppocr-detector": lambda: _paddle("ch_PP-OCRv4_det", lambda seed: _page(seed, 224, 320, 32 + 13 * seed)),
    "ppocr-direction": lambda: _paddle("ch_ppocr_mobile_v2.0_cls", _lines_either_way_up),
    "ppocr-recogniser": lambda: _paddle("ch_PP-OCRv4_rec", lambda seed: _page(seed, 48, 320, 48)),
    "mgp-str": _mgp_str,
}
