"""The sweep's list. Figures of different releases are compared on it, so add rows, but change or remove none."""

from dataclasses import dataclass
from pathlib import Path

import typer

from bench.cache import FOLDER

_RAPID_OCR = "in rapidocr-onnxruntime 1.4.4"


@dataclass(frozen=True)
class Row:
    task: str
    name: str
    source: str
    weights: str
    size: str
    """The input, and what was cut for the simulator's sake."""

    @property
    def folder(self) -> Path:
        """Holds model.onnx and inputs.npz, once they are exported."""
        return FOLDER / "sweep" / self.name


_BY_TASK = {
    "Classification": [
        ("resnet50", "timm", "timm/resnet50.a1_in1k", "112 px of 224"),
        ("mobilenet-v3", "torchvision, large", "random", "224 px"),
        ("efficientnet-b0", "timm", "timm/efficientnet_b0.ra_in1k", "224 px"),
        ("convnext", "timm, tiny", "random", "160 px of 224; 4 blocks of 18"),
        ("regnet-y", "torchvision, 400MF", "random", "224 px"),
        ("inception-v3", "torchvision", "random", "107 px of 299"),
        ("mixnet", "timm, S with TensorFlow's padding", "random", "224 px"),
        ("ghostnet-v2", "timm", "random", "224 px"),
        ("deit3-small", "timm", "random", "224 px"),
        ("dinov2", "transformers", "facebook/dinov2-small", "224 px; 2 layers of 12"),
        ("swin", "timm, tiny", "random", "112 px of 224; 6 blocks of 12, in 3 stages of 4"),
        ("mobilevit", "timm, XXS", "random", "256 px"),
        ("levit", "timm, 128S", "random", "224 px"),
        ("efficientvit", "timm, B0", "random", "224 px"),
        ("xcit", "timm, nano", "random", "224 px; 4 layers of 12"),
    ],
    "Detection": [
        ("ssdlite", "torchvision, up to the heads", "random", "320 px"),
        ("fcos", "torchvision, up to the heads", "random", "96 px of 800; ResNet-18 for 50; 2 Convs of 4 in a head"),
        ("detr", "transformers", "facebook/detr-resnet-50", "96 px of 800"),
        ("yolos", "transformers, tiny", "random", "224 px of 512; 2 layers of 12"),
        ("ppocr-detector", "PP-OCRv4", _RAPID_OCR, "a page of 224 by 320 px"),
    ],
    "Segmentation and depth": [
        ("deeplab-v3", "torchvision, on MobileNetV3", "random", "128 px of 520"),
        ("segformer", "transformers, B0", "random", "128 px of 512"),
        ("sam-decoder", "transformers, prompt encoder and mask decoder", "random", "512 px of 1,024; 2 points"),
        ("depth-anything", "transformers, small", "random", "98 px of 518; 4 layers of 12"),
    ],
    "Text recognition": [
        ("ppocr-direction", "PP-OCR mobile v2.0", _RAPID_OCR, "6 lines of 48 by 192 px"),
        ("ppocr-recogniser", "PP-OCRv4", _RAPID_OCR, "a line of 48 by 320 px"),
        ("mgp-str", "transformers, tiny, the head for characters", "random", "32 by 128 px; 3 layers of 12"),
    ],
    "Super-resolution": [
        ("swin2sr", "transformers, lightweight", "random", "a tile of 32 px; 4 layers of 24"),
        ("real-esrgan-compact", "spandrel", "random", "a tile of 32 px"),
        ("esrgan", "spandrel", "random", "a tile of 20 px; 1 block of 23"),
    ],
    "Audio": [
        ("whisper", "transformers, encoder and decoder", "openai/whisper-tiny", "2 s of 30; 4 tokens"),
        ("wav2vec2", "transformers", "facebook/wav2vec2-base-960h", "0.3 s; 2 layers of 12"),
        ("w2v-bert", "transformers, a Conformer", "random", "0.5 s; 1 layer of 24"),
        ("silero-vad", "Silero, the form for sequences", "in silero-vad 6.2.3", "1 s"),
        ("basic-pitch", "Spotify", "in basic-pitch 0.4.0", "2 s"),
    ],
    "Vocoders": [
        ("hifigan", "transformers, at the sizes of V2", "random", "24 frames"),
        ("dac", "transformers, the decoder for 16 kHz", "random", "24 frames; 384 channels of 1,536"),
        ("encodec", "transformers, the decoder for 24 kHz", "random", "24 frames"),
        ("piper", "VITS, en_US-ljspeech-medium", "rhasspy/piper-voices", '"Good day", with its noise turned off'),
    ],
    "Text encoders": [
        ("distilbert", "transformers", "distilbert/distilbert-base-uncased", "49 tokens; 2 layers of 6"),
        ("mpnet", "transformers", "sentence-transformers/all-mpnet-base-v2", "40 tokens; 2 layers of 12"),
        ("deberta-v3", "transformers, xsmall", "random", "128 tokens; 2 layers of 12"),
        ("modernbert", "transformers, base", "random", "80 tokens; 2 layers of 22"),
        ("clip-text", "transformers, base", "random", "77 tokens; 2 layers of 12"),
        ("magika", "Google's classifier of files", "in magika 1.0.3", "2 files"),
    ],
    "Text decoders": [
        ("gpt2", "transformers", "distilbert/distilgpt2", "32 tokens; 2 layers of 6"),
        ("smollm2", "transformers", "HuggingFaceTB/SmolLM2-135M-Instruct", "1 token after 255 cached; 4 layers of 30"),
        ("t5", "transformers, encoder and decoder", "google-t5/t5-small", "32 and 8 tokens; 6 layers of 12"),
        ("pythia", "transformers, 70M", "random", "49 tokens; 2 layers of 6"),
        ("mamba", "transformers, 130M", "random", "12 tokens; 2 layers of 24"),
    ],
}
# Those whose work is mostly in layers of attention.
TRANSFORMERS = {
    *("deit3-small", "dinov2", "swin", "levit", "xcit", "detr", "yolos", "segformer", "sam-decoder", "depth-anything"),
    *("mgp-str", "swin2sr", "whisper", "wav2vec2", "w2v-bert", "distilbert", "mpnet", "deberta-v3", "modernbert"),
    *("clip-text", "gpt2", "smollm2", "t5", "pythia"),
}
ROWS = {cells[0]: Row(task, *cells) for task, rows in _BY_TASK.items() for cells in rows}


def rows_named(names: list[str] | None) -> list[Row]:
    """All of them, for no names."""
    if unknown := [name for name in names or () if name not in ROWS]:
        raise typer.BadParameter(f"no row {unknown[0]!r}; there are {', '.join(ROWS)}")
    return [ROWS[name] for name in names or ROWS]
