"""Models that take a picture."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import timm
import torch
import transformers
from safetensors.torch import load_file
from spandrel.architectures.Compact import Compact
from spandrel.architectures.ESRGAN import ESRGAN
from torchvision import models
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.models.detection.fcos import FCOSHead
from torchvision.ops.feature_pyramid_network import LastLevelP6P7

from bench.samples import picture
from bench.sweep.recipes.published import pretrained, published_file
from bench.sweep.recipes.recipe import Outputs, Recipe, fields, seeded, sole, trained
from hexglass.model.signature import Sample

_picture = cache(picture)


def _pictures(size: int) -> Callable[[int], Sample]:
    return lambda seed: {"pixel_values": _picture(seed, size)}


def _unit_pictures(size: int) -> Callable[[int], Sample]:
    """With values from 0 to 1."""
    return lambda seed: {"pixel_values": _picture(seed, size) / 4 + 0.5}


def _scenes(size: int) -> Callable[[int], Sample]:
    """Pictures that differ in colour and contrast too, or a random classifier would pool all to the same features."""

    def sample(seed: int) -> Sample:
        random = np.random.default_rng(seed)
        contrast, tint = random.uniform(0.3, 1), random.normal(0, 0.7, (3, 1, 1))
        return {"pixel_values": (contrast * _picture(seed, size) + tint).astype(np.float32)}

    return sample


def _timm(name: str, size: int, **settings: Any) -> Recipe:
    net = timm.create_model(name, exportable=True, **settings)
    return seeded(net, sole(net, "logits"), _scenes(size))


def _torchvision(name: str, size: int, **settings: Any) -> Recipe:
    net = models.get_model(name, **settings)
    return seeded(net, sole(net, "logits"), _scenes(size))


def _trained_timm(name: str) -> torch.nn.Module:
    net = timm.create_model(name, exportable=True)
    net.load_state_dict(load_file(published_file(f"timm/{name}", "model.safetensors")))
    return net


def _efficientnet() -> Recipe:
    net = _trained_timm("efficientnet_b0.ra_in1k")
    return trained(net, sole(net, "logits"), _pictures(224))


def _resnet50() -> Recipe:
    """With its features, since these weights put much the same offset into all logits."""
    net = _trained_timm("resnet50.a1_in1k")

    def call(pixel_values: torch.Tensor) -> Outputs:
        features = net.forward_features(pixel_values)
        return {"logits": net.forward_head(features), "features": features}

    return trained(net, call, _pictures(112))


def _dinov2() -> Recipe:
    net = pretrained(transformers.Dinov2Model, "facebook/dinov2-small", num_hidden_layers=2)
    return trained(net, fields(net, "last_hidden_state"), _pictures(224))


def _dense_detector(backbone: torch.nn.Module, head: torch.nn.Module, size: int) -> Recipe:
    """Up to the heads: which boxes a random model ranks first is a matter of rounding."""

    def call(pixel_values: torch.Tensor) -> Outputs:
        return dict(head(list(backbone(pixel_values).values())))

    return seeded(torch.nn.ModuleList([backbone, head]), call, _pictures(size))


def _ssdlite() -> Recipe:
    net = models.detection.ssdlite320_mobilenet_v3_large(weights_backbone=None)
    return _dense_detector(net.backbone, net.head, 320)


def _fcos() -> Recipe:
    backbone = resnet_fpn_backbone(
        backbone_name="resnet18",
        weights=None,
        norm_layer=torch.nn.BatchNorm2d,
        returned_layers=[2, 3, 4],
        extra_blocks=LastLevelP6P7(256, 256),
    )
    return _dense_detector(backbone, FCOSHead(256, num_anchors=1, num_classes=91, num_convs=2), 96)


def _detr() -> Recipe:
    net = pretrained(transformers.DetrForObjectDetection, "facebook/detr-resnet-50", use_pretrained_backbone=False)
    return trained(net, fields(net, "logits", "pred_boxes"), _pictures(96))


def _yolos() -> Recipe:
    sizes = {"hidden_size": 192, "num_attention_heads": 3, "intermediate_size": 768, "image_size": [800, 1333]}
    net = transformers.YolosForObjectDetection(
        transformers.YolosConfig(num_hidden_layers=2, num_labels=91, use_mid_position_embeddings=False, **sizes)
    )
    return seeded(net, fields(net, "logits", "pred_boxes", "last_hidden_state"), _pictures(224))


def _segmenter(name: str, size: int) -> Recipe:
    net = models.get_model(name, weights_backbone=None)
    return seeded(net, sole(lambda image: net(image)["out"], "logits"), _pictures(size))


def _segformer() -> Recipe:
    net = transformers.SegformerForSemanticSegmentation(transformers.SegformerConfig(num_labels=19))
    return seeded(net, fields(net, "logits"), _pictures(128))


def _sam_decoder() -> Recipe:
    grid = 32
    net = transformers.SamModel(
        transformers.SamConfig(
            vision_config={"num_hidden_layers": 0, "image_size": 16 * grid, "hidden_size": 2},
            prompt_encoder_config={"image_size": 16 * grid},
        )
    )

    def sample(seed: int) -> Sample:
        random = np.random.default_rng(seed)
        return {
            "image_embeddings": random.standard_normal((1, 256, grid, grid), np.float32),
            "input_points": random.uniform(0, 16 * grid, (1, 1, 2, 2)).astype(np.float32),
            "input_labels": np.array([[[1, 0]]]),
        }

    return seeded(net, fields(net, "pred_masks"), sample)


def _depth_anything() -> Recipe:
    backbone = transformers.Dinov2Config(
        hidden_size=384,
        num_attention_heads=6,
        num_hidden_layers=4,
        image_size=518,
        out_indices=[1, 2, 3, 4],
        reshape_hidden_states=False,
    )
    net = transformers.DepthAnythingForDepthEstimation(transformers.DepthAnythingConfig(backbone_config=backbone))
    return seeded(net, fields(net, "predicted_depth"), _pictures(98))


def _swin2sr() -> Recipe:
    config = transformers.Swin2SRConfig(embed_dim=60, depths=[2, 2], num_heads=[6, 6], upsampler="pixelshuffledirect")
    net = transformers.Swin2SRForImageSuperResolution(config)
    return seeded(net, fields(net, "reconstruction"), _unit_pictures(32))


def _upscaler(net: torch.nn.Module, size: int) -> Recipe:
    return seeded(net, sole(net, "upscaled"), _unit_pictures(size))


RECIPES: dict[str, Callable[[], Recipe]] = {
    "resnet50": _resnet50,
    "mobilenet-v3": partial(_torchvision, "mobilenet_v3_large", 224),
    "efficientnet-b0": _efficientnet,
    "convnext": partial(_timm, "convnext_tiny", 160, depths=(1, 1, 1, 1)),
    "regnet-y": partial(_torchvision, "regnet_y_400mf", 224),
    "inception-v3": partial(_torchvision, "inception_v3", 107, aux_logits=False, init_weights=False),
    "mixnet": partial(_timm, "tf_mixnet_s", 224),
    "ghostnet-v2": partial(_timm, "ghostnetv2_100", 224),
    "deit3-small": partial(_timm, "deit3_small_patch16_224", 224),
    "dinov2": _dinov2,
    "swin": partial(_timm, "swin_tiny_patch4_window7_224", 112, img_size=112, depths=(2, 2, 2), num_heads=(3, 6, 12)),
    "mobilevit": partial(_timm, "mobilevit_xxs", 256),
    "levit": partial(_timm, "levit_128s", 224),
    "efficientvit": partial(_timm, "efficientvit_b0", 224),
    "xcit": partial(_timm, "xcit_nano_12_p16_224", 224, depth=4),
    "ssdlite": _ssdlite,
    "fcos": _fcos,
    "detr": _detr,
    "yolos": _yolos,
    "deeplab-v3": partial(_segmenter, "deeplabv3_mobilenet_v3_large", 128),
    "segformer": _segformer,
    "sam-decoder": _sam_decoder,
    "depth-anything": _depth_anything,
    "swin2sr": _swin2sr,
    "real-esrgan-compact": lambda: _upscaler(Compact(num_conv=16, upscale=4), 32),
    "esrgan": lambda: _upscaler(ESRGAN(num_blocks=1, scale=4), 20),
}
